#include "glm/solver/information.hpp"

#include "glm/solver/rank.hpp"
#include "linalg/rank.hpp"

namespace likely::glm {
namespace {

// Curvature across the constraints changes no step that keeps them, and need not be positive.
void stiffen(Matrix& information, const Matrix& constraints) {
  for (const auto& row : constraints.colwise()) {
    const Vector shares = row.cwiseAbs2().cwiseQuotient(information.diagonal().cwiseAbs());
    const double softness = (row.array() != 0).select(shares, 0.0).sum();
    for (Index j = 0; j < row.size(); ++j) {
      if (row[j] != 0 && softness > 0) information.col(j) += 100 * row[j] / softness * row;
    }
  }
}

// Once the rows that tell a column from the others have lost their weight, all that is left of it
// is the rounding of its values, which a step must not follow.
Flags above_rounding(const Cholesky& cholesky, const Objective& objective, const Point& point) {
  const Coordinates& own = objective.coordinates;
  Flags resolved = own.active;
  if (!point.family->can_separate()) return resolved;
  for (const auto& [column, combination] : own.basis.replacements) {
    const double terms =
        Vector::Map(combination.data(), own.columns).cwiseAbs().dot(own.raw_magnitudes);
    const double floor = point.sums.fit.expected * std::pow(4 * kEpsilon * terms, 2);
    for (Index j = column; j < own.size(); j += own.columns)
      resolved[j] = resolved[j] && cholesky.pivot(j) > floor;
  }
  return resolved;
}

}  // namespace

std::unique_ptr<Information> factor(Objective& objective, Point& point) {
  const Coordinates& coordinates = objective.coordinates;
  const Request& request = objective.passes.request;
  const bool definite = objective.penalty && objective.penalty->is_convex();
  const bool lenient = definite || request.barrier > 0;
  const bool may_vanish =
      point.family->can_separate() && !objective.separation_ruled_out && request.margin == 0;
  const auto information = [&] {
    Matrix matrix = objective.information(point);
    stiffen(matrix, objective.constraints.in_basis(coordinates));
    return matrix;
  };
  const auto with_tolerance = [&](double tolerance) {
    return std::make_unique<DenseInformation>(
        Cholesky(information(), coordinates.active, tolerance));
  };
  while (point.valid()) {
    auto found = with_tolerance(lenient ? 1e-15 : kWeakPivot);
    if (found->cholesky.complete()) {
      const Flags resolved = above_rounding(found->cholesky, objective, point);
      if (resolved == coordinates.active) return found;
      found->cholesky = Cholesky(information(), resolved, 0);
      found->degenerate = true;
      return found;
    }
    if (point.weighting == Weighting::observed && !point.family->canonical()) {
      point = objective.at(point.coef, Weighting::expected);
    } else if (!coordinates.ranked && !definite) {
      settle_rank(objective, point);
    } else if (lenient || may_vanish || !recondition(objective, point, kWeakPivot)) {
      break;
    }
  }
  auto found = with_tolerance(1e-14);
  found->degenerate = !found->cholesky.complete() || (may_vanish && !lenient);
  if (found->cholesky.complete()) return found;
  // Damping leaves a long step along the flat directions, which the line search cuts to size.
  Matrix damped = information();
  const double weight = std::max(point.sums.fit.expected / objective.summary().rows, 1e-200);
  for (Index j = 0; j < objective.size(); ++j) {
    const double magnitude = coordinates.magnitudes[j % coordinates.columns];
    damped(j, j) += 1e-13 * (damped(j, j) + weight * magnitude * magnitude);
  }
  found->cholesky = Cholesky(std::move(damped), coordinates.active, 0);
  return found;
}

}  // namespace likely::glm
