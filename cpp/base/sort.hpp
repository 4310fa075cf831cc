// Stable sorts by levels and by 64-bit keys, which are linear in the count and can be interrupted.
#pragma once

#include <bit>
#include <cstdint>

#include "base/arrays.hpp"

namespace likely {

// A stable counting sort. It calls put(row, place) for the rows whose level(row) is not negative,
// and returns the first place of each level, and then the number of places.
template <class Place>
std::vector<Place> sort_by_level(Index rows, Index levels, auto level, auto put) {
  const Index pieces = workers_for(rows / std::max<Index>(levels, 1 << 15)), step = levels + 16;
  const Buffer<Place> counts(pieces * step);
  const auto each_row = [&](bool clears, auto body) {
    parallel_for(pieces, [&](Index piece) {
      Place* const own = &counts[piece * step];
      if (clears) std::fill_n(own, levels, 0);
      const Index first = piece * rows / pieces;
      for_each_index((piece + 1) * rows / pieces - first, [=](Index k) {
        if (const Index l = level(first + k); l >= 0) body(first + k, own[l]++);
      });
    });
  };
  each_row(true, [](Index, Place) {});
  std::vector<Place> starts(levels + 1);
  for (Index l = 0, total = 0; l < levels; starts[++l] = total) {
    for (Index k = l; k < pieces * step; k += step) total += std::exchange(counts[k], total);
  }
  each_row(false, put);
  return starts;
}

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

// Gives each value its place among the distinct ones, in rising order with NaN last, and returns
// the first row of each place. A value within this share of the one below it is tied with it.
std::vector<Index> rank(const double* values, Index count, double tolerance, Index* places);
std::vector<Index> rank(const std::int64_t* values, Index count, Index* places);

}  // namespace likely
