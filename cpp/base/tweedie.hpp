// The log-density of the Tweedie distribution for a power between 1 and 2: a Poisson sum of gamma
// variables, with variance dispersion * mean^power and a point mass at 0 (Dunn and Smyth 2005).
#pragma once

#include <array>

#include "base/simd.hpp"

namespace likely {

// A value with its derivatives in the log of the dispersion and in the power, at a fixed mean.
struct TweedieTerms {
  Pack value;
  Pack by_dispersion, by_power;
  Pack by_dispersion_twice, by_both, by_power_twice;
};

// Building one takes about as long as 100 rows, so keep it while the power stays. It may be shared
// between threads. Every lane must hold a finite y >= 0, a mean > 0 and a finite log dispersion.
class TweedieDensity {
 public:
  explicit TweedieDensity(double power);

  double power() const { return power_; }
  // The log-density, or at y = 0 the log-probability: `saturated` plus `deviance_part`.
  TweedieTerms operator()(Pack y, Pack mean, Pack log_dispersion) const;
  // The log-density where the mean is y itself; 0 at y = 0. It holds the series, and so the cost.
  TweedieTerms saturated(Pack y, Pack log_dispersion) const;
  // Minus half the unit deviance, over the dispersion.
  TweedieTerms deviance_part(Pack y, Pack mean, Pack log_dispersion) const;

 private:
  static constexpr int kTabled = 256;
  struct Series;
  Series sum_series(double log_count, double count) const;

  double power_, shape_;  // the shape of each gamma variable
  // The part of the log of term j + 1 that depends on the shape alone, and its two derivatives.
  std::array<double, kTabled> constants_, slopes_, curvatures_;
};

}  // namespace likely
