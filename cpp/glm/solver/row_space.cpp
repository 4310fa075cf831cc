#include "glm/solver/row_space.hpp"

#include "base/random.hpp"
#include "linalg/curvature.hpp"

namespace likely::glm {
namespace {

// Takes the mean row from each row that is used, and gives their products with that mean. Otherwise
// the span may hold the intercept, and only the penalty would tell the two apart.
Vector centre_rows(Matrix& products, const Vector& shares) {
  const Vector with_mean = product(products, shares), counted = shares.cwiseSign();
  const Vector halves = with_mean - shares.dot(with_mean) / 2 * counted;
  for (Index j = 0; j < products.cols(); ++j) {
    products.col(j) -= counted[j] * halves + halves[j] * counted;
  }
  return with_mean;
}

bool is_well_conditioned(const Cholesky& factor, const Vector& diagonal) {
  const double floor = 1e-5 * diagonal.maxCoeff();
  for (Index i = 0; i < diagonal.size(); ++i) {
    if (factor.kept(i) && factor.pivot(i) < floor) return false;
  }
  return true;
}

// A random combination of the rows that the factor passed over, less what the others make of them.
// If they are dependent, and not just swamped by a huge column, it vanishes in every column.
Vector probe_of(const Cholesky& factor, const Matrix& root, const Flags& wanted) {
  Random random(root.rows(), 0);
  Vector probe = Vector::Zero(root.rows()), reduced = probe;
  for (Index i = 0; i < probe.size(); ++i) {
    if (!wanted[i] || factor.kept(i)) continue;
    probe[i] = 1 + random.below(1000) / 1000.0;
    reduced += probe[i] * root.row(i).transpose();
  }
  return probe - factor.backward(reduced);
}

}  // namespace

bool suits_row_space(const Objective& objective, const PathOptions& options) {
  const Shape& shape = objective.shape();
  return options.scales.size() == 0 && shape.row_cost > 2 * shape.rows + 100 &&
         static_cast<double>(shape.columns) > 2 * shape.rows &&
         shape.rows <= (options.strengths.size() > 3 ? 5000 : 1500);
}

RowSpacePath solve_in_row_space(const Objective& objective, const PathOptions& options,
                                const Flags& used) {
  const Source& source = objective.passes.source;
  const FamilyPointer& family = objective.passes.request.family;
  const Design& design = source.in_memory()->design;
  const Index n = design.rows, first = design.intercept;
  Matrix products = ByColumn(design, source.centre, used).row_products();
  Flags wanted = used;
  Vector shares = Vector::Zero(n), with_mean = shares;
  if (design.intercept) {
    for (Index i = 0; i < n; ++i) shares[i] = used[i];
    shares /= shares.sum();
    with_mean = centre_rows(products, shares);
    // Centred rows add up to nothing, so the last is no news.
    *std::find(wanted.rbegin(), wanted.rend(), true) = false;
  }
  const Cholesky factor(copy_of(products), wanted, 1e-12);
  const Matrix root = factor.root(products);

  Rows rows = *source.in_memory();
  const Panel panel{{MatrixView<double>{root.data(), n, n, 1, n}}, first};
  rows.design = {n, n + first, design.intercept, {panel}, {}, {}};
  PathOptions close = options;
  close.tolerance /= 10;
  RowSpacePath path{solve_path(MemorySource(rows, std::vector<double>(n + first)), family, close)};
  if (!is_found(path.last.status)) return {};

  const Index k = family->predictors(), count = std::ssize(path.fits);
  Matrix reduced(n + first, k * count);
  for (Index s = 0; s < count; ++s)
    reduced.middleCols(s * k, k) = path.fits[s].coef.values.reshaped(n + first, k);
  WholeDesign whole(design, source.centre, used);
  const auto uncentred = [&](const Vector& dual) -> Vector { return dual - dual.sum() * shares; };
  Matrix duals(n, reduced.cols());
  for (Index c = 0; c < duals.cols(); ++c) {
    duals.col(c) = uncentred(factor.backward(reduced.col(c).tail(n)));
    if (design.intercept) reduced(0, c) -= with_mean.dot(duals.col(c));
  }
  Matrix coef = whole.transposed(duals);
  coef.topRows(first) = reduced.topRows(first);
  for (Index s = 0; s < count; ++s) path.fits[s].coef = {coef.middleCols(s * k, k).reshaped()};

  path.sharp = is_well_conditioned(factor, products.diagonal());
  if (path.sharp && !factor.complete()) {
    const Vector probe = uncentred(probe_of(factor, root, wanted));
    const Vector left = whole.transposed(probe).col(0).cwiseAbs();
    path.sharp =
        (left.array() <= 1e-9 * probe.norm() * objective.coordinates.magnitudes.array()).all();
  }
  return path;
}

}  // namespace likely::glm
