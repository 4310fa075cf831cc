// The value of the criterion, and its derivatives.
#include "glm/solver/laplace_criterion.hpp"

#include "linalg/stacks.hpp"
#include "linalg/vectors.hpp"

namespace likely::glm {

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
  first_linear_ = std::ssize(x);
  start_ = Vector::Map(x.data(), first_linear_);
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
  for (Index j = 0; j < std::ssize(unpenalised_); ++j)
    penalty_.linear[unpenalised_[j]] = x[first_linear_ + j];
  Point& point = irls_.point;
  const auto extras = x.segment(first_extra_, std::ssize(extras_));
  if (point.coef.tail(extras.size()) == extras && point.valid()) return objective_.penalise(point);
  point.coef.tail(extras.size()) = extras;
  irls_.restart(point.coef);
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
    // In spherical units before they are squared, or rounding would hide a variance near 0.
    const Matrix& to_spherical = penalty_.roots[term.term].inverse;
    std::vector<Matrix> parts(q, Matrix::Zero(term.levels, p));
    for (Index a = 0; a < q; ++a) {
      for (Index b = 0; b < q; ++b)
        parts[a] += to_spherical(a, b) * inverse.groups.terms[term.term].middleCols(b * (p + q), p);
    }
    for (Index a = 0; a < q; ++a) {
      const Matrix weighted = product(parts[a], precision);
      for (Index b = 0; b < q; ++b)
        inverse.spherical[term.term](a, b) -= weighted.cwiseProduct(parts[b]).sum();
    }
  }
  return factor.log_determinant();
}

Evaluation Laplace::evaluate(Vector x, bool exact, double ceiling) {
  Evaluation at{std::move(x)};
  Point& point = irls_.point;
  const Coordinates& coordinates = objective_.coordinates;
  const Centred before = coordinates.centred(evaluated(point.coef));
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
  const Vector move =
      exact ? evaluated(irls_.step.move) : newton_.solver.step(evaluated(point.gradient));
  const Vector coef = evaluated(point.coef + move);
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
  SelectedInverse inverse = conditions ? integrated.select() : SelectedInverse{};
  at.value = integrated.log_determinant() / 2 - (m > 0 ? 0 : point.sums.constant);
  if (conditions) at.value += hold_unpenalised(inverse) / 2;
  for (Index j = 0; j < p; ++j) {
    if (coordinates.active[j] && coordinates.penalised[j])
      at.value -= std::log(penalty_.ridge[j]) / 2;
  }
  const double curvature = profile_dispersion(
      at, point.total() - inner(move, point.gradient) - 2 * penalty_.linear.dot(coef.head(p)));
  if (at.value > ceiling) return {std::move(at.x)};
  if (!conditions) inverse = integrated.select();

  // The slope of the value in the coefficients and the extras, with the other unknowns held.
  Vector slope = exact ? Vector() : evaluated(Vector::Zero(coef.size()));
  if (exact) {
    Request request = objective_.passes.request.score_only();
    request.coef = evaluated(point.coef.head(objective_.size()));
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
    at.value += inner(slope, move);
  }
  slope.head(p) -= penalty_.linear / at.dispersion;
  for (Index e = 0; e < m; ++e) {
    slope[objective_.size() + e] -=
        point.sums.score[objective_.size() + e] - point.sums.border.col(e).dot(move);
  }
  differentiate(at, coef, inverse, slope, exact ? newton_.solver.step(evaluated(slope)) : Vector(),
                curvature);
  if (!std::isfinite(at.value + at.gradient.sum() + at.curvature.sum())) at.value = kInfinity;
  return at;
}

// Each unknown pulls on the coefficients, which move by minus the inverse information times that.
// `adjoint` is the inverse information times the slope, or empty for none.
void Laplace::differentiate(Evaluation& at, const Vector& coef, const SelectedInverse& inverse,
                            const Vector& slope, const Vector& adjoint,
                            double dispersion_curvature) const {
  const Index count = at.x.size(), p = objective_.coordinates.dense();
  const double phi = at.dispersion;
  const Point& point = irls_.point;
  Matrix pulls = zeros(coef.size(), count), own = Matrix::Zero(count, count);
  Vector changes = Vector::Zero(count);  // of the penalised deviance
  at.gradient.setZero(count);
  at.fixed_point = at.x;

  Vector prior = (penalty_.ridge.array() > 0).select(penalty_.ridge.cwiseInverse(), 0.0);
  for (Index j = 0; j < p; ++j) prior[j] *= objective_.coordinates.active[j];
  for (Index j = 0; j < smooths_; ++j) {
    const Vector weights = std::exp(at.x[j]) * options_.smoothing.col(j);
    pulls.col(j).head(p) = weights.cwiseProduct(coef.head(p));
    changes[j] = pulls.col(j).head(p).dot(coef.head(p));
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
    Matrix effects = stacks::unset(term.levels, q);
    const Matrix squares = stacks::sum_runs(term.levels, q, [&](Index first, Index rows) {
      auto part = effects.middleRows(first, rows);
      part = stacks::combined(term.of(coef.data()).middleRows(first, rows), root.inverse);
      Matrix total(q, q);
      for (Index e = 0; e < q * q; ++e) total(e) = part.col(e / q).dot(part.col(e % q)) / phi;
      return total;
    });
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
      const Matrix pull = -product(move, root.inverse).transpose();
      stacks::each_run(term.levels, q, [&](Index first, Index rows) {
        term.of(pulls.col(j).data()).middleRows(first, rows) =
            stacks::combined(effects.middleRows(first, rows), pull);
      });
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

  for (Index j = first_extra_, e = 0; j < first_linear_; ++j, ++e) {
    pulls.col(j) = point.sums.border.col(e);
    at.gradient[j] = slope[objective_.size() + e];
    own.col(j).segment(first_extra_, std::ssize(extras_)) =
        point.sums.border.col(e).tail(std::ssize(extras_));
  }
  for (Index j = first_linear_; j < count; ++j) pulls(unpenalised_[j - first_linear_], j) = 1;

  for (Index j = 0; j < count; ++j) {
    if (adjoint.size() > 0) at.gradient[j] -= inner(adjoint, pulls.col(j));
    const Vector moved = newton_.solver.step(evaluated(pulls.col(j)));
    const Index first = j < first_extra_ ? 0 : j < first_linear_ ? first_extra_ : first_linear_;
    const double weight = (j < first_extra_ ? -0.5 : j < first_linear_ ? -1 : 1) / phi;
    for (Index i = first; i <= j; ++i) own(j, i) = own(i, j) += weight * inner(moved, pulls.col(i));
  }
  at.curvature =
      own - product(changes, changes.transpose()) / (4 * phi * phi * dispersion_curvature);
  for (Index j = first_extra_; j < first_linear_; ++j)
    at.curvature(j, j) = std::abs(at.curvature(j, j));
}

}  // namespace likely::glm
