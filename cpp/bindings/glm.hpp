// What the GLM bindings share.
#pragma once

#include <pybind11/stl.h>

#include "bindings/bindings.hpp"
#include "glm/pass/pass.hpp"

namespace likely {

// Python has checked what users give, so a failure here is a fault or a damaged file.
void require(bool condition);
// That a family's parts, if it has any, are those of a design of this width.
void require_fitting(const glm::Family& family, Index columns);

// None gives an absent column, or an empty copy.
Numbers numbers_of(py::handle array);
Matrix matrix_of(py::handle array);
Vector vector_of(py::handle array);

py::array array_of(Vector values);
py::array array_of(Matrix values);
py::list arrays_of(std::vector<Matrix> each);
std::vector<Matrix> matrices_of(py::handle each);

// Python sees families by value.
struct HeldFamily {
  glm::FamilyPointer pointer;

  const glm::Family* operator->() const { return pointer.get(); }
};

struct HeldRows : glm::Rows {
  py::tuple arrays;  // which the views refer to
};

void bind_rows(py::module_& module);
void bind_passes(py::module_& module);
void bind_averages(py::module_& module);

}  // namespace likely
