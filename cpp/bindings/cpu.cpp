// A tiny module, compiled for the baseline, that says which of the others may be imported.
#include <Python.h>

namespace {

// How many of baseline, avx2 and avx512 this processor and its operating system can run.
int usable_levels() {
#if defined(__x86_64__)
  const bool v3 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                  __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2");
  const bool v4 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                  __builtin_cpu_supports("avx512cd") && __builtin_cpu_supports("avx512dq") &&
                  __builtin_cpu_supports("avx512vl");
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
