// The rows of each level of a factor.
#pragma once

#include <span>
#include <vector>

#include "base/simd.hpp"
#include "linalg/numbers.hpp"

namespace likely::glm {

class Partition {
 public:
  // Rows keep their order within a part. One whose code is not a level is in none.
  Partition(const Numbers& codes, Index levels);

  Index parts() const { return std::ssize(starts) - 1; }
  std::span<const Index> operator[](Index part) const {
    return order.subspan(starts[part], starts[part + 1] - starts[part]);
  }

  Index rows;
  std::vector<Index> starts;
  std::span<const Index> order;

 private:
  Buffer<Index> order_;
};

}  // namespace likely::glm
