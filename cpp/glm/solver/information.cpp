#include "glm/solver/information.hpp"

#include "glm/solver/rank.hpp"
#include "linalg/rank.hpp"

namespace likely::glm {

std::unique_ptr<Information> factor(Objective& objective, Point& point) {
  const Coordinates& coordinates = objective.coordinates;
  const Request& request = objective.passes.request;
  const bool definite = objective.penalty && objective.penalty->is_convex();
  const bool lenient = definite || request.barrier > 0;
  const bool may_vanish =
      point.family->can_separate() && !objective.separation_ruled_out && request.margin == 0;
  const auto with_tolerance = [&](double tolerance) {
    return std::make_unique<DenseInformation>(
        Cholesky(objective.information(point), coordinates.active, tolerance));
  };
  while (point.valid()) {
    auto found = with_tolerance(lenient ? 1e-15 : kWeakPivot);
    if (found->cholesky.complete()) return found;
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
  Matrix damped = objective.information(point);
  const double weight = std::max(point.sums.fit.expected / objective.summary().rows, 1e-200);
  for (Index j = 0; j < objective.size(); ++j) {
    const double magnitude = coordinates.magnitudes[j % coordinates.columns];
    damped(j, j) += 1e-13 * (damped(j, j) + weight * magnitude * magnitude);
  }
  found->cholesky = Cholesky(std::move(damped), coordinates.active, 0);
  return found;
}

}  // namespace likely::glm
