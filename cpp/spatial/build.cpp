// Builds the tree: large runs level by level across the threads, then each small run on one thread.
#include <algorithm>
#include <stdexcept>

#include "base/parallel.hpp"
#include "spatial/kdtree.hpp"
#include "spatial/split.hpp"

namespace likely::spatial {
namespace {

// A run that still needs its node, the place for the node's address, and its box in the parent.
struct Pending {
  Run run;
  const Node** slot;
  const double* box = nullptr;
};

class Builder {
 public:
  Builder(const Cloud& cloud, Index leaf_size)
      : cloud_(cloud), dims_(cloud.dims()), leaf_size_(leaf_size), boxes_(2 * kBlock * dims_) {}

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

  // Splits the largest runs until there are eight. `order` lists them by position.
  int divide(Run* runs, int* order, bool large) {
    // A node costs the same with few children as with eight, so its leaves may as well be small.
    const Index smallest = std::max<Index>(1, leaf_size_ / 2);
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
  Buffer<double> boxes_;
  double* next_ = nullptr;
  Index spare_ = 0, made_ = 0;
};

}  // namespace

KDTree::KDTree(Cloud points, double p, Index leaf_size)
    : cloud_(std::move(points)),
      p_(p),
      leaf_size_(leaf_size > 0         ? leaf_size
                 : cloud_.dims() <= 16 ? 56
                                       : 128) {
  if (cloud_.size() > INT32_MAX) throw std::domain_error("there are too many points");
  std::vector<Pending> level;
  Builder top(cloud_, leaf_size_);
  top.build({{0, cloud_.size(), 0}, &root_}, level);
  node_memory_ = std::move(top.memory);
  if (level.empty()) return;

  const int workers = thread_limit();
  std::vector<Builder> builders;
  for (int w = 0; w < workers; ++w) builders.emplace_back(cloud_, leaf_size_);
  while (!level.empty()) {
    std::ranges::sort(level, std::greater{}, [](const Pending& next) { return next.run.size(); });
    std::vector<std::vector<Pending>> later(workers);
    const Index count = std::ssize(level);
    parallel_for(count, std::min<Index>(workers, count),
                 [&](Index i, int worker) { builders[worker].build(level[i], later[worker]); });
    level.clear();
    for (const auto& more : later) level.insert(level.end(), more.begin(), more.end());
  }
  for (Builder& builder : builders) {
    std::ranges::move(builder.memory, std::back_inserter(node_memory_));
  }
}

}  // namespace likely::spatial
