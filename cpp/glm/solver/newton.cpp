#include "glm/solver/newton.hpp"

#include <algorithm>

#include "glm/solver/absorbed.hpp"
#include "linalg/vectors.hpp"

namespace likely::glm {
namespace {

constexpr std::size_t kRemembered = 12;
// Longer steps are too far from cubic for their second order to help.
constexpr double kLongestCorrected = 0.5;

// The steps that bring an error down to the tolerance, at a fixed rate.
double steps_to(double tolerance, double error, double rate) {
  return std::ceil(std::log(tolerance / error) / std::log(std::clamp(rate, 1e-12, 0.9)));
}

double newton_rate(double error) { return std::min(0.25 * error, 0.5); }

bool is_convex(const Objective& objective) {
  return !objective.penalty || objective.penalty->is_convex();
}

Weighting final_weighting(const Family& family) {
  return family.traits.reports_observed ? Weighting::observed : Weighting::expected;
}

}  // namespace

void QuasiNewton::reset(std::unique_ptr<Information> factored, const Objective& objective) {
  information = std::move(factored);
  weight = 1;
  if (objective.constraints.empty()) return;
  pulls_ = rows_ = objective.constraints.in_basis(objective.coordinates);
  const Index count = rows_.cols();
  for (Index r = 0; r < count; ++r) pulls_.col(r) = information->solve(rows_.col(r));
  schur_ = Cholesky(product(rows_.transpose(), pulls_), Flags(count, true), 1e-13);
}

void QuasiNewton::update(Vector step, Vector gradient_change) {
  const double curvature = inner(step, gradient_change);
  if (!(curvature > 0)) return;
  if (history_.size() == kRemembered) history_.erase(history_.begin());
  history_.push_back({std::move(step), std::move(gradient_change), curvature});
}

Vector QuasiNewton::pull(const Vector& shortfall) const {
  return product(pulls_, schur_.solve(shortfall));
}

Vector QuasiNewton::correction(const Vector& coef, const Vector& targets) const {
  return pull(targets - product(rows_.transpose(), coef));
}

Vector QuasiNewton::step(Vector gradient) const {
  double shares[kRemembered];
  for (Index i = std::ssize(history_) - 1; i >= 0; --i) {
    shares[i] = history_[i].step.dot(gradient) / history_[i].curvature;
    gradient -= shares[i] * history_[i].change;
  }
  Vector step = information->solve(std::move(gradient));
  if (weight != 1) step /= weight;
  if (rows_.size() > 0) step -= pull(product(rows_.transpose(), step));
  for (std::size_t i = 0; i < history_.size(); ++i) {
    step += (shares[i] - history_[i].change.dot(step) / history_[i].curvature) * history_[i].step;
  }
  // Against the large gradient across a constraint, rounding grows until the step leaves it.
  if (rows_.size() > 0) step -= pull(product(rows_.transpose(), step));
  return step;
}

void Newton::refactor(Point& point, bool follows_weights) {
  const int passes = objective_.passes.count;
  solver.reset(factor(objective_, point), objective_);
  const Family& family = *point.family;
  const bool follows = follows_weights && family.predictors() == 1 && !family.power_link();
  solver.total = follows ? point.sums.fit.expected : 0;
  // Older gradients help only where the information is not the objective's own curvature.
  const bool exact =
      is_convex(objective_) && (point.weighting == Weighting::observed || family.canonical());
  if (exact || objective_.passes.count > passes) solver.forget();
}

Step Newton::propose(Point& point, const Goal& goal) {
  // The expected information is for the covariance. The observed one before it gives a better step.
  const bool keep = last_.weighting == Weighting::observed && shortcuts_ &&
                    point.weighting == Weighting::expected && !point.family->canonical();
  Step step;
  if (keep) step.move = solver.step(point.gradient);
  const int passes = objective_.passes.count;
  if (is_fresh(point)) refactor(point, goal.needs == Needs::nothing);
  if (!point.valid()) return step;
  if (solver.total > 0) solver.weight = point.sums.fit.expected / solver.total;
  if (!keep || objective_.passes.count > passes) step.move = solver.step(evaluated(point.gradient));
  step.decrement = inner(step.move, point.gradient);
  step.length = length_of(objective_, step.move, point, step.decrement);
  step.remaining = step.length + (goal.needs == Needs::covariance ? solver.information->error : 0);
  step.deviance_decrease = objective_.penalty ? 0 : step.decrement;
  return step;
}

Weighting Newton::prepare(const Point& point, Step& step, const Goal& goal) {
  if (is_fresh(point)) {
    solver.rate = is_convex(objective_) ? newton_rate(step.length) : 0.1;
  } else if (last_.decrement > 0) {
    solver.rate = std::sqrt(step.decrement / last_.decrement);
    if (last_.weighting != Weighting::none && step.length > 1e-7) {
      // The weights behind a dense column change both ways, and mostly cancel. A level's do not.
      const Rows* rows = objective_.passes.source.in_memory();
      const bool dense = rows && rows->groups.empty() && rows->design.terms.empty() &&
                         rows->design.banded.empty() && !rows->design.sparse;
      solver.rate = 2 * std::max(solver.rate, last_.plain_rate / (dense ? 4 : 1));
    }
  }
  last_ = {point.weighting, step.decrement, can_correct(point) ? solver.rate : 0};
  const bool curved =
      point.weighting == Weighting::observed || (is_fresh(point) && point.family->canonical());
  // Beside one more pass over a stream, a correction that was not needed costs nothing.
  const double margin = objective_.passes.source.in_memory() ? 1 : 16;
  if (curved && can_correct(point) && step.length <= kLongestCorrected &&
      margin * step.length * solver.rate > goal.length) {
    correct(point, step);
  }
  if (objective_.absorbed && shortcuts_) objective_.absorbed->improve(point, step);
  return shortcuts_ ? next_weighting(point, step, goal) : Weighting::observed;
}

bool Newton::can_correct(const Point& point) const {
  return sample && point.coef.size() == objective_.size() && !objective_.penalty &&
         objective_.passes.request.barrier == 0;
}

double Newton::fresh_rate(const Point& point, double error) const {
  if (!can_correct(point) || error > kLongestCorrected) return newton_rate(error);
  const double sampling = std::sqrt(objective_.size() / sample->shape.rows);
  return newton_rate(error) * std::min(error + 2 * sampling, 1.0);
}

// Chebyshev's method gains a power of the error over Newton's. The sample gives its second-order
// correction, so it needs no further full pass.
void Newton::correct(const Point& point, Step& step) {
  Request probe = objective_.passes.request.score_only();
  const auto score = [&](double share) {
    probe.coef = point.coef + share * step.move;
    return sample->evaluate(probe).score;
  };
  const Vector correction = solver.step(sample_scale / 2 * (score(1) + score(-1) - 2 * score(0)));
  if (!(length_of(objective_, correction, point, 0) < step.length / 2)) return;
  step.move += correction;
  solver.rate = fresh_rate(point, step.length);
}

Weighting Newton::next_weighting(const Point& point, const Step& step, const Goal& goal) const {
  const Costs costs(objective_.shape(), point.family->predictors());
  const double cost = costs.forming + costs.factoring;
  const bool covariance = goal.needs == Needs::covariance;
  // To miss by a little would mean forming dear information twice.
  const double aim = covariance && cost > 4 ? goal.length / 2 : goal.length;
  const double tolerance = aim > 0 ? aim : step.length * std::sqrt(goal.decrement / step.decrement);
  const double error = step.length * solver.rate;
  if (error <= tolerance && covariance) return final_weighting(*point.family);
  if (error <= tolerance && goal.needs == Needs::nothing) return Weighting::none;

  // The first steps mend the few directions where old information is far off, and are slower than
  // the rest. So they get a quarter of what new information would cost, before their rate counts.
  if (error > tolerance && solver.rate <= 0.5 && 4.0 * (solver.updates() + 1) < cost) {
    return Weighting::none;
  }
  const auto refreshed = [&](double at) {
    const double left = at * fresh_rate(point, at);
    return cost + 1 + (left > tolerance ? steps_to(tolerance, left, newton_rate(at)) : 0);
  };
  const double stale = std::min(steps_to(tolerance, error, solver.rate),
                                1 + refreshed(std::max(error * solver.rate, 2 * tolerance)));
  const bool refresh =
      error <= tolerance || solver.rate > 0.5 || cost < 1 || refreshed(error) <= stale;
  return refresh ? Weighting::observed : Weighting::none;
}

void Newton::moved(const Point& from, const Point& to) {
  // The next factor would forget it.
  if (is_fresh(to) && to.family->canonical() && is_convex(objective_)) return;
  solver.update(evaluated(to.coef - from.coef), evaluated(from.gradient - to.gradient));
}

Point Newton::restart(Vector coef, Needs needs) {
  solver.forget();
  const bool covariance = needs == Needs::covariance;
  return objective_.at(std::move(coef),
                       covariance ? final_weighting(objective_.family()) : Weighting::observed);
}

}  // namespace likely::glm
