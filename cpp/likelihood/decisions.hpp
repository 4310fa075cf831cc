// Expected losses: over the states of many cases, and over many draws.
#pragma once

#include "likelihood/vectors.hpp"

namespace likely::likelihood {

// `p` has a row a case and a column a state, and `cost` a row a state. Among actions that differ by
// rounding alone the first is taken. False if a probability is not from 0 to 1, if those of a
// case do not sum to within `slack` of 1, or if a cost is not finite.
bool cheapest(const Table& p, MatrixView<double> cost, double slack, Index* best);

// Of x - action. None is negative, and all are NaN if any x is.
struct ErrorSums {
  double squares = 0, over = 0, under = 0;

  ErrorSums& operator+=(const ErrorSums& other);
};
ErrorSums sum_errors(Column x, Index size, double action);

}  // namespace likely::likelihood
