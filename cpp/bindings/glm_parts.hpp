// The bindings for rows that come in parts: matched sets, and groups with a fit each.
#pragma once

#include "bindings/glm.hpp"
#include "glm/solver/fit.hpp"

namespace likely {

// `fields` gives those of Maximum in regression/maximum.py.
void bind_parts(py::module_& module, py::dict (*fields)(glm::Solution));

}  // namespace likely
