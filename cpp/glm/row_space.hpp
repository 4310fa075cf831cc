// Ridge coefficients lie in the span of the rows. With X X' = Z Z', a fit to the square Z gives the
// fit to X (Hastie and Tibshirani 2004), for any family.
#pragma once

#include "glm/penalised.hpp"

namespace likely::glm {

// Whether that saves work, for a path of this many penalties.
bool suits_row_space(const Source& source, Index penalties);

// The coefficients are of the source's columns. X X' squares the condition, so they are a start.
Path solve_in_row_space(const Source& source, const Family& family, const Penalty& penalty,
                        const Flags& used);

}  // namespace likely::glm
