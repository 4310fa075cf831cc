#include "glm/newton.hpp"

#include <algorithm>
#include <utility>

#include "linalg/basis.hpp"

namespace likely::glm {
namespace {

constexpr int kMostSteps = 400;
constexpr std::size_t kRemembered = 12;
// Below this length the deviance cannot tell a step from rounding.
constexpr double kTinyStep = 1e-6;

// The steps that bring an error down to the tolerance, at a fixed rate.
double steps_to(double tolerance, double error, double rate) {
  return std::ceil(std::log(tolerance / error) / std::log(std::clamp(rate, 1e-12, 0.9)));
}

// Longer steps are too far from cubic for their second order to help.
constexpr double kLongestBent = 0.5;

double newton_rate(double error) { return std::min(0.25 * error, 0.5); }

}  // namespace

void Steering::reset(Factor made, const Objective& objective) {
  factor = std::move(made);
  weight = 1;
  const Index count = objective.constraints.rows(), size = std::ssize(objective.active);
  if (count == 0) return;
  rows_.setZero(size, count);
  pulls_.resize(size, count);
  for (Index r = 0; r < count; ++r) {
    rows_.col(r).head(objective.size()) = objective.constraints.row(r);
    for (Index j = 0; j < objective.size(); j += objective.columns()) {
      functional_from_centred(objective.request.basis, &rows_(j, r));
    }
    pulls_.col(r) = factor.cholesky.solve(rows_.col(r));
  }
  schur_ = Cholesky(product(rows_.transpose(), pulls_), Flags(count, true), 1e-13);
}

void Steering::learn(Vector step, Vector fall) {
  const double curvature = step.dot(fall);
  if (!(curvature > 0)) return;
  if (history_.size() == kRemembered) history_.erase(history_.begin());
  history_.push_back({std::move(step), std::move(fall), curvature});
}

Vector Steering::pull(const Vector& shortfall) const {
  return product(pulls_, schur_.solve(shortfall));
}

Vector Steering::correction(const Vector& coef, const Vector& targets) const {
  return pull(targets - product(rows_.transpose(), coef));
}

Vector Steering::step(Vector gradient) const {
  double shares[kRemembered];
  for (Index i = std::ssize(history_) - 1; i >= 0; --i) {
    shares[i] = history_[i].step.dot(gradient) / history_[i].curvature;
    gradient -= shares[i] * history_[i].fall;
  }
  Vector step = factor.cholesky.solve(std::move(gradient));
  step /= weight;
  if (rows_.size() > 0) step -= pull(product(rows_.transpose(), step));
  for (std::size_t i = 0; i < history_.size(); ++i) {
    step += (shares[i] - history_[i].fall.dot(step) / history_[i].curvature) * history_[i].step;
  }
  // Against the large gradient across a constraint, rounding in the old steps grows until they
  // leave it.
  if (rows_.size() > 0 && !history_.empty()) step -= pull(product(rows_.transpose(), step));
  return step;
}

void Newton::refactor() {
  const int passes = objective.passes;
  steering.reset(objective.factor(point), objective);
  // Older gradients help only where the information is not the objective's own curvature.
  const bool exact = !objective.firth &&
                     (point.weighting == Weighting::observed || objective.family().canonical());
  if (exact || objective.passes > passes) steering.forget();
}

bool Newton::can_bend() const {
  return objective.sample && !objective.estimate_theta && !objective.firth &&
         objective.request.barrier == 0;
}

double Newton::fresh_rate(double error) const {
  if (!can_bend() || error > kLongestBent) return newton_rate(error);
  const double sampling = std::sqrt(objective.size() / objective.sample->shape.rows);
  return newton_rate(error) * std::min(error + 2 * sampling, 1.0);
}

// Chebyshev's method, which gains a power of the error over Newton's for no further full pass.
void Newton::bend_step(double length) {
  const Vector correction = steering.step(objective.bend(point, step));
  if (!(objective.length(correction, point, 0) < length / 2)) return;
  step += correction;
  steering.rate = fresh_rate(length);
}

Weighting Newton::next_weighting(double length, const Goal& goal) const {
  const double tolerance =
      goal.length > 0 ? goal.length : length * std::sqrt(goal.decrement / decrement);
  const double error = length * steering.rate;
  if (error <= tolerance && goal.covariance) return Weighting::expected;
  if (error <= tolerance && objective.rough) return Weighting::none;

  // What new information costs, in passes.
  const Shape& shape = objective.source.shape;
  const auto k = static_cast<double>(objective.family().predictors());
  const double factoring = std::pow(static_cast<double>(objective.size()), 3) / 25 / shape.rows;
  const double cost = (k * (k + 1) / 2 * shape.gram_cost + factoring) / (k * shape.row_cost);
  const auto refreshed = [&](double at) {
    const double left = at * fresh_rate(at);
    return cost + 1 + (left > tolerance ? steps_to(tolerance, left, newton_rate(at)) : 0);
  };
  const double stale = std::min(steps_to(tolerance, error, steering.rate),
                                1 + refreshed(std::max(error * steering.rate, 2 * tolerance)));
  const bool refresh =
      error <= tolerance || steering.rate > 0.5 || cost < 1 || refreshed(error) <= stale;
  return refresh ? Weighting::observed : Weighting::none;
}

bool Newton::advance(double length, Weighting weighting) {
  double share = objective.estimate_theta ? std::min(1.0, 2 / std::abs(step[objective.size()])) : 1;
  for (int trial = 0; trial < 60 && share * length > 1e-17; ++trial) {
    Point next = objective.at(point.coef + share * step, weighting);
    // A tilt is a gradient with no function at hand, so the trapezoid rule integrates it.
    double fall = point.value - next.value;
    if (next.valid() && point.tilt.size() > 0) fall += share * step.dot(point.tilt + next.tilt);
    const double noise = share * length < kTinyStep ? 1e-7 * std::abs(point.value) : 0.0;
    const bool rising = next.valid() && length < 1e-3 && step.dot(next.gradient) >= 0;
    if (rising || (next.valid() && fall >= 1e-4 * share * decrement - noise)) {
      steering.learn(share * step, point.gradient - next.gradient);
      full_step_ = trial == 0;
      point = std::move(next);
      return true;
    }
    if (next.outside) {
      // The slack is concave along the step, so its chord is safe.
      exits_ += trial == 0;
      const double here = objective.slack(point);
      share *= std::clamp(0.9 * here / (here - objective.slack(next)), 0.01, 0.9);
    } else {
      const double slope = share * decrement;
      share *= next.valid() ? std::clamp(slope / (2 * slope - fall), 0.1, 0.5) : 0.1;
      share = std::min(share, 10 / length);
    }
    if (weighting == Weighting::expected) weighting = Weighting::observed;
  }
  return false;
}

Status Newton::run(const Goal& goal) {
  const Family& family = objective.family();
  const bool may_recede = family.can_separate() && !objective.patient && !objective.rough;
  const bool may_leave = family.law != Law::gamma && objective.request.barrier == 0;
  // A fading barrier also gives a few long steps that gain little.
  const int patience = objective.request.barrier > 0 ? 10 : 3;
  double last_length = kInfinity, last_decrement = kInfinity, plain_rate = 0;
  double last_value = point.value;
  int drifts = 0, stalls = 0;
  bool was_fresh = false, was_observed = false;
  exits_ = 0;
  for (int steps = 0; steps < kMostSteps; ++steps) {
    const bool fresh = point.weighting != Weighting::none;
    // The expected information is for the covariance. The observed one before it steers better.
    const bool keep_step =
        was_observed && point.weighting == Weighting::expected && !family.canonical();
    if (keep_step) step = steering.step(point.gradient);
    const int passes = objective.passes;
    if (fresh) refactor();
    if (!keep_step || objective.passes > passes) step = steering.step(point.gradient);
    was_observed = point.weighting == Weighting::observed;
    decrement = step.dot(point.gradient);
    const double length = objective.length(step, point, decrement);
    if (std::isnan(length)) return Status::failed;

    // Next to an end of the domain, tiny steps may still be gaining all that they promise.
    const double fall = std::exchange(last_value, point.value) - point.value;
    const bool gaining =
        last_decrement > 0 && fall > std::max(last_decrement / 2, 1e-9 * std::abs(point.value));
    stalls = length < kTinyStep && decrement > last_decrement / 2 && !gaining ? stalls + 1 : 0;
    const bool arrived = length <= goal.length || decrement <= goal.decrement || stalls >= 3;
    const bool informed =
        goal.covariance ? point.weighting == Weighting::expected || (fresh && family.canonical())
                        : fresh || objective.rough;
    if (arrived && informed) {
      if (may_recede && (steering.factor.degenerate || length > 0.01)) return Status::receding;
      return steering.factor.degenerate && !family.domain().bounded() ? Status::failed
                                                                      : Status::converged;
    }
    // Steps to a finite maximum shrink. Those of separated rows keep their length while they gain
    // less and less, and a maximum is certain once they are short (Stiemke's lemma).
    if (fresh) drifts = length > 0.01 && length > last_length / 2 && full_step_ ? drifts + 1 : 0;
    const Survey& survey = objective.surveyed->survey;
    const double small =
        std::max(1e-3 * point.sums.fit.deviance, 1e-2 * survey.weight / survey.rows);
    const bool flat = length > 0.01 && decrement < 1e-8 * small;
    if (may_recede && fresh && ((drifts >= patience && decrement < small) || flat))
      return Status::receding;
    if (objective.estimate_theta && point.coef[objective.size()] > goal.most_log_theta &&
        step[objective.size()] > 0) {
      return Status::no_theta;
    }

    if (steps > 0 && !fresh) {
      steering.rate = std::sqrt(decrement / last_decrement);
      if (was_fresh && length > 1e-7) steering.rate = 2 * std::max(steering.rate, plain_rate);
    }
    if (fresh) steering.rate = objective.firth ? 0.1 : newton_rate(length);
    plain_rate = can_bend() ? steering.rate : 0;
    const bool curved = was_observed || (fresh && family.canonical());
    if (curved && can_bend() && length <= kLongestBent && length * steering.rate > goal.length) {
      bend_step(length);
    }
    if (fresh) last_length = length;
    last_decrement = decrement;
    was_fresh = fresh;
    const Weighting informative = goal.covariance ? Weighting::expected : Weighting::observed;
    if (arrived || !advance(length, next_weighting(length, goal))) {
      if (!arrived && fresh && length > kTinyStep) {
        return may_recede                ? Status::receding
               : exits_ > 0 && may_leave ? Status::leaving
                                         : Status::failed;
      }
      stalls = arrived || fresh ? 3 : 0;
      last_decrement = stalls > 0 ? -kInfinity : kInfinity;
      steering.forget();
      point = objective.at(point.coef, stalls > 0 ? informative : Weighting::observed);
    }
    if (may_leave && exits_ >= 4) return Status::leaving;
  }
  return may_recede ? Status::receding : Status::failed;
}

}  // namespace likely::glm
