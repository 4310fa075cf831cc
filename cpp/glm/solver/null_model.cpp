#include "glm/solver/null_model.hpp"

#include <algorithm>
#include <utility>

namespace likely::glm {
namespace {

// A point of the interval, as near to the guess as is safe.
double inside(const Interval& interval, double guess, double distance) {
  if (interval.holds(guess)) return guess;
  if (std::isinf(interval.high)) return interval.low + distance;
  if (std::isinf(interval.low)) return interval.high - distance;
  return (interval.low + interval.high) / 2;
}

}  // namespace

void NullModel::begin(FamilyPointer family, const Summary& summary) {
  const bool again = std::exchange(family_, std::move(family)) != nullptr;
  const Shape& shape = source_.shape;
  const bool intercept = shape.intercept || shape.absorbed;
  deviance = family_->null_deviance(summary, intercept, shape.has_offset);
  settled = !std::isnan(deviance) || family_->predictors() > 1;
  const Interval domain = family_->domain();
  bracket_ = {domain.low - summary.offsets.low, domain.high - summary.offsets.high};
  if (!intercept) {
    eta = 0;
  } else if (!bracket_.holds(eta) || !(shape.has_offset || again)) {
    const double own = family_->intercepts(summary)[0];
    const bool of_rates = family_->spec.link == Link::log && family_->positive();
    const double shift = of_rates ? summary.offsets.high : summary.offset / summary.weight;
    eta = inside(bracket_, own - shift, std::abs(own));
  }
}

void NullModel::update(double at, const Totals& totals) {
  const Interval domain = family_->domain();
  const bool valid = domain.holds(totals.eta.low) && domain.holds(totals.eta.high);
  deviance = valid ? totals.deviance : kNaN;
  settled = !(source_.shape.intercept || source_.shape.absorbed);
  if (settled || !valid) return;
  eta = at;

  const double information = totals.observed > 0 ? totals.observed : totals.expected;
  double step = totals.score / information;
  const double gain = totals.score * step;
  const double scale = family_->power_link() ? std::max(-totals.eta.low, totals.eta.high) : 1.0;
  settled = family_->linear() ? gain <= deviance / 2
                              : gain * std::abs(step) <= 1e-14 * scale * totals.size;
  if (settled || eta + step == eta) {
    settled = true;
    deviance = std::max(deviance - gain, std::min(deviance, 0.0));
    eta += bracket_.holds(eta + step) ? step : 0.0;
    return;
  }
  // Exact for the families whose variance is a power of the mean.
  const double relative = totals.score / totals.expected;
  if (family_->spec.link == Link::log && std::abs(relative) > 0.1 && relative > -1) {
    step = std::log1p(relative);
  } else if (!family_->power_link()) {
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
