#include "likelihood/vectors.hpp"

#include <algorithm>

#include "base/parallel.hpp"
#include "likelihood/ratio.hpp"

namespace likely::likelihood {
namespace {

// Rows of a tile, which holds each of its columns contiguously.
constexpr Index kTile = 128;
// A power of two between columns would crowd them into a few sets of the cache.
constexpr Index kStride = kTile + 8;
// Four times this many sums, with their operands, fit in the registers.
constexpr int kAtOnce = kLanes == 8 ? 4 : 2;

// Pieces of about equal work, whatever the number of columns.
Index piece_rows(Index cols) { return round_up(std::max<Index>(65536 / (cols + 1), 1024), kTile); }

// Rows past `count` are 0.
void fill_tile(const Table& x, Index begin, Index count, const double* centre, double* tile) {
  for (Index j = 0; j < x.cols; ++j) {
    double* to = tile + j * kStride;
    const double shift = centre[j];
    x.column(j).visit([&, step = x.first.step](const auto* from) {
      for (Index i = 0; i < count; ++i) to[i] = from[(begin + i) * step] - shift;
    });
    std::fill(to + count, to + kTile, 0.0);
  }
}

template <class Work>
void each_tile(Index piece, const Table& x, Work&& work) {
  const Index rows = piece_rows(x.cols), end = std::min(x.rows, (piece + 1) * rows);
  for (Index begin = piece * rows; begin < end; begin += kTile) {
    if (x.cols > 256) check_interrupt();
    work(begin, std::min(kTile, end - begin));
  }
}

struct Sums {
  std::vector<double> values;

  Sums& operator+=(const Sums& other) {
    for (std::size_t k = 0; k < values.size(); ++k) values[k] += other.values[k];
    return *this;
  }
};

// Adds the products of four columns with kAtOnce others.
void add_products(const double* left, const double* right, Index count, double* sums, Index step) {
  Pack totals[4][kAtOnce] = {};
  for (Index i = 0; i < count; i += kLanes) {
    for (int a = 0; a < 4; ++a) {
      const Pack value = load(left + a * kStride + i);
      for (int b = 0; b < kAtOnce; ++b) totals[a][b] += value * load(right + b * kStride + i);
    }
  }
  for (int a = 0; a < 4; ++a) {
    for (int b = 0; b < kAtOnce; ++b) sums[a * step + b] += sum(totals[a][b]);
  }
}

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
  parallel_for(ceil_div(x.rows, piece_rows(x.cols)), [&](Index piece) {
    const Buffer<double> tile(x.cols * kStride);
    each_tile(piece, x, [&](Index begin, Index count) {
      fill_tile(x, begin, count, loc, tile.data());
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

std::vector<double> scatter(const Table& x, Column weights, const double* centre) {
  const Index side = x.cols + 1, wide = round_up(side, 4);
  const Index pieces = std::max<Index>(ceil_div(x.rows, piece_rows(x.cols)), 1);
  const Sums total = ordered_sum(pieces, workers_for(pieces), [&](Index piece, int) {
    Sums sums{std::vector<double>(wide * wide)};
    const Buffer<double> tile(wide * kStride);
    std::fill(&tile[side * kStride], &tile[wide * kStride], 0.0);
    each_tile(piece, x, [&](Index begin, Index count) {
      fill_tile(x, begin, count, centre, &tile[kStride]);
      std::fill(std::fill_n(tile.data(), count, 1.0), &tile[kTile], 0.0);
      if (weights) {
        for (Index i = 0; i < count; ++i) tile[i] = std::sqrt(weights[begin + i]);
        for (Index j = 1; j < side; ++j) {
          for (Index i = 0; i < kTile; i += kLanes) {
            const Pack root = load(&tile[i]);
            store(&tile[j * kStride + i], root == 0.0 ? root : root * load(&tile[j * kStride + i]));
          }
        }
      }
      for (Index a = 0; a < wide; a += 4) {
        for (Index b = 0; b < a + 4; b += kAtOnce) {
          add_products(&tile[a * kStride], &tile[b * kStride], count, &sums.values[a * wide + b],
                       wide);
        }
      }
    });
    return sums;
  });
  std::vector<double> result(side * side);
  for (Index a = 0; a < side; ++a) {
    for (Index b = 0; b <= a; ++b) {
      result[a * side + b] = result[b * side + a] = total.values[a * wide + b];
    }
  }
  return result;
}

NormalEstimate normal_estimate(const double* sums, const double* centre, Index cols) {
  const Index side = cols + 1, size = cols + cols * side / 2;
  const double weight = sums[0];
  NormalEstimate estimate{std::vector<double>(size), std::vector<double>(size), 0};
  const auto at = [](Index a, Index b) { return a * (a + 1) / 2 + b; };
  double* cov = estimate.coef.data() + cols;
  std::vector<double> factor(size - cols);
  double log_determinant = 0;
  for (Index a = 0; a < cols; ++a) {
    const double drift = sums[a + 1] / weight;
    estimate.coef[a] = centre[a] + drift;
    for (Index b = 0; b <= a; ++b) {
      double entry = cov[at(a, b)] = (sums[(a + 1) * side + b + 1] - drift * sums[b + 1]) / weight;
      for (Index k = 0; k < b; ++k) entry -= factor[at(a, k)] * factor[at(b, k)];
      factor[at(a, b)] = b < a ? entry / factor[at(b, b)] : std::sqrt(entry);
    }
    const double variance = cov[at(a, a)], pivot = factor[at(a, a)];
    estimate.off_centre |= drift * drift > 1e2 * variance;
    if (estimate.dependent < 0 && !(pivot * pivot > 1e-13 * variance)) estimate.dependent = a;
    log_determinant += 2 * std::log(pivot);
    estimate.se[a] = std::sqrt(variance / weight);
    for (Index b = 0; b <= a; ++b) {
      const double product = estimate.se[a] * estimate.se[b] * weight;
      const double correlation = cov[at(a, b)] / product;
      estimate.se[cols + at(a, b)] = product * std::sqrt((1 + correlation * correlation) / weight);
    }
  }
  estimate.loglik = -weight * (cols * (kLogRootTwoPi + 0.5) + log_determinant / 2);
  return estimate;
}

}  // namespace likely::likelihood
