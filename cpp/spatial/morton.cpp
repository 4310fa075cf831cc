#include "spatial/morton.hpp"

#include <array>
#include <numeric>

#include "base/arrays.hpp"
#include "base/random.hpp"

namespace likely::spatial {
namespace {

constexpr int kKeyBits = 31, kAxisBits = 16, kDigitBits = 11;
// Up to this many axes, keys go as deep as they can.
constexpr Index kNarrow = 8;
constexpr int kTopShift = 32 + kKeyBits - kDigitBits;

// The grid spans a sample, and points outside it go to its edge. The tree measures its own boxes,
// so a poor grid costs only time.
class Grid {
 public:
  template <class T>
  explicit Grid(const MatrixView<T>& points) {
    std::vector<double> lows(points.cols, kInfinity), widths(points.cols, -kInfinity);
    Random random(0, 0);
    for (Index i = 0; i < std::max<Index>(128, 4096 / points.cols); ++i) {
      const Index row = random.below(points.rows);
      for (Index j = 0; j < points.cols; ++j) {
        const double x = points(row, j);
        lows[j] = std::min(lows[j], x), widths[j] = std::max(widths[j], x);
      }
    }
    for (Index j = 0; j < points.cols; ++j) widths[j] -= lows[j];
    // Among many axes, a fixed order of them serves only the first splits.
    const int bits = points.cols <= kNarrow
                         ? kKeyBits
                         : std::bit_width(static_cast<std::uint64_t>(points.rows / 32));
    for (int bit = kKeyBits - 1; bit >= kKeyBits - bits; --bit) {
      const Index j = std::ranges::max_element(widths) - widths.begin();
      auto axis = std::ranges::find(axes_, j, &Axis::column);
      if (axis == axes_.end())
        axis = axes_.insert(axis, {j, lows[j], (1 << kAxisBits) / widths[j]});
      if (axis->bits == kAxisBits) break;
      const int from = kAxisBits - ++axis->bits;
      for (unsigned byte = 0; byte < 256; ++byte) {
        axis->spread[from / 8][byte] |= (byte >> from % 8 & 1) << bit;
      }
      widths[j] /= 2;
    }
  }

  template <class T>
  void write_items(const MatrixView<T>& points, Index begin, Index end, Index* items) const {
    std::iota(items + begin, items + end, begin);
    for (const Axis& axis : axes_) {
      const double low = axis.low, scale = axis.scale, last = (1 << kAxisBits) - 1;
      std::int32_t cells[kBatch];
      for (Index i = 0; i < end - begin; ++i) {
        // Written so that NaN gives 0.
        const double place = (points(begin + i, axis.column) - low) * scale,
                     above = place > 0 ? place : 0;
        cells[i] = static_cast<std::int32_t>(above < last ? above : last);
      }
      for (Index i = 0; i < end - begin; ++i) {
        items[begin + i] |= Index{axis.spread[0][cells[i] & 255] | axis.spread[1][cells[i] >> 8]}
                            << 32;
      }
    }
  }

  static constexpr Index kBatch = 256;

 private:
  struct Axis {
    Index column;
    double low, scale;
    int bits = 0;
    // The bits of the key that each byte of a cell's number gives.
    std::uint32_t spread[2][256] = {};
  };
  std::vector<Axis> axes_;
};

// From the most significant digit down, starting at the first bit in which keys differ.
void sort_cell(Index* items, Index* spare, Index count, Index smallest) {
  if (count > (1 << 16)) check_interrupt();
  Index differing = 0;
  for (Index i = 0; i < count; ++i) differing |= items[i] ^ items[0];
  const int left = std::bit_width(static_cast<std::uint32_t>(differing >> 32));
  if (left == 0) return;
  const int wanted = std::bit_width(static_cast<std::uint64_t>(4 * count / smallest));
  const int bits = std::min({left, wanted, kDigitBits}), shift = 32 + left - bits;
  const Index digits = Index{1} << bits;
  std::uint32_t next[(1 << kDigitBits) + 1];
  std::fill_n(next, digits + 1, 0);
  for (Index i = 0; i < count; ++i) ++next[((spare[i] = items[i]) >> shift & (digits - 1)) + 1];
  std::partial_sum(next, next + digits, next);
  for (Index i = 0; i < count; ++i) items[next[spare[i] >> shift & (digits - 1)]++] = spare[i];
  for (Index digit = 0, begin = 0; digit < digits; begin = next[digit++]) {
    const Index size = next[digit] - begin;
    if (size > smallest) sort_cell(items + begin, spare + begin, size, smallest);
  }
}

}  // namespace

bool MortonOrder::suits(const Points& points) {
  const Index count = rows_of(points), dims = dims_of(points);
  if (count < (1 << 14) || count > INT32_MAX || dims < 1) return false;
  if (dims <= kNarrow) return true;
  // Wide points that gather in few cells have a structure that only adaptive splits follow.
  std::array<Index, 128> items;
  std::visit(
      [&](auto view) {
        const Grid grid(view);
        view.row_step *= count / std::ssize(items);
        grid.write_items(view, 0, std::ssize(items), items.data());
      },
      points);
  for (Index& item : items) item >>= 32;
  std::ranges::sort(items);
  return 4 * std::ranges::unique(items).size() < items.size();
}

MortonOrder::MortonOrder(const Points& points, Index smallest)
    : items_(long_buffer<Index>(rows_of(points))), rows_(long_buffer<Index>(rows_of(points))) {
  const Index count = rows_of(points),
              length = std::max<Index>((1 << 17) / (dims_of(points) + 1) + 1, ceil_div(count, 256));
  const Index pieces = ceil_div(count, length);
  const Grid grid = std::visit([](auto& view) { return Grid(view); }, points);
  Index *items = items_.data(), *spare = rows_.data();

  using Counts = std::array<std::uint32_t, 1 << kDigitBits>;
  const Buffer<Counts> next(pieces);
  parallel_for(pieces, [&](Index piece) {
    next[piece].fill(0);
    const Index last = std::min(count, (piece + 1) * length);
    for (Index begin = piece * length; begin < last; begin += Grid::kBatch) {
      const Index end = std::min(last, begin + Grid::kBatch);
      std::visit([&](auto& view) { grid.write_items(view, begin, end, spare); }, points);
      for (Index i = begin; i < end; ++i) ++next[piece][spare[i] >> kTopShift];
    }
  });
  Counts starts{};
  for (Index piece = 0; piece < pieces; ++piece) {
    for (Index digit = 0; digit < std::ssize(starts); ++digit) {
      starts[digit] += std::exchange(next[piece][digit], starts[digit]);
    }
  }
  std::vector<Index> edges = {0};
  for (std::uint32_t& start : starts) {
    const Index size = std::exchange(start, edges.back());
    if (size > 0) edges.push_back(start + size);
  }
  parallel_for(pieces, [&](Index piece) {
    Counts places;
    std::ranges::transform(next[piece], starts, places.begin(), std::plus{});
    for (Index i = piece * length, last = std::min(count, i + length); i < last; ++i) {
      items[places[spare[i] >> kTopShift]++] = spare[i];
    }
  });
  parallel_for(std::ssize(edges) - 1, [&](Index cell) {
    const Index begin = edges[cell], end = edges[cell + 1];
    if (end - begin > smallest) sort_cell(items + begin, spare + begin, end - begin, smallest);
    for (Index i = begin; i < end; ++i) spare[i] = items[i] & UINT32_MAX;
  });
}

Index MortonOrder::middle(Index begin, Index end) const {
  const Index bit = Index{std::bit_floor(differing(begin, end))} << 32;
  // A bisection with no branch on the data.
  for (Index size = end - begin; size > 1; size -= size / 2) {
    begin += items_[begin + size / 2] & bit ? 0 : size / 2;
  }
  return begin + 1;
}

}  // namespace likely::spatial
