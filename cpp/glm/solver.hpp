// Maximum likelihood for a GLM over any source. Separation is only suspected here: the caller
// settles it, and solves again with rays.
#pragma once

#include "glm/newton.hpp"

namespace likely::glm {

// Coefficients and directions are of the centred columns.
struct Options {
  Flags wanted;  // by column; empty for all
  Vector start;
  Matrix rays;
  Matrix constraints;
  Vector targets;
  bool estimate_theta = false, firth = false, patient = false;
  bool complete = true;  // with the covariance and the null deviance, and not just the deviance
};

struct Solution : Scalars {
  Status status = Status::failed;
  Vector coef;
  Vector drift;  // when receding: a ray that takes out the rows which the last step moved
  Basis basis;
  Matrix inverse;  // of the expected information, in the basis
  double log_determinant = 0;
  std::vector<Index> dropped;  // coefficients that the rows do not determine
  Matrix null_space;           // a column for each of them
  Vector magnitudes;
  double shape = 0;  // infinite if the negative binomial became the Poisson
  double null_deviance = kNaN;
  int passes = 0;

  // Takes what the objective and its last point know.
  void gather(const Objective& objective, const Point& point);
};

Solution solve(const Source& source, const Family& family, const Options& options);

}  // namespace likely::glm
