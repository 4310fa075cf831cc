// Rules out most pairs of a query and a point in single precision, under a bound on its rounding.
// No pair within a query's limit is ever ruled out, so the exact search of the rest loses nothing.
#pragma once

#include <span>
#include <vector>

#include "spatial/kdtree.hpp"
#include "spatial/single.hpp"

namespace likely::spatial {

class Screen {
 public:
  // Takes (query, first block, set of points from that block on), and returns the new limit.
  using Verify = std::function<double(Index, Index, std::uint64_t)>;

  struct Query {
    Index id;
    const double* point;
    double limit;
  };

  Screen(const Cloud& cloud, double p);

  // Screens the points of one child of a node.
  void run(const Node& node, int child, std::span<const Query> queries, const Verify& verify);

  // How many times faster than the tree it reads a point.
  static double speedup(double p);

 private:
  void centre_on(const Node& node, int child);
  template <Norm N>
  void sweep(Index begin, Index end, std::span<const Query> queries, const Verify& verify);
  template <Norm N>
  void load_queries(std::span<const Query> queries);
  template <Norm N>
  void load_panel(Index first_block);
  template <Norm N>
  float threshold(Index query, double limit) const;

  const Cloud& cloud_;
  Index dims_;
  Proxy proxy_;
  double unit_ = 1;
  std::vector<double> centre_, sizes_;
  std::vector<float> queries_, thresholds_;
  Buffer<float> panel_;
};

}  // namespace likely::spatial
