// Prediction from the k nearest rows, where rows tied at the k-th distance share its weight.
#pragma once

#include "spatial/kdtree.hpp"

namespace likely::spatial {

// The training rows. Identical ones are one point of the tree, so that ties cost nothing, and each
// point has a sparse row that sums their responses. A class is a response of 1 in its column.
struct Training {
  const KDTree& tree;
  const Index* counts;
  // Point g has the entries from offsets[g] up to offsets[g + 1].
  const Index *offsets, *columns;
  const double* sums;
  Index width;
  bool by_distance;
};

// Fills a row of `width` means for each query.
void predict_means(const Training& training, const Points& queries, Index k, double* means);

// The column with the largest mean, and the lowest among equals.
void predict_classes(const Training& training, const Points& queries, Index k, Index* classes);

// The total leave-one-out loss of each k from 1 to `most`. `points` are those of the tree. With
// `scatter`, the squared deviations of each point's responses from their mean, the loss is squared
// error. Without it, the loss counts wrong classes.
std::vector<double> leave_one_out(const Training& training, const Points& points,
                                  const double* scatter, Index most);

}  // namespace likely::spatial
