// Products with X' W X, and elastic-net steps under it, that never form the matrix.
#pragma once

#include <functional>

#include "linalg/by_column.hpp"
#include "linalg/tile.hpp"

namespace likely {

// The W of each row, across its linear predictors: diag(weights) less weights times shares'.
struct RowWeights {
  Matrix weights;  // a column for each predictor
  Matrix shares;   // likewise, or empty

  // Multiplies by W the moves of the predictors of the rows from `first` on.
  void apply(Eigen::Ref<Matrix> moves, Index first) const;
  Vector diagonal(Index predictor) const;
};

// Coefficients run predictor by predictor, each with its intercept first if there is one.
struct ElasticProblem {
  Vector start, gradient, l1, l2;
  bool intercept;
  double allowed;  // the share of the first slope that may be left
  double budget;   // of products with X' W X
};

struct ElasticStep {
  Vector x;
  Vector slope;  // of the quadratic alone, downhill
  double error;  // the share of the first slope that is left
  double work;   // in products
};

// All the columns of a design, read where they lie.
class WholeDesign {
 public:
  // Rows that are not `used` count as zero, whatever they hold.
  WholeDesign(const Design& design, const std::vector<double>& centre, const Flags& used);

  // X' r, for each column of r.
  Matrix transposed(const Matrix& r);
  // By conjugate gradients. The problem has no absolute values.
  ElasticStep minimise(const RowWeights& rows, const ElasticProblem& problem);

 private:
  using Body = std::function<void(const Tile&, RowRange, Matrix&)>;
  // Adds up what the body makes of each tile, in `count` columns by slot, and orders it by column.
  // The last of them may be `squares`.
  Matrix sum(const Layout& layout, Index count, const Body& body, bool squares = false);
  Vector times(const RowWeights& rows, const Vector& v);

  const Flags& used_;
  Basis basis_;
  Layout layout_;
  Matrix moments_;  // weighted means of the columns and of their squares, under the first weights
};

// The same for some fetched columns, by coordinate descent and conjugate gradients in turn.
ElasticStep minimise_by_column(const ByColumn& design, std::span<const Index> columns,
                               const RowWeights& rows, const ElasticProblem& problem);

}  // namespace likely
