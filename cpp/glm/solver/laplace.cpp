// The search for the maximum of the criterion.
#include "glm/solver/laplace_criterion.hpp"

namespace likely::glm {

constexpr double kLongestLogStep = 5;

// Damping in proportion to the gradient bounds the step where the criterion levels off, and
// vanishes at a minimum.
Vector Laplace::newton_step(const Evaluation& at, const Matrix& curvature, bool exact) const {
  const Index count = at.x.size();
  Vector longest = Vector::Constant(count, kLongestLogStep);
  for (const RandomTerm& term : terms_) {
    const Matrix lower = term.triangle(at.x);
    term.each([&](Index j, Index row, Index) { longest[j] = 1 + 3 * lower.row(row).norm(); });
  }
  Flags free(count, true);
  for (Index j = 0; j < smooths_; ++j) {
    free[j] = at.gradient[j] < 0 ? at.x[j] < start_[j] + 30 : at.x[j] > start_[j] - 20;
  }
  for (Index e = 0, j = first_extra_; j < first_linear_; ++e, ++j) {
    free[j] =
        at.gradient[j] < 0 ? at.x[j] < extras_[e].bounds.high : at.x[j] > extras_[e].bounds.low;
    free[j] = free[j] && exact;
    longest[j] = extras_[e].usual.holds(at.x[j]) ? 2 : kLongestLogStep;
  }
  longest.tail(count - first_linear_).setConstant(kInfinity);
  Matrix damped = curvature;
  damped.diagonal() =
      curvature.diagonal().cwiseMax(0.0) + at.gradient.cwiseAbs().cwiseQuotient(longest);
  // More damping is by the length allowed, so that a level direction does not hold back the rest.
  Vector more = damped.diagonal();
  double gain = 0;
  for (Index j = 0; j < first_linear_; ++j) gain += free[j] * std::abs(at.gradient[j]) * longest[j];
  more.head(first_linear_) = gain * longest.head(first_linear_).cwiseAbs2().cwiseInverse();
  for (double boost = 1e-10;; boost *= 10) {
    damped.diagonal() = damped.diagonal().array() * (1 + 1e-10) + boost * more.array() + 1e-200;
    const Cholesky factor(damped, free, 1e-12);
    const Vector step = -factor.solve(at.gradient);
    const bool is_short = (step.cwiseAbs().array() <= 1.2 * longest.array()).all();
    if ((factor.complete() && is_short) || boost > 1e6) return step;
  }
}

double Laplace::descend(Evaluation& at, bool exact, double tolerance) {
  std::vector<std::pair<Vector, Vector>> secants;
  promised_ = kInfinity;
  for (int steps = 0; steps < 200; ++steps) {
    // What the last short steps showed corrects the average information.
    Matrix curvature = at.curvature;
    for (const auto& [step, change] : secants) {
      const Vector expected = product(curvature, step);
      const double seen = step.dot(change), assumed = step.dot(expected);
      if (!(seen > assumed / 30 && assumed > seen / 30)) continue;
      curvature += product(change, change.transpose()) / seen -
                   product(expected, expected.transpose()) / assumed;
    }
    const Vector step = newton_step(at, curvature, exact);
    promised_ = -step.dot(at.gradient);
    // A strength that has gone too far has a tiny gradient, but still a long way back.
    bool returning = false;
    for (Index j = 0; j < smooths_; ++j) {
      returning = returning || (step[j] < -1 && at.gradient[j] > 1e-11 && at.x[j] > start_[j]);
    }
    if (promised_ <= tolerance && !returning) {
      at.x += step;
      at.value -= promised_ / 2;
      return promised_;
    }
    const double promised = promised_,
                 rounding = 1e-13 * std::abs(at.value) + (exact ? 1e-9 : 1e-11);
    Evaluation next;
    double share = 1;
    for (int trial = 0; trial < 8; ++trial, share /= 3) {
      next = evaluate(at.x + share * step, exact);
      if (next.value <= at.value - 1e-4 * share * promised + rounding) break;
      next.value = kInfinity;
      if (promised < 1e3 * rounding) break;
    }
    if (next.value == kInfinity && secants.empty()) return promised;
    if (next.value == kInfinity || share * step.head(first_linear_).lpNorm<Eigen::Infinity>() > 1.5)
      secants.clear();
    if (next.value == kInfinity) continue;
    if (secants.size() == 4) secants.erase(secants.begin());
    secants.emplace_back(next.x - at.x, next.gradient - at.gradient);
    at = std::move(next);
  }
  return promised_;
}

// Chooses the penalty for one weighted least-squares problem after another, and says whether they
// settled. A row with little weight and a large score can throw them ever further off.
bool Laplace::fit_working_models(Evaluation& at) {
  const bool linear = objective_.family().linear();
  for (int round = 0; round < 8 && at.value < kInfinity; ++round) {
    for (int update = 0; update < 4 && at.distance > (round == 0 ? 1 : 2); ++update) {
      Evaluation next = evaluate(at.fixed_point, false);
      if (!(next.value < at.value)) break;
      at = std::move(next);
    }
    if (linear || round > 0) descend(at, false, linear ? 1e-7 : 1e-2);
    if (linear && at.dispersion * objective_.summary().nobs > 1e-5 * irls_.point.sums.fit.size)
      return true;
    for (Index e = 0, j = first_extra_; j < first_linear_; ++e, ++j) {
      const double move = std::clamp(-at.gradient[j] / at.curvature(j, j), -1.0, 1.0);
      if (extras_[e].usual.holds(at.x[j] + move)) at.x[j] += move;
    }
    set(at.x);
    irls_.run({.length = 1e-9, .most_steps = 1});
    if (!irls_.point.valid()) return false;
    if (linear ? round == 2 : round > 0 && irls_.step.length < 0.2) return true;
    at = evaluate(at.x, false);
  }
  return at.value < kInfinity && irls_.step.length < 2;
}

// A rough curve may be a second maximum, beyond a dip from the smooth one. So each strength is also
// followed from well below its start, with the weights held, unless the data rule that out.
void Laplace::try_rougher(Evaluation& at) {
  constexpr double kBelow = 5, kRuledOut = 12, kCoarse = 1e-2;
  const bool exact = !objective_.family().linear();
  double level = kNaN;
  for (Index j = 0; j < smooths_ && at.value < kInfinity; ++j) {
    if (at.x[j] < start_[j] - kBelow + 2) continue;
    if (std::isnan(level)) {
      Evaluation near = exact ? evaluate(at.x, false) : at;
      if (exact && near.value < kInfinity) descend(near, false, kCoarse);
      level = near.value;
    }
    Vector x = at.x;
    x[j] = start_[j] - kBelow;
    Evaluation other = evaluate(x, false, level + kRuledOut);
    if (!(other.value < kInfinity && descend(other, false, kCoarse) < 0.1)) continue;
    // The weights of the smooth curve understate a rough one, so any that comes close is checked.
    const bool rough = exact && other.x[j] < std::min(at.x[j] - 2, start_[j] + 3);
    if (!(other.value < level + (rough ? 3 : -kCoarse))) continue;
    other = evaluate(other.x, exact);
    if (other.value < kInfinity && descend(other, exact, 1e-7) < kCoarse &&
        other.value < at.value - 1e-4) {
      at = std::move(other);
    } else if (exact) {
      promised_ = 0;
      at = evaluate(at.x, true);
    }
    level = kNaN;
  }
}

// Differences of the gradient give this unknown's column of the Hessian, which the average
// information only sketches.
double Laplace::profile_curvature(const Evaluation& at, Index j) {
  const Index count = at.x.size();
  const double length = std::min(0.1 / std::sqrt(at.curvature(j, j)), 0.05);
  const Vector step = length * Vector::Unit(count, j);
  promised_ = 0;
  const Evaluation above = evaluate(at.x + step, true), below = evaluate(at.x - step, true);
  if (!(above.value + below.value < kInfinity)) return kNaN;
  const Vector column = (above.gradient - below.gradient) / (2 * length);
  Flags others(count, true);
  others[j] = false;
  return column[j] - column.dot(Cholesky(at.curvature, others, 1e-10).solve(column));
}

Status Laplace::run(bool shortcuts, Selection& selection) {
  Evaluation at = evaluate(start_, false);
  const bool linear = objective_.family().linear();
  const Centred first = objective_.coordinates.centred(irls_.point.coef);
  if ((linear || shortcuts) && !fit_working_models(at) && !linear) {
    at.x = start_;
    irls_.restart(objective_.coordinates.in_basis(first));
  }
  if (!irls_.point.valid()) return Status::failed;
  if (!linear) {
    // A variance that the working models put at zero may still be positive.
    for (const RandomTerm& term : terms_) {
      const auto raised = [](double v) { return std::max(v, 0.01); };
      term.set_covariance(Spectrum(term.covariance(at.x)).mapped(raised), at.x);
    }
    // Whether rows are separated does not depend on the strengths.
    set(at.x);
    const Status status = irls_.within_domain({1e-5});
    if (!is_found(status)) return status;
    objective_.separation_ruled_out = true;
    if (smooths_ > 0 && terms_.empty()) {
      // A smooth that tends to a straight line takes many steps, and these read no rows.
      Evaluation near = evaluate(at.x, false);
      if (near.value < kInfinity && descend(near, false, 1e-8) < 1e-2) at = std::move(near);
    }
    const Coordinates& coordinates = objective_.coordinates;
    for (Index j = 0; j < coordinates.dense() && !options_.reml; ++j) {
      if (coordinates.active[j] && !coordinates.penalised[j]) unpenalised_.push_back(j);
    }
    at.x.conservativeResizeLike(Vector::Zero(first_linear_ + std::ssize(unpenalised_)));
    promised_ = kInfinity;
    at = evaluate(at.x, true);
    if (at.value < kInfinity) promised_ = descend(at, true, 1e-7);
  }
  if (!(at.value < kInfinity && promised_ < 1e-2)) return Status::failed;
  if (shortcuts) try_rougher(at);
  if (at.value == kInfinity) return Status::failed;

  bool on_bound = false;
  Vector information = Vector::Zero(std::ssize(extras_));
  for (Index e = 0, j = first_extra_; j < first_linear_; ++e, ++j) {
    const auto& [value, bounds, usual] = extras_[e];
    if (usual.holds(at.x[j]) || at.curvature(j, j) > 1e-4) {
      information[e] = profile_curvature(at, j);
      continue;
    }
    at.x[j] = at.x[j] > usual.high ? bounds.high : bounds.low;
    on_bound = true;
  }
  selection = {at.x.head(smooths_).array().exp(), std::vector<Matrix>(options_.random.size()),
               -at.value, at.dispersion, information};
  for (const RandomTerm& term : terms_) {
    const auto snapped = [](double v) { return v > 1e4 * kLeastVariance ? v : 0; };
    selection.covariances[term.term] =
        sandwiched(term.units, Spectrum(term.covariance(at.x)).mapped(snapped));
  }
  set(at.x);
  if (!extras_.empty() && !irls_.restart(irls_.point.coef.head(objective_.size())))
    return Status::failed;
  return on_bound ? Status::boundary : Status::converged;
}

Status select_penalty(Irls& irls, Newton& newton, QuadraticPenalty& penalty,
                      const PenaltyOptions& options, bool shortcuts, Selection& selection) {
  return Laplace(irls, newton, penalty, options).run(shortcuts, selection);
}

}  // namespace likely::glm
