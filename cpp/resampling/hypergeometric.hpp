// Hypergeometric probabilities as products of the ratios of neighbours, outwards from the mode.
// Factorials would overflow, and their logarithms would cancel at large counts.
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "base/parallel.hpp"

namespace likely::resampling {

// The marked items among `drawn` that are taken from `marked` + `others`. With `odds` other than 1
// it is Fisher's noncentral distribution.
struct Hypergeometric {
  Index marked, others, drawn;
  double odds = 1;

  Index lowest() const { return std::max<Index>(0, drawn - others); }
  Index highest() const { return std::min(marked, drawn); }

  // P(x + 1) / P(x) is ratio_numerator(x) / ratio_denominator(x).
  double ratio_numerator(double x) const { return (marked - x) * (drawn - x) * odds; }
  double ratio_denominator(double x) const { return (x + 1) * (x + (others - drawn + 1)); }

  Index mode() const {
    if (odds == 1) {
      const double peak = (marked + 1.0) * (drawn + 1.0) / (marked + others + 2.0);
      return std::clamp(static_cast<Index>(peak), lowest(), highest());
    }
    Index low = lowest(), high = highest();
    while (low < high) {
      const Index middle = low + (high - low) / 2;
      ratio_numerator(middle) > ratio_denominator(middle) ? low = middle + 1 : high = middle;
    }
    return low;
  }

  // Calls visit(x, P(x) / P(mode)) from the mode down, then from above it up, while the weight is
  // above `floor`.
  void walk(double floor, auto&& visit) const {
    const Index peak = mode(), low = lowest(), high = highest();
    const auto poll = [](Index x) {
      if (x % (1 << 20) == (1 << 20) - 1) check_interrupt();
    };
    double weight = 1;
    visit(peak, weight);
    for (Index x = peak - 1;
         x >= low && (weight *= ratio_denominator(x) / ratio_numerator(x)) > floor; --x) {
      visit(x, weight);
      poll(x);
    }
    weight = 1;
    for (Index x = peak; x < high && (weight *= ratio_numerator(x) / ratio_denominator(x)) > floor;
         ++x) {
      visit(x + 1, weight);
      poll(x);
    }
  }
};

// The probabilities of start, start + 1, ...; those of all other whole numbers are negligible.
struct Masses {
  Index start = 0;
  std::vector<double> values;

  Index end() const { return start + std::ssize(values); }
  double at(Index x) const { return x >= start && x < end() ? values[x - start] : 0; }
};

inline Masses masses_of(const Hypergeometric& distribution, double floor) {
  Masses masses{distribution.mode(), {}};
  double total = 0;
  distribution.walk(floor, [&](Index x, double weight) {
    masses.start = std::min(masses.start, x);
    masses.values.push_back(weight);
    total += weight;
  });
  std::reverse(masses.values.begin(),
               masses.values.begin() + (distribution.mode() - masses.start + 1));
  for (double& value : masses.values) value /= total;
  return masses;
}

}  // namespace likely::resampling
