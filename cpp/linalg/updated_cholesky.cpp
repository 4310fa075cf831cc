#include "linalg/updated_cholesky.hpp"

#include <cmath>

#include "base/arrays.hpp"
#include "linalg/cholesky.hpp"
#include "linalg/triangular.hpp"

namespace likely {
namespace {

constexpr Index kRun = 128;

void copy_lower(const Matrix& from, Matrix& to, Index size) {
  parallel_indices(size, kRun, [&](Index j) {
    to.col(j).segment(j, size - j) = from.col(j).segment(j, size - j);
  });
}

}  // namespace

void UpdatedCholesky::reserve(Index wanted) {
  if (wanted <= lower_.cols()) return;
  Matrix larger(wanted + wanted / 2 + 8, wanted + wanted / 2 + 8);
  copy_lower(lower_, larger, size());
  lower_ = std::move(larger);
}

void UpdatedCholesky::reset(const Matrix& a) {
  const Index count = a.rows();
  live_.clear();
  const Cholesky factor(copy_of(a), Flags(count, true), kLeastPivot);
  if (!factor.complete()) return append(a);
  reserve(count);
  copy_lower(factor.lower(), lower_, count);
  live_.assign(count, true);
}

void UpdatedCholesky::append(Matrix columns) {
  const Index old = size(), count = columns.cols(), total = old + count;
  reserve(total);
  const Vector floors = kLeastPivot * columns.bottomRows(count).diagonal().array() + 1e-300;
  const Index pieces = old * old * count > 200'000 ? std::min<Index>(count, 4) : 1;
  parallel_for(pieces, [&](Index piece) {
    for (Index j = 0; j < old; ++j) {
      const auto below = lower_.col(j).segment(j + 1, old - j - 1);
      for (Index c = count * piece / pieces; c < count * (piece + 1) / pieces; ++c) {
        const double value = columns(j, c) = live_[j] ? columns(j, c) / lower_(j, j) : 0;
        if (value != 0) columns.col(c).segment(j + 1, below.size()) -= value * below;
      }
    }
  });
  for (Index c = 0, place = old; c < count; ++c, ++place) {
    check_interrupt();
    for (Index b = 0; b < c; ++b) {
      const Index row = old + b;
      columns(row, c) = (columns(row, c) - columns.col(b).head(row).dot(columns.col(c).head(row))) /
                        columns(row, b);
    }
    columns(place, c) = std::sqrt(
        std::max(columns(place, c) - columns.col(c).head(place).squaredNorm(), floors[c]));
  }
  parallel_indices(total, kRun, [&](Index j) {
    for (Index c = std::max<Index>(j - old, 0); c < count; ++c) lower_(old + c, j) = columns(j, c);
  });
  live_.resize(total, true);
}

// What the column explained of the later ones goes back to them, by Givens's rotations.
void UpdatedCholesky::remove(Index place) {
  double* __restrict rest = lower_.col(place).data();
  for (Index j = place + 1; j < size(); ++j) {
    if (!live_[j] || rest[j] == 0) continue;
    double* __restrict column = lower_.col(j).data();
    const double length = std::sqrt(column[j] * column[j] + rest[j] * rest[j]),
                 c = column[j] / length, s = rest[j] / length;
    for (Index i = j, end = size(); i < end; ++i) {
      const double own = column[i];
      column[i] = c * own + s * rest[i];
      rest[i] = c * rest[i] - s * own;
    }
  }
  live_[place] = false;
  while (!live_.empty() && !live_.back()) live_.pop_back();
}

Vector UpdatedCholesky::solve(Vector b) const {
  solve_lower(lower_, live_, size(), b.data());
  solve_transposed(lower_, live_, size(), b.data());
  return b;
}

}  // namespace likely
