#include "spatial/sort.hpp"

#include "spatial/arrays.hpp"

namespace likely::spatial {
namespace {

constexpr Index kFew = 24;
constexpr int kMostBits = 11;
constexpr std::uint64_t kSign = 1ull << 63;

struct Bare {
  std::uint64_t key;
};

// Keys that rise with the value.
std::uint64_t key_of(double value) {
  const auto bits = std::bit_cast<std::uint64_t>(value);
  return bits ^ (-(bits >> 63) | kSign);
}
double value_of(std::uint64_t key) {
  return std::bit_cast<double>(key ^ (((key >> 63) - 1) | kSign));
}

// `to` may be `from`.
template <class Item>
void insertion_sort(const Item* from, Item* to, Index count) {
  for (Index i = 0; i < count; ++i) {
    const Item item = from[i];
    Index place = i;
    for (; place > 0 && item.key < to[place - 1].key; --place) to[place] = to[place - 1];
    to[place] = item;
  }
}

// Deals the items into `other` by the leading bits of their range, then sorts each crowded bucket.
// `result` is `items` or `other`.
template <class Item>
void deal(Item* items, Item* other, Item* result, Index count) {
  if (count <= kFew) return insertion_sort(items, result, count);
  if (count > 1024) check_interrupt();
  std::uint64_t low = ~0ull, high = 0;
  for_each_index(count, [&](Index i) {
    low = std::min(low, items[i].key), high = std::max(high, items[i].key);
  });
  if (low == high) return for_each_index(count, [&](Index i) { result[i] = items[i]; });

  const int bits = std::min<int>(kMostBits, std::bit_width(static_cast<std::uint64_t>(count)) + 1);
  const int shift = std::max<int>(0, static_cast<int>(std::bit_width(high - low)) - bits);
  const Index buckets = ((high - low) >> shift) + 1;
  const Buffer<Index> ends(buckets);
  std::fill_n(ends.data(), buckets, 0);
  for_each_index(count, [&](Index i) { ++ends[(items[i].key - low) >> shift]; });
  Index fullest = 0;
  for (Index b = 0, total = 0; b < buckets; ++b) {
    fullest = std::max(fullest, ends[b]);
    total += std::exchange(ends[b], total);
  }
  for_each_index(count, [&](Index i) { other[ends[(items[i].key - low) >> shift]++] = items[i]; });
  if (fullest <= kFew) return insertion_sort(other, result, count);

  const auto finish = [&](Index b) {
    const Index begin = b ? ends[b - 1] : 0;
    deal(other + begin, items + begin, result + begin, ends[b] - begin);
  };
  if (count > (1 << 16)) return parallel_for(buckets, finish);
  for (Index b = 0; b < buckets; ++b) finish(b);
}

template <class Item>
void sort_items(Item* items, Index count) {
  deal(items, long_buffer<Item>(count > kFew ? count : 0).data(), items, count);
}

template <class Item>
void sort_line(const Points& points, Line& line) {
  constexpr bool with_rows = std::is_same_v<Item, Keyed>;
  const auto items = long_buffer<Item>(line.size);
  const auto read = [&](auto& view) {
    for_each_index(line.size, [&](Index i) {
      items[i].key = key_of(view(i, 0));
      if constexpr (with_rows) items[i].row = i;
    });
  };
  std::visit(read, points);
  sort_items(items.data(), line.size);
  for_each_index(line.size, [&](Index i) {
    line.values[i] = value_of(items[i].key);
    if constexpr (with_rows) line.rows[i] = items[i].row;
  });
}

}  // namespace

void sort_by_key(Keyed* items, Index count) { sort_items(items, count); }

Line::Line(const Points& points, bool keep_rows)
    : size(rows_of(points)),
      values(long_buffer<double>(size)),
      rows(long_buffer<Index>(keep_rows ? size : 0)) {
  keep_rows ? sort_line<Keyed>(points, *this) : sort_line<Bare>(points, *this);
}

std::pair<Line, Line> sorted_lines(const Points& x, const Points& y, bool keep_rows) {
  std::optional<Line> lines[2];
  do_both(std::min(rows_of(x), rows_of(y)),
          [&](Index which) { lines[which].emplace(which ? y : x, keep_rows); });
  return {std::move(*lines[0]), std::move(*lines[1])};
}

}  // namespace likely::spatial
