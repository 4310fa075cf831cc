#include "glm/row_space.hpp"

#include "linalg/curvature.hpp"

namespace likely::glm {

bool suits_row_space(const Source& source, Index penalties) {
  const Shape& shape = source.shape;
  return source.in_memory() && shape.row_cost > 2 * shape.rows + 100 &&
         static_cast<double>(shape.columns) > 2 * shape.rows &&
         shape.rows <= (penalties > 3 ? 5000 : 1500);
}

Path solve_in_row_space(const Source& source, const Family& family, const Penalty& penalty,
                        const Flags& used) {
  const Design& design = source.in_memory()->design;
  const Index n = design.rows, p = design.columns, first = design.intercept;
  const Matrix products = ByColumn(design, source.centre, used).row_products();
  const Cholesky factor(copy_of(products), used, 1e-12);
  const Matrix root = factor.root(products);

  Rows rows = *source.in_memory();
  const Panel panel{{MatrixView<double>{root.data(), n, n, 1, n}}, first};
  rows.design = {n, n + first, design.intercept, {panel}, {}, {}};
  Path path = solve_path(MemorySource(rows, std::vector<double>(n + first)), family, penalty);
  if (!path.found()) return path;

  const Matrix reduced = path.coef.reshaped(n + first, Eigen::AutoSize);
  Matrix duals(n, reduced.cols());
  for (Index c = 0; c < duals.cols(); ++c) duals.col(c) = factor.backward(reduced.col(c).tail(n));
  Matrix coef = WholeDesign(design, source.centre, used).transposed(duals);
  coef.topRows(first) = reduced.topRows(first);
  path.coef = coef.reshaped(p * family.predictors(), Eigen::AutoSize);
  return path;
}

}  // namespace likely::glm
