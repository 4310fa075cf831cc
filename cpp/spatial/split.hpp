// Divides a run of points in two, in place.
#pragma once

#include "spatial/cloud.hpp"

namespace likely::spatial {

struct Run {
  Index begin, end;
  // A weighted count of the lopsided splits above this run. It decides how carefully it is split.
  int unbalanced;

  Index size() const { return end - begin; }
};

// Splits a run, whose box is more than a point, into two that are not empty. Keeps the first in
// `run` and returns the second.
Run split(const Cloud& cloud, Run& run, const double* low, const double* high);

}  // namespace likely::spatial
