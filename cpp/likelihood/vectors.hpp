// Kernels for distributions of vectors, with one observation in each row of a matrix.
#pragma once

#include <vector>

#include "likelihood/rows.hpp"
#include "linalg/numbers.hpp"

namespace likely::likelihood {

struct Table {
  Index rows, cols;
  Column first;
  Index col_step;

  Column column(Index j) const {
    const auto start = [&](const auto* values) -> const void* { return values + j * col_step; };
    return {first.visit(start), first.step, first.type};
  }
  Numbers numbers() const {
    return first.visit([&]<class T>(const T* values) {
      return Numbers{MatrixView<T>{values, rows, cols, first.step, col_step}};
    });
  }
};

// out[i] = level + the sum over j of the log-density of x[i, j] under parameters[j]; or -infinity
// if the row's sum is further than `slack` from `total`. Counts and proportions with a given total
// are independent Poisson and gamma variables conditioned on it.
void conditioned_log_density(const Family& family, const std::vector<Parameters>& parameters,
                             const Table& x, double level, double total, double slack, double* out);

// out[i] = level - |whitener (x[i] - loc)|^2 / 2, for a lower triangular whitener stored by rows.
void normal_log_density(const Table& x, const double* loc, const double* whitener, double level,
                        double* out);

// The weighted sums of products of (1, x - centre): a symmetric matrix of side cols + 1.
void scatter(const Table& x, Column weights, const double* centre, double* out);

struct NormalEstimate {
  double loglik = 0;
  // The first column that is a linear function of those before it, or -1.
  Index dependent = -1;
  // Whether the centre was too far from the mean for the covariance to keep its digits.
  bool off_centre = false;
};

// `coef` gets the means, then the lower triangle of the covariance by rows.
NormalEstimate normal_estimate(const double* sums, const double* centre, Index cols, double* coef,
                               double* se);

}  // namespace likely::likelihood
