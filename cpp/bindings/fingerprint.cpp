// The fingerprint of a batch.
#include "linalg/fingerprint.hpp"

#include "bindings/glm.hpp"

namespace likely {
namespace {

py::tuple hashes_of(const py::list& given, Index rows) {
  std::vector<HashedColumn> columns;
  for (const py::handle each : given) {
    const auto [seed, values, table] =
        each.cast<std::tuple<std::uint64_t, py::array, py::object>>();
    columns.push_back({seed, numbers_of(values),
                       table.is_none() ? MatrixView<double>{} : view_of<double>(table)});
    if (columns.back().values.rows() != rows) throw py::value_error("a column has other rows");
  }
  const HashSums sums = without_gil([&] { return sum_hashes(columns, rows); });
  const py::array_t<std::uint64_t> totals(std::ssize(sums.columns), sums.columns.data());
  return py::make_tuple(totals, sums.joint, sums.by_position);
}

const Submodule fingerprint_module("fingerprint", [](py::module_& module) {
  module.def("sum_hashes", hashes_of);
});

}  // namespace
}  // namespace likely
