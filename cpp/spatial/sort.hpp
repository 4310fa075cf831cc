// A stable sort by 64-bit keys, which is linear in the count and can be interrupted.
#pragma once

#include "spatial/cloud.hpp"

namespace likely::spatial {

struct Keyed {
  std::uint64_t key;
  Index row;
};

void sort_by_key(Keyed* items, Index count);

// Points on a line, in rising order.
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
