// Maximum likelihood for any family, from any source of rows.
#pragma once

#include <optional>

#include "likelihood/rows.hpp"

namespace likely::likelihood {

// What the first pass found. It is all that an exponential family needs of exact values.
struct FirstPass {
  Frame frame;
  Summary summary;
};

enum class Outcome { converged, boundary, invalid, empty, all_censored, constant, no_maximum };

struct Estimate {
  Outcome outcome{};
  Parameters parameters{};
  // Without a maximum, the highest value that the search met.
  double loglik = -kInfinity;
  // NaN for a parameter that is fixed or on the boundary.
  Vector se{kNaN, kNaN, kNaN};
  Matrix root{se, se, se};  // of the covariance
};

// In both, `fixed` is NaN for each parameter that is to be estimated.
FirstPass first_pass(const Family& family, Rows& rows, const Parameters& fixed);
// When `profiling`, a fixed scale is near its estimate, so a sample of the rows shows every
// maximum.
// `near` is the maximum at neighbouring fixed values, from which a profile can be followed.
Estimate fit(const Family& family, Rows& rows, const FirstPass& first, const Parameters& fixed,
             bool profiling, const std::optional<Parameters>& near = {});

}  // namespace likely::likelihood
