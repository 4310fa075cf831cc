// A law for the response and a link, evaluated on the rows of one tile.
#pragma once

#include "base/simd.hpp"
#include "linalg/numbers.hpp"

namespace likely::glm {

enum class Law {
  gaussian,
  binomial,
  poisson,
  gamma,
  inverse_gaussian,
  tweedie,
  negative_binomial,
  multinomial
};

enum class Link { identity, log, logit, probit, cloglog, cauchit, inverse, inverse_squared, sqrt };

// Open at both ends.
struct Interval {
  double low = -kInfinity, high = kInfinity;

  bool holds(double value) const { return low < value && value < high; }
  bool bounded() const { return low > -kInfinity || high < kInfinity; }
};

struct Family {
  Law law = Law::gaussian;
  Link link = Link::identity;
  double shape = 0;  // Tweedie's power, or the negative binomial's theta
  Index classes = 0;

  Index predictors() const { return law == Law::multinomial ? classes - 1 : 1; }
  bool linear() const { return law == Law::gaussian && link == Link::identity; }
  // Whether the observed information equals the expected.
  bool canonical() const;
  // Whether the linear predictor has the response's units, or a power of them.
  bool power_link() const;

  Interval means() const;
  Interval domain() const;  // of the linear predictor
  double link_of(double mean) const;

  // The sign of the infinite predictor that fits a response of 0, or of 1, exactly; else zero.
  int towards_zero() const;
  int towards_one() const;
  bool can_separate() const { return towards_zero() != 0 || law == Law::multinomial; }
};

struct alignas(64) Column {
  double values[kTileRows];

  Column() {}  // left uninitialised, even within a vector
  operator double*() { return values; }
  operator const double*() const { return values; }
};

// The mean as a function of the linear predictor, in forms that do not cancel in the tails.
struct Means {
  Column mean, log_mean;
  Column slope;      // of the log of the mean; for the Gaussian law, of the mean itself
  Column curvature;  // the mean's second derivative over its first
  // For the binomial law alone: one less the mean, its log, and the slope of that log negated.
  Column complement, log_complement, hazard;
};

// Each includes the prior weight.
struct Terms {
  Column deviance, score, expected, observed;
};

// `count` is a multiple of kLanes in all of these.
void inverse_link(Link link, double* values, Index count);
void fill_means(const Family& family, const double* eta, Index count, Means& out);
void fill_terms(const Family& family, const double* y, const double* w, const Means& means,
                Index count, Terms& out);

}  // namespace likely::glm
