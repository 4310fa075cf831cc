// Operations across the lanes of a pack that searches need.
#pragma once

#include <algorithm>
#include <array>
#include <utility>

#include "base/simd.hpp"

namespace likely::spatial {

// Bit i is set where a[i] <= b[i].
LIKELY_INLINE unsigned at_most(Pack a, Pack b) {
#if defined(__AVX512F__)
  return _mm512_cmp_pd_mask(a, b, _CMP_LE_OQ);
#elif defined(__AVX2__)
  return _mm256_movemask_pd(_mm256_cmp_pd(a, b, _CMP_LE_OQ));
#elif defined(__SSE2__)
  return _mm_movemask_pd(_mm_cmple_pd(a, b));
#else
  return (a[0] <= b[0]) | (a[1] <= b[1]) << 1;
#endif
}

// The bits from `begin` up to `end`, of which at least one is among the 64.
LIKELY_INLINE std::uint64_t bits_between(Index begin, Index end) {
  return ~0ull << std::max<Index>(begin, 0) & ~0ull >> std::max<Index>(64 - end, 0);
}

// Lane i is all ones where bit i is set.
LIKELY_INLINE Mask mask_of(unsigned set) {
  alignas(kPackBytes) static constexpr auto masks = [] {
    std::array<std::array<std::int64_t, kLanes>, 1 << kLanes> table{};
    for (int i = 0; i < kLanes << kLanes; ++i) {
      table[i / kLanes][i % kLanes] = -(i / kLanes >> i % kLanes & 1);
    }
    return table;
  }();
  return std::bit_cast<Mask>(masks[set % masks.size()]);
}

// Lane i of `a` where bit i is set, and otherwise of `b`.
LIKELY_INLINE Pack select(unsigned set, Pack a, Pack b) {
#if defined(__AVX512F__)
  return _mm512_mask_blend_pd(set, b, a);
#else
  const Mask mask = mask_of(set);
  return std::bit_cast<Pack>((std::bit_cast<Mask>(a) & mask) | (std::bit_cast<Mask>(b) & ~mask));
#endif
}

// Reads only the lanes in the set, since another thread may be writing the rest, which come out 0.
LIKELY_INLINE Pack load_lanes(const double* from, unsigned set) {
#if defined(__AVX512F__)
  return _mm512_maskz_loadu_pd(set, from);
#elif defined(__AVX2__)
  return _mm256_maskload_pd(from, std::bit_cast<__m256i>(mask_of(set)));
#else
  return Pack{set & 1 ? from[0] : 0, set & 2 ? from[1] : 0};
#endif
}

// As min and max, but always one instruction: against a constant, GCC compares and blends.
LIKELY_INLINE Pack lesser(Pack a, Pack b) {
#if defined(__AVX512F__)
  return _mm512_min_pd(a, b);
#elif defined(__AVX2__)
  return _mm256_min_pd(a, b);
#elif defined(__SSE2__)
  return _mm_min_pd(a, b);
#else
  return min(a, b);
#endif
}
LIKELY_INLINE Pack greater(Pack a, Pack b) {
#if defined(__AVX512F__)
  return _mm512_max_pd(a, b);
#elif defined(__AVX2__)
  return _mm256_max_pd(a, b);
#elif defined(__SSE2__)
  return _mm_max_pd(a, b);
#else
  return max(a, b);
#endif
}

namespace detail {

using EveryLane = std::make_integer_sequence<int, kLanes>;

template <int Step, int... Lane>
LIKELY_INLINE Pack exchange(Pack pack, std::integer_sequence<int, Lane...>) {
  return __builtin_shufflevector(pack, pack, (Lane ^ Step)...);
}

template <int... Lane>
LIKELY_INLINE Pack shift_in(Pack before, Pack pack, std::integer_sequence<int, Lane...>) {
  return __builtin_shufflevector(before, pack, (Lane + kLanes - 1)...);
}

}  // namespace detail

// The least lane, in every lane.
template <int Step = kLanes / 2>
LIKELY_INLINE Pack spread_least(Pack pack) {
  pack = lesser(pack, detail::exchange<Step>(pack, detail::EveryLane{}));
  if constexpr (Step > 1) return spread_least<Step / 2>(pack);
  return pack;
}

// Moves each lane up by one. The last lane of `before` enters at the bottom.
LIKELY_INLINE Pack shift_in(Pack before, Pack pack) {
  return detail::shift_in(before, pack, detail::EveryLane{});
}

LIKELY_INLINE Pack lane_numbers() {
  static constexpr double numbers[] = {0, 1, 2, 3, 4, 5, 6, 7};
  return load(numbers);
}

// Keeps a product from fusing with the next addition, so that every processor rounds alike.
LIKELY_INLINE Pack rounded(Pack pack) { return in_register(pack); }

// Calls step(offset, keep) for each pack of `count` values. keep(value, otherwise) blanks the lanes
// past the end, and costs nothing before the last pack.
template <class Step>
[[gnu::flatten]] LIKELY_INLINE void each_pack(Index count, Step step) {
  Index at = 0;
  for (; at + kLanes <= count; at += kLanes) step(at, [](Pack value, double) { return value; });
  if (at == count) return;
  const Mask inside = lane_numbers() < static_cast<double>(count - at);
  step(at, [=](Pack value, double otherwise) { return inside ? value : splat(otherwise); });
}

}  // namespace likely::spatial
