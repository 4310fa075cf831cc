// A stable sort by 64-bit keys, which is linear in the count and can be interrupted.
#pragma once

#include <bit>
#include <cstdint>

#include "base/types.hpp"

namespace likely {

struct Key {
  std::uint64_t key;
};
struct Keyed {
  std::uint64_t key;
  Index row;
};

// Keys that rise with the value. The two zeros share one.
inline std::uint64_t key_of(double value) {
  const auto bits = std::bit_cast<std::uint64_t>(value + 0.0);
  return bits ^ (-(bits >> 63) | 1ull << 63);
}
inline double value_of(std::uint64_t key) {
  return std::bit_cast<double>(key ^ (((key >> 63) - 1) | 1ull << 63));
}

void sort_by_key(Key* items, Index count);
void sort_by_key(Keyed* items, Index count);

// Of values that are not NaN.
void sorted_copy(const double* values, Index count, double* out);

}  // namespace likely
