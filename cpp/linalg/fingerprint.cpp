#include "linalg/fingerprint.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <span>

#include "base/random.hpp"

namespace likely {
namespace {

using Word = std::uint64_t;

// A run of every column, and the one after it, stay in the second cache.
constexpr Index kRun = 512;

// Every type is hashed as a double, since a missing value turns one batch of integers into floats.
Word hash_of(double value, Word key) {
  const Word bits = (value == value ? std::bit_cast<Word>(value) : ~Word{0}) ^ key;
  const Word product = (bits & 0xffffffff) * (bits >> 32) + bits;
  return product ^ (product >> 29);
}

// Adds the hash of each value to that of its row, and returns their sum.
template <class T>
Word add_run(const T* values, auto step, Index count, Word* __restrict rows, auto hash_value) {
  constexpr Index kStretch = 64;
  Word total = 0;
  for (Index first = 0; first < count; first += kStretch) {
    // The processor alone would not fetch this column's next run until it had come back to it.
    const auto next = reinterpret_cast<std::uintptr_t>(values + first * step) + kRun * sizeof(T);
    for (std::size_t byte = 0; step == 1 && byte < kStretch * sizeof(T); byte += 64) {
      __builtin_prefetch(reinterpret_cast<const void*>(next + byte), 0, 2);
    }
    for (Index i = first, end = std::min(first + kStretch, count); i < end; ++i) {
      T value;
      std::memcpy(&value, values + i * step, sizeof value);
      const Word hash = hash_value(value);
      rows[i] += hash;
      total += hash;
    }
  }
  return total;
}

Word key_of(const HashedColumn& column, Index j) { return scramble(scramble(column.seed) + j + 1); }

template <class T>
Word add_column(const HashedColumn& column, std::span<const Word> levels, MatrixView<T> view,
                RowRange run, Word* rows) {
  constexpr std::integral_constant<Index, 1> one;
  const auto level = [levels](T code) {
    return levels[std::min<std::size_t>(static_cast<Index>(code), levels.size() - 1)];
  };
  Word total = 0;
  for (Index j = 0; j < view.cols; ++j) {
    const T* values = view.data + run.first * view.row_step + j * view.col_step;
    const auto number = [key = key_of(column, j)](T x) {
      return hash_of(static_cast<double>(x), key);
    };
    total += !levels.empty()      ? add_run(values, view.row_step, run.count, rows, level)
             : view.row_step == 1 ? add_run(values, one, run.count, rows, number)
                                  : add_run(values, view.row_step, run.count, rows, number);
  }
  return total;
}

}  // namespace

HashSums sum_hashes(const std::vector<HashedColumn>& columns, Index rows) {
  HashSums sums{std::vector<Word>(columns.size())};
  std::vector<std::vector<Word>> levels;
  for (const HashedColumn& column : columns) {
    auto& own = levels.emplace_back(column.table.rows);
    for (Index k = 0; k < std::ssize(own); ++k)
      own[k] = hash_of(column.table(k, 0), key_of(column, 0));
  }
  for (Index first = 0; first < rows; first += kRun) {
    const RowRange run{first, std::min(kRun, rows - first)};
    Word hashes[kRun] = {};
    for (std::size_t j = 0; j < columns.size(); ++j) {
      sums.columns[j] += columns[j].values.visit(
          [&](const auto view) { return add_column(columns[j], levels[j], view, run, hashes); });
    }
    for (Index i = 0; i < run.count; ++i) {
      const Word hash = scramble(hashes[i]);
      sums.joint += hash;
      sums.by_position += hash * static_cast<Word>(first + i);
    }
  }
  return sums;
}

}  // namespace likely
