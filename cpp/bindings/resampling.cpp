#include <memory>

#include "bindings/bindings.hpp"
#include "resampling/fisher.hpp"
#include "resampling/permutation.hpp"
#include "resampling/shift.hpp"

namespace likely::resampling {
namespace {

template <class T>
using Vector = py::array_t<T, py::array::c_style>;
using Unlocked = py::call_guard<py::gil_scoped_release>;

template <class T>
std::span<const T> span_of(const Vector<T>& array) {
  return {array.data(), static_cast<std::size_t>(array.size())};
}

auto without_gil(auto work) {
  const py::gil_scoped_release release;
  return work();
}

// No draws means every arrangement.
py::tuple tally(const Layout& layout, int kind, const Vector<double>& values,
                const Vector<double>& scores, const Vector<Index>& ranks, double lower,
                double upper, double arrangements, Index draws, std::uint64_t seed) {
  const Statistic statistic{
      static_cast<Kind>(kind), span_of(values), span_of(scores), span_of(ranks), {lower, upper}};
  const Tally tails = without_gil([&] {
    return draws > 0 ? tally_draws(layout, statistic, draws, seed)
                     : tally_all(layout, statistic, arrangements);
  });
  return py::make_tuple(tails.at_most, tails.at_least);
}

void list(const Layout& layout, Vector<Index> rows, const py::function& flush, Index draws,
          std::uint64_t seed) {
  const Batches batches{{rows.mutable_data(), static_cast<std::size_t>(rows.size())},
                        [&](Index filled) { flush(filled); }};
  draws > 0 ? list_draws(layout, batches, draws, seed) : list_all(layout, batches);
}

void bind_permutations(py::module_& module) {
  py::class_<Layout>(module, "Layout", py::module_local())
      .def(py::init(
          [](const Vector<Index>& sizes, const Vector<Index>& groups, const Vector<Index>& strata) {
            return std::make_unique<Layout>(span_of(sizes), span_of(groups), span_of(strata));
          }));
  module.attr("LINEAR") = static_cast<int>(Kind::linear);
  module.attr("WELCH") = static_cast<int>(Kind::welch);
  module.attr("MEDIANS") = static_cast<int>(Kind::medians);
  module.attr("BETWEEN_GROUPS") = static_cast<int>(Kind::between_groups);
  module.def("tally", tally);
  module.def("list_arrangements", list);
  module.def("sum_tail", [](const Layout& layout, const Vector<Index>& values, Index excess) {
    const auto sorted = span_of(values);
    const LowerTail tail = without_gil([&] { return sum_tail(layout, sorted, excess); });
    return py::make_tuple(tail.below, tail.equal);
  });
}

void bind_tables(py::module_& module) {
  module.def("fisher_tails", [](Index a, Index b, Index c, Index d) {
    const FisherTails tails = without_gil([&] { return fisher_tails({a, b, c, d}); });
    return py::make_tuple(tails.probability, tails.less, tails.greater, tails.two_sided);
  });
  module.def(
      "conditional_odds_ratio",
      [](Index a, Index b, Index c, Index d) { return conditional_odds_ratio({a, b, c, d}); },
      Unlocked());
  module.def(
      "lower_odds_limit",
      [](Index a, Index b, Index c, Index d, double tail) {
        return lower_odds_limit({a, b, c, d}, tail);
      },
      Unlocked());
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
  bind_tables(module);
});

}  // namespace
}  // namespace likely::resampling
