// A lasso path over many dense columns. A run of penalties is fitted to the columns that pull
// hardest, and one read of the design then checks all the others at all those penalties.
#pragma once

#include "glm/solver/path.hpp"

namespace likely::glm {

bool suits_screening(const Objective& objective, const PathOptions& options);

// `start` must be the fit of the free columns. It gives the first fits, and may stop short.
std::vector<PathFit> solve_screened(Objective& objective, const Point& start,
                                    const PathOptions& options, const Vector& scales,
                                    const Flags& used);

}  // namespace likely::glm
