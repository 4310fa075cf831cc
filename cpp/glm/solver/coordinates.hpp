// Which coefficients the solver moves, and in which basis.
#pragma once

#include "linalg/basis.hpp"

namespace likely::glm {

// Coefficients of the centred columns, which outlast a change of basis. A plain Vector is in the
// basis. Both run predictor by predictor, then over any effects of grouped terms, and may end
// with the extra parameters.
struct Centred {
  Vector values;
};

struct Coordinates {
  Index dense() const { return columns * predictors; }
  Index size() const { return dense() + effects; }
  Centred centred(Vector coef) const {
    for (Index j = 0; j < dense(); j += columns) to_centred(basis, coef.data() + j);
    return {std::move(coef)};
  }
  Vector in_basis(Centred coef) const {
    for (Index j = 0; j < dense(); j += columns) from_centred(basis, coef.values.data() + j);
    return std::move(coef.values);
  }

  Index columns, predictors;
  Basis basis;
  Flags active;                     // the rest are held
  std::vector<Index> dropped = {};  // coefficients that the rows do not determine
  Matrix null_space = {};           // centred, with a column for each of those
  Vector magnitudes = {};           // of the basis; empty until a pass has found them
  Vector raw_magnitudes = {};       // of the centred columns
  Index effects = 0;
  Flags penalised = {};  // columns that keep their place in the basis, and are never dropped
  bool ranked = false;
  int changes = 0;  // of the basis
};

// Combinations of the centred coefficients, one a row, that are held at the targets.
struct Constraints {
  Matrix rows;
  Vector targets;

  bool empty() const { return rows.size() == 0; }
  // As columns, over all the coordinates.
  Matrix in_basis(const Coordinates& coordinates) const;
  // A direction that changes no predictor meets one of them at no cost.
  void relax(const Vector& direction);
};

}  // namespace likely::glm
