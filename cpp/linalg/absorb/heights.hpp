// Separation by the effects of two factors alone is a question about a directed graph. Let a row
// move by the height of its first level less that of its second. A row that may only rise, or only
// sink, is an arrow from the level that must be no lower. One that may not move is an arrow each
// way. The arrows between strongly connected components are then the separated rows.
#pragma once

#include <vector>

#include "linalg/numbers.hpp"

namespace likely {

struct CodedLevels {
  const Numbers& codes;
  Index levels;
};

// For the levels of both in turn, the least heights that move all those rows by 1 or more. A row's
// way is 1 if it may rise, -1 if it may sink, 0 if it may not move, and anything else to leave it
// out.
std::vector<std::int32_t> separating_heights(CodedLevels first, CodedLevels second,
                                             const std::int8_t* ways);

}  // namespace likely
