// The one additive pass: a request, the rows that it runs over, and sums that add across any split
// of those rows.
#pragma once

#include "glm/family.hpp"
#include "linalg/design.hpp"
#include "linalg/matrix.hpp"

namespace likely::glm {

// Squares and their sums stay finite within these magnitudes.
inline constexpr double kLargestValue = 1e120, kSmallestColumn = 1e-120;
// A leverage this close to 1 is 1.
inline constexpr double kLeastFreedom = 1e-11;

struct Rows {
  Design design;
  Numbers y;  // for the multinomial law, the class
  Numbers weights, frequencies, trials, offset, exposure;
  Numbers keep;         // a row where this is zero is left out, whatever it holds
  bool ordered = true;  // whether a row's position is part of the fingerprint
  Index stride = 1;     // a sample reads one tile in this many
};

// What weights the Gram matrix that a pass returns as `information`. A row's `convex` weight is its
// observed one, raised where that is not safely positive.
enum class Weighting { none, observed, expected, unit, hc0, hc3, convex };

enum class Predictor {
  absent,       // the pass fits nothing
  basis,        // `coef` is in the basis
  compensated,  // `coef` is of the centred columns, and residuals carry twice the precision
  response      // `coef` is a mean and a share; the score is that of regressing the working
                // response at y moved that share of the way to the mean
};

// Plain numbers, so that they travel between processes as bytes.
struct Settings {
  Family family;
  Predictor predictor = Predictor::absent;
  Weighting weighting = Weighting::none;
  double barrier = 0;      // the weight of a log barrier at the ends of the predictor's domain
  double reach = 0;        // the distance from an end past which the barrier levels off
  double null_eta = kNaN;  // also fit this constant, to all rows
  bool adjust = false;     // sum Firth's adjustment in place of the score
  bool theta = false;      // also differentiate by theta
  bool survey = false;     // check and total the response
  bool measure = false;    // find the fingerprint
  bool gauge = false;      // and the magnitudes too
};

struct Request : Settings {
  Basis basis;
  Vector coef;  // class by class
  // Directions of the centred coefficients, one a column. A row that one of them moves by more than
  // a half towards fitting it exactly is left out; so is a class that it moves behind the row's.
  Matrix rays;
  Matrix inverse;  // of the information; given for hc3 and for the bias adjustment
  // If given, a pass in memory writes each row's convex weight here; or for the multinomial law a
  // column for each class, of the weight times the probability.
  double* curvatures = nullptr;

  // The same request for a score, without the sums that ride along with a solver's pass.
  Request score_only() const {
    Request plain = *this;
    plain.weighting = Weighting::none;
    plain.null_eta = kNaN;
    plain.curvatures = nullptr;
    plain.survey = plain.measure = plain.gauge = false;
    return plain;
  }

  bool reads_design() const {
    return predictor != Predictor::absent || measure || weighting != Weighting::none;
  }
};

struct Range {
  double low = kInfinity, high = -kInfinity;

  void operator+=(const Range& other) {
    low = other.low < low ? other.low : low;
    high = other.high > high ? other.high : high;
  }
};

struct Survey {
  double bad = 0;   // tiles with a value that the model cannot take
  double rows = 0;  // with positive weight
  double nobs = 0;
  double weight = 0, response = 0, offset = 0;  // the last two are weighted sums
  double fractions = 0;  // tiles with a binomial response strictly between 0 and 1
  double constant = 0;   // the part of the log-likelihood that is free of all parameters
  Range offsets;
  std::uint64_t fingerprint = 0;  // of the response and weights, in any order
};

struct Totals {
  double deviance = 0, pearson = 0, score = 0, expected = 0, observed = 0;
  double squares = 0;  // of the predictors, weighted by their expected information
  Range eta;
};

// Derivatives of the log-likelihood by log theta. Under the Poisson law, `score` is by 1 / theta.
struct ThetaTotals {
  double constant = 0;  // the saturated log-likelihood less that of the Poisson law
  double score = 0, observed = 0, squares = 0;
};

struct Scalars {
  Survey survey;
  Totals fit, null;
  ThetaTotals theta;
  double masked = 0;  // rows, or classes within rows, that the rays left out
  std::uint64_t fingerprint = 0;
};

struct Sums : Scalars {
  Vector score, theta_cross, class_weights, magnitudes;
  Matrix information;

  void operator+=(const Sums& other);
};

Sums evaluate(const Rows& rows, const Request& request);

}  // namespace likely::glm
