// Where to start when the likelihood can have several maxima, as the t and the Cauchy can,
// or when moments mislead.
#pragma once

#include "likelihood/rows.hpp"

namespace likely::likelihood {

// Observations in rising order, with the weight up to each.
class Sorted {
 public:
  explicit Sorted(const Batch& batch);

  double quantile(double share) const;
  double weight_between(double low, double high) const;
  double weight() const { return cumulative_.back(); }
  // The least distance between two values that differ, or 0.
  double least_spacing() const;

 private:
  std::vector<double> x_, cumulative_;
};

// A start in the terms of Student's t.
struct Guess {
  double df, loc, scale;
};

Parameters parameters_of(const Traits& traits, const Guess& guess);

// Guesses that describe the bulk of the data, and ones that each describe a cluster in it.
std::vector<Guess> broad_guesses(const Sorted& sorted, double spread);
std::vector<Guess> cluster_guesses(const Sorted& sorted);

// The extreme-value distribution through three quantiles, for tails too heavy to have moments.
Parameters extreme_value_start(const Sorted& sorted);

// The location of the highest likelihood at the df and scale of `guess`, by branch and bound.
double best_location(const Family& family, const Batch& batch, const Sorted& sorted, Guess guess);

}  // namespace likely::likelihood
