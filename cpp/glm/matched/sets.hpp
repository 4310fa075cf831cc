// A binomial response in matched sets, as a copy that is sorted by set.
#pragma once

#include "glm/pass/partition.hpp"
#include "glm/pass/source.hpp"

namespace likely::glm {

struct Sets {
  // The rows must have been checked, and hold whole numbers of cases and controls.
  Sets(const Rows& rows, const Partition& partition);

  Index count() const { return std::ssize(starts) - 1; }

  std::vector<Index> starts;
  // A column for each row, less the first of its set, so that what a set shares is exactly zero.
  // It is zero too in a set with no case or no control.
  Matrix x;
  Vector units, cases, offset;
  Shape shape;
  std::uint64_t fingerprint = 0;  // of the sets' sizes and numbers of cases, in any order
};

// The conditional logistic likelihood.
class MatchedSource final : public Source {
 public:
  // `plain` is a pass over the same rows that summarised and measured them. A set counts as many
  // times as its entry of `copies`, if there are any.
  MatchedSource(std::shared_ptr<const Sets> data, Scalars plain, Vector copies = {});

  Sums evaluate(const Request& request) const override;
  std::unique_ptr<Source> sample(Index) const override { return nullptr; }

  // The cases less their conditional mean, in the order of the sets. They are NaN in rows that the
  // separating directions leave out.
  Vector residuals(const Request& request) const;
  MatchedSource repeated(Vector copies) const { return {sets, plain_, std::move(copies)}; }

  const std::shared_ptr<const Sets> sets;

 private:
  Sums run(const Request& request, double* residuals) const;

  Scalars plain_;
  Vector copies_;
};

}  // namespace likely::glm
