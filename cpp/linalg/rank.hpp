// Which columns of a design depend on earlier ones.
#pragma once

#include <functional>

#include "linalg/basis.hpp"

namespace likely {

// A pivot below this share of its diagonal entry has too few digits to build on.
inline constexpr double kWeakPivot = 1e-8;

struct Rank {
  Basis basis;  // well conditioned, and made of independent columns alone
  // For each dependent column, the combination of it and independent ones that vanishes.
  std::vector<Basis::Replacement> dependent;
};

// Decides among the wanted columns from their remainders as computed row by row, since the Gram
// matrix has lost half the digits. `gram` sums the unweighted Gram matrix in a basis. `resolution`
// is the relative rounding of each column's stored values.
Rank find_rank(const std::vector<double>& centre, Flags wanted, bool intercept,
               const Vector& resolution, const std::function<Matrix(const Basis&)>& gram);

}  // namespace likely
