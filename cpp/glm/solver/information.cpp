#include "glm/solver/information.hpp"

#include "glm/solver/absorbed.hpp"
#include "glm/solver/rank.hpp"
#include "linalg/rank.hpp"

namespace likely::glm {
namespace {

// Curvature across the constraints changes no step that keeps them, and need not be positive.
void stiffen(Matrix& information, const Matrix& constraints) {
  for (const auto& whole : constraints.colwise()) {
    const Vector row = whole.head(information.rows());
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
    for (Index j = column; j < own.dense(); j += own.columns)
      resolved[j] = resolved[j] && cholesky.pivot(j) > floor;
  }
  return resolved;
}

// At a point that is not valid.
struct NoInformation final : Information {
  Vector solve(Vector gradient) const override { return gradient.setConstant(kNaN); }
  Matrix inverse() const override { return {}; }
  double log_determinant() const override { return kNaN; }
};

}  // namespace

std::unique_ptr<DenseInformation> factor_among(const Objective& objective, const Point& point,
                                               const Flags& wanted, double tolerance, bool damped) {
  const Coordinates& coordinates = objective.coordinates;
  Matrix matrix = objective.information(point);
  stiffen(matrix, objective.constraints.in_basis(coordinates));
  // Damping leaves a long step along the flat directions, which the line search cuts to size.
  const double weight = std::max(point.sums.fit.expected / objective.passes.summary->rows, 1e-200);
  for (Index j = 0; damped && j < coordinates.dense(); ++j) {
    const double magnitude = coordinates.magnitudes[j % coordinates.columns];
    matrix(j, j) += 1e-13 * (matrix(j, j) + weight * magnitude * magnitude);
  }
  if (coordinates.effects == 0) {
    return std::make_unique<DenseInformation>(Cholesky(std::move(matrix), wanted, tolerance));
  }
  if (objective.absorbed && objective.absorbed->by_rows) {
    return objective.absorbed->factor(point, std::move(matrix), wanted, tolerance);
  }
  auto elimination = std::make_shared<Elimination>(objective, point.sums, matrix);
  Flags rest(wanted.begin(), wanted.begin() + coordinates.dense());
  rest.insert(rest.end(), wanted.begin() + coordinates.size(), wanted.end());
  const Index others = matrix.rows() - std::ssize(rest);
  rest.insert(rest.end(), wanted.begin() + coordinates.size() - others,
              wanted.begin() + coordinates.size());
  return std::make_unique<EliminatedInformation>(Cholesky(std::move(matrix), rest, tolerance),
                                                 std::move(elimination));
}

std::unique_ptr<Information> factor(Objective& objective, Point& point) {
  const Coordinates& coordinates = objective.coordinates;
  const Request& request = objective.passes.request;
  const bool convex = objective.penalty && objective.penalty->is_convex();
  const auto is_lenient = [&] { return request.barrier > 0 || (convex && coordinates.ranked); };
  const bool may_vanish =
      point.family->can_separate() && !objective.separation_ruled_out && request.margin == 0;
  while (point.valid()) {
    if (objective.absorbed) objective.absorbed->prepare(point);
    if (!point.valid()) break;
    auto found =
        factor_among(objective, point, coordinates.active, is_lenient() ? 1e-15 : kWeakPivot);
    // With no columns, only the determinant shows that a level's curvature is negative.
    if (found->cholesky.complete() &&
        !(coordinates.effects > 0 && std::isnan(found->log_determinant()))) {
      const Flags resolved = above_rounding(found->cholesky, objective, point);
      if (resolved == coordinates.active) return found;
      found = factor_among(objective, point, resolved, 0);
      found->degenerate = true;
      return found;
    }
    if (point.weighting == Weighting::observed && !point.family->canonical() &&
        (coordinates.ranked || !convex)) {
      point = objective.at(point.coef, Weighting::expected);
    } else if (!coordinates.ranked) {
      settle_rank(objective, point);
    } else if (is_lenient() || may_vanish || !recondition(objective, point, kWeakPivot)) {
      break;
    }
  }
  if (objective.absorbed && !point.valid()) return std::make_unique<NoInformation>();
  auto found = factor_among(objective, point, coordinates.active, 1e-14);
  const bool complete = found->cholesky.complete();
  if (!complete) found = factor_among(objective, point, coordinates.active, 0, true);
  found->degenerate |= !complete || (may_vanish && !is_lenient());
  return found;
}

}  // namespace likely::glm
