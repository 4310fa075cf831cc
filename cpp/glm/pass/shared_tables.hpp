// Sums by level in tables that all the pieces of a pass share, for levels too many to give each
// piece its own. A piece sums as if each of its rows were a level, and then adds those to the
// tables.
#pragma once

#include <atomic>

#include "glm/pass/pass.hpp"

namespace likely::glm {

class SharedTables {
 public:
  // `whole` has zeros of the full size. The effects start at `first` in its score.
  SharedTables(const std::vector<Grouping>& groups, Sums whole, Index first);

  // Takes the sums of the effects out of a piece's, of `rows` rows. Every piece must come, from a
  // loop that hands them out in order.
  void add(Index piece, Sums& own, Index rows, const GroupTile::Destinations& destinations);
  // Puts them back, into the total of all the pieces.
  void complete(Sums& total);

 private:
  // The levels fall into bands, and in each band the pieces take turns. So several add at once, and
  // yet each level gets its rows in order.
  static constexpr Index kBands = 16;
  struct alignas(64) Turn {
    std::atomic<Index> piece = 0;
  };

  // Calls body(rows) for each band, with the piece's rows that go there.
  template <class Body>
  void in_turn(Index piece, Index table, std::span<const std::int32_t> places, Body body);

  const std::vector<Grouping>& groups_;
  Sums whole_;
  Index first_;
  std::vector<Turn> turns_;
};

}  // namespace likely::glm
