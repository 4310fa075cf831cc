#include "linalg/levels.hpp"

#include <algorithm>
#include <cstring>

#include "base/parallel.hpp"
#include "base/random.hpp"

namespace likely {
namespace {

template <class Word>
std::uint64_t read(const std::uint8_t* at) {
  Word word;
  std::memcpy(&word, at, sizeof word);
  return word;
}

// The last read overlaps the one before it, so that none passes the end.
std::uint64_t hash_of(const std::uint8_t* at, Index size) {
  std::uint64_t hash = scramble(size + 1), last = 0;
  if (size >= 8) {
    for (Index k = 0; k + 8 < size; k += 8) hash = scramble(hash ^ read<std::uint64_t>(at + k));
    last = read<std::uint64_t>(at + size - 8);
  } else if (size >= 4) {
    last = read<std::uint32_t>(at) << 32 | read<std::uint32_t>(at + size - 4);
  } else if (size > 0) {
    last = at[0] << 16 | at[size / 2] << 8 | at[size - 1];
  }
  return hash ^ last;
}

}  // namespace

std::vector<Index> number_keys(MatrixView<std::uint64_t> keys, std::int16_t* codes) {
  // Nearly empty, so that a key is almost always in its own place.
  constexpr int kBits = 16;
  std::vector<std::int16_t> table(1 << kBits, -1);
  std::vector<std::uint64_t> known;
  std::vector<Index> firsts;
  for (Index i = 0; i < keys.rows; ++i) {
    const std::uint64_t key = keys(i, 0);
    auto place = static_cast<std::uint16_t>(scramble(key) >> (64 - kBits));
    while (table[place] >= 0 && known[table[place]] != key) ++place;
    if (table[place] < 0) {
      if (std::ssize(known) == kMostLevels) return {};
      table[place] = static_cast<std::int16_t>(known.size());
      known.push_back(key);
      firsts.push_back(i);
    }
    codes[i] = table[place];
  }
  return firsts;
}

template <class Offset>
void hash_text(const Offset* offsets, Index count, const std::uint8_t* bytes, std::uint64_t* keys) {
  constexpr Index kRun = 1 << 16;
  parallel_for(ceil_div(count, kRun), [=](Index piece) {
    for (Index i = piece * kRun; i < std::min(count, (piece + 1) * kRun); ++i) {
      keys[i] = hash_of(bytes + offsets[i], offsets[i + 1] - offsets[i]);
    }
  });
}

template void hash_text(const std::int32_t*, Index, const std::uint8_t*, std::uint64_t*);
template void hash_text(const std::int64_t*, Index, const std::uint8_t*, std::uint64_t*);

}  // namespace likely
