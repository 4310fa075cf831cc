// Points on a line, in rising order.
#pragma once

#include "spatial/cloud.hpp"

namespace likely::spatial {

struct Line {
  // Takes the first column, which must be finite.
  explicit Line(const Points& points, bool keep_rows = false);

  double operator[](Index i) const { return values[i]; }
  double front() const { return values[0]; }
  double back() const { return values[size - 1]; }

  Index size;
  Buffer<double> values;
  Buffer<Index> rows;
};

// Sorts two lines side by side.
std::pair<Line, Line> sorted_lines(const Points& x, const Points& y, bool keep_rows = false);

}  // namespace likely::spatial
