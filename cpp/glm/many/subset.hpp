// A copy of some rows, each column in its own type.
#pragma once

#include "glm/pass/pass.hpp"

namespace likely::glm {

class Subset {
 public:
  // The rows must have no grouped terms.
  Subset(const Rows& whole, std::span<const Index> chosen);

  Rows rows;  // which refer to this object

 private:
  template <class T>
  T* allocate(Index count);
  void gather(Numbers& values);
  void gather(SparsePanel& panel);

  std::span<const Index> chosen_;
  std::vector<std::unique_ptr<std::byte[]>> memory_;
};

}  // namespace likely::glm
