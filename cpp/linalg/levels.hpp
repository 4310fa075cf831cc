// From a column of labels to codes, for the usual case of few levels among many rows.
#pragma once

#include <cstdint>
#include <vector>

#include "base/types.hpp"

namespace likely {

// Among this many, two labels share a 64-bit hash with a chance of 1e-11.
inline constexpr Index kMostLevels = 16'384;

// Numbers the distinct keys as they first appear, and returns the row of each one's first
// appearance. It gives up, and returns none, past kMostLevels.
std::vector<Index> number_keys(MatrixView<std::uint64_t> keys, std::int16_t* codes);

// A hash of each of Arrow's strings, whose bytes lie between consecutive offsets.
template <class Offset>
void hash_text(const Offset* offsets, Index count, const std::uint8_t* bytes, std::uint64_t* keys);

}  // namespace likely
