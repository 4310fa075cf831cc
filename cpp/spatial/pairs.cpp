#include "spatial/pairs.hpp"

#include "spatial/lanes.hpp"
#include "spatial/one_to_many.hpp"
#include "spatial/products.hpp"

namespace likely::spatial {
namespace {

// A short side goes down the rows, where it wastes no lanes.
class Matrix {
 public:
  explicit Matrix(const Pairs& pairs)
      : x_(pairs.x),
        y_(pairs.y ? std::optional<Cloud>(*pairs.y) : std::nullopt),
        transposed(y_ && y_->size() < std::min(kSide / 2, x_.size())),
        distances(transposed ? *y_ : x_, y_ && !transposed ? *y_ : x_, pairs.p) {}

 private:
  Cloud x_;
  std::optional<Cloud> y_;

 public:
  const bool transposed;
  const Distances distances;
};

// Finds bins through a fine grid. Only in a cell that holds an edge are values compared with edges.
// Place 0 lies below the first edge, place b + 1 is bin b, and the last place lies above.
class Bins {
 public:
  explicit Bins(std::span<const double> edges) : edges_(edges.begin(), edges.end()) {
    edges_.back() = std::nextafter(edges_.back(), kInfinity);
    const Index cells = std::clamp<Index>(128 * std::ssize(edges), 4096, 1 << 17);
    double high = 0;
    for (const double edge : edges) high = std::isfinite(edge) ? edge : high;
    low_ = std::clamp(edges.front(), 0.0, std::max(high, 0.0));
    scale_ = std::clamp((cells - 4) / (high - low_), 1e-305, 1e305);
    last_ = cells - 1;
    first_edge_.assign(cells + 1, 0);
    for (const double edge : edges_) ++first_edge_[cell(edge) + 1];
    for (Index c = 0; c < cells; ++c) {
      place_.push_back(first_edge_[c + 1] ? -1 : first_edge_[c]);
      first_edge_[c + 1] += first_edge_[c];
    }
  }

  // Neighbouring values go to different copies of a count, so that no increment waits for another.
  static constexpr Index kCopies = 4;
  Index counters() const { return (std::ssize(edges_) + 1) * kCopies; }

  void count(std::span<const double> values, Index* __restrict counts) const {
    std::int32_t cells[kSide * kSide];
    const Index size = std::ssize(values);
    for (Index i = 0; i < size; ++i) cells[i] = cell(values[i]);
    const std::int32_t* places = place_.data();
#pragma GCC unroll 4
    for (Index i = 0; i < size; ++i) {
      Index place = places[cells[i]];
      if (place < 0) [[unlikely]]
        place = search(values[i], cells[i]);
      ++counts[place * kCopies + (i & (kCopies - 1))];
    }
  }

 private:
  // It never falls as the value rises.
  std::int32_t cell(double value) const {
    const double position = (value - low_) * scale_;
    const double above = position > 0 ? position : 0;
    return static_cast<std::int32_t>(above < last_ ? above : last_);
  }

  Index search(double value, Index c) const {
    const double* edges = edges_.data();
    return std::upper_bound(edges + first_edge_[c], edges + first_edge_[c + 1], value) - edges;
  }

  std::vector<double> edges_;
  std::vector<std::int32_t> first_edge_, place_;
  double low_, scale_, last_;
};

template <class Job>
auto on_lines(const Pairs& pairs, Job job) {
  if (!pairs.y) return job(Line(pairs.x), nullptr);
  const auto [x, y] = sorted_lines(pairs.x, *pairs.y);
  return job(x, &y);
}

// The rows of the result lie `width` apart.
void fill_matrix(const Pairs& pairs, double* result, Index width) {
  const Matrix matrix(pairs);
  // A cheap distance costs less to compute again than to write across the rows.
  const bool cheap =
      dims_of(pairs.x) <= 24 && (pairs.p == 1 || pairs.p == 2 || pairs.p == kInfinity);
  const bool mirror = !pairs.y && !cheap;
  Tiling(matrix.distances, 16, !mirror).run([&](const Tile& tile, Index, int) {
    TileValues values;
    matrix.distances.fill(tile, values);
    for (Index r = 0; !matrix.transposed && r < tile.rows; ++r) {
      std::copy_n(values.at[r], tile.cols, result + (tile.row + r) * width + tile.col);
    }
    if (!matrix.transposed && (!mirror || tile.diagonal)) return;
    for (Index c = 0; c < tile.cols; ++c) {
      double* to = result + (tile.col + c) * width + tile.row;
      for (Index r = 0; r < tile.rows; ++r) to[r] = values.at[r][c];
    }
  });
}

Points rows_between(Points points, Index begin, Index end) {
  std::visit([&](auto& view) { view.data = view.at(begin, 0), view.rows = end - begin; }, points);
  return points;
}

}  // namespace

void distance_matrix(const Pairs& pairs, double* result) {
  const Index height = rows_of(pairs.x), width = rows_of(pairs.y.value_or(pairs.x));
  if (!pairs.y || std::min(height, width) > 16 || height * width < 256)
    return fill_matrix(pairs, result, width);
  // Against a few points, reading the many is most of the work, so each stretch stays in cache.
  const bool tall = height > width;
  const Points& many = tall ? pairs.x : *pairs.y;
  const Cloud few(tall ? *pairs.y : pairs.x);
  const Index stretch = round_up(ceil_div(1 << 14, few.dims() + 1), 2 * kBlock);
  parallel_for(ceil_div(rows_of(many), stretch), [&](Index piece) {
    const Index begin = piece * stretch;
    const Points some = rows_between(many, begin, std::min(rows_of(many), begin + stretch));
    double* to = result + begin * (tall ? width : 1);
    bool done = few.size() <= 3;
    for (Index i = 0; done && i < few.size(); ++i) {
      done = fill_one_to_many(few, i, some, pairs.p, to + i * (tall ? 1 : width), tall ? width : 1);
    }
    if (!done) fill_matrix({tall ? some : pairs.x, tall ? *pairs.y : some, pairs.p}, to, width);
  });
}

Summary summarize(const Pairs& pairs) {
  if (dims_of(pairs.x) == 1) {
    return on_lines(pairs, [](const Line& x, const Line* y) { return summarize(x, y); });
  }
  const Matrix matrix(pairs);
  const double unit = matrix.distances.unit();
  const Moments all = moments_of(matrix.distances, unit);
  return {all.mean / unit, std::sqrt(all.squares / all.count) / unit, all.least, all.most};
}

std::vector<Index> histogram(const Pairs& pairs, std::span<const double> edges) {
  // On a line each edge costs a pass over the points.
  const Index shorter = std::min(rows_of(pairs.x), rows_of(pairs.y.value_or(pairs.x)));
  if (dims_of(pairs.x) == 1 && 16 * std::ssize(edges) < shorter) {
    return on_lines(pairs, [&](const Line& x, const Line* y) { return histogram(x, y, edges); });
  }
  const Matrix matrix(pairs);
  const Bins bins(edges);
  const Tiling tiling(matrix.distances, 32);
  std::vector<std::vector<Index>> counters(tiling.workers());
  tiling.run([&](const Tile& tile, Index, int worker) {
    TileValues values;
    counters[worker].resize(bins.counters());
    bins.count(matrix.distances.list(tile, values), counters[worker].data());
  });
  std::vector<Index> counts(edges.size() - 1);
  for (const auto& part : counters) {
    for (Index i = Bins::kCopies; i < std::ssize(part) - Bins::kCopies; ++i) {
      counts[i / Bins::kCopies - 1] += part[i];
    }
  }
  return counts;
}

void extremes(const Points& points, double p, double* nearest, double* farthest) {
  if (dims_of(points) == 1) return extremes(Line(points, true), nearest, farthest);
  const Cloud cloud(points);
  const Distances matrix(cloud, cloud, p);
  std::fill_n(nearest, cloud.size(), kInfinity);
  std::fill_n(farthest, cloud.size(), 0.0);
  Tiling(matrix).run_apart([&](const Tile& tile, Index, int) {
    TileValues values;
    const auto fold = [&](double* result, double neutral, auto better) {
      const auto take = [&](Index i, double value) {
        result[i] = better(splat(result[i]), splat(value))[0];
      };
      Pack down[kPacksAcross];
      std::fill_n(down, kPacksAcross, splat(neutral));
      for (Index r = 0; r < tile.rows; ++r) {
        Pack across = splat(neutral);
        for (int k = 0; k < kPacksAcross; ++k) {
          const Pack value = load(&values.at[r][k * kLanes]);
          across = better(across, value), down[k] = better(down[k], value);
        }
        take(tile.row + r, neutral > 0 ? spread_least(across)[0] : -spread_least(-across)[0]);
      }
      for (Index c = 0; c < tile.cols; ++c) take(tile.col + c, down[c / kLanes][c % kLanes]);
    };
    matrix.fill(tile, values);
    fold(farthest, 0, [](Pack a, Pack b) { return greater(a, b); });
    values.pad(tile, kInfinity);
    for (Index r = 0; tile.diagonal && r < tile.rows; ++r) values.at[r][r] = kInfinity;
    fold(nearest, kInfinity, [](Pack a, Pack b) { return lesser(a, b); });
  });
}

}  // namespace likely::spatial
