#include "linalg/dense.hpp"

#include <algorithm>
#include <array>
#include <type_traits>

#include "base/parallel.hpp"
#include "base/random.hpp"
#include "base/transpose.hpp"

namespace likely::dense {
namespace {

using Words = PackOf<std::uint64_t>;

template <class T>
LIKELY_INLINE Pack widened(const T* from) {
  if constexpr (std::is_floating_point_v<T>) {
    return load(from);
  } else {
    PackOf<T, kLanes> whole;
    std::memcpy(&whole, static_cast<const void*>(from), sizeof whole);
    // Only 32 bits convert in one instruction at every level.
    using Wide = std::conditional_t<(sizeof(T) < 4), std::int32_t, T>;
    return __builtin_convertvector(__builtin_convertvector(whole, PackOf<Wide, kLanes>), Pack);
  }
}

// Transposes whole squares of a row-major matrix, and returns how many rows that covered.
template <class T>
LIKELY_INLINE Index copy_by_squares(MatrixView<T> from, RowRange rows, const double* centre,
                                    double* to, Index step, Ahead& ahead) {
  // A square reads past the end of each row, which must stay inside the matrix.
  const Index overhang = ceil_div(round_up(from.cols, kLanes) - from.cols, from.row_step);
  const Index safe = std::clamp<Index>(from.rows - overhang - rows.first, 0, rows.count);
  // Eight rows at a time fill whole cache lines of the columns.
  const Index covered = safe / 8 * 8;
  for (Index i = 0; i < covered; i += 8) {
    const T* corner = from.data + (rows.first + i) * from.row_step;
    for (Index j = 0; j < from.cols; j += kLanes) {
      Pack squares[8];
#pragma GCC unroll 8
      for (int r = 0; r < 8; ++r) squares[r] = load(corner + r * from.row_step + j);
      for (int line = 0; line < kLanes / 2; ++line) ahead.fetch();
#pragma GCC unroll 4
      for (int r = 0; r < 8; r += kLanes) transpose(squares + r);
#pragma GCC unroll 8
      for (int c = 0; c < kLanes; ++c) {
        if (j + c >= from.cols) break;
        const double shift = centre ? centre[j + c] : 0.0;
        for (int r = 0; r < 8; r += kLanes)
          store(to + (j + c) * step + i + r, squares[r + c] - shift);
      }
    }
  }
  return covered;
}

template <class T>
LIKELY_INLINE void copy_view(MatrixView<T> from, RowRange rows, const double* centre, double* to,
                             Index step, Ahead& ahead) {
  Index done = 0;
  if constexpr (std::is_floating_point_v<T>) {
    if (from.col_step == 1 && from.cols > 1 && from.row_step > 1) {
      done = copy_by_squares(from, rows, centre, to, step, ahead);
    }
  }
  const Index count = rows.count, padded = rows.padded();
  if (done == padded) return;
  for (Index j = 0; j < from.cols; ++j) {
    const T* __restrict column = from.at(rows.first, j);
    double* __restrict out = to + j * step;
    const double shift = centre ? centre[j] : 0.0;
    Index i = done;
    if (from.row_step == 1) {
      for (; i + 16 <= count; i += 16) {
        ahead.fetch();
#pragma GCC unroll 8
        for (int k = 0; k < 16; k += kLanes) store(out + i + k, widened(column + i + k) - shift);
      }
    }
    for (; i < count; ++i)
      out[i] = static_cast<double>(read_value(column + i * from.row_step)) - shift;
    for (; i < padded; ++i) out[i] = 0;
  }
}

// The Gram matrix is built in cells of up to kTall by kWide, each summed in registers.
constexpr int kTall = 4;
constexpr int kWide = kRegisters == 32 ? 6 : 3;
constexpr int kUnroll = 4;

// Without `Weighs`, the tall columns have been multiplied by w already.
template <int Tall, int Wide, bool Weighs>
void add_cell(const double* tall, const double* wide, const double* w, Index step, Index rows,
              double* cell, Ahead& shared) {
  Ahead ahead = shared;
  constexpr int kSums = round_up(Wide * kTall, kLanes);
  Pack sums[kSums] = {};
  for (Index i = 0; i < rows; i += kLanes) {
    ahead.fetch();
    Pack right[Wide];
    for (int b = 0; b < Wide; ++b) right[b] = load(wide + b * step + i);
    for (int a = 0; a < Tall; ++a) {
      const Pack own = load(tall + a * step + i);
      const Pack left = in_register(Weighs ? load(w + i) * own : own);
      for (int b = 0; b < Wide; ++b) sums[b * kTall + a] += left * right[b];
    }
  }
  shared = ahead;
#pragma GCC unroll 12
  for (int k = 0; k < kSums; k += kLanes) store(cell + k, load(cell + k) + fold(sums + k));
}

// By the thirds of the full width that a cell needs.
using Cell = decltype(&add_cell<kTall, kWide, false>);
template <int Tall, bool Weighs>
constexpr Cell kCells[] = {add_cell<Tall, kWide / 3, Weighs>, add_cell<Tall, 2 * kWide / 3, Weighs>,
                           add_cell<Tall, kWide, Weighs>};

}  // namespace

void copy(const Numbers& from, RowRange rows, const double* centre, double* to, Index step,
          Ahead& shared) {
  from.visit([&](const auto& view) {
    Ahead ahead = shared;
    copy_view(view, rows, centre, to, step, ahead);
    shared = ahead;
  });
}

void copy(const Numbers& from, RowRange rows, const double* centre, double* to, Index step) {
  Ahead nothing;
  copy(from, rows, centre, to, step, nothing);
}

void add_product(const Columns& x, const double* coef, double* out, Ahead& shared) {
  constexpr int kPacks = RowRange::kRowGroup / kLanes > 8 ? 8 : RowRange::kRowGroup / kLanes;
  Ahead ahead = shared;
  for (Index i = 0; i < x.rows; i += kPacks * kLanes) {
    Pack sums[kPacks];
    for (int u = 0; u < kPacks; ++u) sums[u] = load(out + i + u * kLanes);
    for (Index j = 0; j < x.count; ++j) {
      ahead.fetch();
      for (int u = 0; u < kPacks; ++u) sums[u] += coef[j] * load(x[j] + i + u * kLanes);
    }
    for (int u = 0; u < kPacks; ++u) store(out + i + u * kLanes, sums[u]);
  }
  shared = ahead;
}

void add_transposed(const Columns& x, const double* r, double* out, Ahead& shared) {
  Ahead ahead = shared;
  for (Index j = 0; j < x.count; j += kColumnGroup) {
    Pack sums[kColumnGroup] = {};
    for (Index i = 0; i < x.rows; i += kLanes) {
      for (int line = 0; line < std::max(kLanes / 4, 1); ++line) ahead.fetch();
      const Pack factor = load(r + i);
      for (int c = 0; c < kColumnGroup; ++c) sums[c] += factor * load(x[j + c] + i);
    }
#pragma GCC unroll 8
    for (int c = 0; c < kColumnGroup; c += kLanes) {
      store(out + j + c, load(out + j + c) + fold(sums + c));
    }
  }
  shared = ahead;
}

Index gram_index(Index i, Index j) {
  const Index strip = i / kTall;
  return kTall * (kTall * strip * (strip + 1) / 2 + j) + i % kTall;
}

Index gram_size(Index columns) { return gram_index(round_up(columns, kTall), 0); }

Ahead add_gram(const Columns& x, const double* w, double* scratch, double* gram, Ahead ahead) {
  // A few columns are weighted again in each cell for less than it costs to store them.
  const bool few = x.count <= 3 * kWide;
  const Cell *whole = few ? kCells<kTall, true> : kCells<kTall, false>,
             *half = few ? kCells<2, true> : kCells<2, false>;
  // Each run of columns meets all the strips in the scratch while it is in the nearest cache.
  for (Index first = 0; first < x.count; first += kScratchColumns) {
    if (first > 0 && first % 256 == 0) check_interrupt();
    const Index last = std::min(first + kScratchColumns, round_up(x.count, 2));
    for (Index i = first; i < last && !few; i += 2) {
      double* to = scratch + (i - first) * x.step;
      for (Index r = 0; r < x.rows; r += kLanes) {
        const Pack weight = load(w + r);
        for (int a = 0; a < 2; ++a) store(to + a * x.step + r, weight * load(x[i + a] + r));
      }
    }
    for (Index j = 0; j < std::min(last, x.count); j += kWide) {
      for (Index i = first; i < last; i += kTall) {
        const Index width = std::min({i + kTall, x.count, j + kWide}) - j;
        if (width <= 0) continue;
        const double* tall = few ? x[i] : scratch + (i - first) * x.step;
        (last - i > 2 ? whole : half)[(width - 1) / (kWide / 3)](tall, x[j], w, x.step, x.rows,
                                                                 gram + gram_index(i, j), ahead);
      }
    }
  }
  return ahead;
}

void add_quadratic(const Columns& x, const double* form, Index step, double* out) {
  constexpr int kDeep = kRegisters / 8;
  for (Index i = 0; i < x.rows; i += kUnroll * kLanes) {
    Pack total[kUnroll] = {};
    for (Index j = 0; j < x.count; j += kDeep) {
      Pack inner[kDeep][kUnroll] = {};
      for (Index k = 0; k < std::min(j + kDeep, x.count); ++k) {
        for (int u = 0; u < kUnroll; ++u) {
          const Pack value = load(x[k] + i + u * kLanes);
          for (int b = 0; b < kDeep; ++b) inner[b][u] += form[(j + b) * step + k] * value;
        }
      }
      for (int b = 0; b < kDeep; ++b) {
        for (int u = 0; u < kUnroll; ++u) total[u] += inner[b][u] * load(x[j + b] + i + u * kLanes);
      }
    }
    for (int u = 0; u < kUnroll; ++u) {
      store(out + i + u * kLanes, load(out + i + u * kLanes) + total[u]);
    }
  }
}

void weighted_rows(const Columns& x, const double* w, double* out) {
  const Index width = round_up(x.count, kLanes);
  for (Index i = 0; i < x.rows; i += kLanes) {
    for (Index j = 0; j < width; j += kLanes) {
      Pack square[kLanes];
      for (int c = 0; c < kLanes; ++c) square[c] = load(w + i) * load(x[j + c] + i);
      transpose(square);
      for (int r = 0; r < kLanes; ++r) store(out + (i + r) * width + j, square[r]);
    }
  }
}

double magnitude(const double* values, Index padded) {
  // As integers, magnitudes keep their order and NaN comes last. Each half of the bits takes its
  // own maximum, which is one instruction at every level.
  using Halves = PackOf<std::uint32_t>;
  const auto larger = [](Halves a, Halves b) { return a > b ? a : b; };
  Halves largest[kUnroll] = {};
  for (Index i = 0; i < padded; i += kUnroll * kLanes) {
    for (int u = 0; u < kUnroll; ++u) {
      largest[u] = larger(largest[u], std::bit_cast<Halves>(abs(load(values + i + u * kLanes))));
    }
  }
  for (int u = 1; u < kUnroll; ++u) largest[0] = larger(largest[0], largest[u]);
  std::array<std::uint32_t, 2> result{};
  for (int lane = 0; lane < 2 * kLanes; ++lane) {
    result[lane % 2] = std::max(result[lane % 2], largest[0][lane]);
  }
  return std::bit_cast<double>(result);
}

void mix(const Columns& x, std::uint64_t* hashes) {
  typedef std::uint64_t Unaligned __attribute__((vector_size(kPackBytes), aligned(8)));
  for (Index i = 0; i < x.rows; i += kUnroll * kLanes) {
    auto* stored = reinterpret_cast<Unaligned*>(hashes + i);
    Words words[kUnroll] = {stored[0], stored[1], stored[2], stored[3]};
    for (Index j = 0; j < x.count; ++j) {
      for (int u = 0; u < kUnroll; ++u) {
        const Words turned = words[u] << kHashTurn | words[u] >> (64 - kHashTurn);
        // Adding zero makes the two zeros one.
        words[u] = turned + std::bit_cast<Words>(load(x[j] + i + u * kLanes) + 0.0);
      }
    }
#pragma GCC unroll 4
    for (int u = 0; u < kUnroll; ++u) stored[u] = words[u];
  }
}

void mix(const double* values, Index padded, std::uint64_t* hashes) {
  mix({const_cast<double*>(values), 0, 1, padded}, hashes);
}

std::uint64_t sum_hashes(const std::uint64_t* hashes, const double* w, Index padded) {
  std::uint64_t total = 0;
  for (Index i = 0; i < padded; ++i) total += scramble(hashes[i] + 1) & -std::uint64_t{w[i] != 0};
  return total;
}

}  // namespace likely::dense
