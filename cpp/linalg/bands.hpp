// Splines as B-splines, of which a row has four in each margin, and the small matrices that make a
// design's columns of them.
#pragma once

#include <vector>

#include "linalg/design.hpp"

namespace likely {

// The B-splines of one term and one level.
struct Band {
  Index slot, size;       // among the scattered slots
  Index position, width;  // among the coefficients
  const double* transform;

  // What one B-spline gives to each column.
  const double* shares(Index spline) const { return transform + spline * width; }
};

// Banded slots are the first of the scattered ones.
struct Bands : std::vector<Band> {
  Bands() = default;
  explicit Bands(const Design& design);

  Index slots() const { return empty() ? 0 : back().slot + back().size; }
  const Band& of_slot(Index slot) const;

  // From coefficients of the columns to those of the B-splines.
  void to_slots(const double* coef, double* out) const;
  // From sums over the B-splines to sums over the columns.
  void from_slots(const double* values, double* out) const;
};

}  // namespace likely
