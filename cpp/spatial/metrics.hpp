// The metrics. Each reduces the differences between coordinates to a number that rises with the
// distance, turns that number into the distance, and says how large it can be within a given
// distance.
#pragma once

#include <cfloat>

#include "base/elementary.hpp"
#include "spatial/cloud.hpp"
#include "spatial/lanes.hpp"

namespace likely::spatial {

// Metrics that fold over the coordinates in order. Rounding is monotone, so the differences to a
// box never reduce to more than the differences to a point in it.
template <class Metric>
struct Folded {
  template <class Difference>
  LIKELY_INLINE Pack reduce(Index dims, Difference difference) const {
    Pack total = Metric::term(difference(0));
    for (Index j = 1; j < dims; ++j) total = Metric::add(total, Metric::term(difference(j)));
    return total;
  }
  // The same for each pack of a block, side by side. difference(j, lane) starts at that lane of the
  // block.
  template <class Difference>
  LIKELY_INLINE void reduce_block(Index dims, Difference difference, Pack* totals) const {
    for (int p = 0; p < kParts; ++p) totals[p] = Metric::term(difference(0, p * kLanes));
    for (Index j = 1; j < dims; ++j) {
      for (int p = 0; p < kParts; ++p) {
        totals[p] = Metric::add(totals[p], Metric::term(difference(j, p * kLanes)));
      }
    }
  }
  LIKELY_INLINE static Pack term(Pack difference) { return abs(difference); }
  LIKELY_INLINE static Pack add(Pack total, Pack term) { return total + term; }
  template <class T>
  LIKELY_INLINE static T finish(T reduced) {
    return reduced;
  }
  LIKELY_INLINE static double reach(double distance) { return distance; }
  // The largest reduced value that may finish as the same distance.
  LIKELY_INLINE static double widen(double reduced) { return reduced; }
};

struct Manhattan : Folded<Manhattan> {};

struct Chebyshev : Folded<Chebyshev> {
  LIKELY_INLINE static Pack add(Pack total, Pack term) { return greater(total, term); }
};

struct Euclidean : Folded<Euclidean> {
  LIKELY_INLINE static Pack term(Pack difference) { return rounded(difference * difference); }
  LIKELY_INLINE static Pack finish(Pack reduced) { return sqrt(reduced); }
  LIKELY_INLINE static double finish(double reduced) { return std::sqrt(reduced); }
  LIKELY_INLINE static double reach(double distance) { return widen(distance * distance); }
  LIKELY_INLINE static double widen(double reduced) { return reduced * (1 + 4 * kEpsilon); }
};

// Rounds differently, so it serves only sums of many distances: a distance that a user can see must
// have the same bits by every route. Up to this dimension the square root sets the pace anyway.
inline constexpr Index kMostRounded = 5;
struct FusedEuclidean : Euclidean {
#if defined(__FMA__) || defined(__aarch64__)
  // Spelled out, because a compiler may fuse in one loop and not in another.
  LIKELY_INLINE static Pack term(Pack difference) { return difference; }
  LIKELY_INLINE static Pack add(Pack total, Pack difference) {
    return fused(difference, difference, total);
  }
#endif
};

// Outside these, a Euclidean distance may have lost a square to underflow or overflow.
inline constexpr double kShortestSum = 1e-140, kLongestSum = 1e150;

// Any power at any scale. Differences are taken relative to the largest, except that whole powers
// of moderate differences are left as they are, which keeps ties on a lattice exact.
class Minkowski {
 public:
  explicit Minkowski(double p)
      : p_(p),
        whole_(p <= 64 && p == std::floor(p) ? static_cast<int>(p) : 0),
        moderate_(whole_ ? std::exp2(965 / p) : 0) {}

  template <class Difference>
  LIKELY_INLINE Pack reduce(Index dims, Difference difference) const {
    if (whole_ == 2) {
      // A few extreme values among the points seldom reach the sum.
      const Pack squares = Euclidean{}.reduce(dims, difference);
      if (!any((squares < 1e-270) | (squares > 1e285))) return sqrt(squares);
    }
    const Pack largest = Chebyshev{}.reduce(dims, difference);
    const Mask plain = (largest < moderate_) & (largest * moderate_ > 1);
    const Mask trivial = (largest == 0) | (largest > DBL_MAX);
    // A power of two scales exactly, so a Euclidean distance keeps the bits of the plain sum.
    const Pack binade = std::bit_cast<Pack>(std::bit_cast<Mask>(largest) & (0x7ffll << 52));
    const Pack scale = whole_ == 2 ? greater(binade, splat(DBL_MIN)) : largest;
    const Pack unit = plain | trivial ? splat(1) : scale;
    const bool scaled = any(unit != 1);
    Pack total{};
    for (Index j = 0; j < dims; ++j) {
      const Pack size = trivial ? splat(1) : abs(difference(j));
      total += rounded(power(scaled ? size / unit : size));
    }
    return trivial ? largest : root(total) * unit;
  }
  template <class Difference>
  LIKELY_INLINE void reduce_block(Index dims, Difference difference, Pack* totals) const {
#pragma GCC unroll 1
    for (int p = 0; p < kParts; ++p) {
      totals[p] = reduce(dims, [&](Index j) { return difference(j, p * kLanes); });
    }
  }
  template <class T>
  LIKELY_INLINE static T finish(T reduced) {
    return reduced;
  }
  // Powers are not exactly monotone, so boxes get the benefit of the doubt.
  LIKELY_INLINE static double reach(double distance) { return distance * (1 + 1e-11); }
  LIKELY_INLINE static double widen(double reduced) { return reach(reduced); }

 private:
  LIKELY_INLINE Pack power(Pack x) const {
    if (!whole_) return real_power(x);
    Pack result = x;
    for (int i = 1; i < whole_; ++i) result *= x;
    return result;
  }
  Pack real_power(Pack x) const;
  Pack root(Pack x) const;

  double p_;
  int whole_;
  double moderate_;
};

// For x in [0, 1], beside a term of 1: the floors change no sum and keep the lanes in range.
[[gnu::noinline]] inline Pack Minkowski::real_power(Pack x) const {
  return exp(greater(p_ * log(greater(x, splat(1e-300))), splat(-700)));
}

[[gnu::noinline]] inline Pack Minkowski::root(Pack x) const {
  if (whole_ == 2) return sqrt(x);
  const Pack guess = exp(log(x) / p_);
  if (!whole_) return guess;
  // One Newton step wins back the digits that a large logarithm loses.
  const Pack reached = rounded(power(guess));
  return guess + guess * ((x - reached) / (p_ * reached));
}

// Calls job(metric) with the cheapest metric that is right for the power p and these points.
template <class Job>
void with_metric(double p, const Cloud& a, const Cloud& b, Job&& job) {
  if (p == kInfinity || a.dims() == 1) return job(Chebyshev{});
  if (p == 1) return job(Manhattan{});
  if (p == 2 && !a.extreme() && !b.extreme()) return job(Euclidean{});
  job(Minkowski(p));
}

}  // namespace likely::spatial
