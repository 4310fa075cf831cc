// Valid points to start from. Each is not valid if it fails.
#pragma once

#include "glm/solver/newton.hpp"

namespace likely::glm {

// The score and the information of all the rows at some point, from a pass before the fit.
struct FirstPass {
  Request request;
  Sums sums;
};

// With the family's extra parameters after them, if those are to be estimated.
Vector with_extras(const Family& family, Vector coef, bool estimate_extras);

// The null model, or the nearest that the columns and the domain allow.
Point null_start(Objective& objective, bool estimate_extras, Weighting weighting);

// The rest are shortcuts, which may lend `newton` their information. This one regresses on the
// response itself.
Point response_start(Objective& objective, Newton& newton, bool estimate_extras);
// The fit to a sample, whose rows `newton` may keep. A first pass makes it far more exact.
Point pilot_start(Objective& objective, Newton& newton, bool estimate_extras,
                  const FirstPass* first = nullptr);

// Moves to a point that meets the objective's constraints.
bool meet_constraints(Irls& irls, Newton& newton);

}  // namespace likely::glm
