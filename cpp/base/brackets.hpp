// Passes over a column that find its extremes, a sample of its distinct values, and its quantiles
// once a sample has bracketed them.
#pragma once

#include <span>
#include <utility>
#include <vector>

#include "base/types.hpp"

namespace likely {

// Both are NaN if any value is not finite.
std::pair<double, double> extremes(std::span<const double> values);

// The values whose hashes start with this many zero bits.
std::vector<double> hashed_below(std::span<const double> values, int halvings);

struct Bracket {
  double low, high;
  Index below = 0;                  // how many values are less than `low`
  std::vector<double> inside = {};  // the values from `low` to `high`
};

void fill_brackets(std::span<const double> values, std::vector<Bracket>& brackets);

}  // namespace likely
