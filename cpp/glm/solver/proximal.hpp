// The proximal Newton step (Lee, Sun and Saunders 2014) for an elastic net.
#pragma once

#include "glm/solver/irls.hpp"
#include "glm/solver/quadratic.hpp"

namespace likely::glm {

class Proximal final : public StepRule {
 public:
  Proximal(Objective& objective, Quadratic& quadratic, const ElasticNet& penalty)
      : objective_(objective), quadratic_(quadratic), penalty_(penalty) {}

  void begin() override;
  Step propose(Point& point, const Goal& goal) override;
  bool is_fresh(const Point&) const override { return fresh_; }
  Weighting prepare(const Point& point, Step& step, const Goal& goal) override;
  void moved(const Point& from, const Point& to) override;
  Point restart(Vector coef, Needs needs) override;

  Proposal answer;  // the last, if it was about the present point

 private:
  bool is_ridge_minimum(const Point& point, double tolerance) const;

  Objective& objective_;
  Quadratic& quadratic_;
  const ElasticNet& penalty_;
  bool fresh_ = true, refresh_ = true;
  double last_length_ = kInfinity, allowed_ = 0;
};

}  // namespace likely::glm
