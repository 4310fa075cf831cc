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

// Tells when rounding keeps the steps from shrinking any further.
class Stalls {
 public:
  explicit Stalls(double value) : last_value_(value) {}

  bool after(double value, double decrement, double length) {
    // Next to an end of the domain, tiny steps may still be gaining all that they promise.
    const double fall = std::exchange(last_value_, value) - value;
    const bool gaining = last_ > 0 && fall > std::max(last_ / 2, 1e-9 * std::abs(value));
    count_ = length < kTinyStep && decrement > last_ / 2 && !gaining ? count_ + 1 : 0;
    // With ill-conditioned information the steps of rounding are longer, and come and go.
    erratic_ += length < 1e-3 && decrement < 1e-13 * std::abs(value) && decrement > least_ / 2;
    least_ = std::min(least_, last_ = decrement);
    return count_ >= 3 || erratic_ >= 20;
  }

  // The point is being evaluated anew, for the last time if it is `final`.
  void restart(bool final) {
    count_ = final ? 3 : 0;
    last_ = final ? -kInfinity : kInfinity;
  }

 private:
  double last_value_, last_ = kInfinity, least_ = kInfinity;
  int count_ = 0, erratic_ = 0;
};

// Steps to a finite maximum shrink. Those of separated rows keep their length while they gain less
// and less, and a maximum is certain once they are short (Stiemke's lemma).
class Drifts {
 public:
  // For each step from fresh information.
  bool after(const Newton& newton, double length, bool full_step) {
    const double last = std::exchange(last_length_, length);
    count_ = length > 0.01 && length > last / 2 && full_step ? count_ + 1 : 0;
    const Survey& survey = newton.objective.surveyed->survey;
    const double small =
        std::max(1e-3 * newton.point.sums.fit.deviance, 1e-2 * survey.weight / survey.rows);
    // A fading barrier also gives a few long steps that gain little.
    const int patience = newton.objective.request.barrier > 0 ? 10 : 3;
    return (count_ >= patience && newton.decrement < small) ||
           (length > 0.01 && newton.decrement < 1e-8 * small);
  }

 private:
  double last_length_ = kInfinity;
  int count_ = 0;
};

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
  const Family& family = objective.family();
  const bool follows = objective.rough && family.predictors() == 1 && !family.power_link();
  steering.total = follows ? point.sums.fit.expected : 0;
  // Older gradients help only where the information is not the objective's own curvature.
  const bool exact =
      !objective.firth && (point.weighting == Weighting::observed || family.canonical());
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
  const Costs costs(objective.source.shape, objective.family().predictors());
  const double cost = costs.forming + costs.factoring;
  // To miss by a little would mean forming dear information twice.
  const double aim = goal.covariance && cost > 4 ? goal.length / 2 : goal.length;
  const double tolerance = aim > 0 ? aim : length * std::sqrt(goal.decrement / decrement);
  const double error = length * steering.rate;
  if (error <= tolerance && goal.covariance) return Weighting::expected;
  if (error <= tolerance && objective.rough) return Weighting::none;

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
  double share = objective.longest_share(step);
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
      exits_ += trial == 0;
      share *= objective.share_inside(point, next);
    } else {
      const double slope = share * decrement;
      share *= next.valid() ? std::clamp(slope / (2 * slope - fall), 0.1, 0.5) : 0.1;
      share = std::min(share, 10 / length);
    }
    if (weighting == Weighting::expected) weighting = Weighting::observed;
  }
  return false;
}

double Newton::find_step() {
  // The expected information is for the covariance. The observed one before it steers better.
  const bool keep = last_.weighting == Weighting::observed &&
                    point.weighting == Weighting::expected && !objective.family().canonical();
  if (keep) step = steering.step(point.gradient);
  const int passes = objective.passes;
  if (point.weighting != Weighting::none) refactor();
  if (steering.total > 0) steering.weight = point.sums.fit.expected / steering.total;
  if (!keep || objective.passes > passes) step = steering.step(point.gradient);
  decrement = step.dot(point.gradient);
  return objective.length(step, point, decrement);
}

void Newton::refine_step(double length, const Goal& goal) {
  const bool fresh = point.weighting != Weighting::none;
  if (fresh) {
    steering.rate = objective.firth ? 0.1 : newton_rate(length);
  } else if (last_.decrement > 0) {
    steering.rate = std::sqrt(decrement / last_.decrement);
    if (last_.weighting != Weighting::none && length > 1e-7) {
      steering.rate = 2 * std::max(steering.rate, last_.plain_rate);
    }
  }
  last_ = {point.weighting, decrement, can_bend() ? steering.rate : 0};
  const bool curved =
      point.weighting == Weighting::observed || (fresh && objective.family().canonical());
  if (curved && can_bend() && length <= kLongestBent && length * steering.rate > goal.length) {
    bend_step(length);
  }
}

bool Newton::is_informed(const Goal& goal) const {
  const bool fresh = point.weighting != Weighting::none;
  if (!goal.covariance) return fresh || objective.rough;
  return point.weighting == Weighting::expected || (fresh && objective.family().canonical());
}

Status Newton::run(const Goal& goal) {
  const Family& family = objective.family();
  const bool may_recede = family.can_separate() && !objective.patient && !objective.rough;
  const bool may_leave = family.law != Law::gamma && objective.request.barrier == 0;
  const Status lost = may_recede ? Status::receding : Status::failed;
  Stalls stalls(point.value);
  Drifts drifts;
  last_ = {};
  exits_ = 0;
  for (int steps = 0; steps < kMostSteps; ++steps) {
    const double length = find_step();
    if (std::isnan(length)) return Status::failed;
    const bool fresh = point.weighting != Weighting::none, informed = is_informed(goal);
    const bool arrived = stalls.after(point.value, decrement, length) || length <= goal.length ||
                         decrement <= goal.decrement;
    if (arrived && informed) {
      const bool degenerate = steering.factor.degenerate;
      if (may_recede && (degenerate || length > 0.01)) return Status::receding;
      return degenerate && !family.domain().bounded() ? Status::failed : Status::converged;
    }
    if (may_recede && fresh && drifts.after(*this, length, full_step_)) return Status::receding;
    if (objective.estimate_theta && point.coef[objective.size()] > goal.most_log_theta &&
        step[objective.size()] > 0) {
      return Status::no_theta;
    }

    refine_step(length, goal);
    if (arrived || !advance(length, next_weighting(length, goal))) {
      if (!arrived && fresh && length > kTinyStep) {
        return !may_recede && may_leave && exits_ > 0 ? Status::leaving : lost;
      }
      const bool final = arrived || fresh;
      stalls.restart(final);
      steering.forget();
      point = objective.at(point.coef,
                           final && goal.covariance ? Weighting::expected : Weighting::observed);
    }
    if (may_leave && exits_ >= 4) return Status::leaving;
  }
  return lost;
}

}  // namespace likely::glm
