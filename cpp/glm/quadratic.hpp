// The quadratic model of the deviance that a penalised fit minimises at each step.
#pragma once

#include "glm/objective.hpp"

namespace likely::glm {

// The weights of |x| and of x^2 / 2, by coefficient.
struct Shrinkage {
  Vector l1, l2;

  double of(const Vector& x) const { return l1.dot(x.cwiseAbs()) + l2.dot(x.cwiseAbs2()) / 2; }
};

struct Proposal {
  Vector coef;
  Vector slope;      // of the model there, downhill and without the penalty
  double error = 0;  // how far the model's minimum may still be, as a share of the step
};

class Quadratic {
 public:
  virtual ~Quadratic() = default;

  // What the pass at a point must form, if the model is to be built anew there.
  virtual Weighting weighting() const = 0;
  // Which rows have any weight. Empty if the model does not know.
  virtual Flags used() const { return {}; }
  // Builds the model anew at a point, which must be that of the last pass.
  virtual void rebuild(const Point& point) = 0;
  // Takes note of a step, and of the gradient's fall over it.
  virtual void learn(const Vector& step, const Vector& fall) = 0;
  // `last` is an earlier answer about the same point, or null. An error of `allowed` is enough.
  virtual Proposal minimise(const Point& point, const Shrinkage& shrinkage, const Proposal* last,
                            double allowed) = 0;
};

// Holds the whole information matrix.
std::unique_ptr<Quadratic> full_quadratic(Objective& objective);

// For rows in memory with many columns. It holds a weight for each row instead.
std::unique_ptr<Quadratic> wide_quadratic(Objective& objective);

}  // namespace likely::glm
