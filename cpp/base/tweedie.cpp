// With the mean at y, let m be the Poisson mean and a the gamma shape. Then y times the density is
// the sum over j >= 1 of exp(T), where T = -(1 + a) (j log(j / m) - j + m) - log j - S(j) - S(j a)
// and S is Stirling's remainder. T is concave, with its top near j = m and a width of
// sqrt(m / (1 + a)). Derivatives of the log of the sum are moments of those of T.
#include "base/tweedie.hpp"

#include <algorithm>

#include "base/counts.hpp"

namespace likely {
namespace {

constexpr double kHalfLogTwoPi = 0.91893853320467274178;
// A term this far below the largest on the log scale ends the sum.
constexpr double kNegligible = -34;

// The integrals of s^k (exp(x s) - 1) from 0 to 1, for k = 0, 1 and 2.
std::array<Pack, 3> exponential_moments(Pack x) {
  constexpr auto series = [] {
    std::array<double, 15> terms{};
    double factorial = 1;
    for (int n = 1; n <= 15; ++n) terms[15 - n] = 1 / ((factorial *= n) * (n + 3));
    return terms;
  }();
  const Pack grown = exp(x), excess = expm1(x, grown);
  // The recurrence is stable downwards near 0, and upwards elsewhere.
  const Pack near2 = x * polynomial(x, series), near1 = 0.5 * (excess - x * (near2 + 1. / 3));
  const Mask near = abs(x) < 0.5;
  const Pack inverse = 1.0 / x, far0 = excess * inverse, far1 = (grown - far0) * inverse;
  return {near ? excess - x * (near1 + 0.5) : far0 - 1.0, near ? near1 : far1 - 0.5,
          near ? near2 : (grown - 2.0 * far1) * inverse - 1. / 3};
}

}  // namespace

// The log of the sum, with its derivatives in u = log m and in a.
struct TweedieDensity::Series {
  double value, u, a, uu, ua, aa;
};

TweedieDensity::TweedieDensity(double power) : power_(power), shape_((2 - power) / (power - 1)) {
  for (int k = 0; k < kTabled; k += kLanes) {
    const Pack j = counts_from(k + 1), entropy = j * (log(j) - 1.0);
    const Stirling rest = stirling(j * shape_);
    store(&constants_[k], -(1 + shape_) * entropy - factorial_rest(j) - rest.value);
    store(&slopes_[k], -entropy - j * rest.first);
    store(&curvatures_[k], -j * j * rest.second);
  }
}

TweedieDensity::Series TweedieDensity::sum_series(double log_count, double count) const {
  struct Term {
    Pack value, offset, slope, curvature;  // T, j - m, and the derivatives of T in a
  };
  const double rate = 1 + shape_;
  const bool tabled = count < 120;
  // Terms this close together sum as their integral does, to 1e-19, so the rest can be skipped.
  const double stride = tabled ? 1 : std::max(std::floor(std::sqrt(count / rate) / 1.5), 1.0);
  const double first = tabled ? std::max(std::floor(count) - (kLanes / 2 - 1), 1.0)
                              : std::floor(count) - (kLanes / 2 - 1) * stride;
  const auto term_from = [&](double start) -> Term {
    const Pack j = start + stride * counts_from(0), offset = j - count;
    if (tabled) {
      const int k = static_cast<int>(start) - 1;
      const Pack linear = j * log_count - count;
      return {rate * linear + load(&constants_[k]), offset, linear + load(&slopes_[k]),
              load(&curvatures_[k])};
    }

    const Pack deviance = -j * log1pmx((count - j) / j, count / j);
    const Stirling rest = stirling(j * shape_);
    const Pack value = -rate * deviance - factorial_rest(j) - rest.value;
    return {value, offset, -deviance - j * rest.first, -j * j * rest.second};
  };

  const Term central = term_from(first);
  const double top = highest(central.value);
  Pack total{}, by_j{}, by_a{}, by_jj{}, by_ja{}, by_aa{};
  // Moments are taken about the largest term, so that variances keep their digits.
  int place = 0;
  while (place < kLanes - 1 && central.value[place] != top) ++place;
  const double centre_j = central.offset[place], centre_a = central.slope[place];
  const auto add = [&](const Term& term, Mask wanted) {
    const Pack weight = wanted ? decay(term.value - top) : Pack{};
    const Pack j = term.offset - centre_j, a = term.slope - centre_a;
    total += weight, by_j += weight * j, by_a += weight * a;
    by_jj += weight * j * j, by_ja += weight * j * a, by_aa += weight * (a * a + term.curvature);
  };
  add(central, ~Mask{});
  const double reach = kLanes * stride, last = tabled ? kTabled - kLanes + 1 : kInfinity;
  double edge = central.value[kLanes - 1];
  for (double start = first + reach; edge - top > kNegligible && start <= last; start += reach) {
    const Term term = term_from(start);
    add(term, ~Mask{});
    edge = term.value[kLanes - 1];
  }
  edge = central.value[0];
  for (double end = first; edge - top > kNegligible && end > 1; end -= reach) {
    const double start = std::max(end - reach, 1.0);
    const Term term = term_from(start);
    add(term, start + stride * counts_from(0) < end);
    edge = term.value[0];
  }
  const double mass = sum(total), inverse = 1 / mass;
  const double mean_j = sum(by_j) * inverse, mean_a = sum(by_a) * inverse,
               offset = centre_j + mean_j;
  return {top + std::log(mass * stride),
          rate * offset,
          centre_a + mean_a,
          rate * (rate * (sum(by_jj) * inverse - mean_j * mean_j) - count),
          offset + rate * (sum(by_ja) * inverse - mean_j * mean_a),
          sum(by_aa) * inverse - mean_a * mean_a};
}

TweedieTerms TweedieDensity::saturated(Pack y, Pack log_dispersion) const {
  const double p = power_, rest = 2 - p;
  const Mask positive = y > 0.0;
  if (!any(positive)) return {y, y, y, y, y, y};
  const Pack log_y = log(positive ? y : splat(1.0)), log_size = rest * log_y - log_dispersion;
  const Pack log_count = log_size - std::log(rest), count = exp(log_count);
  // Here the saddlepoint approximation with one correction is right to 1e-12, if the terms overlap.
  const Mask large = (log_size > 11.5) & (count * (p - 1) > 4.0);
  Pack value{}, u{}, a{}, uu{}, ua{}, aa{};
  for (int i = 0; i < kLanes; ++i) {
    if (!positive[i] || large[i]) continue;
    const Series s = sum_series(log_count[i], count[i]);
    value[i] = s.value - log_y[i], u[i] = s.u, a[i] = s.a, uu[i] = s.uu, ua[i] = s.ua, aa[i] = s.aa;
  }
  const Pack u_p = 1 / rest - log_y;
  const double a_p = -1 / ((p - 1) * (p - 1)), a_pp = -2 * a_p / (p - 1);
  const Pack cross = uu * u_p + ua * a_p;
  const TweedieTerms series{
      value,
      -u,
      u * u_p + a * a_p,
      uu,
      -cross,
      u_p * cross + a_p * (ua * u_p + aa * a_p) + u * (1 / (rest * rest)) + a * a_pp};
  const Mask wanted = positive & large;
  if (!any(wanted)) return series;
  const double c = p * (p - 3) / 24, c_p = (2 * p - 3) / 24;
  const Pack small = decay(-max(log_size, Pack{})), correction = c * small,
             by_p = small * (c_p + c * log_y);
  return {wanted ? 0.5 * log_size - log_y - kHalfLogTwoPi + correction : series.value,
          wanted ? correction - 0.5 : series.by_dispersion,
          wanted ? by_p - 0.5 * log_y : series.by_power,
          wanted ? correction : series.by_dispersion_twice,
          wanted ? by_p : series.by_both,
          wanted ? small * (1. / 12 + c_p * log_y) + by_p * log_y : series.by_power_twice};
}

// Half the deviance is y^(2 - p) times the integral of exp((2 - p) v) - exp((1 - p) v) up to
// t = log(mean / y). Each derivative in p brings down a factor of -v, and nothing cancels.
TweedieTerms TweedieDensity::deviance_part(Pack y, Pack mean, Pack log_dispersion) const {
  const double rest = 2 - power_;
  const Mask zero = y == 0.0;
  y = zero ? mean : y;
  const Pack log_y = log(y), excess = (mean - y) / y;
  const Mask near = abs(excess) < 0.5;
  const Pack t = near ? log1p(near ? excess : Pack{}) : log(mean) - log_y;
  const auto above = exponential_moments(rest * t), below = exponential_moments((rest - 1) * t);
  const Pack b0 = t * (above[0] - below[0]), b1 = t * t * (above[1] - below[1]);
  const Pack b2 = t * t * t * (above[2] - below[2]);
  const Pack size = -exp(rest * log_y - log_dispersion), at_zero = 1 / rest - log_y;
  const Pack value = size * (zero ? splat(1 / rest) : b0);
  const Pack by_p = zero ? value * at_zero : -size * (log_y * b0 + b1);
  const Pack twice = zero ? value * (at_zero * at_zero + 1 / (rest * rest))
                          : size * (log_y * (log_y * b0 + 2.0 * b1) + b2);
  return {value, -value, by_p, value, -by_p, twice};
}

TweedieTerms TweedieDensity::operator()(Pack y, Pack mean, Pack log_dispersion) const {
  const TweedieTerms a = saturated(y, log_dispersion), b = deviance_part(y, mean, log_dispersion);
  return {a.value + b.value,       a.by_dispersion + b.by_dispersion,
          a.by_power + b.by_power, a.by_dispersion_twice + b.by_dispersion_twice,
          a.by_both + b.by_both,   a.by_power_twice + b.by_power_twice};
}

}  // namespace likely
