#include "glm/solver/quadratic.hpp"

#include "linalg/lasso.hpp"

namespace likely::glm {
namespace {

class Dense final : public Quadratic {
 public:
  explicit Dense(Objective& objective) : objective_(objective) {}

  Weighting weighting() const override { return Weighting::convex; }
  void rebuild(const Point& point) override { hessian_ = objective_.information(point); }

  void rescale(double factor) override { hessian_ *= factor; }

  // The BFGS update, which lets one information matrix serve a long stretch of the path.
  void update(const Vector& step, const Vector& change) override {
    const Vector expected = product(hessian_, step);
    const double seen = step.dot(change), assumed = step.dot(expected);
    if (!(assumed > 0 && seen > assumed / 20 && seen < assumed * 20)) return;
    for (Index j = 0; j < step.size(); ++j) {
      hessian_.col(j) += change[j] / seen * change - expected[j] / assumed * expected;
    }
  }

  Proposal minimise(const Point& point, const ElasticNet& penalty, const Proposal* last,
                    double) override {
    const Vector coef = minimise_elastic(hessian_, last ? last->slope : point.sums.score,
                                         last ? last->coef : point.coef, penalty.l1, penalty.l2,
                                         objective_.coordinates.active);
    return {coef, point.sums.score - product(hessian_, coef - point.coef)};
  }

 private:
  Objective& objective_;
  Matrix hessian_;
};

}  // namespace

std::unique_ptr<Quadratic> dense_quadratic(Objective& objective) {
  return std::make_unique<Dense>(objective);
}

}  // namespace likely::glm
