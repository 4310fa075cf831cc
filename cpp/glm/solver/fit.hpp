// Maximum likelihood for a GLM over any source. Separation is only suspected here: the caller
// settles it, and solves again with the separating directions.
#pragma once

#include "glm/solver/laplace.hpp"
#include "glm/solver/start.hpp"
#include "linalg/absorb/identification.hpp"

namespace likely::glm {

struct Options {
  Flags wanted = {};  // by coefficient; empty for all
  Centred start = {};
  Matrix separating = {};
  Constraints constraints = {};
  std::optional<PenaltyOptions> penalty = {};
  std::shared_ptr<const FirstPass> first_pass = {};
  bool estimate_extras = false, firth = false, separation_ruled_out = false;
  bool complete = true;  // with the covariance and the null deviance, and not just the deviance
};

struct Solution : Scalars {
  Solution() = default;
  // Takes what the objective and its last point know.
  Solution(Status found, const Irls& irls);

  Status status = Status::failed;
  Centred coef;
  Vector
      divergence;  // when diverging: a direction that takes out the rows that the last step moved
  Coordinates coordinates{};
  std::vector<double> parameters;  // of the family
  Matrix inverse;                  // of the information, in the basis, with any extra parameters
  Vector extra_information;        // of each, with the coefficients held
  double log_determinant = 0, null_deviance = kNaN;
  int passes = 0;
  Identification identification;  // of absorbed effects in memory
  // Under a penalty.
  Selection selection;
  Vector ridge;
  SelectedInverse effects_inverse;
  double penalty = 0;
};

// Whether there are grouped terms, and all of them are absorbed.
bool absorbs(const Shape& shape, const Options& options);

Solution solve(const Source& source, const FamilyPointer& family, const Options& options);

// Residuals in twice the precision refine least-squares coefficients, a column for each response.
// `sums(coef)` gives their scores with the sums of squares in a last row, and `solve` applies the
// inverse information to one. Returns the sums of squares.
Vector refine_least_squares(const Basis& basis, Matrix& coef, int rounds,
                            const std::function<Matrix(const Matrix&)>& sums,
                            const std::function<Vector(Vector)>& solve);

}  // namespace likely::glm
