// Many fits of one model, each on its own thread. A fit whose rows the solver refuses has failed.
#pragma once

#include "glm/pass/partition.hpp"
#include "glm/solver/fit.hpp"

namespace likely::glm {

// One fit to each part of the rows.
std::vector<Solution> solve_parts(const Rows& rows, const Partition& partition,
                                  const Family& family, const Options& options);

// One fit for each column of `frequencies`, which replaces those of the rows.
std::vector<Solution> solve_resamples(const Rows& rows, const std::vector<double>& centre,
                                      MatrixView<double> frequencies, const Family& family,
                                      const Options& options);

}  // namespace likely::glm
