// The probability of an interval on the log scale, with derivatives.
#pragma once

#include "likelihood/tails.hpp"

namespace likely::likelihood {

// A difference of upper tails if the interval starts past the median, and else of lower tails.
template <int N>
[[gnu::noinline]] Jet<N> log_between(const Tail<N>& from, const Tail<N>& to) {
  const Mask upper = from.upper ^ (from.log_probability.value() > -std::numbers::ln2);
  const auto on_that_side = [&](const Tail<N>& tail) {
    return log_tail<N>({tail.log_probability, tail.upper ^ upper}, false);
  };
  const Jet<N> first = on_that_side(from), second = on_that_side(to);
  const Jet<N> larger = select(upper, first, second), smaller = select(upper, second, first);
  return larger + log_tail<N>({smaller - larger, Mask{}}, true);
}

template <int N>
struct Narrow {
  Mask found{};
  Jet<N> log_probability;
};

// Tails cancel over an interval in which the density hardly changes, and there Gauss's rule of
// three points is right to 1e-12. `room` is the distance from the interval to an end of the
// support.
template <int N, class LogDensity>
Narrow<N> integrate_narrow(Pack from, Pack to, Pack room, LogDensity&& log_density) {
  const Pack width = to - from, centre = from + 0.5 * width, reach = std::sqrt(0.15) * width;
  const Mask clear = width < 0.02 * room;
  if (!any(clear)) return {};
  const Jet<N> middle = log_density(centre);
  const Jet<N> left = log_density(centre - reach) - middle;
  const Jet<N> right = log_density(centre + reach) - middle;
  const Mask flat =
      (abs(left.value() - right.value()) < 0.05) & (abs(left.value() + right.value()) < 5e-4);
  const Jet<N> mean = (exp_of(left) + exp_of(right)) * (5. / 18) + 8. / 18;
  return {clear & flat, middle + log_of(mean * width)};
}

}  // namespace likely::likelihood
