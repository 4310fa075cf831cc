// The unknowns are the log strengths; for each random term a lower triangle L, where L L' is its
// covariance in units of a typical level's sampling error; and the extra parameters. Under ML the
// unpenalised coefficients are not at the joint mode, and a linear tilt on each stands for them.
//
// With the working weights held, the criterion needs no rows. That gives a start, and is exact for
// least squares. Otherwise one more pass gives the part of the gradient that acts through the
// weights. The steps are Newton's with the average information (Gilmour, Thompson and Cullis 1995).
#include "glm/solver/laplace.hpp"

#include "linalg/symmetric.hpp"

namespace likely::glm {
namespace {

// Keeps the precision finite where a covariance is singular, and changes the criterion by as much.
constexpr double kLeastVariance = 1e-10;
constexpr double kLongestLogStep = 5;

Matrix lower_root(const Matrix& a) { return Cholesky(a, Flags(a.rows(), true), 1e-15).root(a); }
Matrix sandwiched(const Matrix& outer, const Matrix& inner) {
  return product(product(outer, inner), outer.transpose());
}

struct RandomTerm {
  Index term, levels, width;
  Index first;   // of its effects among the coefficients
  Index place;   // of its triangle among the unknowns
  Matrix units;  // the covariance is units L L' units'
  Matrix inverse_units;
  Matrix to_spherical = {}, from_spherical = {};  // from and to those units

  Matrix triangle(const Vector& x) const {
    Matrix lower = Matrix::Zero(width, width);
    each([&](Index j, Index row, Index column) { lower(row, column) = x[j]; });
    return lower;
  }
  Matrix covariance(const Vector& x) const { return product(triangle(x), triangle(x).transpose()); }
  void set_covariance(const Matrix& covariance, Vector& x) const {
    const Matrix lower = lower_root(covariance);
    each([&](Index j, Index row, Index column) { x[j] = lower(row, column); });
  }
  void each(const auto& body) const {
    for (Index row = 0, j = place; row < width; ++row) {
      for (Index column = 0; column <= row; ++column) body(j++, row, column);
    }
  }
  Matrix of(const Vector& coef) const {
    return coef.segment(first, levels * width).reshaped(levels, width);
  }
};

// Minus the criterion at some unknowns.
struct Evaluation {
  Vector x;
  double value = kInfinity, dispersion = 1;
  Vector gradient = {};
  Matrix curvature = {};
  Vector fixed_point = {};  // the update of Wood and Fasiolo (2017), which is good from afar
  double distance = 0;      // the log of the largest factor in that update
};

class Laplace {
 public:
  Laplace(Irls& irls, Newton& newton, QuadraticPenalty& penalty, const PenaltyOptions& options);

  Status run(Selection& selection);

 private:
  void set(const Vector& x);
  Evaluation evaluate(Vector x, bool exact);
  void differentiate(Evaluation& at, const Vector& coef, const SelectedInverse& inverse,
                     const Vector& slope, const Vector& adjoint, double dispersion_curvature) const;
  double profile_dispersion(Evaluation& at, double deviance) const;
  double hold_unpenalised(SelectedInverse& inverse) const;
  Vector newton_step(const Evaluation& at, const Matrix& curvature, bool exact) const;
  // Gives the decrease that its last step, which is taken unchecked, still promised.
  double descend(Evaluation& at, bool exact, double tolerance);
  void fit_working_models(Evaluation& at);
  double profile_curvature(const Evaluation& at, Index j);

  Irls& irls_;
  Objective& objective_;
  Newton& newton_;
  QuadraticPenalty& penalty_;
  const PenaltyOptions& options_;
  Index smooths_, first_extra_, first_tilt_;
  std::vector<RandomTerm> terms_;
  std::vector<Extra> extras_;
  std::vector<Index> tilted_;
  Vector start_;
  double promised_ = kInfinity;
};

Laplace::Laplace(Irls& irls, Newton& newton, QuadraticPenalty& penalty,
                 const PenaltyOptions& options)
    : irls_(irls),
      objective_(irls.objective),
      newton_(newton),
      penalty_(penalty),
      options_(options),
      smooths_(options.smoothing.cols()) {
  const Sums& sums = irls.point.sums;
  const Index p = objective_.coordinates.dense();
  // Each starts where the penalty is about as strong as the information.
  std::vector<double> x;
  for (const auto& weights : options.smoothing.colwise()) {
    double total = 0, count = 0;
    for (Index j = 0; j < p; ++j) {
      if (!(weights[j] > 0 && sums.information(j, j) > 0)) continue;
      total += std::log(sums.information(j, j) / weights[j]);
      ++count;
    }
    x.push_back(count > 0 ? total / count : 0);
  }
  Index first = p;
  for (Index f = 0; f < std::ssize(options.random); ++f) {
    const Grouping& group = objective_.shape().groups[f];
    const Index q = group.width();
    Matrix typical(q, q);
    for (Index e = 0; e < q * q; ++e)
      typical(e) = sums.groups.terms[f].col(e / q * (p + q) + p + e % q).mean();
    typical.diagonal() = typical.diagonal().cwiseAbs().array() * (1 + 1e-12) + 1e-200;
    const Matrix root = lower_root(typical);
    const Matrix units = product(Cholesky(typical, Flags(q, true), 0).inverse(), root);
    if (options.random[f]) {
      terms_.push_back({f, group.levels, q, first, std::ssize(x), units, root.transpose()});
      terms_.back().each([&](Index, Index row, Index column) { x.push_back(row == column); });
    }
    first += group.levels * q;
  }
  first_extra_ = std::ssize(x);
  if (irls.point.coef.size() > objective_.size())
    extras_ = irls.point.family->extras(objective_.summary());
  for (const Extra& extra : extras_) x.push_back(extra.value);
  first_tilt_ = std::ssize(x);
  start_ = Vector::Map(x.data(), first_tilt_);
  Flags& active = objective_.coordinates.active;
  std::fill(active.begin() + objective_.size(), active.end(), false);
}

void Laplace::set(const Vector& x) {
  penalty_.ridge = options_.ridge;
  for (Index j = 0; j < smooths_; ++j) penalty_.ridge += std::exp(x[j]) * options_.smoothing.col(j);
  for (RandomTerm& term : terms_) {
    const Spectrum spectrum(term.covariance(x));
    const Vector sizes = (spectrum.values.cwiseMax(0.0).array() + kLeastVariance).sqrt();
    term.from_spherical = spectrum.vectors * sizes.asDiagonal();
    term.to_spherical = sizes.cwiseInverse().asDiagonal() * spectrum.vectors.transpose();
    penalty_.roots[term.term] = {product(term.units, term.from_spherical),
                                 product(term.to_spherical, term.inverse_units)};
  }
  for (Index j = 0; j < std::ssize(tilted_); ++j) penalty_.tilt[tilted_[j]] = x[first_tilt_ + j];
  Vector coef = irls_.point.coef;
  coef.tail(std::ssize(extras_)) = x.segment(first_extra_, std::ssize(extras_));
  if (coef == irls_.point.coef && irls_.point.valid()) {
    objective_.penalise(irls_.point);
  } else {
    irls_.restart(std::move(coef));
  }
}

// Adds the part of the value that depends on the dispersion, and gives its curvature in the log.
double Laplace::profile_dispersion(Evaluation& at, double deviance) const {
  constexpr double kLogTwoPi = 1.8378770664093454836;
  const Coordinates& coordinates = objective_.coordinates;
  const double nobs = objective_.summary().nobs;
  double integrated = 0;
  for (Index j = 0; j < coordinates.dense() && options_.reml; ++j) {
    integrated += coordinates.active[j] && !coordinates.penalised[j];
  }
  if (objective_.shape().absorbed) {
    const auto first = coordinates.active.begin() + coordinates.dense();
    integrated += static_cast<double>(std::count(first, first + coordinates.effects, true));
  }
  if (!options_.free_dispersion) {
    at.value += (deviance - integrated * kLogTwoPi) / 2;
    return kInfinity;
  }
  deviance = std::max(deviance, 1e-300);
  double log_dispersion = std::log(deviance / (nobs - integrated));
  for (int step = 0;; ++step) {
    const auto [value, first, second] =
        options_.saturated ? options_.saturated(log_dispersion)
                           : std::array{-nobs / 2 * (kLogTwoPi + log_dispersion), -nobs / 2, 0.0};
    const double half = deviance / 2 * std::exp(-log_dispersion),
                 curvature = std::max(half - second, half / 2);
    const double slope = -half - first - integrated / 2, move = -slope / curvature;
    if (std::abs(move) > 1e-7 && step < 50) {
      log_dispersion += std::clamp(move, -2.0, 2.0);
      continue;
    }
    at.value += half - value - integrated / 2 * (kLogTwoPi + log_dispersion) + slope * move / 2;
    at.dispersion = std::exp(log_dispersion + move);
    return curvature;
  }
}

// Conditions the dense and spherical parts of the inverse on the unpenalised coefficients, and
// gives the change in the log determinant.
double Laplace::hold_unpenalised(SelectedInverse& inverse) const {
  const Coordinates& coordinates = objective_.coordinates;
  const Index p = coordinates.dense();
  const Matrix whole = inverse.dense.topLeftCorner(p, p);
  Flags held(p);
  for (Index j = 0; j < p; ++j) held[j] = whole(j, j) > 0 && !coordinates.penalised[j];
  const Cholesky factor(whole, held, 0);
  const Matrix precision = factor.inverse();
  inverse.dense.topLeftCorner(p, p) -= sandwiched(whole, precision);
  for (const RandomTerm& term : terms_) {
    const Index q = term.width;
    const auto part = [&](Index a) {
      return inverse.groups.terms[term.term].middleCols(a * (p + q), p);
    };
    Matrix explained(q, q);
    for (Index a = 0; a < q; ++a) {
      const Matrix weighted = product(part(a), precision);
      for (Index b = 0; b < q; ++b) explained(a, b) = weighted.cwiseProduct(part(b)).sum();
    }
    inverse.spherical[term.term] -= sandwiched(penalty_.roots[term.term].inverse, explained);
  }
  return factor.log_determinant();
}

Evaluation Laplace::evaluate(Vector x, bool exact) {
  Evaluation at{std::move(x)};
  Point& point = irls_.point;
  const Coordinates& coordinates = objective_.coordinates;
  const Centred before = coordinates.centred(point.coef);
  set(at.x);
  const double unit =
      options_.free_dispersion ? point.sums.fit.size / objective_.summary().nobs : 1;
  const Goal goal{1e-9, unit * std::clamp(1e-4 * promised_, 1e-11, 1e-5)};
  if (!point.valid() || (exact && !is_found(irls_.within_domain(goal)))) {
    irls_.restart(coordinates.in_basis(before));
    return at;
  }
  if (!exact || irls_.step.move.isZero(0)) newton_.refactor(point);
  if (!point.valid()) return at;
  const Vector move = exact ? irls_.step.move : newton_.solver.step(point.gradient);
  const Vector coef = point.coef + move;
  const Index p = coordinates.dense(), m = std::ssize(extras_);

  // Between terms a second factor is dear, and without the pass only sums over levels are needed.
  const bool conditions = !options_.reml && !exact && terms_.size() > 1;
  std::unique_ptr<Information> of_penalised;
  if (!options_.reml && !conditions) {
    Flags wanted = coordinates.active;
    for (Index j = 0; j < p; ++j) wanted[j] = wanted[j] && coordinates.penalised[j];
    of_penalised = factor_among(objective_, point, wanted);
  }
  const Information& integrated = of_penalised ? *of_penalised : *newton_.solver.information;
  SelectedInverse inverse = integrated.select();
  at.value = integrated.log_determinant() / 2 - (m > 0 ? 0 : point.sums.constant);
  if (conditions) at.value += hold_unpenalised(inverse) / 2;
  for (Index j = 0; j < p; ++j) {
    if (coordinates.active[j] && coordinates.penalised[j])
      at.value -= std::log(penalty_.ridge[j]) / 2;
  }
  const double curvature = profile_dispersion(
      at, point.total() - move.dot(point.gradient) - 2 * penalty_.tilt.dot(coef.head(p)));

  // The slope of the value in the coefficients and the extras, with the other unknowns held.
  Vector slope = Vector::Zero(coef.size());
  if (exact) {
    Request request = objective_.passes.request.score_only();
    request.coef = point.coef.head(objective_.size());
    request.family = point.family;
    request.determinant = true;
    request.extras = m > 0;
    request.inverse = inverse.dense;
    request.group_inverse = std::move(inverse.groups);
    // This pass sets the peak of memory. The factor of one grouped term is as large as its tables,
    // and costs little to make again.
    const bool releases = objective_.shape().groups.size() == 1;
    of_penalised.reset();
    if (releases) newton_.solver.information.reset();
    slope = objective_.passes.source.evaluate(request).score;
    ++objective_.passes.count;
    request.group_inverse = {};
    if (releases) newton_.refactor(point);
    at.value += slope.dot(move);
  }
  slope.head(p) -= penalty_.tilt / at.dispersion;
  for (Index e = 0; e < m; ++e) {
    slope[objective_.size() + e] -=
        point.sums.score[objective_.size() + e] - point.sums.border.col(e).dot(move);
  }
  differentiate(at, coef, inverse, slope,
                exact ? newton_.solver.step(slope) : Vector::Zero(coef.size()), curvature);
  if (!std::isfinite(at.value + at.gradient.sum() + at.curvature.sum())) at.value = kInfinity;
  return at;
}

// Each unknown pulls on the coefficients, which move by minus the inverse information times that.
// `adjoint` is the inverse information times the slope.
void Laplace::differentiate(Evaluation& at, const Vector& coef, const SelectedInverse& inverse,
                            const Vector& slope, const Vector& adjoint,
                            double dispersion_curvature) const {
  const Index count = at.x.size(), p = objective_.coordinates.dense();
  const double phi = at.dispersion;
  const Point& point = irls_.point;
  Matrix pulls = Matrix::Zero(coef.size(), count), own = Matrix::Zero(count, count);
  Vector changes = Vector::Zero(count);  // of the penalised deviance
  at.gradient.setZero(count);
  at.fixed_point = at.x;

  Vector prior = (penalty_.ridge.array() > 0).select(penalty_.ridge.cwiseInverse(), 0.0);
  for (Index j = 0; j < p; ++j) prior[j] *= objective_.coordinates.active[j];
  for (Index j = 0; j < smooths_; ++j) {
    const Vector weights = std::exp(at.x[j]) * options_.smoothing.col(j);
    pulls.col(j).head(p) = weights.cwiseProduct(coef.head(p));
    changes[j] = pulls.col(j).dot(coef);
    const double freedom = weights.dot(prior - inverse.dense.diagonal().head(p));
    at.gradient[j] = (changes[j] / phi - freedom) / 2;
    for (Index i = 0; i <= j; ++i) {
      own(i, j) = own(j, i) =
          pulls.col(i).head(p).cwiseProduct(prior).dot(pulls.col(j).head(p)) / (2 * phi);
    }
    const double factor =
        std::log(std::clamp(std::max(freedom * phi, 1e-300) / changes[j], 1e-3, 20.0));
    at.fixed_point[j] += factor;
    at.distance = std::max(at.distance, std::abs(factor));
  }

  for (const RandomTerm& term : terms_) {
    const Index q = term.width;
    const QuadraticPenalty::Root& root = penalty_.roots[term.term];
    const Matrix effects = product(term.of(coef), root.inverse.transpose());
    const Matrix squares = product(effects.transpose(), effects) / phi;
    const Matrix freedom = term.levels * Matrix::Identity(q, q) - inverse.spherical[term.term];
    const Matrix by_covariance = (freedom - squares) / 2;
    const Matrix convex =
        Spectrum(sandwiched(term.to_spherical.transpose(), by_covariance)).mapped([](double v) {
          return std::max(v, 0.0);
        });
    const Matrix lower = term.triangle(at.x), spherical = product(term.to_spherical, lower);
    std::vector<Matrix> moves;
    term.each([&](Index j, Index row, Index column) {
      const Matrix half = product(term.to_spherical.col(row), spherical.col(column).transpose());
      const Matrix& move = moves.emplace_back(half + half.transpose());
      pulls.col(j).segment(term.first, term.levels * q) =
          -product(effects, product(move, root.inverse)).reshaped();
      changes[j] = -phi * move.cwiseProduct(squares).sum();
      at.gradient[j] = move.cwiseProduct(by_covariance).sum();
      term.each([&](Index i, Index other_row, Index other_column) {
        if (i > j) return;
        own(i, j) = own(j, i) =
            product(move, squares).cwiseProduct(moves[i - term.place]).sum() / 2 +
            (column == other_column ? 2 * convex(row, other_row) : 0);
      });
    });
    const Matrix scale =
        Spectrum(freedom).mapped([](double v) { return 1 / std::sqrt(std::max(v, 1e-8)); });
    const Matrix factor = Spectrum(sandwiched(scale, squares)).mapped([&](double v) {
      v = std::clamp(v, 0.05, 1e3);
      at.distance = std::max(at.distance, std::abs(std::log(v)));
      return v;
    });
    term.set_covariance(sandwiched(term.from_spherical, factor), at.fixed_point);
  }

  for (Index j = first_extra_, e = 0; j < first_tilt_; ++j, ++e) {
    pulls.col(j) = point.sums.border.col(e);
    at.gradient[j] = slope[objective_.size() + e];
    own.col(j).segment(first_extra_, std::ssize(extras_)) =
        point.sums.border.col(e).tail(std::ssize(extras_));
  }
  for (Index j = first_tilt_; j < count; ++j) pulls(tilted_[j - first_tilt_], j) = 1;

  for (Index j = 0; j < count; ++j) {
    at.gradient[j] -= adjoint.dot(pulls.col(j));
    const Vector moved = newton_.solver.step(pulls.col(j));
    const Index first = j < first_extra_ ? 0 : j < first_tilt_ ? first_extra_ : first_tilt_;
    const double weight = (j < first_extra_ ? -0.5 : j < first_tilt_ ? -1 : 1) / phi;
    for (Index i = first; i <= j; ++i) own(j, i) = own(i, j) += weight * moved.dot(pulls.col(i));
  }
  at.curvature =
      own - product(changes, changes.transpose()) / (4 * phi * phi * dispersion_curvature);
  for (Index j = first_extra_; j < first_tilt_; ++j)
    at.curvature(j, j) = std::abs(at.curvature(j, j));
}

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
  for (Index e = 0, j = first_extra_; j < first_tilt_; ++e, ++j) {
    free[j] =
        at.gradient[j] < 0 ? at.x[j] < extras_[e].bounds.high : at.x[j] > extras_[e].bounds.low;
    free[j] = free[j] && exact;
    longest[j] = extras_[e].usual.holds(at.x[j]) ? 2 : kLongestLogStep;
  }
  longest.tail(count - first_tilt_).setConstant(kInfinity);
  Matrix damped = curvature;
  damped.diagonal() =
      curvature.diagonal().cwiseMax(0.0) + at.gradient.cwiseAbs().cwiseQuotient(longest);
  for (double boost = 1e-10;; boost *= 10) {
    damped.diagonal() = damped.diagonal().array() * (1 + boost) + 1e-200;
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
    if (next.value == kInfinity || share * step.head(first_tilt_).lpNorm<Eigen::Infinity>() > 1.5)
      secants.clear();
    if (next.value == kInfinity) continue;
    if (secants.size() == 4) secants.erase(secants.begin());
    secants.emplace_back(next.x - at.x, next.gradient - at.gradient);
    at = std::move(next);
  }
  return promised_;
}

// Chooses the penalty for one weighted least-squares problem after another.
void Laplace::fit_working_models(Evaluation& at) {
  const bool linear = objective_.family().linear();
  for (int round = 0; round < 8 && at.value < kInfinity; ++round) {
    for (int update = 0; update < 4 && at.distance > (round == 0 ? 1 : 2); ++update) {
      Evaluation next = evaluate(at.fixed_point, false);
      if (!(next.value < at.value)) break;
      at = std::move(next);
    }
    if (linear || round > 0) descend(at, false, linear ? 1e-7 : 1e-2);
    if (linear && at.dispersion * objective_.summary().nobs > 1e-5 * irls_.point.sums.fit.size)
      return;
    for (Index e = 0, j = first_extra_; j < first_tilt_; ++e, ++j) {
      const double move = std::clamp(-at.gradient[j] / at.curvature(j, j), -1.0, 1.0);
      if (extras_[e].usual.holds(at.x[j] + move)) at.x[j] += move;
    }
    set(at.x);
    irls_.run({.length = 1e-9, .most_steps = 1});
    if (!irls_.point.valid() || (linear ? round == 2 : round > 0 && irls_.step.length < 0.2))
      return;
    at = evaluate(at.x, false);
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

Status Laplace::run(Selection& selection) {
  Evaluation at = evaluate(start_, false);
  fit_working_models(at);
  if (!irls_.point.valid()) return Status::failed;
  if (!objective_.family().linear()) {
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
      if (coordinates.active[j] && !coordinates.penalised[j]) tilted_.push_back(j);
    }
    at.x.conservativeResizeLike(Vector::Zero(first_tilt_ + std::ssize(tilted_)));
    promised_ = kInfinity;
    at = evaluate(at.x, true);
    if (at.value < kInfinity) promised_ = descend(at, true, 1e-7);
  }
  if (!(at.value < kInfinity && promised_ < 1e-2)) return Status::failed;

  bool on_bound = false;
  Vector information = Vector::Zero(std::ssize(extras_));
  for (Index e = 0, j = first_extra_; j < first_tilt_; ++e, ++j) {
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

}  // namespace

Status select_penalty(Irls& irls, Newton& newton, QuadraticPenalty& penalty,
                      const PenaltyOptions& options, Selection& selection) {
  return Laplace(irls, newton, penalty, options).run(selection);
}

}  // namespace likely::glm
