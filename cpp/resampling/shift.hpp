// The exact distribution of a sum of whole numbers, by the shift algorithm (Streitberg and Röhmel
// 1986).
#pragma once

#include <span>

#include "resampling/hypergeometric.hpp"
#include "resampling/layout.hpp"

namespace likely::resampling {

struct LowerTail {
  double below, equal;
};

// The chances that the sum over group 0 exceeds its least possible value by less than `excess`, and
// by just that. The `values` rise within each stratum, and the strata are added in `order`.
LowerTail sum_tail(const Layout& layout, std::span<const Index> values,
                   std::span<const Index> order, Index excess);

// The distribution of the sum of two independent counts, without the masses below `floor`.
Masses convolve(const Masses& a, const Masses& b, double floor);

}  // namespace likely::resampling
