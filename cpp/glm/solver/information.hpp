// The curvature of the objective at a point, factored.
#pragma once

#include "glm/solver/elimination.hpp"

namespace likely::glm {

class Information {
 public:
  virtual ~Information() = default;

  // Coefficients that are held get zeros in these two.
  virtual Vector solve(Vector gradient) const = 0;
  virtual Matrix inverse() const = 0;  // of the design's columns and the extra parameters
  virtual SelectedInverse select() const { return {inverse()}; }
  virtual double log_determinant() const = 0;

  // The weights have all but vanished in a direction that the design has.
  bool degenerate = false;
  double error = 0;  // as a share of the inverse, where that comes from iterations stopped early
};

class DenseInformation : public Information {
 public:
  explicit DenseInformation(Cholesky factor) : cholesky(std::move(factor)) {}

  Vector solve(Vector gradient) const override { return cholesky.solve(std::move(gradient)); }
  Matrix inverse() const override { return cholesky.inverse(); }
  double log_determinant() const override { return cholesky.log_determinant(); }

  Cholesky cholesky;
};

// With the largest grouped term eliminated. The factor is that of the Schur complement.
class EliminatedInformation final : public DenseInformation {
 public:
  EliminatedInformation(Cholesky factor, std::shared_ptr<const Elimination> eliminated)
      : DenseInformation(std::move(factor)), elimination_(std::move(eliminated)) {}

  Vector solve(Vector gradient) const override { return elimination_->solve(gradient, cholesky); }
  Matrix inverse() const override {
    return cholesky.inverse().topLeftCorner(elimination_->dense(), elimination_->dense());
  }
  SelectedInverse select() const override { return elimination_->select(cholesky.inverse()); }
  double log_determinant() const override {
    return cholesky.log_determinant() + elimination_->log_determinant;
  }

 private:
  std::shared_ptr<const Elimination> elimination_;
};

// Of the wanted coordinates as they are, less those with a pivot below this share of their
// diagonal.
std::unique_ptr<DenseInformation> factor_among(const Objective& objective, const Point& point,
                                               const Flags& wanted, double tolerance = 1e-15,
                                               bool damped = false);

// The point must hold information. Where that is not safely positive definite, the weighting or the
// coordinates change and the point is evaluated anew.
std::unique_ptr<Information> factor(Objective& objective, Point& point);

}  // namespace likely::glm
