// The parts of a pass that depend on the response more than on the coefficients.
#pragma once

#include "glm/block.hpp"

namespace likely::glm {

// False if the tile holds a value that the model cannot take.
bool check_response(const Block& block);
void add_survey(const Block& block, Sums& sums);
std::uint64_t fingerprint(const Block& block);

// Functions of a count plus theta, looked up where the counts are small whole numbers.
class ThetaTerms {
 public:
  explicit ThetaTerms(const Family& family);

  // Also writes each row's share of the information between log theta and the predictor.
  void add(const Block& block, ThetaTotals& totals, double* cross) const;

 private:
  double theta_;
  Column value_, first_, second_;
};

}  // namespace likely::glm
