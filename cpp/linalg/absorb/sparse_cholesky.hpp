// A sparse symmetric matrix, and its factorisation L D L' in an order that keeps L sparse.
#pragma once

#include <cstdint>
#include <span>

#include "base/simd.hpp"
#include "linalg/matrix.hpp"

namespace likely {

// Four right-hand sides at a time, one a row, cost little more than one.
using Quad = Eigen::Array4d;
template <int Count>
using Sides = Eigen::Array<double, Count, Eigen::Dynamic>;
using Quads = Sides<4>;

struct Triplet {
  std::int32_t row, column;
  double value;
};

// Both triangles, by column.
struct SparseSymmetric {
  SparseSymmetric() = default;
  // Each triplet stands for its mirror image too, and repeated ones add.
  SparseSymmetric(const Vector& diagonal, std::span<const Triplet> off_diagonal);

  // New values for the same triplets.
  void refill(const Vector& diagonal, std::span<const Triplet> off_diagonal);

  Index size() const { return std::ssize(starts) - 1; }
  Index triplets() const { return source_starts_.empty() ? 0 : source_starts_.back() / 2; }
  double diagonal(Index j) const { return values[starts[j]]; }
  Quads times(const Quads& x) const;
  Matrix dense() const;

  std::vector<std::int32_t> starts, rows;  // a column starts with its diagonal entry
  std::vector<double> values;

 private:
  // Column by column, the entry that each triplet or its mirror image adds to, and that triplet.
  Buffer<std::pair<std::int32_t, std::int32_t>> sources_;
  std::vector<std::int32_t> source_starts_;
};

class SparseCholesky {
 public:
  // Orders by approximate minimum degree (Amestoy, Davis and Duff 1996) and counts the entries.
  explicit SparseCholesky(const SparseSymmetric& pattern);

  // Passes over the `held` columns, and those with a pivot at or below their floor, which it
  // returns. The matrix must have the same pattern.
  std::vector<Index> factor(const SparseSymmetric& a, const Flags& held, const Vector& floors);
  // Columns that were passed over get zeros.
  Quads solve(const Quads& b) const;

  double operations = 0;  // of `factor`; infinite if L would not fit in memory

 private:
  void list_entries(const SparseSymmetric& pattern);

  std::vector<std::int32_t> order_, places_, parents_;
  std::vector<std::int32_t> rows_, columns_;  // of the entries of L, by column and by row
  std::vector<Index> starts_, row_ends_;
  std::vector<double> values_, inverses_;
};

}  // namespace likely
