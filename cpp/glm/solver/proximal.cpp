#include "glm/solver/proximal.hpp"

#include <algorithm>

namespace likely::glm {

void Proximal::begin() {
  last_length_ = kInfinity;
  allowed_ = objective_.family().linear() ? 1e-2 : 0.1;
}

Step Proximal::propose(Point& point, const Goal& goal) {
  const Vector& score = point.sums.score;
  const bool first = last_length_ == kInfinity;
  if (first && is_ridge_minimum(point, goal.length)) {
    answer = {point.coef, score};
    return {Vector::Zero(score.size())};
  }
  // The last penalty's answer lies on the same quadratic, and may be far from the point.
  answer = quadratic_.minimise(point, penalty_, first && answer.coef.size() > 0 ? &answer : nullptr,
                               allowed_);
  Step step{answer.coef - point.coef};
  const double gain = step.move.dot(score - answer.slope);
  step.decrement = gain + penalty_.l2.dot(step.move.cwiseAbs2());
  step.deviance_decrease = step.move.dot(score + answer.slope);
  // Many small moves of the coefficients may add up to a large one of the predictors.
  step.length = std::max(length_of(objective_, step.move, point, gain),
                         std::sqrt(std::abs(gain) / point.sums.fit.expected) / extent(point));
  step.settled = answer.error < 1 || step.length == 0;
  const double rate = std::max(step.length / last_length_, answer.error);
  step.remaining = step.settled ? step.length * (first ? 1 : std::min(10 * rate, 1.0)) : kInfinity;
  // The whole quadratic is exact for least squares, unless its deviance has cancelled.
  const bool exact = point.family->linear() && quadratic_.weighting() != Weighting::none;
  if (exact && step.deviance_decrease < 0.9999 * point.sums.fit.deviance) step.remaining = 0;
  return step;
}

Weighting Proximal::prepare(const Point& point, Step& step, const Goal& goal) {
  const bool linear = point.family->linear();
  const double rate = step.length / std::exchange(last_length_, step.length);
  // The next step need be no more exact than its own quadratic, or than the goal asks.
  const double next =
      step.length * std::max(answer.error, linear ? 1e-4 : std::min(step.length, 1.0));
  allowed_ = std::clamp(
      std::max(linear && answer.error < 1 ? 0 : 3 * next, 0.03 * goal.length / next), 1e-4, 0.1);
  const Shape& shape = objective_.shape();
  refresh_ = rate > 0.2 || step.length > 1 || shape.gram_cost < shape.row_cost / 2 ||
             objective_.passes.request.barrier > 0;
  return refresh_ ? quadratic_.weighting() : Weighting::none;
}

void Proximal::moved(const Point& from, const Point& to) {
  if (refresh_) quadratic_.rebuild(to);
  const Family& family = *to.family;
  const Vector move = to.coef - from.coef;
  // Along a path the weights mostly shrink together, which no update along the step would learn.
  if (!refresh_ && family.predictors() == 1 && !family.power_link() &&
      move.size() == objective_.size()) {
    quadratic_.rescale(to.sums.fit.expected / from.sums.fit.expected);
  }
  if (!refresh_ || (!family.canonical() && !family.domain().bounded() &&
                    length_of(objective_, move, from, 0) < 0.1)) {
    quadratic_.update(move, from.sums.score - to.sums.score);
  }
  fresh_ = refresh_;
  answer = {};
}

Point Proximal::restart(Vector coef, Needs) {
  Point point = objective_.at(std::move(coef), quadratic_.weighting());
  if (point.valid()) quadratic_.rebuild(point);
  fresh_ = true;
  answer = {};
  return point;
}

// No curvature is less than the ridge's, which bounds the error by the slope alone.
bool Proximal::is_ridge_minimum(const Point& point, double tolerance) const {
  const Vector& l2 = penalty_.l2;
  if (!penalty_.l1.isZero(0) || l2.size() > objective_.size() || l2.isZero(0)) return false;
  const double ridge = (l2.array() > 0).select(l2, kInfinity).minCoeff();
  const double weight = point.sums.fit.expected;
  const double free = (l2.array() > 0).select(0.0, point.gradient).norm();
  const double size = point.gradient.norm() + free * objective_.coordinates.magnitudes.norm();
  return size / std::sqrt(4 * ridge * weight) + free / weight < tolerance * scale(point) &&
         size / ridge < 100 * tolerance * l2.cwiseSign().cwiseProduct(point.coef).norm();
}

}  // namespace likely::glm
