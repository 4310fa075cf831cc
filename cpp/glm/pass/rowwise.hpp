// Passes that return values for each row.
#pragma once

#include "glm/pass/pass.hpp"

namespace likely::glm {

enum class Quantity {
  link,
  mean,
  variance,  // of the linear predictor, given the covariance as the request's `inverse`
  // The rest need the response, and describe one unit of a row that has a frequency.
  deviance,
  pearson,
  response,
  working,
  leverage,
  information,  // the working weight of the first predictor
  score,        // of the whole row, with that of the extra parameters if the request has them
  weights       // the expected information between all the predictors
};

inline bool needs_variance(Quantity quantity) {
  return quantity == Quantity::variance || quantity == Quantity::leverage;
}

// How many values a row has: a mean for each outcome, and so on.
Index width_of(Quantity quantity, const Request& request);

// Fills `out` by row, with NaN for rows that are left out. Returns the fingerprint if the request
// measures.
std::uint64_t describe(const Rows& rows, const Request& request, Quantity quantity, double* out);

// From linear predictors and their variances, writes four runs of as many values: the means, their
// standard errors, and the lower and upper limits. The limits are NaN outside the domain.
void mean_intervals(const Family& family, MatrixView<double> eta, MatrixView<double> variance,
                    double critical, double* out);

// The mean at each predictor, or its first or second derivative.
void mean_derivative(Link link, int order, MatrixView<double> eta, double* out);

// The deviance of one unit at each response and mean.
void unit_deviances(const Family& family, MatrixView<double> y, MatrixView<double> mean,
                    double* out);

// Adds each row times each of its `scores` to the row of `out` that `groups`
// names. Rows of a negative group are passed over. A family of parts has one sum for each column.
void add_by_group(const Rows& rows, const Request& request, MatrixView<double> scores,
                  const Numbers& groups, Index count, double* out);

// The centred design times `coef`, for every row.
Matrix multiply(const Rows& rows, const Basis& basis, const Matrix& coef);

// For each column of `responses`, with its own column of centred coefficients, the score of least
// squares followed by the weighted sums of the residuals and of their squares.
Matrix residual_sums(const Rows& rows, const Basis& basis, const Numbers& responses,
                     const Matrix& coef, bool compensated);

}  // namespace likely::glm
