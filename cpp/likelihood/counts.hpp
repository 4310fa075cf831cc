// Distributions of counts. Their tails are P(X <= x) and P(X > x) for whole x below the largest
// count.
#pragma once

#include "likelihood/distribution.hpp"

namespace likely::likelihood {

struct Counts : OnLine {
  static constexpr double kSomePoint = 0;
  static constexpr bool kMassAtLow = true;

  Counts() { low = Pack{}; }

  Mask inside(Pack x) const { return (x >= 0.0) & (x <= min(high, splat(DBL_MAX))) & whole(x); }
  LIKELY_INLINE Pack carrier(Pack x) const { return -factorial_rest(x); }

  static Mask whole(Pack x) { return whole_part(x) == x; }
  // The centred statistic of a count is half its deviance.
  static std::array<Jet<1>, 1> natural(const Frame&) { return {constant<1>(splat(-1.0))}; }
};

struct Poisson : Counts {
  static constexpr Traits kTraits{.size = 1, .exponential = true, .counts = true};
  struct Statistic : Linear {
    LIKELY_INLINE static Deviation of(Pack x, const Frame& frame) {
      return {drift(x, frame), {half_deviance(x, splat(frame.centre), frame.centre - x)}};
    }
  };
  Pack rate;

  explicit Poisson(const Packs& p) : rate(p[0]) {}

  LIKELY_INLINE Jet<1> kernel(Pack x) const {
    return {{-half_deviance(x, rate, rate - x), x - rate, -rate}};
  }
  template <int N>
  Tail<N> tail(Pack x) const {
    const Jet<N> mean = growing<N>(rate, {1});
    const Jet<N> log_front = keep<N>(kernel(x)) + carrier(x) + log_of(mean);
    return mirrored(gamma_tail(constant<N>(x + 1.0), mean, x - rate + 1.0, log_front));
  }
  CountRange range(const Level& level) const {
    return {guess_count(level, rate, rate, splat(1.0)), Pack{}, rate > 0.0 ? high : Pack{}};
  }
  static Parameters start(const Moments& m) { return {m.mean}; }
};

// Its parameters are the probability and the known number of trials.
struct Binomial : Counts {
  static constexpr Traits kTraits{.size = 1,
                                  .roles{Role::probability},
                                  .exponential = true,
                                  .counts = true,
                                  .has_trials = true};
  struct Statistic : Linear {
    LIKELY_INLINE static Deviation of(Pack x, const Frame& frame) {
      const Pack mean = splat(frame.centre), trials = splat(frame.trials);
      return {drift(x, frame), {deviance(x, trials, mean, trials - mean, mean - x)}};
    }
  };
  Pack p, q, rest_of_trials;

  explicit Binomial(const Packs& packs)
      : p(packs[0]), q(1.0 - p), rest_of_trials(factorial_rest(packs[1])) {
    high = packs[1];
  }

  LIKELY_INLINE static Pack deviance(Pack x, Pack trials, Pack hits, Pack misses, Pack surplus) {
    return half_deviance(x, hits, surplus) + half_deviance(trials - x, misses, -surplus);
  }
  LIKELY_INLINE Pack carrier(Pack x) const {
    return rest_of_trials - factorial_rest(x) - factorial_rest(high - x);
  }
  LIKELY_INLINE Jet<1> kernel(Pack x) const {
    const Pack surplus = fused(high, p, -x);
    return {{-deviance(x, high, high * p, high * q, surplus), -surplus, -high * p * q}};
  }
  template <int N>
  Tail<N> tail(Pack x) const {
    const Jet<N> hit = keep<N>(Jet<1>{{p, p * q, p * q * (q - p)}});
    BetaPoint<N> point{constant<N>(x + 1.0), constant<N>(high - x), hit, hit * -1.0 + 1.0,
                       hit * -(high + 1.0)};
    point.shortfall.value() = q - fused(high, p, -x);
    return mirrored(beta_tail(point, keep<N>(kernel(x)) + carrier(x) + log_of(hit * (high - x))));
  }
  CountRange range(const Level& level) const {
    return {guess_count(level, high * p, high * p * q, q - p), q > 0.0 ? Pack{} : high,
            p > 0.0 ? high : Pack{}};
  }
  static Parameters start(const Moments& m) { return {m.mean / m.frame.trials, m.frame.trials}; }
};

struct NegativeBinomial : Counts {
  static constexpr Traits kTraits{.size = 2, .roles{Role::positive, Role::limit}, .counts = true};
  using Statistic = Squares;
  Pack mu, theta;
  Stirling rest;

  explicit NegativeBinomial(const Packs& p)
      : mu(p[0]), theta(min(p[1], splat(kAsInfinite))), rest(stirling_once(theta)) {}

  // stirling(theta + x) - stirling(theta), which for large theta needs a series of its own.
  LIKELY_INLINE Stirling rise(Pack x) const {
    const Mask large = theta > 1e4;
    Stirling change{};
    if (any(~large)) {
      const Stirling top = stirling(theta + x);
      change = {x == 0.0 ? x : top.value - rest.value, top.first - rest.first,
                top.second - rest.second};
    }
    if (!any(large)) return change;
    const Pack r = 1.0 / theta, t = 1.0 / (theta + x), drop = x * t * r;
    const Pack squares = r * r + r * t + t * t;
    return {large ? -0.5 * log1p(x * r) - drop * (1. / 12 - squares / 360) : change.value,
            large ? drop * (0.5 + (r + t) / 12) : change.first,
            large ? -drop * (0.5 * (r + t) + squares / 6) : change.second};
  }

  LIKELY_INLINE Jet<2> kernel(Pack x) const {
    const Ratio ratio = ratio_of(theta + x, theta + mu, x - mu);
    const Stirling change = rise(x);
    const Pack by_mu = theta * ratio.excess, share = mu / (theta + mu);
    const Pack by_theta = theta * (change.first + ratio.log1pmx);
    return {{change.value + theta * ratio.log1pmx - half_deviance(x, mu * ratio.value, -by_mu),
             by_mu, by_theta, -theta * share * ratio.value, by_mu * share,
             by_theta + theta * (theta * change.second) + by_mu * by_mu / (theta + x)}};
  }
  template <int N>
  Tail<N> tail(Pack x) const {
    const Jet<N> size = growing<N>(theta, {0, 1}), odds = growing<N>(mu / theta, {1, -1});
    const Jet<N> p = reciprocal(odds + 1.0), q = odds * p;
    const Jet<N> shortfall = (growing<N>(-mu, {1}) + x + 1.0) * p;
    const Jet<N> log_front = keep<N>(kernel(x)) + carrier(x) + log_of(q * (size + x));
    return mirrored(beta_tail<N>({constant<N>(x + 1.0), size, q, p, shortfall}, log_front));
  }
  // The gamma of the same mean and variance follows a long tail.
  CountRange range(const Level& level) const {
    const Pack scale = 1.0 + mu / theta, shape = max(mu / scale, splat(DBL_MIN));
    return {scale * guess_gamma(level, shape, stirling_once(shape).value), Pack{},
            mu > 0.0 ? high : Pack{}};
  }
  static Parameters start(const Moments& m) {
    const double excess = std::pow(Squares::spread(m) / m.mean, 2) - 1 / m.mean;
    return {m.mean, excess > 0 ? 1 / excess : 100 * (1 + m.mean)};
  }
};

}  // namespace likely::likelihood
