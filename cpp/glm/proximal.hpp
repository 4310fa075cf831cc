// Proximal Newton steps (Lee, Sun and Saunders 2014) to the minimum at one penalty after another.
#pragma once

#include "glm/newton.hpp"
#include "glm/quadratic.hpp"

namespace likely::glm {

class Proximal {
 public:
  // The start must be that of the objective's last pass.
  Proximal(Objective& objective, Quadratic& model, Point start, double l1_ratio);

  // Fits the intercept alone, and gives the least strength that would keep it so.
  double least_sufficient(double tolerance);
  // Moves to these coefficients, if they are valid.
  bool jump(Vector coef);
  void answer_with_point();
  // Comes down to near a far weaker lasso by stages. A leap would fit the rows exactly with
  // whichever columns came first, and the penalty is then too faint to lead on to the right ones.
  void approach(double strength);
  // Leaves the answer one short step from the point.
  Status run(double strength, double tolerance);

  Point point;
  Proposal answer;
  double deviance = 0;

 private:
  bool descend(double tolerance);
  Status follow_barrier(double tolerance);
  bool advance(const Vector& step, double length, bool refresh);
  bool is_ridge_minimum(double tolerance) const;
  double length_of(const Vector& step) const;

  Objective& objective_;
  Quadratic& model_;
  double l1_ratio_;
  Vector penalised_;  // the total weight, or zero for an intercept and for theta
  Vector inside_;     // coefficients away from the ends of the domain
  double unit_deviance_;
  Shrinkage shrinkage_;
  bool fresh_ = true;  // whether the model was built at the point
  int exits_ = 0;      // steps that would have left the domain
};

}  // namespace likely::glm
