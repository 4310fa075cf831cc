// Separation by the effects of two factors alone is a question about a directed graph. Let a row
// move by the height of its first level less that of its second. A row that may only rise, or only
// sink, is an arrow from the level that must be no lower. One that may not move is an arrow each
// way. The arrows between strongly connected components are then the separated rows.
#pragma once

#include <span>
#include <vector>

#include "linalg/numbers.hpp"

namespace likely {

struct CodedLevels {
  const Numbers& codes;
  Index levels;
};

using Places = std::vector<std::int32_t>;

// Arrows lead to lower numbers. They come once each, in the order of their sources.
struct Components {
  Places labels;   // for the levels of both factors in turn
  Places heights;  // of each component: the least that move all separated rows by 1 or more
  Places sources, targets;
};

// A row's way is 1 if it may rise, -1 if it may sink, 0 if it may not move, and anything else to
// leave it out.
Components strong_components(CodedLevels first, CodedLevels second, const std::int8_t* ways);

// For each k, whether a path of such arrows leads from `from[k]` to `to[k]`.
std::vector<std::uint8_t> leads(Index count, std::span<const std::int32_t> sources,
                                std::span<const std::int32_t> targets,
                                std::span<const std::int32_t> from,
                                std::span<const std::int32_t> to);

}  // namespace likely
