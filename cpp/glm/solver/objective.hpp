// The function that the solver minimises over a source: minus twice the log-likelihood, plus twice
// any penalty.
#pragma once

#include <utility>

#include "glm/solver/coordinates.hpp"
#include "glm/solver/null_model.hpp"
#include "glm/solver/penalty.hpp"

namespace likely::glm {

// Thrown when a value is not finite or not in the family's range. The caller finds which.
struct BadRows : std::exception {};

// Makes the passes, and keeps what rides along with them.
struct Passes {
  Sums run(Coordinates& coordinates);

  const Source& source;
  Request request = {};
  std::optional<Summary> summary = {};
  double constant = 0;
  std::uint64_t fingerprint = 0;
  NullModel null{source};
  bool wants_null = false;
  int count = 0;
};

class Absorbed;

class Objective {
 public:
  // `wanted` is by coefficient, or empty for all.
  Objective(const Source& source, FamilyPointer family, Flags wanted, Matrix separating = {});

  const Family& family() const { return *passes.request.family; }
  const Shape& shape() const { return passes.source.shape; }
  const Summary& summary();
  Index size() const { return coordinates.size(); }

  // A point estimates the extra parameters if its coefficients end with them.
  Point at(Vector coef, Weighting weighting);
  // The point whose gradient and information regress a working response. See Predictor::response.
  Point at_response(double mean, double share);
  // Applies the penalty, as it now is, to a valid point.
  void penalise(Point& point);
  // With the penalty's curvature.
  Matrix information(const Point& point) const;

  Passes passes;
  Coordinates coordinates;
  Constraints constraints;
  std::unique_ptr<Penalty> penalty;
  std::shared_ptr<Absorbed> absorbed;
  bool separation_ruled_out = false;
};

// Of the extra parameters alone: positive, unless the point holds the observed information.
Vector extra_information(const Point& point);

// The most that one coefficient's step moves a linear predictor, in that predictor's own scale.
// `gain` is the step's square under the information.
double length_of(const Objective& objective, const Vector& step, const Point& point, double gain);
double extent(const Point& point);  // the size of the predictors, if they have units
double slack(const Point& point);   // the distance to the nearest end of the domain
double scale(const Point& point);   // the extent, less near such an end
bool touches_boundary(const Point& point);

}  // namespace likely::glm
