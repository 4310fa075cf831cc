// Absorbed effects: grouped terms with no penalty. They count as columns that come before the
// design's, so a column that they span is the one to be dropped.
#pragma once

#include "glm/solver/fit.hpp"
#include "linalg/absorb/within.hpp"

namespace likely::glm {

// With any number of levels, the information comes from the weights of rows in memory. With one
// factor from batches, or beside a penalty, it comes from the tables of a pass and `Elimination`.
class Absorbed {
 public:
  explicit Absorbed(Objective& objective);

  // Readies a point for `factor_among`. It may evaluate the point anew.
  void prepare(Point& point);
  // Given the information of the columns and extras that `prepare` left in the point.
  std::unique_ptr<DenseInformation> factor(const Point& point, Matrix matrix, const Flags& wanted,
                                           double tolerance);
  // Takes a step that is about to be tried. Its length sets how closely the next one is solved.
  void improve(const Point& point, Step& step);
  // The unweighted Gram matrix of what the effects leave of the columns. The first call raises
  // each column's `resolution` to the share of that remainder which is negligible.
  Matrix remainders(const Basis& basis, Vector& resolution);
  // Adds what the rows leave open of the effects, and chooses among their equivalent values.
  void describe(Solution& solution);

  const bool by_rows;

 private:
  void arrange(const double* weights);

  Objective& objective_;
  std::optional<Absorption> absorption_;
  std::optional<Within> within_;
  int changes_ = 0;                         // of the basis, when `within_` was made
  double last_length_ = 0, tolerance_ = 0;  // of the step to this point, and of its projection
  bool sound_ = true, resolved_ = false;
};

// `solve` comes here, and this calls it again with the columns centred. The solution's are not.
Solution solve_absorbed(const Source& source, const FamilyPointer& family, Options options);

Factors factors_of(const std::vector<Grouping>& groups, const double* weights);

}  // namespace likely::glm
