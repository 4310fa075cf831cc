#include "base/sort.hpp"

#include <numeric>

namespace likely {
namespace {

constexpr Index kFew = 24;
constexpr int kMostBits = 11;
constexpr Index kRun = 1 << 15;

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

struct Extent {
  std::uint64_t low = ~0ull, high = 0;

  void operator+=(const Extent& other) {
    low = std::min(low, other.low), high = std::max(high, other.high);
  }
};

Extent extent_of(const auto* items, Index count) {
  const Index pieces = ceil_div(count, kRun);
  return ordered_sum(pieces, workers_for(pieces), [=](Index piece, int) {
    Extent own;
    for (Index i = piece * kRun, end = std::min(count, i + kRun); i < end; ++i)
      own += {items[i].key, items[i].key};
    return own;
  });
}

// Deals the items into `other` by the leading bits of their range, then sorts each crowded bucket.
// `result` is `items` or `other`.
template <class Item>
void deal(Item* items, Item* other, Item* result, Index count) {
  if (count <= kFew) return insertion_sort(items, result, count);
  if (count > 1024) check_interrupt();
  const Extent extent = extent_of(items, count);
  const std::uint64_t low = extent.low, high = extent.high;
  if (low == high) return for_each_index(count, [&](Index i) { result[i] = items[i]; });

  const int bits = std::min<int>(kMostBits, std::bit_width(static_cast<std::uint64_t>(count)) + 1);
  const int shift = std::max<int>(0, static_cast<int>(std::bit_width(high - low)) - bits);
  const Index buckets = ((high - low) >> shift) + 1;
  const std::vector<Index> starts = sort_by_level<Index>(
      count, buckets, [=](Index i) { return static_cast<Index>((items[i].key - low) >> shift); },
      [=](Index i, Index place) { other[place] = items[i]; });
  Index fullest = 0;
  for (Index b = 0; b < buckets; ++b) fullest = std::max(fullest, starts[b + 1] - starts[b]);
  if (fullest <= kFew) return insertion_sort(other, result, count);

  const auto finish = [&](Index b) {
    const Index begin = starts[b];
    deal(other + begin, items + begin, result + begin, starts[b + 1] - begin);
  };
  if (count >= 2 * kRun) return parallel_for(buckets, finish);
  for (Index b = 0; b < buckets; ++b) finish(b);
}

template <class Item>
void sort_items(Item* items, Index count) {
  deal(items, long_buffer<Item>(count > kFew ? count : 0).data(), items, count);
}

std::vector<Index> rank_keys(Index count, auto key, auto differ, Index* places) {
  const auto held = long_buffer<Keyed>(count);
  Keyed* const items = held.data();
  parallel_indices(count, kRun, [=](Index i) { items[i] = {key(i), i}; });
  sort_items(items, count);
  // The places that start before each piece.
  std::vector<Index> before(ceil_div(count, kRun) + 1);
  const auto each_item = [&](Index piece, auto body) {
    Index place = before[piece] - 1;
    for (Index i = piece * kRun, end = std::min(count, i + kRun); i < end; ++i) {
      const bool starts = i == 0 || differ(items[i - 1].key, items[i].key);
      body(items[i].row, place += starts, starts);
    }
    return place + 1;
  };
  std::vector<Index> counts(before.size() - 1);
  parallel_for(std::ssize(counts),
               [&](Index piece) { counts[piece] = each_item(piece, [](auto...) {}); });
  std::partial_sum(counts.begin(), counts.end(), before.begin() + 1);
  std::vector<Index> firsts(before.back());
  parallel_for(std::ssize(counts), [&](Index piece) {
    each_item(piece, [&](Index row, Index place, bool starts) {
      places[row] = place;
      if (starts) firsts[place] = row;
    });
  });
  return firsts;
}

}  // namespace

std::vector<Index> rank(const double* values, Index count, double tolerance, Index* places) {
  const auto key = [=](Index i) { return std::isnan(values[i]) ? ~0ull : key_of(values[i]); };
  const auto differ = [=](std::uint64_t low, std::uint64_t high) {
    return low != high && !(value_of(high) - value_of(low) < tolerance * std::abs(value_of(low)));
  };
  return rank_keys(count, key, differ, places);
}

std::vector<Index> rank(const std::int64_t* values, Index count, Index* places) {
  const auto key = [=](Index i) { return static_cast<std::uint64_t>(values[i]) ^ 1ull << 63; };
  return rank_keys(count, key, std::not_equal_to(), places);
}

void sort_by_key(Key* items, Index count) { sort_items(items, count); }
void sort_by_key(Keyed* items, Index count) { sort_items(items, count); }

void sorted_copy(const double* values, Index count, double* out) {
  // The output is the sort's scratch first, since fresh memory costs as much as a pass does.
  const auto keys = long_buffer<Key>(count);
  parallel_indices(count, kRun, [=, to = keys.data()](Index i) { to[i] = {key_of(values[i])}; });
  deal(keys.data(), new (out) Key[count], keys.data(), count);
  parallel_indices(count, kRun, [from = keys.data(), to = new (out) double[count]](Index i) {
    to[i] = value_of(from[i].key);
  });
}

}  // namespace likely
