// Newton's method on the few parameters of a family, in the coordinates of family.hpp.
#pragma once

#include <functional>
#include <optional>

#include "likelihood/family.hpp"

namespace likely::likelihood {

using Held = std::array<bool, kMostParameters>;

struct Objective {
  const Traits& traits;
  std::function<Terms(const Parameters&)> terms;
  double weight;
  // A scale below this is collapsing onto one value, where the likelihood has no bound.
  double least_scale = 0;
};

struct Optimum {
  Parameters parameters;
  Terms terms;
  // Includes a parameter that ran to its limit.
  Held held;
};

// The local maximum above `start`, if the search finds one.
std::optional<Optimum> maximise(const Objective& objective, const Parameters& start, Held held);

// R with R R' the inverse of the observed information, and NaN in the row of a held parameter.
// Unlike the covariance, it survives extreme units and correlations near 1.
Matrix covariance_root(const Traits& traits, const Optimum& optimum);

// The score and Hessian in the parameters themselves.
Vector score_in_parameters(const Traits& traits, const Parameters& parameters, Vector score);
Terms in_parameters(const Traits& traits, const Parameters& parameters, const Terms& terms);

}  // namespace likely::likelihood
