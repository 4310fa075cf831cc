#include "likelihood/quantiles.hpp"

namespace likely::likelihood {
namespace {

// After this many steps a search only bisects, which ends within 64 more.
constexpr int kNewtonSteps = 24;

// These keep a guess on the quick path of the functions, whatever it is given.
[[gnu::noinline]] Pack clamped_log(Pack x) {
  return log(min(max(x, splat(DBL_MIN)), splat(DBL_MAX)));
}
[[gnu::noinline]] Pack clamped_exp(Pack x) { return exp(min(max(x, splat(-700.0)), splat(700.0))); }

Pack shifted(Pack x, int doubles) { return std::bit_cast<Pack>(std::bit_cast<Mask>(x) + doubles); }

// As many doubles lie on each side of it.
Pack middle(Pack low, Pack high) {
  using likely::detail::Bits;
  return std::bit_cast<Pack>((std::bit_cast<Bits>(low) + std::bit_cast<Bits>(high)) >> 1);
}

// NaN becomes `low`.
Pack clamped(Pack x, Pack low, Pack high) { return min(max(x, low), high); }

// Searches follow the log of the smaller tail, which has all the digits and is nearly straight.
struct Target {
  Mask upper, inside;
  Pack log;

  explicit Target(const Level& level)
      : upper(level.upper < level.lower),
        inside((level.lower > 0.0) & (level.upper > 0.0)),
        log(log_once(inside ? min(level.lower, level.upper) : splat(0.5))) {}

  Pack reached(const Tail<0>& tail) const {
    return log_tail<0>({tail.log_probability, tail.upper ^ upper}, false).value();
  }
};

Pack at_ends(const Level& level, Pack lowest, Pack highest) {
  return level.lower == 0.0 ? lowest : level.upper == 0.0 ? highest : level.lower;
}

// The lower tail of a beta distribution is nearly a power of x where `error` is small.
struct PowerTail {
  Pack x, error;
};

PowerTail power_tail(Pack log_level, Pack a, Pack b, Pack log_beta) {
  const Pack x = clamped_exp((log_level + clamped_log(a) + log_beta) / a);
  const Pack change = (b - 1.0) * x / (a + 1.0);
  return {x * (1.0 + change), x < 1.0 ? abs(change) / (1.0 - x) : splat(kInfinity)};
}

}  // namespace

// Abramowitz and Stegun, 26.2.23.
Pack Level::score() const {
  constexpr std::array top{0.010328, 0.802853, 2.515517};
  constexpr std::array bottom{0.001308, 0.189269, 1.432788, 1.0};
  const Pack t = sqrt(-2.0 * clamped_log(min(lower, upper)));
  const Pack size = t - polynomial(t, top) / polynomial(t, bottom);
  return lower < upper ? -size : size;
}

// Halley's method on the log or the log-odds of x, within a bracket.
Pack solve_quantile(const Level& level, Pack guess, double high, const Prober& probe) {
  const Target target(level);
  const Pack least = splat(DBL_TRUE_MIN), most = shifted(splat(high), -1);
  const Pack sign = target.upper ? splat(-1.0) : splat(1.0);
  Pack found = at_ends(level, Pack{}, splat(high)), below{}, above = splat(high);
  Pack x = target.inside ? clamped(guess, splat(DBL_MIN), most) : splat(0.5);
  Mask active = target.inside;
  for (int steps = 0; any(active); ++steps) {
    const Probe at = probe(x);
    const Pack log_tail = target.reached(at.tail), miss = sign * (target.log - log_tail);
    const Pack share = x * (1 / high), stretch = x * (1.0 - share);
    const Pack hazard = clamped_exp(at.log_density + log_once(stretch) - log_tail);
    const Pack newton = miss / hazard, curvature = 0.5 * newton * (at.slope - sign * hazard);
    const Pack step = newton / (1.0 + clamped(curvature, splat(-0.5), splat(1.0)));

    // A short step is added to x itself, which has digits that its log does not.
    const Pack factor = clamped_exp(step), growth = expm1(step, factor);
    const Pack moved = abs(step) < 0.35 ? x + stretch * growth / (1.0 + share * growth)
                                        : x * factor / (1.0 - share + share * factor);
    below = miss > 0.0 ? x : below;
    above = miss > 0.0 ? above : x;
    // What a step leaves is about a tenth of its cube.
    const Mask close = (abs(miss) < 1.5e-5) & (abs(step) < 1.5e-5);
    const Mask level_met = abs(miss) <= -kEpsilon * target.log;
    // Very far out, the hazard is the difference of two huge logs and means nothing.
    const Mask still = (moved == x) & (abs(miss) < 1e10), tight = shifted(below, 1) >= above;
    const Pack nearest = close ? moved : level_met ? x : clamped(moved, below, above);
    found = active ? nearest : found;
    active &= ~(close | level_met | still | tight);

    const Pack next = clamped(moved, least, most);
    const Mask usable = (next > below) & (next < above) & (splat(steps) < double{kNewtonSteps});
    x = active ? (usable ? next : middle(below, above)) : x;
  }
  return found;
}

// Newton's method, within a bracket. The verdict on a count is that of `probability`, so that the
// quantile inverts the cdf exactly.
Pack search_count(const Level& level, bool upper, const CountRange& range, const Prober& probe) {
  const Target target(level);
  const Pack goal = (upper ? -level.upper : level.lower) - kSlack * min(level.lower, level.upper);
  const auto after = [](Pack k) { return k < 0x1p53 ? k + 1.0 : shifted(k, 1); };
  const auto before = [](Pack k) { return k <= 0x1p53 ? k - 1.0 : shifted(k, -1); };
  Pack first = range.lowest, last = range.highest, next = range.guess + 0.5;
  Mask active = target.inside & (first < last);
  for (int steps = 0; any(active); ++steps) {
    if (steps >= kNewtonSteps) next = middle(first + 1.0, last + 1.0) - 1.0;
    const Pack k = active ? whole_part(clamped(next, first, before(last))) : Pack{};
    const Probe at = probe(k);
    const Pack value = probability(at.tail, upper), rising = upper ? -value : value;
    const Pack mass = decay(min(at.log_density, Pack{}));
    const Mask reached = rising >= goal;
    const Mask just = (rising - mass < goal - 1e-11 * (value + mass)) & (mass > 0.0);
    last = active & reached ? k : last;
    first = active ? (reached ? (just ? k : first) : after(k)) : first;
    active &= first < last;
    if (!any(active)) break;

    // The slope of the log tail, from the count before.
    const Pack log_tail = target.reached(at.tail), hazard = clamped_exp(at.log_density - log_tail);
    const Pack slope = -log1p(target.upper ? hazard : -min(hazard, splat(1 - kEpsilon)));
    next = k + (target.log - log_tail) / slope + 1.0;
  }
  return target.inside ? last : at_ends(level, range.lowest, range.highest);
}

// A power of x near 0, an exponential tail at small shapes, and else Wilson and Hilferty's cube.
Pack guess_gamma(const Level& level, Pack shape, Pack rest) {
  const Pack inverse = 1.0 / shape, log_shape = clamped_log(shape);
  const Pack log_lower = level.upper < 1e-8 ? -level.upper : clamped_log(level.lower);
  const Pack log_factorial =
      shape < 1e-8 ? -std::numbers::egamma * shape : rest + log_shape + shape * (log_shape - 1.0);
  const Pack near = clamped_exp((log_lower + log_factorial) * inverse),
             share = near / (shape + 1.0);
  const Pack root = 1.0 - inverse * (1. / 9) + level.score() * sqrt(inverse) * (1. / 3);
  Pack guess = shape * root * root * root;
  if (any(shape < 1.0)) {
    const Pack far = max(log_shape - log_factorial - clamped_log(level.upper), Pack{});
    guess = shape < 1.0 ? far + (shape - 1.0) * clamped_log(1.0 + far) : guess;
  }
  const Pack least = near * (1.0 + share * (1.0 + 1.5 * share));
  return share < 0.15 ? least : max(guess, shape < 1.0 ? least : near);
}

Pack guess_beta(const Level& level, Pack a, Pack b, Pack peak) {
  const Pack log_beta = -(a * log1p(b / a) + b * log1p(a / b) + peak);
  const PowerTail left = power_tail(clamped_log(level.lower), a, b, log_beta);
  const PowerTail right = power_tail(clamped_log(level.upper), b, a, log_beta);
  const Pack small = min(a, b), large = max(a, b);
  const Mask power = min(left.error, right.error) < (large < 1.0 ? splat(kInfinity) : splat(0.1));
  Pack guess = left.error <= right.error ? left.x : 1.0 - right.x;
  if (const Mask bell = ~power & (small > 1.0); any(bell)) {
    // Abramowitz and Stegun, 26.5.22.
    const Pack z = level.score(), curvature = (z * z - 3.0) * (1. / 6);
    const Pack of_a = 1.0 / (2.0 * a - 1.0), of_b = 1.0 / (2.0 * b - 1.0), r = 0.5 * (of_a + of_b);
    const Pack w =
        z * sqrt(r + curvature * r * r) + (of_b - of_a) * (curvature + 5. / 6 - 2. / 3 * r);
    guess = bell ? a / (a + b * clamped_exp(-2.0 * w)) : guess;
  }
  if (const Mask skewed = ~power & (small <= 1.0); any(skewed)) {
    // Minus the log of the distance from the far end is nearly a gamma variable.
    const Level own{a < b ? level.lower : level.upper, a < b ? level.upper : level.lower};
    const Pack y =
        guess_gamma(own, small, stirling_once(small).value) / (large + 0.5 * small - 0.5);
    const Pack distance = clamped_exp(-y);
    guess = skewed ? (a < b ? -expm1(-y, distance) : distance) : guess;
  }
  return guess;
}

// A straight line near 0, a power far out, and between them Abramowitz and Stegun, 26.7.5.
Pack guess_folded_t(const Level& level, Pack df, Pack peak) {
  const Pack u = 1.0 / df, width = 0.5 * clamped_exp(-peak), root_df = sqrt(df);
  const Pack near = level.lower * width, curvature = (1.0 + u) * near * near * (1. / 6);
  const Pack root = clamped_exp(clamped_log(level.upper * root_df * width) * u), x = root * root;
  const Pack far = root_df / root * sqrt(abs(1.0 - x + x / (df + 2.0 - x)));
  const Pack z = -Level{0.5 * level.upper, splat(1.0)}.score(), square = z * z;
  const Pack second = polynomial(square, std::array{5. / 96, 16. / 96, 3. / 96});
  const Pack between = z * (1.0 + u * (0.25 * (square + 1.0) + u * second));
  return curvature < 0.04 ? near * (1.0 + curvature) : ((x < 0.5) | (df < 1.0)) ? far : between;
}

Pack guess_count(const Level& level, Pack mean, Pack variance, Pack skew) {
  const Pack z = level.score();
  return mean + sqrt(variance) * z + skew * (z * z - 1.0) * (1. / 6);
}

}  // namespace likely::likelihood
