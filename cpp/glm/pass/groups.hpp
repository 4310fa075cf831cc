// Random and absorbed effects: factors with too many levels to be columns of the design. Their
// coefficients run term by term, effect by effect, and level by level.
#pragma once

#include "glm/families/links.hpp"
#include "linalg/matrix.hpp"
#include "linalg/tile.hpp"

namespace likely::glm {

struct Grouping {
  Numbers codes;  // one outside the levels has no effect
  Index levels = 0;
  std::vector<Numbers> values;  // what each effect multiplies; absent for an intercept

  Index width() const { return std::ssize(values); }
};

inline Index count_effects(const std::vector<Grouping>& groups) {
  Index count = 0;
  for (const Grouping& term : groups) count += term.levels * term.width();
  return count;
}

// The pairs of levels of two terms that share a row, in the order of the first term's levels.
struct Crossing {
  Index first, second;
  std::vector<Index> starts;         // of each level of the first term
  std::vector<std::int32_t> levels;  // of the second, for each pair
  std::vector<std::int32_t> pairs;   // for each row, or -1
};

// For every two terms, in the order (0, 1), (0, 2), ..., (1, 2), ...
std::vector<Crossing> cross(const std::vector<Grouping>& groups, const Numbers& keep);

// The entries of a symmetric matrix over the design and the effects that rows can tell about.
struct GroupTables {
  // A row for each level. Each effect has a run of columns: the design's, then its level's effects.
  std::vector<Matrix> terms;
  // A row for each pair of a crossing. Each effect of the first term has a run of the second's.
  std::vector<Matrix> pairs;

  void operator+=(const GroupTables& other);
};

// The grouped terms on one tile of rows. Its tables are transposed, and run by slot.
class GroupTile {
 public:
  // For each term and then each crossing, the level or pair of each row; -1 for none.
  using Destinations = std::vector<std::vector<std::int32_t>>;

  // If `piece_rows` is positive, sums have a place for each row of a piece, not for each level.
  GroupTile(const std::vector<Grouping>& groups, std::span<const Crossing> crossings,
            const Layout& layout, Index piece_rows = 0);

  void load(RowRange rows, std::span<const Index> skipped);
  void add_product(const double* effects, double* out) const;
  void add_transposed(const double* r, double* out) const;
  void add_gram(const Tile& tile, const double* w, GroupTables& tables) const;
  // The part of a row's quadratic form that involves its effects.
  void add_quadratic(const Tile& tile, const GroupTables& tables, double* out) const;
  void mix(std::uint64_t* hashes) const;

  GroupTables zeros() const;
  // Of the rows that were loaded since the last call.
  Destinations take_destinations();

 private:
  struct Term {
    // As numbers, for the kernels of a tile.
    Column level_column(Index padded) const;

    alignas(64) std::int32_t levels[kTileRows];  // -1 for none
    bool complete;                               // whether every row has one
    std::vector<Column> values;
    Index first, step;
  };
  // Calls body(row, its level) for the rows that have one.
  template <class Body>
  void each_row(const Term& term, Body body) const;
  // Likewise with the place of its sums.
  template <class Body>
  void each_place(const Term& term, Body body) const;
  // Calls body(row, place in a table of the pairs or else of the rows, product of the two values).
  template <class Body>
  void each_pair(const Crossing& crossing, bool by_row, Body body) const;
  Index places(Index levels) const { return piece_rows_ > 0 ? piece_rows_ : levels; }

  const std::vector<Grouping>& groups_;
  std::span<const Crossing> crossings_;
  const Layout& layout_;
  std::vector<Term> terms_;
  RowRange rows_;
  Index piece_rows_, first_place_ = 0;
  Destinations destinations_;
};

// From a tile's tables of sums to those by column; and back, for those of a quadratic form.
GroupTables from_slots(const Layout& layout, const std::vector<Grouping>& groups, GroupTables sums);
GroupTables to_slots(const Layout& layout, const std::vector<Grouping>& groups,
                     const GroupTables& form);

}  // namespace likely::glm
