// The Poisson and negative binomial families, on which the models of many zeros build.
#pragma once

#include "base/counts.hpp"
#include "glm/families/univariate.hpp"

namespace likely::glm {

struct Poisson final : Univariate<Poisson, MeanRange::positive> {
  explicit Poisson(const Spec& given)
      : Univariate(given, {.canonical = Link::log, .fits_zeros = true}) {}

  LIKELY_INLINE Row row(Pack y, const Means& m, Index i) const {
    const Pack mean = load(m.mean + i), slope = load(m.slope + i);
    return {half_deviance(y, mean, mean - y, load(m.log_mean + i)), (y - mean) * slope,
            slope * slope * mean, slope, squared_over(y - mean, mean)};
  }

  Pack constant(const Responses& rows, Index i) const {
    return -load(rows.w + i) * factorial_rest(load(rows.y + i));
  }
};

// Here the family is the Poisson to the last digit.
inline constexpr double kLargestLogTheta = 45;

struct NegativeBinomial final : Univariate<NegativeBinomial, MeanRange::positive, 1> {
  explicit NegativeBinomial(const Spec& given) : Univariate(given, {.fits_zeros = true}) {
    for (int k = 0; k < kTabledCounts; k += kLanes) {
      const Stirling rise = computed_rise(counts_from(k));
      store(tables[0] + k, rise.value);
      store(tables[1] + k, rise.first);
      store(tables[2] + k, rise.second);
    }
  }

  [[gnu::noinline]] Stirling computed_rise(Pack y) const {
    return stirling_rise(splat(theta), at_theta, y);
  }
  LIKELY_INLINE Stirling rise(Pack y) const {
    if (!are_tabled(y)) return computed_rise(y);
    return {look_up(tables[0], y), look_up(tables[1], y), look_up(tables[2], y)};
  }

  LIKELY_INLINE Row row(Pack y, const Means& m, Index i) const {
    const Pack mean = load(m.mean + i), slope = load(m.slope + i), inverse = 1.0 / (theta + mean);
    const Pack excess = (y - mean) * inverse, ratio = (theta + y) * inverse, share = mean * inverse;
    const Pack log_target = load(m.log_mean + i) + (any(mean < 1e-200) ? log(ratio) : Pack{});
    const Pack rest = log1pmx(excess, ratio), score = theta * excess * slope;
    return {half_deviance(y, mean * ratio, -theta * excess, log_target) - theta * rest, score,
            slope * slope * theta * share, slope * (1.0 + share),
            squared_over(y - mean, mean) * theta * inverse};
  }

  // Theta's expected information has no closed form, so the observed one stands for it.
  LIKELY_INLINE std::array<ExtraRow, 1> extra_rows(Pack y, const Means& m, Index i,
                                                   const Row& own) const {
    const Pack mean = load(m.mean + i), inverse = 1.0 / (theta + mean);
    const Pack excess = (y - mean) * inverse, rest = log1pmx(excess, (theta + y) * inverse);
    const auto [first, second] = by_log_theta(splat(theta), y, rise(y), excess, rest);
    return {{{first, {Pack{}, -second}, {-own.score * mean * inverse, -second}}}};
  }

  Pack constant(const Responses& rows, Index i) const {
    return load(rows.w + i) * (rise(load(rows.y + i)).value - factorial_rest(load(rows.y + i)));
  }

  std::vector<Extra> extras(const Summary& summary) const override {
    const double usual = std::min(std::log(1e3 * (1 + summary.mean())), kLargestLogTheta);
    return {{std::log(theta), {-kInfinity, kLargestLogTheta}, {-kInfinity, usual}}};
  }
  std::vector<double> parameters(std::span<const double> logs) const override {
    return {logs[0] < kLargestLogTheta ? std::exp(logs[0]) : kInfinity};
  }

  const double theta = std::min(spec.parameters.at(0), std::exp(kLargestLogTheta));
  const Stirling at_theta = stirling(splat(theta));
  Column tables[3];
};

}  // namespace likely::glm
