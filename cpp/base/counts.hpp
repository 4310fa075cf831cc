// The gamma functions in the probabilities of counts, in forms that do not cancel.
#pragma once

#include "base/stirling.hpp"

namespace likely {

inline constexpr int kTabledCounts = 256;

// Small whole counts are the rule, and their functions come from tables.
LIKELY_INLINE bool are_tabled(Pack x) {
  return !any((x + 0x1p52 - 0x1p52 != x) | (x < 0.0) | (x >= double{kTabledCounts}));
}

LIKELY_INLINE Pack look_up(const double* table, Pack counts) {
  const auto index = __builtin_convertvector(counts, PackOf<int, kLanes>);
  for (int i = 0; i < kLanes; ++i) counts[i] = table[index[i]];
  return counts;
}

LIKELY_INLINE Pack counts_from(int first) {
  Pack counts{};
  for (int i = 0; i < kLanes; ++i) counts[i] = first + i;
  return counts;
}

[[gnu::noinline]] inline Pack computed_factorial_rest(Pack x) {
  const Pack safe = x > 0.0 ? x : splat(1.0);
  return x > 0.0 ? stirling(safe).value + log(safe) : Pack{};
}

// log(x!) - x log x + x for x >= 0: minus the log of the Poisson probability at its own mean.
LIKELY_INLINE Pack factorial_rest(Pack x) {
  static const auto table = [] {
    std::array<double, kTabledCounts> rests;
    for (int k = 0; k < kTabledCounts; k += kLanes) {
      store(&rests[k], computed_factorial_rest(counts_from(k)));
    }
    return rests;
  }();
  return are_tabled(x) ? look_up(table.data(), x) : computed_factorial_rest(x);
}

// stirling(theta + x) less `at_theta`, which is stirling(theta). Large theta needs its own series.
LIKELY_INLINE Stirling stirling_rise(Pack theta, const Stirling& at_theta, Pack x) {
  const Mask large = theta > 1e4;
  Stirling rise{};
  if (any(~large)) {
    const Stirling top = stirling(theta + x);
    rise = {x == 0.0 ? x : top.value - at_theta.value, top.first - at_theta.first,
            top.second - at_theta.second};
  }
  if (!any(large)) return rise;
  const Pack r = 1.0 / theta, t = 1.0 / (theta + x), drop = x * t * r;
  const Pack squares = r * r + r * t + t * t;
  return {large ? -0.5 * log1p(x * r) - drop * (1. / 12 - squares / 360) : rise.value,
          large ? drop * (0.5 + (r + t) / 12) : rise.first,
          large ? -drop * (0.5 * (r + t) + squares / 6) : rise.second};
}

// The first two derivatives by log theta of the negative binomial's log-probability at x.
// `excess` is (x - mean) / (theta + mean), and `log1pmx_excess` is log1pmx of that.
LIKELY_INLINE std::array<Pack, 2> by_log_theta(Pack theta, Pack x, const Stirling& rise,
                                               Pack excess, Pack log1pmx_excess) {
  const Pack first = theta * (rise.first + log1pmx_excess), by_mean = theta * excess;
  return {first, first + theta * (theta * rise.second) + by_mean * by_mean / (theta + x)};
}

}  // namespace likely
