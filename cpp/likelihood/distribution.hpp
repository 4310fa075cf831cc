// What the distributions share. A distribution is a struct built from packs of parameters, with:
//
//   kTraits          the roles of its parameters
//   kernel(x)        its log-density less the carrier, with score and Hessian, inside the support
//   tail<N>(x)       the log of one tail
//   quantile(level)  where it has no closed form; a distribution of counts gives its range(level)
//   instead Statistic        how rows are summarised natural(frame)   in an exponential family, the
//   coefficients of the statistic's centred statistics start(moments)   an estimate
#pragma once

#include "likelihood/family.hpp"
#include "likelihood/quantiles.hpp"

namespace likely::likelihood {

using Packs = std::array<Pack, kMostParameters + 1>;

// An infinite parameter is replaced by this, which no observation can tell from infinity.
inline constexpr double kAsInfinite = 1e100;

// The support is the open interval from `low` to `high`.
struct OnLine {
  static constexpr double kSomePoint = 0.5;
  static constexpr bool kMassAtLow = false;
  Pack low = splat(-kInfinity), high = splat(kInfinity);

  // The parameters of a member whose support holds that of every other.
  static Parameters widest(double trials) { return {1, trials, 1}; }

  Mask inside(Pack x) const { return abs(x) < kInfinity; }
  Pack outside(Pack) const { return splat(-kInfinity); }
  Pack carrier(Pack) const { return Pack{}; }
};

struct AboveZero : OnLine {
  AboveZero() { low = Pack{}; }

  Mask inside(Pack x) const { return (x > 0.0) & (x < high); }

  // The log-density where it behaves as x^(power - 1) exp(level) near 0.
  static Pack at_zero(Pack x, Pack power, Pack level) {
    const Pack limit = power < 1.0 ? splat(kInfinity) : power == 1.0 ? level : splat(-kInfinity);
    return x == 0.0 ? limit : splat(-kInfinity);
  }
};

struct Deviation {
  Pack drift;
  Pack centred[2]{};
};

// A statistic gives an observation's deviation from the frame, and the point that has a given
// drift. Where its centred statistics are log(r) - (r - 1), it also gives those `ratios`, the first
// 1 + drift.
// With one ratio, `second_of` may give a second centred statistic from it.
struct Linear {
  static Pack drift(Pack x, const Frame& frame) { return (x - frame.centre) * (1 / frame.unit); }
  static Deviation of(Pack x, const Frame& frame) { return {drift(x, frame)}; }
  static double point(double drift, const Frame& frame) {
    return frame.centre + drift * frame.unit;
  }
};

struct Squares : Linear {
  static Deviation of(Pack x, const Frame& frame) {
    const Pack d = drift(x, frame);
    return {d, {d * d}};
  }
  static double spread(const Moments& moments) {
    return std::sqrt(moments.centred[0]) * moments.frame.unit;
  }
};

struct LogSquares {
  LIKELY_INLINE static Deviation of(Pack x, const Frame& frame) {
    const Pack d = ratio_of(x, splat(frame.centre)).log;
    return {d, {d * d}};
  }
  static double point(double drift, const Frame& frame) {
    const double root = std::exp(drift / 2);
    return std::abs(drift) < 0.5 ? frame.centre + frame.centre * std::expm1(drift)
                                 : frame.centre * root * root;
  }
};

}  // namespace likely::likelihood
