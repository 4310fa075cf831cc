// Python's numbers, in a list or an array of objects, as an array of doubles.
#include "bindings/bindings.hpp"

namespace likely {
namespace {

class NumberReader {
 public:
  explicit NumberReader(py::handle is_number) : is_number_(is_number) {}

  // False for anything but a number that a double can hold, or None.
  bool read(PyObject* value, double& out) {
    if (PyFloat_CheckExact(value)) {
      out = PyFloat_AS_DOUBLE(value);
      return true;
    }
    if (value == Py_None) {
      out = kNaN;
      return true;
    }
    if (value == nullptr) return false;
    out = PyLong_CheckExact(value) ? PyLong_AsDouble(value) : other(value);
    if (out != -1 || !PyErr_Occurred()) return true;
    if (!PyErr_ExceptionMatches(PyExc_Exception)) throw py::error_already_set();
    PyErr_Clear();
    return false;
  }

  // Converting a value can run Python code, so the length is read anew each time.
  bool read_all(py::handle sequence, Index count, double* out) {
    for (Index i = 0; i < count; ++i) {
      if (length_of(sequence) != count) return false;
      if (!read(PySequence_Fast_GET_ITEM(sequence.ptr(), i), out[i])) return false;
    }
    return length_of(sequence) == count;
  }

  // -1 for anything but a list or a tuple.
  static Index length_of(py::handle values) {
    const bool listed = PyList_Check(values.ptr()) || PyTuple_Check(values.ptr());
    return listed ? Py_SIZE(values.ptr()) : -1;
  }

 private:
  double other(PyObject* pointer) {
    const auto value = py::reinterpret_borrow<py::object>(pointer);
    if (!py::type::handle_of(value).is(known_)) {
      if (!call_python(is_number_, value).cast<bool>()) {
        PyErr_SetNone(PyExc_TypeError);
        return -1;
      }
      known_ = py::type::of(value);
    }
    return PyFloat_AsDouble(pointer);
  }

  py::handle is_number_;
  py::object known_;
};

py::object from_listed(py::handle values, py::handle is_number) {
  NumberReader reader(is_number);
  const Index rows = reader.length_of(values);
  if (rows <= 0) return py::none();
  const auto row = [&](Index i) {
    return py::reinterpret_borrow<py::object>(PySequence_Fast_GET_ITEM(values.ptr(), i));
  };
  const Index cols = reader.length_of(row(0));
  if (cols < 0) {
    py::array_t<double> out(rows);
    return reader.read_all(values, rows, out.mutable_data()) ? py::object(out) : py::none();
  }
  py::array_t<double> out({rows, cols});
  for (Index i = 0; i < rows; ++i) {
    if (reader.length_of(values) != rows) return py::none();
    if (!reader.read_all(row(i), cols, out.mutable_data() + i * cols)) return py::none();
  }
  return out;
}

py::object from_objects(const py::array& values, py::handle is_number) {
  if (values.dtype().kind() != 'O' || values.ndim() != 1) {
    throw py::type_error("the core needs a vector of objects");
  }
  NumberReader reader(is_number);
  const Index count = values.size(), stride = values.strides(0);
  const auto* bytes = static_cast<const char*>(values.data());
  py::array_t<double> out(count);
  double* numbers = out.mutable_data();
  for (Index i = 0; i < count; ++i) {
    PyObject* value = read_value(reinterpret_cast<PyObject* const*>(bytes + i * stride));
    if (!reader.read(value, numbers[i])) return py::none();
  }
  return out;
}

const Submodule objects_module("objects", [](py::module_& module) {
  module.def("from_listed", from_listed);
  module.def("from_objects", from_objects);
});

}  // namespace
}  // namespace likely
