#include "linalg/fingerprint.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

#include "base/random.hpp"

namespace likely {
namespace {

using Word = std::uint64_t;

// Long enough for the prefetcher to follow each column, and its hashes still fit the first cache.
constexpr Index kRun = 2048;

// Every type is hashed as a double, since a missing value turns one batch of integers into floats.
Word hash_of(double value, Word key) {
  const Word bits = (value == value ? std::bit_cast<Word>(value) : ~Word{0}) ^ key;
  const Word product = (bits & 0xffffffff) * (bits >> 32) + bits;
  return product ^ (product >> 29);
}

// Adds the hash of each value to that of its row, and returns their sum.
template <class T>
Word add_run(const T* values, auto step, Index count, Word key, Word* __restrict rows,
             auto as_double) {
  Word total = 0;
  for (Index i = 0; i < count; ++i) {
    T value;
    std::memcpy(&value, values + i * step, sizeof value);
    const Word hash = hash_of(as_double(value), key);
    rows[i] += hash;
    total += hash;
  }
  return total;
}

template <class T>
Word add_column(const HashedColumn& column, MatrixView<T> view, RowRange run, Word* rows) {
  constexpr std::integral_constant<Index, 1> one;
  const auto number = [](T x) { return static_cast<double>(x); };
  const auto level = [table = column.table](T code) {
    return table(code < 0 ? table.rows - 1 : std::min<Index>(code, table.rows - 1), 0);
  };
  Word total = 0;
  for (Index j = 0; j < view.cols; ++j) {
    const T* values = view.data + run.first * view.row_step + j * view.col_step;
    const Word key = scramble(scramble(column.seed) + j + 1);
    total += column.table.rows    ? add_run(values, view.row_step, run.count, key, rows, level)
             : view.row_step == 1 ? add_run(values, one, run.count, key, rows, number)
                                  : add_run(values, view.row_step, run.count, key, rows, number);
  }
  return total;
}

}  // namespace

HashSums sum_hashes(const std::vector<HashedColumn>& columns, Index rows) {
  HashSums sums{std::vector<Word>(columns.size())};
  for (Index first = 0; first < rows; first += kRun) {
    const RowRange run{first, std::min(kRun, rows - first)};
    Word hashes[kRun] = {};
    for (std::size_t j = 0; j < columns.size(); ++j) {
      sums.columns[j] += columns[j].values.visit(
          [&](const auto view) { return add_column(columns[j], view, run, hashes); });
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
