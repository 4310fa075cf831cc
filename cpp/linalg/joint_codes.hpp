// A Gram sum makes one update a row for each pair of coded terms. So terms of few levels are
// crossed into groups with one code each, and their sums are read off the margins afterwards.
#pragma once

#include "linalg/design.hpp"

namespace likely {

// The cells of a group are the combinations of its terms' slots. They are numbered across groups.
struct JointCodes {
  struct Member {
    Index term;
    Index first, size;  // of its slots
  };
  struct Group {
    std::vector<Member> members;  // the first varies fastest
    Index first = 0, size = 1;    // of its cells
  };

  explicit JointCodes(const Design& design);

  std::vector<Index> slots_of(Index cell) const;

  // If no terms are joined, the groups are the terms and the cells are the slots.
  std::vector<Group> groups;
  Index cells = 0;
  // A row for each cell: its products with the cells of earlier groups, then with itself.
  Index pairs_size = 0;

 private:
  void number_cells();
};

}  // namespace likely
