#include "likelihood/dispersion.hpp"

#include "likelihood/locations.hpp"

namespace likely::likelihood {
namespace {

// Mills' ratio P(Z > t) / density(t) and its first three derivatives, for t > -1.
std::array<Pack, 4> mills_ratio(Pack t) {
  constexpr double kRootHalfPi = 1.25331413731550025121;
  const Pack scaled = erfcx(abs(t) * (std::numbers::sqrt2 / 2)),
             below = max(min(t, Pack{}), splat(-1.0));
  std::array<Pack, 4> m{kRootHalfPi * (t < 0.0 ? 2.0 * exp(0.5 * below * below) - scaled : scaled)};
  m[1] = t * m[0] - 1.0, m[2] = t * m[1] + m[0], m[3] = t * m[2] + 2.0 * m[1];
  const Mask far = t > 6.0;
  if (!any(far)) return m;
  // That recurrence cancels. Far out, the tails of Laplace's continued fraction are its ratios.
  Pack tails[4], rest{};
  for (int k = 30; k > 0; --k) {
    rest = static_cast<double>(k) / (t + rest);
    if (k < 4) tails[k] = rest;
  }
  for (int k = 1; k < 4; ++k) m[k] = far ? -m[k - 1] * tails[k] : m[k];
  return m;
}

template <int N>
Jet<N> mills(const Jet<N>& t, int order) {
  const auto m = mills_ratio(t.value());
  return chain(t, m[order], m[order + 1], m[order + 2]);
}

// A function of coordinate i alone.
template <int N>
Jet<N> along(int i, Pack value, Pack slope, Pack curvature = Pack{}) {
  Jet<N> jet{{value}};
  if (N > 0) jet.first(i) = slope, jet.second(i, i) = curvature;
  return jet;
}

// One Tweedie distribution, the same in every lane, as a Poisson sum of gamma variables.
template <int N>
struct Compound {
  Jet<N> log_count, shape, log_scale;

  Compound(double log_mean, double p, double log_dispersion) {
    const double slope = (p - 1) * (2 - p);
    const Jet<N> excess = along<N>(1, splat(p - 1), splat(slope), splat(slope * (3 - 2 * p)));
    const Jet<N> rest = excess * -1.0 + 1.0, of_mean = along<N>(0, splat(log_mean), splat(1.0));
    const Jet<N> of_dispersion = along<N>(2, splat(log_dispersion), splat(1.0));
    log_count = rest * of_mean - of_dispersion - log_of(rest);
    shape = rest * reciprocal(excess);
    log_scale = excess * of_mean + of_dispersion + log_of(excess);
  }

  // The log of the probability of j summands whose total is above x, or else at most x.
  Jet<N> term(Pack j, double x, bool upper) const {
    constexpr double kLeast = -460;
    const Pack count = exp(log_count.value());
    const Pack mass = -half_deviance(j, count, count - j) - factorial_rest(j);
    const Jet<N> a = shape * j, log_z = log_scale * -1.0 + std::log(x);
    const Pack raised = max(kLeast - log_z.value(), Pack{});
    const Jet<N> z = exp_of(log_z + raised);
    const Stirling rest = stirling_once(a.value());
    Jet<N> front =
        a * (log_z - log_of(a) + 1.0) - z - chain(a, rest.value, rest.first, rest.second);
    front.value() = a.value() * (ratio_of(z.value(), a.value()).log1pmx - raised) - rest.value;
    return chain(log_count, mass, j - count, -count) +
           log_tail(gamma_tail(a, z, a.value() - z.value(), front, raised), upper);
  }

  // The terms are largest near j = `centre`. Where they are many, an even sample of them will do.
  Jet<N> log_tail_at(double x, bool upper, double centre) const {
    const double width = std::sqrt(centre / (1 + shape.value()[0]));
    const double stride = centre > 150 ? std::max(std::floor(width / 1.5), 1.0) : 1;
    const double first = std::max(std::floor(centre) - kLanes / 2 * stride, 1.0),
                 reach = kLanes * stride;
    LogSum<N> total;
    if (!upper) total.add(exp_of(log_count) * -1.0 + -std::log(stride), counts_from(0) == 0.0);
    for (double start = first;; start += reach) {
      const Jet<N> terms = term(start + stride * counts_from(0), x, upper);
      total.add(terms, ~Mask{});
      if (!total.matters(terms.value()[kLanes - 1])) break;
    }
    for (double end = first; end > 1; end -= reach) {
      const Pack j = std::max(end - reach, 1.0) + stride * counts_from(0);
      const Jet<N> terms = term(j, x, upper);
      total.add(terms, j < end);
      if (!total.matters(terms.value()[0])) break;
    }
    return total.log() + std::log(stride);
  }
};

}  // namespace

// With a and b the standard scores below, the lower tail is density(a) (M(-a) + M(b)) and the upper
// one density(a) (M(a) - M(b)), for Mills' ratio M.
template <int N>
Tail<N> InverseGaussian::tail(Pack x) const {
  const Jet<N> root = growing<N>(sqrt(shape) / sqrt(x), {0, 0.5});
  const Jet<N> middle = root * growing<N>(x / mean, {-1});
  Jet<N> a = middle - root;
  a.value() = root.value() * ((x - mean) / mean);
  const Mask upper = a.value() > -0.5;
  const Jet<N> near = mills(select(upper, a, a * -1.0), 0), far = mills(middle + root, 0);
  Jet<N> ratio = select(upper, near - far, near + far);
  if (const Mask close = upper & (root.value() < 5e-6 * max(middle.value(), splat(1.0)));
      any(close)) {
    ratio = select(close, mills(middle, 1) * root * -2.0, ratio);
  }
  return {log_of(ratio) + a * a * -0.5 + -kLogRootTwoPi, upper};
}
template Tail<0> InverseGaussian::tail(Pack) const;
template Tail<2> InverseGaussian::tail(Pack) const;

Pack InverseGaussian::quantile(const Level& wanted) const {
  // The x at which the score a is the normal quantile.
  const Pack w = 0.5 * wanted.score() * sqrt(mean / shape), root = abs(w) + sqrt(w * w + 1.0);
  const Pack guess = w > 0.0 ? mean * root * root : mean / (root * root);
  return solve_quantile(wanted, guess, kInfinity, [this](Pack x) {
    return Probe{tail<0>(x), kernel(x).value(),
                 0.5 * (shape / x - shape / mean * (x / mean) - 1.0)};
  });
}

Jet<3> Tweedie::kernel(Pack x) const {
  TweedieTerms t = density(x, mean, log_dispersion);
  for (int i = 1; i < kLanes; ++i) {
    if (power[i] == density.power()) continue;
    // Only `apply` has a power for each lane, and it reads the value alone.
    t.value[i] = TweedieDensity(power[i])(splat(x[i]), mean, log_dispersion).value[i];
  }
  const Pack rate = exp((1.0 - power) * log_mean - log_dispersion), by_mean = (x - mean) * rate;
  const Pack slope = (power - 1.0) * (2.0 - power), by_power = slope * t.by_power;
  return {{t.value, by_mean, by_power, t.by_dispersion, (1.0 - power) * by_mean - mean * rate,
           -slope * log_mean * by_mean,
           slope * slope * t.by_power_twice + (3.0 - 2.0 * power) * by_power, -by_mean,
           slope * t.by_both, t.by_dispersion_twice}};
}

template <int N>
Tail<N> Tweedie::tail(Pack x) const {
  Tail<N> found{};
  for (int i = 0; i < kLanes; ++i) {
    check_interrupt();
    const Compound<N> compound(log_mean[i], power[i], log_dispersion[i]);
    const double count = std::exp(compound.log_count.value()[0]);
    const double at_x = count * std::pow(x[i] / mean[i], 2 - power[i]);
    const bool upper = x[i] > 0 && (x[i] > mean[i] || count < 1);
    const double centre = upper ? std::max(count, at_x) : at_x;
    Jet<N> jet;
    if (x[i] == 0) {
      jet = exp_of(compound.log_count) * -1.0;
    } else if (centre < 1e14) {
      jet = compound.log_tail_at(x[i], upper, centre);
    } else {
      // The root of the deviance is normal to about 1 / sqrt(centre).
      const Pack half = TweedieDensity(power[i]).deviance_part(x, mean, log_dispersion).value;
      jet = constant<N>(
          Gaussian::bell_tail<0>(splat(std::sqrt(-2 * half[i]))).log_probability.value());
    }
    for (int k = 0; k < jet.kParts; ++k) found.log_probability.parts[k][i] = jet.parts[k][0];
    found.upper[i] = upper ? -1 : 0;
  }
  return found;
}
template Tail<0> Tweedie::tail(Pack) const;
template Tail<3> Tweedie::tail(Pack) const;

Pack Tweedie::quantile(const Level& wanted) const {
  const Tail<0> atom = tail<0>(Pack{});
  const Mask zero = ((wanted.lower <= probability(atom, false)) & (wanted.lower < 1.0)) |
                    ((wanted.upper >= probability(atom, true)) & (wanted.upper < 1.0));
  const Level rest{zero ? Pack{} : wanted.lower, zero ? splat(1.0) : wanted.upper};
  // The gamma of the same mean and variance.
  const Pack size = exp((2.0 - power) * log_mean - log_dispersion);
  const Pack guess = mean / size * guess_gamma(rest, size, stirling_once(size).value);
  return solve_quantile(rest, max(guess, 1e-3 * mean), kInfinity, [this](Pack x) {
    const Pack here = kernel(x).value(), nearby = kernel(x * (1 - 1e-7)).value();
    return Probe{tail<0>(x), here, 1.0 + (here - nearby) * 1e7};
  });
}

}  // namespace likely::likelihood
