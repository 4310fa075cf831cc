#include "linalg/bordered.hpp"

#include <span>
#include <utility>

#include "base/parallel.hpp"
#include "linalg/cholesky.hpp"

namespace likely {
namespace {

using Rows = std::span<const Index>;

// There may be a million blocks of one or two rows, and these must allocate nothing.
constexpr Index kSmall = 16;

// Inverts in place, and gives the log determinant.
double invert(Eigen::Map<Matrix> a) {
  const Index n = a.rows();
  if (n > kSmall) {
    const Cholesky factor(a, Flags(n, true), 0);
    a = factor.inverse();
    return factor.complete() ? factor.log_determinant() : kNaN;
  }
  double total = 0;
  for (Index k = 0; k < n; ++k) {
    const double pivot = a(k, k);
    total += pivot > 0 ? std::log(pivot) : kNaN;
    a(k, k) = 1;
    a.col(k) /= pivot;
    for (Index j = 0; j < n; ++j) {
      if (j != k) a.col(j) -= std::exchange(a(k, j), 0.0) * a.col(k);
    }
  }
  return total;
}

}  // namespace

BlockPattern::BlockPattern(const std::vector<Index>& labels)
    : members(labels.size()), ranks(labels.size()), columns(labels.size()) {
  std::vector<Index> sizes(labels.size()), first_rows(labels.size()), first_cells(labels.size());
  for (Index i = 0; i < std::ssize(labels); ++i) ranks[i] = sizes[labels[i]]++;
  starts.push_back(0);
  for (Index label = 0; label < std::ssize(labels); ++label) {
    if (sizes[label] == 0) continue;
    first_rows[label] = starts.back();
    first_cells[label] = cells;
    starts.push_back(starts.back() + sizes[label]);
    cells += sizes[label] * sizes[label];
  }
  for (Index i = 0; i < std::ssize(labels); ++i) {
    members[first_rows[labels[i]] + ranks[i]] = i;
    columns[i] = first_cells[labels[i]] + ranks[i] * sizes[labels[i]];
  }
}

Bordered::Bordered(Matrix given, std::shared_ptr<const BlockPattern> pattern)
    : corner(std::move(given)),
      pattern_(std::move(pattern)),
      border_(Matrix::Zero(shared(), std::ssize(pattern_->members))),
      cells_(Vector::Zero(pattern_->cells)) {}

template <class Body>
void Bordered::each_block(Body body) const {
  const std::vector<Index>& starts = pattern_->starts;
  for (Index k = 0; k + 1 < std::ssize(starts); ++k) {
    if (k % 256 == 255) check_interrupt();
    const Rows rows = Rows(pattern_->members).subspan(starts[k], starts[k + 1] - starts[k]);
    body(rows, std::ssize(rows), pattern_->columns[rows[0]]);
  }
}

double Bordered::eliminate() {
  if (cells_.size() == 0) return 0;
  double total = 0;
  Matrix solved = Matrix::Zero(border_.rows(), border_.cols());
  each_block([&](Rows rows, Index n, Index first) {
    const Eigen::Map<Matrix> block(&cells_[first], n, n);
    total += invert(block);
    for (Index j = 0; j < n; ++j) {
      for (Index i = 0; i < n; ++i) solved.col(rows[j]) += block(i, j) * border_.col(rows[i]);
    }
  });
  corner -= product(solved, border_.transpose());
  border_ = std::move(solved);
  return total;
}

Vector Bordered::solve(Vector x, const std::function<Vector(Vector)>& solve_corner) const {
  const Index d = border_.rows(), m = border_.cols();
  const Vector local = x.tail(m);
  for (Index i = 0; i < m; ++i) x.head(d) -= local[i] * border_.col(i);
  x.head(d) = solve_corner(x.head(d));
  each_block([&](Rows rows, Index n, Index first) {
    for (Index j = 0; j < n; ++j) {
      double total = -border_.col(rows[j]).dot(x.head(d));
      for (Index i = 0; i < n; ++i) total += cells_[first + j * n + i] * local[rows[i]];
      x[d + rows[j]] = total;
    }
  });
  return x;
}

Bordered Bordered::inverse(Matrix of_corner) const {
  Bordered out(std::move(of_corner), pattern_);
  if (cells_.size() == 0) return out;
  out.border_ = -product(out.corner, border_);
  each_block([&](Rows rows, Index n, Index first) {
    for (Index j = 0, cell = first; j < n; ++j) {
      for (Index i = 0; i < n; ++i, ++cell)
        out.cells_[cell] = cells_[cell] - border_.col(rows[i]).dot(out.border_.col(rows[j]));
    }
  });
  return out;
}

}  // namespace likely
