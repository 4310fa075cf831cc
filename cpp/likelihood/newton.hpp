// Newton's method on the few parameters of a family, in the coordinates of family.hpp.
#pragma once

#include <functional>
#include <optional>

#include "likelihood/family.hpp"

namespace likely::likelihood {

using Held = std::array<bool, kMostParameters>;

struct Landscape {
  const Traits& traits;
  std::function<Terms(const Parameters&)> terms;
  double weight;
  // A scale below this is collapsing onto one value, where the likelihood has no bound.
  double least_scale = 0;
};

struct Peak {
  Parameters parameters;
  Terms terms;
  // Includes a parameter that ran to its limit.
  Held held;
};

// The local maximum above `start`, if the climb finds one.
std::optional<Peak> climb(const Landscape& landscape, const Parameters& start, Held held);

// R with R R' the inverse of the observed information, and NaN in the row of a held parameter.
// Unlike the covariance, it survives extreme units and correlations near 1.
Matrix covariance_root(const Traits& traits, const Peak& peak);

// The score and Hessian in the parameters themselves.
Terms in_parameters(const Traits& traits, const Parameters& parameters, const Terms& terms);

}  // namespace likely::likelihood
