// Quantiles that have no closed form: a first guess, and a search on the distribution's own tails.
#pragma once

#include <functional>

#include "likelihood/tails.hpp"

namespace likely::likelihood {

// The probabilities below and above the quantile. The smaller one is exact.
struct Level {
  Pack lower, upper;

  Level mirrored() const { return {upper, lower}; }
  // The normal quantile, to about 5e-4.
  Pack score() const;
};

// What a distribution knows at a point inside its support.
struct Probe {
  Tail<0> tail;
  Pack log_density;
  // Of the log-density of log x, or of the log-odds of a proportion. Counts have none.
  Pack slope{};
};
using Prober = std::function<Probe(Pack)>;

// For a distribution from 0 to `high`, which is 1 or infinite.
Pack solve_quantile(const Level& level, Pack guess, double high, const Prober& probe);

// A level this close to a step of the cdf, relative to its tail, counts as on it.
inline constexpr double kSlack = 2e-14;

struct CountRange {
  Pack guess, lowest, highest;
};
// The least count whose cdf reaches the level, or if `upper` whose survival function falls to it.
Pack search_count(const Level& level, bool upper, const CountRange& range, const Prober& probe);

// `rest` is Stirling's remainder at the shape, and the scale is 1.
Pack guess_gamma(const Level& level, Pack shape, Pack rest);
// `peak` is the log of x^a (1 - x)^b / B(a, b) at the mean.
Pack guess_beta(const Level& level, Pack a, Pack b, Pack peak);
// Of the absolute value of a t variable, whose own log-density at 0 is `peak`.
Pack guess_folded_t(const Level& level, Pack df, Pack peak);
// By Cornish and Fisher's expansion. `skew` is the third cumulant over the second.
Pack guess_count(const Level& level, Pack mean, Pack variance, Pack skew);

}  // namespace likely::likelihood
