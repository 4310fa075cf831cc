#include "bindings/gil.hpp"

#include <chrono>
#include <stdexcept>
#include <thread>
#include <utility>

namespace likely {
namespace {

// Kept here because Python forgets the state of each thread at exit.
thread_local PyThreadState* released_state = nullptr;

// Python's C functions throw nothing, so whatever unwinds them is the end of this thread.
auto or_sleep_at_exit(auto call) {
  try {
    return call();
  } catch (...) {
    for (;;) std::this_thread::sleep_for(std::chrono::hours(1));
  }
}

void take_gil(PyThreadState* state) {
  or_sleep_at_exit([&] { PyEval_RestoreThread(state); });
}

}  // namespace

WithoutGil::WithoutGil() : outer_(std::exchange(released_state, PyEval_SaveThread())) {}

WithoutGil::~WithoutGil() { take_gil(std::exchange(released_state, outer_)); }

WithGil::WithGil() {
  PyThreadState* own = released_state ? released_state : PyGILState_GetThisThreadState();
  if (own == nullptr) throw std::logic_error("a thread of the pool asked for the GIL");
  taken_ = own != py::detail::get_thread_state_unchecked();
  if (taken_) take_gil(own);
}

WithGil::~WithGil() {
  if (taken_) PyEval_SaveThread();
}

py::object call_with(py::handle function, const py::tuple& arguments) {
  PyObject* result =
      or_sleep_at_exit([&] { return PyObject_CallObject(function.ptr(), arguments.ptr()); });
  if (result == nullptr) throw py::error_already_set();
  return py::reinterpret_steal<py::object>(result);
}

}  // namespace likely
