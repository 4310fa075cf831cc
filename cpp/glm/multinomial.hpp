// The multinomial logit on one tile. Arrays run over all classes, the reference first.
#pragma once

#include "glm/block.hpp"

namespace likely::glm {

class Classes {
 public:
  explicit Classes(const Block& block) : block_(block) {}

  // A predictor of minus infinity leaves its class out of that row.
  void find_probabilities();
  // Makes the classes that remain in each row equally likely.
  void make_uniform();
  // Needs the probabilities.
  void add_terms(Totals& totals);
  // Replaces the scores by the slope of half the log determinant of the information.
  void adjust();
  // The weights of the Gram block between two classes.
  void weights(Weighting weighting, Index a, Index b, double* out) const;

  std::vector<Column> probabilities, scores;

 private:
  const Block& block_;
  Column peak_, total_;
};

}  // namespace likely::glm
