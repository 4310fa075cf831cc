// Distributions of large losses and of maxima, and others whose support moves with a parameter.
#pragma once

#include "likelihood/locations.hpp"
#include "likelihood/shapes.hpp"

namespace likely::likelihood {

struct Lomax : AboveZero {
  static constexpr Traits kTraits{.size = 2, .drag = 1};
  using Statistic = Squares;
  Pack shape, scale, level;

  explicit Lomax(const Packs& p)
      : shape(p[0]), scale(p[1]), level(log_once(shape) - log_once(scale)) {}

  Mask inside(Pack x) const { return (x >= 0.0) & (x < high); }
  LIKELY_INLINE Ratio ratio(Pack x) const { return ratio_of(scale, scale + x, -x); }
  LIKELY_INLINE Jet<2> hazard(const Ratio& r) const {
    const Pack w = -r.excess;
    return Jet<2>{{-r.log, -r.log1pmx, -w, -r.log1pmx - w * w, -w * w, w * r.value}} * shape;
  }
  LIKELY_INLINE Jet<2> kernel(Pack x) const {
    const Ratio r = ratio(x);
    const Pack w = -r.excess, curvature = -w * r.value;
    return Jet<2>{{level + r.log, w, -r.value, curvature, curvature, curvature}} - hazard(r);
  }
  template <int N>
  Tail<N> tail(Pack x) const {
    const Jet<N> total = keep<N>(hazard(ratio(x)));
    return hazard_tail(total, any(total.value() <= 1e-300) ? log_once(x) + level : x);
  }
  static Parameters start(const Moments& m) {
    const double square = std::pow(Squares::spread(m) / m.mean, 2);
    const double guess = square > 1.1 ? 2 * square / (square - 1) : 22;
    return {guess, m.mean * (guess - 1)};
  }
};

struct Pareto : AboveZero {
  static constexpr Traits kTraits{.size = 2, .exponential = true, .lower_end = 1};
  using Statistic = LogSquares;
  Pack shape, level;

  explicit Pareto(const Packs& p) : shape(p[0]), level(log_once(shape) - log_once(p[1])) {
    low = p[1];
  }

  static Parameters widest(double) { return {1, DBL_MIN}; }
  Mask inside(Pack x) const { return (x >= low) & (x < high); }
  Jet<2> hazard(Pack y) const {
    return Jet<2>{{y, y, splat(-1.0), y, splat(-1.0), Pack{}}} * shape;
  }
  LIKELY_INLINE Jet<2> kernel(Pack x) const {
    const Pack y = ratio_of(x, low).log;
    return Jet<2>{{level - y, splat(1.0)}} - hazard(y);
  }
  template <int N>
  Tail<N> tail(Pack x) const {
    return {keep<N>(hazard(ratio_of(x, low).log)) * -1.0, ~Mask{}};
  }
  std::array<Jet<2>, 0> natural(const Frame&) const { return {}; }
  static Parameters start(const Moments& m) { return {1 / std::sqrt(m.centred[0]), m.mean}; }
};

struct Uniform : OnLine {
  static constexpr Traits kTraits{.size = 2,
                                  .roles{Role::real, Role::real},
                                  .exponential = true,
                                  .lower_end = 0,
                                  .upper_end = 1};
  using Statistic = Linear;
  Jet<2> log_width;

  explicit Uniform(const Packs& p) {
    low = p[0], high = p[1];
    log_width = log_of(Jet<2>{{high - low, splat(-1.0), splat(1.0)}});
  }

  static Parameters widest(double) { return {-DBL_MAX / 2, DBL_MAX / 2}; }
  Mask inside(Pack x) const { return (x >= low) & (x <= high); }
  Jet<2> kernel(Pack) const { return log_width * -1.0; }
  template <int N>
  Tail<N> tail(Pack x) const {
    const Mask upper = high - x < x - low;
    const Jet<2> length =
        select(upper, Jet<2>{{high - x, Pack{}, splat(1.0)}}, Jet<2>{{x - low, splat(-1.0)}});
    Jet<2> share = log_of(length) - log_width;
    share.value() = log(length.value() / (high - low));
    return {keep<N>(share), upper};
  }
  std::array<Jet<2>, 0> natural(const Frame&) const { return {}; }
  static Parameters start(const Moments&) { return {}; }
};

// y = log(1 + shape z) / shape, in the shape, the location and the log of the scale. It is standard
// exponential under the generalised Pareto, and standard Gumbel under the extreme-value family.
struct Reduced {
  Jet<3> y;
  Mask inside;
};

LIKELY_INLINE Reduced reduced_variate(Pack z, Pack shape) {
  z = min(max(z, splat(-1e300)), splat(1e300));
  const Pack product = shape * z, u = max(product, splat(kEpsilon / 2 - 1));
  const Pack r = 1.0 / (1.0 + u), zr = z * r, inverse = 1.0 / shape;
  // The second derivative of log(1 + u) / u. The first, and the value, follow without cancelling.
  constexpr auto series = [] {
    std::array<double, 18> terms{};
    for (int k = 0; k < 18; ++k) terms[17 - k] = (k % 2 ? -1.0 : 1.0) * (k + 1) * (k + 2) / (k + 3);
    return terms;
  }();
  const Mask near = abs(u) < 0.1;
  const Pack second = polynomial(u, series), first = -0.5 * (r * r + u * second);
  const Pack y = near ? z * (r - u * first) : log1p(u) * inverse;
  const Pack by_shape = near ? z * z * first : (zr - y) * inverse;
  const Pack twice = near ? z * z * z * second : -(zr * zr + 2.0 * by_shape) * inverse;
  return {{{y, by_shape, -r, -zr, twice, zr * r, -shape * r * r, zr * zr, r * r, zr * r}},
          product > -1.0};
}

// -log(scale) - (1 + shape) y, and -infinity outside the support.
LIKELY_INLINE Jet<3> pareto_kernel(const Reduced& at, Pack shape, Pack log_scale) {
  Jet<3> jet = at.y * Jet<3>{{-1.0 - shape, splat(-1.0)}};
  jet.value() = at.inside ? jet.value() - log_scale : splat(-kInfinity);
  jet.first(2) -= 1.0;
  return jet;
}

struct GeneralizedPareto : AboveZero {
  static constexpr Traits kTraits{.size = 2, .roles{Role::tail_index}};
  using Statistic = Squares;
  Pack shape, inverse, log_scale;

  explicit GeneralizedPareto(const Packs& p)
      : shape(p[0]), inverse(1.0 / p[1]), log_scale(log_once(p[1])) {
    high = shape < 0.0 ? -p[1] / shape : high;
  }

  static Parameters widest(double) { return {0, 1}; }
  Mask inside(Pack x) const { return (x >= 0.0) & (x < high); }
  Pack outside(Pack x) const { return at_zero(high - x, -1.0 / shape, -log_scale); }
  LIKELY_INLINE static Jet<2> unlocated(const Jet<3>& j) {
    return {{j.value(), j.first(0), j.first(2), j.second(0, 0), j.second(2, 0), j.second(2, 2)}};
  }
  LIKELY_INLINE Jet<2> kernel(Pack x) const {
    return unlocated(pareto_kernel(reduced_variate(x * inverse, shape), shape, log_scale));
  }
  template <int N>
  Tail<N> tail(Pack x) const {
    const Jet<N> y = keep<N>(unlocated(reduced_variate(x * inverse, shape).y));
    return hazard_tail(y, any(y.value() <= 1e-300) ? log_once(x) - log_scale : x);
  }
  // Widening the spread must widen the support of a negative shape.
  static Parameters start(const Moments& m) {
    return {0.1, std::sqrt(m.mean) * std::sqrt(Squares::spread(m))};
  }
};

struct GeneralizedExtremeValue : LocationScale, OnLine {
  static constexpr Traits kTraits{.size = 3, .roles{Role::tail_index, Role::location}};
  using Statistic = Squares;
  Pack shape;

  explicit GeneralizedExtremeValue(const Packs& p) : LocationScale(p, 1), shape(p[0]) {
    const Pack end = origin + (loc - scale / shape);
    low = shape > 0.0 ? end : low;
    high = shape < 0.0 ? end : high;
  }

  static Parameters widest(double) { return {0, 0, 1}; }
  Mask inside(Pack x) const { return (x > low) & (x < high); }
  Pack outside(Pack x) const { return AboveZero::at_zero(high - x, -1.0 / shape, -log_scale); }
  LIKELY_INLINE Jet<3> kernel(Pack x) const {
    const Reduced at = reduced_variate(standard(x), shape);
    return pareto_kernel(at, shape, log_scale) - exp_of(at.y * -1.0);
  }
  template <int N>
  Tail<N> tail(Pack x) const {
    const Jet<N> log_hazard = keep<N>(reduced_variate(standard(x), shape).y) * -1.0;
    return mirrored(hazard_tail(exp_of(log_hazard), log_hazard.value()));
  }
  // Gumbel's, whose support is the whole line.
  static Parameters start(const Moments& m) {
    const double spread = Squares::spread(m) * std::sqrt(6.0) / std::numbers::pi;
    return {0, -std::numbers::egamma * spread, spread, m.mean};
  }
};

}  // namespace likely::likelihood
