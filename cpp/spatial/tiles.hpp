// The matrix of distances between two clouds, one cache-sized tile at a time.
#pragma once

#include <functional>
#include <vector>

#include "base/arrays.hpp"
#include "spatial/cloud.hpp"
#include "spatial/moments.hpp"

namespace likely::spatial {

inline constexpr Index kSide = 64;
inline constexpr int kPacksAcross = kSide / kLanes;

// The running totals of a patch of this many rows and packs fill half of the registers.
inline constexpr int kPatchRows = 4, kPatchPacks = kRegisters / 8;
inline constexpr int kPatch = kPatchRows * kPatchPacks;

struct Tile {
  Index row, rows, col, cols;
  // On the diagonal of a symmetric matrix, where a tile holds each of its pairs twice.
  bool diagonal;

  // The part of the tile's sum that belongs to the pairs i < j.
  double weight() const { return diagonal ? 0.5 : 1; }
};

struct alignas(64) TileValues {
  double at[kSide][kSide];

  // Sets the places to the right of the tile.
  void pad(const Tile& tile, double value) {
    if (tile.cols == kSide) return;
    for (Index r = 0; r < tile.rows; ++r) std::fill(at[r] + tile.cols, at[r] + kSide, value);
  }
};

// Distances come from differences of coordinates, so nothing cancels. Each has the same bits as a
// search of the tree gives.
class Distances {
 public:
  // With one cloud twice the matrix is symmetric, and only tiles on or above its diagonal are seen.
  Distances(const Cloud& rows, const Cloud& columns, double p = 2)
      : rows_(rows), columns_(columns), p_(p) {}

  Index rows() const { return rows_.size(); }
  Index columns() const { return columns_.size(); }
  Index dims() const { return rows_.dims(); }
  bool symmetric() const { return &rows_ == &columns_; }
  const Cloud& row_points() const { return rows_; }
  const Cloud& column_points() const { return columns_; }
  // Whether they are Euclidean, with every square in the range of double.
  bool plainly_euclidean() const { return p_ == 2 && !rows_.extreme() && !columns_.extreme(); }

  // A power of two that brings every distance below 2.
  double unit() const;

  // Zeros lie to the right of the tile.
  void fill(const Tile& tile, TileValues& values) const;
  // Gives the distance of each pair of the tile once, end to end.
  std::span<const double> list(const Tile& tile, TileValues& values) const;
  void add_moments(const Tile& tile, double unit, Moments& total) const;

 protected:
  bool fuse_ = false;

 private:
  // Whether one plain loop over the coordinates gives a distance.
  bool folds() const { return plainly_euclidean() || p_ == 1 || p_ == kInfinity || dims() == 1; }

  const Cloud &rows_, &columns_;
  double p_;
};

// Euclidean distances of which only sums are seen. They are quicker, and may differ in the last
// bit.
struct SummedDistances : Distances {
  SummedDistances(const Cloud& rows, const Cloud& columns) : Distances(rows, columns) {
    fuse_ = true;
  }
};

// Cuts a matrix into pieces by its shape alone.
class Tiling {
 public:
  // Takes (tile, slot, worker). A slot sees its tiles in a fixed order, and one at a time.
  using Visit = std::function<void(const Tile&, Index, int)>;

  // `effort` is the work for a pair besides its distance, in coordinates. `whole` asks for the
  // tiles below the diagonal too.
  explicit Tiling(const Distances& matrix, Index effort = 0, bool whole = false);

  Index slots() const { return row_bands_ * column_bands_; }
  int workers() const { return workers_; }

  void run(const Visit& visit) const;
  // For a symmetric matrix. Tiles that run together share no point, so they can add to its totals.
  void run_apart(const Visit& visit) const;

  // Adds with += what add(tile, total) leaves in each slot.
  template <class Total, class Add>
  Total sum(Add add, const Total& zero = {}, bool apart = false) const {
    struct alignas(64) Slot {
      Total total;
    };
    std::vector<Slot> parts(slots(), Slot{zero});
    const Visit visit = [&](const Tile& tile, Index slot, int) { add(tile, parts[slot].total); };
    apart ? run_apart(visit) : run(visit);
    Total total = zero;
    for (const Slot& part : parts) total += part.total;
    return total;
  }

 private:
  struct Band {
    Index begin, end;
  };
  static Band band(Index which, Index bands, Index size);
  void sweep(Band rows, Band columns, Index slot, int worker, const Visit& visit) const;

  Index rows_, columns_, row_bands_, column_bands_;
  bool triangle_;
  int workers_;
};

// Adds the tile, times `unit`, to the totals of its rows and of its columns. The totals have room
// for whole tiles.
void add_margins(const Tile& tile, const TileValues& values, double unit, double* totals);

// The sum of each row of a symmetric matrix, times `unit`.
std::vector<double> row_sums(const Distances& matrix, double unit);

// The sum of the products of two tiles, the second times `unit`.
double dot(const Tile& tile, const TileValues& a, const TileValues& b, double unit = 1);

void scale(const Tile& tile, TileValues& values, double unit);

}  // namespace likely::spatial
