#include "base/sort.hpp"

#include "base/arrays.hpp"

namespace likely {
namespace {

constexpr Index kFew = 24;
constexpr int kMostBits = 11;
constexpr Index kRun = 1 << 15, kMostPieces = 32;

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

// Runs body(piece, first, end) over equal pieces of the items.
void in_pieces(Index count, Index pieces, auto body) {
  if (pieces == 1) return body(0, 0, count);
  parallel_for(pieces, [&](Index k) { body(k, k * count / pieces, (k + 1) * count / pieces); });
}

// Deals the items into `other` by the leading bits of their range, then sorts each crowded bucket.
// `result` is `items` or `other`.
template <class Item>
void deal(Item* items, Item* other, Item* result, Index count) {
  if (count <= kFew) return insertion_sort(items, result, count);
  if (count > 1024) check_interrupt();
  const Index pieces = std::clamp<Index>(count / kRun, 1, kMostPieces);
  std::uint64_t lows[kMostPieces], highs[kMostPieces];
  in_pieces(count, pieces, [&](Index piece, Index first, Index end) {
    std::uint64_t low = ~0ull, high = 0;
    for_each_index(end - first, [&, own = items + first](Index i) {
      low = std::min(low, own[i].key), high = std::max(high, own[i].key);
    });
    lows[piece] = low, highs[piece] = high;
  });
  const std::uint64_t low = *std::min_element(lows, lows + pieces);
  const std::uint64_t high = *std::max_element(highs, highs + pieces);
  if (low == high) return for_each_index(count, [&](Index i) { result[i] = items[i]; });

  const int bits = std::min<int>(kMostBits, std::bit_width(static_cast<std::uint64_t>(count)) + 1);
  const int shift = std::max<int>(0, static_cast<int>(std::bit_width(high - low)) - bits);
  const Index buckets = ((high - low) >> shift) + 1;
  const Buffer<Index> places(pieces * buckets);
  const auto each_item = [&](bool clears, auto body) {
    in_pieces(count, pieces, [&](Index piece, Index first, Index end) {
      Index* const own = &places[piece * buckets];
      if (clears) std::fill_n(own, buckets, 0);
      for_each_index(end - first, [=](Index i) {
        body(items[first + i], own[(items[first + i].key - low) >> shift]++);
      });
    });
  };
  each_item(true, [](Item, Index) {});
  Index fullest = 0;
  for (Index b = 0, total = 0; b < buckets; ++b) {
    const Index start = total;
    for (Index k = b; k < pieces * buckets; k += buckets) total += std::exchange(places[k], total);
    fullest = std::max(fullest, total - start);
  }
  each_item(false, [=](Item item, Index place) { other[place] = item; });
  const Index* const ends = &places[(pieces - 1) * buckets];
  if (fullest <= kFew) return insertion_sort(other, result, count);

  const auto finish = [&](Index b) {
    const Index begin = b ? ends[b - 1] : 0;
    deal(other + begin, items + begin, result + begin, ends[b] - begin);
  };
  if (pieces > 1) return parallel_for(buckets, finish);
  for (Index b = 0; b < buckets; ++b) finish(b);
}

template <class Item>
void sort_items(Item* items, Index count) {
  deal(items, long_buffer<Item>(count > kFew ? count : 0).data(), items, count);
}

}  // namespace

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
