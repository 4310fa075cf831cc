#include "linalg/tile.hpp"

#include <algorithm>

#include "base/parallel.hpp"

namespace likely {

// A design of fewer values stays in the caches from one pass to the next.
constexpr Index kCachedValues = 100'000;

// A tile of so many values stays in the second cache, beside the next one.
constexpr Index kTileValues = 20'000;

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

  const Index scattered_slots = slots() - first_scattered;
  cross_start = dense::gram_size(dense);
  pairs_start = cross_start + scattered_slots * round_up(dense, kLanes);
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

Tile::Tile(const Layout& layout)
    : layout_(layout), scattered_(Scattered::make(layout.design, layout.curves.empty())) {
  // The extra cache line keeps the columns from falling on the same cache sets.
  const Index step = layout.height + 8, columns = layout.first_scattered;
  memory_ = Buffer<double>((2 * columns + dense::kScratchColumns) * step);
  x_ = {memory_.data(), step, layout.dense, 0};
  scratch_ = x_[columns];
  by_row_ = x_[columns + dense::kScratchColumns];
  std::fill(x_[layout.dense], x_[columns], 0.0);
  if (layout.design.intercept) std::fill_n(x_[0], step, 1.0);
}

void Tile::look_ahead(RowRange rows) {
  runs_.clear();
  const auto ask = [&](const Numbers& values) {
    values.visit([&](const auto& view) {
      if (rows.following == 0 || rows.following >= view.rows) return;
      const auto add = [&](const auto* first, Index count) {
        const auto address = reinterpret_cast<std::uintptr_t>(first);
        runs_.push_back({address / 64 * 64, address + count * sizeof *first});
      };
      if (view.row_step == 1) {
        for (Index j = 0; j < view.cols; ++j) add(view.at(rows.following, j), rows.count);
      } else if (view.row_step > 0 && view.row_step <= view.cols + 8) {
        add(view.at(rows.following, 0), rows.count * view.row_step);
      } else if (view.col_step == 1) {
        const Index end = std::min(rows.following + rows.count, view.rows);
        for (Index i = rows.following; i < end; ++i) add(view.at(i, 0), view.cols);
      }
    });
  };
  for (const Panel& panel : layout_.design.panels) ask(panel.values);
  for (const WrittenCurve& curve : layout_.curves) ask(curve.term.margins[0].x);
  // A wide Gram matrix takes long enough to hide all the fetching, which a copy would wait for.
  (expects_grams_ && layout_.raw >= 16 ? during_gram_ : ahead_) = Ahead(runs_);
}

void Tile::load(RowRange rows, std::span<const Index> skipped) {
  const bool fits = layout_.height * layout_.raw < 10 * kTileValues;
  if (fits && layout_.design.rows * layout_.raw > kCachedValues) look_ahead(rows);
  rows_ = rows;
  x_.rows = rows.padded();
  const Index first = layout_.design.intercept ? 1 : 0;
  Index slot = first;
  if (scattered_) scattered_->load(rows, skipped);
  copied_ = layout_.direct == in_place::Order::neither ||
            (layout_.direct == in_place::Order::by_column && !skipped.empty());
  if (!copied_) return;
  for (const Panel& panel : layout_.design.panels) {
    dense::copy(panel.values, rows, layout_.centre.data() + slot, x_[slot], x_.step, ahead_);
    slot += panel.values.cols();
  }
  for (const WrittenCurve& curve : layout_.curves) {
    curve.write(rows, x_[slot], x_.step);
    slot += curve.term.width;
  }
  for (const Index i : skipped) {
    for (Index j = first; j < slot; ++j) x_[j][i] = 0;
  }
  for (const auto& combination : layout_.combinations) {
    double* column = x_[slot++];
    std::fill_n(column, x_.rows, 0.0);
    add_product_compensated(combination.data(), column);
    std::fill(column + rows_.count, column + x_.rows, 0.0);
    for (const Index i : skipped) column[i] = 0;
  }
}

void Tile::add_product(const double* coef, double* out) const {
  if (copied_) {
    dense::add_product(x_, coef, out, ahead_);
  } else {
    const Index first = layout_.design.intercept;
    for (Index i = 0; first && i < rows_.count; ++i) out[i] += coef[0];
    in_place::add_product(layout_.design.panels[0].values, rows_, layout_.centre.data() + first,
                          coef + first, out, ahead_);
  }
  if (scattered_) scattered_->add_product(coef + layout_.first_scattered, out);
}

void Tile::add_product_compensated(const double* combination, double* out) const {
  if (scattered_) scattered_->add_product(combination + layout_.first_scattered, out);
  std::fill_n(scratch_, x_.rows, 0.0);
  const Columns raw{x_.data, x_.step, layout_.raw, x_.rows};
  dense::add_product_compensated(raw, combination, out, scratch_);
  add_scaled(out, scratch_, 1.0, x_.rows);
}

void Tile::add_transposed(const double* r, double* out) const {
  if (copied_) {
    dense::add_transposed(x_, r, out, ahead_);
  } else {
    const Index first = layout_.design.intercept;
    Pack total{};
    for (Index i = 0; i < x_.rows; i += kLanes) total += likely::load(r + i);
    if (first) out[0] += sum(total);
    in_place::add_transposed(layout_.design.panels[0].values, rows_, layout_.centre.data() + first,
                             r, out + first, ahead_);
  }
  if (scattered_) scattered_->add_transposed(r, out + layout_.first_scattered);
}

void Tile::add_squares(const double* w, double* out) const {
  for (Index j = 0; j < x_.count; ++j) {
    Pack total{};
    for (Index i = 0; i < x_.rows; i += kLanes) {
      total += likely::load(w + i) * likely::load(x_[j] + i) * likely::load(x_[j] + i);
    }
    out[j] += sum(total);
  }
  const Bands& bands = layout_.scattered.bands;
  std::vector<double> coef(bands.empty() ? 0 : layout_.scattered.positions.size());
  for (const Band& band : bands) {
    for (Index j = 0; j < band.width; ++j) {
      for (Index s = 0; s < band.size; ++s) coef[band.slot + s] = band.shares(s)[j];
      std::fill_n(scratch_, x_.rows, 0.0);
      scattered_->add_product(coef.data(), scratch_);
      double& total = out[layout_.first_scattered + band.slot + j];
      for (Index i = 0; i < rows_.count; ++i) total += w[i] * scratch_[i] * scratch_[i];
    }
    std::fill_n(&coef[band.slot], band.size, 0.0);
  }
  for (Index i = 0; scattered_ && i < rows_.count; ++i) {
    scattered_->entries(i, entries_);
    for (const auto [slot, value] : entries_) {
      if (slot >= bands.slots()) out[layout_.first_scattered + slot] += w[i] * value * value;
    }
  }
}

void Tile::add_gram(const double* w, double* gram) const {
  dense::add_gram(x_, w, scratch_, gram, std::exchange(during_gram_, {}));
  if (!scattered_) return;
  dense::weighted_rows(x_, w, by_row_);
  scattered_->add_cross(by_row_, x_.count, gram + layout_.cross_start);
  scattered_->add_pairs(w, gram + layout_.pairs_start);
}

void Tile::quadratic(const std::vector<double>& form, double* out) const {
  const Index step = layout_.slots();
  std::fill_n(out, x_.rows, 0.0);
  dense::add_quadratic(x_, form.data(), step, out);
  if (scattered_) scattered_->add_quadratic(x_, form.data(), step, layout_.first_scattered, out);
}

void Tile::add_by_group(const double* r, const double* group, Index step, double* out) const {
  const Index width = round_up(x_.count, kLanes);
  dense::weighted_rows(x_, r, by_row_);
  for (Index i = 0; i < rows_.count; ++i) {
    if (group[i] < 0) continue;
    double* sums = out + static_cast<Index>(group[i]) * step;
    add_scaled(sums, by_row_ + i * width, 1.0, width);
    if (!scattered_) continue;
    scattered_->entries(i, entries_);
    for (const auto [slot, value] : entries_) sums[layout_.first_scattered + slot] += r[i] * value;
  }
}

void Tile::dot_by_group(const double* group, Index step, const double* table, double* out) const {
  for (Index i = 0; i < rows_.count; ++i) {
    out[i] = 0;
    if (group[i] < 0) continue;
    const double* values = table + static_cast<Index>(group[i]) * step;
    double total = 0;
    for (Index j = 0; j < x_.count; ++j) total += x_[j][i] * values[j];
    if (scattered_) scattered_->entries(i, entries_);
    for (const auto [slot, value] : entries_)
      total += values[layout_.first_scattered + slot] * value;
    out[i] = total;
  }
}

void Tile::raise_magnitudes(double* magnitudes) const {
  for (Index j = 0; j < x_.count; ++j) {
    raise_magnitude(magnitudes[j], dense::magnitude(x_[j], x_.rows));
  }
  if (scattered_) scattered_->raise_magnitudes(magnitudes + layout_.first_scattered);
}

void Tile::mix(std::uint64_t* hashes) const {
  Index copied = layout_.raw;
  for (const WrittenCurve& curve : layout_.curves) copied -= curve.term.width;
  dense::mix({x_.data, x_.step, copied, x_.rows}, hashes);
  for (const WrittenCurve& curve : layout_.curves) mix_arguments(curve.term, rows_, hashes);
  if (scattered_) scattered_->mix(hashes);
}

void Tile::unpack_gram(const double* gram, double* out, Index step) const {
  const Index* positions = layout_.positions.data();
  const Index slots = layout_.slots(), splines = layout_.scattered.bands.slots();
  std::vector<double> banded(splines * slots);
  const auto add = [&](Index a, Index b, double value) {
    const Index s = a - layout_.first_scattered, t = b - layout_.first_scattered;
    if (0 <= s && s < splines) banded[s * slots + b] += value;
    if (0 <= t && t < splines && s != t) banded[t * slots + a] += value;
    const Index i = positions[a], j = positions[b];
    if (i < 0 || j < 0) return;
    out[i * step + j] += value;
    if (i != j) out[j * step + i] += value;
  };
  for (Index a = 0; a < layout_.dense; ++a) {
    if (a % 256 == 255) check_interrupt();
    const double* row = gram + dense::gram_index(a, 0);
    for (Index b = 0; b <= a; ++b) add(a, b, row[dense::gram_index(0, b)]);
  }
  if (!scattered_) return;
  const Index first = layout_.first_scattered, width = round_up(layout_.dense, kLanes);
  for (Index a = first; a < layout_.slots(); ++a) {
    const double* row = gram + layout_.cross_start + (a - first) * width;
    for (Index b = 0; b < layout_.dense; ++b) add(a, b, row[b]);
  }
  scattered_->unpack_pairs(gram + layout_.pairs_start, [&](Index a, Index b, double value) {
    add(first + a, first + b, value);
  });
  if (splines > 0) layout_.add_banded_gram(banded.data(), out, step);
}

}  // namespace likely
