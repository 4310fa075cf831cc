#include "likelihood/vectors.hpp"

#include <algorithm>

#include "base/parallel.hpp"
#include "likelihood/ratio.hpp"
#include "linalg/cholesky.hpp"
#include "linalg/dense.hpp"

namespace likely::likelihood {
namespace {

// Rows of a tile, which holds each of its columns contiguously.
constexpr Index kTile = 128;
// A power of two between columns would crowd them into a few sets of the cache.
constexpr Index kStride = kTile + 8;
// Four times this many sums, with their operands, fit in the registers.
constexpr int kAtOnce = kLanes == 8 ? 4 : 2;

// Pieces of about equal work, whatever the number of columns. A few long ones would leave a thread
// idle, so they are even in number and in length.
Index piece_rows(const Table& x) {
  const Index most = std::max<Index>(65536 / (x.cols + 1), 1024);
  const bool heavy = x.rows > most || x.rows * x.cols * x.cols > 1 << 21;
  return heavy ? round_up(ceil_div(x.rows, 2 * ceil_div(x.rows, 2 * most)), RowRange::kRowGroup)
               : most;
}

// Copies each tile of a piece, less `centre`, and calls work(range).
template <class Work>
void each_tile(Index piece, const Table& x, const double* centre, double* tile, Work&& work) {
  const Numbers numbers = x.numbers();
  const Index rows = piece_rows(x), end = std::min(x.rows, (piece + 1) * rows);
  for (Index begin = piece * rows; begin < end; begin += kTile) {
    if (x.cols > 256) check_interrupt();
    const RowRange range{begin, std::min(kTile, end - begin)};
    dense::copy(numbers, range, centre, tile, kStride);
    work(range);
  }
}

struct Sums {
  std::vector<double> values;

  Sums& operator+=(const Sums& other) {
    for (std::size_t k = 0; k < values.size(); ++k) values[k] += other.values[k];
    return *this;
  }
};

// Adds the squares of `kCount` whitened coordinates from `first` on, for kAtOnce packs of rows.
template <int kCount>
void add_squares(const double* whitener, Index cols, Index first, const double* rows,
                 Pack (&squares)[kAtOnce]) {
  Pack white[kCount][kAtOnce] = {};
  for (Index b = 0; b < first + kCount; ++b) {
    for (int a = 0; a < kCount; ++a) {
      const Pack entry = splat(whitener[(first + a) * cols + b]);
      for (int k = 0; k < kAtOnce; ++k)
        white[a][k] += entry * load(rows + b * kStride + k * kLanes);
    }
  }
  for (int a = 0; a < kCount; ++a) {
    for (int k = 0; k < kAtOnce; ++k) squares[k] += white[a][k] * white[a][k];
  }
}

}  // namespace

void conditioned_log_density(const Family& family, const std::vector<Parameters>& parameters,
                             const Table& x, double level, double total, double slack,
                             double* out) {
  const Index rows = std::max<Index>(64 / x.cols, 1) * kBlockRows;
  parallel_for(ceil_div(x.rows, rows), [&](Index piece) {
    const Index end = std::min(x.rows, (piece + 1) * rows);
    for (Index begin = piece * rows; begin < end; begin += kBlockRows) {
      const Index count = std::min(kBlockRows, end - begin);
      double scratch[kBlockRows], terms[kBlockRows], sums[kBlockRows];
      double* results = out + begin;
      std::fill_n(sums, count, 0.0);
      std::fill_n(results, count, level);
      for (Index j = 0; j < x.cols; ++j) {
        const double* values = x.column(j).read(begin, count, scratch);
        family.apply(Function::logpdf, parameters[j], {}, values, round_up(count, kLanes), terms);
        for (Index i = 0; i < count; ++i) results[i] += terms[i], sums[i] += values[i];
      }
      for (Index i = 0; i < count; ++i) {
        // NaN from finite values is a pole of one factor meeting a zero of another.
        const bool off = std::abs(sums[i] - total) > slack;
        if (off || (std::isnan(results[i]) && !std::isnan(sums[i]))) results[i] = -kInfinity;
      }
    }
  });
}

void normal_log_density(const Table& x, const double* loc, const double* whitener, double level,
                        double* out) {
  parallel_for(ceil_div(x.rows, piece_rows(x)), [&](Index piece) {
    const Buffer<double> tile(x.cols * kStride);
    each_tile(piece, x, loc, tile.data(), [&](RowRange range) {
      const Index begin = range.first, count = range.count;
      double results[kTile];
      for (Index first = 0; first < count; first += kAtOnce * kLanes) {
        Pack squares[kAtOnce] = {};
        Index a = 0;
        for (; a + 4 <= x.cols; a += 4) add_squares<4>(whitener, x.cols, a, &tile[first], squares);
        for (; a < x.cols; ++a) add_squares<1>(whitener, x.cols, a, &tile[first], squares);
        for (int k = 0; k < kAtOnce; ++k) {
          store(results + first + k * kLanes, level - 0.5 * squares[k]);
        }
      }
      for (Index i = 0; i < count; ++i) {
        // An infinite coordinate turns to NaN in the products, but its density is 0.
        bool missing = false;
        if (std::isnan(results[i])) [[unlikely]] {
          for (Index j = 0; j < x.cols; ++j) missing |= std::isnan(tile[j * kStride + i]);
          if (!missing) results[i] = -kInfinity;
        }
        out[begin + i] = results[i];
      }
    });
  });
}

void scatter(const Table& x, Column weights, const double* centre, double* out) {
  const Index side = x.cols + 1, wide = round_up(side, dense::kColumnGroup);
  const Index pieces = std::max<Index>(ceil_div(x.rows, piece_rows(x)), 1);
  const Sums total = ordered_sum(pieces, workers_for(pieces), [&](Index piece, int) {
    Sums sums{std::vector<double>(dense::gram_size(side))};
    const Buffer<double> tile((wide + dense::kScratchColumns) * kStride);
    std::fill_n(tile.data(), kTile, 1.0);
    std::fill(&tile[side * kStride], &tile[wide * kStride], 0.0);
    each_tile(piece, x, centre, &tile[kStride], [&](RowRange range) {
      const Columns columns{tile.data(), kStride, side, range.padded()};
      double shares[kTile];
      std::fill(std::fill_n(shares, range.count, 1.0), shares + columns.rows, 0.0);
      for (Index i = 0; weights && i < range.count; ++i) {
        // A weight that is not valid spoils the sums, and a row of weight 0 may hold anything.
        const double weight = weights[range.first + i];
        shares[i] = weight >= 0 ? weight : kNaN;
        for (Index j = 1; weight == 0 && j < side; ++j) columns[j][i] = 0;
      }
      dense::add_gram(columns, shares, columns[wide], sums.values.data());
    });
    return sums;
  });
  // Eight rows at a time fill whole cache lines of the other triangle.
  for (Index first = 0; first < side; first += 8) {
    const Index last = std::min(first + 8, side);
    for (Index a = first; a < last; ++a) {
      const double* row = &total.values[dense::gram_index(a, 0)];
      const Index step = dense::gram_index(side, 1) - dense::gram_index(side, 0);
      for (Index b = 0; b <= a; ++b) out[a * side + b] = row[b * step];
    }
    for (Index b = 0; b < last; ++b) {
      for (Index a = std::max(first, b + 1); a < last; ++a) out[b * side + a] = out[a * side + b];
    }
  }
}

NormalEstimate normal_estimate(const double* sums, const double* centre, Index cols, double* coef,
                               double* se) {
  const Index side = cols + 1;
  const double weight = sums[0], inverse = 1 / weight;
  NormalEstimate estimate;
  // The factorisation reads the lower triangle by columns, and `coef` lists it by rows.
  likely::Matrix cov(cols, cols);
  std::vector<double> drift(cols), precision(cols);
  for (Index a = 0; a < cols; ++a) drift[a] = sums[a + 1] / weight;
  for (Index a = 0, at = cols; a < cols; at += ++a) {
    const double* row = sums + (a + 1) * side + 1;
    for (Index b = 0; b < cols; ++b) cov(b, a) = row[b] * inverse - drift[a] * drift[b];
    const double variance = cov(a, a);
    coef[a] = centre[a] + drift[a];
    se[a] = std::sqrt(variance * inverse);
    precision[a] = 1 / std::sqrt(variance);
    estimate.off_centre |= drift[a] * drift[a] > 1e2 * variance;
    for (Index b = 0; b <= a; ++b) {
      const double correlation = (coef[at + b] = cov(b, a)) * precision[a] * precision[b];
      se[at + b] = se[a] * se[b] * std::sqrt((1 + correlation * correlation) * weight);
    }
  }
  const Cholesky factor(std::move(cov), Flags(cols, true), 1e-13);
  for (Index a = cols - 1; a >= 0; --a) {
    if (!factor.kept(a)) estimate.dependent = a;
  }
  estimate.loglik = -weight * (cols * (kLogRootTwoPi + 0.5) + factor.log_determinant() / 2);
  return estimate;
}

}  // namespace likely::likelihood
