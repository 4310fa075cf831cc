// Where the sums of a pass come from. The solver is the same for all sources.
#pragma once

#include <memory>

#include "glm/pass/pass.hpp"

namespace likely::glm {

struct Shape {
  explicit Shape(const Rows& data);

  double rows;
  Index columns;
  bool absorbed = false;  // whether the grouped terms are, and so stand in for an intercept
  bool intercept, has_offset;
  double row_cost, gram_cost;  // in rough cycles a row
  Vector resolution;           // the relative rounding of each column's stored values
  std::vector<Grouping> groups;
  std::shared_ptr<std::vector<Crossing>> crossings;  // empty until a penalised fit needs them
};

// What it costs to form the information and to factor it, in passes.
struct Costs {
  Costs(const Shape& shape, Index predictors);

  double forming, factoring;
};

class Source {
 public:
  Source(Shape described, std::vector<double> centres)
      : shape(std::move(described)), centre(std::move(centres)) {}
  virtual ~Source() = default;

  virtual Sums evaluate(const Request& request) const = 0;
  // A share of the rows that gives a start for this many coefficients; null if none would pay.
  virtual std::unique_ptr<Source> sample(Index coefficients) const = 0;
  // Null if the rows come in batches.
  virtual const Rows* in_memory() const { return nullptr; }

  Shape shape;
  std::vector<double> centre;
};

class MemorySource final : public Source {
 public:
  MemorySource(Rows rows, std::vector<double> centres);

  Sums evaluate(const Request& request) const override { return glm::evaluate(rows_, request); }
  std::unique_ptr<Source> sample(Index coefficients) const override;
  const Rows* in_memory() const override { return &rows_; }

 private:
  Rows rows_;
};

}  // namespace likely::glm
