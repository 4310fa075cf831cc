#include "glm/null_model.hpp"

#include <algorithm>

namespace likely::glm {
namespace {

double entropy_deviance(const Vector& counts, bool equal) {
  double deviance = 0;
  for (const double count : counts) {
    const double share = equal ? 1.0 / static_cast<double>(counts.size()) : count / counts.sum();
    if (count > 0) deviance -= 2 * count * std::log(share);
  }
  return deviance;
}

// A point of the interval, as near to the guess as is safe.
double inside(const Interval& interval, double guess, double distance) {
  if (interval.holds(guess)) return guess;
  if (std::isinf(interval.high)) return interval.low + distance;
  if (std::isinf(interval.low)) return interval.high - distance;
  return (interval.low + interval.high) / 2;
}

}  // namespace

double starting_mean(const Family& family, const Survey& survey) {
  const double mean = survey.response / survey.weight;
  const Interval range = family.means();
  if (range.holds(mean) && (mean != 0 || family.linear())) return mean;
  return range.high == 1 || mean == 0 ? 0.5 : std::abs(mean);
}

void NullModel::begin(const Sums& surveyed) {
  const Survey& survey = surveyed.survey;
  const Shape& shape = source_.shape;
  if (family_.law == Law::multinomial) {
    deviance = entropy_deviance(surveyed.class_weights, !shape.intercept);
    settled = true;
    return;
  }
  if (!shape.intercept) {
    eta = 0;
    return;
  }
  const double mean = survey.response / survey.weight;
  const double own = family_.link_of(starting_mean(family_, survey));
  const Interval domain = family_.domain();
  bracket_ = allowed_ = {domain.low - survey.offsets.low, domain.high - survey.offsets.high};
  if (!bracket_.holds(eta) || !shape.has_offset) {
    const double shift = family_.link == Link::log && family_.law != Law::gaussian
                             ? survey.offsets.high
                             : survey.offset / survey.weight;
    eta = inside(bracket_, own - shift, std::abs(own));
  }
  const bool binomial = family_.law == Law::binomial;
  if ((mean == 0 && family_.towards_zero() != 0) || (mean == 1 && family_.towards_one() != 0)) {
    deviance = 0;
    settled = true;
  } else if (binomial && survey.fractions == 0 && !shape.has_offset) {
    deviance = entropy_deviance(Vector{{survey.response, survey.weight - survey.response}}, false);
    settled = true;
  }
}

void NullModel::update(double at, const Totals& totals) {
  const Interval domain = family_.domain();
  const bool valid = domain.holds(totals.eta.low) && domain.holds(totals.eta.high);
  deviance = valid ? totals.deviance : kNaN;
  settled = !source_.shape.intercept;
  if (settled || !valid) return;
  eta = at;

  const double information = totals.observed > 0 ? totals.observed : totals.expected;
  double step = totals.score / information;
  const double gain = totals.score * step;
  const double scale = family_.power_link() ? std::max(-totals.eta.low, totals.eta.high) : 1.0;
  settled =
      family_.linear() ? gain <= deviance / 2 : gain * std::abs(step) <= 1e-14 * scale * deviance;
  if (settled || eta + step == eta) {
    settled = true;
    deviance = std::max(deviance - gain, 0.0);
    eta += bracket_.holds(eta + step) ? step : 0.0;
    return;
  }
  // Exact for the laws whose variance is a power of the mean.
  const double relative = totals.score / totals.expected;
  if (family_.link == Link::log && std::abs(relative) > 0.1 && relative > -1) {
    step = std::log1p(relative);
  } else if (!family_.power_link()) {
    step = std::clamp(step, -4 - std::abs(eta), 4 + std::abs(eta));
  }
  (totals.score > 0 ? bracket_.low : bracket_.high) = eta;
  eta = inside(bracket_, eta + step, scale);
}

void NullModel::settle() {
  Request request;
  request.family = family_;
  request.basis.centre = source_.centre;
  for (int pass = 0; pass < 100 && !settled && bracket_.holds(eta); ++pass) {
    request.null_eta = eta;
    update(eta, source_.evaluate(request).null);
  }
}

}  // namespace likely::glm
