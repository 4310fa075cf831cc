// The most likely monotone curve through binomial counts.
#pragma once

#include "base/types.hpp"

namespace likely::likelihood {

// Each view is one column.
struct Doses {
  MatrixView<double> x, hits, trials;
};

// Adds up the rows at each x, passes over those of no trials, and returns how many values remain:
// none unless every x is finite and the counts are whole, with no more hits than trials.
// `out` has four columns of the rows' length. The first three get x in rising order, the hits and
// the trials. The sort also works in the last, since fresh memory costs as much as sorting does.
Index tally_doses(const Doses& rows, double* out);

// Pools adjacent violators. Each level is a ratio of summed counts, so 5 in 10 is exactly a half.
void pool_violators(MatrixView<double> hits, MatrixView<double> trials, bool rising, double* out);

}  // namespace likely::likelihood
