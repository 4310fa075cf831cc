#include "glm/solver.hpp"

#include <algorithm>

#include "glm/start.hpp"

namespace likely::glm {
namespace {

// Nearer than this to the edge, for predictors of size 1, rounding may put a point outside.
constexpr double kLeastSlack = 3e-12;

bool is_small(const Objective& objective) {
  return objective.source.shape.rows * static_cast<double>(objective.columns()) < 2e5;
}

// An error of this length in the predictors is one of less than 1e-9 in the standard errors.
Goal goal_for(const Objective& objective, const Options& options) {
  if (!options.complete) return {is_small(objective) ? 1e-8 : 1e-6, 0, kInfinity, false};
  return {is_small(objective) ? 1e-10 : 1e-9};
}

// Follows the maxima under a fading log barrier. They stop short of the edge if the maximum is
// inside, and otherwise close in on it geometrically, which gives the limit by extrapolation.
Status follow_barrier(Newton& newton, const Vector& start, const Goal& goal) {
  Objective& objective = newton.objective;
  const Survey& survey = objective.surveyed->survey;
  double& barrier = objective.request.barrier;
  Vector previous = start, move;
  double slack = kInfinity, shrinkage = 0;
  const Point plain = objective.at(objective.in_basis(start), Weighting::none);
  const double first = 0.1 * plain.sums.fit.deviance / survey.weight;
  const double size = objective.request.reach = objective.extent(plain);
  Vector coef = start;
  constexpr double kFade = 1.0 / 30;
  for (int stage = 0; stage < 8 && (stage < 3 || slack > 30 * kLeastSlack * size); ++stage) {
    barrier = stage == 0 ? std::max(first, 1e-200) : barrier * kFade;
    newton.point = Point{};
    if (stage >= 2)
      newton.point = objective.at(objective.in_basis(coef + kFade * move), Weighting::observed);
    if (!newton.point.valid())
      newton.point = objective.at(objective.in_basis(coef), Weighting::observed);
    newton.steering.forget();
    const double precision = stage >= 5 || slack < 1e-6 * size ? 1e-8 : 1e-3;
    const Status status = newton.run(
        {0, precision * barrier * survey.weight / survey.rows, goal.most_log_theta, false});
    if (status != Status::converged) return status;
    coef = objective.centred(newton.point.coef);
    move = coef - previous;
    previous = coef;
    shrinkage = objective.slack(newton.point) / slack;
    slack = objective.slack(newton.point);
  }
  barrier = 0;
  if (shrinkage > 0.5) {
    newton.point = objective.at(newton.point.coef, Weighting::observed);
    const Status status = newton.run(goal);
    if (status != Status::leaving) return status;
  }
  for (const double share : {std::clamp(1 - kLeastSlack * size / slack, 0.0, 0.999), 0.5, 0.0}) {
    const double ahead = share * std::min(shrinkage, 0.5) / (1 - std::min(shrinkage, 0.5));
    newton.point = objective.at(objective.in_basis(coef + ahead * move), Weighting::expected);
    if (newton.point.valid() && objective.slack(newton.point) > kLeastSlack * size / 2) break;
  }
  objective.patient = true;
  newton.refactor();
  newton.step.setZero();
  newton.decrement = 0;
  return Status::boundary;
}

Status maximise(Newton& newton, const Goal& goal) {
  Objective& objective = newton.objective;
  if (!objective.family().domain().bounded()) return newton.run(goal);
  const Vector start = objective.centred(newton.point.coef);
  const Status status = newton.run(goal);
  const bool close = objective.touches_edge(newton.point);
  return status == Status::leaving || close ? follow_barrier(newton, start, goal) : status;
}

// Least squares needs one Gram matrix. Where digits are at risk, residuals in twice the precision
// refine the coefficients.
void finish_least_squares(Newton& newton, Solution& solution, double inflation) {
  Objective& objective = newton.objective;
  const double before = newton.point.sums.fit.deviance;
  Request request = objective.request.score_only();
  request.predictor = Predictor::compensated;
  const bool delicate =
      !request.basis.replacements.empty() || solution.fit.deviance < 1e-6 * before;
  const int rounds =
      delicate ? 3 : is_small(objective) || inflation * before > 1e4 * solution.fit.deviance;
  for (int round = 0; round < rounds; ++round) {
    request.coef = solution.coef;
    const Sums sums = objective.source.evaluate(request);
    ++objective.passes;
    const Vector step = newton.steering.step(sums.score);
    const Vector refined = solution.coef + objective.centred(step);
    solution.fit.deviance = std::max(sums.fit.deviance - step.dot(sums.score), 0.0);
    if (((refined - solution.coef).array().abs() <= 1e-14 * refined.array().abs()).all())
      round = rounds;
    solution.coef = refined;
  }
  solution.fit.pearson = solution.fit.deviance;
}

// The largest variance inflation factor, by which rounding in the information grows in its inverse.
double inflation_of(const Matrix& information, const Matrix& inverse) {
  const Index size = information.rows();
  return size == 0 ? 1
                   : information.diagonal().cwiseProduct(inverse.diagonal().head(size)).maxCoeff();
}

// Moves to a better basis, unless its rounding would push a point on the edge outside.
bool recondition(Newton& newton) {
  Objective& objective = newton.objective;
  const Basis basis = objective.request.basis;
  Point point = newton.point;
  if (!objective.recondition(point, 0.01) && !objective.recondition(point, 0.5)) return false;
  if (!point.valid()) {
    objective.request.basis = basis;
    return false;
  }
  newton.point = std::move(point);
  newton.steering.forget();
  return true;
}

void collect(const Newton& newton, Solution& solution) {
  const Objective& objective = newton.objective;
  solution.gather(objective, newton.point);
  if (!newton.point.valid() || newton.step.size() == 0) return;
  const Index size = objective.size();
  const bool arrived = solution.status == Status::converged;
  solution.coef =
      objective.centred(newton.point.coef + (arrived ? 1.0 : 0.0) * newton.step).head(size);
  if (solution.status == Status::receding) {
    solution.drift =
        objective.centred(newton.step).head(size) * (500 / objective.scale(newton.point));
  }
  if (arrived && !objective.firth) {
    solution.fit.deviance = std::max(solution.fit.deviance - newton.decrement, 0.0);
  }
}

Solution solve_once(const Source& source, const Family& family, const Options& options,
                    bool watch_theta) {
  Objective objective(source, family,
                      options.wanted.empty() ? Flags(source.shape.columns, true) : options.wanted,
                      options.rays);
  objective.constraints = options.constraints;
  objective.targets = options.targets;
  objective.patient = options.patient || options.firth;
  objective.wants_null = options.complete;
  Newton newton = begin(objective, options.start, options.estimate_theta);

  Solution solution;
  // The identity link has no curvature, and so no bias to take out.
  if (newton.point.valid() && options.firth && family.link != Link::identity) {
    if (newton.point.weighting == Weighting::none)
      newton.point = objective.at(newton.point.coef, Weighting::expected);
    newton.refactor();
    objective.firth = true;
    newton.point = objective.at(newton.point.coef, Weighting::expected);
  }
  const bool constrained = options.constraints.size() > 0;
  if (!newton.point.valid() || (constrained && !meet_constraints(newton))) {
    solution.status = Status::infeasible;
    collect(newton, solution);
    return solution;
  }

  const bool direct = family.linear() && !constrained;
  Goal goal = goal_for(objective, options);
  if (direct) goal.length = kInfinity;
  const Survey& survey = objective.surveyed->survey;
  if (watch_theta) goal.most_log_theta = std::log(1e3 * (1 + survey.response / survey.weight));
  double inflation = 1;
  for (bool again = true; again;) {
    solution.status =
        solution.status == Status::boundary ? Status::boundary : maximise(newton, goal);
    const bool found = solution.status == Status::converged || solution.status == Status::boundary;
    if (!found || !(options.complete || direct || options.firth)) break;
    const Cholesky& cholesky = newton.steering.factor.cholesky;
    solution.inverse = cholesky.inverse();
    solution.log_determinant = cholesky.log_determinant();
    inflation = inflation_of(newton.point.sums.information, solution.inverse);
    again = inflation > (is_small(objective) ? 2e3 : 1e5) && recondition(newton);
    if (again && solution.status == Status::boundary) newton.refactor();
  }
  if (!newton.point.valid()) solution.status = Status::failed;
  collect(newton, solution);
  if (options.estimate_theta && solution.inverse.size() > 0) {
    solution.inverse.conservativeResize(objective.size(), objective.size());
  }
  if (direct && solution.status == Status::converged)
    finish_least_squares(newton, solution, inflation);
  if (options.complete && solution.inverse.rows() == objective.size()) {
    objective.null.settle();
    solution.null_deviance = objective.null.deviance;
  }
  solution.passes = objective.passes;
  return solution;
}

}  // namespace

void Solution::gather(const Objective& objective, const Point& point) {
  static_cast<Scalars&>(*this) = point.sums;
  survey = objective.surveyed->survey;
  fingerprint = objective.fingerprint;
  basis = objective.request.basis;
  dropped = objective.dropped;
  null_space = objective.null_space;
  magnitudes = objective.raw_magnitudes;
  shape = objective.family().shape;
  passes = objective.passes;
}

Solution solve(const Source& source, const Family& family, const Options& options) {
  Solution solution = solve_once(source, family, options, options.estimate_theta);
  if (solution.status != Status::no_theta) return solution;

  // Theta is infinite unless the Poisson fit leaves more variance than its mean.
  Options next = options;
  next.start = solution.coef;
  next.estimate_theta = false;
  Request request;
  request.family = {Law::poisson, family.link};
  Solution limit = solve_once(source, request.family, next, false);
  limit.shape = kInfinity;
  if (limit.status != Status::converged && limit.status != Status::boundary) return limit;
  request.basis.centre = source.centre;
  request.predictor = Predictor::basis;
  request.coef = limit.coef;
  request.rays = options.rays;
  request.theta = true;
  if (source.evaluate(request).theta.score <= 1e-12 * limit.survey.response) {
    limit.status = Status::boundary;
    return limit;
  }
  next.estimate_theta = true;
  return solve_once(source, {family.law, family.link, solution.shape}, next, false);
}

}  // namespace likely::glm
