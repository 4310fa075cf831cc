// Releasing and taking the GIL, and calling Python, in ways that are safe while Python exits.
//
// Before 3.14, Python ends a daemon thread that asks for the GIL at exit by unwinding its stack.
// That aborts in a destructor or a `catch (...)`, and frees objects without the GIL on its way.
// Here such a thread sleeps until the process ends, as it does from 3.14 on. So use these, and
// never pybind11's scoped guards.
#pragma once

#include <pybind11/pybind11.h>

namespace likely {

namespace py = pybind11;

// Lets other Python threads run for as long as it lives.
class WithoutGil {
 public:
  WithoutGil();
  ~WithoutGil();
  WithoutGil(const WithoutGil&) = delete;

 private:
  PyThreadState* outer_;
};

// Holds the GIL for as long as it lives. Only for a thread that Python called, not for the pool's.
class WithGil {
 public:
  WithGil();
  ~WithGil();
  WithGil(const WithGil&) = delete;

 private:
  bool taken_;
};

auto without_gil(auto work) {
  const WithoutGil released;
  return work();
}

auto with_gil(auto work) {
  const WithGil held;
  return work();
}

py::object call_with(py::handle function, const py::tuple& arguments);

// Python code gives up the GIL and asks for it again, so call it through this, with the GIL held.
py::object call_python(py::handle function, auto&&... arguments) {
  return call_with(function, py::make_tuple(std::forward<decltype(arguments)>(arguments)...));
}

}  // namespace likely
