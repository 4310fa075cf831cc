// Iteratively reweighted least squares: one loop and one line search for plain, Firth and penalised
// fits. A step rule solves the weighted least-squares problem of each iteration.
#pragma once

#include "glm/solver/objective.hpp"

namespace likely::glm {

enum class Status {
  converged,
  boundary,
  diverging,   // the likelihood keeps rising along a direction: the rows may be separated
  infeasible,  // no valid point was found
  failed,
  // The rest stay within the solver.
  leaving,        // steps keep running into the end of the domain
  unusual_extra,  // an extra parameter is heading for its bound
  poor_start
};

inline bool is_found(Status status) { return status <= Status::boundary; }

// What the last point must hold.
enum class Needs { nothing, information, covariance };

struct Goal {
  double length = 0;     // of the step that remains
  double decrement = 0;  // either one is enough
  Needs needs = Needs::information;
  bool doubts_start = false;  // stop if the first step promises much of the deviance
  int most_steps = 400;
};

struct Step {
  Vector move;
  double decrement = 0;  // its square under the curvature, which is the decrease it promises
  double length = 0;
  double remaining = 0;  // how far from the minimum the answer would be, if this were the last
  double deviance_decrease = 0;
  bool settled = true;  // whether it solves its own least-squares problem well enough to judge by
};

class StepRule {
 public:
  virtual ~StepRule() = default;

  virtual void begin() {}
  // It may evaluate the point anew.
  virtual Step propose(Point& point, const Goal& goal) = 0;
  // Whether the step came from the information at the point itself.
  virtual bool is_fresh(const Point& point) const = 0;
  virtual bool is_degenerate() const { return false; }
  // May refine the step, and says what the pass after it is to form.
  virtual Weighting prepare(const Point& point, Step& step, const Goal& goal) = 0;
  // `to` is the point of the last pass.
  virtual void moved(const Point& from, const Point& to) = 0;
  // Forgets the earlier steps, and evaluates a point with fresh information.
  virtual Point restart(Vector coef, Needs needs) = 0;
};

class Irls {
 public:
  Irls(Objective& minimised, StepRule& steps, Point start);

  // Runs, and follows a minimum to the boundary of the domain or the bound of an extra parameter.
  Status minimise(const Goal& goal);
  Status within_domain(const Goal& goal);
  Status run(const Goal& goal);
  bool restart(Vector coef, Needs needs = Needs::information);

  Objective& objective;
  StepRule& rule;
  Point point;
  Step step;  // from the point, and not yet taken

 private:
  Status follow_barrier(const Centred& start, const Goal& goal);
  Index unusual_extra() const;
  bool line_search(Weighting weighting, bool may_extend);

  Centred interior_;  // a point away from the ends of the domain
  std::vector<Extra> extras_;
  int exits_ = 0;  // steps that would have left the domain
  bool full_step_ = false;
};

}  // namespace likely::glm
