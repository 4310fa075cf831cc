// Divides a run of points in two, in place.
#pragma once

#include "spatial/cloud.hpp"

namespace likely::spatial {

struct Run {
  Index begin, end;
  // The lopsided splits above this run. They decide how carefully it is split.
  int strikes;

  Index size() const { return end - begin; }
};

// Splits a run, whose box is more than a point, into two that are not empty. Keeps the first in
// `run` and returns the second.
Run split(const Cloud& cloud, Run& run, const double* low, const double* high);

}  // namespace likely::spatial
