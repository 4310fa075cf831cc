// Sums of hashes, by which a stream notices that its data have changed.
#pragma once

#include <cstdint>
#include <vector>

#include "linalg/numbers.hpp"

namespace likely {

// Numbers, or codes into a table whose last entry stands for the negative ones.
struct HashedColumn {
  std::uint64_t seed;
  Numbers values;
  MatrixView<double> table;
};

struct HashSums {
  std::vector<std::uint64_t> columns;
  std::uint64_t joint = 0;        // of whole rows
  std::uint64_t by_position = 0;  // of each row times its position
};

HashSums sum_hashes(const std::vector<HashedColumn>& columns, Index rows);

}  // namespace likely
