#include <algorithm>

#include "glm/solver/objective.hpp"
#include "linalg/stacks.hpp"

namespace likely::glm {

void ElasticNet::apply(Objective&, Point& point) {
  if (l1.size() == 0) set(0, 0, Vector::Zero(point.coef.size()));  // none, until it is set
  point.penalty = of(point.coef);
  point.gradient -= l1.cwiseProduct(point.coef.cwiseSign()) + l2.cwiseProduct(point.coef);
}

void QuadraticPenalty::apply(Objective& objective, Point& point) {
  Index first = ridge.size();
  const Vector away = point.coef.head(first) - mean, pull = ridge.cwiseProduct(away);
  point.penalty = away.dot(pull) / 2 + linear.dot(point.coef.head(first));
  point.gradient.head(first) -= pull + linear;
  for (std::size_t f = 0; f < roots.size(); ++f) {
    const Grouping& term = objective.shape().groups[f];
    const Index count = term.levels * term.width();
    if (const Matrix& inverse = roots[f].inverse; inverse.size() > 0) {
      const auto coef = Matrix::Map(&point.coef[first], term.levels, term.width());
      auto gradient = Matrix::Map(&point.gradient[first], term.levels, term.width());
      point.penalty += stacks::sum_runs(term.levels, term.width(), [&](Index from, Index rows) {
        const Matrix spherical = stacks::combined(coef.middleRows(from, rows), inverse);
        gradient.middleRows(from, rows) -= stacks::combined(spherical, inverse.transpose());
        return spherical.squaredNorm() / 2;
      });
    }
    first += count;
  }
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
