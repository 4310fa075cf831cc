// What is left of log Gamma(x) after its large terms x log x - x are taken out. Densities written
// with it do not cancel at huge arguments (Loader 2000).
#pragma once

#include "base/elementary.hpp"

namespace likely {

struct Stirling {
  Pack value;   // lgamma(x) - x log x + x
  Pack first;   // digamma(x) - log x
  Pack second;  // trigamma(x) - 1 / x
};

// For x > 0. Inlining drops whichever members the caller does not read.
LIKELY_INLINE Stirling stirling(Pack x) {
  constexpr int kShift = 12;
  constexpr double kHalfLogTwoPi = 0.91893853320467274178;
  // Bernoulli numbers B(2k) over 2k (2k - 1), over 2k, and alone.
  constexpr std::array for_value{1. / 156,  -691. / 360360, 1. / 1188, -1. / 1680,
                                 1. / 1260, -1. / 360,      1. / 12};
  constexpr std::array for_first{1. / 12,  -691. / 32760, 1. / 132, -1. / 240,
                                 1. / 252, -1. / 120,     1. / 12};
  constexpr std::array for_second{7. / 6,  -691. / 2730, 5. / 66, -1. / 30,
                                  1. / 42, -1. / 30,     1. / 6};

  const Mask small = x < double{kShift};
  const Pack z = small ? x + double{kShift} : x;
  const Pack log_z = log(z), r = 1.0 / z, r2 = r * r;
  Stirling result{kHalfLogTwoPi - 0.5 * log_z + r * polynomial(r2, for_value),
                  -0.5 * r - r2 * polynomial(r2, for_first),
                  0.5 * r2 + r * r2 * polynomial(r2, for_second)};
  if (!any(small)) return result;

  // The recurrence down from z, through the product (x + 1) ... (x + 11) and its derivatives.
  const Pack a = small ? x : splat(1.0);
  Pack product = a + 1.0, slope = splat(1.0), bend{};
  for (int k = 2; k < kShift; ++k) {
    const Pack factor = a + static_cast<double>(k);
    bend = bend * factor + 2.0 * slope;
    slope = slope * factor + product;
    product *= factor;
  }
  const Pack log_a = log(a), inverse_a = 1.0 / a, ratio = slope / product;
  const Pack value = z * log_z - (a + 1.0) * log_a - double{kShift} - log(product);
  const Pack second = r + inverse_a * (inverse_a - 1.0) + ratio * ratio - bend / product;
  result.value += small ? value : Pack{};
  result.first += small ? log_z - log_a - inverse_a - ratio : Pack{};
  result.second += small ? second : Pack{};
  return result;
}

}  // namespace likely
