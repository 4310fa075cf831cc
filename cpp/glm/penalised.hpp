// Ridge, lasso and elastic net, on the same pass as the plain fit.
#pragma once

#include "glm/solver.hpp"

namespace likely::glm {

struct Penalty {
  Vector strengths;  // falling; each fit starts from the one before
  double l1_ratio = 0;
  bool relative = false;  // the strengths are shares of the least that leaves only the intercept
  bool estimate_theta = false;
  double tolerance = 1e-9;
};

struct Path {
  Solution last;  // what all the fits share, and the status of the last that was tried
  Vector strengths, deviances, shapes;
  Matrix coef;  // centred, one column for each strength
  std::vector<bool> on_edge;

  bool found() const { return last.status == Status::converged || last.status == Status::boundary; }
};

Path solve_path(const Source& source, const Family& family, const Penalty& penalty);

}  // namespace likely::glm
