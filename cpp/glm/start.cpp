#include "glm/start.hpp"

#include <algorithm>

namespace likely::glm {
namespace {

constexpr double kProbedRows = 1500;

// One weighted regression of the working response, at y moved this share of the way to its mean.
Vector regress(Objective& objective, double share) {
  const double mean = starting_mean(objective.family(), objective.surveyed->survey);
  Point point = objective.at_response(mean, share);
  return objective.factor(point).cholesky.solve(point.gradient);
}

// Newton's first logistic step falls short by the share of the variance that it explains. Making
// that up gives the linear discriminant, which is usually a whole step nearer the maximum.
Point discriminant(Objective& objective, Point null) {
  const Vector step = objective.factor(null).cholesky.solve(null.gradient);
  const double explained = step.dot(null.gradient) / objective.surveyed->survey.weight;
  const double stretch = 1 / (1 - std::min(explained, 0.4));
  Point point = objective.at(null.coef + stretch * step, Weighting::observed);
  return point.value < null.value ? point : objective.at(null.coef, Weighting::observed);
}

Point cold_start(Objective& objective) {
  objective.survey_response();
  const Family& family = objective.family();
  const Survey& survey = objective.surveyed->survey;
  const bool intercept = objective.source.shape.intercept;
  const auto attempt = [&](Vector coef) {
    return objective.at(std::move(coef), Weighting::observed);
  };
  if (family.law == Law::multinomial || family.linear())
    return attempt(null_coefficients(objective));

  // Single responses tell little when most are 0 or 1.
  const bool coarse = family.law == Law::binomial
                          ? survey.fractions == 0
                          : family.towards_zero() != 0 && survey.response < 2 * survey.weight;
  Point point;
  if (!(coarse && intercept)) point = attempt(regress(objective, coarse ? 1 : 0.1));
  if (intercept && (!point.valid() || objective.touches_edge(point)))
    point = attempt(null_coefficients(objective));
  if (coarse && intercept && family.link == Link::logit && family.canonical() && point.valid()) {
    return discriminant(objective, std::move(point));
  }
  if (!point.valid()) point = attempt(regress(objective, 1));
  if (!point.valid()) point = attempt(Vector::Zero(objective.size()));
  return point;
}

// Whether this many rows show no correlation but noise, in all the pairs together and in any one.
bool uncorrelated(const Matrix& products, double count) {
  const Vector scales = products.diagonal().cwiseSqrt().cwiseInverse();
  Matrix squares = count * (scales.asDiagonal() * products * scales.asDiagonal()).cwiseAbs2();
  squares.diagonal().setOnes();
  return squares.mean() < 1.05 && squares.maxCoeff() < 40;
}

// With many uncorrelated columns their variances steer better than a sample's information, whose
// other entries are noise, and cost far less.
std::optional<Newton> from_variances(Objective& objective) {
  const Shape& shape = objective.source.shape;
  const Family& family = objective.family();
  const Rows* rows = objective.source.in_memory();
  if (!rows || !shape.intercept || shape.rows < 4 * kProbedRows || Costs(shape, 1).forming < 4 ||
      family.predictors() > 1 || family.power_link() || objective.request.rays.size() > 0 ||
      !rows->design.terms.empty() || rows->design.sparse) {
    return std::nullopt;
  }
  Rows thinned = *rows;
  thinned.stride *= static_cast<Index>(shape.rows / kProbedRows);
  Request unit;
  unit.basis.centre = objective.source.centre;
  unit.weighting = Weighting::unit;
  Matrix moments = evaluate(thinned, unit).information;
  const double count = moments(0, 0);
  const Index p = shape.columns - 1;
  Vector means = moments.col(0) / count;
  moments = moments / count - product(means, means.transpose());
  if (!uncorrelated(moments.bottomRightCorner(p, p), count)) return std::nullopt;
  const Vector variances = moments.diagonal();
  if (count * (means.tail(p).cwiseAbs2().array() / variances.tail(p).array()).mean() < 1.3) {
    means.tail(p).setZero();
  }
  moments = product(means, means.transpose());
  moments.diagonal() += variances;

  Newton newton(objective, objective.at(null_coefficients(objective), Weighting::none));
  if (!newton.point.valid()) return std::nullopt;
  const double total = newton.point.sums.fit.expected;
  newton.steering.reset({Cholesky(total * moments, objective.active, 1e-14)}, objective);
  newton.steering.total = total;
  newton.steering.rate = std::sqrt(p / shape.rows);
  return newton;
}

// The sample can miss a level or be separated, so its fit is shrunk and may only cost time.
std::optional<Newton> from_sample(Objective& objective, std::unique_ptr<Source> sample,
                                  bool estimate_theta) {
  Objective rough(*sample, objective.family(), objective.wanted, objective.request.rays);
  rough.rough = true;
  rough.survey_response();
  const Survey& survey = rough.surveyed->survey;
  if (survey.rows == 0) return std::nullopt;
  if (objective.wants_null) rough.null.settle();
  objective.null.eta = rough.null.eta;
  if (objective.family().linear()) {
    return Newton(objective, objective.at(null_coefficients(rough), Weighting::expected));
  }

  std::optional<Newton> quick = estimate_theta ? std::nullopt : from_variances(rough);
  Newton guess = quick ? std::move(*quick) : begin(rough, {}, estimate_theta);
  if (!guess.point.valid()) return std::nullopt;
  // Closer than the sample's own error would gain nothing.
  const auto size = static_cast<double>(objective.size());
  const double noise = size * guess.point.sums.fit.deviance / survey.rows;
  const Status status = guess.run({0, 0.2 * noise, std::log(1e4), false});
  if (status == Status::failed || status == Status::leaving) return std::nullopt;
  if (guess.decrement <= 0.2 * noise) guess.point.coef += guess.step;
  if (estimate_theta) objective.request.family.shape = std::exp(guess.point.coef[rough.size()]);

  double shrunk = 0;
  for (Index j = 0; j < rough.size(); ++j) {
    if (!rough.active[j]) continue;
    const double pivot = guess.steering.factor.cholesky.pivot(j) * guess.steering.weight;
    shrunk = std::max(shrunk, rough.ridge[j] / pivot);
  }
  const Shape& shape = objective.source.shape;
  const bool steers = shrunk < 0.1 && shape.gram_cost > shape.row_cost && !objective.firth &&
                      objective.constraints.size() == 0;
  if (steers && guess.steering.weight > 3) {
    // What steered the sample came from a sample of its own, and is too coarse for all the rows.
    Point point = rough.at(guess.point.coef, Weighting::observed);
    if (!point.valid()) return std::nullopt;
    guess.point = std::move(point);
    guess.refactor();
  }
  Vector coef = with_theta(objective, guess.point.coef.head(rough.size()), estimate_theta);
  Newton newton(objective, objective.at(coef, steers ? Weighting::none : Weighting::observed));
  if (!newton.point.valid()) return std::nullopt;
  const double scale = objective.surveyed->survey.weight / survey.weight;
  if (shrunk < 0.1 && scale > 8) {
    objective.sample = std::move(sample);
    objective.sample_scale = scale;
  }
  if (steers) {
    newton.steering = std::move(guess.steering);
    newton.steering.forget();
    newton.steering.weight *= scale;
    newton.steering.rate = 1.5 * std::sqrt(size * newton.steering.weight / shape.rows) + shrunk;
  }
  return newton;
}

}  // namespace

Vector with_theta(Objective& objective, Vector coef, bool estimate_theta) {
  if (!estimate_theta) return coef;
  if (!objective.estimate_theta) objective.active.push_back(true);
  objective.estimate_theta = true;
  coef.conservativeResize(objective.size() + 1);
  coef[objective.size()] = std::log(objective.family().shape);
  return coef;
}

Vector null_coefficients(Objective& objective) {
  Vector coef = Vector::Zero(objective.size());
  if (!objective.source.shape.intercept || !objective.wanted[0]) return coef;
  const Vector& classes = objective.surveyed->class_weights;
  for (Index k = 1; k < classes.size(); ++k) {
    const double least = classes.sum() / objective.surveyed->survey.rows / 2;
    coef[(k - 1) * objective.columns()] =
        std::log(std::max(classes[k], least) / std::max(classes[0], least));
  }
  if (classes.size() > 0) return coef;
  if (objective.source.shape.has_offset && !objective.family().domain().bounded())
    objective.null.settle();
  coef[0] = objective.null.eta;
  return coef;
}

Newton begin(Objective& objective, const Vector& given, bool estimate_theta) {
  if (given.size() > 0) {
    Point point = objective.at(with_theta(objective, given, estimate_theta), Weighting::observed);
    if (point.valid()) return {objective, std::move(point)};
  } else if (auto sample = objective.source.sample(objective.size())) {
    auto newton = from_sample(objective, std::move(sample), estimate_theta);
    if (newton) return std::move(*newton);
  }
  if (objective.estimate_theta) objective.active.pop_back();
  objective.estimate_theta = objective.request.theta = false;
  Point point = cold_start(objective);
  if (estimate_theta && point.valid()) {
    point = objective.at(with_theta(objective, point.coef, true), Weighting::observed);
  }
  return {objective, std::move(point)};
}

bool meet_constraints(Newton& newton) {
  Objective& objective = newton.objective;
  const bool bounded = objective.family().domain().bounded();
  for (int round = 0; round < 40; ++round) {
    newton.refactor();
    const Vector move = newton.steering.correction(newton.point.coef, objective.targets);
    Point next;
    double share = 2;
    while (!next.valid() && (share /= 2) > 1e-12) {
      next = objective.at(newton.point.coef + share * move, Weighting::observed);
    }
    if (!next.valid()) break;
    if (share == 1) {
      objective.request.barrier = 0;
      newton.point = round > 0 ? objective.at(next.coef, Weighting::observed) : std::move(next);
      return true;
    }
    // Part of the way there, the free directions make room for the rest.
    const Survey& survey = objective.surveyed->survey;
    const double noise = std::abs(next.sums.fit.deviance) / survey.weight;
    if (bounded && round == 0) {
      objective.request.barrier = 0.1 * noise;
      objective.request.reach = objective.extent(next);
    }
    newton.point = objective.at(next.coef, Weighting::observed);
    newton.run({1e-3, 0, kInfinity, false});
    if (newton.point.weighting == Weighting::none) {
      newton.point = objective.at(newton.point.coef, Weighting::observed);
    }
  }
  return false;
}

}  // namespace likely::glm
