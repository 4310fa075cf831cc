// Shortlists the Euclidean neighbours of many queries from a copy of all the points on one grid, at
// a byte a coordinate. It is twice as quick as 16-bit codes, and serves where boxes rule nothing
// out. A shortlist is a guess. `complete_within` says how far it is proved, by the triangle
// inequality.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "spatial/cloud.hpp"

namespace likely::spatial {

class ByteScreen {
 public:
  struct Grid {
    std::vector<double> centre;
    double step;
  };

  // Whether the processor has the instructions, and the job is large enough to repay the copy.
  static bool suits(const Cloud& points, Index queries, Index k);
  // Nothing if a grid for these points is too coarse to tell neighbours at this distance apart.
  static std::optional<Grid> grid_for(const Cloud& points, double neighbour_distance);

  ByteScreen(const Cloud& points, Grid grid);

  struct Pair {
    std::uint32_t point, query;
  };
  struct Shortlists {
    // In groups of nearby places, so that each point is read from memory once.
    std::vector<std::vector<Pair>> pairs;
    // For each query, a distance within which no point is missing.
    std::vector<double> complete_within;
  };
  // For the queries from `begin` up to `end`, which it numbers from 0.
  Shortlists run(const Cloud& queries, Index begin, Index end, Index k) const;

 private:
  using Words = PackOf<std::uint16_t>;
  class Shortlist;
  // The scores of kRows queries and kPanel points fill three quarters of the registers.
  static constexpr int kWords = kPackBytes / 2, kPanel = 2 * kWords;
  static constexpr int kRows = kRegisters == 32 ? 12 : 6;

  // A panel holds each pair of coordinates in turn, and then the starting scores.
  Index panel_size() const { return 2 * pairs_ + 2; }
  // Panels are scattered over the cloud, so that the first few already give a fair threshold.
  Index first_point(Index panel) const { return panel * jump_ % panels_ * kPanel; }
  double encode_panel(Index panel);
  void sweep(Index first, Index last, const std::uint32_t* queries, Shortlist* lists) const;

  const Cloud& points_;
  Grid grid_;
  Index pairs_, panels_, jump_;
  Buffer<Words> codes_;
  // For each panel, the points so far from the centre that their scores may wrap around.
  std::vector<std::uint64_t> outlying_;
  // The farthest that rounding moves a point, in steps.
  double rounding_;
};

}  // namespace likely::spatial
