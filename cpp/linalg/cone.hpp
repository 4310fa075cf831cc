// The nearest point of a cone, by non-negative least squares (Lawson and Hanson 1974).
#pragma once

#include "linalg/matrix.hpp"

namespace likely {

struct Projection {
  Vector nearest;
  std::vector<Index> active;  // the facets that hold it there, which are independent
};

// The cone has the points whose product with each column of `facets`, of unit length, is not
// negative. The columns may depend on each other in any way.
Projection project_on_cone(const Eigen::Ref<const Matrix>& facets, const Vector& target);

}  // namespace likely
