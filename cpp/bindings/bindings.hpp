// What the binding files share: registration, and views of NumPy arrays.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>

#include <cstdint>

#include "base/types.hpp"
#include "bindings/gil.hpp"

namespace likely {

// A static instance adds a submodule to the extension, described in python/likely/_core/<name>.pyi.
// Classes need py::module_local(), since the extension of every level defines them.
struct Submodule {
  Submodule(const char* name, void (*bind)(py::module_&));
};

template <class T>
bool holds(const py::array& array) {
  return array.dtype().equal(py::dtype::of<T>());
}

// A view of a matrix, or of a vector as one column. The array must outlive it. Only callers that
// read through `read_value` and `load` may take it at any address.
template <class T>
MatrixView<T> view_of(const py::array& array, bool any_address = false) {
  constexpr Index size = sizeof(T);
  if (!holds<T>(array) || array.ndim() < 1 || array.ndim() > 2) {
    throw py::type_error("the core was given an array of the wrong type or dimension");
  }
  const bool packed = array.flags() & (py::array::c_style | py::array::f_style);
  if (!(array.flags() & py::detail::npy_api::NPY_ARRAY_ALIGNED_) && !(any_address && packed)) {
    throw py::type_error("the core was given an array that is not aligned");
  }
  const bool matrix = array.ndim() == 2;
  return {static_cast<const T*>(array.data()), array.shape(0), matrix ? array.shape(1) : 1,
          array.strides(0) / size, matrix ? array.strides(1) / size : 0};
}

}  // namespace likely
