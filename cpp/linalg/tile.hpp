// A cache-sized range of rows of a design, behind the few operations that passes need.
//
// A tile numbers its columns in slots: the dense ones, then the replacements of the basis, then the
// scattered ones. The layout translates between slots and coefficients once a pass.
#pragma once

#include "linalg/in_place.hpp"
#include "linalg/scattered.hpp"
#include "linalg/splines.hpp"

namespace likely {

// A design of fewer values stays in the caches from one pass to the next.
inline constexpr Index kCachedValues = 100'000;

// A tile of so many values stays in the second cache, beside the next one.
inline constexpr Index kTileValues = 20'000;

// What is asked of a tile: `add_product` and `add_transposed` alone; anything whose cost is in
// proportion to the columns; or also Gram sums and quadratic forms.
enum class Use { products, copies, squares };

// Rough cycles a row, of a pass and of a Gram sum, for a row with `raw` dense values of its own,
// `dense` with the replacements, and this many scattered entries.
std::pair<double, double> costs_of_row(double raw, double dense, double entries);

struct Layout {
  Layout(const Design& source, const Basis& basis, Use use = Use::squares);

  Index slots() const { return std::ssize(positions); }

  // From coefficients in the basis to slots, and back.
  void to_slots(const double* coef, double* out) const;
  void from_slots(const double* values, double* out) const;
  // Likewise from what Tile::raise_magnitudes and Tile::add_squares give.
  void magnitudes_from_slots(const double* values, double* out) const;
  void squares_from_slots(const double* values, double* out) const;
  // From a combination of centred columns to slots.
  std::vector<double> centred_to_slots(const double* combination) const;
  // A square block with columns `step` apart, prepared for Tile::quadratic.
  std::vector<double> quadratic_form(const double* block, Index step) const;
  // Adds the rows and columns of the splines, from the sums of each banded slot with every slot.
  void add_banded_gram(const double* sums, double* out, Index step) const;
  bool is_replaced(Index column) const;

  const Design& design;
  std::vector<WrittenCurve> curves;  // all the splines, or none
  ScatteredShape scattered;
  Index raw = 0;    // dense slots that are copied or written out from the design
  Index dense = 0;  // those and the replacements
  Index first_scattered = 0;
  Index height = kTileRows;  // of a tile: fewer rows keep a wide one in the cache
  in_place::Order direct = in_place::Order::neither;  // how the only panel is read, if in place
  std::vector<Index> origins;                         // the design's column in each slot, or -1
  std::vector<Index> positions;  // the coefficient that each slot carries, or -1
  std::vector<double> centre;    // by slot
  std::vector<std::vector<double>> combinations;
  std::vector<std::vector<double>> centred_transforms;  // of the bands that have a centre

  // Where the parts of a Gram sum start, and its whole length.
  Index cross_start = 0, pairs_start = 0, gram_size = 0;
  // Rough cycles a row, which decide how to cut a pass and how often to form the information.
  double row_cost = 0, gram_cost = 0;
};

class Tile {
 public:
  explicit Tile(const Layout& layout);

  // The rows in `skipped`, counted from the first, become zero whatever they hold.
  void load(RowRange rows, std::span<const Index> skipped);

  void add_product(const double* coef, double* out) const;
  // As if in twice the precision, for a combination of centred columns whose sum cancels.
  void add_product_compensated(const double* combination, double* out) const;
  void add_transposed(const double* r, double* out) const;
  void add_squares(const double* w, double* out) const;
  // Says whether `add_gram` will follow the next `load`, and can fetch the tile after it.
  void expect_grams(bool expected) { expects_grams_ = expected; }
  // It then fetches these values too.
  void fetch_too(const Numbers& values) { beside_.push_back(&values); }
  void add_gram(const double* w, double* gram) const;
  // out[i] = x[i]' A x[i]
  void quadratic(const std::vector<double>& form, double* out) const;
  // Adds r[i] x[i] to the `step` values at out + group[i] * step, unless group[i] is negative.
  void add_by_group(const double* r, const double* group, Index step, double* out) const;
  // out[i] is x[i] times those values, or zero.
  void dot_by_group(const double* group, Index step, const double* table, double* out) const;

  void raise_magnitudes(double* magnitudes) const;
  void mix(std::uint64_t* hashes) const;

  // Adds a Gram sum to the square block at `out`, in the order of the coefficients.
  void unpack_gram(const double* gram, double* out, Index step) const;

 private:
  void look_ahead(RowRange rows);

  const Layout& layout_;
  Columns x_;
  Buffer<double> memory_;
  double* scratch_;
  double* by_row_;
  std::unique_ptr<Scattered> scattered_;
  mutable std::vector<Entry> entries_;
  RowRange rows_;
  bool copied_ = true;
  bool expects_grams_ = false;
  std::vector<const Numbers*> beside_;
  std::vector<Ahead::Run> runs_;
  mutable Ahead ahead_, during_gram_;
};

}  // namespace likely
