// The nodes of the network of partial tables, and their lists of probabilities.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <numeric>
#include <vector>

#include "base/types.hpp"

namespace likely::resampling {

// Partial tables of one probability, and their total mass.
struct Past {
  double probability, mass;
};

// A way to fill a column, which leads on from node `source`.
struct Arc {
  Index source;
  double probability;
};

struct Node {
  std::vector<Index> rows;
  std::vector<Arc> arcs = {};
  // In rising order, with the mass of all before each.
  std::vector<double> probabilities = {}, masses = {}, mass_before = {};

  Index count_up_to(double bound) const {
    const double* base = probabilities.data();
    for (Index size = std::ssize(probabilities); size > 1; size -= size / 2) {
      base += base[size / 2 - 1] <= bound ? size / 2 : 0;
    }
    return base - probabilities.data() + (*base <= bound);
  }

  void hold(std::vector<Past>& pasts) {
    std::sort(pasts.begin(), pasts.end(),
              [](Past a, Past b) { return a.probability < b.probability; });
    probabilities.resize(pasts.size());
    masses.resize(pasts.size());
    mass_before.resize(pasts.size() + 1);
    std::ranges::transform(pasts, probabilities.begin(), &Past::probability);
    std::ranges::transform(pasts, masses.begin(), &Past::mass);
    std::partial_sum(masses.begin(), masses.end(), mass_before.begin() + 1);
  }
};

// Joins probabilities that agree to about ten digits.
class PastSet {
 public:
  void add(Past past) {
    if (2 * pasts_.size() >= slots_.size()) grow();
    int& slot = slot_of(past.probability);
    if (slot >= 0) {
      pasts_[slot].mass += past.mass;
    } else {
      slot = static_cast<int>(pasts_.size());
      pasts_.push_back(past);
    }
  }

  std::vector<Past>& pasts() { return pasts_; }

 private:
  // Rounding to the nearest keeps the neighbours of a round number together.
  static std::uint64_t key(double value) {
    return (std::bit_cast<std::uint64_t>(value) + (1 << 17)) >> 18;
  }

  int& slot_of(double probability) {
    const std::size_t last = slots_.size() - 1;
    std::size_t at = key(probability) * 0x9e3779b97f4a7c15 >> std::countl_zero(last);
    while (slots_[at] >= 0 && key(pasts_[slots_[at]].probability) != key(probability)) {
      at = (at + 1) & last;
    }
    return slots_[at];
  }

  void grow() {
    slots_.assign(std::max<std::size_t>(4 * slots_.size(), 64), -1);
    for (int i = 0; i < std::ssize(pasts_); ++i) slot_of(pasts_[i].probability) = i;
  }

  std::vector<int> slots_;
  std::vector<Past> pasts_;
};

}  // namespace likely::resampling
