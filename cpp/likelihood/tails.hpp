// Tail probabilities on the log scale, with derivatives for censored observations.
#pragma once

#include "base/parallel.hpp"
#include "likelihood/jet.hpp"
#include "likelihood/ratio.hpp"

namespace likely::likelihood {

// Whichever tail a distribution can give without cancelling.
template <int N>
struct Tail {
  Jet<N> log_probability;
  Mask upper;
};

template <int N>
inline Jet<N> log_of(const Jet<N>& a) {
  return chain(a * (1.0 / a.value()), log(a.value()), splat(1.0), splat(-1.0));
}

template <int N>
inline Jet<N> exp_of(const Jet<N>& a) {
  const Pack value = exp(a.value());
  return chain(a, value, value, value);
}

// Adds terms that are given by their logs, over every lane.
template <int N>
class LogSum {
 public:
  void add(Jet<N> logs, Mask wanted) {
    wanted &= logs.value() > -kInfinity;
    if (!any(wanted)) return;
    const double top = std::max(top_, highest(wanted ? logs.value() : splat(-kInfinity)));
    logs.value() = wanted ? max(logs.value() - top, splat(-700.0)) : Pack{};
    total_ = total_ * std::exp(top_ - top) + select(wanted, exp_of(logs), Jet<N>{});
    top_ = top;
  }
  bool matters(double log_term) const { return log_term - top_ > -38; }
  // The same in every lane.
  Jet<N> log() const {
    Jet<N> total = total_;
    for (Pack& part : total.parts) part = splat(sum(part));
    return log_of(total) + top_;
  }

 private:
  double top_ = -kInfinity;
  Jet<N> total_;
};

// The log of the upper or the lower tail.
template <int N>
inline Jet<N> log_tail(const Tail<N>& tail, bool upper) {
  const Mask wanted = upper ? tail.upper : ~tail.upper;
  if (!any(~wanted)) return tail.log_probability;
  const Pack known = wanted ? splat(-1.0) : min(Pack{}, tail.log_probability.value());
  const Pack p = exp(known), rest = -expm1(known, p), odds = p / rest;
  const Pack value = ratio_of(rest, splat(1.0), -p).log;
  const Jet<N> other = chain(tail.log_probability, value, -odds, -odds * (1.0 + odds));
  return select(wanted, tail.log_probability, select(p > 0.0, other, constant<N>(value)));
}

Pack probability(const Tail<0>& tail, bool upper);

template <int N>
struct BetaPoint {
  Jet<N> a, b, x, y;  // y = 1 - x
  Jet<N> shortfall;   // a - (a + b) x
};

// The value of `beta_fraction` in the `wanted` lanes, near the centre of a distribution of large
// shapes.
Pack central_fraction(Mask wanted, Pack a, Pack b, Pack shortfall);
// log I_x(a, b) in the `wanted` lanes, for a < 0.01 and x short of the centre. It keeps the digits
// of 1 - I_x(a, b).
Pack log_tail_of_small_shape(Mask wanted, Pack a, Pack b, Pack x);

// I_x(a, b) is x^a y^b / B(a, b) divided by this continued fraction (DiDonato and Morris 1992,
// equation 40), summed by Steed's method. In the tails it needs few terms at any a and b.
template <int N>
[[gnu::noinline]] Jet<N> beta_fraction(const BetaPoint<N>& point) {
  constexpr int kMostTerms = 1 << 24;
  const auto& [a, b, x, y, shortfall] = point;
  const Jet<N> total = a + b, stride = y + 1.0, base = shortfall + 1.0;
  Jet<N> inverse = reciprocal(a + 1.0), share = a * inverse;
  Jet<N> fraction = share * base, change, quotient;
  Mask active = ~Mask{};
  if constexpr (N == 0) {
    // Within four standard deviations of the centre, the terms grow in number with the shapes.
    const Pack variance = a.value() * (b.value() / total.value()), offset = shortfall.value();
    if (const Mask central = (variance > 100.0) & (offset * offset < 16.0 * variance);
        any(central)) {
      const Pack found = central_fraction(central, a.value(), b.value(), offset);
      fraction.value() = central ? found : fraction.value();
      active = ~central;
    }
  }
  for (int term = 1; any(active); ++term) {
    if (term == kMostTerms) return select(active, constant<N>(splat(kNaN)), fraction);
    if (term % 4096 == 0) check_interrupt();
    const double n = term;
    const Jet<N> shared = (b + -n) * x * inverse * n;
    const Jet<N> numerator = share * shared * ((total + (n - 1)) * x);
    inverse = reciprocal(a + (2 * n + 1));
    share = (a + n) * inverse;
    const Jet<N> denominator = shared + share * (base + stride * n) + n;
    const Jet<N> carried = numerator * quotient;
    quotient = reciprocal(denominator + carried);
    change = (term == 1 ? numerator : carried * change * -1.0) * quotient;
    // A finished lane stands still, so that its result does not depend on its neighbours.
    change = select(active, change, Jet<N>{});
    fraction = fraction + change;
    Pack largest{};
    for (const Pack part : change.parts) largest = max(abs(part), largest);
    active = largest > 0.25 * kEpsilon * abs(fraction.value());
  }
  return fraction;
}

// Past this point the fraction of the complement converges faster.
template <int N>
inline Mask past_centre(const BetaPoint<N>& point) {
  return point.shortfall.value() < point.x.value() - point.y.value();
}

template <int N>
inline BetaPoint<N> nearer_side(const BetaPoint<N>& point) {
  const auto& [a, b, x, y, shortfall] = point;
  const Mask past = past_centre(point);
  return {select(past, b, a), select(past, a, b), select(past, y, x), select(past, x, y),
          select(past, shortfall * -1.0, shortfall)};
}

// I_x(a, b) as the lower tail, where `log_front` is the log of x^a y^b / B(a, b). A caller that has
// raised x to keep it from underflowing passes the log of the factor as `raised`.
template <int N>
[[gnu::noinline]] Tail<N> beta_tail(const BetaPoint<N>& point, const Jet<N>& log_front,
                                    Pack raised = Pack{}) {
  const BetaPoint<N> near = nearer_side(point);
  const Pack a = near.a.value(), x = near.x.value();
  const Mask small = (a < 0.01) & (x > 0.0);
  Jet<N> found = N > 0 || any(~small) ? log_front - log_of(beta_fraction(near)) : log_front;
  if (any(small)) {
    const Pack finer = log_tail_of_small_shape(small, a, near.b.value(), x) - a * raised;
    found.value() = small ? finer : found.value();
  }
  return {select(log_front.value() == -kInfinity, log_front, found), past_centre(point)};
}

// P(a, x) as the lower tail: the limit of I_{x / b}(a, b). `shortfall` is a - x, and `log_front` is
// the log of x^a exp(-x) / Gamma(a).
template <int N>
[[gnu::noinline]] Tail<N> gamma_tail(const Jet<N>& a, const Jet<N>& x, Pack shortfall,
                                     const Jet<N>& log_front, Pack raised = Pack{}) {
  const Pack limit = min(max(1e20 * a.value(), splat(1e60)), splat(1e307));
  BetaPoint<N> point{a, constant<N>(limit), x * (1.0 / limit), constant<N>(splat(1.0)), a - x};
  point.shortfall.value() = shortfall;
  return beta_tail(point, log_front, raised);
}

template <int N>
inline Tail<N> mirrored(const Tail<N>& tail) {
  return {tail.log_probability, ~tail.upper};
}

}  // namespace likely::likelihood
