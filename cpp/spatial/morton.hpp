// Orders points along a Morton (Z-order) curve. Each bit of a key is a midpoint split, so one radix
// sort on all threads does the work of many levels of partitioning.
#pragma once

#include "spatial/cloud.hpp"

namespace likely::spatial {

class MortonOrder {
 public:
  // Whether sorting these points is quicker than partitioning, and gives as good a tree.
  static bool suits(const Points& points);

  // Stops sorting a cell once it holds at most `smallest` points.
  MortonOrder(const Points& points, Index smallest);

  const Index* rows() const { return rows_.data(); }

  // These take the places of a cell, or of a part that `middle` gave, of more than `smallest`.
  bool can_split(Index begin, Index end) const { return differing(begin, end) != 0; }
  Index middle(Index begin, Index end) const;
  // Bisection waits on each read, so it pays to bring a run into the cache first.
  void fetch(Index begin, Index end) const {
    for (Index i = begin; i < end; i += 8) __builtin_prefetch(&items_[i], 0, 2);
  }

 private:
  std::uint32_t differing(Index begin, Index end) const {
    return (items_[begin] ^ items_[end - 1]) >> 32;
  }

  // An item is a key above a row number.
  Buffer<Index> items_, rows_;
};

}  // namespace likely::spatial
