// A Cholesky factorisation in the given order of columns, which passes over those that add nothing
// to the earlier ones. Keeping the order makes the later of two dependent columns the one to go.
#pragma once

#include "linalg/matrix.hpp"

namespace likely {

class Cholesky {
 public:
  Cholesky() = default;

  // Factors the `wanted` rows and columns of `a`, less those whose pivot is at most `tolerance`
  // times their diagonal entry.
  Cholesky(Matrix a, const Flags& wanted, double tolerance);

  bool kept(Index j) const { return kept_[j]; }
  // Whether every wanted column was kept.
  bool complete() const { return complete_; }
  // The squared length of the part of column j that earlier kept columns do not explain.
  double pivot(Index j) const { return pivots_[j]; }
  double log_determinant() const;
  // Only its lower triangle has meaning.
  const Matrix& lower() const { return lower_; }

  // Entries of columns that were not kept are zero in these two.
  Vector solve(Vector b) const;
  Matrix inverse() const;

  // Given the matrix again, a Z whose Z Z' it is. Columns that were not kept are zero.
  Matrix root(const Matrix& a) const;
  // The combination of that Z's rows which gives b.
  Vector backward(Vector b) const;

  // Given column j of the matrix, the combination of it and earlier kept columns that is
  // orthogonal to those columns. It is 1 at j.
  Vector remainder(Index j, Vector column) const;

 private:
  void factor_panel(Index first, Index width, const Vector& floors);

  Matrix lower_;  // a column that was not kept is one of the identity
  Vector pivots_;
  Flags kept_;
  bool complete_ = false;
};

}  // namespace likely
