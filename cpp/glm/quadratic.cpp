#include "glm/quadratic.hpp"

#include "linalg/lasso.hpp"

namespace likely::glm {
namespace {

class Full final : public Quadratic {
 public:
  explicit Full(Objective& objective) : objective_(objective) {}

  Weighting weighting() const override { return Weighting::convex; }
  void rebuild(const Point& point) override { hessian_ = objective_.information(point); }

  // The BFGS update, which lets one information matrix serve a long stretch of the path.
  void learn(const Vector& step, const Vector& fall) override {
    const Vector expected = product(hessian_, step);
    const double seen = step.dot(fall), assumed = step.dot(expected);
    if (!(assumed > 0 && seen > assumed / 20 && seen < assumed * 20)) return;
    for (Index j = 0; j < step.size(); ++j) {
      hessian_.col(j) += fall[j] / seen * fall - expected[j] / assumed * expected;
    }
  }

  Proposal minimise(const Point& point, const Shrinkage& shrinkage, const Proposal* last,
                    double) override {
    const Vector coef = minimise_elastic(hessian_, last ? last->slope : point.gradient,
                                         last ? last->coef : point.coef, shrinkage.l1, shrinkage.l2,
                                         objective_.active);
    return {coef, point.gradient - product(hessian_, coef - point.coef)};
  }

 private:
  Objective& objective_;
  Matrix hessian_;
};

}  // namespace

std::unique_ptr<Quadratic> full_quadratic(Objective& objective) {
  return std::make_unique<Full>(objective);
}

}  // namespace likely::glm
