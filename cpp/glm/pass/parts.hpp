// Models whose linear predictors share out the columns of one design, with one coefficient for each
// column. The solver sees only those coefficients. A pass has a run of them for each predictor,
// over a design in which all the columns of ones are the one intercept.
#pragma once

#include "glm/pass/pass.hpp"

namespace likely::glm {

// The rows and the request as a pass takes them, and the way back for what it finds.
class Unfolded {
 public:
  // Unless they are `exact`, the predictors may differ by a shift that the family cannot see.
  Unfolded(const Rows& data, const Request& asked, bool exact = false);

  Sums fold(Sums sums) const;
  // From a run of sums for each predictor.
  void fold(const double* sums, double* out) const;

  Rows rows;
  Request request;

 private:
  // What one coefficient adds to a column's coefficient in a predictor.
  struct Entry {
    Index coefficient, predictor, column;
    double value;
  };

  void strip_design();
  void translate_basis(const Basis& basis, bool shifts);
  Matrix unfold(const Matrix& coef, const std::vector<Entry>& entries) const;
  Matrix fold_rows(const Matrix& sums) const;

  Index size_, varying_;
  std::vector<Entry> centred_, in_basis_;  // the first has one entry for each coefficient
};

// The family of the model with the intercepts alone, whose design replaces that of `rows`. Those
// may then refer to a table that lasts as long as the pointer.
FamilyPointer keep_intercepts(const Family& family, Rows& rows);

}  // namespace likely::glm
