// The model with an intercept alone, or with nothing but the offset. Its steps ride on the passes
// of the full model where they can, since a pass over a file is dear.
#pragma once

#include "glm/source.hpp"

namespace likely::glm {

// The mean response, or a mean that the family allows if that one is at or past an end.
double starting_mean(const Family& family, const Survey& survey);

class NullModel {
 public:
  NullModel(const Family& family, const Source& source) : family_(family), source_(source) {}

  void begin(const Sums& surveyed);
  void update(double at, const Totals& totals);
  // Forgets what was learnt under another theta.
  void reopen() {
    bracket_ = allowed_;
    settled = false;
  }
  // Makes passes of its own until the deviance is known.
  void settle();

  double eta = kNaN, deviance = kNaN;
  bool settled = false;

 private:
  const Family& family_;
  const Source& source_;
  Interval allowed_, bracket_;
};

}  // namespace likely::glm
