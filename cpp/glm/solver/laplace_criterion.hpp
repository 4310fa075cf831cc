// The unknowns are the log strengths; for each random term a lower triangle L, where L L' is its
// covariance in units of a typical level's sampling error; and the extra parameters. Under ML the
// unpenalised coefficients are not at the joint mode, and a linear term in each stands for them.
//
// With the working weights held, the criterion needs no rows. That gives a start, and is exact for
// least squares. Otherwise one more pass gives the part of the gradient that acts through the
// weights. The steps are Newton's with the average information (Gilmour, Thompson and Cullis 1995).
#pragma once

#include "glm/solver/laplace.hpp"
#include "linalg/symmetric.hpp"

namespace likely::glm {

// Keeps the precision finite where a covariance is singular, and changes the criterion by as much.
inline constexpr double kLeastVariance = 1e-10;

inline Matrix lower_root(const Matrix& a) {
  return Cholesky(a, Flags(a.rows(), true), 1e-15).root(a);
}
inline Matrix sandwiched(const Matrix& outer, const Matrix& inner) {
  return product(product(outer, inner), outer.transpose());
}

struct RandomTerm {
  Index term, levels, width;
  Index first;   // of its effects among the coefficients
  Index place;   // of its triangle among the unknowns
  Matrix units;  // the covariance is units L L' units'
  Matrix inverse_units;
  Matrix to_spherical = {}, from_spherical = {};  // from and to those units

  Matrix triangle(const Vector& x) const {
    Matrix lower = Matrix::Zero(width, width);
    each([&](Index j, Index row, Index column) { lower(row, column) = x[j]; });
    return lower;
  }
  Matrix covariance(const Vector& x) const { return product(triangle(x), triangle(x).transpose()); }
  void set_covariance(const Matrix& covariance, Vector& x) const {
    const Matrix lower = lower_root(covariance);
    each([&](Index j, Index row, Index column) { x[j] = lower(row, column); });
  }
  void each(const auto& body) const {
    for (Index row = 0, j = place; row < width; ++row) {
      for (Index column = 0; column <= row; ++column) body(j++, row, column);
    }
  }
  auto of(auto* coef) const { return Matrix::Map(coef + first, levels, width); }
};

// Minus the criterion at some unknowns.
struct Evaluation {
  Vector x;
  double value = kInfinity, dispersion = 1;
  Vector gradient = {};
  Matrix curvature = {};
  Vector fixed_point = {};  // the update of Wood and Fasiolo (2017), which is good from afar
  double distance = 0;      // the log of the largest factor in that update
};

class Laplace {
 public:
  Laplace(Irls& irls, Newton& newton, QuadraticPenalty& penalty, const PenaltyOptions& options);

  Status run(bool shortcuts, Selection& selection);

 private:
  void set(const Vector& x);
  // A value above the ceiling counts as infinite, which saves its derivatives.
  Evaluation evaluate(Vector x, bool exact, double ceiling = kInfinity);
  void differentiate(Evaluation& at, const Vector& coef, const SelectedInverse& inverse,
                     const Vector& slope, const Vector& adjoint, double dispersion_curvature) const;
  double profile_dispersion(Evaluation& at, double deviance) const;
  double hold_unpenalised(SelectedInverse& inverse) const;
  Vector newton_step(const Evaluation& at, const Matrix& curvature, bool exact) const;
  // Gives the decrease that its last step, which is taken unchecked, still promised.
  double descend(Evaluation& at, bool exact, double tolerance);
  bool fit_working_models(Evaluation& at);
  void try_rougher(Evaluation& at);
  double profile_curvature(const Evaluation& at, Index j);

  Irls& irls_;
  Objective& objective_;
  Newton& newton_;
  QuadraticPenalty& penalty_;
  const PenaltyOptions& options_;
  Index smooths_, first_extra_, first_linear_;
  std::vector<RandomTerm> terms_;
  std::vector<Extra> extras_;
  std::vector<Index> unpenalised_;
  Vector start_;
  double promised_ = kInfinity;
};

}  // namespace likely::glm
