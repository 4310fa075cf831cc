// What can be said of all the distances within one set of points, or between two.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "spatial/line.hpp"

namespace likely::spatial {

struct Pairs {
  Points x;
  // Without it, the pairs are those i < j of x.
  std::optional<Points> y;
  // The power of the metric.
  double p = 2;
};

struct Summary {
  double mean, deviation, least, most;
};

// Fills the row-major matrix.
void distance_matrix(const Pairs& pairs, double* matrix);

Summary summarize(const Pairs& pairs);

// A bin holds its lower edge, and the last holds its upper edge too.
std::vector<Index> histogram(const Pairs& pairs, std::span<const double> edges);

// The distance from each point to the nearest and to the farthest of the others.
void extremes(const Points& points, double p, double* nearest, double* farthest);

// The same on a line, where `y` may be null.
Summary summarize(const Line& x, const Line* y);
std::vector<Index> histogram(const Line& x, const Line* y, std::span<const double> edges);
void extremes(const Line& line, double* nearest, double* farthest);

}  // namespace likely::spatial
