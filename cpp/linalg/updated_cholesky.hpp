// A Cholesky factor whose matrix gains and loses columns, each at the cost of one solve.
#pragma once

#include "linalg/matrix.hpp"

namespace likely {

class UpdatedCholesky {
 public:
  // A pivot is at least this share of its diagonal entry. A singular system then gives a long step
  // along its flat direction.
  static constexpr double kLeastPivot = 1e-11;

  void reset(const Matrix& a);
  // Each new column comes with its entries in the present places, then in the new ones.
  void append(Matrix columns);
  // The place stays, and solves give zero there, unless it is among the last.
  void remove(Index place);
  Vector solve(Vector b) const;

  Index size() const { return std::ssize(live_); }

 private:
  void reserve(Index size);

  Matrix lower_;
  Flags live_;
};

}  // namespace likely
