// The points at one byte a coordinate. A lone query is bound by memory, and reads an eighth as much
// here. By the triangle inequality, no point within its limit is ever ruled out.
#pragma once

#include "spatial/cloud.hpp"
#include "spatial/single.hpp"

namespace likely::spatial {

class Sketch {
 public:
  // Each run of this many points has a grid of its own.
  static constexpr Index kRun = 64;

  Sketch(const Cloud& cloud, double p);

  // The points of a run that may lie within `limit` of the query, one bit each.
  std::uint64_t candidates(Index run, const double* query, double limit) const;

 private:
  void encode(const Cloud& cloud, Index run);
  template <Norm N>
  std::uint64_t below(Index run, const double* query, float threshold) const;

  Index dims_;
  Proxy proxy_;
  // For each run, the centre of the grid and then its steps to a unit of length.
  Buffer<double> grids_;
  Buffer<std::int8_t> codes_;
};

}  // namespace likely::spatial
