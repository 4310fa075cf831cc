// Ridge, lasso and elastic net, at one penalty after another.
#pragma once

#include "glm/solver/fit.hpp"

namespace likely::glm {

struct PathOptions {
  Vector strengths;  // falling; each fit starts from the one before
  double l1_ratio = 0;
  // By column, or empty for ones: the penalty is on each coefficient times its scale.
  Vector scales = {};
  bool relative = false;  // the strengths are shares of the least that leaves only the free columns
  bool estimate_extras = false;
  double tolerance = 1e-9;
  // By column, or empty for ones: each multiplies the strength, and 0 leaves its column free.
  Vector factors = {};
};

struct PathFit {
  Status status;
  double strength;
  Centred coef;
  double deviance, constant;
  double penalty;  // on the scale of the mean half deviance
  std::vector<double> parameters;
};

PathFit path_fit(Status status, double strength, const Irls& irls, const ElasticNet& penalty);

struct Path {
  Solution last;  // what all the fits share, and the status of the last that was tried
  std::vector<PathFit> fits = {};
};

Path solve_path(const Source& source, const FamilyPointer& family, const PathOptions& options);

}  // namespace likely::glm
