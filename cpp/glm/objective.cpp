#include "glm/objective.hpp"

#include <algorithm>

#include "linalg/rank.hpp"

namespace likely::glm {

double theta_information(const Point& point) {
  const ThetaTotals& theta = point.sums.theta;
  const bool as_it_is = point.weighting == Weighting::observed || theta.observed > 0;
  return as_it_is ? theta.observed : theta.squares - theta.observed;
}

Objective::Objective(const Source& from, const Family& family, Flags wanted_columns, Matrix rays)
    : source(from), wanted(std::move(wanted_columns)), null(request.family, from) {
  request.family = family;
  request.basis.centre = source.centre;
  request.rays = std::move(rays);
  for (Index k = 0; k < family.predictors(); ++k) {
    active.insert(active.end(), wanted.begin(), wanted.end());
  }
  null_space.resize(size(), 0);
}

Sums Objective::evaluate() {
  request.survey = !surveyed;
  request.gauge = request.measure =
      magnitudes.size() == 0 && request.predictor != Predictor::absent;
  // The null model needs a step on the first pass only if the mean response does not solve it.
  const bool first = request.survey && (source.shape.has_offset || family().linear());
  const bool last =
      (request.weighting == Weighting::expected || request.weighting == Weighting::convex) &&
      request.predictor == Predictor::basis;
  request.null_eta = wants_null && !null.settled && (first || last) ? null.eta : kNaN;

  Sums sums = source.evaluate(request);
  ++passes;
  if (sums.survey.bad > 0 || (request.survey && sums.survey.rows == 0 && !rough)) throw BadRows{};
  if (request.survey) {
    surveyed.emplace();
    surveyed->survey = sums.survey;
    surveyed->class_weights = sums.class_weights;
    null.begin(sums);
  }
  if (!null.settled && !std::isnan(request.null_eta)) null.update(request.null_eta, sums.null);
  if (request.measure) {
    magnitudes = sums.magnitudes;
    if (raw_magnitudes.size() == 0) {
      for (const double each : magnitudes) {
        if (!(each <= kLargestValue) || (each > 0 && each < kSmallestColumn)) throw BadRows{};
      }
      raw_magnitudes = magnitudes;
      fingerprint = sums.fingerprint;
    }
  }
  return sums;
}

void Objective::survey_response() {
  if (surveyed) return;
  request.predictor = Predictor::absent;
  request.weighting = Weighting::none;
  evaluate();
}

Point Objective::at(Vector coef, Weighting weighting) {
  request.predictor = Predictor::basis;
  request.weighting = firth ? Weighting::expected : weighting;
  request.coef = coef.head(size());
  request.theta = estimate_theta;
  if (estimate_theta) {
    request.family.shape = std::exp(coef[size()]);
    null.reopen();
  }
  Point point{std::move(coef), evaluate(), request.weighting, kInfinity, {}, {}};
  const Sums& sums = point.sums;
  const Interval domain = family().domain();
  // With every row left out the range is empty, and that is inside.
  point.outside = sums.fit.eta.low <= domain.low || sums.fit.eta.high >= domain.high;
  point.gradient = sums.score;
  if (estimate_theta) {
    point.gradient.conservativeResize(size() + 1);
    point.gradient[size()] = sums.theta.score;
  }
  const double value = sums.fit.deviance - 2 * sums.theta.constant;
  if (point.outside || !std::isfinite(value) || !point.gradient.allFinite()) return point;
  point.value = value;
  add_tilt(point);
  return point;
}

Point Objective::at_response(double mean, double share) {
  request.predictor = Predictor::response;
  request.weighting = Weighting::expected;
  request.coef = Vector{{mean, share}};
  Point point{request.coef, evaluate(), Weighting::expected, 0, {}, {}};
  point.gradient = point.sums.score;
  add_tilt(point);
  return point;
}

void Objective::add_tilt(Point& point) {
  if (rough && ridge.size() == 0) {
    // As much as one row at each column's extreme would tell, or for counts a unit prior.
    const Survey& survey = surveyed->survey;
    double weight = point.sums.fit.expected;
    if (family().can_separate()) weight = std::clamp(survey.weight, weight, 20 * weight);
    ridge = weight / survey.rows * magnitudes.array().square().replicate(family().predictors(), 1);
    ridge = (ridge.array() > 0).select(ridge, 1.0);
    for (Index j = 0; source.shape.intercept && j < size(); j += columns()) ridge[j] = 0;
  }
  if (request.predictor == Predictor::response || (!rough && !firth)) return;
  point.tilt.setZero(point.coef.size());
  if (rough) {
    point.tilt.head(size()) = -ridge.cwiseProduct(point.coef.head(size()));
  } else {
    const Cholesky root(point.sums.information, {active.begin(), active.begin() + size()}, 1e-14);
    if (!root.complete()) point.value = kInfinity;
    Request second = request.score_only();
    second.theta = false;
    second.adjust = true;
    second.inverse = root.inverse();
    point.tilt.head(size()) = source.evaluate(second).score;
  }
  point.gradient += point.tilt;
}

Vector Objective::bend(const Point& point, const Vector& step) const {
  Request probe = request.score_only();
  const auto score = [&](double share) {
    probe.coef = point.coef + share * step;
    return sample->evaluate(probe).score;
  };
  return sample_scale / 2 * (score(1) + score(-1) - 2 * score(0));
}

Matrix Objective::information(const Point& point) const {
  const Sums& sums = point.sums;
  const Index p = size();
  Matrix matrix = copy_of(sums.information);
  if (rough) matrix.diagonal() += ridge;
  if (!estimate_theta) return matrix;
  // The expected information has no terms between theta and the coefficients.
  const bool observed = point.weighting == Weighting::observed;
  matrix.conservativeResize(p + 1, p + 1);
  matrix.col(p).head(p) = matrix.row(p).head(p) = sums.theta_cross * (observed ? 1.0 : 0.0);
  matrix(p, p) = theta_information(point);
  return matrix;
}

Factor Objective::factor(Point& point) {
  const bool lenient = rough || request.barrier > 0;
  for (;;) {
    Cholesky cholesky(information(point), active, lenient ? 1e-15 : kWeakPivot);
    if (cholesky.complete()) return {std::move(cholesky), false};
    if (point.weighting == Weighting::observed && !family().canonical()) {
      point = at(point.coef, Weighting::expected);
    } else if (!ranked_ && !rough) {
      settle_rank(point);
    } else if (lenient || (family().can_separate() && !patient) ||
               !recondition(point, kWeakPivot)) {
      break;
    }
  }
  Cholesky cholesky(information(point), active, 1e-14);
  if (cholesky.complete())
    return {std::move(cholesky), family().can_separate() && !patient && !lenient};
  // Damping leaves a long step along the flat directions, which the line search cuts to size.
  Matrix damped = information(point);
  const double weight = std::max(point.sums.fit.expected / surveyed->survey.rows, 1e-200);
  for (Index j = 0; j < size(); ++j) {
    const double magnitude = magnitudes[j % columns()];
    damped(j, j) += 1e-13 * (damped(j, j) + weight * magnitude * magnitude);
  }
  return {Cholesky(std::move(damped), active, 0), true};
}

Matrix Objective::design_gram(const Matrix& information) const {
  const Index p = columns();
  Matrix gram = information.topLeftCorner(p, p);
  for (Index j = p; j < size(); j += p) gram += information.block(j, j, p, p);
  return gram;
}

Point Objective::again(const Point& point, Vector coef) {
  magnitudes.resize(0);
  if (request.predictor == Predictor::response) return at_response(point.coef[0], point.coef[1]);
  return at(in_basis(std::move(coef)), point.weighting);
}

bool Objective::recondition(Point& point, double share) {
  if (++reconditionings_ > 8) return false;
  const Matrix gram = design_gram(point.sums.information);
  const Cholesky cholesky(gram, wanted, kWeakPivot);
  Flags chosen(columns());
  for (Index j = 0; j < columns(); ++j) {
    chosen[j] = wanted[j] && gram(j, j) > 0 && cholesky.pivot(j) <= share * gram(j, j);
  }
  if (std::ranges::count(chosen, true) == 0) return false;
  Vector coef = request.predictor == Predictor::response ? Vector() : centred(point.coef);
  orthogonalise(request.basis, gram, cholesky, chosen);
  point = again(point, std::move(coef));
  return true;
}

void Objective::settle_rank(Point& point) {
  ranked_ = true;
  Vector coef = request.predictor == Predictor::response ? Vector() : centred(point.coef);
  Request unit;
  unit.family = family();
  unit.rays = request.rays;
  unit.weighting = Weighting::unit;
  Matrix whole;
  Rank rank = find_rank(source.centre, wanted, source.shape.intercept, source.shape.resolution,
                        [&](const Basis& basis) {
                          unit.basis = basis;
                          ++passes;
                          whole = source.evaluate(unit).information;
                          return design_gram(whole);
                        });
  request.basis = std::move(rank.basis);
  const Index p = columns();
  for (Index first = 0; first < size(); first += p) {
    for (const auto& [column, combination] : rank.dependent) {
      Vector direction = Vector::Zero(size());
      std::ranges::copy(combination, direction.data() + first);
      wanted[column] = false;
      add_null_vector(first + column, std::move(direction));
    }
  }
  if (family().predictors() > 1 && request.rays.size() > 0) {
    // Classes that the rays took out of some rows leave further directions free.
    const Cholesky blocks(whole, active, 1e-10);
    for (Index j = 0; j < size(); ++j) {
      if (active[j] && !blocks.kept(j))
        add_null_vector(j, centred(blocks.remainder(j, whole.col(j))));
    }
  }
  if (coef.size() > 0) {
    for (Index c = 0; c < null_space.cols(); ++c) {
      coef.head(size()) -= coef[dropped[c]] * null_space.col(c);
    }
    for (const Index j : dropped) coef[j] = 0;
  }
  point = again(point, std::move(coef));
}

void Objective::add_null_vector(Index coefficient, Vector direction) {
  const Vector sizes =
      direction.cwiseAbs().cwiseProduct(raw_magnitudes.replicate(size() / columns(), 1));
  direction = (sizes.array() < 1e-9 * sizes.maxCoeff()).select(0.0, direction);
  direction[coefficient] = 1;
  active[coefficient] = false;
  dropped.push_back(coefficient);
  null_space.conservativeResize(size(), null_space.cols() + 1);
  null_space.rightCols(1) = direction;

  // A free direction meets one constraint at no cost.
  Index best = -1;
  double largest = 1e-8;
  Vector reach(constraints.rows());
  for (Index r = 0; r < constraints.rows(); ++r) {
    reach[r] = constraints.row(r).dot(direction);
    const double share =
        std::abs(reach[r]) / constraints.row(r).cwiseAbs().dot(direction.cwiseAbs());
    if (share > largest) std::tie(best, largest) = std::pair(r, share);
  }
  if (best < 0) return;
  for (Index r = 0; r < constraints.rows(); ++r) {
    if (r == best) continue;
    constraints.row(r) -= reach[r] / reach[best] * constraints.row(best);
    targets[r] -= reach[r] / reach[best] * targets[best];
  }
  constraints.row(best).setZero();
  targets[best] = 0;
}

double Objective::slack(const Point& point) const {
  const Interval domain = family().domain();
  return std::min(point.sums.fit.eta.low - domain.low, domain.high - point.sums.fit.eta.high);
}

double Objective::share_inside(const Point& from, const Point& outside) const {
  // The slack is concave along the step, so its chord is safe.
  return std::clamp(0.9 * slack(from) / (slack(from) - slack(outside)), 0.01, 0.9);
}

bool Objective::touches_edge(const Point& point) const {
  return slack(point) < 1e-7 * extent(point) && family().law != Law::gamma;
}

double Objective::extent(const Point& point) const {
  const Range eta = point.sums.fit.eta;
  // A centred response may have predictors that are all rounding.
  const double noise = family().linear() ? point.sums.fit.deviance / point.sums.fit.expected : 0;
  return family().power_link() ? std::max({-eta.low, eta.high, std::sqrt(noise), 1e-300}) : 1.0;
}

double Objective::scale(const Point& point) const {
  const double size = extent(point);
  return size * std::sqrt(std::clamp(slack(point) / size, 1e-10, 1.0));
}

double Objective::length(const Vector& step, const Point& point, double gain) const {
  const double unit = scale(point);
  double most = estimate_theta ? std::abs(step[size()]) : 0.0;
  for (Index j = 0; j < size(); ++j) {
    // A far-out value must not demand more digits than its coefficient has.
    const double magnitude = magnitudes[j % columns()];
    const double move = std::abs(step[j]) * magnitude;
    most = std::max(most, move / (unit + 1e-3 * std::abs(point.coef[j]) * magnitude));
  }
  if (family().power_link() && family().law != Law::gaussian) {
    // Small predictors matter as much as large ones, which would hide them from the bound above.
    most = std::max(most, std::sqrt(std::abs(gain) / point.sums.fit.squares));
  }
  return step.allFinite() ? most : kNaN;
}

Vector Objective::centred(Vector coef) const {
  for (Index j = 0; j < size(); j += columns()) to_centred(request.basis, coef.data() + j);
  return coef;
}

Vector Objective::in_basis(Vector coef) const {
  for (Index j = 0; j < size(); j += columns()) from_centred(request.basis, coef.data() + j);
  return coef;
}

}  // namespace likely::glm
