// Builds the tree. Points in Morton order are split by their keys, and boxes are merged upwards.
// Others are partitioned: large runs level by level across the threads, small ones on one thread.
#include <algorithm>
#include <span>
#include <stdexcept>

#include "base/parallel.hpp"
#include "spatial/kdtree.hpp"
#include "spatial/morton.hpp"
#include "spatial/split.hpp"

namespace likely::spatial {
namespace {

// A run that still needs its node, the place for the node's address, and its box in the parent.
struct Pending {
  Run run;
  const Node** slot;
  const double* box = nullptr;
};

struct Child {
  Node* node;
  int c;

  Run run() const { return {node->edge[c], node->edge[c + 1], 0}; }
  double* box() const { return const_cast<double*>(node->boxes()) + c; }

  // The last child also fills the unused places.
  void set_box(Index j, double low, double high) const {
    const Index places = c + 1u < node->children ? 1 : kBlock - c;
    std::fill_n(box() + 2 * j * kBlock, places, low);
    std::fill_n(box() + (2 * j + 1) * kBlock, places, high);
  }
};

Index leaf_size_for(Index wanted, Index dims) { return wanted > 0 ? wanted : dims <= 5 ? 56 : 128; }

// A node costs the same with few children as with eight, so its leaves may as well be small.
Index smallest_split(Index leaf_size) { return std::max<Index>(1, leaf_size / 2); }

class Builder {
 public:
  Builder(const Cloud& cloud, Index leaf_size, const MortonOrder* order)
      : cloud_(cloud),
        dims_(cloud.dims()),
        leaf_size_(leaf_size),
        order_(order),
        boxes_(2 * kBlock * dims_) {}

  bool has_keys(const Run& run) const {
    return order_ && run.size() > leaf_size_ && order_->can_split(run.begin, run.end);
  }

  // Makes the nodes of the large runs. Lists the children at which it stopped, and those above them
  // from the bottom up.
  const Node* outline(const Run& run, std::vector<Child>& small, std::vector<Child>& large) {
    Node* node = split_by_keys(run);
    for (Child child{node, 0}; child.c < static_cast<int>(node->children); ++child.c) {
      const bool deeper = child.run().size() > cloud_.size() / 24 && has_keys(child.run());
      if (deeper) node->child[child.c] = outline(child.run(), small, large);
      (deeper ? large : small).push_back(child);
    }
    return node;
  }

  // Gives a child its box and its subtree. Runs that keys cannot split are left in `later`.
  void complete(const Child& child, std::vector<Pending>& later) {
    const Run run = child.run();
    if (has_keys(run)) {
      Node* node = split_by_keys(run);
      child.node->child[child.c] = node;
      for (int c = 0; c < static_cast<int>(node->children); ++c) complete({node, c}, later);
      return merge_boxes(child);
    }
    measure(run, 0);
    for (Index j = 0; j < dims_; ++j) child.set_box(j, low(0)[j], high(0)[j]);
    if (run.size() <= leaf_size_) return;
    is_point(0) ? sort_rows(run) : later.push_back({run, &child.node->child[child.c], child.box()});
  }

  void merge_boxes(const Child& child) const {
    const double* lows = child.node->child[child.c]->boxes();
    for (Index j = 0; j < dims_; ++j, lows += 2 * kBlock) {
      child.set_box(j, std::ranges::min(std::span(lows, kBlock)),
                    std::ranges::max(std::span(lows + kBlock, kBlock)));
    }
  }

  // Builds the subtree, but leaves the children of a large run in `later`.
  void build(Pending pending, std::vector<Pending>& later) {
    const bool large = pending.run.size() * (dims_ + 1) > (1 << 16);
    Run runs[kBlock] = {pending.run};
    int order[kBlock] = {0};
    if (!pending.box) measure(pending.run, 0);
    for (Index j = 0; pending.box && j < dims_; ++j) {
      low(0)[j] = pending.box[2 * j * kBlock], high(0)[j] = pending.box[(2 * j + 1) * kBlock];
    }
    const int count = divide(runs, order, large);

    Node* node = allocate(pending.run.size());
    *pending.slot = node;
    node->children = count;
    node->edge[0] = pending.run.begin;
    auto* boxes = const_cast<double*>(node->boxes());
    bool open[kBlock];
    for (int c = 0; c < kBlock; ++c) {
      const int r = order[std::min(c, count - 1)];
      node->child[c] = nullptr;
      node->edge[c + 1] = runs[r].end;
      for (Index j = 0; j < dims_; ++j) {
        boxes[2 * j * kBlock + c] = low(r)[j];
        boxes[(2 * j + 1) * kBlock + c] = high(r)[j];
      }
      open[c] = c < count && runs[r].size() > leaf_size_;
      if (open[c] && is_point(r)) {
        sort_rows(runs[r]);
        open[c] = false;
      }
    }
    for (int c = 0; c < count; ++c) {
      if (!open[c]) continue;
      const Pending child{runs[order[c]], &node->child[c], boxes + c};
      large ? later.push_back(child) : build(child, later);
    }
  }

  std::vector<Buffer<double>> memory;

 private:
  double* low(int r) const { return boxes_.data() + 2 * r * dims_; }
  double* high(int r) const { return low(r) + dims_; }
  bool is_point(int r) const { return std::equal(low(r), high(r), high(r)); }
  void measure(const Run& run, int r) const { cloud_.bounds(run.begin, run.end, low(r), high(r)); }

  Node* split_by_keys(const Run& run) {
    Node* node = allocate(run.size());
    std::uint32_t* edge = node->edge;
    edge[0] = run.begin;
    std::fill_n(edge + 1, kBlock, run.end);
    std::fill_n(node->child, kBlock, nullptr);
    for (node->children = 1; node->children < kBlock; ++node->children) {
      Index chosen = -1, largest = smallest_split(leaf_size_);
      for (Index c = 0; c < node->children; ++c) {
        const Index size = edge[c + 1] - edge[c];
        if (size > largest && order_->can_split(edge[c], edge[c + 1])) chosen = c, largest = size;
      }
      if (chosen < 0) break;
      const Index middle = order_->middle(edge[chosen], edge[chosen + 1]);
      std::copy_backward(edge + chosen + 1, edge + kBlock, edge + kBlock + 1);
      edge[chosen + 1] = middle;
    }
    return node;
  }

  // Splits the largest runs until there are eight. `order` lists them by position.
  int divide(Run* runs, int* order, bool large) {
    const Index smallest = smallest_split(leaf_size_);
    int count = 1;
    while (count < kBlock) {
      Index sizes[kBlock], largest = 0;
      for (int r = 0; r < count; ++r) {
        sizes[r] = runs[r].size() > smallest && !is_point(r) ? runs[r].size() : 0;
        largest = std::max(largest, sizes[r]);
      }
      if (largest == 0) break;
      int chosen[kBlock], splits = 0;
      for (int r = 0; r < count && count + splits < kBlock; ++r) {
        if (3 * sizes[r] > 2 * largest) chosen[splits++] = r;
      }
      const auto cut = [&](Index s) {
        const int r = chosen[s];
        runs[count + s] = split(cloud_, runs[r], low(r), high(r));
      };
      const auto bound = [&](Index s) {
        const int r = s < splits ? chosen[s] : count + s - splits;
        measure(runs[r], r);
      };
      if (large) {
        parallel_for(splits, cut);
        parallel_for(2 * splits, bound);
      } else {
        for (int s = 0; s < splits; ++s) cut(s), bound(s), bound(splits + s);
      }
      count += splits;
    }
    for (int r = 0; r < count; ++r) {
      int rank = 0;
      for (int other = 0; other < count; ++other) rank += runs[other].begin < runs[r].begin;
      order[rank] = r;
    }
    return count;
  }

  void sort_rows(const Run& run) const {
    std::vector<std::uint32_t> rows(run.size());
    for (Index i = 0; i < run.size(); ++i) rows[i] = cloud_.row(run.begin + i);
    // Two passes of a radix sort pay once a run is long.
    if (run.size() < 4096) {
      std::ranges::sort(rows);
    } else {
      const int bits = (std::bit_width(static_cast<std::uint64_t>(cloud_.size())) + 1) / 2;
      std::vector<std::uint32_t> moved(rows.size());
      for (const int shift : {0, bits}) {
        std::vector<std::uint32_t> next((1 << bits) + 1);
        const auto digit = [&](std::uint32_t row) { return row >> shift & ((1 << bits) - 1); };
        for (const auto row : rows) ++next[digit(row) + 1];
        for (std::size_t i = 1; i < next.size(); ++i) next[i] += next[i - 1];
        for (const auto row : rows) moved[next[digit(row)]++] = row;
        rows.swap(moved);
      }
    }
    for (Index i = 0; i < run.size(); ++i) cloud_.point(run.begin + i)[dims_ * kBlock] = rows[i];
  }

  Node* allocate(Index points) {
    const Index size = sizeof(Node) / sizeof(double) + 2 * kBlock * dims_;
    if (spare_ == 0) {
      spare_ = std::min<Index>(ceil_div(1 << 13, size), ceil_div(points, 4 * leaf_size_) + made_);
      next_ = memory.emplace_back(spare_ * size).data();
    }
    --spare_, ++made_;
    return new (std::exchange(next_, next_ + size)) Node;
  }

  const Cloud& cloud_;
  Index dims_, leaf_size_;
  const MortonOrder* order_;
  Buffer<double> boxes_;
  double* next_ = nullptr;
  Index spare_ = 0, made_ = 0;
};

}  // namespace

KDTree KDTree::of(const Points& points, double p, Index leaf_size) {
  const Index count = rows_of(points), dims = dims_of(points);
  if (!MortonOrder::suits(points)) return KDTree(Cloud(points), p, leaf_size);
  const MortonOrder order(points, smallest_split(leaf_size_for(leaf_size, dims)));
  return KDTree(Cloud(points, order.rows(), count, true), p, leaf_size, &order);
}

KDTree::KDTree(Cloud points, double p, Index leaf_size, const MortonOrder* order)
    : cloud_(std::move(points)), p_(p), leaf_size_(leaf_size_for(leaf_size, cloud_.dims())) {
  if (cloud_.size() > INT32_MAX) throw std::domain_error("there are too many points");
  const Run all{0, cloud_.size(), 0};
  std::vector<Pending> level;
  std::vector<Child> small, large;
  Builder top(cloud_, leaf_size_, order);
  if (top.has_keys(all)) {
    root_ = top.outline(all, small, large);
  } else {
    top.build({all, &root_}, level);
  }
  node_memory_ = std::move(top.memory);
  if (level.empty() && small.empty()) return;

  const int workers = thread_limit();
  std::vector<Builder> builders;
  for (int w = 0; w < workers; ++w) builders.emplace_back(cloud_, leaf_size_, order);
  // Runs the tasks on all threads. What they leave for later is the next level.
  const auto run_level = [&](Index count, auto task) {
    std::vector<std::vector<Pending>> later(workers);
    parallel_for(count, std::min<Index>(workers, count),
                 [&](Index i, int worker) { task(builders[worker], i, later[worker]); });
    level.clear();
    for (const auto& more : later) level.insert(level.end(), more.begin(), more.end());
  };
  if (!small.empty()) {
    run_level(std::ssize(small), [&](Builder& own, Index i, auto& later) {
      order->fetch(small[i].run().begin, small[i].run().end);
      own.complete(small[i], later);
    });
    for (const Child& child : large) top.merge_boxes(child);
  }
  while (!level.empty()) {
    std::ranges::sort(level, std::greater{}, [](const Pending& next) { return next.run.size(); });
    run_level(std::ssize(level),
              [&](Builder& own, Index i, auto& later) { own.build(level[i], later); });
  }
  for (Builder& builder : builders) {
    std::ranges::move(builder.memory, std::back_inserter(node_memory_));
  }
}

}  // namespace likely::spatial
