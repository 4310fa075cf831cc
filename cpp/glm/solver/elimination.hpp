// Eliminates the first grouped term from the information, whose block there is diagonal by level.
// What remains runs over the design's columns, the extra parameters and the other terms. Those that
// are nested are eliminated next, a connected set at a time.
//
// Random effects are taken in spherical form, u = R b with R R' their covariance, which keeps the
// digits when that is nearly singular.
#pragma once

#include "glm/solver/objective.hpp"
#include "linalg/bordered.hpp"

namespace likely::glm {

// The entries of the inverse information that leverages and traces need.
struct SelectedInverse {
  Matrix dense;  // of the design's columns and the extra parameters
  GroupTables groups = {};
  std::vector<Matrix> spherical = {};  // for each term, the sum over its levels of their blocks
};

class Elimination {
 public:
  // `matrix` comes as the information of the columns and extras, and leaves as the Schur
  // complement.
  Elimination(const Objective& objective, const Sums& sums, Matrix& matrix);

  // Solves with the whole information, given a solver for the Schur complement.
  Vector solve(const Vector& gradient, const Cholesky& rest) const;
  // Given the inverse of the Schur complement.
  SelectedInverse select(Matrix of_rest) const;

  Index dense() const { return dense_; }

  double log_determinant = 0;  // of the eliminated blocks

 private:
  struct Term {
    Index levels, width;
    Index first;  // among all the coefficients
    Index place;  // in what remains of the first elimination, where local terms come last
    Matrix root;
    bool random;
  };
  Matrix with_dense(const Sums& sums, Index f) const;
  void add_other_terms(const Sums& sums);
  void subtract_first_term();
  void factor_levels(const Sums& sums);
  void gather_pairs(const Sums& sums);
  // Calls body(crossing, pair, effect of its second term, entry) for the entries of one level.
  template <class Body>
  void each_entry(Index level, Body body) const;

  Index columns_, dense_, local_terms_;
  std::vector<Term> terms_;
  std::shared_ptr<const std::vector<Crossing>> crossings_;
  // These have a row for each level, holding a small matrix by rows. The level's block is the
  // inverse of K K' in spherical form, and of T T' as it is.
  Matrix k_, t_;
  Matrix y_;  // T' times the level's information with the columns and extras
  // The same with the other terms, as compressed rows with a value for each effect.
  // Those of local terms come first, up to the level's split.
  std::vector<Index> starts_, splits_, places_;
  Matrix values_;
  Bordered rest_;
};

}  // namespace likely::glm
