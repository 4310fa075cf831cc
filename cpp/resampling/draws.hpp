// Uniformly random arrangements: one bit a unit for two groups, and a shuffle for more.
#pragma once

#include <cstdint>
#include <vector>

#include "base/random.hpp"
#include "resampling/layout.hpp"

namespace likely::resampling {

using Word = std::uint64_t;
inline constexpr Index kWordBits = 64;

inline Word bit_at(const Word* words, std::size_t i) {
  return words[i / kWordBits] >> (i % kWordBits) & 1;
}
inline void flip_bit(Word* words, std::size_t i) {
  words[i / kWordBits] ^= Word{1} << (i % kWordBits);
}

// Draws the members of group 0. It tosses a coin for 64 units at a time, then adds or removes
// random members until the count is right. No step favours a unit, so every subset is equally
// likely, and the cost is far below a random number a unit.
class SubsetSampler {
 public:
  explicit SubsetSampler(const Layout& layout);

  // The length of a mask, which has a spare word at the end.
  Index words() const { return words_; }
  void draw(Random start, Word* mask) const;

 private:
  // The smaller group of a stratum is drawn, with a coin of probability `heads` / 2^`tosses`.
  struct Plan {
    Index start, size, drawn;
    bool complement;
    int tosses = 0, heads = 0;
    // A tiny stratum picks from a list of its subsets instead.
    std::span<const std::uint16_t> subsets = {};
  };

  static void choose_coin(Plan& plan);
  // The generator goes in and out by value, so that it can stay in registers.
  static Random draw_large(const Plan& plan, Random random, Word* mask);

  Index units_, words_;
  bool pairs_ = true;
  std::vector<Plan> plans_;
};

// Deals `values` to the runs at random. The order within a run is not random.
template <class T>
void deal(const Layout& layout, Random start, T* values);

}  // namespace likely::resampling
