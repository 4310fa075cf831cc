#include "glm/penalised.hpp"

#include "glm/start.hpp"
#include "linalg/lasso.hpp"

namespace likely::glm {
namespace {

// Past this the negative binomial is the Poisson law to ten digits.
constexpr double kMostLogTheta = 25;

class Proximal {
 public:
  Proximal(Objective& objective, Point start, double l1_ratio)
      : point(std::move(start)),
        objective_(objective),
        hessian_(objective.information(point)),
        l1_ratio_(l1_ratio),
        penalised_(Vector::Zero(point.coef.size())) {
    const bool intercept = objective.source.shape.intercept;
    for (Index j = 0; j < objective.size(); ++j) {
      penalised_[j] =
          intercept && j % objective.columns() == 0 ? 0 : objective.surveyed->survey.weight;
    }
  }

  // Fits the intercept alone, and gives the least strength that would keep it so.
  double least_sufficient(double tolerance) {
    const Flags all = objective_.active;
    for (Index j = 0; j < penalised_.size(); ++j) objective_.active[j] = penalised_[j] == 0;
    run(0, tolerance);
    objective_.active = all;
    const Vector pulls = (penalised_.array() > 0).select(slope_.cwiseAbs(), 0.0);
    return pulls.maxCoeff() / objective_.surveyed->survey.weight / std::max(l1_ratio_, 1e-3) *
           (1 + 1e-9);
  }

  // Leaves the answer in `coef`, one short step from the point.
  bool run(double strength, double tolerance) {
    l1_ = strength * l1_ratio_ * penalised_;
    l2_ = strength * (1 - l1_ratio_) * penalised_;
    double last_length = kInfinity;
    for (int steps = 0; steps < 300; ++steps) {
      const Index theta = objective_.size();
      if (objective_.estimate_theta) {
        objective_.active[theta] = point.coef[theta] < kMostLogTheta || point.gradient[theta] < 0;
      }
      // The last penalty's answer lies on the same quadratic, and may be far from the point.
      const bool warm = steps == 0 && coef.size() > 0;
      coef = minimise_elastic(hessian_, warm ? slope_ : point.gradient, warm ? coef : point.coef,
                              l1_, l2_, objective_.active);
      const Vector step = coef - point.coef;
      slope_ = point.gradient - product(hessian_, step);
      deviance = point.sums.fit.deviance - step.dot(point.gradient + slope_);
      const double length = objective_.length(step, point, step.dot(point.gradient - slope_));
      const double rate = length / last_length;
      // The quadratic is exact for least squares, unless its deviance has cancelled.
      if (objective_.family().linear() && deviance > 1e-4 * point.sums.fit.deviance) return true;
      if (length * (steps > 0 ? std::min(10 * rate, 1.0) : 1.0) <= tolerance) return true;
      if (length < 1e-6 && rate > 0.9 && point.weighting != Weighting::none) return true;
      last_length = length;
      const bool stale = point.weighting == Weighting::none;
      const Shape& shape = objective_.source.shape;
      const bool refresh = rate > 0.2 || length > 1 || shape.gram_cost < shape.row_cost / 2;
      if (advance(step, length, refresh)) continue;
      if (!stale) return length < 1e-6;
      point = objective_.at(point.coef, Weighting::expected);
      hessian_ = objective_.information(point);
    }
    return false;
  }

  Point point;
  Vector coef;
  double deviance = 0;

 private:
  double penalty(const Vector& x) const {
    return 2 * l1_.dot(x.cwiseAbs()) + l2_.dot(x.cwiseAbs2());
  }

  bool advance(const Vector& step, double length, bool refresh) {
    const double before = point.value + penalty(point.coef);
    double share =
        objective_.estimate_theta ? std::min(1.0, 2 / std::abs(step[objective_.size()])) : 1;
    for (; share * length > 1e-14; share = std::min(share / 3, 10 / length)) {
      Point next =
          objective_.at(point.coef + share * step, refresh ? Weighting::expected : Weighting::none);
      const double noise = length < 1e-5 ? 1e-9 * std::abs(before) : 0.0;
      if (!(next.value + penalty(next.coef) <= before + noise)) continue;
      if (refresh) hessian_ = objective_.information(next);
      if (!refresh || !objective_.family().canonical())
        learn(share * step, point.gradient - next.gradient);
      point = std::move(next);
      return true;
    }
    return false;
  }

  // The BFGS update, which lets one information matrix serve a long stretch of the path.
  void learn(const Vector& step, const Vector& fall) {
    const Vector expected = product(hessian_, step);
    const double seen = step.dot(fall), assumed = step.dot(expected);
    if (!(assumed > 0 && seen > assumed / 20 && seen < assumed * 20)) return;
    for (Index j = 0; j < step.size(); ++j) {
      hessian_.col(j) += fall[j] / seen * fall - expected[j] / assumed * expected;
    }
  }

  Objective& objective_;
  Matrix hessian_;
  double l1_ratio_;
  Vector penalised_;  // the total weight, or zero for an intercept and for theta
  Vector l1_, l2_, slope_;
};

Point first_point(Objective& objective, const Penalty& penalty) {
  const auto at = [&](Vector coef) {
    return objective.at(with_theta(objective, std::move(coef), penalty.estimate_theta),
                        Weighting::expected);
  };
  const bool single =
      penalty.strengths.size() == 1 && !penalty.relative && !objective.family().linear();
  if (const auto sample = single ? objective.source.sample(objective.size()) : nullptr) {
    Penalty loose = penalty;
    loose.tolerance = 1e-3;
    try {
      const Path guess = solve_path(*sample, objective.family(), loose);
      Point point = guess.last.status == Status::converged ? at(guess.coef.col(0)) : Point{};
      if (point.valid()) return point;
    } catch (const BadRows&) {
      // The sample may just have no rows of any weight. If not, the whole will say so.
    }
  }
  objective.survey_response();
  return at(null_coefficients(objective));
}

}  // namespace

Path solve_path(const Source& source, const Family& family, const Penalty& penalty) {
  Objective objective(source, family, Flags(source.shape.columns, true), {});
  objective.wants_null = true;
  Point start = first_point(objective, penalty);
  const Index count = penalty.strengths.size();
  Path path{{}, penalty.strengths, Vector(count), Vector(count), Matrix(objective.size(), count)};
  path.last.status = start.valid() ? Status::converged : Status::infeasible;
  if (!start.valid()) return path;

  Proximal solver(objective, std::move(start), penalty.l1_ratio);
  if (penalty.relative) path.strengths *= solver.least_sufficient(1e-10);
  for (Index s = 0; s < count && path.last.status == Status::converged; ++s) {
    if (!solver.run(path.strengths[s], penalty.tolerance)) path.last.status = Status::failed;
    path.coef.col(s) = solver.coef.head(objective.size());
    path.deviances[s] = std::max(solver.deviance, 0.0);
    path.shapes[s] = objective.family().shape;
  }
  objective.null.settle();
  path.last.gather(objective, solver.point);
  path.last.null_deviance = objective.null.deviance;
  return path;
}

}  // namespace likely::glm
