// Distributions of positive quantities and of proportions.
#pragma once

#include "likelihood/distribution.hpp"

namespace likely::likelihood {

// The distribution whose upper tail is exp(-hazard).
template <int N>
Tail<N> hazard_tail(const Jet<N>& hazard, Pack log_hazard) {
  // Far down, the lower tail equals the hazard, which may underflow.
  const Mask upper = hazard.value() > 1e-300;
  return {select(upper, hazard * -1.0, constant<N>(log_hazard)), upper};
}

struct Exponential : AboveZero {
  static constexpr Traits kTraits{.size = 1, .exponential = true};
  using Statistic = Linear;
  Pack inverse, log_scale;

  explicit Exponential(const Packs& p) : inverse(1.0 / p[0]), log_scale(log_once(p[0])) {}

  Mask inside(Pack x) const { return (x >= 0.0) & (x < high); }
  Jet<1> kernel(Pack x) const {
    const Pack z = x * inverse;
    return {{-z - log_scale, z - 1.0, -z}};
  }
  template <int N>
  Tail<N> tail(Pack x) const {
    const Pack z = x * inverse;
    return hazard_tail(growing<N>(z, {-1}), any(z <= 1e-300) ? log_once(x) - log_scale : z);
  }
  std::array<Jet<1>, 0> natural(const Frame&) const { return {}; }
  static Parameters start(const Moments& m) { return {m.mean}; }
};

struct Weibull : AboveZero {
  static constexpr Traits kTraits{.size = 2};
  using Statistic = LogSquares;
  Pack shape, scale, level;

  explicit Weibull(const Packs& p)
      : shape(p[0]), scale(p[1]), level(log_once(shape) - log_once(scale)) {}

  Pack outside(Pack x) const { return at_zero(x, shape, level); }
  Jet<2> log_hazard(Pack t) const { return {{t, t, -shape, t, -shape, Pack{}}}; }

  LIKELY_INLINE Jet<2> kernel(Pack x) const {
    const Pack y = ratio_of(x, scale).log, t = shape * y, hazard = exp(max(t, splat(-700.0)));
    Jet<2> jet = chain(log_hazard(t), level + (t - y) - hazard, 1.0 - hazard, -hazard);
    jet.first(0) += 1.0;
    return jet;
  }
  template <int N>
  Tail<N> tail(Pack x) const {
    const Pack t = shape * ratio_of(x, scale).log, hazard = exp(t);
    return hazard_tail(chain(keep<N>(log_hazard(t)), hazard, hazard, hazard), t);
  }
  // The log of the data has Gumbel's distribution.
  static Parameters start(const Moments& m) {
    const double spread = std::sqrt(6 * m.centred[0]) / std::numbers::pi;
    return {1 / spread, m.mean * std::exp(std::numbers::egamma * spread)};
  }
};

// The gamma and its inverse, as functions of a ratio whose mean is 1.
struct UnitGamma : AboveZero {
  Pack shape, scale;
  Stirling rest;

  UnitGamma(Pack its_shape, Pack its_scale)
      : shape(its_shape), scale(its_scale), rest(stirling_once(shape)) {}

  // The log-density of log x. The ratio is proportional to scale^-sign.
  Jet<2> of_log(const Ratio& ratio, double sign) const {
    const Pack by_shape = shape * (ratio.log1pmx - rest.first),
               by_scale = sign * shape * ratio.excess;
    return {{shape * ratio.log1pmx - rest.value, by_shape, by_scale,
             by_shape - shape * (shape * rest.second), by_scale, -shape * ratio.value}};
  }

  template <int N>
  Tail<N> ratio_tail(const Ratio& ratio, double sign) const {
    constexpr double kLeast = 1e-200;
    const Pack x = shape * ratio.value;
    const Pack raised = any(x < kLeast) ? log_once(kLeast / shape) - ratio.log : Pack{};
    return gamma_tail(growing<N>(shape, {1}), growing<N>(max(splat(kLeast), x), {1, -sign}),
                      -shape * ratio.excess, keep<N>(of_log(ratio, sign)),
                      x < kLeast ? raised : Pack{});
  }

  // Solves log(shape) - digamma(shape) = -mean_log to within 2% (Minka 2002).
  static double shape_for(double mean_log) {
    return (3 + mean_log + std::sqrt((mean_log + 3) * (mean_log + 3) - 24 * mean_log)) /
           (-12 * mean_log);
  }
};

struct Gamma : UnitGamma {
  static constexpr Traits kTraits{.size = 2, .drag = -1, .exponential = true};
  struct Statistic {
    LIKELY_INLINE static Deviation of(Pack x, const Frame& frame) {
      const Ratio ratio = ratio_of(x, splat(frame.centre));
      return {ratio.excess, {ratio.log1pmx}};
    }
    static std::array<Pack, 1> ratios(Pack x, const Frame& frame) {
      return {x * (1 / frame.centre)};
    }
    static double point(double drift, const Frame& frame) {
      return frame.centre + frame.centre * drift;
    }
  };
  Pack mean, log_mean;

  explicit Gamma(const Packs& p)
      : UnitGamma(p[0], p[1]), mean(shape * scale), log_mean(log_once(mean)) {}

  Pack outside(Pack x) const { return at_zero(x, shape, -log_mean); }
  LIKELY_INLINE Ratio ratio(Pack x) const { return ratio_of(x, mean, fused(-shape, scale, x)); }
  LIKELY_INLINE Jet<2> kernel(Pack x) const {
    const Ratio r = ratio(x);
    return of_log(r, 1) + -(r.log + log_mean);
  }
  template <int N>
  Tail<N> tail(Pack x) const {
    return ratio_tail<N>(ratio(x), 1);
  }
  Pack quantile(const Level& level) const {
    if (any(mean == kInfinity) && any(scale != 1.0))
      return scale * Gamma({shape, splat(1.0)}).quantile(level);
    const Pack guess = scale * guess_gamma(level, shape, rest.value);
    return solve_quantile(level, guess, kInfinity, [this](Pack x) {
      return Probe{tail<0>(x), kernel(x).value(), -shape * ratio(x).excess};
    });
  }
  std::array<Jet<2>, 1> natural(const Frame&) const { return {growing<2>(shape, {1}) + -1.0}; }
  static Parameters start(const Moments& m) {
    const double guess = shape_for(m.centred[0]);
    return {guess, m.mean / guess};
  }
};

struct ChiSquared : Gamma {
  explicit ChiSquared(const Packs& p) : Gamma({0.5 * p[0], 2.0 * p[1]}) {}

  static Parameters start(const Moments& m) {
    const Parameters gamma = Gamma::start(m);
    return {2 * gamma[0], gamma[1] / 2};
  }
};

struct InverseGamma : UnitGamma {
  static constexpr Traits kTraits{.size = 2, .drag = 1, .exponential = true};
  struct Statistic {
    LIKELY_INLINE static Deviation of(Pack x, const Frame& frame) {
      const Ratio ratio = ratio_of(splat(frame.centre), x);
      return {ratio.excess, {ratio.log1pmx}};
    }
    static std::array<Pack, 1> ratios(Pack x, const Frame& frame) { return {frame.centre / x}; }
    static double point(double drift, const Frame& frame) {
      return frame.centre / std::max(1 + drift, kEpsilon);
    }
  };
  Pack harmonic_mean, log_mean, remainder;

  explicit InverseGamma(const Packs& p)
      : UnitGamma(p[0], p[1]),
        harmonic_mean(scale / shape),
        log_mean(log_once(harmonic_mean)),
        remainder(fused(-harmonic_mean, shape, scale) / shape) {}

  LIKELY_INLINE Ratio ratio(Pack x) const {
    return ratio_of(harmonic_mean, x, harmonic_mean - x + remainder);
  }
  LIKELY_INLINE Jet<2> kernel(Pack x) const {
    const Ratio r = ratio(x);
    return of_log(r, -1) + (r.log - log_mean);
  }
  template <int N>
  Tail<N> tail(Pack x) const {
    return mirrored(ratio_tail<N>(ratio(x), -1));
  }
  Pack quantile(const Level& level) const {
    const Pack guess = scale / guess_gamma(level.mirrored(), shape, rest.value);
    return solve_quantile(level, guess, kInfinity, [this](Pack x) {
      return Probe{tail<0>(x), kernel(x).value(), shape * ratio(x).excess};
    });
  }
  std::array<Jet<2>, 1> natural(const Frame&) const { return {growing<2>(shape, {1}) + 1.0}; }
  static Parameters start(const Moments& m) {
    const double guess = shape_for(m.centred[0]);
    return {guess, m.mean * guess};
  }
};

struct Beta : AboveZero {
  static constexpr Traits kTraits{.size = 2, .drag = 1, .exponential = true};
  struct Statistic : Gamma::Statistic {
    LIKELY_INLINE static Deviation of(Pack x, const Frame& frame) {
      Deviation deviation = Gamma::Statistic::of(x, frame);
      deviation.centred[1] = ratio_of(1.0 - x, splat(1 - frame.centre), frame.centre - x).log1pmx;
      return deviation;
    }
    static std::array<Pack, 2> ratios(Pack x, const Frame& frame) {
      // Values above 1 must give a negative ratio even if the centre is among them.
      return {x * (1 / frame.centre), (1.0 - x) * (1 / std::abs(1 - frame.centre))};
    }
  };
  Pack a, b, total, lost, inverse, log_means;
  Jet<2> level;

  explicit Beta(const Packs& p)
      : a(p[0]),
        b(p[1]),
        total(a + b),
        lost(min(a, b) - (total - max(a, b))),
        inverse(1.0 / total),
        log_means(log_once(a * inverse) + log_once(b * inverse)) {
    high = splat(1.0);
    const auto rest = [](Pack x) {
      const Stirling s = stirling_once(x);
      return Stirling{s.value, x * s.first, x * (x * s.second)};
    };
    const Stirling of_a = rest(a), of_b = rest(b), of_total = rest(total);
    const Pack share = b * inverse;
    const Pack by_both = of_total.first - of_a.first - of_b.first;
    const Pack by_b = share * of_total.first - of_b.first;
    level = {{of_total.value - of_a.value - of_b.value, by_both, by_b,
              by_both + of_total.second - of_a.second - of_b.second,
              by_b + share * of_total.second - of_b.second,
              by_b + share * share * of_total.second - of_b.second - a * share}};
  }

  Pack outside(Pack x) const {
    return max(at_zero(x, a, log_once(b)), at_zero(1.0 - x, b, log_once(a)));
  }
  Pack surplus(Pack x) const { return fused(total, x, -a) + lost * x; }

  struct Front {
    Jet<2> jet;  // the log of x^a (1 - x)^b / B(a, b)
    Pack log_product;
  };
  LIKELY_INLINE Front front(Pack x) const {
    const Pack difference = surplus(x) * inverse;
    const Ratio left = ratio_of(x, a * inverse, difference);
    const Ratio right = ratio_of(1.0 - x, b * inverse, -difference);
    const Pack both = a * left.log1pmx + b * right.log1pmx, by_b = b * right.log;
    return {level + Jet<2>{{both, both, by_b, both, by_b, by_b}}, left.log + right.log + log_means};
  }
  LIKELY_INLINE Jet<2> kernel(Pack x) const {
    const Front f = front(x);
    return f.jet + -f.log_product;
  }
  template <int N>
  Tail<N> tail(Pack x) const {
    const Jet<N> left = growing<N>(a, {1}), right = growing<N>(b, {1, 1});
    BetaPoint<N> point{left, right, constant<N>(x), constant<N>(1.0 - x),
                       left * (1.0 - x) - right * x};
    point.shortfall.value() = -surplus(x);
    return beta_tail(point, keep<N>(front(x).jet));
  }
  Pack quantile(const Level& wanted) const {
    return solve_quantile(wanted, guess_beta(wanted, a, b, level.value()), 1, [this](Pack x) {
      return Probe{tail<0>(x), kernel(x).value(), -surplus(x)};
    });
  }
  std::array<Jet<2>, 2> natural(const Frame&) const {
    return {growing<2>(a, {1}) + -1.0, growing<2>(b, {1, 1}) + -1.0};
  }
  static Parameters start(const Moments& m) {
    const double size = -0.5 / (m.mean * m.centred[0] + (1 - m.mean) * m.centred[1]);
    return {size * m.mean, size * (1 - m.mean)};
  }
};

}  // namespace likely::likelihood
