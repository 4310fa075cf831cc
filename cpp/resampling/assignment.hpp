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

}  // namespace likely::resampling
