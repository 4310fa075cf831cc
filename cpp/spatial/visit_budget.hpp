// A batch of queries, and the rule for how long each may stay in the tree.
#pragma once

#include "base/parallel.hpp"
#include "spatial/screen.hpp"

namespace likely::spatial {

// From this many queries, preparing points for the screen costs less than other ways.
inline constexpr Index kMinBatch = 8;

inline bool has_narrow_copy(const KDTree& tree) { return tree.sketch() || !tree.codes().empty(); }

struct Batch {
  const KDTree& tree;
  const Cloud& queries;
  const Request& request;
  const Sink& sink;

  Index wanted() const { return request.radii ? tree.cloud().size() + 1 : request.k; }
  double radius(Index q) const { return request.radii ? request.radii[queries.row(q)] : kInfinity; }
};

// Decides how long a query may stay in the tree: for as long as the exhaustive search would take,
// so that a wrong guess costs a factor of two at most, and only briefly while the tree keeps
// losing.
class VisitBudget {
 public:
  VisitBudget(const Batch& batch, Index queries)
      : route_(batch.request.route),
        dims_(batch.queries.dims()),
        // Enough to find k near points, whose distance then prunes the exhaustive search.
        seed_(route_ == Route::exhaustive
                  ? 0
                  : (lone(batch, queries) || dims_ >= 32 ? 8 : 20) + batch.request.k / 2),
        // A lone query has no others to learn from, so it leaves a tree that has ruled little out.
        most_in_reach_(batch.tree.cloud().size() * (lone(batch, queries) ? 0.75 : 1)),
        usual_(seed_) {
    // The queries share the cost of preparing the points.
    const Index sharing = has_narrow_copy(batch.tree) ? std::max(queries, kMinBatch) : queries;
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
    if (points > most_in_reach_) return 0;
    return usual_ = 2 * seed_ + static_cast<Index>(points * blocks_a_point_);
  }

  void record(bool finished) {
    trust_ = finished ? std::min(trust_ + 1, 8) : std::max(trust_ - 2, 0);
  }

 private:
  static bool lone(const Batch& batch, Index queries) {
    return has_narrow_copy(batch.tree) && queries < 4 * kMinBatch;
  }

  Route route_;
  Index dims_, seed_, most_in_reach_, usual_;
  double blocks_a_point_;
  int trust_ = 3, skipped_ = 0;
  bool asked_ = false, all_in_reach_ = false;
};

}  // namespace likely::spatial
