// Gathers identical rows, in an order that depends on the values alone and not on where they stood.
#pragma once

#include <vector>

#include "spatial/cloud.hpp"

namespace likely::spatial {

struct Groups {
  std::vector<Index> rows;
  // Group g is rows[starts[g]] up to rows[starts[g + 1]].
  std::vector<Index> starts;
};

// Within a group, rows with equal `responses` lie together.
Groups group_rows(const Points& points, const MatrixView<double>& responses);

}  // namespace likely::spatial
