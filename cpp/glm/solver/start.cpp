#include "glm/solver/start.hpp"

#include <algorithm>

namespace likely::glm {
namespace {

// One weighted regression of the working response, at y moved this share of the way to its mean.
Vector regress(Objective& objective, double share) {
  Point point = objective.at_response(objective.family().starting_mean(objective.summary()), share);
  return factor(objective, point)->solve(point.gradient);
}

// Newton's first logistic step falls short by the share of the variance that it explains. Making
// that up gives the linear discriminant, which is usually a whole step nearer the maximum.
Point discriminant(Objective& objective, Newton& newton, Point null) {
  constexpr double kMostExplained = 0.4;
  newton.refactor(null, true);
  const Vector step = newton.solver.information->solve(null.gradient);
  const double explained = step.dot(null.gradient) / objective.summary().weight;
  const double stretch = 1 / (1 - std::min(explained, kMostExplained));
  // While little is explained the weights stay alike, and dear information need not be formed anew.
  const bool lends = explained < kMostExplained && !objective.penalty && !objective.absorbed &&
                     objective.constraints.empty() && Costs(objective.shape(), 1).forming > 4;
  newton.solver.rate = explained / 2;
  Point point =
      objective.at(null.coef + stretch * step, lends ? Weighting::none : Weighting::observed);
  return point.value < null.value ? point : objective.at(null.coef, Weighting::observed);
}

// The nearest coefficients that keep the constraints and put every predictor inside its domain, by
// least squares on how far they fall short of a shrinking margin. None if there are none.
std::optional<Vector> find_feasible(Objective& objective, const Vector& coef) {
  const Interval domain = objective.family().domain();
  const Summary& summary = objective.summary();
  const double typical = objective.family().intercepts(summary)[0];
  const Flags active = objective.coordinates.active;
  // Effects of groups have no rank without their penalty.
  std::unique_ptr<Penalty> penalty;
  if (objective.coordinates.effects == 0) penalty = std::move(objective.penalty);
  double& margin = objective.passes.request.margin;
  margin = std::min(typical - domain.low, domain.high - typical) / 4;
  Newton newton(objective, false);
  Irls irls(objective, newton, objective.at(coef.head(objective.size()), Weighting::observed));
  for (int stage = 0; stage < 7 && irls.point.valid(); ++stage) {
    irls.run({0, 1e-3 * margin * margin});
    // At a feasible point no row falls short by more than the margin.
    if (slack(irls.point) > 0 || irls.point.value > 2 * summary.rows * margin * margin) break;
    margin /= 50;
    irls.restart(irls.point.coef);
  }
  margin = 0;
  if (penalty) objective.penalty = std::move(penalty);
  std::ranges::copy(std::span(active).subspan(objective.size()),
                    std::back_inserter(objective.coordinates.active));
  if (!irls.point.valid() || !(slack(irls.point) > 0)) return std::nullopt;
  Vector found = coef;
  found.head(objective.size()) = irls.point.coef;
  return found;
}

Point add_extras(Objective& objective, Point point, bool estimate_extras) {
  if (!estimate_extras || !point.valid()) return point;
  const auto guess = point.family->guess_extras(objective.summary(), point.sums.pearson);
  const FamilyPointer family = guess.empty() ? point.family : point.family->at(guess);
  return objective.at(with_extras(*family, point.coef, true), point.weighting);
}

}  // namespace

Vector with_extras(const Family& family, Vector coef, bool estimate_extras) {
  if (!estimate_extras) return coef;
  for (const Extra& extra : family.extras({})) {
    coef.conservativeResize(coef.size() + 1);
    coef[coef.size() - 1] = extra.value;
  }
  return coef;
}

Point null_start(Objective& objective, bool estimate_extras, Weighting weighting) {
  const FamilyPointer family = objective.passes.request.family;
  const Shape& shape = objective.shape();
  const std::vector<double> intercepts = family->intercepts(objective.summary());
  const bool single = family->width() == 1, bounded = family->domain().bounded();
  const bool intercept = shape.absorbed || (shape.intercept && objective.coordinates.active[0]);
  const bool regresses =
      single && !intercept && !family->linear() && weighting == Weighting::observed;
  Vector coef = Vector::Zero(objective.size());
  if (single && intercept) {
    if (shape.has_offset && !bounded) objective.passes.null.settle();
    auto constant =
        shape.absorbed ? coef.segment(shape.columns, shape.groups[0].levels) : coef.head(1);
    constant.setConstant(objective.passes.null.eta);
  } else if (regresses) {
    coef = regress(objective, 1);
  }
  for (Index a = 0; !single && shape.intercept && a < family->predictors(); ++a) {
    const Index j = a * shape.columns;
    if (objective.coordinates.active[j]) coef[j] = intercepts[a];
  }
  for (Index a = 0; const Part& part : family->spec.parts) {
    if (part.intercept && objective.coordinates.active[part.first])
      coef[part.first] = intercepts[a];
    ++a;
  }
  // These have no bounds on their predictors, and no guess of their extras from a first pass.
  if (!family->spec.parts.empty()) {
    return objective.at(with_extras(*family, coef, estimate_extras), weighting);
  }
  Point point = objective.at(coef, weighting);
  if (bounded && !point.valid()) {
    const auto inside =
        find_feasible(objective, coef.allFinite() ? coef : Vector::Zero(coef.size()));
    point = inside ? objective.at(*inside, weighting) : Point{};
  } else if (!point.valid() && regresses) {
    point = objective.at(Vector::Zero(objective.size()), weighting);
  }
  return add_extras(objective, std::move(point), estimate_extras);
}

Point response_start(Objective& objective, Newton& newton, bool estimate_extras) {
  const FamilyPointer family = objective.passes.request.family;
  if (family->predictors() > 1 || family->linear() || family->spec.classes > 0) return {};
  if (family->is_coarse(objective.summary())) {
    if (!objective.shape().intercept || family->spec.link != Link::logit || !family->canonical()) {
      return {};
    }
    Point null = null_start(objective, false, Weighting::observed);
    return null.valid() ? discriminant(objective, newton, std::move(null)) : null;
  }
  Point point = objective.at(regress(objective, 0.1), Weighting::observed);
  if (!point.valid() || touches_boundary(point)) return {};
  return add_extras(objective, std::move(point), estimate_extras);
}

bool meet_constraints(Irls& irls, Newton& newton) {
  Objective& objective = irls.objective;
  for (int round = 0; round < 40 && irls.point.valid(); ++round) {
    newton.refactor(irls.point);
    const Vector from = irls.point.coef;
    const Vector move = newton.solver.correction(from, objective.constraints.targets);
    if (irls.restart(from + move)) return true;
    if (irls.point.outside) {
      const auto inside = find_feasible(objective, from + move);
      return inside && irls.restart(*inside);
    }
    // The deviance overflowed. Part of the way there, the free directions make room for the rest.
    for (double share = 0.5; share > 1e-12 && !irls.restart(from + share * move);) share /= 2;
    irls.run({1e-3});
    irls.restart(irls.point.coef);
  }
  return false;
}

}  // namespace likely::glm
