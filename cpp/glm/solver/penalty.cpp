#include <algorithm>

#include "glm/solver/objective.hpp"

namespace likely::glm {

void ElasticNet::apply(Objective&, Point& point) {
  const auto x = point.coef.head(l1.size());
  point.penalty = l1.dot(x.cwiseAbs()) + l2.dot(x.cwiseAbs2()) / 2;
  point.gradient.head(l1.size()) -= l1.cwiseProduct(x.cwiseSign()) + l2.cwiseProduct(x);
}

void PilotRidge::apply(Objective& objective, Point& point) {
  const Coordinates& coordinates = objective.coordinates;
  const Index size = objective.size();
  if (weights.size() == 0) {
    // As much as one row at each column's extreme would tell, or for counts a unit prior.
    const Summary& summary = objective.summary();
    double weight = point.sums.fit.expected;
    if (point.family->can_separate()) weight = std::clamp(summary.weight, weight, 20 * weight);
    weights = coordinates.magnitudes.cwiseAbs2().replicate(coordinates.predictors, 1);
    weights = (weights.array() > 0).select(weight / summary.rows * weights, 1.0);
    for (Index j = 0; objective.shape().intercept && j < size; j += coordinates.columns) {
      weights[j] = 0;
    }
  }
  point.penalty = weights.dot(point.coef.head(size).cwiseAbs2()) / 2;
  point.gradient.head(size) -= weights.cwiseProduct(point.coef.head(size));
}

void Firth::apply(Objective& objective, Point& point) {
  const Flags& active = objective.coordinates.active;
  const Cholesky root(point.sums.information, {active.begin(), active.begin() + objective.size()},
                      1e-14);
  if (!root.complete()) point.value = kInfinity;
  point.penalty = point.family->canonical() ? -root.log_determinant() / 2 : kNaN;
  Request second = objective.passes.request.score_only();
  second.adjust = true;
  second.inverse = root.inverse();
  point.gradient.head(objective.size()) += objective.passes.source.evaluate(second).score;
}

}  // namespace likely::glm
