// Moments of Euclidean distances from inner products, which take half the arithmetic of
// differences. Pairs so near that products cancel, and any that could be the nearest or the
// farthest, still come from differences, as do other metrics and small problems.
#pragma once

#include "spatial/tiles.hpp"

namespace likely::spatial {

Moments moments_of(const Distances& matrix, double unit);

}  // namespace likely::spatial
