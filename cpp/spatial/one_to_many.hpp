// The distances from one point to many, read where they lie: a copy would cost more than the sums.
#pragma once

#include "spatial/cloud.hpp"

namespace likely::spatial {

// Writes them `step` apart, with the same bits as a tile has. Returns false, and leaves the job to
// tiles, for other powers than 1 and 2 and wherever a sum may have left the range of double.
bool fill_one_to_many(const Cloud& few, Index point, const Points& many, double p, double* to,
                      Index step);

}  // namespace likely::spatial
