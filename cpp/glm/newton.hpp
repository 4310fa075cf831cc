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
  // The sum of the working weights behind the factor, if `weight` is to follow their changes.
  double total = 0;
  double rate = 1;  // the error that one step is expected to leave, as a share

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
  // Sets the step and its decrement, and gives its length.
  double find_step();
  // Estimates the rate of the steering, and bends the step if that pays.
  void refine_step(double length, const Goal& goal);
  // Whether the point holds the information that the goal asks for.
  bool is_informed(const Goal& goal) const;
  bool can_bend() const;
  // The share of the error that a step leaves, if its information was formed at this error.
  double fresh_rate(double error) const;
  void bend_step(double length);
  Weighting next_weighting(double length, const Goal& goal) const;
  bool advance(double length, Weighting weighting);

  struct {
    Weighting weighting = Weighting::none;
    double decrement = 0, plain_rate = 0;
  } last_;  // the step before
  int exits_ = 0;
  bool full_step_ = false;
};

}  // namespace likely::glm
