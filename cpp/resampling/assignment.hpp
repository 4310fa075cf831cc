// Random assignment of units to arms. A seed is the record of a trial's allocation, so the order
// in which random numbers are spent here must not change.
#pragma once

#include <cstdint>
#include <span>

#include "base/types.hpp"

namespace likely::resampling {

// A NumPy bit generator, laid out as its C interface documents.
struct BitSource {
  void* state;
  std::uint64_t (*next64)(void*);
  std::uint32_t (*next32)(void*);
  double (*uniform)(void*);
};

// Writes 0, 1, ... in a random order, each as often as `counts` says.
void deal_codes(std::span<const Index> counts, const BitSource& source, Index* codes);

// Strata cut into blocks. With no `sizes` a stratum is one block, and one size serves every block.
// Of more, each stratum has as many as blocks of the `least` size would need.
struct Blocks {
  std::span<const Index> members, sizes;
  Index least;
};

Index count_blocks(const Blocks& blocks);

// Writes the arm of each unit, stratum by stratum, and the units in each block. The arms divide the
// unit interval at `cuts`.
void assign_blocks(const Blocks& blocks, std::span<const double> cuts, const BitSource& source,
                   Index* arms, Index* filled);

}  // namespace likely::resampling
