#include "linalg/cholesky.hpp"

#include <algorithm>
#include <cmath>

#include "base/arrays.hpp"
#include "base/simd.hpp"
#include "linalg/triangular.hpp"

namespace likely {
namespace {

constexpr Index kPanel = 48;
// Up to this size Eigen's blocked solves cost more to set up than they save.
constexpr Index kLargestSmall = 160;

// Takes from `to` each of `columns` columns times its first value, with the sums in registers.
template <int Packs = 4>
void subtract_earlier(double* to, const double* from, Index step, Index columns, Index count,
                      Index i = 0) {
  for (; i + Packs * kLanes <= count; i += Packs * kLanes) {
    Pack sums[Packs];
    for (int u = 0; u < Packs; ++u) sums[u] = load(to + i + u * kLanes);
    for (Index k = 0; k < columns; ++k) {
      const double* column = from + k * step;
      for (int u = 0; u < Packs; ++u) sums[u] -= column[0] * load(column + i + u * kLanes);
    }
    for (int u = 0; u < Packs; ++u) store(to + i + u * kLanes, sums[u]);
  }
  if constexpr (Packs > 1) return subtract_earlier<Packs / 2>(to, from, step, columns, count, i);
  for (; i < count; ++i) {
    double sum = to[i];
    for (Index k = 0; k < columns; ++k) sum -= from[k * step] * from[k * step + i];
    to[i] = sum;
  }
}

// The lower part of one pack of columns of the inverse, from `first` on. The columns go side by
// side in the lanes, and need only the trailing part of the factor.
void invert_columns(const Matrix& lower, const Flags& kept, Index first, Matrix& result) {
  const Index size = lower.rows() - first;
  Pack x[kLargestSmall];
  const auto column = [&](Index j) { return &lower(first, first + j); };
  for (Index j = 0; j < size; ++j) {
    x[j] = Pack{};
    if (j < kLanes) x[j][j] = kept[first + j];
  }
  for (Index j = 0; j < size; ++j) {
    const double* own = column(j);
    const Pack value = x[j] *= 1 / own[j];
    for (Index i = j + 1; i < size; ++i) x[i] -= own[i] * value;
  }
  for (Index j = size - 1; j >= 0; --j) {
    const double* own = column(j);
    // The latest value comes last, so that the other sums need not wait for it.
    Pack sums[4] = {x[j]};
    Index i = size - 1;
    for (; i - 4 > j; i -= 4) {
      for (int u = 0; u < 4; ++u) sums[u] -= own[i - u] * x[i - u];
    }
    Pack total = (sums[0] + sums[1]) + (sums[2] + sums[3]);
    for (; i > j; --i) total -= own[i] * x[i];
    x[j] = total * (1 / own[j]);
    for (Index c = 0; c < std::min<Index>(kLanes, size); ++c)
      result(first + j, first + c) = x[j][c];
  }
}

// Calls fill(values, first, count) on runs of a new matrix.
Matrix by_runs(Index rows, Index cols, auto fill) {
  constexpr Index kRun = 1 << 17;
  Matrix out(rows, cols);
  ask_for_large_pages(out.data(), out.size() * sizeof(double));
  parallel_for(ceil_div(out.size(), kRun), [&](Index run) {
    fill(out.data() + run * kRun, run * kRun, std::min(kRun, out.size() - run * kRun));
  });
  return out;
}

}  // namespace

Matrix product(const Matrix& a, const Matrix& b) { return a * b; }

Matrix zeros(Index rows, Index cols) {
  return by_runs(rows, cols, [](double* to, Index, Index count) { std::fill_n(to, count, 0.0); });
}

Matrix copy_of(const Matrix& a) {
  return by_runs(a.rows(), a.cols(), [&](double* to, Index first, Index count) {
    std::copy_n(a.data() + first, count, to);
  });
}

Cholesky::Cholesky(Matrix a, const Flags& wanted, double tolerance)
    : lower_(std::move(a)), pivots_(lower_.rows()), kept_(wanted), complete_(true) {
  const Index size = lower_.rows();
  const Vector floors = tolerance * lower_.diagonal().cwiseAbs();
  for (Index first = 0; first < size; first += kPanel) {
    const Index width = std::min(kPanel, size - first), rest = first + width;
    factor_panel(first, width, floors);
    if (rest == size) break;
    const Index strips = ceil_div(size - rest, kPanel);
    parallel_for(strips, size - rest > 3 * kPanel ? workers_for(strips) : 1, [&](Index strip, int) {
      const Index j = rest + strip * kPanel, columns = std::min(kPanel, size - j);
      lower_.block(j, j, size - j, columns).noalias() -=
          lower_.block(j, first, size - j, width) *
          lower_.block(j, first, columns, width).transpose();
    });
  }
  for (Index j = 0; j < size; ++j) {
    if (kept_[j]) continue;
    lower_.row(j).head(j).setZero();
    lower_(j, j) = 1;
  }
}

void Cholesky::factor_panel(Index first, Index width, const Vector& floors) {
  const Index size = lower_.rows();
  const Index rest = first + width, end = size - rest > 4 * kPanel ? rest : size;
  const auto reduce = [&](Index j, Index from, Index to) {
    subtract_earlier(&lower_(j, j), &lower_(j, first), size, j - first, to - j, from - j);
  };
  const auto scale = [&](Index j, Index from, Index to) {
    auto part = lower_.col(j).segment(from, to - from);
    if (kept_[j]) {
      part *= 1 / std::sqrt(pivots_[j]);
    } else {
      part.setZero();
    }
  };
  for (Index j = first; j < rest; ++j) {
    reduce(j, j, end);
    pivots_[j] = lower_(j, j);
    if (kept_[j] && !(pivots_[j] > floors[j])) kept_[j] = complete_ = false;
    scale(j, j, end);
  }
  // Below the panel's own triangle, rows do not depend on each other.
  constexpr Index kRun = 96;
  parallel_for(ceil_div(size - end, kRun), [&](Index run) {
    const Index from = end + run * kRun, to = std::min(size, from + kRun);
    for (Index j = first; j < rest; ++j) reduce(j, from, to), scale(j, from, to);
  });
}

double Cholesky::log_determinant() const {
  double total = 0;
  for (Index j = 0; j < pivots_.size(); ++j) total += kept_[j] ? std::log(pivots_[j]) : 0.0;
  return total;
}

Vector Cholesky::solve(Vector b) const {
  solve_lower(lower_, kept_, b.size(), b.data());
  return backward(std::move(b));
}

Vector Cholesky::backward(Vector b) const {
  solve_transposed(lower_, kept_, b.size(), b.data());
  return b;
}

Matrix Cholesky::root(const Matrix& a) const {
  Matrix out = lower_.triangularView<Eigen::Lower>();
  for (Index j = 0; j < a.cols(); ++j) {
    if (kept_[j]) continue;
    check_interrupt();
    Vector row = a.col(j);
    if (a(j, j) > 0) solve_lower(lower_, kept_, row.size(), row.data());
    out.row(j) = row;
  }
  return out;
}

Vector Cholesky::remainder(Index j, Vector column) const {
  solve_lower(lower_, kept_, j, column.data());
  solve_transposed(lower_, kept_, j, column.data());
  column = -column;
  column.tail(column.size() - j).setZero();
  column[j] = 1;
  return column;
}

Matrix Cholesky::inverse() const {
  const Index size = lower_.rows();
  Matrix result(size, size);
  if (size <= kLargestSmall) {
    for (Index j = 0; j < size; j += kLanes) invert_columns(lower_, kept_, j, result);
  } else {
    // The lower part of a strip of the inverse needs only the trailing part of the factor.
    parallel_for(ceil_div(size, kPanel), [&](Index strip) {
      const Index j = strip * kPanel, rows = size - j;
      auto block = result.block(j, j, rows, std::min(kPanel, rows));
      block.setZero();
      for (Index k = 0; k < block.cols(); ++k) block(k, k) = kept_[j + k];
      const auto trailing = lower_.bottomRightCorner(rows, rows);
      trailing.triangularView<Eigen::Lower>().solveInPlace(block);
      trailing.transpose().triangularView<Eigen::Upper>().solveInPlace(block);
    });
  }
  parallel_for(ceil_div(size, 2 * kPanel), [&](Index strip) {
    const Index first = 2 * kPanel * strip, end = std::min(size, first + 2 * kPanel);
    for (Index j = 0; j < end; ++j) {
      for (Index i = std::max(first, j + 1); i < end; ++i) result(j, i) = result(i, j);
    }
  });
  return result;
}

}  // namespace likely
