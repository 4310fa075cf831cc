#include "linalg/tile.hpp"

#include <algorithm>

#include "base/arrays.hpp"

namespace likely {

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
  // A Gram matrix that is wide or has factors hides all the fetching, which a copy would wait for.
  const bool hidden = expects_grams_ && (layout_.raw >= 16 || !layout_.design.terms.empty());
  if (hidden) {
    for (const CodedTerm& term : layout_.design.terms) {
      for (const CodedFactor& factor : term.factors) ask(factor.codes);
    }
    for (const Numbers* values : beside_) ask(*values);
  }
  (hidden ? during_gram_ : ahead_) = Ahead(runs_);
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
  const Ahead rest = dense::add_gram(x_, w, scratch_, gram, std::exchange(during_gram_, {}));
  if (!scattered_) return;
  scattered_->add_cross(x_, w, by_row_, gram + layout_.cross_start, rest);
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
  // With no branch in their loops, the processor waits for many rows of a large table at once.
  Scattered::Destination kept[kTileRows];
  std::size_t count = 0;
  for (Index i = 0; i < rows_.count; ++i) {
    kept[count] = {i, static_cast<Index>(group[i]) * step};
    count += group[i] >= 0;
  }
  const std::span rows(kept, count);
  for (const auto [i, start] : rows) add_scaled(out + start, by_row_ + i * width, 1.0, width);
  if (scattered_) scattered_->add_by_group(r, rows, out + layout_.first_scattered);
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
  parallel_indices(layout_.dense, 128, [&](Index a) {
    const double* row = gram + dense::gram_index(a, 0);
    for (Index b = 0; b <= a; ++b) add(a, b, row[dense::gram_index(0, b)]);
  });
  if (!scattered_) return;
  const Index first = layout_.first_scattered, width = round_up(layout_.dense, kLanes);
  for (Index r = 0; r < layout_.scattered.cross_rows; ++r) {
    const double* row = gram + layout_.cross_start + r * width;
    for (const Index a : scattered_->slots_of(r)) {
      for (Index b = 0; b < layout_.dense; ++b) add(first + a, b, row[b]);
    }
  }
  scattered_->unpack_pairs(gram + layout_.pairs_start, [&](Index a, Index b, double value) {
    add(first + a, first + b, value);
  });
  if (splines > 0) layout_.add_banded_gram(banded.data(), out, step);
}

}  // namespace likely
