#include "glm/proximal.hpp"

#include <algorithm>

namespace likely::glm {
namespace {

// Past this the negative binomial is the Poisson law to ten digits.
constexpr double kMostLogTheta = 25;

}  // namespace

Proximal::Proximal(Objective& objective, Quadratic& model, Point start, double l1_ratio)
    : point(std::move(start)),
      objective_(objective),
      model_(model),
      l1_ratio_(l1_ratio),
      penalised_(Vector::Zero(point.coef.size())),
      inside_(point.coef),
      unit_deviance_(point.sums.fit.deviance / objective.surveyed->survey.weight) {
  model.rebuild(point);
  penalised_.head(objective.size()).setConstant(objective.surveyed->survey.weight);
  if (!objective.source.shape.intercept) return;
  for (Index j = 0; j < objective.size(); j += objective.columns()) penalised_[j] = 0;
}

double Proximal::least_sufficient(double tolerance) {
  const Flags all = objective_.active;
  for (Index j = 0; j < penalised_.size(); ++j) objective_.active[j] = penalised_[j] == 0;
  run(0, tolerance);
  objective_.active = all;
  const Vector pulls = (penalised_.array() > 0).select(answer.slope.cwiseAbs(), 0.0);
  return pulls.maxCoeff() / objective_.surveyed->survey.weight / std::max(l1_ratio_, 1e-3) *
         (1 + 1e-9);
}

bool Proximal::jump(Vector coef) {
  Point next = objective_.at(std::move(coef), model_.weighting());
  if (!next.valid()) return false;
  point = std::move(next);
  model_.rebuild(point);
  fresh_ = true;
  answer = {};
  return true;
}

void Proximal::approach(double strength) {
  const Vector pulls =
      (penalised_.array() > 0 && point.coef.array() == 0).select(point.gradient.cwiseAbs(), 0.0);
  double stage = pulls.maxCoeff() / objective_.surveyed->survey.weight / l1_ratio_;
  if (!(stage > 300 * strength)) return;
  for (double tolerance = 1e-4; (stage /= 5) > 2 * strength && tolerance > 1e-20; tolerance /= 5) {
    run(stage, tolerance);
  }
}

Status Proximal::run(double strength, double tolerance) {
  shrinkage_ = {strength * l1_ratio_ * penalised_, strength * (1 - l1_ratio_) * penalised_};
  if (is_ridge_minimum(tolerance)) {
    answer_with_point();
    return Status::converged;
  }
  if (!objective_.touches_edge(point) && descend(tolerance) && !objective_.touches_edge(point)) {
    return Status::converged;
  }
  return objective_.family().domain().bounded() ? follow_barrier(tolerance) : Status::failed;
}

bool Proximal::descend(double tolerance) {
  const bool linear = objective_.family().linear();
  const bool may_leave = objective_.family().law != Law::gamma && objective_.request.barrier == 0;
  double last_length = kInfinity, allowed = linear ? 1e-2 : 0.1;
  int stalls = exits_ = 0;
  for (int steps = 0; steps < 300 && !(may_leave && exits_ >= 6); ++steps) {
    const Index theta = objective_.size();
    if (objective_.estimate_theta) {
      const Survey& survey = objective_.surveyed->survey;
      const double slope = point.gradient[theta], noise = 1e-13 * (survey.weight + survey.response);
      objective_.active[theta] =
          slope < -noise || (slope > noise && point.coef[theta] < kMostLogTheta);
    }
    // The last penalty's answer lies on the same quadratic, and may be far from the point.
    const bool warm = steps == 0 && answer.coef.size() > 0;
    answer = model_.minimise(point, shrinkage_, warm ? &answer : nullptr, allowed);
    const Vector step = answer.coef - point.coef;
    deviance = point.sums.fit.deviance - step.dot(point.gradient + answer.slope);
    const double length = length_of(step), rate = length / last_length;
    // The whole quadratic is exact for least squares, unless its deviance has cancelled.
    const bool whole = model_.weighting() != Weighting::none;
    if (linear && whole && deviance > 1e-4 * point.sums.fit.deviance) return true;
    const double share = steps > 0 ? std::min(10 * std::max(rate, answer.error), 1.0) : 1.0;
    if (length * share <= tolerance && (answer.error < 1 || length == 0)) return true;
    stalls += length < 1e-6 && rate > 0.9 && fresh_ && answer.error < 1;
    if (stalls == 3) return true;
    last_length = length;
    // The next step need be no more exact than its own model, or than the tolerance asks.
    const double next = length * std::max(answer.error, linear ? 1e-4 : std::min(length, 1.0));
    allowed = std::clamp(
        std::max(linear && answer.error < 1 ? 0 : 3 * next, 0.03 * tolerance / next), 1e-4, 0.1);

    const Shape& shape = objective_.source.shape;
    const bool refresh = rate > 0.2 || length > 1 || shape.gram_cost < shape.row_cost / 2 ||
                         objective_.request.barrier > 0;
    if (advance(step, length, refresh)) continue;
    if (fresh_) return length < 1e-6;
    jump(point.coef);
  }
  return false;
}

// A minimum on the edge of the domain is the limit of those under a fading log barrier.
Status Proximal::follow_barrier(double tolerance) {
  double& barrier = objective_.request.barrier;
  const double size = objective_.request.reach = objective_.extent(point);
  Vector coef = 0.9 * point.coef + 0.1 * inside_;
  int stage = 0;
  for (barrier = 0.01 * unit_deviance_; stage < 14; ++stage, barrier /= 10) {
    jump(coef);
    if (!descend(std::max(tolerance, 1e-8))) break;
    coef = point.coef;
    if (stage >= 8 && objective_.slack(point) < 1e-10 * size) break;
  }
  barrier = 0;
  jump(std::move(coef));
  answer_with_point();
  if (stage < 6) return Status::failed;
  return objective_.touches_edge(point) ? Status::boundary : Status::converged;
}

bool Proximal::advance(const Vector& step, double length, bool refresh) {
  const double before = point.value + 2 * shrinkage_.of(point.coef);
  const double noise = length < 1e-5 ? 1e-9 * std::abs(before) : 0.0;
  double share = objective_.longest_share(step);
  for (bool first = true; share * length > 1e-14; first = false) {
    Point next =
        objective_.at(point.coef + share * step, refresh ? model_.weighting() : Weighting::none);
    exits_ += first && next.outside;
    if (!(next.value + 2 * shrinkage_.of(next.coef) <= before + noise)) {
      share = next.outside ? share * objective_.share_inside(point, next)
                           : std::min(share / 3, 10 / length);
      continue;
    }
    if (refresh) model_.rebuild(next);
    const Family& family = objective_.family();
    if (!refresh || (!family.canonical() && share * length < 0.1 && !family.domain().bounded())) {
      model_.learn(share * step, point.gradient - next.gradient);
    }
    point = std::move(next);
    fresh_ = refresh;
    return true;
  }
  return false;
}

void Proximal::answer_with_point() {
  answer = {point.coef, point.gradient};
  deviance = point.sums.fit.deviance;
}

// No curvature is less than the ridge's, which bounds the error by the slope alone.
bool Proximal::is_ridge_minimum(double tolerance) const {
  if (l1_ratio_ > 0 || objective_.estimate_theta || penalised_.size() == 0) return false;
  const double ridge = shrinkage_.l2.maxCoeff(), weight = point.sums.fit.expected;
  const Vector slope = point.gradient - shrinkage_.l2.cwiseProduct(point.coef);
  const double free = (penalised_.array() > 0).select(0.0, slope).norm();
  const double size = slope.norm() + free * objective_.magnitudes.norm();
  return size / std::sqrt(4 * ridge * weight) + free / weight <
             tolerance * objective_.scale(point) &&
         size / ridge < 100 * tolerance * penalised_.cwiseSign().cwiseProduct(point.coef).norm();
}

// Many small moves of the coefficients may add up to a large one of the predictors.
double Proximal::length_of(const Vector& step) const {
  const double gain = step.dot(point.gradient - answer.slope);
  const double typical = std::sqrt(std::abs(gain) / point.sums.fit.expected);
  return std::max(objective_.length(step, point, gain), typical / objective_.extent(point));
}

}  // namespace likely::glm
