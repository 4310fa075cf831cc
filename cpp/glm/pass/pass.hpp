// The one additive pass: a request, the rows that it runs over, and sums that add across any split
// of those rows.
#pragma once

#include "glm/families/family.hpp"
#include "glm/pass/groups.hpp"

namespace likely::glm {

struct Rows {
  Design design;
  Numbers y;  // or the class
  Numbers weights, frequencies, trials;
  Numbers offset, exposure;  // of the first predictor
  Numbers keep;              // a row where this is zero is left out, whatever it holds
  bool ordered = true;       // whether a row's position is part of the fingerprint
  Index stride = 1;          // a sample reads one tile in this many
  std::vector<Grouping> groups = {};
  std::shared_ptr<std::vector<Crossing>> crossings = {};  // for their information
};

// What weights the Gram matrix that a pass returns as `information`. A row's `convex` weight is its
// observed one, raised where that is not safely positive.
enum class Weighting { none, observed, expected, unit, hc0, convex };

enum class Predictor {
  absent,       // the pass fits nothing
  basis,        // `coef` is in the basis
  compensated,  // `coef` is of the centred columns, and residuals carry twice the precision
  response      // `coef` is a mean and a share; the score is that of regressing the working
                // response at y moved that share of the way to the mean
};

// Plain numbers, so that they travel between processes as bytes.
struct Settings {
  Predictor predictor = Predictor::absent;
  Weighting weighting = Weighting::none;
  double barrier = 0;  // the weight of a log barrier at the ends of the predictor's domain
  double reach = 0;    // the distance from an end past which the barrier levels off
  // If positive, the deviance gives way to the squares of how far the predictors fall short of
  // lying this far inside their domain.
  double margin = 0;
  double null_eta = kNaN;    // also fit this constant, to all rows
  Index gram_stride = 1;     // estimate the information from one tile in this many
  bool adjust = false;       // sum Firth's adjustment in place of the score
  bool determinant = false;  // or the slope of half the log determinant of the observed information
  bool extras = false;       // also differentiate by the family's extra parameters
  bool summarise = false;    // check and total the response
  bool measure = false;      // find the fingerprint
  bool magnitudes = false;   // and the magnitudes too
};

struct Request : Settings {
  FamilyPointer family = make_family({});
  Basis basis = {};
  Vector coef = {};  // predictor by predictor, then any effects of the grouped terms
  // Directions of the centred coefficients, one a column. What one of them moves by more than a
  // half towards an exact fit is left out. They may go on over the effects.
  Matrix separating = {};
  Matrix inverse =
      {};  // of the information; given for variances, leverages and the bias adjustment
  GroupTables group_inverse = {};
  // If given, a pass in memory writes each row's convex weights here, a column for each predictor.
  double* curvatures = nullptr;
  // In memory and for one predictor: return the rows' weights, in place of what they would sum.
  bool row_weights = false;

  // The same request for a score, without the sums that ride along with a solver's pass.
  Request score_only() const {
    Request plain = *this;
    plain.weighting = Weighting::none;
    plain.null_eta = kNaN;
    plain.curvatures = nullptr;
    plain.summarise = plain.measure = plain.magnitudes = plain.extras = false;
    return plain;
  }

  bool reads_design() const {
    return predictor != Predictor::absent || measure || weighting != Weighting::none;
  }
};

struct Totals {
  double deviance = 0;
  double size = 0;  // the sum of its terms' magnitudes, which is the scale of its rounding
  double score = 0, expected = 0, observed = 0;
  double squares = 0;  // of the predictors, weighted by their expected information
  Range eta;

  void operator+=(const Totals& other);
};

struct Scalars {
  ResponseTotals response;
  Totals fit, null;
  double constant = 0;  // see Terms::constant; summed with the summary and with the extras
  double pearson = 0;   // summed with the information
  double masked = 0;    // rows, or classes within rows, that the separating directions left out
  std::uint64_t fingerprint = 0;
};

struct Sums : Scalars {
  Vector score;  // of the coefficients and effects, then of the extra parameters
  Vector class_weights, magnitudes;
  Matrix information;  // of the coefficients
  // Of each extra parameter with the coefficients, if there is a weighting, and with the extras.
  Matrix border;
  GroupTables groups = {};                           // the information of the effects
  std::shared_ptr<Buffer<double>> row_weights = {};  // marked as in linalg/absorb/factors.hpp

  void operator+=(const Sums& other);
  // Of the coefficients and the extra parameters.
  Matrix bordered_information() const;
};

Sums evaluate(const Rows& rows, const Request& request);

}  // namespace likely::glm
