// Minima at an end of the linear predictor's domain, as the limit of those under a fading barrier.
#include <algorithm>

#include "glm/solver/irls.hpp"

namespace likely::glm {
namespace {

// Nearer than this to the boundary, for predictors of size 1, rounding may put a point outside.
constexpr double kLeastSlack = 3e-12;
constexpr double kFade = 1.0 / 30;

}  // namespace

Status Irls::within_domain(const Goal& goal) {
  if (!objective.family().domain().bounded()) return run(goal);
  Centred start = objective.coordinates.centred(point.coef);
  const bool was_on_boundary = touches_boundary(point) && step.move.size() > 0;
  const Status status = was_on_boundary ? Status::leaving : run(goal);
  const bool close = point.valid() && touches_boundary(point);
  if (status >= Status::unusual_extra || !(status == Status::leaving || close)) return status;
  start.values.head(objective.size()) +=
      0.1 * (interior_.values - start.values).head(objective.size());
  const Status found = follow_barrier(start, goal);
  objective.passes.request.barrier = 0;
  return found;
}

// The minima stop short of the boundary if the true one is inside, and otherwise close in on it
// geometrically, which gives the limit by extrapolation.
Status Irls::follow_barrier(const Centred& start, const Goal& goal) {
  const Coordinates& coordinates = objective.coordinates;
  const Summary& summary = objective.summary();
  double& barrier = objective.passes.request.barrier;
  const Point plain = objective.at(coordinates.in_basis(start), Weighting::none);
  const double first = std::max(0.1 * plain.sums.fit.size / summary.weight, 1e-200);
  const double size = objective.passes.request.reach = extent(plain);
  Vector coef = start.values, move = Vector::Zero(coef.size());
  // What a lasso has set to zero stays there.
  const auto restart_ahead = [&](double share, Needs needs) {
    return restart(coordinates.in_basis({(coef.array() == 0).select(coef, coef + share * move)}),
                   needs);
  };
  double room = kInfinity, shrinkage = 0;
  for (int stage = 0; stage < 3 || (stage < 30 && room > 30 * kLeastSlack * size); ++stage) {
    if (stage >= 8 && barrier * summary.weight < 1e-10 * point.sums.fit.size) break;
    barrier = stage == 0 ? first : barrier * kFade;
    if (stage < 2 || !restart_ahead(kFade, Needs::information))
      restart_ahead(0, Needs::information);
    const double precision = stage >= 5 || room < 1e-6 * size ? 1e-8 : 1e-3;
    const Status status = run({0, precision * barrier * summary.weight / summary.rows});
    if (status != Status::converged) return status;
    const Vector reached = coordinates.centred(point.coef).values;
    move = reached - coef;
    coef = reached;
    shrinkage = slack(point) / room;
    room = slack(point);
  }
  barrier = 0;
  if (shrinkage > 0.5 && restart(point.coef)) {
    const Status status = run({goal.length, goal.decrement, goal.needs});
    if (status != Status::leaving) return status;
  }
  const double rest = std::min(shrinkage, 0.5) / (1 - std::min(shrinkage, 0.5));
  for (const double share : {std::clamp(1 - kLeastSlack * size / room, 0.0, 0.999), 0.5, 0.0}) {
    if (restart_ahead(share * rest, Needs::covariance) && slack(point) > kLeastSlack * size / 2)
      break;
  }
  step = {Vector::Zero(coef.size())};
  return point.valid() ? Status::boundary : Status::failed;
}

}  // namespace likely::glm
