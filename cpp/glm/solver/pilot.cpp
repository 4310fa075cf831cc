// A start from the fit to a sample. The sample can miss a level or be separated, so its fit is
// shrunk, and may only cost time.
#include <algorithm>

#include "glm/solver/start.hpp"
#include "linalg/rank.hpp"

namespace likely::glm {
namespace {

constexpr double kProbedRows = 1500;

// Whether this many rows show no correlation but noise, in all the pairs together and in any one.
bool uncorrelated(const Matrix& products, double count) {
  const Vector scales = products.diagonal().cwiseSqrt().cwiseInverse();
  Matrix squares = count * (scales.asDiagonal() * products * scales.asDiagonal()).cwiseAbs2();
  squares.diagonal().setOnes();
  return squares.mean() < 1.05 && squares.maxCoeff() < 40;
}

// With many uncorrelated columns their variances give better steps than a sample's information,
// whose other entries are noise, and cost far less.
Point start_from_variances(Objective& objective, Newton& newton) {
  const Shape& shape = objective.shape();
  const Rows* rows = objective.passes.source.in_memory();
  if (!rows || !shape.intercept || shape.rows < 4 * kProbedRows || Costs(shape, 1).forming < 4 ||
      objective.family().predictors() > 1 || objective.family().power_link() ||
      objective.passes.request.separating.size() > 0 || !rows->design.terms.empty() ||
      rows->design.sparse || !rows->design.banded.empty()) {
    return {};
  }
  Rows thinned = *rows;
  thinned.stride *= static_cast<Index>(shape.rows / kProbedRows);
  Request unit{{.weighting = Weighting::unit}};
  unit.basis = objective.coordinates.basis;
  Matrix moments = evaluate(thinned, unit).information;
  const double count = moments(0, 0);
  const Index p = shape.columns - 1;
  Vector means = moments.col(0) / count;
  moments = moments / count - product(means, means.transpose());
  if (!uncorrelated(moments.bottomRightCorner(p, p), count)) return {};
  const Vector variances = moments.diagonal();
  if (count * (means.tail(p).cwiseAbs2().array() / variances.tail(p).array()).mean() < 1.3) {
    means.tail(p).setZero();
  }
  moments = product(means, means.transpose());
  moments.diagonal() += variances;

  Point point = null_start(objective, false, Weighting::none);
  const double total = point.sums.fit.expected;
  const Flags& active = objective.coordinates.active;
  newton.solver.reset(std::make_unique<DenseInformation>(Cholesky(total * moments, active, 1e-14)),
                      objective);
  newton.solver.total = total;
  newton.solver.rate = std::sqrt(p / shape.rows);
  return point;
}

// Moves `coef` to the root of the score of all the rows. Its value and slope at the first pass are
// known, so the sample has only to estimate how it bends from there (a control variate).
void refine(Objective& pilot, const FirstPass& first, double scale, Vector& coef) {
  const bool extras = first.request.extras;
  const Vector origin = with_extras(*first.request.family, first.request.coef, extras);
  if (origin.size() != coef.size()) return;
  const Point own = pilot.at(origin, Weighting::observed);
  // From further away, the error in the bend would outweigh that of the sample's own fit.
  if (!own.valid() || !(length_of(pilot, coef - origin, own, 0) < 1)) return;
  const Vector shift = first.sums.score / scale - own.sums.score;
  const Matrix information = first.sums.bordered_information() / scale;
  const Matrix slope = information - own.sums.bordered_information();
  const Cholesky solver(information, pilot.coordinates.active, kWeakPivot);
  Vector root = coef;
  // Each step shrinks the error by a factor of about its distance from the origin.
  for (int steps = 0; steps < 3; ++steps) {
    const Point point = pilot.at(root, Weighting::none);
    if (!point.valid()) return;
    root += solver.solve(point.sums.score + shift - product(slope, Vector(root - origin)));
  }
  if (root.allFinite()) coef = std::move(root);
}

Point fit_sample(Objective& objective, Newton& newton, std::unique_ptr<Source> sample, bool extras,
                 const FirstPass* first) {
  Objective pilot(*sample, objective.passes.request.family, objective.coordinates.active,
                  objective.passes.request.separating);
  const Vector& ridge =
      static_cast<PilotRidge&>(*(pilot.penalty = std::make_unique<PilotRidge>())).weights;
  pilot.separation_ruled_out = pilot.coordinates.ranked = true;
  const Summary& summary = pilot.summary();
  if (objective.passes.wants_null) pilot.passes.null.settle();
  objective.passes.null.eta = pilot.passes.null.eta;
  if (objective.family().linear()) {
    Vector coef = Vector::Zero(objective.size());
    if (objective.shape().intercept && objective.coordinates.active[0])
      coef[0] = pilot.passes.null.eta;
    return objective.at(std::move(coef), Weighting::expected);
  }

  Newton steps(pilot, true);
  Point start = extras ? Point{} : start_from_variances(pilot, steps);
  if (!start.valid()) start = pilot_start(pilot, steps, extras);
  if (!start.valid()) start = response_start(pilot, steps, extras);
  if (!start.valid()) start = null_start(pilot, extras, Weighting::observed);
  if (!pilot.coordinates.basis.replacements.empty()) return {};
  Irls guess(pilot, steps, std::move(start));
  // Closer than the sample's own error would gain nothing.
  const auto size = static_cast<double>(objective.size());
  const Sums& sums = guess.point.sums;
  const double noise =
      size * (pilot.family().traits.saturated ? sums.fit.size : summary.weight) / summary.rows;
  const Status status = guess.run({0, 0.2 * noise, Needs::nothing});
  if (status == Status::failed || status == Status::leaving) return {};
  if (guess.step.decrement <= 0.2 * noise) guess.point.coef += guess.step.move;

  // How much of the information is the ridge's, at most. That slows the steps that use it.
  double shrunk = 0;
  const auto& cholesky = static_cast<DenseInformation&>(*steps.solver.information).cholesky;
  for (Index j = 0; j < pilot.size(); ++j) {
    if (!pilot.coordinates.active[j]) continue;
    shrunk = std::max(shrunk, ridge[j] / (cholesky.pivot(j) * steps.solver.weight));
  }
  const Shape& shape = objective.shape();
  const bool lends = shape.gram_cost > shape.row_cost && objective.constraints.empty();
  if (lends && steps.solver.weight > 3) {
    // The pilot's information came from a sample of its own, and is too coarse for all the rows.
    if (!guess.restart(guess.point.coef)) return {};
    steps.refactor(guess.point, true);
  }
  if (first && objective.passes.request.separating.size() == 0) {
    refine(pilot, *first, shape.rows / pilot.shape().rows, guess.point.coef);
  }
  Point point = objective.at(guess.point.coef, lends ? Weighting::none : Weighting::observed);
  if (!point.valid()) return point;
  const double ratio = objective.summary().weight / summary.weight;
  if (ratio > 8) {
    newton.sample = std::move(sample);
    newton.sample_scale = ratio;
  }
  if (lends) {
    newton.solver = std::move(steps.solver);
    newton.solver.forget();
    newton.solver.weight *= ratio;
    newton.solver.rate = 1.5 * std::sqrt(size * newton.solver.weight / shape.rows) + shrunk;
  }
  return point;
}

}  // namespace

Point pilot_start(Objective& objective, Newton& newton, bool estimate_extras,
                  const FirstPass* first) {
  auto sample = objective.passes.source.sample(objective.size());
  try {
    return sample ? fit_sample(objective, newton, std::move(sample), estimate_extras, first)
                  : Point{};
  } catch (const BadRows&) {
    // The sample may just have no rows of any weight. If not, the whole will say so.
    if (objective.passes.count > 0) throw;
    return {};
  }
}

}  // namespace likely::glm
