#include "linalg/symmetric.hpp"

#include <cmath>

namespace likely {

Spectrum::Spectrum(Matrix a) : vectors(Matrix::Identity(a.rows(), a.rows())) {
  bool rotated = true;
  for (int sweep = 0; sweep < 50 && rotated; ++sweep) {
    rotated = false;
    for (Index i = 0; i < a.rows(); ++i) {
      for (Index j = 0; j < i; ++j) {
        if (!(std::abs(a(i, j)) > kEpsilon * std::sqrt(std::abs(a(i, i) * a(j, j))))) continue;
        rotated = true;
        const double angle = std::atan(2 * a(i, j) / (a(i, i) - a(j, j))) / 2;
        const auto rotate = [&, c = std::cos(angle), s = std::sin(angle)](Matrix& m) {
          const Vector first = m.col(i);
          m.col(i) = c * first + s * m.col(j);
          m.col(j) = c * m.col(j) - s * first;
        };
        rotate(a);
        a.transposeInPlace();
        rotate(a);
        rotate(vectors);
        a(i, j) = a(j, i) = 0;
      }
    }
  }
  values = a.diagonal();
}

Matrix Spectrum::mapped(const std::function<double(double)>& function) const {
  Matrix scaled = vectors;
  for (Index j = 0; j < values.size(); ++j) scaled.col(j) *= function(values[j]);
  return product(scaled, vectors.transpose());
}

}  // namespace likely
