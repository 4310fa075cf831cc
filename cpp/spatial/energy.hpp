// The energy statistics of Székely and Rizzo, and their permutation tests.
#pragma once

#include <vector>

#include "spatial/cloud.hpp"

namespace likely::spatial {

// 2 E|X - Y| - E|X - X'| - E|Y - Y'| under the two empirical distributions.
double energy_distance(const Points& x, const Points& y);

// How many random divisions of the pooled points lie at least as far apart as its first `first`
// rows do from the rest.
Index energy_exceedances(const Points& pooled, Index first, Index draws, std::uint64_t seed);

// Square roots of the V-statistics or, if `corrected`, the U-statistics themselves.
struct Dependence {
  double covariance, correlation;
};
Dependence distance_dependence(const Points& x, const Points& y, bool corrected);

// How many random pairings of the rows have at least the distance covariance of the given one.
Index dependence_exceedances(const Points& x, const Points& y, Index draws, std::uint64_t seed);

// A statistic, and the size of the terms that cancelled in it.
struct Rounded {
  double value, size;

  // Rounding must neither leave a trace where terms cancel exactly, nor break a tie.
  double cleaned() const { return std::abs(value) > 4 * kEpsilon * size ? value : 0; }
  bool reaches(const Rounded& other) const {
    return value >= other.value - 32 * kEpsilon * (size + other.size);
  }
};

}  // namespace likely::spatial
