// Moving coefficients between a basis and the design's own columns, and choosing a basis that
// keeps the Gram matrix well conditioned.
#pragma once

#include "linalg/cholesky.hpp"
#include "linalg/design.hpp"

namespace likely {

// Centres for dense columns that lie far from zero, judged on a few of the kept rows.
std::vector<double> choose_centre(const Design& design, const Numbers& keep);

// Each takes the coefficients of one linear predictor, in place.
void to_centred(const Basis& basis, double* coef);
void from_centred(const Basis& basis, double* coef);
void uncentre(const Basis& basis, double* coef);
void centre_coefficients(const Basis& basis, double* coef);
inline void to_design(const Basis& basis, double* coef) {
  to_centred(basis, coef);
  uncentre(basis, coef);
}
// From a covariance in the basis to that of the design's own coefficients.
Matrix covariance_of(const Basis& basis, Matrix covariance);

// These take a row r such that r . coef is wanted, and give the row for centred coefficients, and
// from that the row for coefficients in the basis.
void centre_functional(const Basis& basis, double* row);
void functional_from_centred(const Basis& basis, double* row);

// Replaces the chosen columns by their remainders after projection on earlier ones, given the Gram
// matrix in the present basis. Repeating this is a QR factorisation that needs only Gram sums
// (Cholesky QR with reorthogonalisation), and it touches only the columns that need it.
void orthogonalise(Basis& basis, const Matrix& gram, const Cholesky& factor, const Flags& chosen);

}  // namespace likely
