// Finishes together the queries that left the tree, by a blocked search of the regions in reach.
#pragma once

#include "spatial/descent.hpp"
#include "spatial/visit_budget.hpp"

namespace likely::spatial {

inline bool holds_regions(const Node& node, int c) {
  return node.child[c] && node.edge[c + 1] - node.edge[c] > kRegion;
}
inline bool holds_copies(const KDTree& tree, const Node& node, int c) {
  return !node.child[c] && node.edge[c + 1] - node.edge[c] > tree.leaf_size();
}

// A query that left the tree, with a distance that its neighbours are known to lie within.
struct Deferred {
  Index query;
  double limit;
};

template <class Metric, class Collector>
class Exhaustive {
 public:
  Exhaustive(const Batch& batch, const Metric& metric, const std::vector<Deferred>& deferred)
      : batch_(batch), metric_(metric), deferred_(deferred), collectors_(deferred.size()) {
    // Narrow points cost no more to measure than to keep as candidates.
    if (std::is_same_v<Metric, Euclidean> && !batch.tree.codes().empty() && !batch.request.radii &&
        batch.queries.dims() >= 160 && batch.request.k <= 256) {
      candidates_.assign(deferred.size(), Candidates(batch.request.k));
    }
  }

  void run(int worker) {
    std::vector<Screen::Query> all;
    for (Index i = 0; i < std::ssize(deferred_); ++i) {
      collectors_[i].reset(batch_.wanted(), deferred_[i].limit);
      limits_.push_back(deferred_[i].limit);
      all.push_back({i, batch_.queries.point(deferred_[i].query), 0,
                     candidates_.empty() ? nullptr : &candidates_[i]});
    }
    visit(batch_.tree.root(), all);
    verify_candidates();
    for (Index i = 0; i < std::ssize(deferred_); ++i) {
      if (i % 16 == 0) check_interrupt();
      batch_.sink(batch_.queries.row(deferred_[i].query), collectors_[i].finish(), worker);
      if constexpr (std::is_same_v<Collector, LongList>) collectors_[i] = {};
    }
  }

 private:
  Descent<Metric, Collector, 0> descent(Index i) {
    return {batch_.tree, metric_, batch_.queries.point(deferred_[i].query), collectors_[i]};
  }

  [[gnu::flatten]] double verify(Index i, Index block, std::uint64_t points) {
    auto exact = descent(i);
    for (; points != 0; points >>= kBlock, ++block) {
      if (points & 0xff) exact.scan(block, 1, points & 0xff);
    }
    return limits_[i] = collectors_[i].limit();
  }

  double limit_of(Index i) const {
    return std::min(limits_[i], candidates_.empty() ? kInfinity : candidates_[i].limit());
  }

  // In the order of the points, so that each is read from memory once.
  void verify_candidates() {
    std::vector<std::pair<Index, Index>> pairs;
    for (Index i = 0; i < std::ssize(candidates_); ++i) {
      for (const auto& entry : candidates_[i].within(limit_of(i)))
        pairs.emplace_back(entry.point, i);
    }
    std::ranges::sort(pairs);
    for (Index done = 0; const auto& [point, i] : pairs) {
      if (++done % 256 == 0) check_interrupt();
      verify(i, point / kBlock, 1u << point % kBlock);
    }
  }

  void visit(const Node& node, std::span<const Screen::Query> queries) {
    const Buffer<double> to_boxes(std::ssize(queries) * kBlock);
    double remoteness[kBlock] = {};
    for (Index q = 0; q < std::ssize(queries); ++q) {
      Pack packs[kParts];
      descent(queries[q].id).box_distances(node, packs);
      std::memcpy(&to_boxes[q * kBlock], packs, sizeof packs);
      for (int c = 0; c < kBlock; ++c) remoteness[c] += to_boxes[q * kBlock + c];
    }
    const Buffer<Screen::Query> room(std::ssize(queries));
    for (unsigned open = (1u << node.children) - 1; open != 0;) {
      // Near children first, because they tighten the limits most.
      int c = std::countr_zero(open);
      for (int other = c + 1; other < kBlock; ++other) {
        if (open >> other & 1 && remoteness[other] < remoteness[c]) c = other;
      }
      open &= ~(1u << c);
      Index count = 0;
      // Without a branch, which would be as often taken as not.
      for (Index q = 0; q < std::ssize(queries); ++q) {
        Screen::Query& query = room[count] = queries[q];
        query.limit = limit_of(query.id);
        count += !(to_boxes[q * kBlock + c] > metric_.reach(query.limit));
      }
      const std::span<const Screen::Query> near(room.data(), count);
      if (near.empty()) continue;
      check_interrupt();
      const Index begin = node.edge[c], end = node.edge[c + 1];
      if (holds_regions(node, c)) {
        visit(*node.child[c], near);
      } else if (holds_copies(batch_.tree, node, c)) {
        for (const auto& query : near) {
          descent(query.id).scan_copies(begin, end);
          limits_[query.id] = collectors_[query.id].limit();
        }
      } else if (batch_.tree.sketch() && std::ssize(near) < kMinBatch) {
        for (const auto& query : near) read_sketch(query, begin, end);
      } else if (node.child[c] && std::ssize(near) < kMinBatch && batch_.tree.codes().empty() &&
                 batch_.request.route != Route::exhaustive) {
        VisitBudget* endless = nullptr;
        for (const auto& query : near) {
          descent(query.id).search(*node.child[c], PTRDIFF_MAX, endless);
          limits_[query.id] = collectors_[query.id].limit();
        }
      } else {
        if (!screen_) screen_.emplace(batch_.tree);
        screen_->run(node, c, near, [this](auto... hit) { return verify(hit...); });
      }
    }
  }

  void read_sketch(Screen::Query query, Index begin, Index end) {
    constexpr Index size = Sketch::kRun;
    for (Index start = begin & -size; start < end; start += size) {
      const auto points = batch_.tree.sketch()->candidates(start / size, query.point, query.limit) &
                          bits_between(begin - start, end - start);
      if (points != 0) query.limit = verify(query.id, start / kBlock, points);
    }
  }

  const Batch& batch_;
  const Metric& metric_;
  const std::vector<Deferred>& deferred_;
  std::vector<Collector> collectors_;
  std::vector<double> limits_;  // those of the collectors, which lie too far apart for the cache
  std::vector<Candidates> candidates_;
  std::optional<Screen> screen_;
};

}  // namespace likely::spatial
