#include "likelihood/starts.hpp"

#include <algorithm>
#include <cmath>
#include <queue>

#include "base/parallel.hpp"

namespace likely::likelihood {

Sorted::Sorted(const Batch& batch) : x_(batch.size), cumulative_(batch.size + 1) {
  if (!batch.weights) {
    for (Index i = 0; i < batch.size; ++i) x_[i] = batch.point(i), cumulative_[i + 1] = i + 1;
    std::ranges::sort(x_);
    return;
  }
  std::vector<std::pair<double, double>> rows(batch.size);
  for (Index i = 0; i < batch.size; ++i) rows[i] = {batch.point(i), batch.weights[i]};
  std::ranges::sort(rows);
  for (Index i = 0; i < batch.size; ++i) {
    x_[i] = rows[i].first;
    cumulative_[i + 1] = cumulative_[i] + rows[i].second;
  }
}

double Sorted::quantile(double share) const {
  const auto first = cumulative_.begin() + 1;
  return x_[std::lower_bound(first, cumulative_.end() - 1, share * weight()) - first];
}

double Sorted::weight_between(double low, double high) const {
  return cumulative_[std::ranges::upper_bound(x_, high) - x_.begin()] -
         cumulative_[std::ranges::lower_bound(x_, low) - x_.begin()];
}

double Sorted::least_spacing() const {
  double least = kInfinity;
  for (std::size_t i = 1; i < x_.size(); ++i) {
    if (x_[i] > x_[i - 1]) least = std::min(least, x_[i] - x_[i - 1]);
  }
  return std::isfinite(least) ? least : 0;
}

Parameters parameters_of(const Traits& traits, const Guess& guess) {
  return traits.size == 3 ? Parameters{guess.df, 0, guess.scale, guess.loc}
                          : Parameters{0, guess.scale, 0, guess.loc};
}

std::vector<Guess> broad_guesses(const Sorted& sorted, double spread) {
  const double half_range = (sorted.quantile(0.75) - sorted.quantile(0.25)) / 2;
  const double scale = half_range > 0 ? half_range : spread, median = sorted.quantile(0.5);
  return {{1, median, scale}, {4, median, 1.35 * scale}};
}

std::vector<Guess> cluster_guesses(const Sorted& sorted) {
  std::vector<Guess> guesses;
  const double reach = sorted.quantile(0.9) - sorted.quantile(0.1);
  for (const int parts : {2, 3, 5, 8}) {
    for (int first = 0; first <= 2 * (parts - 1); ++first) {
      const auto at = [&](int halves) { return sorted.quantile((first + halves) / (2.0 * parts)); };
      const double scale = (at(2) - at(0)) / 4;
      if (!(scale > 0)) continue;
      // The rest of the data are outliers to this cluster, and their distance sets the tails.
      const double df = 1 / std::max(1.0, (1 - 1.0 / parts) * std::log(reach / scale));
      guesses.push_back({df, at(1), scale});
    }
  }
  return guesses;
}

Parameters extreme_value_start(const Sorted& sorted) {
  // Where Gumbel's variable is -1, 0 and 1.
  const auto at = [&](double y) { return sorted.quantile(std::exp(-std::exp(-y))); };
  const double loc = at(0), above = at(1) - loc, below = loc - at(-1);
  if (!(above > 0 && below > 0 && above != below)) return {0, 0, above + below, loc};
  const double shape = std::clamp(std::log(above / below), -0.5, 5.0);
  // The support must hold every value.
  const double reach = shape * (loc - sorted.quantile(shape > 0 ? 0 : 1));
  return {shape, 0, std::max(above * shape / std::expm1(shape), 1.05 * reach), loc};
}

// A row's log-density is convex in the location, and so lies below its chord, unless the row is
// within sqrt(df) scales. A nearer row rises above its chord on an interval of width h by at most
// (df + 1) / 2 log(1 + h^2 / (4 df scale^2)), by Jensen's inequality.
double best_location(const Family& family, const Batch& batch, const Sorted& sorted, Guess guess) {
  struct Interval {
    double ceiling, low, high, at_low, at_high;
    bool operator<(const Interval& other) const { return ceiling < other.ceiling; }
  };
  const double df = std::min(guess.df, 1e100), reach = std::sqrt(df) * guess.scale;
  double best = -kInfinity, location = guess.loc;
  const auto loglik_at = [&](double loc) {
    check_interrupt();
    guess.loc = loc;
    const double loglik = evaluate(family, parameters_of(family.traits, guess), batch).loglik;
    if (loglik > best) best = loglik, location = loc;
    return loglik;
  };
  std::priority_queue<Interval> open;
  const auto add = [&](double low, double high, double at_low, double at_high) {
    const double rise = (df + 1) / 2 * std::log1p(std::pow((high - low) / (2 * reach), 2));
    const double near = sorted.weight_between(low - reach, high + reach);
    if (near > 0) open.push({std::max(at_low, at_high) + near * rise, low, high, at_low, at_high});
  };
  const double lowest = sorted.quantile(0), highest = sorted.quantile(1);
  const double at_lowest = loglik_at(lowest), tolerance = 1e-10 * sorted.weight();
  add(lowest, highest, at_lowest, loglik_at(highest));
  while (!open.empty() && open.top().ceiling > best + tolerance) {
    const Interval top = open.top();
    open.pop();
    const double middle = top.low / 2 + top.high / 2;
    if (middle <= top.low || middle >= top.high) continue;
    const double at_middle = loglik_at(middle);
    add(top.low, middle, top.at_low, at_middle);
    add(middle, top.high, at_middle, top.at_high);
  }
  return location;
}

}  // namespace likely::likelihood
