// Single precision, for ruling points out before their exact distance is computed.
#pragma once

#include <cfloat>

#include "spatial/lanes.hpp"

namespace likely::spatial {

using Floats = PackOf<float>;
inline constexpr int kFloats = 2 * kLanes;

// Bit i is set where scores[i] <= threshold.
LIKELY_INLINE unsigned passing(Floats scores, float threshold) {
#if defined(__AVX512F__)
  return _mm512_cmp_ps_mask(scores, _mm512_set1_ps(threshold), _CMP_LE_OQ);
#elif defined(__AVX2__)
  return _mm256_movemask_ps(_mm256_cmp_ps(scores, _mm256_set1_ps(threshold), _CMP_LE_OQ));
#elif defined(__SSE2__)
  return _mm_movemask_ps(_mm_cmple_ps(scores, _mm_set1_ps(threshold)));
#else
  unsigned set = 0;
  for (int i = 0; i < kFloats; ++i) set |= (scores[i] <= threshold) << i;
  return set;
#endif
}

LIKELY_INLINE bool any_set(decltype(Floats{} < Floats{}) mask) {
#if defined(__AVX512F__)
  return _mm512_movepi32_mask((__m512i)mask) != 0;
#elif defined(__AVX2__)
  return _mm256_movemask_ps((__m256)mask) != 0;
#else
  return any((Mask)mask);
#endif
}

// Two 16-bit integers in each lane. x86 multiplies twice as many of them at a time as it does
// floats.
using Codes = PackOf<std::uint32_t>;
#if defined(__SSE2__)
inline constexpr bool kQuickCodes = true;
#else
inline constexpr bool kQuickCodes = false;
#endif

// Rounds two numbers below 2^15 in size into the halves of a word, or does so in each lane.
template <class Word, class Real>
LIKELY_INLINE Word code_of(Real low, Real high) {
  constexpr float shift = 0x1.8p23f;
  return (std::bit_cast<Word>(low + shift) & 0xffff) | std::bit_cast<Word>(high + shift) << 16;
}

// In each lane, the product of the low halves plus that of the high halves.
LIKELY_INLINE Codes products(Codes a, Codes b) {
#if defined(__AVX512F__)
  return (Codes)_mm512_madd_epi16((__m512i)a, (__m512i)b);
#elif defined(__AVX2__)
  return (Codes)_mm256_madd_epi16((__m256i)a, (__m256i)b);
#elif defined(__SSE2__)
  return (Codes)_mm_madd_epi16((__m128i)a, (__m128i)b);
#else
  const auto high = [](Codes x) { return (Codes)((PackOf<std::int32_t>)x >> 16); };
  return high(a << 16) * high(b << 16) + high(a) * high(b);
#endif
}

enum class Norm { one, two, max };

// Takes one more coordinate into a norm, which for the 2-norm stays squared.
template <Norm N>
LIKELY_INLINE Floats add_difference(Floats score, Floats difference) {
  if constexpr (N == Norm::two) return score + difference * difference;
  const auto size =
      std::bit_cast<Floats>(std::bit_cast<PackOf<std::int32_t>>(difference) & INT32_MAX);
  return N == Norm::one ? score + size : score > size ? score : size;
}

// The norm that stands in for a metric. Other powers borrow the one that bounds them most tightly.
struct Proxy {
  Proxy(double p, Index dims)
      : norm(p >= 6                                        ? Norm::max
             : p > 1 && std::pow(dims, 1 / p - 0.5) < 1.25 ? Norm::two
                                                           : Norm::one),
        diagonal(norm == Norm::one   ? dims
                 : norm == Norm::two ? std::sqrt(dims)
                                     : 1),
        stretch(std::max(1.0, diagonal / std::pow(dims, 1 / p)) * (1 + 1e-9)),
        rounding(std::expm1(static_cast<double>(dims + 8) * FLT_EPSILON)) {}

  Norm norm;
  // The length of a vector of ones.
  double diagonal;
  // A distance of 1 in the metric is at most this in the norm.
  double stretch;
  // The rounding error of a score relative to its terms: one addition for each coordinate, and a
  // few conversions and products.
  double rounding;
};

}  // namespace likely::spatial
