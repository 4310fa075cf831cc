#include "linalg/by_column.hpp"

#include <algorithm>
#include <numeric>

#include "base/parallel.hpp"
#include "linalg/scattered.hpp"

namespace likely {
namespace {

using Values = Eigen::Map<const Vector>;

Compressed scattered_rows(const Design& design, const Flags& used) {
  Compressed out;
  const auto scattered = Scattered::make(design);
  const ScatteredShape shape(design);
  const auto expected = static_cast<std::size_t>(shape.entries_per_row * design.rows + 1);
  out.places.reserve(expected);
  out.values.reserve(expected);
  std::vector<Entry> entries;
  for (Index row = 0; scattered && row < design.rows; ++row) {
    if (row % kTileRows == 0) {
      check_interrupt();
      scattered->load({row, std::min(kTileRows, design.rows - row)}, {});
    }
    scattered->entries(row % kTileRows, entries);
    const Band* last = nullptr;
    for (const auto [slot, value] : entries) {
      if (used[row] && slot < shape.bands.slots()) {
        // A row's B-splines of one term come together.
        const Band& band = shape.bands.of_slot(slot);
        for (Index j = 0; &band != last && j < band.width; ++j) {
          out.places.push_back(static_cast<std::int32_t>(band.position + j));
          out.values.push_back(0);
        }
        last = &band;
        Vector::Map(&*(out.values.end() - band.width), band.width) +=
            value * Values(band.shares(slot - band.slot), band.width);
      }
      if (!used[row] || shape.positions[slot] < 0) continue;
      out.places.push_back(static_cast<std::int32_t>(shape.positions[slot]));
      out.values.push_back(value);
    }
    out.starts.push_back(std::ssize(out.places));
  }
  return out;
}

}  // namespace

Compressed Compressed::transposed(Index lines) const {
  Compressed out{std::vector<std::int64_t>(lines + 1), {}, {}};
  std::vector<std::int64_t> ends(lines, -1);
  const auto each_entry = [&](auto body) {
    for (std::int32_t line = 0; line + 1 < std::ssize(starts); ++line) {
      if (line % 4096 == 4095) check_interrupt();
      for (auto e = starts[line]; e < starts[line + 1]; ++e) body(line, places[e], values[e]);
    }
  };
  each_entry([&](std::int32_t line, std::int32_t place, double) {
    out.starts[place + 1] += std::exchange(ends[place], line) != line;
  });
  std::partial_sum(out.starts.begin(), out.starts.end(), out.starts.begin());
  out.places.resize(out.starts.back());
  out.values.resize(out.starts.back());
  ends = out.starts;
  const bool repeats = out.places.size() < places.size();
  each_entry([&](std::int32_t line, std::int32_t place, double value) {
    auto& end = ends[place];
    if (repeats && end > out.starts[place] && out.places[end - 1] == line) {
      out.values[end - 1] += value;
    } else {
      out.places[end] = line;
      out.values[end++] = value;
    }
  });
  return out;
}

double ColumnView::dot(const double* r) const {
  if (!rows) return Values(values, count).dot(Values(r, count));
  double total = 0;
  for (Index e = 0; e < count; ++e) total += values[e] * r[rows[e]];
  return total;
}

void ColumnView::add_to(double* __restrict r, double factor, const double* w) const {
  Index e = 0;
  // The next column in memory is usually the next one wanted.
  const Ahead::Run next{reinterpret_cast<std::uintptr_t>(values + count),
                        reinterpret_cast<std::uintptr_t>(values + count) + sizeof(double) * count};
  for (Ahead ahead({&next, 1}); !rows && e + 8 <= count; e += 8) {
    ahead.fetch();
    for (Index k = e; k < e + 8; k += kLanes) {
      store(r + k, load(r + k) + (w ? factor * load(w + k) : splat(factor)) * load(values + k));
    }
  }
  for (; e < count; ++e) {
    const Index i = rows ? rows[e] : e;
    r[i] += factor * values[e] * (w ? w[i] : 1);
  }
}

std::pair<double, double> ColumnView::moments(const double* w) const {
  if (!rows) return {dot(w), Values(values, count).cwiseAbs2().dot(Values(w, count))};
  double squares = 0;
  for (Index e = 0; e < count; ++e) squares += values[e] * values[e] * w[rows[e]];
  return {dot(w), squares};
}

ByColumn::ByColumn(const Design& design, const std::vector<double>& centre, Flags used)
    : design_(design),
      centre_(centre),
      used_(std::move(used)),
      panel_of_(design.columns, kScattered),
      fetched_(design.columns),
      scattered_(scattered_rows(design, used_).transposed(design.columns)) {
  for (Index k = 0; k < std::ssize(design.panels); ++k) {
    std::fill_n(&panel_of_[design.panels[k].position], design.panels[k].values.cols(), k);
  }
  if (!design.intercept) return;
  panel_of_[0] = kIntercept;
  fetched_[0] = copies_.emplace_back(Matrix::Ones(design.rows, 1)).data();
}

void ByColumn::gather(std::span<const Index> columns, double* out, Index row_step,
                      Index column_step) const {
  // Blocks of rows keep the lines of both sides in the cache, whichever way each runs.
  constexpr Index kBlock = 16;
  for (Index first = 0, last = 0; first < std::ssize(columns); first = last) {
    const Index own = panel_of_[columns[first]];
    while (last < std::ssize(columns) && panel_of_[columns[last]] == own) ++last;
    const Panel& panel = design_.panels[own];
    panel.values.visit([&](const auto view) {
      const Index count = last - first, leading = columns[first];
      const bool runs =
          view.col_step == 1 && column_step == 1 && columns[last - 1] - leading == count - 1;
      for (Index i = 0; runs && i < view.rows; ++i) {
        const auto* from = view.at(i, leading - panel.position);
        double* __restrict to = out + i * row_step + first;
        for (Index c = 0; c < count; ++c) {
          to[c] = static_cast<double>(read_value(from + c)) - centre_[leading + c];
        }
      }
      for (Index top = 0; !runs && top < view.rows; top += kBlock) {
        const Index end = std::min(top + kBlock, view.rows);
        for (Index c = first; c < last; ++c) {
          const Index j = columns[c] - panel.position;
          const double centre = centre_[columns[c]];
          for (Index i = top; i < end; ++i) {
            out[i * row_step + c * column_step] = static_cast<double>(view(i, j)) - centre;
          }
        }
      }
    });
  }
  for (Index i = 0; i < design_.rows; ++i) {
    for (Index c = 0; !used_[i] && c < std::ssize(columns); ++c) {
      out[i * row_step + c * column_step] = 0;
    }
  }
}

void ByColumn::fetch(std::span<const Index> columns) {
  std::vector<Index> fresh;
  std::ranges::copy_if(columns, std::back_inserter(fresh),
                       [&](Index j) { return is_dense(j) && !fetched_[j]; });
  const Index count = std::ssize(fresh), run = 64;
  Matrix& copy = copies_.emplace_back(design_.rows, count);
  parallel_for(ceil_div(count, run), [&](Index piece) {
    const Index first = piece * run;
    gather(std::span(fresh).subspan(first, std::min(run, count - first)), &copy(0, first), 1,
           design_.rows);
  });
  for (Index c = 0; c < count; ++c) fetched_[fresh[c]] = &copy(0, c);
}

ColumnView ByColumn::operator[](Index column) const {
  if (is_dense(column)) return {fetched_[column], nullptr, design_.rows};
  const auto start = scattered_.starts[column];
  return {scattered_.values.data() + start, scattered_.places.data() + start,
          scattered_.starts[column + 1] - start};
}

void ByColumn::select(std::span<const Index> columns, Subset& subset) const {
  const Index n = design_.rows;
  Design& design = subset.design = {n, 0, false, {}, {}, {}};
  Compressed chosen;
  for (const Index j : columns) {
    const ColumnView view = (*this)[j];
    if (is_dense(j)) {
      design.panels.push_back({{MatrixView<double>{view.values, n, 1, 1, n}}, design.columns++});
      continue;
    }
    chosen.places.insert(chosen.places.end(), view.rows, view.rows + view.count);
    chosen.values.insert(chosen.values.end(), view.values, view.values + view.count);
    chosen.starts.push_back(std::ssize(chosen.places));
  }
  const Index width = std::ssize(columns) - design.columns;
  if (width == 0) return;
  const Compressed& rows = subset.rows = chosen.transposed(n);
  design.sparse = {{rows.starts.data(), n + 1, 1, 1, 1},
                   rows.places.data(),
                   rows.values.data(),
                   std::ssize(rows.values),
                   width,
                   design.columns};
  design.columns += width;
}

Matrix ByColumn::row_products() const {
  const Index n = design_.rows;
  std::vector<Index> columns;
  for (Index j = 0; j < design_.columns; ++j) {
    if (panel_of_[j] >= 0) columns.push_back(j);
  }
  // The Gram kernel serves, with rows and columns exchanged.
  const Index count = std::ssize(columns), runs = ceil_div(count, kTileRows);
  const Index pieces = std::clamp<Index>(runs / 4 * 2, 1, 8), step = kTileRows + 8;
  const Index lines = round_up(n, dense::kColumnGroup);
  const Vector ones = Vector::Ones(kTileRows);
  const Vector packed = ordered_sum(pieces, workers_for(pieces), [&](Index piece, int) {
    Vector sums = Vector::Zero(dense::gram_size(n));
    const Buffer<double> memory((lines + dense::kScratchColumns) * step);
    for (Index run = runs * piece / pieces; run < runs * (piece + 1) / pieces; ++run) {
      const RowRange range{run * kTileRows, std::min(kTileRows, count - run * kTileRows)};
      const Columns x{memory.data(), step, n, range.padded()};
      std::fill(x[range.count < kTileRows ? 0 : n], x[lines], 0.0);
      gather(std::span(columns).subspan(range.first, range.count), x.data, step, 1);
      dense::add_gram(x, ones.data(), x[lines], sums.data());
      check_interrupt();
    }
    return sums;
  });
  Matrix out(n, n);
  for (Index a = 0; a < n; ++a) {
    const double* row = packed.data() + dense::gram_index(a, 0);
    for (Index b = 0; b <= a; ++b) out(a, b) = out(b, a) = row[dense::gram_index(0, b)];
  }
  for (Index j = 0; j < design_.columns; ++j) {
    if (is_dense(j)) continue;
    const ColumnView view = (*this)[j];
    for (Index e = 0; e < view.count; ++e) view.add_to(&out(0, view.rows[e]), view.values[e]);
    if (j % 256 == 0) check_interrupt();
  }
  return out;
}

}  // namespace likely
