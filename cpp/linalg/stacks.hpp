// Each row of a "stack" holds one level's small matrix by rows, so that arithmetic runs down all
// the levels.
#pragma once

#include "base/parallel.hpp"
#include "linalg/matrix.hpp"

namespace likely::stacks {

Matrix unset(Index rows, Index cols);

// The levels that a thread takes at a time, with this many values each.
inline Index run_of(Index cols) { return 8192 / std::clamp<Index>(cols, 1, 4); }

// Calls body(first, count) for runs of the levels.
void each_run(Index levels, Index cols, auto body) {
  const Index run = run_of(cols);
  parallel_for(ceil_div(levels, run),
               [&](Index piece) { body(piece * run, std::min(run, levels - piece * run)); });
}

// Adds up what those calls give.
auto sum_runs(Index levels, Index cols, auto body) {
  const Index run = run_of(cols), pieces = std::max<Index>(ceil_div(levels, run), 1);
  return ordered_sum(pieces, workers_for(pieces), [&](Index piece, int) {
    return body(piece * run, std::min(run, levels - piece * run));
  });
}

// Calls fill(rows of the new stack, a function that gives the same rows of another's column).
Matrix make_stack(Index rows, Index cols, auto fill) {
  Matrix out = unset(rows, cols);
  each_run(rows, cols, [&](Index first, Index count) {
    fill(out.middleRows(first, count),
         [=](const auto& other, Index j) { return other.col(j).segment(first, count); });
  });
  return out;
}

Matrix transposed(const Matrix& stack, Index rows);
// The first has square matrices of this size.
Matrix times(const Matrix& left, const Matrix& right, Index size);
// rows * small', for a row of a few values a level. A general product would first copy them.
Matrix combined(const Eigen::Ref<const Matrix>& rows, const Matrix& small);
Matrix repeated(const Matrix& one, Index count);
// left times each matrix times right'.
Matrix between(const Matrix& left, const Matrix& stack, const Matrix& right);
// Replaces each matrix by K, with K K' its inverse, by Gram and Schmidt's process under it. An
// effect that no row informs is held. Gives the sum of the log determinants, or NaN if one of the
// matrices is indefinite.
double invert_roots(Matrix& blocks, Index q);

}  // namespace likely::stacks
