#include "glm/solver/rank.hpp"

#include <algorithm>
#include <map>

#include "glm/solver/absorbed.hpp"
#include "linalg/rank.hpp"

namespace likely::glm {
namespace {

// The first coefficients of the predictors, by the columns that they have. Predictors have the
// same columns, or share none but the intercept, so that one basis serves them all.
std::map<Flags, std::vector<Index>> designs(const Coordinates& coordinates) {
  std::map<Flags, std::vector<Index>> firsts;
  for (Index j = 0; j < coordinates.dense(); j += coordinates.columns) {
    const auto own = coordinates.active.begin() + j;
    Flags wanted(own, own + coordinates.columns);
    for (Index c = 0; c < std::ssize(coordinates.penalised); ++c)
      wanted[c] &= !coordinates.penalised[c];
    firsts[wanted].push_back(j);
  }
  return firsts;
}

Matrix gram_of(const Matrix& information, const std::vector<Index>& firsts, Index p) {
  Matrix gram = information.block(firsts[0], firsts[0], p, p);
  for (const Index j : std::span(firsts).subspan(1)) gram += information.block(j, j, p, p);
  return gram;
}

void evaluate_anew(Objective& objective, Point& point, Centred coef) {
  const Request& last = objective.passes.request;
  objective.coordinates.magnitudes.resize(0);
  point = last.predictor == Predictor::response
              ? objective.at_response(last.coef[0], last.coef[1])
              : objective.at(objective.coordinates.in_basis(std::move(coef)), point.weighting);
}

void drop(Objective& objective, Index coefficient, Vector direction) {
  Coordinates& own = objective.coordinates;
  const Vector sizes =
      direction.cwiseAbs().cwiseProduct(own.raw_magnitudes.replicate(own.predictors, 1));
  direction = (sizes.array() < 1e-9 * sizes.maxCoeff()).select(0.0, direction);
  direction[coefficient] = 1;
  own.active[coefficient] = false;
  own.dropped.push_back(coefficient);
  own.null_space.conservativeResize(own.dense(), own.null_space.cols() + 1);
  own.null_space.rightCols(1) = direction;
  objective.constraints.relax(direction);
}

}  // namespace

Matrix Constraints::in_basis(const Coordinates& coordinates) const {
  Matrix columns = Matrix::Zero(std::ssize(coordinates.active), rows.rows());
  for (Index r = 0; r < rows.rows(); ++r) {
    columns.col(r).head(rows.cols()) = rows.row(r);
    for (Index j = 0; j < rows.cols(); j += coordinates.columns)
      functional_from_centred(coordinates.basis, &columns(j, r));
  }
  return columns;
}

void Constraints::relax(const Vector& direction) {
  Index best = -1;
  double largest = 1e-8;
  Vector reach(rows.rows());
  for (Index r = 0; r < rows.rows(); ++r) {
    reach[r] = rows.row(r).dot(direction);
    const double share = std::abs(reach[r]) / rows.row(r).cwiseAbs().dot(direction.cwiseAbs());
    if (share > largest) std::tie(best, largest) = std::pair(r, share);
  }
  if (best < 0) return;
  for (Index r = 0; r < rows.rows(); ++r) {
    if (r == best) continue;
    rows.row(r) -= reach[r] / reach[best] * rows.row(best);
    targets[r] -= reach[r] / reach[best] * targets[best];
  }
  rows.row(best).setZero();
  targets[best] = 0;
}

bool recondition(Objective& objective, Point& point, double share) {
  Coordinates& own = objective.coordinates;
  if (++own.changes > 8) return false;
  Centred coef = own.centred(point.coef);
  bool changed = false;
  for (const auto& [wanted, firsts] : designs(own)) {
    const Matrix gram = gram_of(point.sums.information, firsts, own.columns);
    const Cholesky cholesky(gram, wanted, kWeakPivot);
    Flags chosen(own.columns);
    for (Index j = 0; j < own.columns; ++j) {
      chosen[j] = wanted[j] && gram(j, j) > 0 && cholesky.pivot(j) <= share * gram(j, j);
      changed = changed || chosen[j];
    }
    orthogonalise(own.basis, gram, cholesky, chosen);
  }
  if (changed) evaluate_anew(objective, point, std::move(coef));
  return changed;
}

void settle_rank(Objective& objective, Point& point) {
  Coordinates& own = objective.coordinates;
  const Source& source = objective.passes.source;
  own.ranked = true;
  Centred coef = own.centred(point.coef);
  Request unit{{.weighting = Weighting::unit}, point.family};
  unit.separating = objective.passes.request.separating;
  Matrix whole;
  Vector resolution = source.shape.resolution;
  own.basis.replacements.clear();
  for (const auto& design : designs(own)) {
    const Rank rank = find_rank(source.centre, design.first, source.shape.intercept, resolution,
                                [&](const Basis& basis) {
                                  unit.basis = basis;
                                  ++objective.passes.count;
                                  if (objective.absorbed)
                                    return objective.absorbed->remainders(basis, resolution);
                                  whole = source.evaluate(unit).information;
                                  return gram_of(whole, design.second, own.columns);
                                });
    std::ranges::copy(rank.basis.replacements, std::back_inserter(own.basis.replacements));
    for (const Index first : design.second) {
      for (const auto& [column, combination] : rank.dependent) {
        Vector direction = Vector::Zero(own.dense());
        std::ranges::copy(combination, direction.data() + first);
        drop(objective, first + column, std::move(direction));
      }
    }
  }
  std::ranges::sort(own.basis.replacements, {}, &Basis::Replacement::column);
  if (own.predictors > 1 && unit.separating.size() > 0) {
    // Outcomes that the directions took out of some rows leave further directions free.
    const Cholesky blocks(whole, {own.active.begin(), own.active.begin() + own.dense()}, 1e-10);
    for (Index j = 0; j < own.dense(); ++j) {
      if (!own.active[j] || blocks.kept(j)) continue;
      drop(objective, j, own.centred(blocks.remainder(j, whole.col(j))).values);
    }
  }
  for (Index c = 0; c < own.null_space.cols(); ++c) {
    coef.values.head(own.dense()) -= coef.values[own.dropped[c]] * own.null_space.col(c);
  }
  for (const Index j : own.dropped) coef.values[j] = 0;
  evaluate_anew(objective, point, std::move(coef));
}

}  // namespace likely::glm
