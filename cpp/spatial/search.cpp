// Runs a batch of queries. Each starts down the tree, and those for which the tree costs more than
// it saves finish together in a blocked exhaustive search of the regions still within their reach.
#include "base/parallel.hpp"
#include "spatial/descent.hpp"
#include "spatial/screen.hpp"

namespace likely::spatial {
namespace {

// From this many queries, preparing points for the screen costs less than other ways.
constexpr Index kCrowd = 8;

bool holds_regions(const Node& node, int c) {
  return node.child[c] && node.edge[c + 1] - node.edge[c] > kRegion;
}
bool holds_copies(const KDTree& tree, const Node& node, int c) {
  return !node.child[c] && node.edge[c + 1] - node.edge[c] > tree.leaf_size();
}
bool has_narrow_copy(const KDTree& tree) { return tree.sketch() || !tree.codes().empty(); }

struct Batch {
  const KDTree& tree;
  const Cloud& queries;
  const Request& request;
  const Sink& sink;

  Index wanted() const { return request.radii ? tree.cloud().size() + 1 : request.k; }
  double radius(Index q) const { return request.radii ? request.radii[queries.row(q)] : kInfinity; }
};

// A query that left the tree, with a distance that its neighbours are known to lie within.
struct Deferred {
  Index query;
  double limit;
};

// Decides how long a query may stay in the tree: for as long as the exhaustive search would take,
// so that a wrong guess costs a factor of two at most, and only briefly while the tree keeps
// losing.
class Patience {
 public:
  Patience(const Batch& batch, Index queries)
      : route_(batch.request.route),
        dims_(batch.queries.dims()),
        // Enough to find k near points, whose distance then prunes the exhaustive search.
        seed_(route_ == Route::exhaustive
                  ? 0
                  : (lone(batch, queries) || dims_ >= 32 ? 8 : 32) + batch.request.k / 2),
        // A lone query has no others to learn from, so it leaves a tree that has ruled little out.
        hopeless_(batch.tree.cloud().size() * (lone(batch, queries) ? 0.75 : 1)),
        usual_(seed_) {
    // The queries share the cost of preparing the points.
    const Index sharing = has_narrow_copy(batch.tree) ? std::max(queries, kCrowd) : queries;
    blocks_a_point_ = (1 / Screen::speedup(batch.tree.p(), dims_) + 1.5 / sharing) / kBlock;
    if (route_ == Route::automatic && (dims_ < 5 || sharing < 3)) route_ = Route::tree;
  }

  // Below 0 if the query should not enter the tree at all: where a first limit rules out no
  // region, wide points cost more to read for it than it saves.
  Index first_budget() {
    asked_ = false;
    if (trust_ <= 0 && ++skipped_ % 64 == 0) trust_ = 1;
    return trust_ > 0 ? usual_ : dims_ >= 48 && all_in_reach_ ? -1 : seed_;
  }

  template <class Walk>
  [[gnu::noinline]] Index next_budget(Index work, const Walk& walk, const Node& root) {
    check_interrupt();
    if (route_ == Route::tree) return usual_ = work + (1 << 20) / dims_;
    if (route_ == Route::exhaustive || trust_ <= 0 || std::exchange(asked_, true)) return 0;
    const Index points = walk.points_in_reach(root);
    all_in_reach_ = points > 0.9 * root.edge[root.children];
    if (points > hopeless_) return 0;
    return usual_ = 2 * seed_ + static_cast<Index>(points * blocks_a_point_);
  }

  void record(bool finished) {
    trust_ = finished ? std::min(trust_ + 1, 8) : std::max(trust_ - 2, 0);
  }

 private:
  static bool lone(const Batch& batch, Index queries) {
    return has_narrow_copy(batch.tree) && queries < 4 * kCrowd;
  }

  Route route_;
  Index dims_, seed_, hopeless_, usual_;
  double blocks_a_point_;
  int trust_ = 3, skipped_ = 0;
  bool asked_ = false, all_in_reach_ = false;
};

template <class Metric, class Collector>
class Exhaustive {
 public:
  Exhaustive(const Batch& batch, const Metric& metric, const std::vector<Deferred>& deferred)
      : batch_(batch), metric_(metric), deferred_(deferred), collectors_(deferred.size()) {
    // Narrow points cost no more to measure than to keep in suspense.
    if (std::is_same_v<Metric, Euclidean> && !batch.tree.codes().empty() && !batch.request.radii &&
        batch.queries.dims() >= 160 && batch.request.k <= 256) {
      suspects_.assign(deferred.size(), Suspects(batch.request.k));
    }
  }

  void run(int worker) {
    std::vector<Screen::Query> all;
    for (Index i = 0; i < std::ssize(deferred_); ++i) {
      collectors_[i].reset(batch_.wanted(), deferred_[i].limit);
      all.push_back({i, batch_.queries.point(deferred_[i].query), 0,
                     suspects_.empty() ? nullptr : &suspects_[i]});
    }
    visit(batch_.tree.root(), all);
    verify_suspects();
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
    return collectors_[i].limit();
  }

  double limit_of(Index i) const {
    return std::min(collectors_[i].limit(), suspects_.empty() ? kInfinity : suspects_[i].limit());
  }

  // In the order of the points, so that each is read from memory once.
  void verify_suspects() {
    std::vector<std::pair<Index, Index>> pairs;
    for (Index i = 0; i < std::ssize(suspects_); ++i) {
      for (const auto& entry : suspects_[i].within(limit_of(i))) pairs.emplace_back(entry.point, i);
    }
    std::ranges::sort(pairs);
    for (Index done = 0; const auto& [point, i] : pairs) {
      if (++done % 256 == 0) check_interrupt();
      verify(i, point / kBlock, 1u << point % kBlock);
    }
  }

  void visit(const Node& node, const std::vector<Screen::Query>& queries) {
    const Buffer<double> gaps(std::ssize(queries) * kBlock);
    double remoteness[kBlock] = {};
    for (Index q = 0; q < std::ssize(queries); ++q) {
      Pack packs[kParts];
      descent(queries[q].id).box_gaps(node, packs);
      std::memcpy(&gaps[q * kBlock], packs, sizeof packs);
      for (int c = 0; c < kBlock; ++c) remoteness[c] += gaps[q * kBlock + c];
    }
    std::vector<Screen::Query> near;
    for (unsigned open = (1u << node.children) - 1; open != 0;) {
      // Near children first, because they tighten the limits most.
      int c = std::countr_zero(open);
      for (int other = c + 1; other < kBlock; ++other) {
        if (open >> other & 1 && remoteness[other] < remoteness[c]) c = other;
      }
      open &= ~(1u << c);
      near.clear();
      for (Index q = 0; q < std::ssize(queries); ++q) {
        const double limit = limit_of(queries[q].id);
        if (gaps[q * kBlock + c] > metric_.reach(limit)) continue;
        near.push_back({queries[q].id, queries[q].point, limit, queries[q].suspects});
      }
      if (near.empty()) continue;
      check_interrupt();
      const Index begin = node.edge[c], end = node.edge[c + 1];
      if (holds_regions(node, c)) {
        visit(*node.child[c], near);
      } else if (holds_copies(batch_.tree, node, c)) {
        for (const auto& query : near) descent(query.id).scan_copies(begin, end);
      } else if (batch_.tree.sketch() && std::ssize(near) < kCrowd) {
        for (const auto& query : near) read_sketch(query, begin, end);
      } else if (node.child[c] && std::ssize(near) < kCrowd && batch_.tree.codes().empty() &&
                 batch_.request.route != Route::exhaustive) {
        Patience* endless = nullptr;
        for (const auto& query : near)
          descent(query.id).search(*node.child[c], PTRDIFF_MAX, endless);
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
  std::vector<Suspects> suspects_;
  std::optional<Screen> screen_;
};

template <class Metric, class Collector, int Dims>
void search_piece(const Batch& batch, const Metric& metric, Index begin, Index end, int worker) {
  Collector collector;
  Patience patience(batch, end - begin);
  std::vector<Deferred> deferred;
  const Node& root = batch.tree.root();
  for (Index q = begin, reported = 0; q < end; ++q) {
    collector.reset(batch.wanted(), batch.radius(q));
    Descent<Metric, Collector, Dims> walk(batch.tree, metric, batch.queries.point(q), collector);
    const Index budget = patience.first_budget();
    const bool finished = budget >= 0 && walk.search(root, budget, &patience);
    patience.record(finished);
    if (!finished) {
      deferred.push_back({q, collector.limit()});
      continue;
    }
    const Found found = collector.finish();
    batch.sink(batch.queries.row(q), found, worker);
    if ((reported += found.count + batch.queries.dims()) > (1 << 12)) {
      reported = 0;
      check_interrupt();
    }
  }
  if (!deferred.empty()) Exhaustive<Metric, Collector>(batch, metric, deferred).run(worker);
}

template <class Metric>
auto piece_search(const Batch& batch) {
  if (batch.wanted() > ShortList::kLongest || batch.request.radii) {
    return search_piece<Metric, LongList, 0>;
  }
  if constexpr (std::is_same_v<Metric, Euclidean>) {
    if (batch.queries.dims() == 2) return search_piece<Metric, ShortList, 2>;
    if (batch.queries.dims() == 3) return search_piece<Metric, ShortList, 3>;
    if (batch.queries.dims() == 4) return search_piece<Metric, ShortList, 4>;
  }
  return search_piece<Metric, ShortList, 0>;
}

}  // namespace

void KDTree::add_narrow_copy() {
  if (cloud_.dims() < 10 || cloud_.size() < 512) return;
  if (!Screen::can_code(p_, cloud_.dims())) {
    sketch_.emplace(cloud_, p_);
    return;
  }
  std::vector<std::pair<const Node*, int>> regions;
  const std::function<void(const Node&)> gather = [&](const Node& node) {
    for (unsigned c = 0; c < node.children; ++c) {
      if (holds_regions(node, c)) {
        gather(*node.child[c]);
      } else if (!holds_copies(*this, node, c)) {
        regions.emplace_back(&node, c);
      }
    }
  };
  gather(*root_);
  codes_.resize(regions.size());
  parallel_for(std::ssize(regions), [&](Index i) {
    codes_[i] = Screen(*this).encode(*regions[i].first, regions[i].second);
  });
}

void KDTree::search(Cloud queries, const Request& request, const Sink& sink) const {
  const Index count = queries.size(), dims = cloud_.dims();
  // Queries that follow each other in space find their part of the tree in the cache.
  std::optional<KDTree> arranged;
  if (count > 512 && cloud_.size() * dims > (1 << 13))
    arranged.emplace(std::move(queries), p_, 256);
  const Batch batch{*this, arranged ? arranged->cloud() : queries, request, sink};

  // The answers are exact however the queries are cut, so pieces may follow the number of threads.
  const bool light = count * std::min(cloud_.size(), 32 * dims * dims + batch.wanted()) < (1 << 13);
  const Index workers = light ? 1 : request.workers;
  const Index longest = std::clamp<Index>((1 << 17) / dims, 96, dims < 20 ? 720 : 1440);
  const Index length = ceil_div(count, round_up(ceil_div(count, longest), workers));
  with_metric(p_, cloud_, batch.queries, [&]<class Metric>(const Metric& metric) {
    const auto run = piece_search<Metric>(batch);
    if (length == count) return run(batch, metric, 0, count, 0);
    const Index pieces = ceil_div(count, length);
    parallel_for(pieces, std::min(pieces, workers), [&](Index piece, int worker) {
      run(batch, metric, piece * length, std::min(count, (piece + 1) * length), worker);
    });
  });
}

}  // namespace likely::spatial
