#include "likelihood/tails.hpp"

namespace likely::likelihood {

// With w the signed root of the deviance and s the standard score, the tail is the integral of
// exp(-w^2 / 2) w / s (Temme 1982). That ratio is a power series in w, since g = w / s solves
// g - w g' = g^3 + skew w g^2 - w^2 g / (a + b).
Pack central_fraction(Mask wanted, Pack a, Pack b, Pack shortfall) {
  constexpr int kMostTerms = 24;
  const Pack over_a = wanted ? 1.0 / a : splat(1e-3), over_b = wanted ? 1.0 / b : splat(1e-3);
  const Pack offset = wanted ? shortfall : Pack{};
  const Pack unit = sqrt(over_a + over_b), spread = 1.0 / unit;
  const Pack skew = spread * (over_b - over_a), flat = (spread * over_a) * (spread * over_b);
  const Pack half = abs(log1pmx(-offset * over_a) / over_a + log1pmx(offset * over_b) / over_b);

  // Moments of the normal tail beyond w, over its density there.
  const Pack root = sqrt(half), scaled = erfcx(root);
  const Pack w = (offset < 0.0 ? -root : root) * std::numbers::sqrt2;
  const Pack mills = offset < 0.0 ? 2.0 * exp(half) - scaled : scaled;
  Pack earlier = mills / (std::numbers::sqrt2 * std::numbers::inv_sqrtpi), moment = splat(1.0);

  Pack g[kMostTerms], square[kMostTerms];
  g[0] = square[0] = splat(1.0);
  g[1] = skew * (-1. / 3);
  square[1] = 2.0 * g[1];
  const Pack shrink = (abs(w) + 2.5) * unit * (1 / 3.5);
  Pack total = earlier + g[1], power = splat(1.0), bound = shrink * shrink;
  for (int k = 2; k < kMostTerms && any(wanted &= bound > 1e-16); ++k, bound *= shrink) {
    Pack of_square{}, of_cube = skew * square[k - 1] - flat * g[k - 2];
    for (int j = 1; j < k; ++j) of_square += g[j] * g[k - j], of_cube += g[j] * square[k - j];
    g[k] = (of_square + of_cube) * (-1.0 / (k + 2));
    square[k] = 2.0 * g[k] + of_square;
    power *= w;
    earlier = std::exchange(moment, power + (k - 1.0) * earlier);
    total += wanted ? g[k] * moment : Pack{};
  }
  return spread / total;
}

// I_x(a, b) is x^a / (a B(a, b)) times a hypergeometric series. The log of each factor is of the
// order of a, and is found without subtracting anything larger.
Pack log_tail_of_small_shape(Mask wanted, Pack a, Pack b, Pack x) {
  a = wanted ? a : Pack{}, b = wanted ? b : splat(1.0), x = wanted ? x : splat(0.5);
  Pack series{}, term = splat(1.0);
  for (double j = 1; any(wanted); ++j) {
    term *= (j - b) * x * (1 / j);
    series += wanted ? term / (a + j) : Pack{};
    wanted &= abs(term) > 1e-17;
  }
  // (b + a) (b + a + 1) ... over b (b + 1) ..., less 1, takes b to where Stirling's series is good.
  const Mask low = b < 16.0;
  Pack product = low ? b : splat(1.0), excess = low ? a : Pack{};
  for (double k = 1; k < 16 && any(low); ++k) {
    const Pack factor = low ? b + k : splat(1.0);
    excess = excess * (factor + a) + (low ? a * product : Pack{});
    product *= factor;
  }
  // The mean of digamma from z to z + a, by its Taylor series about the middle.
  const Pack middle = (low ? b + 16.0 : b) + 0.5 * a, r = 1.0 / middle, step = a * r;
  const Pack curvature =
      polynomial(r, std::array{-1. / 6, 0.0, 0.5, 1.0, 1.0}) + 0.075 * step * step;
  const Pack rise = stirling(middle).first - step * step * curvature * (1. / 24);
  // -log Gamma(1 + a) / a, whose coefficients are zeta(k) / k.
  constexpr std::array zetas{1.0040773561979443 / 8, 1.0083492773819228 / 7, 1.0173430619844491 / 6,
                             1.0369277551433699 / 5, 1.0823232337111382 / 4, 1.2020569031595943 / 3,
                             1.6449340668482264 / 2, std::numbers::egamma};
  return a * (log(x * middle) + rise + polynomial(-a, zetas)) - log1p(excess / product) +
         log1p(a * series);
}

Pack probability(const Tail<0>& tail, bool upper) {
  const Pack capped = min(Pack{}, tail.log_probability.value()), p = exp(capped);
  return (upper ? tail.upper : ~tail.upper) ? p : 0.0 - expm1(capped, p);
}

}  // namespace likely::likelihood
