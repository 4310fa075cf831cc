// Small symmetric matrices, such as the covariance of one level's random effects.
#pragma once

#include <functional>

#include "linalg/matrix.hpp"

namespace likely {

struct Spectrum {
  // By Jacobi's rotations, which keep the digits of small eigenvalues.
  explicit Spectrum(Matrix a);

  // The matrix with this function applied to its eigenvalues.
  Matrix mapped(const std::function<double(double)>& function) const;

  Vector values;
  Matrix vectors;
};

}  // namespace likely
