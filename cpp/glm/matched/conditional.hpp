// The distribution of one set's cases over its rows, given how many cases there are.
#pragma once

#include <complex>
#include <functional>
#include <span>
#include <vector>

#include "base/types.hpp"

namespace likely::glm {

// With one case, or one control, it is multinomial. Otherwise the rows are independent binomials,
// given their total. A shift of the predictors makes that total the mean, so that nothing
// overflows, and its probability is then a discrete Fourier sum. Only
// a few dozen frequencies are above rounding, so the cost is linear in the rows however many are
// cases.
class Conditional {
 public:
  // Takes a term `weight * v v'` of the covariance of the cases.
  using Term = std::function<void(double weight, std::span<const double> v)>;

  // Finds the deviance and the shares. The set must have a case and a control.
  void solve();
  // Finds the residuals. Given `add`, the covariance is diag(diagonal) plus the terms that it
  // gets, for any vector whose mean under the shares is zero.
  void moments(const Term* add);

  std::vector<double> units, cases, eta;  // by row, from the caller
  std::vector<double> shares, residuals, diagonal;
  double deviance = 0;
  double size = 0;  // the sum of the deviance's terms without signs

 private:
  using Complex = std::complex<double>;
  struct Node {
    Complex turn;    // exp(i angle) - 1
    Complex weight;  // its share of the probability of the total
  };

  void solve_single(double sign);
  void tilt(double total, double events);
  Complex transform(double angle, Complex turn, double events) const;

  std::vector<double> p_, q_, real_, imaginary_, shift_;
  std::vector<Node> nodes_;
  double shift_of_eta_ = 0, variance_ = 0, first_weight_ = 0;
  bool single_ = false;
};

}  // namespace likely::glm
