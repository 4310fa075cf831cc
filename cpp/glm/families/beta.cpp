// Beta regression (Ferrari and Cribari-Neto 2004). The parameter is the precision.
#include "base/stirling.hpp"
#include "glm/families/univariate.hpp"

namespace likely::glm {
namespace {

constexpr double kLargestLogPrecision = 60;

struct Beta final : Univariate<Beta, MeanRange::unit, 1> {
  explicit Beta(const Spec& given)
      : Univariate(given, {.support{DBL_TRUE_MIN, 1 - DBL_EPSILON / 2},
                           .means{0, 1},
                           .deviance_diverges_at_boundary = true,
                           .saturated = false}) {}

  // With the large terms of its gamma functions taken out, the log-density is a divergence of y
  // from the mean, plus remainders that stay small at any precision.
  struct Parts {
    Pack mean, complement, slope;  // the slope is that of the mean itself
    Pack divergence, pull;         // the pull is the derivative by the first shape less the second
    Stirling a, b;
  };
  LIKELY_INLINE Parts parts(Pack y, const Means& m, Index i) const {
    const Pack mean = load(m.mean + i), complement = load(m.complement + i);
    const Pack residual = unit_residual(y, m, i);
    const Pack up = residual / mean, down = -residual / complement;
    const Pack rest_up = log1pmx(up, y / mean), rest_down = log1pmx(down, (1.0 - y) / complement);
    const Stirling a = stirling(precision * mean), b = stirling(precision * complement);
    const Pack log_odds_ratio = max(abs(up), abs(down)) < 1.0
                                    ? (up + rest_up) - (down + rest_down)
                                    : log(y / mean) - log((1.0 - y) / complement);
    return {mean,
            complement,
            mean * load(m.slope + i),
            -mean * rest_up - complement * rest_down,
            log_odds_ratio - a.first + b.first,
            a,
            b};
  }

  LIKELY_INLINE Row row(Pack y, const Means& m, Index i) const {
    const Parts p = parts(y, m, i);
    const Pack variance = p.mean * p.complement, scaled = precision * p.slope;
    const Pack trigammas = p.a.second + p.b.second + 1.0 / (precision * variance);
    return {precision * p.divergence + p.a.value + p.b.value - whole.value + log(y * (1.0 - y)),
            scaled * p.pull, scaled * scaled * trigammas, Pack{},
            squared_over(unit_residual(y, m, i), variance) * (1 + precision)};
  }

  LIKELY_INLINE std::array<ExtraRow, 1> extra_rows(Pack y, const Means& m, Index i,
                                                   const Row& own) const {
    const Parts p = parts(y, m, i);
    const Pack a = precision * p.mean, b = precision * p.complement;
    const Pack score = precision * (whole.first - p.divergence) - a * p.a.first - b * p.b.first;
    const Pack cross = precision * p.slope * (a * p.a.second - b * p.b.second);
    const Pack square =
        a * a * p.a.second + b * b * p.b.second - precision * precision * whole.second;
    return {{{score, {cross, square}, {cross - own.score, square - score}}}};
  }

  // Against the fit whose mean is y, which need not be the better one.
  Pack residual_half_deviance(Pack y, const Row& own) const {
    const Pack rests = stirling(precision * y).value + stirling(precision * (1.0 - y)).value;
    return abs(own.half_deviance - rests + whole.value - log(y * (1.0 - y)));
  }

  std::vector<Extra> extras(const Summary&) const override {
    return {{std::log(precision), {-kInfinity, kLargestLogPrecision}, {-kInfinity, 50}}};
  }
  // Only a perfect fit reaches the bound.
  std::vector<double> parameters(std::span<const double> logs) const override {
    return {logs[0] < kLargestLogPrecision ? std::exp(logs[0]) : kInfinity};
  }
  std::vector<double> guess_extras(const Summary& summary, double pearson) const override {
    return {std::log(std::clamp((1 + precision) * summary.weight / pearson - 1, 0.01, 1e12))};
  }
  bool is_coarse(const Summary&) const override { return true; }

  const double precision = std::min(spec.parameters.at(0), std::exp(kLargestLogPrecision));
  const Stirling whole = stirling(splat(precision));
};

const Registered registered("beta", std::type_identity<Beta>{});

}  // namespace
}  // namespace likely::glm
