// A KD-tree whose binary splits are gathered into nodes of eight children with tight boxes, so that
// one pass over the coordinates bounds the distance to all eight.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "spatial/cloud.hpp"
#include "spatial/sketch.hpp"

namespace likely::spatial {

// The boxes follow the node in memory: for each coordinate, eight lows and then eight highs.
struct alignas(64) Node {
  const Node* child[kBlock];       // Null at a leaf.
  std::uint32_t edge[kBlock + 1];  // Child c holds the points from edge[c] up to edge[c + 1].
  std::uint32_t children;

  const double* boxes() const { return reinterpret_cast<const double*>(this + 1); }
};

// The points of a child of a node as 16-bit codes, in the panels that Screen reads.
struct CodedRegion {
  Index begin;
  std::vector<double> centre;
  double unit;
  Buffer<Codes> panels;
};

// The neighbours of one query, by distance and then by row. Rows are whole numbers.
struct Found {
  const double* distance;
  const double* row;
  Index count;
};

// Takes (query, neighbours, worker), once a query, in any order and on any thread.
using Sink = std::function<void(Index, const Found&, int)>;

enum class Route { automatic, tree, exhaustive };

// The k nearest points, or with radii (one a query) all the points within each.
struct Request {
  Index k = 0;
  const double* radii = nullptr;
  Route route = Route::automatic;
  int workers = 1;
};

class MortonOrder;

class KDTree {
 public:
  // `p` is the power of the metric. A leaf size of 0 picks one.
  // With an `order`, the points are in it.
  KDTree(Cloud points, double p, Index leaf_size = 0, const MortonOrder* order = nullptr);
  // Copies the points, in Morton order where that is quicker.
  static KDTree of(const Points& points, double p, Index leaf_size = 0);

  const Cloud& cloud() const { return cloud_; }
  const Node& root() const { return *root_; }
  double p() const { return p_; }
  // Larger leaves hold copies of one point, in the order of their rows.
  Index leaf_size() const { return leaf_size_; }

  // Where the points are wide and many enough to defeat the tree, keeps a narrow copy of them that
  // is quicker to read: codes if products can stand in for the metric, and otherwise a sketch.
  void add_narrow_copy();
  const std::optional<Sketch>& sketch() const { return sketch_; }
  // In the order of their points.
  const std::vector<CodedRegion>& codes() const { return codes_; }

  void search(Cloud queries, const Request& request, const Sink& sink) const;

 private:
  Cloud cloud_;
  double p_;
  Index leaf_size_;
  const Node* root_ = nullptr;
  std::vector<Buffer<double>> node_memory_;
  std::optional<Sketch> sketch_;
  std::vector<CodedRegion> codes_;
};

}  // namespace likely::spatial
