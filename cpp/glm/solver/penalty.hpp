// A point of the objective, and what may be added to minus the log-likelihood there.
#pragma once

#include "glm/pass/pass.hpp"

namespace likely::glm {

class Objective;

struct Point {
  Vector coef;
  Sums sums = {};
  FamilyPointer family = {};
  Weighting weighting = Weighting::none;
  double value = kInfinity;  // minus twice the log-likelihood, up to a constant
  double penalty = 0;        // NaN if it has a gradient but no function
  Vector gradient = {};      // of the log-likelihood less the penalty
  bool outside = false;      // of the linear predictor's domain

  bool valid() const { return value < kInfinity; }
  double total() const { return value + 2 * penalty; }
};

class Penalty {
 public:
  virtual ~Penalty() = default;

  // Sets the point's penalty, and takes the penalty's gradient from the point's.
  virtual void apply(Objective& objective, Point& point) = 0;
  virtual void add_curvature(Matrix&) const {}
  // A root of the covariance of a grouped term's effects; null if they are not penalised.
  virtual const Matrix* root(Index) const { return nullptr; }
  // Whether those are all of its curvature.
  virtual bool is_convex() const { return true; }
  // What a pass must form if the solver asks for this.
  virtual Weighting weighting(Weighting asked) const { return asked; }
};

// The weights of |x| and of x^2 / 2, by coefficient.
class ElasticNet : public Penalty {
 public:
  void set(double strength, double l1_ratio, const Vector& scales) {
    l1 = strength * l1_ratio * scales;
    l2 = strength * (1 - l1_ratio) * scales.cwiseAbs2();
  }
  double of(const Vector& x) const { return l1.dot(x.cwiseAbs()) + l2.dot(x.cwiseAbs2()) / 2; }
  void apply(Objective&, Point& point) override;

  Vector l1, l2;
};

// Smooths, random effects and normal priors: a ridge about a mean on the design's columns, and a
// normal distribution for the effects of each level of a grouped term.
class QuadraticPenalty final : public Penalty {
 public:
  struct Root {
    Matrix root, inverse;  // empty for an absorbed term
  };

  void apply(Objective& objective, Point& point) override;
  void add_curvature(Matrix& information) const override {
    information.diagonal().head(ridge.size()) += ridge;
  }
  const Matrix* root(Index term) const override {
    return roots[term].root.size() > 0 ? &roots[term].root : nullptr;
  }

  Vector ridge, mean;
  Vector linear;  // the weights of a linear term
  std::vector<Root> roots;
};

// Keeps the fit to a sample finite and of full rank. It takes its strength from the first point.
class PilotRidge final : public Penalty {
 public:
  void apply(Objective& objective, Point& point) override;
  void add_curvature(Matrix& information) const override {
    information.diagonal().head(weights.size()) += weights;
  }

  Vector weights;
};

// Firth's (1993) reduction of bias. With the canonical link it is Jeffreys's prior.
class Firth final : public Penalty {
 public:
  void apply(Objective& objective, Point& point) override;
  bool is_convex() const override { return false; }
  Weighting weighting(Weighting) const override { return Weighting::expected; }
};

}  // namespace likely::glm
