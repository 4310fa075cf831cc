// One query's walk down the tree, nearest box first.
#pragma once

#include "spatial/collectors.hpp"
#include "spatial/metrics.hpp"

namespace likely::spatial {

// Subtrees up to this size are searched whole by the exhaustive route.
inline constexpr Index kRegion = 2048;

LIKELY_INLINE std::uint64_t not_above(const double* values, Index blocks, double bound) {
  std::uint64_t set = 0;
  for (Index i = 0; i < blocks * kBlock; i += kLanes) {
    set |= std::uint64_t{at_most(load(values + i), splat(bound))} << i;
  }
  return set;
}

// At least k of the chosen values are within this bound, and usually few more. It is the k-th least
// of the minima of `Width` blocks of lanes, and spares the collector most of a first leaf.
template <int Width>
[[gnu::noinline]] double kth_bound(const double* values, Index blocks, std::uint64_t chosen,
                                   Index k) {
  constexpr int packs = Width * kParts;
  Pack minima[packs], bound = splat(kInfinity);
  std::fill_n(minima, packs, bound);
  for (Index b = 0; b < blocks; b += Width) {
    for (int p = 0; p < packs && b + p / kParts < blocks; ++p) {
      const Index at = b * kBlock + p * kLanes;
      minima[p] = lesser(minima[p], select(chosen >> at, load(values + at), bound));
    }
  }
  for (int p = 0; p < packs; ++p) {
    Mask rank{};
#pragma GCC unroll 16
    for (int i = 0; i < Width * kBlock; ++i) rank -= minima[i / kLanes][i % kLanes] <= minima[p];
    bound = lesser(bound, rank >= k ? minima[p] : bound);
  }
  return spread_least(bound)[0];
}

// `Dims` is the dimension where it is known to the compiler, and otherwise 0.
template <class Metric, class Collector, int Dims>
class Descent {
 public:
  Descent(const KDTree& tree, const Metric& metric, const double* query, Collector& collector)
      : tree_(tree),
        metric_(metric),
        query_(query),
        values_(tree.cloud().block(0)),
        dims_(tree.cloud().dims()),
        collector_(collector),
        reach_(metric.reach(collector.limit())) {}

  // Searches below the node. Work is counted in blocks read. Once it passes `budget`, `policy`
  // gives a new budget, and if that is spent too the search gives up and returns false.
  template <class Policy>
  [[gnu::flatten, gnu::noinline]] bool search(const Node& root, Index budget, Policy* policy) {
    struct Frame {
      Pack to_boxes[kParts];
      const Node* node;
      unsigned open;
    } stack[kDeepest];
    Frame* top = stack;
    const auto enter = [&](const Node& node) {
      top->node = &node;
      top->open = (1u << node.children) - 1;
      box_distances(node, top->to_boxes);
    };
    enter(root);
    for (Index work = 0;;) {
      const unsigned open = top->open & within(top->to_boxes, splat(reach_));
      if (open == 0) {
        if (top == stack) return true;
        --top;
        continue;
      }
      const int c = nearest(top->to_boxes, open);
      top->open = open & ~(1u << c);
      const Node& node = *top->node;
      if (node.child[c]) {
        ++top;
        enter(*node.child[c]);
        work += 3;
      } else {
        if (work > budget && work > (budget = policy->next_budget(work, *this, root))) return false;
        work += 1 + scan_leaf(node.edge[c], node.edge[c + 1]);
      }
    }
  }

  // The reduced distances to the boxes of the children.
  [[gnu::flatten]] void box_distances(const Node& node, Pack* to_boxes) const {
    const auto difference = [&](Index j, int lane) {
      const double* box = node.boxes() + 2 * j * kBlock + lane;
      const Pack x = splat(query_[j * kBlock]);
      return x - lesser(greater(x, load(box)), load(box + kBlock));
    };
    Pack totals[kParts];
    metric_.reduce_block(dims(), difference, totals);
    for (int p = 0; p < kParts; ++p) to_boxes[p] = totals[p];
  }

  // The points in regions that are still within reach.
  [[gnu::noinline]] Index points_in_reach(const Node& node) const {
    Pack to_boxes[kParts];
    box_distances(node, to_boxes);
    Index total = 0;
    const unsigned open = within(to_boxes, splat(reach_));
    for (unsigned c = 0; c < node.children; ++c) {
      if (!(open >> c & 1)) continue;
      const Index size = node.edge[c + 1] - node.edge[c];
      total += size <= kRegion ? size : node.child[c] ? points_in_reach(*node.child[c]) : 1;
    }
    return total;
  }

  // Returns the number of blocks read.
  LIKELY_INLINE Index scan_leaf(Index begin, Index end) {
    if (end - begin > tree_.leaf_size()) return scan_copies(begin, end);
    for (Index from = begin; from < end;) {
      const Index first = from >> 3, to = std::min(end, first * kBlock + 64);
      const Index count = to - first * kBlock;
      scan(first, (count + 7) >> 3, bits_between(from & 7, count));
      from = to;
    }
    return (end - begin + kBlock) >> 3;
  }

  // Offers the chosen points of up to eight blocks to the collector.
  LIKELY_INLINE void scan(Index first, Index blocks, std::uint64_t chosen) {
    const double* base = values_ + first * stride();
    alignas(64) double reduced[64];
    std::uint64_t near = 0;
    Pack least = splat(kInfinity);
    for (Index b = 0; b < blocks; ++b) {
      Pack packs[kParts];
      reduce(base + b * stride(), packs);
      for (int p = 0; p < kParts; ++p) {
        store(reduced + b * kBlock + p * kLanes, packs[p]);
        least = lesser(least, packs[p]);
      }
      near |= std::uint64_t{within(packs, splat(reach_))} << b * kBlock;
    }
    if ((near &= chosen) == 0) return;
    if (const Index k = collector_.wanted(); k == 1) {
      const double best = metric_.widen(spread_least(least)[0]);
      near &= not_above(reduced, blocks, best);
      reach_ = std::min(reach_, best);
    } else if (k <= 14 && std::popcount(near) > k + 6) {
      const double bound =
          k <= 6 ? kth_bound<1>(reduced, blocks, near, k) : kth_bound<2>(reduced, blocks, near, k);
      near &= not_above(reduced, blocks, metric_.widen(bound));
    }
    collector_.take([&](double& distance, double& row) {
      if (near == 0) return false;
      const int i = std::countr_zero(near);
      near &= near - 1;
      distance = metric_.finish(reduced[i]);
      row = base[(i >> 3) * stride() + dims() * kBlock + (i & 7)];
      return true;
    });
    reach_ = std::min(reach_, metric_.reach(collector_.limit()));
  }

  // Of many copies of one point, only the first few rows can matter.
  [[gnu::noinline]] Index scan_copies(Index begin, Index end) {
    const Cloud& cloud = tree_.cloud();
    Pack packs[kParts];
    reduce(cloud.block(begin / kBlock), packs);
    const double copies = metric_.finish(packs[begin % kBlock / kLanes][begin % kLanes]);
    end = std::min(end, begin + collector_.wanted());
    collector_.take([&](double& distance, double& row) {
      if (begin == end) return false;
      distance = copies, row = cloud.at(begin++, dims());
      return true;
    });
    reach_ = std::min(reach_, metric_.reach(collector_.limit()));
    return 1;
  }

 private:
  // A node is at least one split. On a path, at most 31 go by Morton keys and 128 are lopsided.
  // Each of the others keeps at most 7/8 of the points.
  static constexpr int kDeepest = 330;

  LIKELY_INLINE Index dims() const { return Dims ? Dims : dims_; }
  LIKELY_INLINE Index stride() const { return (dims() + 1) * kBlock; }

  LIKELY_INLINE void reduce(const double* block, Pack* totals) const {
    const auto difference = [&](Index j, int lane) {
      return load(block + j * kBlock + lane) - query_[j * kBlock];
    };
    metric_.reduce_block(dims(), difference, totals);
  }

  LIKELY_INLINE static unsigned within(const Pack* to_boxes, Pack reach) {
    unsigned set = 0;
    for (int part = 0; part < kParts; ++part)
      set |= at_most(to_boxes[part], reach) << part * kLanes;
    return set;
  }

  LIKELY_INLINE static int nearest(const Pack* to_boxes, unsigned open) {
    const unsigned around = open & within(to_boxes, Pack{});
    if (around) return std::countr_zero(around);
    Pack least = splat(kInfinity);
    for (int part = 0; part < kParts; ++part) {
      least = lesser(least, select(open >> part * kLanes, to_boxes[part], splat(kInfinity)));
    }
    return std::countr_zero(open & within(to_boxes, spread_least(least)));
  }

  const KDTree& tree_;
  const Metric metric_;
  const double *query_, *values_;
  Index dims_;
  Collector& collector_;
  double reach_;
};

}  // namespace likely::spatial
