// Seeded random numbers that are the same on every platform, unlike those of <random>.
#pragma once

#include <bit>
#include <cstdint>
#include <utility>

#include "base/types.hpp"

namespace likely {

// The finaliser of SplitMix64: a bijection in which every input bit reaches every output bit.
constexpr std::uint64_t scramble(std::uint64_t bits) {
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

// Blackman and Vigna's xoshiro256++. Give each resample its own stream, and the results will not
// depend on which thread draws it.
class Random {
 public:
  explicit Random(std::uint64_t seed, std::uint64_t stream = 0) {
    std::uint64_t counter = scramble(scramble(seed + kGolden) ^ stream);
    for (auto& word : state_) word = scramble(counter += kGolden);
  }

  std::uint64_t next() {
    auto& [a, b, c, d] = state_;
    const std::uint64_t result = std::rotl(a + d, 23) + a, shifted = b << 17;
    c ^= a;
    d ^= b;
    b ^= c;
    a ^= d;
    c ^= shifted;
    d = std::rotl(d, 45);
    return result;
  }

  // Uniform on 0, ..., bound - 1 without bias, by Lemire's multiplication and rare rejection.
  Index below(Index bound) {
    const auto range = static_cast<std::uint64_t>(bound);
    for (;;) {
      const auto product = static_cast<unsigned __int128>(next()) * range;
      const auto low = static_cast<std::uint64_t>(product);
      if (low >= range || low >= -range % range) return static_cast<Index>(product >> 64);
    }
  }

  template <class T>
  void shuffle(T* values, Index count) {
    for (Index left = count; left > 1; --left) std::swap(values[left - 1], values[below(left)]);
  }

 private:
  static constexpr std::uint64_t kGolden = 0x9e3779b97f4a7c15;
  std::uint64_t state_[4];
};

}  // namespace likely
