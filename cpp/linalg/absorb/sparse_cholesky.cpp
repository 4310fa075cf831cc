#include "linalg/absorb/sparse_cholesky.hpp"

#include <Eigen/OrderingMethods>
#include <algorithm>
#include <numeric>

#include "linalg/codes.hpp"

namespace likely {

SparseSymmetric::SparseSymmetric(const Vector& diagonal, std::span<const Triplet> off_diagonal) {
  const Index size = diagonal.size(), count = 2 * std::ssize(off_diagonal);
  const auto end_of = [&](Index k) {
    return k % 2 ? off_diagonal[k / 2].row : off_diagonal[k / 2].column;
  };
  sources_ = long_buffer<std::pair<std::int32_t, std::int32_t>>(count);
  const auto& ends = source_starts_ = sort_by_level<std::int32_t>(
      count, size, end_of, [&](Index k, Index place) { sources_[place] = {end_of(k ^ 1), k / 2}; });
  std::vector<std::int32_t> latest(size, -1);
  for (Index j = 0; j < size; ++j) {
    if (j % 1024 == 1023) check_interrupt();
    starts.push_back(std::ssize(rows));
    rows.push_back(j);
    for (Index k = ends[j]; k < ends[j + 1]; ++k) {
      const std::int32_t row = sources_[k].first;
      if (latest[row] < starts[j]) {
        latest[row] = std::ssize(rows);
        rows.push_back(row);
      }
      sources_[k].first = latest[row];
    }
  }
  starts.push_back(std::ssize(rows));
  refill(diagonal, off_diagonal);
}

void SparseSymmetric::refill(const Vector& diagonal, std::span<const Triplet> off_diagonal) {
  values.resize(rows.size());
  parallel_indices(size(), 512, [&](Index j) {
    std::fill(values.begin() + starts[j], values.begin() + starts[j + 1], 0.0);
    values[starts[j]] = diagonal[j];
    for (Index k = source_starts_[j]; k < source_starts_[j + 1]; ++k)
      values[sources_[k].first] += off_diagonal[sources_[k].second].value;
  });
}

Quads SparseSymmetric::times(const Quads& x) const {
  Quads out(4, size());
  const Index pieces = std::min<Index>(std::ssize(rows) / 50'000 + 1, 64);
  parallel_for(pieces, [&](Index piece) {
    for (Index j = piece * size() / pieces; j < (piece + 1) * size() / pieces; ++j) {
      Quad total = Quad::Zero();
      for (Index k = starts[j]; k < starts[j + 1]; ++k) total += values[k] * x.col(rows[k]);
      out.col(j) = total;
    }
  });
  return out;
}

Matrix SparseSymmetric::dense() const {
  Matrix out = zeros(size(), size());
  for (Index j = 0; j < size(); ++j) {
    for (Index k = starts[j]; k < starts[j + 1]; ++k) out(rows[k], j) = values[k];
  }
  return out;
}

// Row k of L has an entry wherever the elimination tree leads from the entries of that row of the
// matrix (Liu 1990).
SparseCholesky::SparseCholesky(const SparseSymmetric& pattern)
    : places_(pattern.size()), parents_(pattern.size(), -1), starts_(pattern.size() + 1) {
  constexpr Index kMostEntries = 300'000'000;
  const Index size = pattern.size();
  Eigen::SparseMatrix<float> graph(size, size);
  graph.resizeNonZeros(std::ssize(pattern.rows));
  std::ranges::copy(pattern.starts, graph.outerIndexPtr());
  std::ranges::copy(pattern.rows, graph.innerIndexPtr());
  std::fill_n(graph.valuePtr(), pattern.rows.size(), 1.0f);
  Eigen::AMDOrdering<int>::PermutationType permutation;
  Eigen::AMDOrdering<int>()(graph.selfadjointView<Eigen::Lower>(), permutation);
  order_.assign(permutation.indices().begin(), permutation.indices().end());
  for (Index k = 0; k < size; ++k) places_[order_[k]] = k;

  std::vector<std::int32_t> visited(size, -1);
  for (Index k = 0, entries = 0; k < size && operations < kInfinity; ++k) {
    if (k % 256 == 255) check_interrupt();
    for (Index e = pattern.starts[order_[k]]; e < pattern.starts[order_[k] + 1]; ++e) {
      for (Index j = places_[pattern.rows[e]]; j < k && visited[j] != k; j = parents_[j]) {
        if (parents_[j] < 0) parents_[j] = k;
        visited[j] = k;
        operations += static_cast<double>(++starts_[j + 1]);
        ++entries;
      }
    }
    if (entries > kMostEntries) operations = kInfinity;
  }
  std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
}

// Within a row, each column comes before those that it updates.
void SparseCholesky::list_entries(const SparseSymmetric& pattern) {
  const Index size = pattern.size();
  std::vector<std::int32_t> visited(size, -1), stack(size);
  columns_.reserve(starts_.back());
  for (Index k = 0; k < size; ++k) {
    if (k % 256 == 255) check_interrupt();
    Index top = size;
    for (Index e = pattern.starts[order_[k]]; e < pattern.starts[order_[k] + 1]; ++e) {
      Index j = places_[pattern.rows[e]], length = 0;
      for (; j < k && visited[j] != k; j = parents_[j]) visited[stack[length++] = j] = k;
      while (length > 0) stack[--top] = stack[--length];
    }
    columns_.insert(columns_.end(), stack.begin() + top, stack.end());
    row_ends_.push_back(std::ssize(columns_));
  }
}

// Each row of L comes from a sparse triangular solve with the rows above it.
std::vector<Index> SparseCholesky::factor(const SparseSymmetric& a, const Flags& held,
                                          const Vector& floors) {
  const Index size = a.size();
  if (row_ends_.empty()) list_entries(a);
  rows_.resize(starts_.back());
  values_.resize(starts_.back());
  inverses_.resize(size);
  std::vector<Index> ends = starts_, weak;
  std::vector<double> row(size);
  for (Index k = 0, entry = 0; k < size; ++k) {
    if (k % 64 == 63) check_interrupt();
    const Index own = order_[k];
    for (Index e = a.starts[own]; e < a.starts[own + 1]; ++e) {
      const Index j = places_[a.rows[e]];
      row[j] = j < k ? a.values[e] : 0;
    }
    double pivot = a.diagonal(own);
    for (; entry < row_ends_[k]; ++entry) {
      const Index j = columns_[entry];
      const double value = std::exchange(row[j], 0.0);
      for (Index e = starts_[j]; e < ends[j]; ++e) row[rows_[e]] -= values_[e] * value;
      rows_[ends[j]] = k;
      pivot -= value * (values_[ends[j]++] = value * inverses_[j]);
    }
    const bool kept = !held[own] && pivot > floors[own];
    inverses_[k] = kept ? 1 / pivot : 0;
    if (!kept && !held[own]) weak.push_back(own);
  }
  return weak;
}

Quads SparseCholesky::solve(const Quads& b) const {
  const Index size = b.cols();
  Quads x(4, size), out(4, size);
  for (Index j = 0; j < size; ++j) x.col(j) = b.col(order_[j]);
  for (Index j = 0; j < size; ++j) {
    const Quad own = x.col(j);
    for (Index e = starts_[j]; e < starts_[j + 1]; ++e) x.col(rows_[e]) -= values_[e] * own;
  }
  for (Index j = size - 1; j >= 0; --j) {
    Quad own = inverses_[j] * x.col(j);
    for (Index e = starts_[j]; e < starts_[j + 1]; ++e) own -= values_[e] * x.col(rows_[e]);
    out.col(order_[j]) = x.col(j) = own;
  }
  return out;
}

}  // namespace likely
