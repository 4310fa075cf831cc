// One register of numbers, with the operators of GCC's and Clang's vector extension.
// Comparisons give lane masks, and `mask ? a : b` selects by lane.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <memory>
#include <new>

#if defined(__SSE2__)
#include <immintrin.h>
#endif

#include "base/types.hpp"

#define LIKELY_INLINE [[gnu::always_inline]] inline

namespace likely {

#if defined(__AVX512F__)
inline constexpr int kPackBytes = 64;
#elif defined(__AVX2__)
inline constexpr int kPackBytes = 32;
#else
inline constexpr int kPackBytes = 16;
#endif

#if defined(__AVX512F__) || defined(__aarch64__)
inline constexpr int kRegisters = 32;
#else
inline constexpr int kRegisters = 16;
#endif

template <class T, int Lanes = kPackBytes / sizeof(T)>
struct PackTraits {
  typedef T type __attribute__((vector_size(Lanes * sizeof(T))));
};
template <class T, int Lanes = kPackBytes / sizeof(T)>
using PackOf = typename PackTraits<T, Lanes>::type;

using Pack = PackOf<double>;
using Mask = decltype(Pack{} < Pack{});
inline constexpr int kLanes = kPackBytes / sizeof(double);

LIKELY_INLINE Pack splat(double value) { return value - Pack{}; }

LIKELY_INLINE Pack load(const double* from) {
  Pack pack;
  std::memcpy(&pack, static_cast<const void*>(from), sizeof pack);
  return pack;
}

// Widens to double.
LIKELY_INLINE Pack load(const float* from) {
#if defined(__AVX512F__)
  return _mm512_cvtps_pd(_mm256_loadu_ps(from));
#elif defined(__AVX2__)
  return _mm256_cvtps_pd(_mm_loadu_ps(from));
#else
  return Pack{read_value(from), read_value(from + 1)};
#endif
}

// Unlike memcpy, a store of this type cannot alias the pointers and counters of the loop around it.
LIKELY_INLINE void store(double* to, Pack pack) {
  typedef double Unaligned __attribute__((vector_size(kPackBytes), aligned(sizeof(double))));
  *reinterpret_cast<Unaligned*>(to) = pack;
}

// Hides where a value came from, so that it is neither loaded again nor fused with its next use.
LIKELY_INLINE Pack in_register(Pack pack) {
#if defined(__x86_64__)
  asm("" : "+v"(pack));
#elif defined(__aarch64__)
  asm("" : "+w"(pack));
#else
  asm("" : "+m"(pack));
#endif
  return pack;
}

LIKELY_INLINE bool any(Mask mask) {
#if defined(__AVX512F__)
  return _mm512_movepi64_mask(std::bit_cast<__m512i>(mask)) != 0;
#elif defined(__AVX2__)
  return _mm256_movemask_pd(std::bit_cast<__m256d>(mask)) != 0;
#else
  return (mask[0] | mask[1]) != 0;
#endif
}

LIKELY_INLINE double sum(Pack pack) {
#if defined(__AVX512F__)
  return _mm512_reduce_add_pd(pack);
#elif defined(__AVX2__)
  return (pack[0] + pack[2]) + (pack[1] + pack[3]);
#else
  return pack[0] + pack[1];
#endif
}

// Both give `b` where either is NaN, as the instructions do.
LIKELY_INLINE Pack min(Pack a, Pack b) { return a < b ? a : b; }
LIKELY_INLINE Pack max(Pack a, Pack b) { return a > b ? a : b; }

LIKELY_INLINE double highest(Pack pack) {
  double result = pack[0];
  for (int i = 1; i < kLanes; ++i) result = pack[i] > result ? pack[i] : result;
  return result;
}
LIKELY_INLINE double lowest(Pack pack) { return -highest(-pack); }

LIKELY_INLINE Pack abs(Pack pack) {
  return std::bit_cast<Pack>(std::bit_cast<Mask>(pack) & INT64_MAX);
}

template <class Function>
LIKELY_INLINE Pack each_lane(Pack pack, Function function) {
  for (int i = 0; i < kLanes; ++i) pack[i] = function(pack[i]);
  return pack;
}

LIKELY_INLINE Pack sqrt(Pack pack) {
#if defined(__AVX512F__)
  return _mm512_sqrt_pd(pack);
#elif defined(__AVX2__)
  return _mm256_sqrt_pd(pack);
#else
  return Pack{std::sqrt(pack[0]), std::sqrt(pack[1])};
#endif
}

// a * b + c with a single rounding.
LIKELY_INLINE Pack fused(Pack a, Pack b, Pack c) {
#if defined(__AVX512F__)
  return _mm512_fmadd_pd(a, b, c);
#elif defined(__AVX2__)
  return _mm256_fmadd_pd(a, b, c);
#else
  return Pack{std::fma(a[0], b[0], c[0]), std::fma(a[1], b[1], c[1])};
#endif
}

// Uninitialised scratch memory that starts on a cache line.
template <class T>
class Buffer {
 public:
  explicit Buffer(Index size = 0)
      : memory_(size > 0 ? new char[size * sizeof(T) + kLine] : nullptr),
        data_(reinterpret_cast<T*>((reinterpret_cast<std::uintptr_t>(memory_.get()) + kLine - 1) &
                                   ~(kLine - 1))) {}

  T* data() const { return data_; }
  T& operator[](Index i) const { return data_[i]; }

 private:
  static constexpr std::uintptr_t kLine = 64;
  std::unique_ptr<char[]> memory_;
  T* data_;
};

}  // namespace likely
