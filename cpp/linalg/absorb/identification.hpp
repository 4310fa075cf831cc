#pragma once

#include "linalg/matrix.hpp"

namespace likely {

// What the rows leave open of the effects.
struct Identification {
  Index rank = 0;    // on all rows. It is an upper bound if `hidden` misses some
  Index hidden = 0;  // dependencies among three factors or more that a factorisation found
  // A random blend of the directions that move no fitted row. What it moves is not identified.
  Vector open;
  std::vector<Index> set_counts;  // on all rows, for every two factors
};

}  // namespace likely
