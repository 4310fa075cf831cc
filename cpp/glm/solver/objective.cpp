#include "glm/solver/objective.hpp"

#include <algorithm>

#include "linalg/vectors.hpp"

namespace likely::glm {

Sums Passes::run(Coordinates& coordinates) {
  const Weighting weighting = request.weighting;
  request.basis = coordinates.basis;
  request.summarise = !summary;
  request.magnitudes = request.measure =
      coordinates.magnitudes.size() == 0 && request.predictor != Predictor::absent;
  // The null model needs a step on the first pass only if the mean response does not solve it.
  const bool first = !summary && (source.shape.has_offset || request.family->linear());
  const bool last = (weighting == Weighting::expected || weighting == Weighting::convex) &&
                    request.predictor == Predictor::basis;
  request.null_eta = wants_null && !null.settled && (first || last) ? null.eta : kNaN;

  Sums sums = source.evaluate(request);
  ++count;
  if (sums.response.bad > 0 || (!summary && sums.response.rows == 0)) throw BadRows{};
  if (!summary) {
    summary = {sums.response, {sums.class_weights.begin(), sums.class_weights.end()}};
    constant = sums.constant;
    null.begin(request.family, *summary);
  }
  if (!null.settled && !std::isnan(request.null_eta)) null.update(request.null_eta, sums.null);
  if (request.measure) coordinates.magnitudes = sums.magnitudes;
  if (request.measure && coordinates.raw_magnitudes.size() == 0) {
    for (const double each : sums.magnitudes) {
      if (!(each <= kLargestValue) || (each > 0 && each < kSmallestColumn)) throw BadRows{};
    }
    coordinates.raw_magnitudes = sums.magnitudes;
    fingerprint = sums.fingerprint;
  }
  return sums;
}

Objective::Objective(const Source& source, FamilyPointer family, Flags wanted, Matrix separating)
    : passes{source},
      coordinates{
          source.shape.columns, family->predictors(), {source.centre, {}}, std::move(wanted)} {
  passes.request.family = std::move(family);
  passes.request.separating = std::move(separating);
  coordinates.effects = count_effects(shape().groups);
  coordinates.active.resize(size(), true);
  coordinates.null_space.resize(coordinates.dense(), 0);
}

const Summary& Objective::summary() {
  if (!passes.summary) {
    passes.request.predictor = Predictor::absent;
    passes.request.weighting = Weighting::none;
    passes.request.extras = false;
    passes.run(coordinates);
  }
  return *passes.summary;
}

Point Objective::at(Vector coef, Weighting weighting) {
  Request& request = passes.request;
  request.predictor = Predictor::basis;
  request.weighting = penalty ? penalty->weighting(weighting) : weighting;
  request.coef = evaluated(coef.head(size()));
  request.extras = coef.size() > size();
  coordinates.active.resize(coef.size(), true);
  if (request.extras) {
    request.family = family().at({coef.data() + size(), coef.data() + coef.size()});
    if (passes.summary) passes.null.begin(request.family, *passes.summary);
  }
  Point point{std::move(coef), passes.run(coordinates), request.family, request.weighting};
  Sums& sums = point.sums;
  sums.constant = passes.constant = request.extras ? sums.constant : passes.constant;
  const Interval domain = request.margin > 0 ? Interval{} : family().domain();
  // With every row left out the range is empty, and that is inside.
  point.outside = sums.fit.eta.low <= domain.low || sums.fit.eta.high >= domain.high;
  const double value = sums.fit.deviance - (request.extras ? 2 * sums.constant : 0);
  const bool finite = std::isfinite(value + sums.fit.expected) && all_finite(sums.score);
  if (!point.outside && finite) {
    point.value = value;
    penalise(point);
  }
  return point;
}

Point Objective::at_response(double mean, double share) {
  Request& request = passes.request;
  request.predictor = Predictor::response;
  request.weighting = Weighting::expected;
  request.coef = Vector{{mean, share}};
  request.extras = false;
  coordinates.active.resize(size());
  Point point{Vector::Zero(size()), passes.run(coordinates), request.family, request.weighting, 0};
  penalise(point);
  return point;
}

void Objective::penalise(Point& point) {
  point.gradient = evaluated(point.sums.score);
  if (penalty) penalty->apply(*this, point);
}

Vector extra_information(const Point& point) {
  const Index m = point.sums.border.cols();
  const Vector own = point.sums.border.bottomRows(m).diagonal();
  if (point.weighting == Weighting::observed) return own;
  // Where the likelihood is convex in one, this gives a step of at most 1.
  return (own.array() > 0).select(own, point.sums.score.tail(m).cwiseAbs() - own);
}

Matrix Objective::information(const Point& point) const {
  Matrix matrix = point.sums.bordered_information();
  matrix.diagonal().tail(point.sums.border.cols()) = extra_information(point);
  if (penalty) penalty->add_curvature(matrix);
  return matrix;
}

double extent(const Point& point) {
  const Totals& fit = point.sums.fit;
  // A centred response may have predictors that are all rounding.
  const double noise = point.family->linear() ? std::sqrt(fit.deviance / fit.expected) : 0;
  return point.family->power_link() ? std::max({-fit.eta.low, fit.eta.high, noise, 1e-300}) : 1.0;
}

double slack(const Point& point) {
  const Interval domain = point.family->domain();
  return std::min(point.sums.fit.eta.low - domain.low, domain.high - point.sums.fit.eta.high);
}

double scale(const Point& point) {
  const double size = extent(point);
  return size * std::sqrt(std::clamp(slack(point) / size, 1e-10, 1.0));
}

bool touches_boundary(const Point& point) {
  return slack(point) < 1e-7 * extent(point) && !point.family->traits.deviance_diverges_at_boundary;
}

double length_of(const Objective& objective, const Vector& step, const Point& point, double gain) {
  const Family& family = *point.family;
  const Index p = objective.coordinates.columns, size = objective.size();
  const double unit = scale(point);
  double most = step.tail(step.size() - size).lpNorm<Eigen::Infinity>();
  const Index dense = objective.coordinates.dense();
  Index place = dense;
  for (const Grouping& term : objective.shape().groups) {
    for (const Numbers& values : term.values) {
      const double move = values ? std::sqrt(std::abs(gain) / point.sums.fit.expected)
                                 : step.segment(place, term.levels).lpNorm<Eigen::Infinity>();
      most = std::max(most, move / unit);
      place += term.levels;
    }
  }
  for (Index first = 0; first < dense; first += p) {
    for (Index c = 0, j = first; c < p; ++c, ++j) {
      // With no reference, only differences between the predictors matter.
      const double move = std::abs(step[j] - (family.spec.symmetric ? step[c] : 0));
      // A far-out value must not demand more digits than its coefficient has.
      const double magnitude = objective.coordinates.magnitudes[c];
      most = std::max(most, move * magnitude / (unit + 1e-3 * std::abs(point.coef[j]) * magnitude));
    }
  }
  if (family.power_link() && family.positive() && objective.passes.request.margin == 0) {
    // Small predictors matter as much as large ones, which would hide them from the bound above.
    most = std::max(most, std::sqrt(std::abs(gain) / point.sums.fit.squares));
  }
  return all_finite(step) ? most : kNaN;
}

}  // namespace likely::glm
