// The centred columns of a design one at a time, for work on a few among very many.
#pragma once

#include <span>

#include "linalg/design.hpp"
#include "linalg/matrix.hpp"

namespace likely {

// Compressed rows or columns.
struct Compressed {
  std::vector<std::int64_t> starts{0};
  std::vector<std::int32_t> places;
  std::vector<double> values;

  // The same matrix the other way, where it has this many lines. Repeated entries are added up.
  Compressed transposed(Index lines) const;
};

struct ColumnView {
  const double* values;
  const std::int32_t* rows;  // null for a dense column
  Index count;

  double dot(const double* r) const;
  // r += factor x, or with weights r += factor w x.
  void add_to(double* r, double factor, const double* w = nullptr) const;
  // The weighted sums of the values and of their squares.
  std::pair<double, double> moments(const double* w) const;
};

// Some columns as a design of their own, with what it refers to. It is not to be copied.
struct Subset {
  Design design;
  Compressed rows;
};

class ByColumn {
 public:
  // Rows that are not `used` count as zero, whatever they hold.
  ByColumn(const Design& design, const std::vector<double>& centre, Flags used);

  bool is_dense(Index column) const { return panel_of_[column] != kScattered; }
  // Copies the dense ones among these columns, unless it has before.
  void fetch(std::span<const Index> columns);
  // The column must have been fetched.
  ColumnView operator[](Index column) const;
  // The columns must have been fetched, and the dense ones come first.
  void select(std::span<const Index> columns, Subset& subset) const;

  // The products of the rows with each other, without the intercept.
  Matrix row_products() const;

 private:
  static constexpr Index kScattered = -1, kIntercept = -2;

  // Writes centred values of dense columns to out[row * row_step + position * column_step].
  void gather(std::span<const Index> columns, double* out, Index row_step, Index column_step) const;

  const Design& design_;
  const std::vector<double>& centre_;
  Flags used_;
  std::vector<Index> panel_of_;
  std::vector<const double*> fetched_;
  std::vector<Matrix> copies_;
  Compressed scattered_;
};

}  // namespace likely
