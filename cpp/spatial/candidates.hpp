// Points that may be among a query's k nearest, known only by bounds on their distances. Most are
// overtaken before the search ends, and so never cost an exact distance.
#pragma once

#include <algorithm>
#include <vector>

#include "base/types.hpp"

namespace likely::spatial {

class Candidates {
 public:
  struct Entry {
    Index point;
    double least;
  };

  explicit Candidates(Index k) : k_(k) {}

  // At least k points are known to lie within it.
  double limit() const { return std::ssize(highs_) < k_ ? kInfinity : highs_.front(); }
  // Where many points tie, bounds cannot tell them apart, and it takes no more.
  bool full() const { return full_; }

  void add(Index point, double least, double most) {
    entries_.push_back({point, least});
    if (most < limit()) {
      if (std::ssize(highs_) == k_) std::ranges::pop_heap(highs_), highs_.pop_back();
      highs_.push_back(most), std::ranges::push_heap(highs_);
    }
    if (std::ssize(entries_) == 4 * k_ + 64) full_ = std::ssize(within(limit())) > 2 * k_ + 32;
  }

  const std::vector<Entry>& within(double distance) {
    std::erase_if(entries_, [&](const Entry& entry) { return entry.least > distance; });
    return entries_;
  }

 private:
  Index k_;
  bool full_ = false;
  std::vector<Entry> entries_;
  // A heap of the k least upper bounds.
  std::vector<double> highs_;
};

}  // namespace likely::spatial
