// The curvature of the objective at a point, factored.
#pragma once

#include "glm/solver/objective.hpp"

namespace likely::glm {

class Information {
 public:
  virtual ~Information() = default;

  // Coefficients that are held get zeros in these two.
  virtual Vector solve(Vector gradient) const = 0;
  virtual Matrix inverse() const = 0;
  virtual double log_determinant() const = 0;

  // The weights have all but vanished in a direction that the design has.
  bool degenerate = false;
};

class DenseInformation final : public Information {
 public:
  explicit DenseInformation(Cholesky factor) : cholesky(std::move(factor)) {}

  Vector solve(Vector gradient) const override { return cholesky.solve(std::move(gradient)); }
  Matrix inverse() const override { return cholesky.inverse(); }
  double log_determinant() const override { return cholesky.log_determinant(); }

  Cholesky cholesky;
};

// The point must hold information. Where that is not safely positive definite, the weighting or the
// coordinates change and the point is evaluated anew.
std::unique_ptr<Information> factor(Objective& objective, Point& point);

}  // namespace likely::glm
