#include "spatial/queries.hpp"

#include <algorithm>

#include "base/parallel.hpp"

namespace likely::spatial {
namespace {

void write(const Found& found, double* __restrict distances, Index* __restrict rows) {
  for (Index i = 0; i < found.count; ++i) {
    distances[i] = found.distance[i];
    rows[i] = static_cast<Index>(found.row[i]);
  }
}

struct TooMany {};

}  // namespace

void nearest(const KDTree& tree, const Points& queries, Index k, Route route, double* distances,
             Index* rows) {
  tree.search(Cloud(queries), {.k = k, .route = route, .workers = thread_limit()},
              [distances, rows](Index q, const Found& found, int) {
                write(found, distances + q * found.count, rows + q * found.count);
              });
}

std::unique_ptr<Balls> within(const KDTree& tree, const Points& queries, const double* radii,
                              Route route, Index most) {
  Cloud cloud(queries);
  const Index count = cloud.size();
  const int workers = thread_limit();
  auto balls = std::make_unique<Balls>();
  balls->lists.resize(count);
  balls->stores.resize(workers);
  std::atomic<Index> total = 0;
  const auto keep = [&](Index q, const Found& found, int worker) {
    Balls::Store& store = balls->stores[worker];
    if (store.used + found.count >= store.capacity) {
      if ((total += store.used) + found.count > most) throw TooMany{};
      store.capacity = std::max(found.count + 1, std::min<Index>(4 * store.capacity, 1 << 20));
      store.chunks.emplace_back(store.capacity, store.capacity);
      store.used = 0;
    }
    const auto& [distances, rows] = store.chunks.back();
    balls->lists[q] = {&distances[store.used], &rows[store.used], found.count};
    write(found, &distances[store.used], &rows[store.used]);
    store.used += found.count;
  };
  try {
    // Where the answer could be too large, a sample of the queries says so before memory fills.
    if (constexpr Index sample = 256; count > 4 * sample && count > most / tree.cloud().size()) {
      Index order[sample];
      double sample_radii[sample];
      for (Index i = 0; i < sample; ++i) sample_radii[i] = radii[order[i] = i * count / sample];
      std::atomic<Index> seen = 0, wide = 0;
      const Index allowed = 2 * most / count;
      tree.search(Cloud(queries, order, sample), {0, sample_radii, route, workers},
                  [&](Index, const Found& found, int) {
                    seen += found.count, wide += found.count > allowed;
                    if (wide >= 16 && seen > sample * allowed) throw TooMany{};
                  });
    }
    tree.search(std::move(cloud), {0, radii, route, workers}, keep);
  } catch (const TooMany&) {
    return nullptr;
  }
  return balls;
}

}  // namespace likely::spatial
