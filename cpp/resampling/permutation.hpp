// The tails of a statistic over random arrangements, or over all of them.
#pragma once

#include <cstdint>
#include <functional>
#include <span>

#include "resampling/layout.hpp"

namespace likely::resampling {

// See statistics.hpp for what each compares.
enum class Kind { linear, welch, medians, between_groups };

struct Statistic {
  Kind kind;
  std::span<const double> values;  // One a unit; sorted for the medians.
  std::span<const double> scores;  // One a group, for a linear statistic.
  std::span<const Index> ranks;    // For the medians, unless the units are in sorted order.
  Band observed;
  std::span<double> kept;  // Receives the values of the first random draws.

  void count(Tally& tally, Index draw, double value) const {
    tally.count(value, observed);
    if (draw < std::ssize(kept)) kept[draw] = value;
  }
};

Tally tally_draws(const Layout& layout, const Statistic& statistic, Index draws,
                  std::uint64_t seed);

// `arrangements` only decides how the work is divided.
Tally tally_all(const Layout& layout, const Statistic& statistic, double arrangements);

// For statistics that are computed elsewhere. Rows of `units` receive the unit in each place, and
// `flush(rows)` is called whenever they are full, and at the end.
struct Batches {
  std::span<Index> units;
  std::function<void(Index)> flush;
};

// The same arrangements that `tally_draws` uses.
void list_draws(const Layout& layout, const Batches& batches, Index draws, std::uint64_t seed);
void list_all(const Layout& layout, const Batches& batches);

}  // namespace likely::resampling
