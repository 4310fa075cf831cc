// Levels of two factors are in one connected set if a chain of rows leads from one to the other.
// A constant may move from the set's effects of one factor to those of the other.
#pragma once

#include <atomic>
#include <cstdint>
#include <vector>

#include "base/simd.hpp"

namespace likely {

struct ConnectedSets {
  Index first, second;  // the factors
  Index count = 0;
  std::vector<std::int32_t> labels = {};  // for the levels of both in turn; -1 if one has no row
};

// Union and find among the second factor's levels, by any number of threads at once. Each level of
// the first keeps one of them. A root is the least level of its set, whatever the order of links.
class Links {
 public:
  Links(Index first_levels, Index second_levels)
      : front_(first_levels), nodes_(first_levels + second_levels) {}

  LIKELY_INLINE void add(std::int32_t first, std::int32_t second) {
    const auto own = static_cast<std::int32_t>(front_ + second);
    const std::int32_t parent = claim(own, own), other = claim(first, own);
    if (other != own && nodes_[other].load(std::memory_order_acquire) != parent) join(own, other);
  }

  void label(ConnectedSets& sets) const {
    sets.labels.assign(nodes_.size(), -1);
    // A parent comes before its children, so its label is there when they need it.
    for (Index k = 0, size = std::ssize(nodes_); k < size; ++k) {
      const Index l = k + front_ < size ? k + front_ : k + front_ - size, parent = nodes_[l];
      if (parent > 0) sets.labels[l] = parent == l ? sets.count++ : sets.labels[parent];
    }
  }

 private:
  // A node's parent, which becomes this one if it had none. No parent is node 0.
  LIKELY_INLINE std::int32_t claim(std::int32_t node, std::int32_t parent) {
    std::int32_t known = nodes_[node].load(std::memory_order_acquire);
    return known == 0 && nodes_[node].compare_exchange_strong(known, parent) ? parent : known;
  }

  std::int32_t find(std::int32_t node) {
    for (std::int32_t parent; (parent = nodes_[node]) != node; node = parent) {
      const std::int32_t above = nodes_[parent];
      if (above != parent) nodes_[node].store(above, std::memory_order_release);
    }
    return node;
  }

  void join(std::int32_t a, std::int32_t b) {
    while ((a = find(a)) != (b = find(b))) {
      std::int32_t later = std::max(a, b);
      if (nodes_[later].compare_exchange_strong(later, std::min(a, b))) return;
    }
  }

  Index front_;
  std::vector<std::atomic<std::int32_t>> nodes_;
};

}  // namespace likely
