// Translates between the coefficients of a design and the slots of its tiles.
#include <algorithm>

#include "base/parallel.hpp"
#include "linalg/tile.hpp"

namespace likely {

std::pair<double, double> costs_of_row(double raw, double dense, double entries) {
  return {8 + raw + 4 * entries + (dense - raw) * (raw / 2 + entries),
          dense * (dense + 8) / 28 + entries * (entries + 3 + dense / 4)};
}

static std::vector<WrittenCurve> curves_to_write(const Design& design, const Basis& basis) {
  if (!std::ranges::all_of(design.banded, WrittenCurve::is_curve)) return {};
  const auto cost = [&](Index raw, Index entries) {
    const auto [row, gram] = costs_of_row(raw, raw, entries + std::ssize(design.terms));
    return row + gram;
  };
  Index raw = design.intercept, width = 0;
  for (const Panel& panel : design.panels) raw += panel.values.cols();
  for (const BandedTerm& term : design.banded) width += term.width;
  std::vector<WrittenCurve> curves;
  if (cost(raw + width, 0) > cost(raw, 2 * std::ssize(design.banded))) return curves;
  for (const BandedTerm& term : design.banded) {
    curves.emplace_back(term, basis.centre.empty() ? nullptr : &basis.centre[term.position]);
  }
  return curves;
}

Layout::Layout(const Design& source, const Basis& basis, Use use)
    : design(source), curves(curves_to_write(source, basis)), scattered(source, curves.empty()) {
  origins.reserve(design.columns + 2 * dense::kColumnGroup);
  if (design.intercept) origins.push_back(0);
  for (const Panel& panel : design.panels) {
    for (Index j = 0; j < panel.values.cols(); ++j) origins.push_back(panel.position + j);
  }
  for (const WrittenCurve& curve : curves) {
    for (Index j = 0; j < curve.term.width; ++j) origins.push_back(curve.term.position + j);
  }
  raw = std::ssize(origins);
  dense = raw + std::ssize(basis.replacements);
  first_scattered = round_up(dense, dense::kColumnGroup);
  origins.resize(first_scattered, -1);
  origins.insert(origins.end(), scattered.positions.begin(), scattered.positions.end());

  // Only curves that stand alone can have a centre, and their B-splines sum to 1.
  for (Band& band : scattered.bands) {
    if (basis.centre.empty()) break;
    const std::span own(&basis.centre[band.position], band.width);
    if (std::ranges::count(own, 0.0) == band.width) continue;
    auto& moved = centred_transforms.emplace_back(band.shares(0), band.shares(band.size));
    for (Index k = 0; k < std::ssize(moved); ++k) moved[k] -= own[k % band.width];
    band.transform = moved.data();
  }

  positions = origins;
  Index slot = raw;
  for (const auto& [column, combination] : basis.replacements) {
    std::replace(positions.begin(), positions.end(), column, Index{-1});
    positions[slot++] = column;
    combinations.push_back(centred_to_slots(combination.data()));
  }
  centre.resize(raw);
  for (Index s = 0; s < raw && !basis.centre.empty(); ++s) centre[s] = basis.centre[origins[s]];

  const auto order = design.panels.empty() ? in_place::Order::neither
                                           : in_place::order_of(design.panels[0].values);
  if (use == Use::products && design.panels.size() == 1 && curves.empty() && dense == raw)
    direct = order;
  // Short runs of a column are slow to fetch, so they must save more.
  const Index most = order == in_place::Order::by_row ? kTileValues : 50 * kTileValues;
  while (use != Use::squares && direct != in_place::Order::by_column &&
         height > RowRange::kRowGroup && height * raw > most) {
    height /= 2;
  }

  cross_start = dense::gram_size(dense);
  pairs_start = cross_start + scattered.cross_rows * round_up(dense, kLanes);
  gram_size = round_up(pairs_start + scattered.pairs_size, kLanes);

  std::tie(row_cost, gram_cost) = costs_of_row(raw, dense, scattered.entries_per_row);
}

void Layout::to_slots(const double* coef, double* out) const {
  for (Index s = 0; s < slots(); ++s) out[s] = positions[s] < 0 ? 0.0 : coef[positions[s]];
  if (scattered.bands.empty()) return;
  std::vector<double> own(coef, coef + design.columns);
  for (Index s = raw; s < dense; ++s) own[positions[s]] = 0;
  scattered.bands.to_slots(own.data(), out + first_scattered);
}

void Layout::from_slots(const double* values, double* out) const {
  scattered.bands.from_slots(values + first_scattered, out);
  for (Index s = 0; s < slots(); ++s) {
    if (positions[s] >= 0) out[positions[s]] = values[s];
  }
}

// A column is at most its greatest share in a row's B-splines times the sum of their magnitudes.
// That bound is seldom twice the truth.
void Layout::magnitudes_from_slots(const double* values, double* out) const {
  for (const Band& band : scattered.bands) {
    std::fill_n(out + band.position, band.width, 0.0);
    for (Index s = 0; s < band.size; ++s) {
      const double size = values[first_scattered + band.slot + s];
      for (Index j = 0; j < band.width; ++j) {
        raise_magnitude(out[band.position + j], size * std::abs(band.shares(s)[j]));
      }
    }
  }
  for (Index s = 0; s < slots(); ++s) {
    if (positions[s] >= 0) out[positions[s]] = values[s];
  }
}

void Layout::squares_from_slots(const double* values, double* out) const {
  for (const Band& band : scattered.bands) {
    std::copy_n(values + first_scattered + band.slot, band.width, out + band.position);
  }
  for (Index s = 0; s < slots(); ++s) {
    if (positions[s] >= 0) out[positions[s]] = values[s];
  }
}

std::vector<double> Layout::centred_to_slots(const double* combination) const {
  std::vector<double> out(origins.size());
  for (std::size_t s = 0; s < out.size(); ++s)
    out[s] = origins[s] < 0 ? 0 : combination[origins[s]];
  scattered.bands.to_slots(combination, out.data() + first_scattered);
  return out;
}

std::vector<double> Layout::quadratic_form(const double* block, Index step) const {
  std::vector<double> form(slots() * slots());
  for (Index a = 0; a < slots(); ++a) {
    for (Index b = 0; b <= a && positions[a] >= 0; ++b) {
      const Index i = positions[a], j = positions[b];
      if (j >= 0) form[a * slots() + b] = block[i * step + j] + (a == b ? 0 : block[j * step + i]);
    }
  }
  std::vector<double> column(design.columns), spread;
  for (const Band& band : scattered.bands) {
    // Each of the band's columns against every slot, and then each of its B-splines.
    spread.assign((band.width + 1) * slots(), 0.0);
    for (Index j = 0, own = band.position; j < band.width; ++j, ++own) {
      if (is_replaced(own)) continue;
      for (Index i = 0; i < design.columns; ++i) {
        column[i] = block[i * step + own] + block[own * step + i];
      }
      to_slots(column.data(), &spread[j * slots()]);
    }
    double* __restrict row = &spread[band.width * slots()];
    for (Index s = 0, a = first_scattered + band.slot; s < band.size; ++s, ++a) {
      std::fill_n(row, slots(), 0.0);
      for (Index j = 0; j < band.width; ++j) {
        const double share = band.shares(s)[j], *from = &spread[j * slots()];
        for (Index b = 0; b < slots(); ++b) row[b] += share * from[b];
      }
      row[a] /= 2;
      for (Index b = 0; b < slots(); ++b) form[std::max(a, b) * slots() + std::min(a, b)] = row[b];
    }
  }
  return form;
}

bool Layout::is_replaced(Index column) const {
  return std::binary_search(positions.begin() + raw, positions.begin() + dense, column);
}

void Layout::add_banded_gram(const double* sums, double* out, Index step) const {
  const Index p = design.columns;
  std::vector<double> by_column, row(p);
  std::vector<char> done(p);
  for (const Band& band : scattered.bands) {
    by_column.resize(band.size * p);
    const double* own = sums + band.slot * slots();
    for (Index s = 0; s < band.size; ++s) from_slots(own + s * slots(), &by_column[s * p]);
    for (Index j = 0, column = band.position; j < band.width; ++j, ++column) {
      if (is_replaced(column)) continue;
      std::ranges::fill(row, 0.0);
      for (Index s = 0; s < band.size; ++s) {
        const double share = band.shares(s)[j], *from = &by_column[s * p];
        for (Index i = 0; i < p; ++i) row[i] += share * from[i];
      }
      double size = 0;
      for (Index s = 0; s < band.size; ++s) {
        const double square = own[s * slots() + first_scattered + band.slot + s];
        size += band.shares(s)[j] * band.shares(s)[j] * std::abs(square);
      }
      done[column] = true;
      // A column that is 0 in every row leaves only the rounding of its B-splines' sums.
      if (std::abs(row[column]) < 64 * kEpsilon * size) continue;
      out[column * step + column] += row[column];
      for (Index i = 0; i < p; ++i) {
        if (done[i]) continue;
        out[column * step + i] += row[i];
        out[i * step + column] += row[i];
      }
    }
  }
}

}  // namespace likely
