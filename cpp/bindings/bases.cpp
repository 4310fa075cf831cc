// What bases learn from a column: its quantiles, and the B-splines on those knots.
#include <pybind11/stl.h>

#include "base/brackets.hpp"
#include "base/sort.hpp"
#include "bindings/bindings.hpp"
#include "linalg/splines.hpp"

namespace likely {
namespace {

using Doubles = py::array_t<double, py::array::c_style | py::array::forcecast>;

py::array_t<double> pieces_of_knots(const Doubles& knots, int degree) {
  const auto pieces = b_splines({knots.data(), knots.data() + knots.size()}, degree);
  py::array_t<double> rows({std::ssize(pieces), 3 + std::ssize(Margin::Piece{}.powers)});
  for (double* to = rows.mutable_data(); const Margin::Piece& piece : pieces) {
    to = std::ranges::copy(std::array{1.0 * piece.first, piece.origin, piece.scale}, to).out;
    to = std::ranges::copy(piece.powers, to).out;
  }
  return rows;
}

py::list bracketed(const Doubles& values, const std::vector<std::array<double, 2>>& ends) {
  std::vector<Bracket> brackets;
  for (const auto& [low, high] : ends) brackets.push_back({low, high});
  {
    const std::span all(values.data(), values.size());
    const WithoutGil released;
    fill_brackets(all, brackets);
  }
  py::list found;
  for (const Bracket& each : brackets) {
    found.append(py::make_tuple(each.below, Doubles(std::ssize(each.inside), each.inside.data())));
  }
  return found;
}

const Submodule bases_module("bases", [](py::module_& module) {
  module.def("b_splines", pieces_of_knots);
  module.def("extremes", [](const Doubles& values) {
    const std::span all(values.data(), values.size());
    const WithoutGil released;
    return extremes(all);
  });
  module.def("sorted_copy", [](const Doubles& values) {
    Doubles out(values.size());
    const std::span all(out.mutable_data(), out.size());
    without_gil([&, from = values.data()] { sorted_copy(from, std::ssize(all), all.data()); });
    return out;
  });
  module.def("bracketed", bracketed);
  module.def("hashed_below", [](const Doubles& values, int halvings) {
    const std::span all(values.data(), values.size());
    std::vector<double> kept;
    {
      const WithoutGil released;
      kept = hashed_below(all, std::clamp(halvings, 0, 63));
    }
    return Doubles(std::ssize(kept), kept.data());
  });
});

}  // namespace
}  // namespace likely
