// A symmetric matrix whose first rows, the "shared" ones, are dense, and whose other, "local" rows
// fall into blocks that have nothing to do with each other.
#pragma once

#include <functional>
#include <memory>

#include "linalg/matrix.hpp"

namespace likely {

// Which local rows make up each block, and where the blocks' entries are kept.
struct BlockPattern {
  // Rows with the same label, which is below their number, share a block.
  explicit BlockPattern(const std::vector<Index>& labels);

  std::vector<Index> starts, members;  // block by block
  std::vector<Index> ranks, columns;  // by row: its place in its block, and where its column starts
  Index cells = 0;
};

class Bordered {
 public:
  Bordered() = default;
  // Zero but for its corner.
  Bordered(Matrix corner, std::shared_ptr<const BlockPattern> pattern);

  Index shared() const { return corner.rows(); }
  // The entries of any column in the shared rows.
  double* head(Index j) { return j < shared() ? &corner(0, j) : border_.col(j - shared()).data(); }
  // Two local rows must be of one block. An entry of the border is kept once.
  double& operator()(Index i, Index j) {
    if (i < shared()) return head(j)[i];
    if (j < shared()) return head(i)[j];
    return cells_[pattern_->columns[j - shared()] + pattern_->ranks[i - shared()]];
  }

  // Leaves the Schur complement of the blocks in the corner, and gives their log determinant, or
  // NaN if one is not positive definite. The rest is for use after this.
  double eliminate();
  // Given a solver for that complement.
  Vector solve(Vector x, const std::function<Vector(Vector)>& solve_corner) const;
  // The entries of the inverse in this pattern, given the inverse of that complement.
  Bordered inverse(Matrix of_corner) const;

  Matrix corner;

 private:
  // Calls body(its rows, their number, the place of its first cell) for each block.
  template <class Body>
  void each_block(Body body) const;

  std::shared_ptr<const BlockPattern> pattern_;
  // Elimination inverts each block, and multiplies its border by that inverse.
  Matrix border_;
  Vector cells_;
};

}  // namespace likely
