// Labels to codes.
#include "linalg/levels.hpp"

#include "base/sort.hpp"
#include "bindings/bindings.hpp"

namespace likely {
namespace {

// The keys of an array of objects are their addresses.
py::tuple codes_of_keys(const py::array& array) {
  if (array.ndim() != 1) throw py::type_error("the keys must be a vector");
  const bool objects = array.dtype().kind() == 'O' && array.itemsize() == 8;
  const auto keys = objects
                        ? MatrixView<std::uint64_t>{static_cast<const std::uint64_t*>(array.data()),
                                                    array.shape(0), 1, array.strides(0) / 8, 0}
                        : view_of<std::uint64_t>(array);
  py::array_t<std::int16_t> codes(keys.rows);
  const std::vector<Index> firsts = [&, out = codes.mutable_data()] {
    const WithoutGil released;
    return number_keys(keys, out);
  }();
  return py::make_tuple(codes, py::array_t<Index>(std::ssize(firsts), firsts.data()));
}

template <class Offset>
void keys_of_text(const py::array_t<Offset, py::array::c_style>& offsets,
                  const py::array_t<std::uint8_t, py::array::c_style>& bytes,
                  py::array_t<std::uint64_t, py::array::c_style> keys) {
  const Offset* first = view_of<Offset>(offsets).data;
  const Index count = keys.size();
  if (offsets.size() != count + 1 || first[0] < 0 || first[count] > bytes.size()) {
    throw py::value_error("the offsets do not fit the text");
  }
  std::uint64_t* out = keys.mutable_data();
  const WithoutGil released;
  hash_text(first, count, bytes.data(), out);
}

template <class T, class... Tolerance>
py::tuple ranks_of(const py::array_t<T, py::array::c_style>& values, Tolerance... tolerance) {
  py::array_t<Index> places(values.size());
  const std::vector<Index> firsts = [&, from = values.data(), count = values.size(),
                                     out = places.mutable_data()] {
    const WithoutGil released;
    return rank(from, count, tolerance..., out);
  }();
  return py::make_tuple(places, py::array_t<Index>(std::ssize(firsts), firsts.data()));
}

const Submodule levels_module("levels", [](py::module_& module) {
  module.def("number_keys", codes_of_keys);
  module.def("rank", ranks_of<double, double>);
  module.def("rank_whole", ranks_of<std::int64_t>);
  module.def("hash_text", keys_of_text<std::int32_t>);
  module.def("hash_text", keys_of_text<std::int64_t>);
});

}  // namespace
}  // namespace likely
