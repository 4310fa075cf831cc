// A valid point to start from.
#pragma once

#include "glm/newton.hpp"

namespace likely::glm {

// Tries the given centred coefficients, then the fit to a sample, then the response itself.
// The point is not valid if all fail.
Newton begin(Objective& objective, const Vector& given, bool estimate_theta);

// The coefficients of the null model, in the basis.
Vector null_coefficients(Objective& objective);

// If theta is to be estimated, tells the objective and appends its log.
Vector with_theta(Objective& objective, Vector coef, bool estimate_theta);

// Moves to a point that meets the objective's constraints.
bool meet_constraints(Newton& newton);

}  // namespace likely::glm
