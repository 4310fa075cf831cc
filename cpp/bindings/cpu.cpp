// A tiny module, compiled for the baseline, that says which of the others may be imported.
#include <Python.h>

#if defined(__x86_64__)
#include <cpuid.h>
#endif

namespace {

// How many of baseline, avx2 and avx512 this processor and its operating system can run.
// __builtin_cpu_supports would need a runtime library that Clang does not link on Windows.
int usable_levels() {
#if defined(__x86_64__)
  const auto has = [](unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; };
  unsigned basic = 0, extended = 0, extra = 0, saved = 0, a, b, c, d;
  __get_cpuid(1, &a, &b, &basic, &d);
  __get_cpuid_count(7, 0, &a, &extended, &c, &d);
  __get_cpuid(0x80000001, &a, &b, &extra, &d);
  // The registers that the operating system saves between threads.
  if (has(basic, bit_OSXSAVE)) __asm__ volatile("xgetbv" : "=a"(saved), "=d"(d) : "c"(0));
  const bool v3 = has(saved, 0x06) && has(basic, bit_AVX | bit_FMA | bit_F16C | bit_MOVBE) &&
                  has(extended, bit_AVX2 | bit_BMI | bit_BMI2) && has(extra, bit_LZCNT);
  const bool v4 = has(saved, 0xe6) && has(extended, bit_AVX512F | bit_AVX512BW | bit_AVX512CD |
                                                        bit_AVX512DQ | bit_AVX512VL);
  return v3 ? (v4 ? 3 : 2) : 1;
#else
  return 1;
#endif
}

PyModuleDef definition = {
    PyModuleDef_HEAD_INIT, "_cpu", nullptr, 0, nullptr, nullptr, nullptr, nullptr, nullptr};

}  // namespace

PyMODINIT_FUNC PyInit__cpu() {
  PyObject* module = PyModule_Create(&definition);
  if (module == nullptr) return nullptr;
  if (PyModule_AddIntConstant(module, "usable_levels", usable_levels()) < 0 ||
      PyModule_AddStringConstant(module, "version", LIKELY_VERSION) < 0) {
    Py_CLEAR(module);
  }
  return module;
}
