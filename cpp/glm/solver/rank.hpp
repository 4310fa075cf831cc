// Changes of the coordinates that a weak information calls for. Each evaluates the point anew.
#pragma once

#include "glm/solver/objective.hpp"

namespace likely::glm {

// Holds the coefficients that the rows do not determine at zero.
void settle_rank(Objective& objective, Point& point);

// Orthogonalises the columns whose pivot is below this share of their diagonal entry, if any.
bool recondition(Objective& objective, Point& point, double share);

}  // namespace likely::glm
