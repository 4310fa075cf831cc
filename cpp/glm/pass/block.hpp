// One tile of rows with its response, weights and linear predictors.
#pragma once

#include "base/parallel.hpp"
#include "glm/pass/pass.hpp"
#include "linalg/tile.hpp"

namespace likely::glm {

// `count` runs of coefficients, centred or in the basis, as columns by slot.
Matrix in_slots(const Layout& layout, const double* coef, Index count, bool centred);

// A request translated to the slots of a tile, and shared by all threads.
struct Plan {
  Plan(const Rows& data, const Request& asked);

  // The quadratic form of the block of `inverse` for predictors a >= b.
  const std::vector<double>& form(Index a, Index b) const { return forms[a * (a + 1) / 2 + b]; }

  GroupTile group_tile(Index by_rows) const;

  // Cuts the rows into pieces by the cost of a row, in cycles, and of a piece, in bytes of sums.
  void cut(double row_cost, Index piece_bytes);
  // Likewise for sums of this many cells, and of so many more for each effect.
  void cut_with_effects(double row_cost, Index cells, Index cells_per_effect);
  // The effects that a piece has sums for.
  Index summed_effects() const;
  Index pieces() const { return std::max<Index>(ceil_div(tiles, tiles_per_piece), 1); }
  template <class Body>
  void each_tile(Index piece, Body body) const;

  const Rows& rows;
  const Request& request;
  const Family& family;
  bool reads_design;
  Design constant;  // stands in for a design that is not read
  Layout layout;
  Index predictors, extras;  // the second counts those that are differentiated
  Index varying;             // the predictors that are not thresholds
  Index effects = 0;         // of the grouped terms, if the request has them
  GroupTables group_form;
  Matrix coef;        // by slot, one column a predictor
  Matrix separating;  // likewise, direction by direction
  std::vector<std::vector<double>> forms;
  Index tiles, tiles_per_piece = 1;
  Index piece_rows = 0;  // if the pieces share their tables of levels
};

struct Block : Responses {
  explicit Block(const Plan& shared);

  // Rows that are left out get zero weight and the response of a row that is not, so that no
  // kernel needs a mask. False if all are left out.
  bool load_response(RowRange range);
  void load_design();
  void predict();
  // Leaves out what the separating directions fit exactly, and counts it.
  Index mask();
  // Copies a kept row's value over those of rows that are left out.
  void fill_unused(double* values) const;
  // out[i] is the variance, up to the dispersion, of predictors a and b of row i.
  void covariance(Index a, Index b, double* out) const;

  const Plan& plan;
  Tile tile;
  std::optional<GroupTile> groups;
  RowRange rows;
  Index first_kept = 0;
  std::vector<Index> skipped;
  bool has_offset, bad_weight = false;
  Column scratch;
  std::vector<Column> eta;
  std::unique_ptr<Terms> terms;

 private:
  void scale_weights(const Numbers& factor, double* to);
  void divide_by_trials();
  void find_skipped();

  std::vector<Column> moves_;
};

template <class Body>
void Plan::each_tile(Index piece, Body body) const {
  const Index end = std::min((piece + 1) * tiles_per_piece, tiles), size = layout.height;
  for (Index t = piece * tiles_per_piece; t < end; ++t) {
    if (tiles_per_piece > 64) check_interrupt();
    const Index first = t * rows.stride * size;
    body(RowRange{first, std::min(size, rows.design.rows - first), first + rows.stride * size});
  }
}

// One lazily built `Worker` for each thread of a pass.
template <class Worker>
class PerThread {
 public:
  explicit PerThread(int workers) : slots_(workers) {}

  template <class... Arguments>
  Worker& operator()(int worker, const Arguments&... arguments) {
    if (!slots_[worker]) slots_[worker] = std::make_unique<Worker>(arguments...);
    return *slots_[worker];
  }

 private:
  std::vector<std::unique_ptr<Worker>> slots_;
};

}  // namespace likely::glm
