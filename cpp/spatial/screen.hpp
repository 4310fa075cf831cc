// Rules out most pairs of a query and a point in low precision, under a bound on its rounding.
// No pair within a query's limit is ever ruled out, so the exact search of the rest loses nothing.
#pragma once

#include <span>
#include <vector>

#include "spatial/candidates.hpp"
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
    // If given, coded Euclidean points go here instead of being verified.
    Candidates* candidates;
  };

  explicit Screen(const KDTree& tree);

  static bool can_code(double p, Index dims) {
    return kQuickCodes && Proxy(p, dims).norm == Norm::two && dims >= 20 && dims <= 4096;
  }
  CodedRegion encode(const Node& node, int child);

  // Screens the points of one child of a node.
  void run(const Node& node, int child, std::span<const Query> queries, const Verify& verify);

  // How many times faster than the tree it reads a point.
  static double speedup(double p, Index dims);

 private:
  using HalfFloats = PackOf<float, kLanes>;
  // The scores of kRows queries and kPanel points fill three quarters of the registers.
  static constexpr int kPanel = 2 * kFloats, kRows = kRegisters == 32 ? 12 : 6;
  // Covers all that underflow can lose, in a region scaled to a width near 1.
  static constexpr double kUnderflow = 1e-30;
  // A query of this size is too far away for single precision.
  static constexpr double kFarthest = 1e30;

  // Each vector is coded at this length, so that neither a coordinate nor a product overflows.
  static constexpr float kCodeLength = 32000;

  template <int Rows>
  using Scores = Floats[Rows][2];

  // The length of one step of the code of a vector, from its squared length.
  static float step_of(double size) { return std::sqrt(size + kUnderflow / 100) / kCodeLength; }

  // A coded panel holds each pair of coordinates in turn, the steps, and the starting scores.
  Index coded_size() const { return 2 * ceil_div(dims_, 2) + 4; }
  // A code lies within half a step of its vector in each coordinate.
  double code_rounding() const { return 0.51 * proxy_.diagonal / kCodeLength; }

  void centre_on(const Node& node, int child);
  template <Norm N, int Rows = kRows>
  void sweep(Index begin, Index end, std::span<const Query> queries, const Verify& verify);
  template <Norm N, int Rows>
  void load_queries(std::span<const Query> queries);
  template <Norm N>
  void load_panel(Index first_block, Codes* codes = nullptr);
  template <int Rows>
  void code_queries(Index first, const double* sizes);
  void code_panel(const Pack* sizes, Codes* to) const;
  template <Norm N, int Rows>
  void score(Index first, Scores<Rows>& scores) const;
  template <int Rows>
  void score_codes(const Codes* x, Index first, Scores<Rows>& scores) const;
  template <Norm N>
  float threshold(Index query, double limit) const;
  double add_candidates(const Query& query, Index i, Index start, std::uint32_t set,
                        const float* scores, const Codes* panel) const;

  const Cloud& cloud_;
  const std::vector<CodedRegion>& regions_;
  Index dims_;
  Proxy proxy_;
  double unit_ = 1, rounding_;
  // The panels of the region, if products come from 16-bit codes.
  const Codes* coded_ = nullptr;
  std::vector<double> centre_, sizes_;
  std::vector<float> queries_, query_steps_, thresholds_;
  std::vector<std::uint32_t> query_codes_;
  Buffer<float> panel_;
};

}  // namespace likely::spatial
