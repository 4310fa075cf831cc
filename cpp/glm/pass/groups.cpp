#include "glm/pass/groups.hpp"

#include "linalg/codes.hpp"

namespace likely::glm {
namespace {

// Each effect of a level has the slots of the design, then that level's effects.
Index step_of(const Layout& layout, const Grouping& term) {
  return round_up(layout.slots() + term.width(), kLanes);
}

std::vector<std::int32_t> levels_of(const Grouping& term, const Numbers& keep) {
  std::vector<std::int32_t> levels(term.codes.rows());
  each_level_of(term.codes, term.levels, [&](Index i, std::int32_t level) {
    levels[i] = !keep || keep(i) != 0 ? level : -1;
  });
  return levels;
}

// Rows seldom come in the order of their levels, and a large table is far from the cache.
LIKELY_INLINE void prefetch(const Matrix& table, const std::int32_t* levels, Index count) {
  for (Index i = 0; i < count && table.size() > 100'000; ++i) {
    const double* own = table.col(std::max(levels[i], 0)).data();
    const auto address = reinterpret_cast<std::uintptr_t>(own);
    const std::uintptr_t end = address + std::min<Index>(table.rows(), 64) * sizeof(double);
    for (std::uintptr_t line = address / 64 * 64; line < end; line += 64)
      __builtin_prefetch(reinterpret_cast<const void*>(line), 0, 2);
  }
}

constexpr Index kLevelsARun = 1024;

// Lists the levels of the second term that meet each of the first, in the order of their rows.
void find_pairs(std::span<const std::int32_t> first, Index first_count,
                std::span<const std::int32_t> second, Index second_count, Crossing& own) {
  const Index rows = std::ssize(first), pieces = workers_for(rows >> 15);
  const auto order = long_buffer<std::int32_t>(rows);
  const std::vector<Index> ends = sort_by_level<Index>(
      rows, first_count, [&](Index i) { return first[i]; },
      [&](Index i, Index place) { order[place] = i; });
  own.pairs.assign(rows, -1);
  own.starts.assign(first_count + 1, 0);
  std::vector<std::vector<std::int32_t>> lists(pieces);
  parallel_for(pieces, [&](Index piece) {
    std::vector<std::int32_t> met, latest(second_count, -1);
    for (Index l = piece * first_count / pieces; l < (piece + 1) * first_count / pieces; ++l) {
      const Index start = std::ssize(met);
      for (Index k = ends[l]; k < ends[l + 1]; ++k) {
        const std::int32_t other = second[order[k]];
        if (other < 0) continue;
        if (latest[other] < start) {
          latest[other] = std::ssize(met);
          met.push_back(other);
        }
        own.pairs[order[k]] = latest[other] - start;
      }
      own.starts[l + 1] = std::ssize(met) - start;
    }
    lists[piece] = std::move(met);
  });
  std::partial_sum(own.starts.begin(), own.starts.end(), own.starts.begin());
  for (const auto& met : lists) own.levels.insert(own.levels.end(), met.begin(), met.end());
  parallel_indices(rows, 1 << 16, [&](Index i) {
    if (own.pairs[i] >= 0) own.pairs[i] += own.starts[first[i]];
  });
}

}  // namespace

std::vector<Crossing> cross(const std::vector<Grouping>& groups, const Numbers& keep) {
  std::vector<std::vector<std::int32_t>> levels;
  std::vector<Crossing> crossings;
  for (Index f = 0; f < std::ssize(groups) && groups.size() > 1; ++f) {
    levels.push_back(levels_of(groups[f], keep));
    for (Index g = f + 1; g < std::ssize(groups); ++g) crossings.push_back({f, g, {}, {}, {}});
  }
  for (Crossing& own : crossings) {
    find_pairs(levels[own.first], groups[own.first].levels, levels[own.second],
               groups[own.second].levels, own);
  }
  return crossings;
}

void GroupTables::operator+=(const GroupTables& other) {
  for (std::size_t f = 0; f < terms.size(); ++f) terms[f] += other.terms[f];
  for (std::size_t c = 0; c < pairs.size(); ++c) pairs[c] += other.pairs[c];
}

GroupTile::GroupTile(const std::vector<Grouping>& groups, std::span<const Crossing> crossings,
                     const Layout& layout, Index piece_rows)
    : groups_(groups),
      crossings_(crossings),
      layout_(layout),
      terms_(groups.size()),
      piece_rows_(piece_rows) {
  if (piece_rows > 0) take_destinations();
  for (Index f = 0, first = 0; f < std::ssize(groups); ++f) {
    terms_[f].values.resize(groups[f].width());
    for (Column& column : terms_[f].values) std::ranges::fill(column.values, 1.0);
    terms_[f].first = first;
    terms_[f].step = step_of(layout, groups[f]);
    first += groups[f].levels * groups[f].width();
  }
}

void GroupTile::load(RowRange rows, std::span<const Index> skipped) {
  rows_ = rows;
  for (std::size_t f = 0; f < terms_.size(); ++f) {
    Term& term = terms_[f];
    groups_[f].codes.visit([&, levels = groups_[f].levels](const auto codes) {
      std::int32_t* __restrict const out = term.levels;
      std::int32_t signs = 0;
      const auto read = [&](const auto* from, auto step) {
        for (Index i = 0; i < rows.count; ++i)
          signs |= out[i] = level_of(read_value(from + i * step), levels);
      };
      if (codes.row_step == 1) {
        const Index count = std::min(rows.count, codes.rows - rows.following);
        for (Index i = 0; rows.following > 0 && i < count; i += 64 / sizeof *codes.data)
          __builtin_prefetch(codes.at(rows.following + i, 0), 0, 2);
        read(codes.at(rows.first, 0), std::integral_constant<Index, 1>{});
      } else {
        read(codes.at(rows.first, 0), codes.row_step);
      }
      term.complete = signs >= 0 && skipped.empty();
    });
    std::fill(term.levels + rows.count, term.levels + rows.padded(), 0);
    for (const Index i : skipped) term.levels[i] = -1;
    for (std::size_t a = 0; a < term.values.size(); ++a) {
      if (!groups_[f].values[a]) continue;
      dense::copy(groups_[f].values[a], rows, nullptr, term.values[a], 0);
      for (const Index i : skipped) term.values[a][i] = 0;
    }
  }
  for (std::size_t k = 0; k < destinations_.size(); ++k) {
    const std::size_t terms = terms_.size();
    const std::int32_t* own =
        k < terms ? terms_[k].levels : &crossings_[k - terms].pairs[rows.first];
    first_place_ = std::ssize(destinations_[k]);
    destinations_[k].insert(destinations_[k].end(), own, own + rows.count);
  }
}

GroupTile::Destinations GroupTile::take_destinations() {
  Destinations next(terms_.size() + crossings_.size());
  for (auto& places : next) places.reserve(piece_rows_);
  return std::exchange(destinations_, std::move(next));
}

Column GroupTile::Term::level_column(Index padded) const {
  Column column;
  std::copy_n(levels, padded, column.values);
  return column;
}

// Sorted rows repeat a level, and sums into one place wait for each other. So four runs take turns.
template <class Body>
LIKELY_INLINE void GroupTile::each_row(const Term& term, Body body) const {
  constexpr Index kQuarter = kTileRows / 4;
  if (rows_.count < kTileRows) {
    for (Index i = 0, count = rows_.count; i < count; ++i) {
      if (term.levels[i] >= 0) body(i, term.levels[i]);
    }
    return;
  }
  const auto sweep = [&](auto complete) {
    for (Index first = 0; first < kQuarter; ++first) {
#pragma GCC unroll 4
      for (Index k = 0; k < 4; ++k) {
        const Index i = first + k * kQuarter;
        if (complete || term.levels[i] >= 0) body(i, term.levels[i]);
      }
    }
  };
  term.complete ? sweep(std::true_type{}) : sweep(std::false_type{});
}

template <class Body>
LIKELY_INLINE void GroupTile::each_place(const Term& term, Body body) const {
  if (piece_rows_ == 0) return each_row(term, body);
  for (Index i = 0, count = rows_.count, first = first_place_; i < count; ++i) body(i, first + i);
}

template <class Body>
LIKELY_INLINE void GroupTile::each_pair(const Crossing& crossing, bool by_row, Body body) const {
  const Term &first = terms_[crossing.first], &second = terms_[crossing.second];
  const std::int32_t* pairs = crossing.pairs.data() + rows_.first;
  Index place = 0;
  for (const Column& a : first.values) {
    for (const Column& b : second.values) {
      each_row(first, [&](Index i, Index) {
        if (pairs[i] >= 0) body(i, place + (by_row ? first_place_ + i : pairs[i]), a[i] * b[i]);
      });
      place += by_row ? piece_rows_ : std::ssize(crossing.levels);
    }
  }
}

void GroupTile::add_product(const double* effects, double* out) const {
  for (std::size_t f = 0; f < terms_.size(); ++f) {
    const Term& term = terms_[f];
    for (std::size_t a = 0; a < term.values.size(); ++a, effects += groups_[f].levels) {
      if (groups_[f].values[a]) {
        each_row(term, [=, values = term.values[a].values](Index i, Index level) {
          out[i] += values[i] * effects[level];
        });
      } else {
        each_row(term, [=](Index i, Index level) { out[i] += effects[level]; });
      }
    }
  }
}

void GroupTile::add_transposed(const double* r, double* out) const {
  for (std::size_t f = 0; f < terms_.size(); ++f) {
    const Term& term = terms_[f];
    for (std::size_t a = 0; a < term.values.size(); ++a, out += places(groups_[f].levels)) {
      if (groups_[f].values[a]) {
        each_place(term, [=, values = term.values[a].values](Index i, Index place) {
          out[place] += values[i] * r[i];
        });
      } else {
        each_place(term, [=](Index i, Index place) { out[place] += r[i]; });
      }
    }
  }
}

void GroupTile::add_gram(const Tile& tile, const double* w, GroupTables& tables) const {
  Column weighted;
  for (std::size_t f = 0; f < terms_.size(); ++f) {
    const Term& term = terms_[f];
    const Index length = tables.terms[f].rows();
    Column column = term.level_column(rows_.padded());
    if (piece_rows_ > 0) {
      std::iota(column.values, column.values + rows_.count, static_cast<double>(first_place_));
    } else {
      prefetch(tables.terms[f], term.levels, rows_.count);
    }
    double* table = tables.terms[f].data();
    for (const Column& values : term.values) {
      each_pack(rows_.padded(), [&](Index i) {
        store(weighted + i, likely::load(w + i) * likely::load(values + i));
      });
      tile.add_by_group(weighted, column, length, table);
      double* own = table + layout_.slots();
      for (const Column& other : term.values) {
        each_place(term,
                   [&](Index i, Index place) { own[place * length] += weighted[i] * other[i]; });
        ++own;
      }
      table += term.step;
    }
  }
  for (std::size_t c = 0; c < crossings_.size(); ++c) {
    double* table = tables.pairs[c].data();
    each_pair(crossings_[c], piece_rows_ > 0,
              [&](Index i, Index place, double value) { table[place] += w[i] * value; });
  }
}

void GroupTile::add_quadratic(const Tile& tile, const GroupTables& tables, double* out) const {
  Column products;
  for (std::size_t f = 0; f < terms_.size(); ++f) {
    const Term& term = terms_[f];
    const Index length = tables.terms[f].rows();
    prefetch(tables.terms[f], term.levels, rows_.count);
    const double* table = tables.terms[f].data();
    for (const Column& values : term.values) {
      tile.dot_by_group(term.level_column(rows_.padded()), length, table, products);
      each_row(term, [&](Index i, Index level) {
        double total = 2 * products[i];
        const double* own = table + level * length + layout_.slots();
        for (const Column& other : term.values) total += other[i] * *own++;
        out[i] += values[i] * total;
      });
      table += term.step;
    }
  }
  for (std::size_t c = 0; c < tables.pairs.size(); ++c) {
    const double* table = tables.pairs[c].data();
    each_pair(crossings_[c], false,
              [&](Index i, Index place, double value) { out[i] += 2 * table[place] * value; });
  }
}

void GroupTile::mix(std::uint64_t* hashes) const {
  for (const Term& term : terms_) {
    dense::mix(term.level_column(rows_.padded()), rows_.padded(), hashes);
    for (const Column& values : term.values) dense::mix(values, rows_.padded(), hashes);
  }
}

GroupTables GroupTile::zeros() const {
  GroupTables tables;
  for (std::size_t f = 0; f < terms_.size(); ++f) {
    tables.terms.push_back(
        likely::zeros(terms_[f].step * groups_[f].width(), places(groups_[f].levels)));
  }
  for (const Crossing& crossing : crossings_) {
    const Index width = groups_[crossing.first].width() * groups_[crossing.second].width();
    tables.pairs.push_back(likely::zeros(places(std::ssize(crossing.levels)), width));
  }
  return tables;
}

GroupTables from_slots(const Layout& layout, const std::vector<Grouping>& groups,
                       GroupTables sums) {
  for (std::size_t f = 0; f < sums.terms.size(); ++f) {
    const Index p = layout.design.columns, q = groups[f].width(), step = step_of(layout, groups[f]);
    Matrix table(groups[f].levels, q * (p + q));
    parallel_indices(table.rows(), kLevelsARun, [&](Index l) {
      thread_local std::vector<double> row;
      row.assign(p + q, 0.0);
      for (Index a = 0; a < q; ++a) {
        const double* slots = &sums.terms[f](a * step, l);
        layout.from_slots(slots, row.data());
        std::copy_n(slots + layout.slots(), q, row.data() + p);
        for (Index j = 0; j < p + q; ++j) table(l, a * (p + q) + j) = row[j];
      }
    });
    sums.terms[f] = std::move(table);
  }
  return sums;
}

GroupTables to_slots(const Layout& layout, const std::vector<Grouping>& groups,
                     const GroupTables& form) {
  GroupTables tables{{}, form.pairs};
  for (std::size_t f = 0; f < form.terms.size(); ++f) {
    const Index p = layout.design.columns, q = groups[f].width(), step = step_of(layout, groups[f]);
    Matrix& table = tables.terms.emplace_back(zeros(q * step, groups[f].levels));
    parallel_indices(table.cols(), kLevelsARun, [&](Index l) {
      thread_local std::vector<double> row;
      row.resize(p + q);
      for (Index a = 0; a < q; ++a) {
        for (Index j = 0; j < p + q; ++j) row[j] = form.terms[f](l, a * (p + q) + j);
        layout.to_slots(row.data(), &table(a * step, l));
        std::copy_n(row.data() + p, q, &table(a * step + layout.slots(), l));
      }
    });
  }
  return tables;
}

}  // namespace likely::glm
