// The pieces from which densities are built so that they do not cancel at huge parameters: each is
// a sum of terms that vanish where the observation equals its mean (Loader 2000).
#pragma once

#include "base/counts.hpp"

namespace likely::likelihood {

inline constexpr double kLogRootTwoPi = 0.91893853320467274178;

struct Ratio {
  Pack value;
  Pack excess;  // value - 1
  Pack log;
  Pack log1pmx;  // log - excess, which is never positive
};

[[gnu::noinline, gnu::cold]] inline Ratio extreme_ratio(Pack top, Pack bottom, Pack difference) {
  const Pack value = top / bottom, excess = difference / bottom;
  const Mask near = abs(excess) < 0.3;
  const Pack logarithm = near ? log1p(excess) : log(top) - log(bottom);
  const Pack far = excess == kInfinity ? -excess : logarithm - excess;
  return {value, excess, logarithm, near ? likely::log1pmx(excess) : far};
}

// top / bottom, for a caller that knows top - bottom to full precision. One series serves both the
// logarithm and log1pmx.
LIKELY_INLINE Ratio ratio_of(Pack top, Pack bottom, Pack difference) {
  using namespace likely::detail;
  const Pack inverse = 1.0 / bottom, value = top * inverse, excess = difference * inverse;
  constexpr auto bits_of = [](double number) { return std::bit_cast<std::uint64_t>(number); };
  const Bits bits = std::bit_cast<Bits>(value);
  const Bits exponent = (bits + (bits_of(1.0) - bits_of(std::numbers::sqrt2 / 2))) >> 52;
  const Pack twos = std::bit_cast<Pack>(exponent | bits_of(0x1p52)) - (0x1p52 + 1023);
  const Mask near = twos == 0.0;
  const Pack f = near ? excess : std::bit_cast<Pack>(bits + bits_of(1.0) - (exponent << 52)) - 1.0;
  const Pack series = small_log1pmx(f, f / (2.0 + f));
  Pack logarithm = twos * kLogTwoHigh + (f + (twos * kLogTwoLow + series));
  Ratio ratio{value, excess, logarithm, near ? series : logarithm - excess};
  const Mask extreme = bits - bits_of(DBL_MIN) > bits_of(DBL_MAX) - bits_of(DBL_MIN);
  if (any(extreme)) [[unlikely]] {
    const Ratio slow = extreme_ratio(top, bottom, difference);
    ratio = {extreme ? slow.value : value, extreme ? slow.excess : excess,
             extreme ? slow.log : logarithm, extreme ? slow.log1pmx : ratio.log1pmx};
  }
  return ratio;
}
LIKELY_INLINE Ratio ratio_of(Pack top, Pack bottom) { return ratio_of(top, bottom, top - bottom); }

// x log(x / mean) - x + mean, where `surplus` is mean - x.
LIKELY_INLINE Pack half_deviance(Pack x, Pack mean, Pack surplus) {
  const Mask zero = x == 0.0;
  const Pack one = splat(1.0);
  return zero ? mean : -x * ratio_of(zero ? one : mean, zero ? one : x, surplus).log1pmx;
}

// For constants of a distribution, where a call is cheaper than another copy of the code.
[[gnu::noinline]] inline Stirling stirling_once(Pack x) { return stirling(x); }
[[gnu::noinline]] inline Pack log_once(Pack x) { return log(x); }

// The whole part of x >= 0.
LIKELY_INLINE Pack whole_part(Pack x) {
  const Pack nearest = x < 0x1p52 ? (x + 0x1p52) - 0x1p52 : x;
  return nearest > x ? nearest - 1.0 : nearest;
}

}  // namespace likely::likelihood
