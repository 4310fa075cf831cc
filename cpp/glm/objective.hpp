// The function that the solver minimises, over a source: the deviance, perhaps tilted. It owns the
// choice of basis and of independent columns, and changes them when the information calls for it.
#pragma once

#include <optional>

#include "glm/null_model.hpp"
#include "linalg/cholesky.hpp"

namespace likely::glm {

// Thrown when a value is not finite or not in the family's range. The caller finds which.
struct BadRows : std::exception {};

struct Point {
  Vector coef;  // in the basis, then log theta if it is estimated
  Sums sums;
  Weighting weighting = Weighting::none;
  double value = kInfinity;  // minus twice the log-likelihood, up to a constant
  Vector gradient;           // of the log-likelihood, with the tilt
  Vector tilt;               // from the ridge or Firth's adjustment; empty if neither
  bool outside = false;      // of the linear predictor's domain

  bool valid() const { return value < kInfinity; }
};

// Of log theta. It is positive unless the point holds the observed information.
double theta_information(const Point& point);

struct Factor {
  Cholesky cholesky;
  // The weights have all but vanished in a direction that the design has.
  bool degenerate = false;
};

class Objective {
 public:
  Objective(const Source& from, const Family& family, Flags wanted_columns, Matrix rays);

  const Family& family() const { return request.family; }
  Index columns() const { return source.shape.columns; }
  Index size() const { return columns() * family().predictors(); }

  void survey_response();
  Point at(Vector coef, Weighting weighting);
  // The point whose gradient and information regress a working response. See Predictor::response.
  Point at_response(double mean, double share);

  // The point must hold information. It is evaluated anew if the basis changes.
  Factor factor(Point& point);
  Matrix information(const Point& point) const;
  // Orthogonalises the columns whose pivot is below this share of their diagonal entry.
  bool recondition(Point& point, double share);

  // The second-order part of the gradient's change over this step, as the sample estimates it.
  Vector bend(const Point& point, const Vector& step) const;

  // The most that one coefficient's step moves a linear predictor, in that predictor's own scale.
  // `gain` is the step's square under the information.
  double length(const Vector& step, const Point& point, double gain) const;
  double extent(const Point& point) const;  // the size of the predictors, if they have units
  double scale(const Point& point) const;
  double slack(const Point& point) const;  // the distance to the nearest end of the domain
  // The share of a step that left the domain which stays well inside.
  double share_inside(const Point& from, const Point& outside) const;
  // The share of a step that changes log theta by at most 2.
  double longest_share(const Vector& step) const {
    return estimate_theta ? std::min(1.0, 2 / std::abs(step[size()])) : 1;
  }
  bool touches_edge(const Point& point) const;

  Vector centred(Vector coef) const;
  Vector in_basis(Vector centred_coef) const;

  const Source& source;
  Request request;
  Flags wanted;                // by column
  Flags active;                // by coefficient, theta included
  std::vector<Index> dropped;  // coefficients that the rows do not determine
  Matrix null_space;           // of the centred coefficients, a column for each of those
  // Rows of the centred coefficients that are held at the targets.
  Matrix constraints;
  Vector targets;

  bool estimate_theta = false, firth = false;
  bool rough = false;    // a sample's fit, which a ridge keeps finite and of full rank
  bool patient = false;  // separation has been ruled out
  Vector ridge;
  std::unique_ptr<Source> sample;  // of the rows, if it represents them well
  double sample_scale = 0;         // the weight of the rows over that of the sample

  std::optional<Sums> surveyed;
  NullModel null;
  bool wants_null = false;
  Vector magnitudes, raw_magnitudes;  // of the basis, and of the centred columns
  std::uint64_t fingerprint = 0;
  int passes = 0;

 private:
  Sums evaluate();
  void add_tilt(Point& point);
  void settle_rank(Point& point);
  void add_null_vector(Index coefficient, Vector direction);
  Point again(const Point& point, Vector coef);
  Matrix design_gram(const Matrix& information) const;

  bool ranked_ = false;
  int reconditionings_ = 0;
};

}  // namespace likely::glm
