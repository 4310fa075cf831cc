// A square of packs, turned or summed across its lanes in registers.
#pragma once

#include <utility>

#include "base/simd.hpp"

namespace likely {

// Exchanges the off-diagonal runs of Span lanes between two packs.
template <int Span, int... Lane>
LIKELY_INLINE void exchange(Pack& a, Pack& b, std::integer_sequence<int, Lane...>) {
#if defined(__clang__)
  const Pack low = __builtin_shufflevector(a, b, (Lane & Span ? kLanes + Lane - Span : Lane)...);
  b = __builtin_shufflevector(a, b, (Lane & Span ? kLanes + Lane : Lane + Span)...);
#else
  const Pack low = __builtin_shuffle(a, b, Mask{(Lane & Span ? kLanes + Lane - Span : Lane)...});
  b = __builtin_shuffle(a, b, Mask{(Lane & Span ? kLanes + Lane : Lane + Span)...});
#endif
  a = low;
}

// Fewer packs than lanes hold several squares side by side, and each is turned.
template <int Size = kLanes, int Span = 1>
LIKELY_INLINE void transpose(Pack* square) {
  if constexpr (Span < Size) {
#pragma GCC unroll 8
    for (int i = 0; i < Size; ++i) {
      if (i & Span) continue;
      exchange<Span>(square[i], square[i + Span], std::make_integer_sequence<int, kLanes>{});
    }
    transpose<Size, 2 * Span>(square);
  }
}

// Lane i of the result is the sum of square[i].
template <int Span = 1>
LIKELY_INLINE Pack fold(Pack* square) {
#pragma GCC unroll 8
  for (int i = 0; i < kLanes; i += 2 * Span) {
    exchange<Span>(square[i], square[i + Span], std::make_integer_sequence<int, kLanes>{});
    square[i] += square[i + Span];
  }
  if constexpr (2 * Span < kLanes) return fold<2 * Span>(square);
  return square[0];
}

}  // namespace likely
