// The rows of each level of a factor.
#pragma once

#include <span>
#include <vector>

#include "linalg/numbers.hpp"

namespace likely::glm {

class Partition {
 public:
  // Rows keep their order within a part. One whose code is not a level is in none.
  Partition(const Numbers& codes, Index levels);

  Index parts() const { return std::ssize(starts) - 1; }
  std::span<const Index> operator[](Index part) const {
    return std::span(order).subspan(starts[part], starts[part + 1] - starts[part]);
  }

  Index rows;
  std::vector<Index> order, starts;
};

}  // namespace likely::glm
