// Distributions with a location and a scale.
#pragma once

#include "likelihood/distribution.hpp"

namespace likely::likelihood {

struct LocationScale {
  Pack origin, loc, scale, inverse, log_scale;

  LocationScale(const Packs& p, int first)
      : origin(p[kOrigin]),
        loc(p[first]),
        scale(p[first + 1]),
        inverse(1.0 / scale),
        log_scale(log_once(scale)) {}

  Pack standard(Pack x) const { return (x - origin - loc) * inverse; }

  // A function of z, from its value, slope and curvature.
  static Jet<2> of_standard(Pack z, Pack value, Pack slope, Pack curvature) {
    const Pack cross = z * curvature + slope;
    return {{value, -slope, -z * slope, curvature, cross, z * cross}};
  }

  Jet<2> density(Pack z, Pack value, Pack slope, Pack curvature) const {
    Jet<2> jet = of_standard(z, value - log_scale, slope, curvature);
    jet.first(1) -= 1.0;
    return jet;
  }

  // The tail beyond |z| of a symmetric distribution, whose log-density falls at the rate `decay`
  // there.
  template <int N>
  static Tail<N> symmetric(Pack z, Pack log_tail, Pack hazard, Pack decay) {
    const Pack value = z == 0.0 ? splat(-std::numbers::ln2) : log_tail;
    const Pack slope = z > 0.0 ? -hazard : hazard;
    return {keep<N>(of_standard(z, value, slope, hazard * (decay - hazard))), z > 0.0};
  }
};

struct Gaussian : LocationScale {
  explicit Gaussian(const Packs& p) : LocationScale(p, 0) {}

  Jet<2> bell(Pack z) const { return density(z, -0.5 * z * z - kLogRootTwoPi, -z, splat(-1.0)); }

  template <int N>
  static Tail<N> bell_tail(Pack z) {
    const Pack scaled = erfcx(abs(z) * (std::numbers::sqrt2 / 2));
    const Pack hazard = std::numbers::sqrt2 * std::numbers::inv_sqrtpi / scaled;
    return symmetric<N>(z, log(0.5 * scaled) - 0.5 * z * z, hazard, abs(z));
  }

  std::array<Jet<2>, 1> precision(double unit) const {
    return {growing<2>(-0.5 * (unit * inverse) * (unit * inverse), {0, -2})};
  }
};

struct Normal : Gaussian, OnLine {
  static constexpr Traits kTraits{.size = 2, .roles{Role::location}, .exponential = true};
  using Statistic = Squares;
  using Gaussian::Gaussian;

  Jet<2> kernel(Pack x) const { return bell(standard(x)); }
  template <int N>
  Tail<N> tail(Pack x) const {
    return bell_tail<N>(standard(x));
  }
  auto natural(const Frame& frame) const { return precision(frame.unit); }
  static Parameters start(const Moments& m) {
    return {(m.neighbour - m.mean) * m.neighbour_share, Squares::spread(m), 0, m.mean};
  }
};

struct LogNormal : Gaussian, AboveZero {
  static constexpr Traits kTraits{.size = 2, .roles{Role::log_location}, .exponential = true};
  using Statistic = LogSquares;
  Pack log_origin;

  explicit LogNormal(const Packs& p) : Gaussian(p) {
    origin = origin > 0.0 ? origin : splat(1.0);
    log_origin = log_once(origin);
  }

  LIKELY_INLINE Jet<2> kernel(Pack x) const {
    const Pack y = ratio_of(x, origin).log;
    return bell((y - loc) * inverse) + -(y + log_origin);
  }
  template <int N>
  Tail<N> tail(Pack x) const {
    return bell_tail<N>((ratio_of(x, origin).log - loc) * inverse);
  }
  auto natural(const Frame&) const { return precision(1); }
  static Parameters start(const Moments& m) {
    return {(m.neighbour / m.mean - 1) * m.neighbour_share, std::sqrt(m.centred[0]), 0, m.mean};
  }
};

struct Logistic : LocationScale, OnLine {
  static constexpr Traits kTraits{.size = 2, .roles{Role::location}};
  using Statistic = Squares;

  explicit Logistic(const Packs& p) : LocationScale(p, 0) {}

  struct Fold {
    Pack log_share, share, decay;  // share is the probability on the near side of |z|
  };
  LIKELY_INLINE static Fold fold(Pack z) {
    const Pack exponent = max(-abs(z), splat(-700.0)), odds = exp(exponent);
    const Ratio share = ratio_of(splat(1.0), 1.0 + odds, -odds);
    return {share.log, share.value, -expm1(exponent, odds) * share.value};
  }

  LIKELY_INLINE Jet<2> kernel(Pack x) const {
    const Pack z = standard(x);
    const auto [log_share, share, decay] = fold(z);
    const Pack curvature = -2.0 * share * (share - decay);
    return density(z, 2.0 * log_share - abs(z), z > 0.0 ? -decay : decay, curvature);
  }
  template <int N>
  Tail<N> tail(Pack x) const {
    const Pack z = standard(x);
    const auto [log_share, share, decay] = fold(z);
    return symmetric<N>(z, log_share - abs(z), share, decay);
  }
  static Parameters start(const Moments& m) {
    return {0, Squares::spread(m) * std::numbers::sqrt3 / std::numbers::pi, 0, m.mean};
  }
};

// Student's kernel, -(df + 1) / 2 log(1 + z^2 / df), in log df, location and log scale.
LIKELY_INLINE Jet<3> student_kernel(Pack z, Pack df, Pack inverse_df) {
  // The square would overflow further out, where the kernel is linear in log |z|.
  const Pack near = min(abs(z), splat(1e140)), v = near * near * inverse_df;
  Ratio ratio = ratio_of(splat(1.0), 1.0 + v, -v);
  if (any(near < abs(z))) [[unlikely]] {
    const Pack beyond = near < abs(z) ? -2.0 * log_once(abs(z) / near) : Pack{};
    ratio.log += beyond;
    ratio.log1pmx += beyond;
    z = z > 0.0 ? near : -near;
  }
  const Pack r = ratio.value, w = -ratio.excess, half = 0.5 * df;
  const Pack pull = (1.0 + inverse_df) * r, cross = w - r * inverse_df;
  return {{(half + 0.5) * ratio.log, half * ratio.log1pmx + 0.5 * w, pull * z, (df + 1.0) * w - 1.0,
           half * (ratio.log1pmx + w * w) - 0.5 * w * r, z * r * cross, pull * (w - r),
           df * w * cross, -2.0 * pull * z * r, -2.0 * (df + 1.0) * w * r}};
}

struct Cauchy : LocationScale, OnLine {
  static constexpr Traits kTraits{.size = 2, .roles{Role::location}, .multimodal = true};
  using Statistic = Squares;

  explicit Cauchy(const Packs& p) : LocationScale(p, 0) {}

  LIKELY_INLINE Jet<2> kernel(Pack x) const {
    constexpr double kLogPi = 1.14472988584940017414;
    const Jet<3> t = student_kernel(standard(x), splat(1.0), splat(1.0));
    return {{t.value() - (kLogPi + log_scale), t.first(1), t.first(2), t.second(1, 1),
             t.second(2, 1), t.second(2, 2)}};
  }
  template <int N>
  Tail<N> tail(Pack x) const {
    const Pack z = standard(x), angle = atan2(splat(1.0), abs(z)), r = 1.0 / (1.0 + z * z);
    return symmetric<N>(z, log(angle * std::numbers::inv_pi), r / angle, 2.0 * abs(z) * r);
  }
  static Parameters start(const Moments& m) { return Normal::start(m); }
};

struct StudentT : LocationScale, OnLine {
  static constexpr Traits kTraits{
      .size = 3, .roles{Role::limit, Role::location}, .multimodal = true};
  using Statistic = Squares;
  Pack df, inverse_df;
  Jet<1> peak;  // the standard log-density at 0

  explicit StudentT(const Packs& p)
      : LocationScale(p, 1), df(min(p[0], splat(kAsInfinite))), inverse_df(1.0 / df) {
    const Pack h = 0.5 * df;
    const Stirling below = stirling_once(h), above = stirling_once(h + 0.5);
    const Ratio step = ratio_of(h + 0.5, h, splat(0.5));
    const Pack slope = h * (above.first - below.first + step.log1pmx);
    const Jet<1> exact{{above.value - below.value + h * step.log1pmx + 0.5 * step.log, slope,
                        slope + h * h * (above.second - below.second) + 0.25 / (h + 0.5)}};
    // The derivatives above cancel as df grows, and this series in 1 / df takes over.
    const Jet<1> u = growing<1>(inverse_df, {-1}), square = u * u;
    Jet<1> series;
    for (const double c : {691. / 88, -31. / 36, 17. / 112, -1. / 20, 1. / 24, -1. / 4}) {
      series = series * square + c;
    }
    peak = select(df > 50.0, series * u, exact) + -kLogRootTwoPi;
  }

  LIKELY_INLINE Jet<3> kernel(Pack x) const {
    Jet<3> jet = student_kernel(standard(x), df, inverse_df);
    jet.value() += peak.value() - log_scale;
    jet.first(0) += peak.first(0);
    jet.second(0, 0) += peak.second(0, 0);
    return jet;
  }

  // The probability beyond |z|, or if `central` between 0 and |z|, is `mass` times the density.
  template <int N>
  struct Side {
    Mask central;
    Jet<N> mass, log_density;
  };
  // The tail beyond |z| is I_x(df / 2, 1 / 2) / 2 at x = df / (df + z^2).
  template <int N>
  Side<N> side(Pack x) const {
    const Pack z = standard(x);
    Jet<N> distance = growing<N>(abs(z), {0, 0, -1});
    Jet<N> log_density = keep<N>(kernel(x)) + log_scale;
    if constexpr (N > 0) {
      distance.first(1) = z > 0.0 ? splat(-1.0) : splat(1.0);
      distance.second(2, 1) = -distance.first(1);
      log_density.first(2) += 1.0;
    }
    const Jet<N> near = select(abs(z) < 1e70, distance, constant<N>(splat(1e70)));
    const Jet<N> v = near * near * growing<N>(inverse_df, {-1});
    const Jet<N> half = growing<N>(0.5 * df, {1}), r = reciprocal(v + 1.0), w = v * r;
    const BetaPoint<N> point{half, constant<N>(splat(0.5)), r, w, half * w - r * 0.5};
    return {past_centre(point), distance * reciprocal(beta_fraction(nearer_side(point))) * 0.5,
            log_density};
  }
  template <int N>
  Tail<N> tail(Pack x) const {
    const Pack z = standard(x);
    const auto [central, mass, log_density] = side<N>(x);
    const Pack density_at = exp(central ? log_density.value() : Pack{});
    const Jet<N> rest = mass * chain(log_density, -density_at, -density_at, -density_at) + 0.5;
    const Jet<N> found =
        log_of(select(central, rest, mass)) + select(central, Jet<N>{}, log_density);
    return {select(abs(z) < kInfinity, found, constant<N>(-abs(z))), z > 0.0};
  }
  // For loc 0 and scale 1. The search is for the absolute value, which keeps its digits near 0.
  Pack quantile(const Level& level) const {
    const Pack beyond = 2.0 * min(level.lower, level.upper);
    const Level folded{1.0 - beyond, beyond};
    const Pack guess = guess_folded_t(folded, df, peak.value());
    const Pack size = solve_quantile(folded, guess, kInfinity, [this](Pack z) {
      const auto [central, mass, log_density] = side<0>(z);
      const Pack doubled = log_density.value() + std::numbers::ln2;
      return Probe{
          {log_of(mass) + doubled, ~central}, doubled, 1.0 - (df + 1.0) / (1.0 + df / (z * z))};
    });
    return level.lower < level.upper ? -size : size;
  }
  static Parameters start(const Moments& m) { return {30, 0, Squares::spread(m), m.mean}; }
};

}  // namespace likely::likelihood
