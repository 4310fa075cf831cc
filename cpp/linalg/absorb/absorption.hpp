// The normal equations Z'WZ of some factors. The first is eliminated exactly, which leaves a Schur
// complement S for the rest.
//
// Where levels mix well S is dense, but conjugate gradients need few sweeps of the rows. Where they
// mix poorly that takes thousands of sweeps, but S and its factor are sparse. So S is formed, then
// ordered, then factored, each as soon as the iterations have cost as much as that would.
#pragma once

#include "linalg/absorb/factors.hpp"
#include "linalg/absorb/identification.hpp"
#include "linalg/absorb/sparse_cholesky.hpp"

namespace likely {

class Absorption {
 public:
  // `weights` have a value for each of the data's rows, here and below. See kSetAside.
  Absorption(Factors arranged, const double* weights);

  // False if the weights, or rounding, leave an identified effect with no curvature.
  // Without weights, every row that is fitted has weight 1.
  bool weigh(const double* weights);
  // Factors S whatever it costs, so that `held` is exact.
  bool insist();
  bool is_iterative() const { return !direct_ && factors.rest() > 0; }

  // Improves x until the residual of S x = b is within `tolerance` of b, or is only the rounding
  // of sums of values with these weighted `squares`. Returns that residual; NaN on failure.
  Quads solve(const Quads& b, Quads& x, double tolerance, const Quad& squares);
  // For Z'WZ x = b these come before and after `solve`. The first divides the first factor's part
  // by its weights and reduces the rest. The second finishes the first factor's part.
  void forward(Vector& effects) const;
  void backward(Vector& effects) const;

  // z' inverse(Z'WZ) z for rows with these effects, a column each. The inverse of S is dense.
  Vector variances(const Eigen::MatrixXi& effects);
  // Whether `identify` must solve for dependencies among three factors or more.
  bool may_hide() const { return factors.others > 1 && (!direct_ || hidden_ > 0); }
  Identification identify();
  // Moves constants so that the first level of each connected set has no effect.
  void normalise(double* effects) const;

  const Factors factors;
  Buffer<double> w;       // in the order of the factors
  Vector totals, shares;  // the weight of each level, and for the first factor its inverse
  Flags held;             // the rest's levels that have no rows, or that the others determine
  std::vector<ConnectedSets> sets;  // of the fitted rows

 private:
  // Small factors with this many levels in all are dense rows of S.
  static constexpr Index kMostNarrow = 64;

  void form();
  bool factor();
  void reconsider();
  Quads times(const Quads& x) const;
  template <int Lanes>
  Sides<Lanes> times_by_rows(const Sides<Lanes>& x) const;
  Vector total_weights();

  Flags has_rows_;
  bool any_set_aside_ = false, direct_ = false, settled_ = false, sound_ = true, formed_ = false;
  Index wide_ = 0;  // the rest's levels but those of small factors, which form dense rows of S
  Index wide_factors_ = 0, hidden_ = 0;
  double products_ = 0, spent_ = 0;  // the triplets of S, and the cost of iterating so far
  SparseSymmetric schur_;
  std::optional<SparseCholesky> cholesky_;
  Matrix inverse_;
};

// The sums of values by place within one level of the first factor.
class LevelSums {
 public:
  explicit LevelSums(Index size) : sums_(size), seen_(size), places_(size + 1) {}

  void add(std::int32_t place, double value) {
    places_[count_] = place;
    count_ += 1 - std::exchange(seen_[place], 1);
    sums_[place] += value;
  }
  void clear() {
    for (const std::int32_t place : places()) sums_[place] = seen_[place] = 0;
    count_ = 0;
  }
  std::span<const std::int32_t> places() const { return {places_.data(), count_}; }
  const double& operator[](Index place) const { return sums_[place]; }

 private:
  std::vector<double> sums_;
  std::vector<std::int32_t> seen_, places_;
  std::size_t count_ = 0;
};

// Calls body(n), with n known to the compiler if it is 1 or 2.
LIKELY_INLINE void unrolled(Index n, auto body) {
  if (n == 1) return body(std::integral_constant<Index, 1>{});
  if (n == 2) return body(std::integral_constant<Index, 2>{});
  body(n);
}

}  // namespace likely
