#include "linalg/scattered.hpp"

#include <algorithm>

namespace likely {

ScatteredShape::ScatteredShape(const Design& design) {
  for (const CodedTerm& term : design.terms) {
    // A diagonal of its own, and a table against each earlier term.
    pairs_size += (term.width + 1) * (1 + std::ssize(positions));
    positions.insert(positions.end(), term.positions.begin(), term.positions.end());
    positions.push_back(-1);
    ++entries_per_row;
  }
  if (const auto& panel = design.sparse) {
    pairs_size = panel->width * panel->width;
    for (Index j = 0; j < panel->width; ++j) positions.push_back(panel->position + j);
    entries_per_row = static_cast<double>(panel->entries) / std::max<Index>(design.rows, 1);
  }
}

std::unique_ptr<Scattered> Scattered::make(const Design& design) {
  if (design.sparse) return make_sparse(*design.sparse);
  return design.terms.empty() ? nullptr : make_coded(design.terms);
}

}  // namespace likely
