#include "base/sort.hpp"

#include "base/arrays.hpp"

namespace likely {
namespace {

constexpr Index kFew = 24;
constexpr int kMostBits = 11;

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

}  // namespace

void sort_by_key(Key* items, Index count) { sort_items(items, count); }
void sort_by_key(Keyed* items, Index count) { sort_items(items, count); }

}  // namespace likely
