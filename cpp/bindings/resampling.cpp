#include <numeric>

#include "bindings/bindings.hpp"
#include "resampling/assignment.hpp"
#include "resampling/fisher.hpp"
#include "resampling/permutation.hpp"
#include "resampling/shift.hpp"

namespace likely::resampling {
namespace {

template <class T>
std::span<const T> span_of(const py::array& array) {
  if (!(array.flags() & py::array::c_style)) throw py::type_error("the core needs contiguous data");
  const MatrixView<T> view = view_of<T>(array);
  return {view.data, static_cast<std::size_t>(view.rows * view.cols)};
}

// No draws means every arrangement.
py::tuple tally(const py::array& runs, int kind, const py::array& values, const py::array& scores,
                const py::array& ranks, double lower, double upper, double arrangements,
                Index draws, std::uint64_t seed, py::array kept) {
  const Layout layout(view_of<Index>(runs));
  const Statistic statistic{
      static_cast<Kind>(kind),
      span_of<double>(values),
      span_of<double>(scores),
      span_of<Index>(ranks),
      {lower, upper},
      {static_cast<double*>(kept.mutable_data()), span_of<double>(kept).size()}};
  const Tally tails = without_gil([&] {
    return draws > 0 ? tally_draws(layout, statistic, draws, seed)
                     : tally_all(layout, statistic, arrangements);
  });
  return py::make_tuple(tails.at_most, tails.at_least);
}

void list(const py::array& runs, py::array rows, const py::function& flush, Index draws,
          std::uint64_t seed) {
  const Layout layout(view_of<Index>(runs));
  const Batches batches{{static_cast<Index*>(rows.mutable_data()), span_of<Index>(rows).size()},
                        [&](Index filled) { call_python(flush, filled); }};
  draws > 0 ? list_draws(layout, batches, draws, seed) : list_all(layout, batches);
}

void bind_permutations(py::module_& module) {
  module.attr("LINEAR") = static_cast<int>(Kind::linear);
  module.attr("WELCH") = static_cast<int>(Kind::welch);
  module.attr("MEDIANS") = static_cast<int>(Kind::medians);
  module.attr("BETWEEN_GROUPS") = static_cast<int>(Kind::between_groups);
  module.def("tally", tally);
  module.def("list_arrangements", list);
  module.def("sum_tail", [](const py::array& runs, const py::array& values, const py::array& order,
                            Index excess) {
    const Layout layout(view_of<Index>(runs));
    const auto sorted = span_of<Index>(values), strata = span_of<Index>(order);
    const LowerTail tail = without_gil([&] { return sum_tail(layout, sorted, strata, excess); });
    return py::make_tuple(tail.below, tail.equal);
  });
}

template <class T>
std::vector<T> vector_of(const py::list& values) {
  std::vector<T> result;
  result.reserve(values.size());
  for (const py::handle value : values) result.push_back(value.cast<T>());
  return result;
}

void bind_designs(py::module_& module) {
  module.def("deal_codes", [](const py::list& listed, const py::capsule& bits) {
    const auto counts = vector_of<Index>(listed);
    const BitSource& source = *bits.get_pointer<BitSource>();
    py::array_t<Index> codes(std::reduce(counts.begin(), counts.end()));
    without_gil([&, to = codes.mutable_data()] { deal_codes(counts, source, to); });
    return codes;
  });
}

// A row of four counts for each stratum.
std::vector<Fourfold> tables_of(const py::array& counts) {
  const auto view = view_of<Index>(counts);
  std::vector<Fourfold> tables;
  for (Index i = 0; i < view.rows; ++i) {
    tables.push_back({view(i, 0), view(i, 1), view(i, 2), view(i, 3)});
  }
  return tables;
}

void bind_tables(py::module_& module) {
  module.def("fourfold_tails", [](const py::array& counts) {
    const auto tables = tables_of(counts);
    const FisherTails tails = without_gil([&] { return fourfold_tails(tables); });
    return py::make_tuple(tails.less, tails.greater, tails.two_sided);
  });
  module.def("conditional_odds_ratio", [](const py::array& counts) {
    const auto tables = tables_of(counts);
    return without_gil([&] { return conditional_odds_ratio(tables); });
  });
  module.def("lower_odds_limit", [](const py::array& counts, double tail) {
    const auto tables = tables_of(counts);
    return without_gil([&] { return lower_odds_limit(tables, tail); });
  });
  module.def("network_p_value", [](const py::array& counts, Index steps, Index stored) {
    const auto table = view_of<Index>(counts);
    return without_gil([&] { return network_p_value(table, {steps, stored}); }).value_or(kNaN);
  });
  module.def("count_rarer_tables", [](const py::array& counts, Index draws, std::uint64_t seed) {
    const auto table = view_of<Index>(counts);
    return without_gil([&] { return count_rarer_tables(table, draws, seed); });
  });
}

const Submodule submodule("resampling", [](py::module_& module) {
  bind_permutations(module);
  bind_designs(module);
  bind_tables(module);
});

}  // namespace
}  // namespace likely::resampling
