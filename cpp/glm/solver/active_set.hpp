// The elastic net's step along a path over dense columns. It keeps a factor of the information of
// the columns in use, updates it as they come and go, and corrects it for the change of the weights
// by the gradients seen since (limited-memory BFGS).
#pragma once

#include "glm/solver/irls.hpp"
#include "linalg/updated_cholesky.hpp"

namespace likely::glm {

class ActiveSet final : public StepRule {
 public:
  // `columns` is the objective's whole design.
  ActiveSet(Objective& objective, const Matrix& columns, const ElasticNet& penalty);

  void begin() override { last_length_ = kInfinity; }
  Step propose(Point& point, const Goal& goal) override;
  bool is_fresh(const Point&) const override { return fresh_; }
  Weighting prepare(const Point&, Step&, const Goal&) override { return Weighting::none; }
  void moved(const Point& from, const Point& to) override;
  Point restart(Vector coef, Needs needs) override;

 private:
  void refactor(const Point& point);
  // Gives the columns that should enter a place, and a sign. False if there are none.
  bool admit(const Point& point, Vector& signs);
  Vector direction(Vector pull) const;
  void remove(Index place);

  Objective& objective_;
  const Matrix& columns_;
  const ElasticNet& penalty_;
  Vector written_, weights_;  // by the last pass, and behind the factor
  UpdatedCholesky factor_;
  std::vector<Index> members_;                      // the column in each place of the factor, or -1
  std::vector<std::pair<Vector, Vector>> history_;  // steps, and the score's decrease over them
  double last_length_ = kInfinity;
  int slow_steps_ = 0;
  bool fresh_ = true;
};

}  // namespace likely::glm
