#include "glm/penalised.hpp"

#include "glm/proximal.hpp"
#include "glm/row_space.hpp"
#include "glm/start.hpp"

namespace likely::glm {
namespace {

// Whether the whole information would cost more than the passes that do without it.
bool is_wide(const Objective& objective, const Penalty& penalty) {
  const Rows* rows = objective.source.in_memory();
  if (!rows || rows->stride > 1 || objective.size() < 64) return false;
  const Costs costs(objective.source.shape, objective.family().predictors());
  // A lasso path over more rows than columns ends up using most of them, and for least squares one
  // matrix is exact all the way.
  const Shape& shape = objective.source.shape;
  const bool fills =
      penalty.l1_ratio > 0 && penalty.strengths.size() > 10 && shape.rows > shape.columns;
  if (objective.family().linear() && fills && costs.factoring < 200) return false;
  // One matrix serves many penalties of a path.
  const double uses = std::min<double>(penalty.strengths.size(), 20);
  return costs.forming / uses + 3 * costs.factoring > (penalty.l1_ratio > 0 ? 20 : 40);
}

Point first_point(Objective& objective, const Penalty& penalty, Weighting weighting) {
  const auto at = [&](Vector coef) {
    return objective.at(with_theta(objective, std::move(coef), penalty.estimate_theta), weighting);
  };
  const bool single =
      penalty.strengths.size() == 1 && !penalty.relative && !objective.family().linear();
  const bool helps = single && weighting != Weighting::none;
  if (const auto sample = helps ? objective.source.sample(objective.size()) : nullptr) {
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
  const bool wide = is_wide(objective, penalty);
  const auto model = wide ? wide_quadratic(objective) : full_quadratic(objective);
  Point start = first_point(objective, penalty, model->weighting());
  const Index count = penalty.strengths.size();
  Path path{{}, penalty.strengths, Vector(count), Vector(count), Matrix(objective.size(), count),
            {}};
  path.last.status = start.valid() ? Status::converged : Status::infeasible;
  if (!start.valid()) return path;

  Proximal solver(objective, *model, std::move(start), penalty.l1_ratio);
  if (penalty.relative) path.strengths *= solver.least_sufficient(1e-10);
  RowSpacePath guess;
  if (wide && penalty.l1_ratio == 0 && suits_row_space(source, count)) {
    const Penalty close{path.strengths, 0, false, penalty.estimate_theta, penalty.tolerance / 10};
    guess = solve_in_row_space(objective, family, close, model->used());
  }
  for (Index s = 0; s < count && path.last.status != Status::failed; ++s) {
    if (guess.found()) objective.request.family.shape = guess.shapes[s];
    const bool moved = guess.found() && solver.jump(with_theta(objective, guess.coef.col(s),
                                                               penalty.estimate_theta));
    if (moved && guess.sharp) {
      solver.answer_with_point();
      path.last.status = guess.on_edge[s] ? Status::boundary : Status::converged;
    } else {
      if (penalty.l1_ratio > 0 && source.shape.columns > source.shape.rows / 2)
        solver.approach(path.strengths[s]);
      path.last.status = solver.run(path.strengths[s], penalty.tolerance);
    }
    path.on_edge.push_back(path.last.status == Status::boundary);
    path.coef.col(s) = solver.answer.coef.head(objective.size());
    path.deviances[s] = std::max(solver.deviance, 0.0);
    path.shapes[s] = objective.family().shape;
  }
  objective.null.settle();
  path.last.gather(objective, solver.point);
  path.last.null_deviance = objective.null.deviance;
  return path;
}

}  // namespace likely::glm
