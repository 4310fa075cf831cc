#include "spatial/metrics.hpp"

namespace likely::spatial {

// For x in [0, 1], beside a term of 1: the floors change no sum and keep the lanes in range.
Pack Minkowski::real_power(Pack x) const {
  return exp(greater(p_ * log(greater(x, splat(1e-300))), splat(-700)));
}

Pack Minkowski::root(Pack x) const {
  if (whole_ == 2) return sqrt(x);
  const Pack guess = exp(log(x) / p_);
  if (!whole_) return guess;
  // One Newton step wins back the digits that a large logarithm loses.
  const Pack reached = rounded(power(guess));
  return guess + guess * (x - reached) / (p_ * reached);
}

}  // namespace likely::spatial
