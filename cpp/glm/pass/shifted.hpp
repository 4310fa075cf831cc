// Sums of the mean over the rows, with constants added to the linear predictor.
#pragma once

#include "glm/pass/pass.hpp"

namespace likely::glm {

struct ShiftedSums {
  // A column for each shift. With f the mean or its slope, it holds the sums of f' times each
  // centred column, of f', of f and of 1.
  Matrix sums;
  std::uint64_t fingerprint;
};

// Each row counts as often as its frequency. The request must measure, with one predictor.
ShiftedSums shifted_sums(const Rows& rows, const Request& request, std::span<const double> shifts,
                         bool of_slope);

}  // namespace likely::glm
