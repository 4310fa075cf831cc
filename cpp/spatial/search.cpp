// Runs a batch of queries. Each starts down the tree, and leaves it for the exhaustive search once
// the tree costs more than it saves.
#include "spatial/byte_screen.hpp"
#include "spatial/exhaustive.hpp"

namespace likely::spatial {
namespace {

template <class Metric, class Collector, int Dims>
void search_piece(const Batch& batch, const Metric& metric, Index begin, Index end, int worker) {
  Collector collector;
  VisitBudget policy(batch, end - begin);
  std::vector<Deferred> deferred;
  const Node& root = batch.tree.root();
  for (Index q = begin, reported = 0; q < end; ++q) {
    collector.reset(batch.wanted(), batch.radius(q));
    Descent<Metric, Collector, Dims> walk(batch.tree, metric, batch.queries.point(q), collector);
    const Index budget = policy.first_budget();
    const bool finished = budget >= 0 && walk.search(root, budget, &policy);
    policy.record(finished);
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

// Measures each shortlist exactly. A query that it does not settle goes to the exhaustive search.
template <class Collector>
void screen_piece(const Batch& batch, const ByteScreen& screen, Index begin, Index end,
                  int worker) {
  const Euclidean metric;
  const Index k = batch.request.k;
  const auto shortlists = screen.run(batch.queries, begin, end, k);
  std::vector<Collector> collectors(end - begin);
  for (Collector& collector : collectors) collector.reset(k, kInfinity);
  for (const auto& group : shortlists.pairs) {
    if (!group.empty()) check_interrupt();
    for (const auto [point, i] : group) {
      Descent<Euclidean, Collector, 0>(batch.tree, metric, batch.queries.point(begin + i),
                                       collectors[i])
          .scan(point / kBlock, 1, 1u << point % kBlock);
    }
  }
  std::vector<Deferred> deferred;
  for (Index i = 0; i < end - begin; ++i) {
    const Found found = collectors[i].finish();
    if (found.count == k && found.distance[k - 1] <= shortlists.complete_within[i]) {
      batch.sink(batch.queries.row(begin + i), found, worker);
    } else {
      deferred.push_back({begin + i, collectors[i].limit()});
    }
  }
  if (!deferred.empty()) Exhaustive<Euclidean, Collector>(batch, metric, deferred).run(worker);
}

// A few queries show whether boxes rule out so little, and bytes so much, that bytes are quicker.
std::optional<ByteScreen> byte_screen_for(const KDTree& tree, const Cloud& queries,
                                          const Request& request) {
  const Cloud& points = tree.cloud();
  if (request.route == Route::tree || request.radii || tree.p() != 2 || points.extreme() ||
      queries.extreme() || !ByteScreen::suits(points, queries.size(), request.k)) {
    return std::nullopt;
  }
  constexpr Index count = 6;
  std::vector<double> sample;
  for (Index i = 0; i < count; ++i) {
    for (Index j = 0; j < points.dims(); ++j)
      sample.push_back(queries.at(queries.size() * i / count, j));
  }
  const MatrixView<double> view{sample.data(), count, points.dims(), points.dims(), 1};
  const Cloud probes(view);
  double limits[count];
  Index in_reach = 0;
  // More neighbours than one, since the first may be the query itself.
  tree.search(Cloud(view), {.k = std::max<Index>(request.k, 2)},
              [&](Index i, const Found& found, int) {
                ShortList collector;
                collector.reset(1, limits[i] = found.distance[found.count - 1]);
                in_reach += Descent<Euclidean, ShortList, 0>(tree, {}, probes.point(i), collector)
                                .points_in_reach(tree.root());
              });
  if (in_reach < 0.7 * count * points.size()) return std::nullopt;
  std::ranges::sort(limits);
  auto grid = ByteScreen::grid_for(points, limits[1]);
  if (!grid) return std::nullopt;
  return ByteScreen(points, std::move(*grid));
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
  const std::optional<ByteScreen> screen = byte_screen_for(*this, queries, request);
  // Queries that follow each other in space find their part of the tree in the cache.
  std::optional<KDTree> arranged;
  if (!screen && count > 512 && cloud_.size() * dims > (1 << 13))
    arranged.emplace(std::move(queries), p_, 256);
  const Batch batch{*this, arranged ? arranged->cloud() : queries, request, sink};

  // The answers are exact however the queries are cut, so pieces may follow the number of threads.
  const bool light = count * std::min(cloud_.size(), 32 * dims * dims + batch.wanted()) < (1 << 13);
  const Index workers = light ? 1 : request.workers;
  const Index longest = std::clamp<Index>((1 << 17) / dims, 240, 1440);
  const Index length = ceil_div(count, round_up(ceil_div(count, longest), workers));
  with_metric(p_, cloud_, batch.queries, [&]<class Metric>(const Metric& metric) {
    const auto run = [&](Index begin, Index end, int worker) {
      if (!screen) return piece_search<Metric>(batch)(batch, metric, begin, end, worker);
      const bool few = request.k <= ShortList::kLongest;
      (few ? screen_piece<ShortList> : screen_piece<LongList>)(batch, *screen, begin, end, worker);
    };
    if (length == count) return run(0, count, 0);
    const Index pieces = ceil_div(count, length);
    parallel_for(pieces, std::min(pieces, workers), [&](Index piece, int worker) {
      run(piece * length, std::min(count, (piece + 1) * length), worker);
    });
  });
}

}  // namespace likely::spatial
