// Solves with the leading rows and columns of a lower triangle, in place. Large ones use all
// threads.
#pragma once

#include "linalg/matrix.hpp"

namespace likely {

// Solves L x = b. An entry that is not `kept` becomes zero.
void solve_lower(const Matrix& lower, const Flags& kept, Index size, double* b);
// Solves L' x = b. An entry that is not `kept` stays as it is.
void solve_transposed(const Matrix& lower, const Flags& kept, Index size, double* b);

}  // namespace likely
