// The most likely monotone curve through binomial counts.
#pragma once

#include "base/types.hpp"

namespace likely::likelihood {

// Each view is one column.
struct Doses {
  MatrixView<double> x, hits, trials;
};

struct DoseSurvey {
  bool valid;  // x is finite, and the counts are whole with no more hits than trials
  bool sorted;
};
DoseSurvey survey_doses(const Doses& rows);

// Adds up the rows at each x, passes over those of no trials, and returns how many values remain.
// `rows.x` must rise. The counts of its i-th value are in row order[i], or with no order in row i.
Index tally_doses(const Doses& rows, const Index* order, double* x, double* hits, double* trials);

// Pools adjacent violators. Each level is a ratio of summed counts, so 5 in 10 is exactly a half.
void pool_violators(MatrixView<double> hits, MatrixView<double> trials, bool rising, double* out);

}  // namespace likely::likelihood
