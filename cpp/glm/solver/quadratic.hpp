// The information as the quadratic that an elastic-net step minimises: whole, or matrix-free.
#pragma once

#include "glm/solver/objective.hpp"

namespace likely::glm {

struct Proposal {
  Vector coef;
  Vector slope;      // of the quadratic there, downhill and without the penalty
  double error = 0;  // how far its minimum may still be, as a share of the step
};

class Quadratic {
 public:
  virtual ~Quadratic() = default;

  // What the pass at a point must form, if the quadratic is to be built anew there.
  virtual Weighting weighting() const = 0;
  // Which rows have any weight. Empty if it does not know.
  virtual Flags used() const { return {}; }
  // Builds it anew at a point, which must be that of the last pass.
  virtual void rebuild(const Point& point) = 0;
  // Takes note that the total of the weights has changed by this factor.
  virtual void rescale(double) {}
  // Takes note of a step, and of the score's decrease over it.
  virtual void update(const Vector& step, const Vector& change) = 0;
  // `last` is an earlier answer about the same point, or null. An error of `allowed` is enough.
  virtual Proposal minimise(const Point& point, const ElasticNet& penalty, const Proposal* last,
                            double allowed) = 0;
};

std::unique_ptr<Quadratic> dense_quadratic(Objective& objective);

// For rows in memory with many columns. It holds a weight for each row instead of a matrix.
std::unique_ptr<Quadratic> matrix_free_quadratic(Objective& objective);

}  // namespace likely::glm
