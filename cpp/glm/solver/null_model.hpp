// One predictor with an intercept alone, or with nothing but the offset. Its steps ride on the
// passes of the full model where they can, since a pass over a file is dear.
#pragma once

#include "glm/pass/source.hpp"

namespace likely::glm {

class NullModel {
 public:
  explicit NullModel(const Source& source) : source_(source) {}

  // Also after the family's parameters have changed.
  void begin(FamilyPointer family, const Summary& summary);
  void update(double at, const Totals& totals);
  // Makes passes of its own until the deviance is known.
  void settle();

  double eta = kNaN, deviance = kNaN;
  bool settled = false;

 private:
  const Source& source_;
  FamilyPointer family_;
  Interval bracket_;
};

}  // namespace likely::glm
