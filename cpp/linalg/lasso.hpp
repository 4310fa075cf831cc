// A convex quadratic plus weighted absolute values.
#pragma once

#include "linalg/matrix.hpp"

namespace likely {

// What is left of a pull against an absolute value of this weight, less rounding.
inline double shrunk(double pull, double l1) {
  const double excess = std::abs(pull) - l1;
  return excess > 1e-12 * l1 ? std::copysign(excess, pull) : 0;
}

// The x that minimises (x - start)' H (x - start) / 2 - gradient . (x - start), plus the sum of
// l1 |x| + l2 x^2 / 2. H may be singular. Entries that are not `free` stay where they start.
Vector minimise_elastic(const Matrix& hessian, const Vector& gradient, const Vector& start,
                        const Vector& l1, const Vector& l2, const Flags& free);

}  // namespace likely
