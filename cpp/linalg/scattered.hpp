// Columns with few entries a row, coded, banded or sparse, for one range of rows at a time.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "linalg/ahead.hpp"
#include "linalg/bands.hpp"
#include "linalg/dense.hpp"
#include "linalg/design.hpp"

namespace likely {

struct Entry {
  Index slot;
  double value;
};

// How the scattered columns of a design are numbered, in slots, and how their sums are stored.
struct ScatteredShape {
  // Here and in `make`, the design's splines count only if they are `banded`.
  explicit ScatteredShape(const Design& design, bool banded = true);

  // The coefficient of each slot. A coded term has a spare slot, -1, for rows with no entry.
  // Banded slots have -1 too, as `bands` translates them.
  std::vector<Index> positions;
  Bands bands;
  Index cross_rows = 0, pairs_size = 0;
  double entries_per_row = 0;
};

class Scattered {
 public:
  // Null if the design has no such columns.
  static std::unique_ptr<Scattered> make(const Design& design, bool banded = true);
  virtual ~Scattered() = default;

  // Entries of the rows in `skipped`, counted from the first, count as zero whatever they hold.
  virtual void load(RowRange rows, std::span<const Index> skipped) = 0;

  virtual void add_product(const double* coef, double* out) const = 0;
  virtual void add_transposed(const double* r, double* out) const = 0;
  // Adds the weighted products of these columns with each other.
  virtual void add_pairs(const double* w, double* pairs) const = 0;
  // Adds each weighted row of `x` to the rows of `cross` for its slots, times its entries. Those
  // are padded to whole packs, and `scratch` has room for as many as `x` has.
  virtual void add_cross(const Columns& x, const double* w, double* scratch, double* cross,
                         Ahead ahead) const = 0;
  // Adds the entries of each of these rows, times its `r`, to the slots from out + start.
  struct Destination {
    Index row, start;
  };
  virtual void add_by_group(const double* r, std::span<const Destination> rows, double* out) const;
  // The slots that a row of `cross` counts towards.
  virtual std::vector<Index> slots_of(Index row) const { return {row}; }

  // Adds what these columns, from slot `first`, give to a quadratic form with `x` and themselves.
  virtual void add_quadratic(const Columns& x, const double* form, Index step, Index first,
                             double* out) const;

  virtual Index rows() const = 0;
  virtual void entries(Index row, std::vector<Entry>& out) const = 0;
  virtual void raise_magnitudes(double* magnitudes) const = 0;
  virtual void mix(std::uint64_t* hashes) const = 0;

  // Reports what `add_pairs` summed. A pair of slots may come several times, in either order.
  using PairSink = std::function<void(Index, Index, double)>;
  virtual void unpack_pairs(const double* pairs, const PairSink& add) const = 0;
};

// Coded terms show their rows, so that banded ones can be crossed with them.
class CodedColumns : public Scattered {
 public:
  virtual Index terms() const = 0;
  virtual Index slot_count() const = 0;
  virtual const std::uint32_t* slots(Index term) const = 0;
  // Null if they are all 1.
  virtual const double* multipliers(Index term) const = 0;
};

std::unique_ptr<CodedColumns> make_coded(const Design& design);
// Of the design's banded terms, and then of its coded ones.
std::unique_ptr<Scattered> make_banded(const Design& design);
// The room for the products of banded terms with each other and with so many coded slots.
Index banded_pairs_size(const Design& design, Index coded);
std::unique_ptr<Scattered> make_sparse(const SparsePanel& panel);

// Keeps NaN, so that one magnitude tells whether a column is finite.
inline void raise_magnitude(double& magnitude, double value) {
  if (value > magnitude || value != value) magnitude = value;
}

LIKELY_INLINE void add_scaled(double* to, const double* from, double factor, Index width) {
  for (Index k = 0; k < width; k += kLanes) store(to + k, load(to + k) + factor * load(from + k));
}

}  // namespace likely
