#include "linalg/dense.hpp"

#include <algorithm>
#include <type_traits>
#include <utility>

#include "base/random.hpp"

namespace likely::dense {
namespace {

using Words = PackOf<std::uint64_t>;

// Exchanges the off-diagonal runs of Span lanes between two packs.
template <int Span, int... Lane>
LIKELY_INLINE void exchange(Pack& a, Pack& b, std::integer_sequence<int, Lane...>) {
#if defined(__clang__)
  const Pack low = __builtin_shufflevector(a, b, (Lane & Span ? kLanes + Lane - Span : Lane)...);
  b = __builtin_shufflevector(a, b, (Lane & Span ? kLanes + Lane : Lane + Span)...);
#else
  const Pack low = __builtin_shuffle(a, b, Mask{(Lane & Span ? kLanes + Lane - Span : Lane)...});
  b = __builtin_shuffle(a, b, Mask{(Lane & Span ? kLanes + Lane : Lane + Span)...});
#endif
  a = low;
}

template <int Span = 1>
LIKELY_INLINE void transpose(Pack* square) {
#pragma GCC unroll 8
  for (int i = 0; i < kLanes; ++i) {
    if (i & Span) continue;
    exchange<Span>(square[i], square[i + Span], std::make_integer_sequence<int, kLanes>{});
  }
  if constexpr (2 * Span < kLanes) transpose<2 * Span>(square);
}

// Lane i of the result is the sum of square[i].
template <int Span = 1>
LIKELY_INLINE Pack fold(Pack* square) {
#pragma GCC unroll 8
  for (int i = 0; i < kLanes; i += 2 * Span) {
    exchange<Span>(square[i], square[i + Span], std::make_integer_sequence<int, kLanes>{});
    square[i] += square[i + Span];
  }
  if constexpr (2 * Span < kLanes) return fold<2 * Span>(square);
  return square[0];
}

// How far ahead of its use memory is asked for, in bytes.
constexpr Index kPrefetch = 4096;

// Transposes whole squares of a row-major matrix, and returns how many rows that covered.
template <class T>
Index copy_by_squares(MatrixView<T> from, RowRange rows, const double* centre, double* to,
                      Index step) {
  // A square reads past the end of each row, which must stay inside the matrix.
  const Index overhang = ceil_div(round_up(from.cols, kLanes) - from.cols, from.row_step);
  const Index safe = std::clamp<Index>(from.rows - overhang - rows.first, 0, rows.count);
  const Index covered = safe / kLanes * kLanes;
  const Index ahead =
      round_up(ceil_div(kPrefetch / sizeof(T), from.row_step), kLanes) * from.row_step;
  for (Index i = 0; i < covered; i += kLanes) {
    for (Index j = 0; j < from.cols; j += kLanes) {
      const T* corner = from.data + (rows.first + i) * from.row_step + j;
      Pack square[kLanes];
#pragma GCC unroll 8
      for (int r = 0; r < kLanes; ++r) {
        __builtin_prefetch(corner + r * from.row_step + ahead);
        square[r] = load(corner + r * from.row_step);
      }
      transpose(square);
#pragma GCC unroll 8
      for (int c = 0; c < kLanes; ++c) {
        if (j + c >= from.cols) break;
        store(to + (j + c) * step + i, centre ? square[c] - centre[j + c] : square[c]);
      }
    }
  }
  return covered;
}

template <class T>
void copy_view(MatrixView<T> from, RowRange rows, const double* centre, double* to, Index step) {
  Index done = 0;
  if constexpr (std::is_floating_point_v<T>) {
    if (from.col_step == 1 && from.cols > 1 && from.row_step > 1) {
      done = copy_by_squares(from, rows, centre, to, step);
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
      // The next column's run, or for the last few columns the first ones of the next rows.
      const T* next = j + 2 < from.cols ? column + 2 * from.col_step
                                        : from.at(rows.first, (j + 2) % from.cols) + count;
      for (; i + 8 <= count; i += 8) {
        __builtin_prefetch(next + i);
        for (int k = 0; k < 8; ++k) out[i + k] = static_cast<double>(column[i + k]) - shift;
      }
    }
    for (; i < count; ++i) out[i] = static_cast<double>(column[i * from.row_step]) - shift;
    for (; i < padded; ++i) out[i] = 0;
  }
}

// The Gram matrix is built in cells of kTall by kWide, each summed in registers.
constexpr int kTall = 4;
constexpr int kWide = kRegisters == 32 ? 4 : 2;
constexpr int kUnroll = 4;

LIKELY_INLINE void add_cell(const double* tall, Index tall_step, const double* wide,
                            Index wide_step, Index rows, double* cell) {
  Pack sums[kWide * kTall] = {};
  for (Index i = 0; i < rows; i += kLanes) {
    Pack left[kTall];
    for (int a = 0; a < kTall; ++a) left[a] = load(tall + a * tall_step + i);
    for (int b = 0; b < kWide; ++b) {
      const Pack right = load(wide + b * wide_step + i);
      for (int a = 0; a < kTall; ++a) sums[b * kTall + a] += left[a] * right;
    }
  }
#pragma GCC unroll 8
  for (int k = 0; k < kWide * kTall; k += kLanes) store(cell + k, load(cell + k) + fold(sums + k));
}

}  // namespace

void copy(const Numbers& from, RowRange rows, const double* centre, double* to, Index step) {
  from.visit([&](const auto& view) { copy_view(view, rows, centre, to, step); });
}

void add_product(const Columns& x, const double* coef, double* out) {
  for (Index i = 0; i < x.rows; i += kUnroll * kLanes) {
    Pack sums[kUnroll];
    for (int u = 0; u < kUnroll; ++u) sums[u] = load(out + i + u * kLanes);
    for (Index j = 0; j < x.count; ++j) {
      for (int u = 0; u < kUnroll; ++u) sums[u] += coef[j] * load(x[j] + i + u * kLanes);
    }
    for (int u = 0; u < kUnroll; ++u) store(out + i + u * kLanes, sums[u]);
  }
}

void add_transposed(const Columns& x, const double* r, double* out) {
  for (Index j = 0; j < x.count; j += kColumnGroup) {
    Pack sums[kColumnGroup] = {};
    for (Index i = 0; i < x.rows; i += kLanes) {
      const Pack factor = load(r + i);
      for (int c = 0; c < kColumnGroup; ++c) sums[c] += factor * load(x[j + c] + i);
    }
#pragma GCC unroll 8
    for (int c = 0; c < kColumnGroup; c += kLanes) {
      store(out + j + c, load(out + j + c) + fold(sums + c));
    }
  }
}

Index gram_index(Index i, Index j) {
  const Index strip = i / kTall;
  return kTall * (kTall * strip * (strip + 1) / 2 + j) + i % kTall;
}

Index gram_size(Index columns) { return gram_index(round_up(columns, kTall), 0); }

void add_gram(const Columns& x, const double* w, double* scratch, double* gram) {
  for (Index i = 0; i < x.count; i += kTall) {
    for (Index r = 0; r < x.rows; r += kLanes) {
      const Pack weight = load(w + r);
      for (int a = 0; a < kTall; ++a) store(scratch + a * x.step + r, weight * load(x[i + a] + r));
    }
    double* strip = gram + gram_index(i, 0);
    for (Index j = 0; j < std::min(i + kTall, x.count); j += kWide) {
      add_cell(scratch, x.step, x[j], x.step, x.rows, strip + j * kTall);
    }
  }
}

void add_quadratic(const Columns& x, const double* form, Index step, double* out) {
  for (Index i = 0; i < x.rows; i += kUnroll * kLanes) {
    Pack total[kUnroll] = {};
    for (Index j = 0; j < x.count; j += kWide) {
      Pack inner[kWide][kUnroll] = {};
      for (Index k = 0; k < std::min(j + kWide, x.count); ++k) {
        for (int u = 0; u < kUnroll; ++u) {
          const Pack value = load(x[k] + i + u * kLanes);
          for (int b = 0; b < kWide; ++b) inner[b][u] += form[(j + b) * step + k] * value;
        }
      }
      for (int b = 0; b < kWide; ++b) {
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
  // As integers, magnitudes keep their order and NaN comes last.
  Mask largest[kUnroll] = {};
  for (Index i = 0; i < padded; i += kUnroll * kLanes) {
    for (int u = 0; u < kUnroll; ++u) {
      const Mask bits = std::bit_cast<Mask>(abs(load(values + i + u * kLanes)));
      largest[u] = bits > largest[u] ? bits : largest[u];
    }
  }
  for (int u = 1; u < kUnroll; ++u) largest[0] = largest[u] > largest[0] ? largest[u] : largest[0];
  std::int64_t result = 0;
  for (int lane = 0; lane < kLanes; ++lane)
    result = std::max<std::int64_t>(result, largest[0][lane]);
  return std::bit_cast<double>(result);
}

void mix(const Columns& x, std::uint64_t* hashes) {
  for (Index i = 0; i < x.rows; i += kUnroll * kLanes) {
    Words words[kUnroll];
    std::memcpy(words, hashes + i, sizeof words);
    for (Index j = 0; j < x.count; ++j) {
      for (int u = 0; u < kUnroll; ++u) {
        const Words turned = words[u] << kHashTurn | words[u] >> (64 - kHashTurn);
        // Adding zero makes the two zeros one.
        words[u] = turned + std::bit_cast<Words>(load(x[j] + i + u * kLanes) + 0.0);
      }
    }
    std::memcpy(hashes + i, words, sizeof words);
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
