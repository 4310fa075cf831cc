#include <utility>
#include <vector>

#include "base/parallel.hpp"
#include "base/shared_time.hpp"
#include "bindings/bindings.hpp"

namespace likely {
namespace {

auto& submodules() {
  static std::vector<std::pair<const char*, void (*)(py::module_&)>> all;
  return all;
}

void raise_pending_signal() {
  const WithGil held;
  if (PyErr_CheckSignals() != 0) throw py::error_already_set();
}

}  // namespace

Submodule::Submodule(const char* name, void (*bind)(py::module_&)) {
  submodules().emplace_back(name, bind);
}

}  // namespace likely

PYBIND11_MODULE(LIKELY_MODULE, module) {
  using namespace likely;
  set_interrupt_hook(raise_pending_signal);
  module.def("set_thread_limit", set_thread_limit);
  module.def("thread_limit", thread_limit);
  module.def("work_alone", work_alone);
  module.def("shared_seconds", shared_seconds);
  for (const auto& [name, bind] : submodules()) {
    py::module_ submodule = module.def_submodule(name);
    bind(submodule);
  }
}
