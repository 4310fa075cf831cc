#include "likelihood/fit.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "likelihood/newton.hpp"
#include "likelihood/starts.hpp"

namespace likely::likelihood {
namespace {

// Maxima are first sought on this many rows, and then refined on them all.
constexpr Index kSampleRows = 2048;

// A power of two, so that dividing by it is exact.
double unit_for(double low, double high) {
  const double half_range = high / 2 - low / 2;
  return half_range > 0 ? std::ldexp(1.0, std::max(std::ilogb(half_range), -1000)) : 1;
}

Frame pilot_frame(const Batch& pilot, double trials) {
  const Sample sample(pilot, 16);
  const Batch rows = sample.batch();
  double low = kInfinity, high = -kInfinity, mean = 0;
  for (Index i = 0; i < rows.size; ++i) {
    low = std::min(low, rows.point(i));
    high = std::max(high, rows.point(i));
    mean += rows.point(i) * (1.0 / rows.size);
  }
  return {std::min(std::max(mean, low), high), unit_for(low, high), trials};
}

// The search for the highest maximum, with some parameters held.
class Search {
 public:
  Search(const Family& family, Rows& rows, const FirstPass& first, const Parameters& fixed)
      : family_(family),
        traits_(family.traits),
        rows_(rows),
        summary_(first.summary),
        moments_(family.moments(first.frame, summary_)),
        fixed_(fixed) {
    for (int j = 0; j < traits_.size; ++j) held_[j] = !std::isnan(fixed[j]);
  }

  std::optional<Optimum> run(bool profiling) {
    const Parameters start = with_fixed(family_.start(moments_));
    if (traits_.exponential && summary_.all_exact()) {
      const auto terms = [this](const Parameters& at) { return family_.terms(at, moments_); };
      return maximise({traits_, terms, summary_.weight}, start, held_);
    }
    Objective whole = on_all_rows();
    const Batch pilot = rows_.pilot();
    const bool small = pilot.size <= kSampleRows;
    const bool of_maxima = traits_.roles[0] == Role::tail_index && traits_.size == 3;
    if (small && !traits_.multimodal && !of_maxima) return highest(optima(whole, {start}, true));

    const Sample sample(pilot, kSampleRows);
    const Batch some = sample.batch();
    const auto pilot_terms = [&](const Parameters& at) { return evaluate(family_, at, some); };
    Objective on_sample{traits_, pilot_terms, summarise(family_, moments_.frame, some).weight};
    std::vector<Parameters> starts{start};
    if (of_maxima) starts.push_back(with_fixed(extreme_value_start(Sorted(some))));
    if (traits_.multimodal) {
      const Sorted sorted(some);
      const int scale = traits_.find(Role::location) + 1;
      if (!held_[scale]) whole.least_scale = on_sample.least_scale = 1e-6 * sorted.least_spacing();
      starts = many_starts(on_sample, sorted, start);
      if (held_[scale] && !held_[scale - 1]) {
        if (small || !profiling) return highest(optima(whole, located(pilot, starts)));
        starts = located(some, starts);
      }
    }
    if (small) return highest(optima(whole, starts, true));
    const auto refined =
        highest(optima(whole, contenders(optima(on_sample, starts), on_sample.weight)));
    return refined ? refined : highest(optima(whole, starts, true));
  }

  // From parameters as they are reported, which have no origin.
  std::optional<Optimum> run_from(Parameters start) {
    for (int j = 0; j < traits_.size; ++j) {
      if (held_[j]) start[j] = fixed_[j];
      if (traits_.roles[j] == Role::location) start[kOrigin] = std::exchange(start[j], 0);
      if (traits_.roles[j] == Role::log_location) start[kOrigin] = 1;
    }
    return maximise(on_all_rows(), start, held_);
  }

  // Where there is no maximum, this approaches the supremum.
  double highest_seen = -kInfinity;

 private:
  Objective on_all_rows() {
    const auto terms = [this](const Parameters& at) {
      const Terms found = rows_.evaluate(family_, at);
      if (found.loglik > highest_seen && found.loglik < kInfinity) highest_seen = found.loglik;
      return found;
    };
    return {traits_, terms, summary_.weight};
  }

  // The start with the fixed values in place, and usable even if the data have no spread.
  Parameters with_fixed(Parameters start) const {
    for (int j = 0; j < traits_.size; ++j) {
      const Role role = traits_.roles[j];
      if (role == Role::location || role == Role::log_location) {
        if (!held_[j]) continue;
        const double centre = role == Role::location ? start[kOrigin] : std::log(start[kOrigin]);
        start[j] = role == Role::location ? 0 : fixed_[j] - centre;
        start[j + 1] = std::hypot(start[j + 1], traits_.multimodal ? 0 : fixed_[j] - centre);
        if (role == Role::location) start[kOrigin] = fixed_[j];
      } else if (role == Role::real || role == Role::tail_index) {
        if (held_[j]) start[j] = fixed_[j];
      } else if (held_[j] || !(start[j] > 0 && start[j] < kInfinity)) {
        const double value = held_[j] ? fixed_[j] : role == Role::probability ? 0.5 : 1;
        if (traits_.drag != 0) start[1 - j] *= std::pow(value / start[j], traits_.drag);
        start[j] = value;
      }
    }
    if (traits_.drag != 0 && held_[0]) start[0] = fixed_[0];
    return start;
  }

  // `persist` tries again from wider starts if none leads anywhere, as when one overflows.
  std::vector<Optimum> optima(const Objective& objective, const std::vector<Parameters>& starts,
                              bool persist = false) const {
    std::vector<Optimum> found;
    for (const Parameters& start : starts) {
      if (const auto optimum = maximise(objective, start, held_)) found.push_back(*optimum);
    }
    if (!found.empty() || !persist || traits_.multimodal) return found;
    Moments wider = moments_;
    for (int attempt = 0; attempt < 8 && found.empty(); ++attempt) {
      for (double& statistic : wider.centred) statistic *= 100;
      found = optima(objective, {with_fixed(family_.start(wider))});
    }
    return found;
  }

  static std::optional<Optimum> highest(const std::vector<Optimum>& found) {
    if (found.empty()) return std::nullopt;
    return std::ranges::max(found, {}, [](const Optimum& optimum) { return optimum.terms.loglik; });
  }

  std::vector<Parameters> many_starts(const Objective& on_sample, const Sorted& sorted,
                                      const Parameters& by_moments) const {
    const int location = traits_.find(Role::location);
    std::vector<Parameters> starts;
    for (const Guess& guess : broad_guesses(sorted, by_moments[location + 1])) {
      starts.push_back(with_fixed(parameters_of(traits_, guess)));
      if (location == 0 || held_[0]) break;
    }
    // With df >= 1 given, location and scale have one maximum (Kent and Tyler 1991).
    if (location == 0 || (held_[0] && fixed_[0] >= 1)) return starts;
    starts.push_back(by_moments);
    std::vector<std::pair<double, Parameters>> clusters;
    for (const Guess& guess : cluster_guesses(sorted)) {
      const Parameters start = with_fixed(parameters_of(traits_, guess));
      const double loglik = on_sample.terms(start).loglik;
      if (std::isfinite(loglik)) clusters.emplace_back(-loglik, start);
    }
    std::ranges::sort(clusters);
    clusters.resize(std::min<std::size_t>(clusters.size(), 3));
    for (const auto& cluster : clusters) starts.push_back(cluster.second);
    return starts;
  }

  // Under a fixed scale there can be a maximum at every observation.
  std::vector<Parameters> located(const Batch& pilot, std::vector<Parameters> starts) const {
    const Sample sample(pilot, 1 << 20);
    const Sorted sorted(sample.batch());
    const int scale = traits_.find(Role::location) + 1;
    if (scale == 1 || held_[0]) starts.resize(1);
    for (Parameters& start : starts) {
      const Guess guess{scale == 1 ? 1 : start[0], start[kOrigin], fixed_[scale]};
      start[kOrigin] = best_location(family_, sample.batch(), sorted, guess);
    }
    return starts;
  }

  // The distinct maxima of a sample that could be the highest on all the rows.
  std::vector<Parameters> contenders(const std::vector<Optimum>& found, double weight) const {
    std::vector<Parameters> starts;
    std::vector<double> logliks;
    const int limit = traits_.find(Role::limit);
    for (const Optimum& optimum : found) {
      const double loglik = optimum.terms.loglik / weight;
      const auto same = [&](double other) { return std::abs(other - loglik) < 1e-11; };
      if (loglik < highest(found)->terms.loglik / weight - 0.5) continue;
      if (std::ranges::any_of(logliks, same)) continue;
      logliks.push_back(loglik);
      Parameters& start = starts.emplace_back(optimum.parameters);
      if (limit >= 0 && !held_[limit] && optimum.held[limit]) {
        start[limit] = 1e3 * (traits_.counts ? 1 + start[0] : 1);
      }
    }
    return starts;
  }

  const Family& family_;
  const Traits& traits_;
  Rows& rows_;
  const Summary& summary_;
  const Moments moments_;
  const Parameters& fixed_;
  Held held_{};
};

// The cases that the summary settles without a search.
std::optional<Estimate> settled(const Traits& traits, const FirstPass& first, Parameters fixed) {
  const Summary& summary = first.summary;
  const auto free = [&](int j) { return j >= 0 && j < traits.size && std::isnan(fixed[j]); };
  if (summary.invalid > 0) return Estimate{Outcome::invalid};
  if (summary.weight == 0) return Estimate{Outcome::empty};
  if (summary.highest == -kInfinity) return Estimate{Outcome::all_censored};
  if (traits.counts) {
    const bool none = summary.highest == 0 && summary.all_exact();
    const bool all =
        traits.has_trials && summary.lowest() == first.frame.trials && summary.all_exact();
    if ((none && free(1)) || ((none || all) && traits.has_trials && traits.size > 1))
      return Estimate{Outcome::constant};
    if (traits.has_trials && first.frame.trials < 2 && free(0) && free(1))
      return Estimate{Outcome::no_maximum};
    // Zeros and lower limits alone say nothing of how large the other counts are.
    if (summary.highest == 0 && free(0) && free(1)) return Estimate{Outcome::no_maximum};
    if (!free(0) || !(none || all)) return std::nullopt;
    fixed[0] = all;
    return Estimate{Outcome::boundary, fixed, 0};
  }
  if ((traits.lower_end >= 0 && fixed[traits.lower_end] > summary.lowest_upper_limit) ||
      (traits.upper_end >= 0 && fixed[traits.upper_end] < summary.highest_lower_limit)) {
    return Estimate{Outcome::invalid};
  }
  const int location = std::max(traits.find(Role::location), 0);
  if (!free(location) || !free(location + 1)) return std::nullopt;
  if (summary.lowest() == summary.top()) return Estimate{Outcome::constant};
  // The distribution would shrink onto a value that agrees with every row.
  if (summary.highest_lower_limit <= summary.lowest_upper_limit)
    return Estimate{Outcome::no_maximum};
  return std::nullopt;
}

// The fit with an end of the support free. That end is the extreme value itself, unless censoring
// hides it: then it is where the profile's slope changes sign, which may be at a kink.
Estimate fit_end(const Family& family, Rows& rows, const FirstPass& first, Parameters fixed,
                 int j) {
  const Summary& summary = first.summary;
  const bool lower = j == family.traits.lower_end;
  const bool positive = family.traits.roles[j] == Role::positive;
  const double extreme = lower ? summary.lowest_upper_limit : summary.highest_lower_limit;
  const double unit = (lower ? -1 : 1) * unit_for(summary.lowest(), summary.top());
  Estimate estimate;
  // The slope away from the data.
  const auto slope_at = [&](double distance, bool wanted = true) {
    fixed[j] = positive ? extreme * std::exp(-distance) : extreme + unit * distance;
    estimate = fit(family, rows, first, fixed, true);
    if (!wanted || estimate.outcome > Outcome::boundary || !std::isfinite(estimate.loglik))
      return kInfinity;
    return (lower ? -1 : 1) * rows.evaluate(family, estimate.parameters).score[j];
  };
  const bool hidden = (lower ? summary.interval_weight : summary.censored_weight) > 0;
  double near = 0, far = 1, at_near = slope_at(0, hidden);
  if (hidden && !(at_near <= 0)) {
    double at_far = slope_at(far);
    for (; !(at_far <= 0); at_far = slope_at(far *= 4)) {
      if (far > 1e15) return {Outcome::no_maximum};
      near = far, at_near = at_far;
    }
    // Secant steps, in turn with bisections.
    for (int count = 0; far - near > 1e-13 * far && count < 200; ++count) {
      const double secant = near + (far - near) * at_near / (at_near - at_far);
      const bool usable = count % 2 == 1 && secant > near && secant < far;
      const double middle = usable ? secant : (near + far) / 2, slope = slope_at(middle);
      if (usable && std::abs(slope) < 1e-12 * (at_near - at_far)) break;
      (slope <= 0 ? far : near) = middle, (slope <= 0 ? at_far : at_near) = slope;
    }
  }
  if (estimate.outcome == Outcome::converged) estimate.outcome = Outcome::boundary;
  return estimate;
}

}  // namespace

FirstPass first_pass(const Family& family, Rows& rows, const Parameters& fixed) {
  const double trials = family.traits.trials(fixed);
  FirstPass first{pilot_frame(rows.pilot(), trials), {}};
  auto& [frame, summary] = first;
  for (int pass = 1;; ++pass) {
    summary = rows.summarise(family, frame);
    const double low = summary.lowest(), high = summary.top();
    if (summary.invalid > 0 || summary.weight == 0 || pass == 12) return first;
    // The sums cancel or overflow if the rows that set the frame were unlike the rest.
    const Moments moments = family.moments(frame, summary);
    const double unit = unit_for(low, high);
    bool sound = unit < 1e100 * frame.unit && frame.unit < 1e100 * unit &&
                 (std::abs(frame.centre) <= 1e3 * std::abs(moments.mean) || low < 0);
    for (int k = 0; k < 2; ++k) {
      sound &= std::abs(summary.centred[k] / summary.weight) <= 1e3 * std::abs(moments.centred[k]);
    }
    const double centre = std::isfinite(summary.drift) ? moments.mean : low / 2 + high / 2;
    if (sound || (centre == frame.centre && unit == frame.unit)) return first;
    frame = {centre, unit, trials};
  }
}

Estimate fit(const Family& family, Rows& rows, const FirstPass& first, const Parameters& fixed,
             bool profiling, const std::optional<Parameters>& near) {
  const Traits& traits = family.traits;
  if (const auto estimate = settled(traits, first, fixed)) return *estimate;
  for (const int end : {traits.lower_end, traits.upper_end}) {
    if (end >= 0 && std::isnan(fixed[end])) return fit_end(family, rows, first, fixed, end);
  }
  Search search(family, rows, first, fixed);
  std::optional<Optimum> optimum = search.run(profiling);
  // The usual start is poor for these, and may lead to a lower maximum.
  const bool awkward = first.summary.truncated_weight > 0 || traits.roles[0] == Role::tail_index;
  if (near && !traits.multimodal && (awkward || !optimum)) {
    const std::optional<Optimum> followed = search.run_from(*near);
    if (followed && (!optimum || followed->terms.loglik > optimum->terms.loglik))
      optimum = followed;
    if (optimum &&
        search.highest_seen > optimum->terms.loglik + 1e-6 + 1e-12 * std::abs(search.highest_seen))
      optimum.reset();
  }
  if (!optimum) {
    const bool constant = !traits.counts && first.summary.lowest() == first.summary.top();
    // A likelihood that is unbounded has no supremum to speak of.
    return {constant ? Outcome::constant : Outcome::no_maximum,
            {},
            traits.multimodal ? -kInfinity : search.highest_seen};
  }
  Estimate estimate{Outcome::converged, optimum->parameters, optimum->terms.loglik};
  estimate.root = covariance_root(traits, *optimum);
  const double origin = optimum->parameters[kOrigin];
  for (int i = 0; i < traits.size; ++i) {
    double& value = estimate.parameters[i];
    if (traits.roles[i] == Role::location) value += origin;
    if (traits.roles[i] == Role::log_location) value += std::log(origin);
    if (!std::isnan(fixed[i])) {
      value = fixed[i];
    } else if (optimum->held[i]) {
      estimate.outcome = Outcome::boundary;
    }
    const Vector& row = estimate.root[i];
    estimate.se[i] = std::hypot(std::hypot(row[0], row[1]), row[2]);
  }
  return estimate;
}

}  // namespace likely::likelihood
