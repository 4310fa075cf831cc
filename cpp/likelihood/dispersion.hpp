// The inverse Gaussian and the Tweedie, whose variances are powers of their means.
#pragma once

#include "base/tweedie.hpp"
#include "likelihood/shapes.hpp"

namespace likely::likelihood {

struct InverseGaussian : AboveZero {
  static constexpr Traits kTraits{.size = 2, .exponential = true};
  struct Statistic : Gamma::Statistic {
    LIKELY_INLINE static Deviation of(Pack x, const Frame& frame) {
      const Ratio ratio = ratio_of(x, splat(frame.centre));
      return {ratio.excess, {ratio.log1pmx, ratio.excess * (ratio.excess / ratio.value)}};
    }
    static Pack second_of(Pack ratio) { return (ratio - 1.0) * ((ratio - 1.0) / ratio); }
  };
  Pack mean, shape, level;

  explicit InverseGaussian(const Packs& p)
      : mean(p[0]), shape(p[1]), level(0.5 * log_once(shape) - kLogRootTwoPi) {}

  LIKELY_INLINE Jet<2> kernel(Pack x) const {
    const Pack excess = (x - mean) / mean, precision = shape / mean, by_mean = precision * excess;
    const Pack half = 0.5 * by_mean * ((x - mean) / x);
    return {{level - 1.5 * log(x) - half, by_mean, 0.5 - half, -2.0 * by_mean - precision, by_mean,
             -half}};
  }
  template <int N>
  Tail<N> tail(Pack x) const;
  Pack quantile(const Level& wanted) const;
  std::array<Jet<2>, 2> natural(const Frame& frame) const {
    return {constant<2>(splat(-1.5)), growing<2>(-0.5 * shape / frame.centre, {0, 1})};
  }
  static Parameters start(const Moments& m) { return {m.mean, m.frame.centre / m.centred[1]}; }
};

struct Tweedie : AboveZero {
  static constexpr Traits kTraits{.size = 3, .roles{Role::positive, Role::power}};
  static constexpr bool kMassAtLow = true;
  using Statistic = Squares;
  Pack mean, power, log_mean, log_dispersion;
  TweedieDensity density;  // for the power of the first lane

  explicit Tweedie(const Packs& p)
      : mean(p[0]),
        power(p[1]),
        log_mean(log_once(mean)),
        log_dispersion(log_once(p[2])),
        density(power[0]) {}

  static Parameters widest(double) { return {1, 1.5, 1}; }
  Mask inside(Pack x) const { return (x >= 0.0) & (x < high); }
  Jet<3> kernel(Pack x) const;
  template <int N>
  Tail<N> tail(Pack x) const;
  Pack quantile(const Level& wanted) const;
  static Parameters start(const Moments& m) {
    return {m.mean, 1.5, std::pow(Squares::spread(m) / m.mean, 2) * std::sqrt(m.mean)};
  }
};

}  // namespace likely::likelihood
