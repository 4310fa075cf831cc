// Newton's step for a smooth objective. Where the information costs far more than the score, an
// older one serves, with quasi-Newton updates from the gradients seen since (limited-memory BFGS).
#pragma once

#include "glm/solver/information.hpp"
#include "glm/solver/irls.hpp"

namespace likely::glm {

// Solves with a factored information, its updates and the constraints.
class QuasiNewton {
 public:
  void reset(std::unique_ptr<Information> factored, const Objective& objective);
  void forget() { history_.clear(); }
  Index updates() const { return std::ssize(history_); }
  void update(Vector step, Vector gradient_change);

  // The step for this gradient that leaves the constraints as they are.
  Vector step(Vector gradient) const;
  // The cheapest step from `coef` that meets the constraints.
  Vector correction(const Vector& coef, const Vector& targets) const;

  std::unique_ptr<Information> information;
  double weight = 1;  // of the rows, over that of the rows which the information came from
  // The sum of the working weights behind the information, if `weight` is to follow their changes.
  double total = 0;
  double rate = 1;  // the error that one step is expected to leave, as a share

 private:
  Vector pull(const Vector& shortfall) const;

  struct Pair {
    Vector step, change;
    double curvature;
  };
  std::vector<Pair> history_;
  Matrix rows_, pulls_;  // a column for each constraint
  Cholesky schur_;
};

class Newton final : public StepRule {
 public:
  // Without shortcuts, every step is from the information at its own point.
  Newton(Objective& objective, bool shortcuts) : objective_(objective), shortcuts_(shortcuts) {}

  void begin() override { last_ = {}; }
  // Without information at the point, the solver must have been set.
  Step propose(Point& point, const Goal& goal) override;
  bool is_fresh(const Point& point) const override { return point.weighting != Weighting::none; }
  bool is_degenerate() const override { return solver.information->degenerate; }
  Weighting prepare(const Point& point, Step& step, const Goal& goal) override;
  void moved(const Point& from, const Point& to) override;
  Point restart(Vector coef, Needs needs) override;
  void refactor(Point& point, bool follows_weights = false);

  QuasiNewton solver;
  std::unique_ptr<Source> sample;  // of the rows, if it represents them well
  double sample_scale = 0;         // the weight of the rows over that of the sample

 private:
  bool can_correct(const Point& point) const;
  // The share of the error that a step leaves, if its information was formed at this error.
  double fresh_rate(const Point& point, double error) const;
  void correct(const Point& point, Step& step);
  Weighting next_weighting(const Point& point, const Step& step, const Goal& goal) const;

  Objective& objective_;
  bool shortcuts_;
  struct {
    Weighting weighting = Weighting::none;
    double decrement = 0, plain_rate = 0;
  } last_;  // the step before
};

}  // namespace likely::glm
