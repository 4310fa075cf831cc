#include "spatial/split.hpp"

#include <algorithm>
#include <array>

#include "base/parallel.hpp"
#include "base/random.hpp"
#include "spatial/lanes.hpp"

namespace likely::spatial {
namespace {

// Midpoints give the fattest boxes and cut outliers off, but can peel one point at a time. Medians
// halve anything but ties. Halving by position always works, and so bounds the depth.
constexpr int kUnbalancedForMedian = 64, kUnbalancedForPosition = 128;

// Points at or below the value go first.
struct Plane {
  Index axis;
  double value;
};

double just_below(double value) { return std::nextafter(value, -kInfinity); }

Plane midpoint(Index dims, const double* low, const double* high) {
  Index axis = 0;
  double widest = 0;
  for (Index j = 0; j < dims; ++j) {
    const double width = high[j] - low[j];
    axis = width > widest ? j : axis;
    widest = std::max(widest, width);
  }
  const double middle = low[axis] / 2 + high[axis] / 2;
  return {axis, middle >= low[axis] && middle < high[axis] ? middle : low[axis]};
}

Plane sample_median(const Cloud& cloud, const Run& run, const double* low, const double* high) {
  constexpr Index size = 15;
  Random random(run.begin, run.end);
  std::array<const double*, size> sample;
  for (auto& point : sample) point = cloud.point(run.begin + random.below(run.size()));
  Index axis = midpoint(cloud.dims(), low, high).axis;
  double widest = 0;
  for (Index j = 0; j < cloud.dims(); ++j) {
    double spread = 0;
    for (Index i = 1; i < size; ++i) {
      spread += std::abs(sample[i][j * kBlock] - sample[i - 1][j * kBlock]);
    }
    if (spread > widest) widest = spread, axis = j;
  }
  std::array<double, size> values;
  for (Index i = 0; i < size; ++i) values[i] = sample[i][axis * kBlock];
  std::ranges::sort(values);
  const double median = values[size / 2];
  // Ties stay together, on the side that has fewer of the others.
  const auto ties = std::ranges::equal_range(values, median);
  const bool ties_last = ties.begin() - values.begin() > values.end() - ties.end();
  const bool below = median == high[axis] || (ties_last && median > low[axis]);
  return {axis, below ? just_below(median) : median};
}

// For each set of lanes, their numbers in order.
constexpr auto kMembers = [] {
  std::array<std::array<std::uint32_t, kBlock>, 256> table{};
  for (unsigned set = 0; set < 256; ++set) {
    for (unsigned lane = 0, count = 0; lane < kBlock; ++lane) {
      if (set >> lane & 1) table[set][count++] = lane;
    }
  }
  return table;
}();

class Partition {
 public:
  Partition(const Cloud& cloud, Plane plane) : cloud_(cloud), plane_(plane) {}

  // Lists misplaced points from both ends and swaps them in batches, with no branch on the data
  // (Edelkamp and Weiss's BlockQuicksort). Returns where the second part begins.
  Index operator()(Index begin, Index end) {
    Misplaced left, right;
    Index low = begin, high = end;
    const Index batch = std::clamp<Index>((1 << 14) / cloud_.stride(), 4, kBatch) * kBlock;
    for (Index turn = 1; low < high; ++turn) {
      const Index chunk = std::min(batch, round_up(ceil_div(high - low, 2), kBlock));
      if (left.empty()) {
        const Index stop = std::min(high, (low & -kBlock) + chunk);
        list(left, std::exchange(low, stop), stop, 0xff);
      }
      if (right.empty() && low < high) {
        const Index start = std::max(low, round_up(high, kBlock) - chunk);
        list(right, start, std::exchange(high, start), 0);
      }
      exchange(left, right);
      if (turn % 1024 == 0) check_interrupt();
    }
    // Misplaced points remain on at most one side. They change places with the points next to the
    // border.
    const auto swap_points = [&](double* a, double* b) {
      for (Index j = 0; j < cloud_.stride(); j += kBlock) std::swap(a[j], b[j]);
    };
    while (!left.empty()) swap_points(left.base + left.offset[--left.last], cloud_.point(--low));
    while (!right.empty()) {
      swap_points(right.base + right.offset[right.first++], cloud_.point(low++));
    }
    return low;
  }

 private:
  static constexpr Index kBatch = 32;

  struct Misplaced {
    double* base;
    Index first = 0, last = 0;
    std::uint32_t offset[(kBatch + 1) * kBlock];

    bool empty() const { return first == last; }
  };

  LIKELY_INLINE void list(Misplaced& misplaced, Index begin, Index end, unsigned flip) const {
    const Index blocks = (end - 1) / kBlock - begin / kBlock + 1, stride = cloud_.stride();
    misplaced.base = cloud_.block(begin / kBlock);
    const double* keys = misplaced.base + plane_.axis * kBlock;
    const Pack value = splat(plane_.value);
    unsigned inside = 0xff & 0xff << (begin & 7);
    Index count = 0;
    for (Index b = 0; b < blocks; ++b, inside = 0xff) {
      if (b == blocks - 1) inside &= 0xff >> (-end & 7);
      unsigned set = 0;
      for (int part = 0; part < kBlock; part += kLanes) {
        const double* key = keys + b * stride + part;
        set |= at_most(inside == 0xff ? load(key) : load_lanes(key, inside >> part), value) << part;
      }
      set = (set ^ flip) & inside;
      PackOf<std::uint32_t, kBlock> offsets;
      std::memcpy(&offsets, &kMembers[set], sizeof offsets);
      offsets += static_cast<std::uint32_t>(b * stride);
      std::memcpy(misplaced.offset + count, &offsets, sizeof offsets);
      count += std::popcount(set);
    }
    misplaced.first = 0, misplaced.last = count;
  }

  // Takes the misplaced points farthest from the border first.
  LIKELY_INLINE void exchange(Misplaced& left, Misplaced& right) const {
    const Index count = std::min(left.last - left.first, right.last - right.first);
    right.last -= count;
    const std::uint32_t *a = left.offset + left.first, *b = right.offset + right.last;
    left.first += count;
    const auto swap_columns = [&]<int Columns>(Index j) {
      double *x = left.base + j * kBlock, *y = right.base + j * kBlock;
      for (Index i = 0; i < count; ++i) {
        double *from = x + a[i], *to = y + b[i];
        for (int c = 0; c < Columns; ++c) std::swap(from[c * kBlock], to[c * kBlock]);
      }
    };
    if (count == 0) return;
    Index j = 0;
    for (; j + 4 <= cloud_.dims() + 1; j += 4) swap_columns.operator()<4>(j);
    for (; j + 2 <= cloud_.dims() + 1; j += 2) swap_columns.operator()<2>(j);
    if (j <= cloud_.dims()) swap_columns.operator()<1>(j);
  }

  const Cloud& cloud_;
  Plane plane_;
};

}  // namespace

Run split(const Cloud& cloud, Run& run, const double* low, const double* high) {
  Index middle = run.begin + run.size() / 2;
  if (run.unbalanced < kUnbalancedForPosition) {
    const Plane plane = run.unbalanced < kUnbalancedForMedian
                            ? midpoint(cloud.dims(), low, high)
                            : sample_median(cloud, run, low, high);
    middle = Partition(cloud, plane)(run.begin, run.end);
  }
  // A lopsided split of wide points wastes more, and a tree of them is less likely to pay.
  if (8 * std::min(middle - run.begin, run.end - middle) < run.size()) {
    run.unbalanced += cloud.dims() > 32 ? 8 : cloud.dims() > 16 ? 2 : 1;
  }
  return {middle, std::exchange(run.end, middle), run.unbalanced};
}

}  // namespace likely::spatial
