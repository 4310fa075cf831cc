#include "spatial/tiles.hpp"

#include "spatial/metrics.hpp"

namespace likely::spatial {
namespace {

const double* pack_at(const Cloud& cloud, Index i) {
  return cloud.point(std::min(i, cloud.blocks() * kBlock - kLanes));
}

// What becomes of each patch of a tile: it is kept in its place, or tallied and written over.
struct Keep {
  TileValues& values;
  double* place(Index r, Index c) const { return &values.at[r][c]; }
  LIKELY_INLINE void take(double* at, Pack distances) const { store(at, distances); }
};
struct Count {
  TileValues& values;
  Tally tally;
  double* place(Index, Index) const { return &values.at[0][0]; }
  LIKELY_INLINE void take(double*, Pack distances) { tally.add(distances); }
};

// Square roots have a unit of their own, which is slow. Each patch therefore leaves its sums, and
// the next finishes them one at a time between its own coordinates.
template <class Metric, class Use>
Use fill_patches(const Cloud& rows, const Cloud& columns, const Tile& tile, Use use) {
  constexpr bool unfinished = std::is_base_of_v<Euclidean, Metric> || std::is_same_v<Use, Count>;
  const auto pack = [](double* patch, int i) {
    return patch + i / kPatchPacks * kSide + i % kPatchPacks * kLanes;
  };
  const auto finish = [&](double* at) { use.take(at, Metric::finish(load(at))); };
  const Index end = rows.dims() * kBlock;
  double* last = nullptr;
  for (Index c = 0; c < tile.cols; c += kPatchPacks * kLanes) {
    const double* y[kPatchPacks];
    for (int p = 0; p < kPatchPacks; ++p) y[p] = pack_at(columns, tile.col + c + p * kLanes);
    for (Index r = 0; r < tile.rows; r += kPatchRows) {
      if (end > (1 << 15)) check_interrupt();
      const double* x = rows.point(tile.row + r);
      Pack totals[kPatch] = {};
      Index j = 0;
      const auto add_coordinate = [&]() __attribute__((always_inline)) {
#pragma GCC unroll 16
        for (int i = 0; i < kPatch; ++i) {
          const Pack difference = load(y[i % kPatchPacks] + j) - x[j + i / kPatchPacks];
          totals[i] = Metric::add(totals[i], Metric::term(difference));
        }
        j += kBlock;
      };
      if (unfinished && last) {
#pragma GCC unroll 16
        for (int i = 0; i < kPatch; ++i) {
          finish(pack(last, i));
          if (j < end) add_coordinate();
        }
      }
      while (j < end) add_coordinate();
      last = use.place(r, c);
#pragma GCC unroll 16
      for (int i = 0; i < kPatch; ++i) store(pack(last, i), totals[i]);
    }
  }
  for (int i = 0; unfinished && i < kPatch; ++i) finish(pack(last, i));
  return use;
}

// For the powers 1, 2 and infinity.
template <class Use>
Use fold(const Cloud& rows, const Cloud& columns, double p, bool fuse, const Tile& tile, Use use) {
  if (p == kInfinity || rows.dims() == 1) return fill_patches<Chebyshev>(rows, columns, tile, use);
  if (p == 1) return fill_patches<Manhattan>(rows, columns, tile, use);
  if (!fuse || rows.dims() <= kMostRounded)
    return fill_patches<Euclidean>(rows, columns, tile, use);
  return fill_patches<FusedEuclidean>(rows, columns, tile, use);
}

// Computes every pack or, to `repair`, those in which a square may have left the range of double.
void fill_powers(const Cloud& rows, const Cloud& columns, double power, bool repair,
                 const Tile& tile, TileValues& values) {
  const Minkowski metric(power);
  for (Index r = 0; r < tile.rows; ++r) {
    if (rows.dims() > 256) check_interrupt();
    const double* x = rows.point(tile.row + r);
    for (Index c = 0; c < tile.cols; c += kLanes) {
      double* to = &values.at[r][c];
      const Pack old = repair ? load(to) : Pack{};
      const Mask wanted = (old < kShortestSum) | (old > kLongestSum);
      if (!any(wanted)) continue;
      const double* y = pack_at(columns, tile.col + c);
      const auto difference = [&](Index j) { return load(y + j * kBlock) - x[j * kBlock]; };
      store(to, wanted ? metric.reduce(rows.dims(), difference) : old);
    }
  }
}

}  // namespace

double Distances::unit() const {
  const Index d = dims();
  std::vector<double> boxes(4 * d);
  double *low = boxes.data(), *high = low + 2 * d, widest = 0;
  rows_.bounds(0, rows(), low, high);
  if (symmetric()) {
    std::copy_n(low, d, low + d), std::copy_n(high, d, high + d);
  } else {
    columns_.bounds(0, columns(), low + d, high + d);
  }
  for (Index j = 0; j < d; ++j) {
    widest = std::max(widest, std::max(high[j], high[d + j]) - std::min(low[j], low[d + j]));
  }
  return unit_of_length(widest * std::pow(d, 1 / p_));
}

void Distances::fill(const Tile& tile, TileValues& values) const {
  if (folds() || p_ == 2) fold(rows_, columns_, p_, fuse_, tile, Keep{values});
  if (!folds()) fill_powers(rows_, columns_, p_, p_ == 2, tile, values);
  values.pad(tile, 0);
}

std::span<const double> Distances::list(const Tile& tile, TileValues& values) const {
  fill(tile, values);
  double *begin = &values.at[0][0], *end = begin;
  if (tile.cols == kSide && !tile.diagonal) return {begin, begin + tile.rows * kSide};
  for (Index r = 0; r < tile.rows; ++r) {
    const Index count = tile.diagonal ? r : tile.cols;
    std::memmove(std::exchange(end, end + count), values.at[r], count * sizeof(double));
  }
  return {begin, end};
}

void Distances::add_moments(const Tile& tile, double unit, Moments& total) const {
  TileValues values;
  const Index count = tile.rows * tile.cols;
  const bool whole = tile.rows % kPatchRows == 0 && tile.cols % (kPatchPacks * kLanes) == 0;
  if (folds() && whole && !tile.diagonal && total.count >= count) {
    total += fold(rows_, columns_, p_, fuse_, tile, Count{values, {unit, total.mean}})
                 .tally.moments(count);
  } else {
    total += moments_of(list(tile, values), unit, total.mean);
  }
}

Tiling::Tiling(const Distances& matrix, Index effort, bool whole)
    : rows_(matrix.rows()), columns_(matrix.columns()), triangle_(matrix.symmetric() && !whole) {
  constexpr Index most_slots = 256;
  row_bands_ = std::min(ceil_div(rows_, kSide), most_slots);
  column_bands_ = std::min(ceil_div(columns_, kSide), most_slots / row_bands_);
  const double work = static_cast<double>(rows_) * columns_ * (matrix.dims() + 16 + effort);
  workers_ = work < 4e6 ? 1 : workers_for(slots());
}

Tiling::Band Tiling::band(Index which, Index bands, Index size) {
  const Index tiles = ceil_div(size, kSide);
  return {which * tiles / bands * kSide, std::min(size, (which + 1) * tiles / bands * kSide)};
}

void Tiling::sweep(Band rows, Band columns, Index slot, int worker, const Visit& visit) const {
  for (Index col = columns.begin, done = 0; col < columns.end; col += kSide) {
    for (Index row = rows.begin; row < rows.end && !(triangle_ && row > col); row += kSide) {
      const Index height = std::min(kSide, rows.end - row);
      visit({row, height, col, std::min(kSide, columns.end - col), triangle_ && row == col}, slot,
            worker);
      if (++done % 8 == 0) check_interrupt();
    }
  }
}

void Tiling::run(const Visit& visit) const {
  parallel_for(slots(), workers_, [&](Index slot, int worker) {
    sweep(band(slot / column_bands_, row_bands_, rows_),
          band(slot % column_bands_, column_bands_, columns_), slot, worker, visit);
  });
}

// A round-robin tournament: in each round, a band meets the one with which it adds up to the round.
void Tiling::run_apart(const Visit& visit) const {
  const Index bands = std::min(row_bands_, std::max<Index>(16, rows_ / (6 * kSide)));
  for (Index round = 0; round < bands; ++round) {
    parallel_for(bands, workers_, [&](Index first, int worker) {
      const Index second = (round + bands - first) % bands;
      if (first > second) return;
      sweep(band(first, bands, rows_), band(second, bands, rows_), first, worker, visit);
    });
  }
}

void add_margins(const Tile& tile, const TileValues& values, double unit, double* totals) {
  Pack down[kPacksAcross] = {};
  for (Index r = 0; r < tile.rows; ++r) {
    Pack across{};
    for (int p = 0; p < kPacksAcross; ++p) {
      const Pack value = load(&values.at[r][p * kLanes]) * unit;
      across += value, down[p] += value;
    }
    totals[tile.row + r] += sum(across);
  }
  if (tile.diagonal) return;
  for (int p = 0; p < kPacksAcross; ++p) {
    double* to = totals + tile.col + p * kLanes;
    store(to, load(to) + down[p]);
  }
}

std::vector<double> row_sums(const Distances& matrix, double unit) {
  std::vector<double> totals(round_up(matrix.rows(), kSide));
  Tiling(matrix).run_apart([&](const Tile& tile, Index, int) {
    TileValues values;
    matrix.fill(tile, values);
    add_margins(tile, values, unit, totals.data());
  });
  totals.resize(matrix.rows());
  return totals;
}

double dot(const Tile& tile, const TileValues& a, const TileValues& b, double unit) {
  Pack totals[8] = {};
  for (Index r = 0; r < tile.rows; ++r) {
    for (int p = 0; p < kPacksAcross; ++p) {
      totals[p % 8] += load(&a.at[r][p * kLanes]) * (load(&b.at[r][p * kLanes]) * unit);
    }
  }
  for (int half = 4; half > 0; half /= 2) {
    for (int p = 0; p < half; ++p) totals[p] += totals[p + half];
  }
  return sum(totals[0]);
}

void scale(const Tile& tile, TileValues& values, double unit) {
  for (Index r = 0; r < tile.rows; ++r) {
    for (double& value : values.at[r]) value *= unit;
  }
}

}  // namespace likely::spatial
