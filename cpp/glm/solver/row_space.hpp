// Ridge coefficients lie in the span of the rows. With X X' = Z Z', a fit to the square Z gives the
// fit to X (Hastie and Tibshirani 2004), for any family.
#pragma once

#include "glm/solver/path.hpp"

namespace likely::glm {

// Whether that saves work.
bool suits_row_space(const Objective& objective, const PathOptions& options);

// X X' squares the condition. Where that cost no digits that matter the path is `sharp`, and steps
// outside the span could only add rounding. Otherwise it is a start.
struct RowSpacePath : Path {
  bool sharp = false;
};

// The coefficients are of the source's columns. The objective must have made a pass.
RowSpacePath solve_in_row_space(const Objective& objective, const PathOptions& options,
                                const Flags& used);

}  // namespace likely::glm
