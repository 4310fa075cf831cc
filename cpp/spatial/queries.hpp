// The two queries that users make of a tree, and where their answers go.
#pragma once

#include "spatial/kdtree.hpp"

namespace likely::spatial {

// Fills k distances and k rows for each query.
void nearest(const KDTree& tree, const Points& queries, Index k, Route route, double* distances,
             Index* rows);

// The points within the radius of each query.
struct Balls {
  struct List {
    double* distance;
    Index* row;
    Index count;
  };
  struct alignas(64) Store {
    std::vector<std::pair<Buffer<double>, Buffer<Index>>> chunks;
    Index used = 0, capacity = 0;
  };
  std::vector<List> lists;
  std::vector<Store> stores;
};

// Null if there would be more than `most` neighbours in all.
std::unique_ptr<Balls> within(const KDTree& tree, const Points& queries, const double* radii,
                              Route route, Index most);

}  // namespace likely::spatial
