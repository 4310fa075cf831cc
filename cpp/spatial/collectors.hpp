// What a search keeps. A collector takes candidates in any order, and knows the distance past which
// it has no use for them.
#pragma once

#include <algorithm>
#include <vector>

#include "spatial/kdtree.hpp"
#include "spatial/lanes.hpp"

namespace likely::spatial {

// The k nearest for small k: a sorted list, into which a candidate slides without a branch.
class ShortList {
 public:
  static constexpr Index kLongest = 8 * kLanes;

  void reset(Index k, double limit) {
    k_ = k, packs_ = ceil_div(k, kLanes), limit_ = limit;
    for (Index p = 0; p < packs_; ++p) distance_[p] = row_[p] = splat(kInfinity);
  }

  Index wanted() const { return k_; }
  double limit() const { return limit_; }

  // Takes candidates for as long as next(distance, row) gives them.
  template <class Next>
  LIKELY_INLINE void take(Next next) {
    if (packs_ == 1) {
      take_in_registers<1>(next);
    } else if (packs_ == 2) {
      take_in_registers<2>(next);
    } else if (kLanes < 8 && packs_ == 3) {
      take_in_registers<3>(next);
    } else {
      for (double distance, row; next(distance, row);) {
        if (distance <= last()) insert(distance_, row_, packs_, splat(distance), splat(row));
      }
    }
    limit_ = std::min(limit_, last());
  }

  Found finish() const {
    return {reinterpret_cast<const double*>(distance_), reinterpret_cast<const double*>(row_), k_};
  }

 private:
  double last() const { return reinterpret_cast<const double*>(distance_)[k_ - 1]; }

  template <int Packs, class Next>
  LIKELY_INLINE void take_in_registers(Next next) {
    Pack distances[Packs], rows[Packs];
    for (int p = 0; p < Packs; ++p) distances[p] = distance_[p], rows[p] = row_[p];
    for (double distance, row; next(distance, row);) {
      insert(distances, rows, Packs, splat(distance), splat(row));
    }
    for (int p = 0; p < Packs; ++p) distance_[p] = distances[p], row_[p] = rows[p];
  }

  // Each place keeps its entry, takes the candidate, or takes the entry before it.
  LIKELY_INLINE static void insert(Pack* distances, Pack* rows, Index packs, Pack distance,
                                   Pack row) {
    Pack distance_before = splat(-1), row_before{};
    for (Index p = 0; p < packs; ++p) {
      const Pack d = distances[p], r = rows[p];
      // The shift is slow, so it runs beside the choice between the entry and the candidate.
      const Pack d_before = shift_in(distance_before, d), r_before = shift_in(row_before, r);
      const Pack tied = d == distance ? lesser(r, row) : row, earlier = d < distance ? r : tied;
      const Pack tied_before = d_before == distance ? greater(r_before, earlier) : earlier;
      rows[p] = d_before > distance ? r_before : tied_before;
      distances[p] = greater(d_before, lesser(d, distance));
      distance_before = d, row_before = r;
    }
  }

  Pack distance_[kLongest / kLanes], row_[kLongest / kLanes];
  Index k_, packs_;
  double limit_;
};

// The k nearest for large k, or all within a radius: an unsorted pile, thinned when it is full.
class LongList {
 public:
  void reset(Index k, double limit) {
    k_ = k, full_ = k, limit_ = limit;
    pile_.clear();
  }

  Index wanted() const { return k_; }
  double limit() const { return limit_; }

  template <class Next>
  LIKELY_INLINE void take(Next next) {
    for (double distance, row; next(distance, row);) {
      if (distance <= limit_) pile_.push_back({distance, row});
    }
    if (std::ssize(pile_) >= full_) thin();
  }

  Found finish();

 private:
  struct Entry {
    double distance, row;
    bool operator<(const Entry& other) const {
      return distance < other.distance || (distance == other.distance && row < other.row);
    }
  };

  void thin();
  void sort();

  std::vector<Entry> pile_, spare_;
  std::vector<std::uint32_t> slots_;
  std::vector<double> sorted_;
  Index k_, full_;
  double limit_;
};

[[gnu::noinline]] inline void LongList::thin() {
  sort();
  pile_.resize(k_);
  limit_ = pile_.back().distance;
  full_ = 2 * k_;
}

// Distances spread smoothly, so dealing them into buckets leaves little for comparisons to do.
[[gnu::noinline]] inline void LongList::sort() {
  const Index count = std::ssize(pile_);
  double least = kInfinity, most = 0;
  for (const Entry& entry : pile_) {
    least = std::min(least, entry.distance), most = std::max(most, entry.distance);
  }
  const double scale = 1 / (most - least);
  if (count < 8 || !(scale > 0 && scale < kInfinity)) return std::sort(pile_.begin(), pile_.end());
  const Index buckets = 2 * count;
  const auto bucket = [&](const Entry& entry) {
    const double fraction = (entry.distance - least) * scale;
    return static_cast<Index>(fraction * fraction * static_cast<double>(buckets - 1));
  };
  slots_.assign(buckets + 1, 0);
  std::uint32_t fullest = 0;
  for (const Entry& entry : pile_) fullest = std::max(fullest, ++slots_[bucket(entry) + 1]);
  for (Index b = 1; b < buckets; ++b) slots_[b] += slots_[b - 1];
  spare_.resize(count);
  for (const Entry& entry : pile_) spare_[slots_[bucket(entry)]++] = entry;
  pile_.swap(spare_);
  constexpr std::uint32_t insertion_limit = 24;
  for (Index b = 0, begin = 0; fullest > insertion_limit && b < buckets; begin = slots_[b++]) {
    if (slots_[b] - begin > insertion_limit)
      std::sort(pile_.begin() + begin, pile_.begin() + slots_[b]);
  }
  for (Index i = 1; i < count; ++i) {
    const Entry entry = pile_[i];
    Index place = i;
    for (; place > 0 && entry < pile_[place - 1]; --place) pile_[place] = pile_[place - 1];
    pile_[place] = entry;
  }
}

[[gnu::noinline]] inline Found LongList::finish() {
  sort();
  const Index count = std::min(k_, std::ssize(pile_));
  sorted_.resize(2 * count);
  for (Index i = 0; i < count; ++i) {
    sorted_[i] = pile_[i].distance, sorted_[count + i] = pile_[i].row;
  }
  return {sorted_.data(), sorted_.data() + count, count};
}

}  // namespace likely::spatial
