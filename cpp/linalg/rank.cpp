#include "linalg/rank.hpp"

#include <algorithm>
#include <cmath>

#include "base/parallel.hpp"

namespace likely {
namespace {

// Dependence among indicators has whole multipliers, and their Gram matrix is exact. That proves it
// without another pass. On success the combination is left rounded.
bool vanishes_exactly(const Matrix& gram, Vector& combination) {
  const Vector whole = combination.array().round();
  if (!((combination - whole).cwiseAbs().maxCoeff() < 1e-6)) return false;
  std::vector<Index> used;
  for (Index k = 0; k < whole.size(); ++k) {
    if (whole[k] != 0) used.push_back(k);
  }
  double total = 0, size = 0;
  for (const Index a : used) {
    for (const Index b : used) {
      if (gram(a, b) != std::round(gram(a, b))) return false;
      total += whole[a] * whole[b] * gram(a, b);
      size += std::abs(whole[a] * whole[b] * gram(a, b));
    }
  }
  if (total != 0 || size > 1e11) return false;
  combination = whole;
  return true;
}

// A combination may have been built before one of its columns proved to be dependent.
void eliminate(const std::vector<Basis::Replacement>& dependent, Basis::Replacement& from) {
  for (auto it = dependent.rbegin(); it != dependent.rend(); ++it) {
    const double share = it->column < from.column ? from.combination[it->column] : 0.0;
    for (Index k = 0; share != 0 && k <= it->column; ++k) {
      from.combination[k] -= share * it->combination[k];
    }
  }
}

}  // namespace

Rank find_rank(const std::vector<double>& centre, Flags wanted, bool intercept,
               const Vector& resolution, const std::function<Matrix(const Basis&)>& gram) {
  const Index size = std::ssize(centre);
  Rank rank{{centre, {}}, {}};
  Matrix sums = gram(rank.basis);

  // A remainder is negligible beside the column's own spread, as when a total was written to a
  // file with ten digits, or beside the rounding of the stored values that it combines.
  Vector own(size), rounding(size);
  const double rows = intercept ? sums(0, 0) : 0.0;
  for (Index j = 0; j < size; ++j) {
    const double total = rows > 0 ? sums(0, j) : 0.0;
    const double spread = sums(j, j) - (rows > 0 ? total * total / rows : 0.0);
    own[j] = (intercept ? 1e-18 : 1e-24) * std::max(spread, 0.0);
    const double stored = sums(j, j) + centre[j] * (2 * total + rows * centre[j]);
    rounding[j] = resolution[j] * resolution[j] * std::max(stored, 0.0);
  }

  constexpr int kRounds = 40;
  for (int round = 0; round < kRounds; ++round) {
    const Cholesky factor(sums, wanted, kWeakPivot);
    Vector negligible = rounding;
    for (const auto& [column, combination] : rank.basis.replacements) {
      double noise = 0;
      for (Index k = 0; k <= column; ++k) noise += combination[k] * combination[k] * rounding[k];
      negligible[column] = std::max(own[column], noise);
    }
    Flags weak(size);
    bool misled = false;
    for (Index j = 0; j < size; ++j) {
      if (!wanted[j]) continue;
      const bool kept = factor.kept(j);
      bool gone = (kept ? factor.pivot(j) : kWeakPivot * sums(j, j)) <= negligible[j];
      if (kept && !gone) continue;
      check_interrupt();
      Vector combination =
          sums(j, j) == 0 ? Vector::Unit(size, j) : factor.remainder(j, sums.col(j));
      gone = gone || (round == 0 && vanishes_exactly(sums, combination));
      weak[j] = !gone;
      if (!gone) continue;
      // Later pivots that were built on a negligible column mean nothing.
      misled = misled || kept;
      wanted[j] = false;
      to_centred(rank.basis, combination.data());
      rank.dependent.push_back({j, {combination.begin(), combination.end()}});
    }
    const bool refine = !misled && std::ranges::count(weak, true) > 0;
    if (refine) orthogonalise(rank.basis, sums, factor, weak);
    std::erase_if(rank.basis.replacements, [&](const auto& each) { return !wanted[each.column]; });
    if (refine) sums = gram(rank.basis);
    if (!refine && !misled) break;
  }
  std::ranges::sort(rank.dependent, {}, &Basis::Replacement::column);
  for (auto& each : rank.dependent) eliminate(rank.dependent, each);
  for (auto& each : rank.basis.replacements) eliminate(rank.dependent, each);
  return rank;
}

}  // namespace likely
