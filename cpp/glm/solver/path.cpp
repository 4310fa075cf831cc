#include "glm/solver/path.hpp"

#include "glm/solver/proximal.hpp"
#include "glm/solver/row_space.hpp"
#include "glm/solver/screening.hpp"
#include "glm/solver/start.hpp"

namespace likely::glm {
namespace {

// Whether the whole information would cost more than the passes that do without it.
bool is_wide(const Objective& objective, const PathOptions& options) {
  const Rows* rows = objective.passes.source.in_memory();
  const Family& family = objective.family();
  if (!rows || rows->stride > 1 || objective.size() < 64) return false;
  if (family.predictors() > 1 && !family.spec.symmetric) return false;
  const Shape& shape = objective.shape();
  const Costs costs(shape, family.predictors());
  // A lasso path over more rows than columns ends up using most of them, and for least squares one
  // matrix is exact all the way.
  const bool fills =
      options.l1_ratio > 0 && options.strengths.size() > 10 && shape.rows > shape.columns;
  if (family.linear() && fills && costs.factoring < 200) return false;
  // One matrix serves many penalties of a path.
  const double uses = std::min<double>(options.strengths.size(), 20);
  return costs.forming / uses + 3 * costs.factoring > (options.l1_ratio > 0 ? 20 : 40);
}

class PathSolver {
 public:
  PathSolver(const Source& source, const FamilyPointer& family, const PathOptions& options)
      : options_(options),
        objective_(source, family, {}),
        wide_(is_wide(objective_, options)),
        quadratic_(wide_ ? matrix_free_quadratic(objective_) : dense_quadratic(objective_)),
        rule_(objective_, *quadratic_, penalty_),
        scales_(options.scales.size() > 0 ? options.scales : Vector::Ones(source.shape.columns)) {
    objective_.passes.wants_null = objective_.separation_ruled_out = true;
    if (options.factors.size() > 0) scales_.array() *= options.factors.array();
    if (source.shape.intercept) scales_[0] = 0;
    // With no reference, a column that is not penalised has a coefficient too many.
    for (Index j = 0; family->spec.symmetric && j < scales_.size(); ++j) {
      objective_.coordinates.active[j] = scales_[j] > 0;
    }
    scales_ = scales_.replicate(family->predictors(), 1).eval();
  }

  Path solve(bool shortcuts) {
    Point start = shortcuts ? pilot_start() : Point{};
    if (!start.valid()) start = cold_start();
    Irls irls(objective_, rule_, std::move(start));
    if (!irls.point.valid()) return {{Status::infeasible, irls}};
    quadratic_->rebuild(irls.point);
    scales_.conservativeResizeLike(Vector::Zero(irls.point.coef.size()));
    objective_.penalty = std::move(owned_);

    PathOptions absolute = options_;
    absolute.relative = false;
    if (options_.relative) absolute.strengths *= least_sufficient(irls);
    shortcuts = shortcuts && options_.factors.size() == 0;
    RowSpacePath guess;
    if (shortcuts && wide_ && options_.l1_ratio == 0 && suits_row_space(objective_, absolute)) {
      guess = solve_in_row_space(objective_, absolute, quadratic_->used());
    }
    Path path;
    if (shortcuts && wide_ && suits_screening(objective_, absolute)) {
      path.fits = solve_screened(objective_, irls.point, absolute, scales_, quadratic_->used());
      if (!path.fits.empty()) jump(irls, path.fits.back());
    }
    Status status = Status::converged;
    for (Index s = std::ssize(path.fits); s < absolute.strengths.size() && is_found(status); ++s) {
      const double strength = absolute.strengths[s];
      const bool moved = s < std::ssize(guess.fits) && jump(irls, guess.fits[s]);
      if (moved && guess.sharp) {
        irls.step = {Vector::Zero(irls.point.coef.size())};
        status = guess.fits[s].status;
        set_strength(irls, strength);
      } else {
        const Shape& shape = objective_.shape();
        if (options_.l1_ratio > 0 && shape.columns > shape.rows / 2) approach(irls, strength);
        status = run(irls, strength, options_.tolerance);
      }
      if (is_found(status)) path.fits.push_back(path_fit(status, strength, irls, penalty_));
    }
    path.last = {status, irls};
    objective_.passes.null.settle();
    path.last.null_deviance = objective_.passes.null.deviance;
    return path;
  }

 private:
  // The search for a valid point may change the basis, so it has an objective of its own.
  Point cold_start() {
    const bool extras = options_.estimate_extras;
    const Family& family = objective_.family();
    const Shape& shape = objective_.shape();
    if (shape.intercept ? !shape.has_offset || !family.domain().bounded()
                        : family.linear() || !(family.power_link() || family.domain().bounded())) {
      return null_start(objective_, extras, quadratic_->weighting());
    }
    Objective plain(objective_.passes.source, objective_.passes.request.family, {});
    const Point found = null_start(plain, extras, Weighting::observed);
    objective_.summary();
    return found.valid() ? objective_.at(plain.coordinates.centred(found.coef).values,
                                         quadratic_->weighting())
                         : found;
  }

  Point pilot_start() {
    const FamilyPointer family = objective_.passes.request.family;
    if (options_.strengths.size() > 1 || options_.relative || family->linear() || wide_) return {};
    const auto sample = objective_.passes.source.sample(objective_.size());
    if (!sample) return {};
    PathOptions loose = options_;
    loose.tolerance = 1e-3;
    Path guess;
    try {
      guess = PathSolver(*sample, family, loose).solve(true);
    } catch (const BadRows&) {
      // The sample may just have no rows of any weight. If not, the whole will say so.
    }
    if (guess.last.status != Status::converged) return {};
    Point point = objective_.at(coefficients(guess.fits[0]), quadratic_->weighting());
    // Rows that the sample lacks may be fitted far worse than its own.
    const double expected =
        guess.last.fit.size / guess.last.response.weight * objective_.summary().weight;
    return point.sums.fit.size < 2 * expected ? point : Point{};
  }

  Vector coefficients(const PathFit& fit) const {
    Spec spec = objective_.family().spec;
    spec.parameters = fit.parameters;
    return with_extras(*make_family(spec), fit.coef.values, options_.estimate_extras);
  }

  bool jump(Irls& irls, const PathFit& fit) {
    const Vector before = irls.point.coef;
    return irls.restart(coefficients(fit)) || !irls.restart(before);
  }

  void set_strength(Irls& irls, double strength) {
    penalty_.set(strength * objective_.summary().weight, options_.l1_ratio, scales_);
    // The squared scales hold each factor twice.
    for (Index j = 0, p = options_.factors.size(); p > 0 && j < scales_.size(); ++j) {
      if (scales_[j] > 0) penalty_.l2[j] /= options_.factors[j % p];
    }
    objective_.penalise(irls.point);
  }

  Status run(Irls& irls, double strength, double tolerance) {
    set_strength(irls, strength);
    return irls.minimise({tolerance, 0, Needs::nothing});
  }

  // The strength at which the hardest pull among the chosen coefficients just fails to move it.
  double holding_strength(const Vector& slope, const Eigen::ArrayX<bool>& chosen) {
    const Vector pulls =
        (chosen && scales_.array() > 0).select(slope.cwiseAbs().cwiseQuotient(scales_), 0.0);
    return pulls.lpNorm<Eigen::Infinity>() / objective_.summary().weight /
           std::max(options_.l1_ratio, 1e-3);
  }

  // Fits the free columns alone, and gives the least strength that would keep it so.
  double least_sufficient(Irls& irls) {
    Flags& active = objective_.coordinates.active;
    for (Index j = 0; j < scales_.size(); ++j) active[j] = active[j] && scales_[j] == 0;
    run(irls, 0, 1e-10);
    for (Index j = 0; j < scales_.size(); ++j) active[j] = active[j] || scales_[j] > 0;
    const Vector& slope = rule_.answer.coef.size() > 0 ? rule_.answer.slope : irls.point.sums.score;
    return holding_strength(slope, scales_.array() > 0) * (1 + 1e-9);
  }

  // Comes down to near a far weaker lasso by stages. A leap would fit the rows exactly with
  // whichever columns came first, and the penalty is then too faint to lead on to the right ones.
  void approach(Irls& irls, double strength) {
    double stage = holding_strength(irls.point.sums.score, irls.point.coef.array() == 0);
    if (!(stage > 300 * strength)) return;
    for (double tolerance = 1e-4; (stage /= 5) > 2 * strength && tolerance > 1e-20;
         tolerance /= 5) {
      run(irls, stage, tolerance);
    }
  }

  const PathOptions& options_;
  Objective objective_;
  bool wide_;
  std::unique_ptr<Quadratic> quadratic_;
  std::unique_ptr<ElasticNet> owned_ = std::make_unique<ElasticNet>();
  ElasticNet& penalty_ = *owned_;
  Proximal rule_;
  Vector scales_;  // by coefficient
};

}  // namespace

PathFit path_fit(Status status, double strength, const Irls& irls, const ElasticNet& penalty) {
  Solution found(status, irls);
  const double size = penalty.of(irls.point.coef + irls.step.move) / found.response.weight;
  return {status,         strength, std::move(found.coef), found.fit.deviance,
          found.constant, size,     found.parameters};
}

// Classes are penalised alike, with no reference, and reported as contrasts with the first.
Path solve_path(const Source& source, const FamilyPointer& family, const PathOptions& options) {
  Spec spec = family->spec;
  spec.symmetric = spec.symmetric || (spec.classes > 1 && family->predictors() == spec.classes - 1);
  const FamilyPointer fitted = make_family(spec);
  Path path = PathSolver(source, fitted, options).solve(true);
  if (path.last.status == Status::failed) path = PathSolver(source, fitted, options).solve(false);
  if (fitted->predictors() == family->predictors()) return path;
  const Index p = source.shape.columns, k = family->predictors();
  for (PathFit& fit : path.fits) {
    fit.coef = {fit.coef.values.tail(k * p) - fit.coef.values.head(p).replicate(k, 1)};
  }
  path.last.coordinates.null_space.resize(k * p, 0);
  return path;
}

}  // namespace likely::glm
