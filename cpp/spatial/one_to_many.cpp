#include "spatial/one_to_many.hpp"

#include "spatial/metrics.hpp"

namespace likely::spatial {
namespace {

template <class Metric, class T>
bool fill(const double* origin, const MatrixView<T>& many, double* to, Index step) {
  Mask sound = splat(0) == 0;
  for (Index first = 0; first < many.rows; first += kBlock) {
    const T* from[kBlock];
    for (Index i = 0; i < kBlock; ++i) from[i] = many.at(std::min(first + i, many.rows - 1), 0);
    Pack totals[kParts] = {};
    for (Index j = 0, at = 0; j < many.cols; ++j, at += many.col_step) {
#pragma GCC unroll 4
      for (int p = 0; p < kParts; ++p) {
        Pack x;
        for (int lane = 0; lane < kLanes; ++lane) x[lane] = from[p * kLanes + lane][at];
        totals[p] = Metric::add(totals[p], Metric::term(x - origin[j * kBlock]));
      }
    }
    alignas(64) double distances[kBlock];
    for (int p = 0; p < kParts; ++p) {
      const Pack finished = Metric::finish(totals[p]);
      sound &= (finished >= kShortestSum) & (finished <= kLongestSum);
      store(distances + p * kLanes, finished);
    }
    if (step == 1 && first + kBlock <= many.rows) {
      std::copy_n(distances, kBlock, to + first);
      continue;
    }
    for (Index i = 0; i < std::min(kBlock, many.rows - first); ++i) {
      to[(first + i) * step] = distances[i];
    }
  }
  return !any(~sound);
}

}  // namespace

bool fill_one_to_many(const Cloud& few, Index point, const Points& many, double p, double* to,
                      Index step) {
  const double* origin = few.point(point);
  return std::visit(
      [&](const auto& view) {
        if (p != 2) return p == 1 && fill<Manhattan>(origin, view, to, step);
        return fill<Euclidean>(origin, view, to, step);
      },
      many);
}

}  // namespace likely::spatial
