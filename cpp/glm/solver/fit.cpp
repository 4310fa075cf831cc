#include "glm/solver/fit.hpp"

#include <algorithm>

#include "glm/pass/parts.hpp"
#include "glm/solver/absorbed.hpp"
#include "glm/solver/rank.hpp"

namespace likely::glm {
namespace {

// The referee, which shortcuts must pass too: the Newton decrement of the last exact pass is small
// beside the deviance, or else beside its rounding.
bool is_stationary(const Irls& irls) {
  const Totals& fit = irls.point.sums.fit;
  const double rounding = 1e-12 * fit.expected * std::pow(extent(irls.point), 2);
  return irls.step.decrement <= 1e-7 * fit.size + rounding;
}

// One try at the maximum, from the best start with every shortcut, or with none from the null
// model.
class Attempt {
 public:
  Attempt(const Source& source, const FamilyPointer& family, const Options& options, bool shortcuts)
      : options_(options),
        objective_(source, family, options.wanted, options.separating),
        newton_(objective_, shortcuts && !(options.penalty && options.penalty->has_unknowns())),
        shortcuts_(shortcuts),
        small_(source.shape.rows * static_cast<double>(source.shape.columns) < 2e5),
        direct_(family->linear() && options.constraints.empty()) {
    objective_.constraints = options.constraints;
    objective_.separation_ruled_out = options.separation_ruled_out || options.firth;
    objective_.passes.wants_null = options.complete && family->traits.saturated;
    // An error of this length in the predictors is one of less than 1e-9 in the standard errors.
    goal_ = options.complete ? Goal{small_ ? 1e-10 : 1e-9, 0, Needs::covariance}
                             : Goal{small_ ? 1e-8 : 1e-6};
    if (direct_) goal_.length = kInfinity;
    if (options.penalty) {
      shortcuts = shortcuts && options.start.values.size() > 0;
      set_penalty(*options.penalty);
    }
    if (source.shape.absorbed) objective_.absorbed = std::make_shared<Absorbed>(objective_);
    Point start = shortcuts ? shortcut_start() : Point{};
    // A good start may still leave absorbed effects much of the deviance to explain.
    const bool trusted = source.shape.absorbed && options.start.values.size() > 0;
    goal_.doubts_start = start.valid() && !direct_ && !options.penalty && !trusted;
    status_ = minimise_from(start.valid() ? std::move(start) : cold_start());
    if (status_ != Status::poor_start) return;
    goal_.doubts_start = false;
    const Centred doubted = objective_.coordinates.centred(irls_->point.coef);
    const double value = irls_->point.total();
    status_ = prepare(cold_start());
    if (status_ == Status::infeasible || value < irls_->point.total()) {
      irls_->restart(objective_.coordinates.in_basis(doubted));
    }
    status_ = irls_->minimise(goal_);
  }

  Solution finish() {
    SelectedInverse inverse;
    double inflation = 1;
    while (is_found(status_) && (options_.complete || direct_ || options_.firth)) {
      if (on_boundary()) {
        objective_.separation_ruled_out = true;
        newton_.refactor(irls_->point);
      }
      // Rounding in the information grows in its inverse by the largest variance inflation factor.
      inverse = newton_.solver.information->select();
      if (penalty_) break;
      const Vector diagonal = irls_->point.sums.information.diagonal();
      inflation = diagonal.cwiseProduct(inverse.dense.diagonal().head(diagonal.size()))
                      .lpNorm<Eigen::Infinity>();
      if (!(inflation > (small_ ? 2e3 : 1e5)) || !change_basis()) break;
      goal_.doubts_start = false;
      if (!on_boundary()) status_ = irls_->minimise(goal_);
    }
    if (is_found(status_) && !(irls_->point.valid() && (direct_ || is_stationary(*irls_)))) {
      status_ = Status::failed;
    }
    if (direct_ && penalty_ && is_found(status_)) refine_penalised();
    Solution solution(status_ == Status::converged && on_bound_ ? Status::boundary : status_,
                      *irls_);
    if (penalty_) {
      solution.selection = selection_;
      if (selection_.extra_information.size() > 0)
        solution.extra_information = selection_.extra_information;
      solution.ridge = penalty_->ridge;
      solution.penalty = irls_->point.penalty;
    }
    if (!is_found(status_) || !(options_.complete || direct_ || options_.firth)) return solution;
    solution.inverse = std::move(inverse.dense);
    solution.effects_inverse = std::move(inverse);
    const bool has_prior =
        options_.firth && objective_.penalty && !std::isnan(irls_->point.penalty);
    solution.log_determinant =
        has_prior ? -2 * irls_->point.penalty : newton_.solver.information->log_determinant();
    if (direct_ && !penalty_) refine(solution, inflation);
    if (objective_.absorbed && options_.complete) objective_.absorbed->describe(solution);
    if (direct_) solution.pearson = solution.fit.deviance;
    if (objective_.passes.wants_null) objective_.passes.null.settle();
    solution.null_deviance = objective_.passes.null.deviance;
    solution.passes = objective_.passes.count;
    return solution;
  }

 private:
  bool on_boundary() const { return status_ == Status::boundary && irls_->step.move.isZero(0); }

  Point cold_start() {
    return null_start(objective_, options_.estimate_extras, Weighting::observed);
  }

  Point shortcut_start() {
    const bool extras = options_.estimate_extras, given = options_.start.values.size() > 0;
    Vector coef = options_.start.values;
    if (given) coef.conservativeResizeLike(Vector::Zero(objective_.size()));
    Point point =
        given ? objective_.at(with_extras(objective_.family(), coef, extras), Weighting::observed)
              : pilot_start(objective_, newton_, extras, options_.first_pass.get());
    return point.valid() || penalty_ ? point : response_start(objective_, newton_, extras);
  }

  // Converged stands for ready.
  Status prepare(Point start) {
    // The identity link has no curvature, and so no bias to take out.
    if (start.valid() && options_.firth && objective_.family().spec.link != Link::identity) {
      objective_.penalty.reset();
      start = objective_.at(start.coef, Weighting::expected);
      newton_.refactor(start);
      objective_.penalty = std::make_unique<Firth>();
      objective_.penalise(start);
    }
    if (start.valid() && !options_.constraints.empty()) {
      Irls homotopy(objective_, newton_, std::move(start));
      start = meet_constraints(homotopy, newton_) ? std::move(homotopy.point) : Point{};
    }
    irls_.emplace(objective_, newton_, std::move(start));
    return irls_->point.valid() ? Status::converged : Status::infeasible;
  }

  Status minimise_from(Point start) {
    Status status = prepare(std::move(start));
    if (is_found(status) && penalty_ && options_.penalty->has_unknowns()) {
      status =
          select_penalty(*irls_, newton_, *penalty_, *options_.penalty, shortcuts_, selection_);
      on_bound_ = status == Status::boundary;
    }
    return is_found(status) ? irls_->minimise(goal_) : status;
  }

  // Until they are chosen, the strengths are 1 and the covariances the identity.
  void set_penalty(const PenaltyOptions& given) {
    if (const auto& crossings = objective_.shape().crossings; crossings && crossings->empty()) {
      *crossings = cross(objective_.shape().groups, objective_.passes.source.in_memory()->keep);
    }
    auto own = std::make_unique<QuadraticPenalty>();
    own->ridge = given.ridge + given.smoothing.rowwise().sum();
    own->mean = given.mean;
    own->linear.setZero(given.ridge.size());
    for (std::size_t f = 0; f < given.random.size(); ++f) {
      const Index q = given.random[f] ? objective_.shape().groups[f].width() : 0;
      own->roots.push_back({Matrix::Identity(q, q), Matrix::Identity(q, q)});
    }
    for (const double weight : own->ridge) objective_.coordinates.penalised.push_back(weight > 0);
    penalty_ = own.get();
    objective_.penalty = std::move(own);
  }

  // The information of least squares is the same everywhere, so a pass for the score is enough.
  void refine_penalised() {
    irls_->point = objective_.at(irls_->point.coef + irls_->step.move, Weighting::none);
    irls_->step = newton_.propose(irls_->point, goal_);
  }

  // Moves to a better basis, unless its rounding would push a point on the boundary outside.
  bool change_basis() {
    const Basis basis = objective_.coordinates.basis;
    Point point = irls_->point;
    if (!recondition(objective_, point, 0.01) && !recondition(objective_, point, 0.5)) return false;
    if (!point.valid()) {
      objective_.coordinates.basis = basis;
      return false;
    }
    irls_->point = std::move(point);
    newton_.solver.forget();
    return true;
  }

  // Least squares needs one Gram matrix, and more passes only where digits are at risk.
  void refine(Solution& solution, double inflation) {
    const double before = irls_->point.sums.fit.deviance;
    Request request = objective_.passes.request.score_only();
    request.predictor = Predictor::compensated;
    const bool delicate =
        !request.basis.replacements.empty() || solution.fit.deviance < 1e-6 * before;
    const int rounds = delicate ? 3 : small_ || inflation * before > 1e4 * solution.fit.deviance;
    const auto sums = [&](const Matrix& at) {
      request.coef = at;
      const Sums found = objective_.passes.source.evaluate(request);
      ++objective_.passes.count;
      return (Matrix(at.rows() + 1, 1) << found.score, found.fit.deviance).finished();
    };
    const auto solve = [&](Vector score) { return newton_.solver.step(std::move(score)); };
    Matrix coef = solution.coef.values;
    if (rounds > 0)
      solution.fit.deviance = refine_least_squares(request.basis, coef, rounds, sums, solve)[0];
    solution.coef = {coef};
  }

  const Options& options_;
  Objective objective_;
  Newton newton_;
  bool shortcuts_, small_, direct_;
  Goal goal_;
  std::optional<Irls> irls_;
  Status status_;
  QuadraticPenalty* penalty_ = nullptr;
  Selection selection_;
  bool on_bound_ = false;
};

double value_of(const Solution& solution, bool firth) {
  return solution.fit.deviance - 2 * solution.constant - (firth ? solution.log_determinant : 0);
}

// The other attempt counts if it found a clearly better maximum, or the only one.
Solution better_of(Solution one, Solution other, bool firth) {
  one.passes = other.passes += one.passes;
  if (!is_found(one.status) || !is_found(other.status))
    return one.status <= other.status ? one : other;
  return value_of(other, firth) < value_of(one, firth) - 1e-9 * one.fit.size ? other : one;
}

// A shortcut may only cost time: if it fails, or ends worse than the null model, start again.
Solution refereed(const Source& source, const FamilyPointer& family, const Options& options) {
  Solution quick = Attempt(source, family, options, true).finish();
  const bool has_null =
      options.constraints.empty() && !options.firth && !options.penalty && options.wanted.empty();
  const bool worse = has_null && quick.fit.deviance > (1 + 1e-6) * quick.null_deviance;
  if (quick.status <= Status::diverging && !worse) return quick;
  return better_of(std::move(quick), Attempt(source, family, options, false).finish(),
                   options.firth);
}

// Where every predictor is known to within a half, the penalty's curvature is small beside the
// likelihood's. Elsewhere a far-out row can give it a second maximum, near where that row's
// predictor is zero. So Firth's fit starts from the plain maximum, and there from the null model
// too.
Solution solve_firth(const Source& source, const FamilyPointer& family, Options options) {
  Options plain = options;
  plain.firth = plain.complete = plain.separation_ruled_out = false;
  const Solution near =
      options.start.values.size() > 0 ? Solution{} : refereed(source, family, plain);
  if (near.coef.values.size() > 0) options.start = near.coef;
  Solution found = refereed(source, family, options);
  found.passes += near.passes;
  if (is_found(found.status) && (!family->canonical() || near.passes == 0)) return found;
  if (is_found(found.status)) {
    const Vector se = found.inverse.diagonal().head(found.coordinates.size()).cwiseSqrt();
    if (se.dot(Vector(found.coordinates.magnitudes.replicate(family->predictors(), 1))) < 0.5)
      return found;
  }
  found = better_of(std::move(found), Attempt(source, family, options, false).finish(), true);
  if (near.status != Status::diverging || !family->canonical()) return found;
  // The plain fit may have stopped while a far-out row still held the others back.
  plain.start = near.coef;
  plain.separation_ruled_out = true;
  const Solution limit = Attempt(source, family, plain, true).finish();
  if (limit.coef.values.size() == 0) return found;
  Objective objective(source, family, found.coordinates.active);
  objective.penalty = std::make_unique<Firth>();
  double least = kInfinity;
  for (double share = 1; share > 1e-9; share /= 3) {
    const Point point = objective.at(share * limit.coef.values, Weighting::expected);
    if (point.total() > least) break;
    if (point.valid()) std::tie(least, options.start.values) = std::pair(point.total(), point.coef);
  }
  return better_of(std::move(found), Attempt(source, family, options, true).finish(), true);
}

// With extra parameters of its own, for a family whose deviance depends on them.
double null_deviance_of(const Source& source, FamilyPointer family, Options options) {
  const Index p = source.shape.columns;
  Flags wanted;
  std::optional<Rows> rows;
  if (source.in_memory()) rows = *source.in_memory();
  for (Index j = 0; j < p * family->predictors(); j += rows ? p : 1) {
    wanted.push_back(j % p == 0 && source.shape.intercept &&
                     (options.wanted.empty() || options.wanted[j]));
  }
  if (rows && !family->spec.parts.empty()) {
    family = keep_intercepts(*family, *rows);
    wanted.assign(rows->design.columns, true);
  } else if (rows) {
    rows->design = {rows->design.rows, 1, true, {}, {}, {}};
    if (source.shape.absorbed) wanted = {true};
  }
  for (const Part& part : family->spec.parts) {
    if (part.intercept) wanted[part.first] = true;
  }
  options = {.wanted = wanted, .estimate_extras = options.estimate_extras, .complete = false};
  if (!rows && !source.shape.groups.empty()) return kNaN;
  if (rows) rows->groups.clear();
  const std::vector<double> centre(rows ? rows->design.columns : 0);
  const Solution null = rows ? refereed(MemorySource(*rows, centre), family, options)
                             : refereed(source, family, options);
  return null.status <= Status::diverging ? null.fit.deviance : kNaN;
}

}  // namespace

Solution::Solution(Status found, const Irls& irls) : Scalars(irls.point.sums), status(found) {
  const Objective& objective = irls.objective;
  const Point& point = irls.point;
  if (status > Status::failed) status = Status::failed;
  response = *objective.passes.summary;
  fingerprint = objective.passes.fingerprint;
  coordinates = objective.coordinates;
  passes = objective.passes.count;
  if (!point.valid() || irls.step.move.size() != point.coef.size()) return;
  const Index m = point.coef.size() - objective.size();
  const Vector last = is_found(status) ? Vector(point.coef + irls.step.move) : point.coef;
  coef = coordinates.centred(last.head(objective.size()));
  parameters = m > 0 ? point.family->parameters(std::span(last.data(), last.size()).last(m))
                     : point.family->spec.parameters;
  extra_information = point.sums.border.bottomRows(m).diagonal() + point.sums.score.tail(m);
  if (status == Status::diverging) {
    const Index size = objective.absorbed ? coordinates.size() : coordinates.dense();
    divergence = coordinates.centred(irls.step.move.head(size)).values * (500 / scale(point));
  }
  if (is_found(status)) {
    fit.deviance =
        std::max(fit.deviance - irls.step.deviance_decrease, std::min(fit.deviance, 0.0));
  }
}

Vector refine_least_squares(const Basis& basis, Matrix& coef, int rounds,
                            const std::function<Matrix(const Matrix&)>& sums,
                            const std::function<Vector(Vector)>& solve) {
  Vector squares(coef.cols());
  for (bool moved = true; moved && rounds-- > 0;) {
    const Matrix found = sums(coef);
    moved = false;
    for (Index c = 0; c < coef.cols(); ++c) {
      const Vector score = found.col(c).head(coef.rows());
      Vector step = solve(score);
      squares[c] = std::max(found(coef.rows(), c) - step.dot(score), 0.0);
      to_centred(basis, step.data());
      coef.col(c) += step;
      moved = moved || (step.array().abs() > 1e-14 * coef.col(c).array().abs()).any();
    }
  }
  return squares;
}

Solution solve(const Source& source, const FamilyPointer& family, const Options& options) {
  if (absorbs(source.shape, options) && !source.shape.absorbed) {
    return solve_absorbed(source, family, options);
  }
  Solution solution =
      options.firth ? solve_firth(source, family, options) : refereed(source, family, options);
  if (options.complete && is_found(solution.status) && std::isnan(solution.null_deviance) &&
      !family->traits.saturated) {
    solution.null_deviance = null_deviance_of(source, family, options);
  }
  return solution;
}

}  // namespace likely::glm
