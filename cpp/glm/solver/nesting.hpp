// Once the first grouped term is eliminated, the levels of the others still meet only within their
// connected sets. Those of nested terms are small, so each set can be factored apart.
#pragma once

#include "glm/pass/source.hpp"

namespace likely::glm {

struct Nesting {
  Index local_terms = 0;      // after the first; later ones stay with the design's columns
  std::vector<Index> labels;  // the set of each of their effects, in the order of the coefficients
};

// The cheapest choice among the `eligible` terms after the first. It throws std::overflow_error if
// even that is too large.
Nesting find_nesting(const Shape& shape, Index dense, Index eligible);

}  // namespace likely::glm
