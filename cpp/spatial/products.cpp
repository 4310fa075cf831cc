#include "spatial/products.hpp"

#include <numbers>
#include <optional>

namespace likely::spatial {
namespace {

// Below this share of the squared lengths, a squared distance has lost too many digits.
constexpr double kNear = 0x1p-20;

// Points lie in runs, each wide enough for a pack and for the rows of a patch.
constexpr Index kRun = std::max(kLanes, kPatchRows);

// The first kPatch coordinates are multiplied plainly. Of each three after them, two go by
// Winograd's inner product, which trades a multiplication for additions on units otherwise idle:
// -(x0 y0 + x1 y1) = (y0 - x1) (y1 - x0) - x0 x1 - y0 y1.
Index triples_in(Index dims) { return (dims - kPatch) / 3; }

// Medians of a few points, which no outlier draws away.
std::vector<double> centre_of(const Distances& matrix) {
  constexpr Index samples = 31;
  std::vector<double> centre;
  for (Index j = 0; j < matrix.dims(); ++j) {
    double values[samples];
    for (Index i = 0; i < samples; ++i) {
      const Cloud& cloud = i % 2 ? matrix.row_points() : matrix.column_points();
      values[i] = cloud.at(cloud.size() * i / samples, j);
    }
    std::nth_element(values, values + samples / 2, values + samples);
    centre.push_back(values[samples / 2]);
  }
  return centre;
}

// The whole tiles of a cloud, centred and scaled so that products stay in range and cancel least.
// After a point's coordinates comes what it adds by itself to half a squared distance.
class Centred {
 public:
  Centred(const Cloud& cloud, const std::vector<double>& centre, double unit)
      : stride_((cloud.dims() + 1) * kRun),
        values_(long_buffer<double>(cloud.size() / kRun * stride_)),
        sizes_(cloud.size() / kSide) {
    const Index dims = cloud.dims();
    parallel_indices(std::ssize(sizes_), ceil_div(1024, dims), [&](Index tile) {
      Pack largest{};
      for (Index i = tile * kSide; i < (tile + 1) * kSide; i += kLanes) {
        const double* from = cloud.point(i);
        double* to = point(i);
        Pack size{}, own{};
        for (Index j = 0; j < dims; ++j) {
          const Pack x = (load(from + j * kBlock) - centre[j]) * unit;
          store(to + j * kRun, x);
          size += x * x;
        }
        for (Index t = 0, j = kPatch; t < triples_in(dims); ++t, j += 3) {
          own += load(to + j * kRun) * load(to + (j + 1) * kRun);
        }
        store(to + dims * kRun, size / 2 - own);
        largest = greater(largest, size);
      }
      sizes_[tile] = highest(largest);
    });
  }

  double* point(Index i) const { return values_.data() + i / kRun * stride_ + i % kRun; }
  // The largest squared length in the tile that starts at point i.
  double size(Index i) const { return sizes_[i / kSide]; }

 private:
  Index stride_;
  Buffer<double> values_;
  std::vector<double> sizes_;
};

class Products {
 public:
  Products(const Distances& matrix, double unit)
      : matrix_(matrix),
        unit_(unit),
        centre_(centre_of(matrix)),
        rows_(matrix.row_points(), centre_, unit) {
    if (!matrix.symmetric()) columns_.emplace(matrix.column_points(), centre_, unit);
  }

  // Adds a whole tile off the diagonal, unless too much of it needs differences.
  bool add(const Tile& tile, Moments& total) const {
    const Centred& columns = columns_ ? *columns_ : rows_;
    const double size = rows_.size(tile.row) + columns.size(tile.col);
    // Bounds the rounding of products and of differences together.
    const double slack = 4 * (matrix_.dims() + 8) * kEpsilon * size + 1e-290;
    const double least = total.least * unit_, most = total.most * unit_;
    const double floor = std::max(kNear * size, least * least) / 2 + slack;
    const double ceiling = most * most / 2 - slack;

    // Each patch leaves its sums for the next to finish, as for differences. They are halves of
    // squares, so the roots are in units of the root of 2.
    const double guess = total.mean / std::numbers::sqrt2;
    Pack left[kPatch] = {}, deviations[kPatch] = {}, squares[kPatch] = {};
    const auto finish = [&](int i) __attribute__((always_inline)) {
      const Pack deviation = sqrt(left[i]) - guess;
      deviations[i] += deviation, squares[i] += deviation * deviation;
    };
    // The root of a square is exact, so this adds nothing.
    const auto leave_nothing = [&] { std::fill_n(left, kPatch, splat(guess * guess)); };
    leave_nothing();

    constexpr Index width = kPatchPacks * kLanes,
                    most_doubts = kSide * kSide / (kPatch * kLanes) / 4;
    Tile doubtful[most_doubts];
    Index doubts = 0;
    // Each patch fetches a share of the next columns.
    const Index share = ceil_div((matrix_.dims() + 1) * width * kPatchRows, 8 * kSide);
    for (Index col = tile.col; col < tile.col + kSide; col += width) {
      const double *y[kPatchPacks], *ahead = columns.point(col + round_up(width, kRun));
      for (int p = 0; p < kPatchPacks; ++p) y[p] = columns.point(col + p * kLanes);
      for (Index row = tile.row; row < tile.row + kSide; row += kPatchRows) {
        for (Index k = 0; k < share; ++k, ahead += 8) __builtin_prefetch(ahead, 0, 2);
        Pack halves[kPatch];
        multiply(rows_.point(row), y, halves, finish);
        Pack low = halves[0], high = low;
#pragma GCC unroll 16
        for (int i = 0; i < kPatch; ++i) {
          left[i] = halves[i], low = lesser(low, halves[i]), high = greater(high, halves[i]);
        }
        if (!any((low < floor) | (high > ceiling))) continue;
        if (doubts == most_doubts) return false;
        doubtful[doubts++] = {row, kPatchRows, col, width, false};
        leave_nothing();
      }
    }
    for (int i = 0; i < kPatch; ++i) finish(i);
    for (int i = 1; i < kPatch; ++i) deviations[0] += deviations[i], squares[0] += squares[i];
    total += Moments::about(guess * std::numbers::sqrt2, kSide * kSide - doubts * kPatch * kLanes,
                            sum(deviations[0]) * std::numbers::sqrt2, 2 * sum(squares[0]));
    for (Index i = 0; i < doubts; ++i) matrix_.add_moments(doubtful[i], unit_, total);
    return true;
  }

 private:
  // Half the squared distances of a patch. Calls between(i) for each i below kPatch on the way.
  template <class Between>
  LIKELY_INLINE void multiply(const double* x, const double* const* y, Pack* halves,
                              Between between) const {
    const Index end = matrix_.dims() * kRun;
    const auto each = [&](auto term) __attribute__((always_inline)) {
#pragma GCC unroll 16
      for (int i = 0; i < kPatch; ++i) term(halves[i], x + i / kPatchPacks, y[i % kPatchPacks]);
    };
    each([&](Pack& half, auto a, auto b) { half = load(b + end) + a[end]; });
    Index j = 0;
    const auto one = [&](Pack& half, auto a, auto b) { half -= load(b + j) * a[j]; };
    const auto two = [&](Pack& half, auto a, auto b) {
      half += (load(b + j) - a[j + kRun]) * (load(b + j + kRun) - a[j]);
    };
#pragma GCC unroll 1
    for (int i = 0; i < kPatch; ++i, j += kRun) between(i), each(one);
#pragma GCC unroll 1
    for (; j + 3 * kRun <= end; j += kRun) each(two), j += 2 * kRun, each(one);
#pragma GCC unroll 1
    for (; j < end; j += kRun) each(one);
  }

  const Distances& matrix_;
  double unit_;
  std::vector<double> centre_;
  Centred rows_;
  std::optional<Centred> columns_;
};

struct Progress {
  Moments moments;
  // Where ties or copies defeat products, they are tried only now and then.
  int rest = 0;

  void operator+=(const Progress& other) { moments += other.moments; }
};

}  // namespace

Moments moments_of(const Distances& matrix, double unit) {
  std::optional<Products> products;
  if (matrix.plainly_euclidean() && matrix.dims() >= kPatch && matrix.dims() <= 4096 &&
      std::min(matrix.rows(), matrix.columns()) >= 8 * kSide) {
    products.emplace(matrix, unit);
  }
  const auto add = [&](const Tile& tile, Progress& done) {
    const bool whole = tile.rows == kSide && tile.cols == kSide && !tile.diagonal;
    if (products && whole && done.moments.count > 0 && --done.rest < 0) {
      done.rest = products->add(tile, done.moments) ? 0 : 16;
      if (done.rest == 0) return;
    }
    matrix.add_moments(tile, unit, done.moments);
  };
  return Tiling(matrix).sum<Progress>(add).moments;
}

}  // namespace likely::spatial
