// Newton's method with a line search. Where the information costs far more than the score, an
// older one steers, corrected by the gradients seen since (limited-memory BFGS).
#pragma once

#include "glm/objective.hpp"

namespace likely::glm {

class Steering {
 public:
  void reset(Factor made, const Objective& objective);
  void forget() { history_.clear(); }
  void learn(Vector step, Vector fall);

  // The step for this gradient that leaves the constraints as they are.
  Vector step(Vector gradient) const;
  // The cheapest step from `coef` that meets the constraints.
  Vector correction(const Vector& coef, const Vector& targets) const;

  Factor factor;
  double weight = 1;  // of the rows, over that of the rows which the factor came from
  double rate = 1;    // the error that one step is expected to leave, as a share

 private:
  Vector pull(const Vector& shortfall) const;

  struct Pair {
    Vector step, fall;
    double curvature;
  };
  std::vector<Pair> history_;
  Matrix rows_, pulls_;  // a column for each constraint
  Cholesky schur_;
};

enum class Status {
  converged,
  boundary,
  receding,    // the likelihood keeps rising along a direction: the rows may be separated
  leaving,     // steps keep running into the end of the domain
  no_theta,    // theta keeps growing
  infeasible,  // no valid point was found
  failed
};

struct Goal {
  double length = 0;     // of the next step
  double decrement = 0;  // either one is enough
  double most_log_theta = kInfinity;
  // Whether the last point needs the expected information, and not just any.
  bool covariance = true;
};

class Newton {
 public:
  Newton(Objective& minimised, Point start) : objective(minimised), point(std::move(start)) {}

  // Without information at the point, the steering must be set.
  Status run(const Goal& goal);
  void refactor();

  Objective& objective;
  Point point;
  Steering steering;
  Vector step;  // from the point, and not yet taken
  double decrement = 0;

 private:
  bool can_bend() const;
  // The share of the error that a step leaves, if its information was formed at this error.
  double fresh_rate(double error) const;
  void bend_step(double length);
  Weighting next_weighting(double length, const Goal& goal) const;
  bool advance(double length, Weighting weighting);

  int exits_ = 0;
  bool full_step_ = false;
};

}  // namespace likely::glm
