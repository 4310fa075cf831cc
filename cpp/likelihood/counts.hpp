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

  LIKELY_INLINE Jet<2> kernel(Pack x) const {
    const Ratio ratio = ratio_of(theta + x, theta + mu, x - mu);
    const Stirling change = stirling_rise(theta, rest, x);
    const Pack by_mu = theta * ratio.excess, share = mu / (theta + mu);
    const auto [by_theta, twice] = by_log_theta(theta, x, change, ratio.excess, ratio.log1pmx);
    return {{change.value + theta * ratio.log1pmx - half_deviance(x, mu * ratio.value, -by_mu),
             by_mu, by_theta, -theta * share * ratio.value, by_mu * share, twice}};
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

// Its parameters are the two shapes and the known number of trials. It is the binomial of the same
// mean, times three rising factorials that each tend to 1 as the shapes grow.
struct BetaBinomial : Counts {
  static constexpr Traits kTraits{.size = 2, .drag = 1, .counts = true, .has_trials = true};
  using Statistic = Squares;
  // log(Gamma(shape + k) / Gamma(shape) / shape^k), in the log of the shape.
  struct Rising {
    Pack shape;
    Stirling rest = stirling_once(shape);

    [[gnu::noinline]] Jet<1> operator()(Pack k) const {
      const Ratio ratio = ratio_of(shape + k, shape, k);
      const Stirling rise = stirling_rise(shape, rest, k);
      const auto [first, second] = by_log_theta(shape, k, rise, ratio.excess, ratio.log1pmx);
      return {{shape * ratio.log1pmx + k * ratio.log + rise.value, first, second}};
    }
  };
  Rising hits, misses;
  Binomial binomial;
  Jet<2> level;

  explicit BetaBinomial(const Packs& p)
      : hits{p[0]}, misses{p[1]}, binomial({p[0] / (p[0] + p[1]), p[2]}) {
    high = p[2];
    const Pack q = binomial.q = p[1] / (p[0] + p[1]);
    const auto [value, first, second] = Rising{p[0] + p[1]}(high).parts;
    level = Jet<2>{{value, first, q * first, second, q * second,
                    q * (q * second + binomial.p * first)}} *
            -1.0;
  }

  static Parameters widest(double trials) { return {1, 1, trials}; }
  Pack carrier(Pack x) const { return binomial.carrier(x); }
  [[gnu::noinline]] Jet<2> kernel(Pack x) const {
    const auto [a, a1, a2] = hits(x).parts;
    const auto [b, b1, b2] = misses(high - x).parts;
    const auto [c, c1, c2] = binomial.kernel(x).parts;
    return level + Jet<2>{{a + b + c, a1 + b1, b1 - c1, a2 + b2, b2, b2 + c2}};
  }
  // A sum over the counts on the side away from the mean. All lanes must be of one distribution.
  template <int N>
  Tail<N> tail(Pack x) const {
    Tail<N> found{{}, x >= high * binomial.p};
    for (int i = 0; i < kLanes; ++i) {
      check_interrupt();
      const double first = found.upper[i] ? x[i] + 1 : 0, last = found.upper[i] ? high[0] : x[i];
      LogSum<N> total;
      for (double start = first; start <= last; start += kLanes) {
        const Pack counts = start + counts_from(0), k = min(counts, splat(last));
        total.add(keep<N>(kernel(k)) + carrier(k), counts <= last);
      }
      const Jet<N> jet = total.log();
      for (int k = 0; k < jet.kParts; ++k) found.log_probability.parts[k][i] = jet.parts[k][0];
    }
    return found;
  }
  static Parameters start(const Moments& m) {
    const double n = m.frame.trials, p = std::clamp(m.mean / n, 1e-9, 1 - 1e-9);
    const double correlation = (std::pow(Squares::spread(m), 2) / (n * p * (1 - p)) - 1) / (n - 1);
    const double size = 1 / (correlation > 0.01 / n ? std::min(correlation, 0.9) : 0.01 / n) - 1;
    return {size * p, size * (1 - p), n};
  }
};

}  // namespace likely::likelihood
