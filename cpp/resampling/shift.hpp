// The exact law of a sum of whole numbers, by the shift algorithm (Streitberg and Röhmel 1986).
#pragma once

#include <span>

#include "resampling/layout.hpp"

namespace likely::resampling {

struct LowerTail {
  double below, equal;
};

// The chances that the sum over group 0 exceeds its least possible value by less than `excess`, and
// by just that. The `values` rise within each stratum, and the strata are added in `order`.
LowerTail sum_tail(const Layout& layout, std::span<const Index> values,
                   std::span<const Index> order, Index excess);

}  // namespace likely::resampling
