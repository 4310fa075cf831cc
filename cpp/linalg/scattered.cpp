#include "linalg/scattered.hpp"

#include <algorithm>

#include "linalg/joint_codes.hpp"

namespace likely {

ScatteredShape::ScatteredShape(const Design& design, bool banded) {
  const JointCodes joint(design);
  cross_rows = joint.cells;
  pairs_size = joint.pairs_size;
  for (const CodedTerm& term : design.terms) {
    positions.insert(positions.end(), term.positions.begin(), term.positions.end());
    positions.push_back(-1);
    ++entries_per_row;
  }
  if (banded) {
    bands = Bands(design);
    cross_rows += bands.slots();
    pairs_size += banded_pairs_size(design, std::ssize(positions));
    positions.insert(positions.begin(), bands.slots(), -1);
    // Four slots in a run cost about as much as one apart.
    for (const BandedTerm& term : design.banded) {
      entries_per_row += 1 + std::pow(Margin::kOrder, term.margins.size() - 1);
    }
  }
  if (const auto& panel = design.sparse) {
    cross_rows = panel->width;
    pairs_size = panel->width * panel->width;
    for (Index j = 0; j < panel->width; ++j) positions.push_back(panel->position + j);
    entries_per_row = static_cast<double>(panel->entries) / std::max<Index>(design.rows, 1);
  }
}

std::unique_ptr<Scattered> Scattered::make(const Design& design, bool banded) {
  if (design.sparse) return make_sparse(*design.sparse);
  if (banded && !design.banded.empty()) return make_banded(design);
  return design.terms.empty() ? nullptr : make_coded(design);
}

void Scattered::add_by_group(const double* r, std::span<const Destination> rows,
                             double* out) const {
  std::vector<Entry> own;
  for (const auto [i, start] : rows) {
    entries(i, own);
    for (const auto [slot, value] : own) out[start + slot] += r[i] * value;
  }
}

void Scattered::add_quadratic(const Columns& x, const double* form, Index step, Index first,
                              double* out) const {
  std::vector<Entry> own;
  for (Index i = 0, count = rows(); i < count; ++i) {
    entries(i, own);
    double total = 0;
    for (const auto [slot, value] : own) {
      const double* row = form + (first + slot) * step;
      double inner = 0;
      for (Index j = 0; j < x.count; ++j) inner += row[j] * x[j][i];
      // The form is zero above its diagonal, so each pair counts once.
      for (const Entry& other : own) inner += row[first + other.slot] * other.value;
      total += value * inner;
    }
    out[i] += total;
  }
}

}  // namespace likely
