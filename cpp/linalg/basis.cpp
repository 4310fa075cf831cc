#include "linalg/basis.hpp"

#include <algorithm>
#include <cmath>

#include "base/parallel.hpp"

namespace likely {

std::vector<double> choose_centre(const Design& design, const Numbers& keep) {
  std::vector<double> centre(design.columns);
  if (!design.intercept) return centre;
  constexpr Index kProbes = 9;
  Index probes[kProbes], found = 0, row = 0;
  for (Index k = 0; k < kProbes; ++k) {
    row = std::max(row, k * design.rows / kProbes);
    while (row < design.rows && keep && keep(row) == 0) ++row;
    if (row < design.rows) probes[found++] = row++;
  }
  for (const Panel& panel : design.panels) {
    for (Index j = 0; j < panel.values.cols() && found > 0; ++j) {
      double values[kProbes];
      for (Index k = 0; k < found; ++k) values[k] = panel.values(probes[k], j);
      // Within a factor of two, the subtraction is exact. A missed column is replaced later.
      const auto near = [&](double v) { return std::abs(v - values[0]) < std::abs(values[0]) / 4; };
      if (!std::all_of(values, values + found, near)) continue;
      // A round number among the values, so that a saved fit does not hold one of them.
      const auto [low, high] = std::minmax_element(values, values + found);
      const double grid = std::exp2(std::floor(std::log2(*high - *low)) - 2);
      centre[panel.position + j] =
          grid > 0 ? std::round((*low / 2 + *high / 2) / grid) * grid : *low;
    }
  }
  return centre;
}

void to_centred(const Basis& basis, double* coef) {
  for (const auto& [column, combination] : basis.replacements) {
    for (Index k = 0; k < column; ++k) coef[k] += coef[column] * combination[k];
  }
}

void from_centred(const Basis& basis, double* coef) {
  for (auto it = basis.replacements.rbegin(); it != basis.replacements.rend(); ++it) {
    for (Index k = 0; k < it->column; ++k) coef[k] -= coef[it->column] * it->combination[k];
  }
}

void uncentre(const Basis& basis, double* coef) {
  // The intercept may be far smaller than its terms, so each rounding error is carried.
  double error = 0;
  for (std::size_t j = 1; j < basis.centre.size(); ++j) {
    if (basis.centre[j] == 0) continue;
    const volatile double term = -basis.centre[j] * coef[j];
    const double before = coef[0], after = before + term, added = after - before;
    error +=
        std::fma(-basis.centre[j], coef[j], -term) + (before - (after - added)) + (term - added);
    coef[0] = after;
  }
  if (error != 0) coef[0] += error;
}

Matrix covariance_of(const Basis& basis, Matrix covariance) {
  const auto p = std::ssize(basis.centre);
  for (int side = 0; side < 2; ++side) {
    for (Index j = 0; j < covariance.size(); j += p) to_design(basis, covariance.data() + j);
    covariance.transposeInPlace();
  }
  return (covariance + covariance.transpose()) / 2;
}

void centre_coefficients(const Basis& basis, double* coef) {
  for (std::size_t j = 1; j < basis.centre.size(); ++j) {
    if (basis.centre[j] != 0) coef[0] += basis.centre[j] * coef[j];
  }
}

void centre_functional(const Basis& basis, double* row) {
  for (std::size_t j = 1; j < basis.centre.size(); ++j) row[j] -= basis.centre[j] * row[0];
}

void functional_from_centred(const Basis& basis, double* row) {
  for (auto it = basis.replacements.rbegin(); it != basis.replacements.rend(); ++it) {
    for (Index k = 0; k < it->column; ++k) row[it->column] += row[k] * it->combination[k];
  }
}

void orthogonalise(Basis& basis, const Matrix& gram, const Cholesky& factor, const Flags& chosen) {
  std::vector<Basis::Replacement> replacements;
  for (const auto& kept : basis.replacements) {
    if (!chosen[kept.column]) replacements.push_back(kept);
  }
  for (Index j = 0; j < std::ssize(basis.centre); ++j) {
    if (!chosen[j]) continue;
    check_interrupt();
    Vector combination = factor.remainder(j, gram.col(j));
    to_centred(basis, combination.data());
    replacements.push_back({j, {combination.data(), combination.data() + basis.centre.size()}});
  }
  std::ranges::sort(replacements, {}, &Basis::Replacement::column);
  basis.replacements = std::move(replacements);
}

}  // namespace likely
