// A row of a banded term is a few runs of four consecutive slots: one for a curve, four for a
// surface. Sums go to cells, one for each combination of knot intervals, and are folded into slots
// afterwards. Cells never overlap, and a load that half overlaps a recent store is slow.
#include <algorithm>

#include "linalg/scattered.hpp"
#include "linalg/splines.hpp"

namespace likely {
namespace {

constexpr int kOrder = Margin::kOrder;
typedef double Quad __attribute__((vector_size(kOrder * sizeof(double)), aligned(sizeof(double))));

LIKELY_INLINE Quad& quad(double* at) { return *reinterpret_cast<Quad*>(at); }
LIKELY_INLINE const Quad& quad(const double* at) { return *reinterpret_cast<const Quad*>(at); }
LIKELY_INLINE double sum_of(const Quad& q) { return (q[0] + q[2]) + (q[1] + q[3]); }

// From the values of one run to the next. The excess keeps them off the same cache sets.
constexpr Index kRunStep = (kTileRows + 2) * kOrder;

Index runs_of(const BandedTerm& term) { return Index{1} << 2 * (term.margins.size() - 1); }

// Of one level.
Index cells_of(const BandedTerm& term) {
  Index cells = 1;
  for (const Margin& margin : term.margins) cells *= margin.size - kOrder + 1;
  return cells;
}

// How many cells of `b` can share a row with one cell of `a`.
Index cells_met(const BandedTerm& a, const BandedTerm& b) {
  if (&a == &b) return 1;
  const auto first = [](const BandedTerm& term) {
    return term.by->codes.visit([](const auto& v) { return static_cast<const void*>(v.data); });
  };
  const bool same_factor = a.by && b.by && first(a) == first(b) && a.by->shifts == b.by->shifts &&
                           a.by->codes.view.index() == b.by->codes.view.index() &&
                           a.by->codes.visit([](const auto& v) { return v.row_step; }) ==
                               b.by->codes.visit([](const auto& v) { return v.row_step; });
  return cells_of(b) * (same_factor ? 1 : b.levels);
}

// Writes the four B-splines of each row and the number of the first.
void evaluate(const Margin& margin, RowRange rows, double* values, std::int32_t* firsts) {
  Located at;
  at.find(margin, rows);
  const Margin::Piece* table = margin.pieces.data();
  for (Index i = 0; i < rows.count; ++i) {
    const Margin::Piece& piece = table[at.piece[i]];
    const double t = at.t[i], *c = piece.powers;
    quad(values + kOrder * i) = ((quad(c + 12) * t + quad(c + 8)) * t + quad(c + 4)) * t + quad(c);
    firsts[i] = piece.first;
  }
}

class Banded final : public Scattered {
 public:
  Banded(const std::vector<BandedTerm>& terms, std::unique_ptr<CodedColumns> coded)
      : coded_(std::move(coded)), scratch_(kTileRows * (2 + kOrder)), firsts_(kTileRows) {
    terms_.reserve(terms.size());
    Index most = 0;
    for (const BandedTerm& spec : terms) {
      Term& term = terms_.emplace_back(spec);
      // The first margin varies fastest, and the level slowest.
      std::vector<Index> offsets{0};
      term.starts = {slots_};
      Index stride = 1;
      for (const Margin& margin : spec.margins) {
        spread(term.starts, margin.size - kOrder + 1, stride);
        if (stride > 1) spread(offsets, kOrder, stride);
        stride *= margin.size;
      }
      spread(term.starts, spec.levels, stride);
      for (Index r = 0; r < std::ssize(offsets); ++r) {
        runs_.push_back({&term, offsets[r], term.values.data() + r * kRunStep});
      }
      slots_ += stride * spec.levels;
      most = std::max(most, std::ssize(term.starts));
    }
    cell_sums_ = Buffer<double>(kOrder * most);
  }

  void load(RowRange rows, std::span<const Index> skipped) override {
    rows_ = rows;
    if (coded_) coded_->load(rows, skipped);
    for (Term& term : terms_) load_term(term, skipped);
  }

  void add_product(const double* coef, double* out) const override {
    double* totals = scratch_.data();
    std::fill_n(totals, kOrder * rows_.count, 0.0);
    for (const Run& run : runs_) {
      const double *own = coef + run.offset, *values = run.values;
      const std::int32_t* slot = run.term->slot.data();
      for (Index i = 0, count = rows_.count; i < count; ++i) {
        quad(totals + kOrder * i) += quad(values + kOrder * i) * quad(own + slot[i]);
      }
    }
    for (Index i = 0, count = rows_.count; i < count; ++i) {
      const double* own = totals + kOrder * i;
      out[i] += (own[0] + own[1]) + (own[2] + own[3]);
    }
    if (coded_) coded_->add_product(coef + slots_, out);
  }

  void add_transposed(const double* r, double* out) const override {
    add_column(r, 1, out);
    if (coded_) coded_->add_transposed(r, out + slots_);
  }

  // Each run has a table against every run up to itself, and then one against the coded slots.
  void add_pairs(const double* w, double* pairs) const override {
    const Index count = rows_.count;
    double* weighted = scratch_.data();
    for (const Run& a : runs_) {
      const std::int32_t* cell = a.term->cell.data();
      for (Index i = 0; i < count; ++i) {
        quad(weighted + kOrder * i) = w[i] * quad(a.values + kOrder * i);
      }
      for (const Run* b = runs_.data(); b <= &a; ++b) {
        const Index met = cells_met(a.term->spec, b->term->spec);
        const double* values = b->values;
        const auto add = [=](auto place) {
          for (Index i = 0; i < count; ++i) {
            double* to = pairs + kOrder * kOrder * place(i);
            const Quad own = quad(values + kOrder * i);
#pragma GCC unroll 4
            for (int k = 0; k < kOrder; ++k)
              quad(to + kOrder * k) += weighted[kOrder * i + k] * own;
          }
        };
        const std::int32_t* other = (met < b->cells() ? b->term->local : b->term->cell).data();
        if (met == 1) add([=](Index i) { return Index{cell[i]}; });
        if (met > 1) add([=](Index i) { return cell[i] * met + other[i]; });
        pairs += kOrder * kOrder * a.cells() * met;
      }
      if (!coded_) continue;
      for (Index t = 0, width = coded_->slot_count(); t < coded_->terms(); ++t) {
        const std::uint32_t* slot = coded_->slots(t);
        const double* values = coded_->multipliers(t);
        for (Index i = 0; i < count; ++i) {
          quad(pairs + kOrder * (cell[i] * width + slot[i])) +=
              (values ? values[i] : 1.0) * quad(weighted + kOrder * i);
        }
      }
      pairs += kOrder * a.cells() * coded_->slot_count();
    }
    if (coded_) coded_->add_pairs(w, pairs);
  }

  void unpack_pairs(const double* pairs, const PairSink& add) const override {
    // Many cells meet in one pair of slots.
    std::vector<double> banded(slots_ * slots_);
    for (const Run& a : runs_) {
      for (const Run* b = runs_.data(); b <= &a; ++b) {
        const Index met = cells_met(a.term->spec, b->term->spec), local = cells_of(a.term->spec);
        for (Index c = 0; c < a.cells() * met; ++c, pairs += kOrder * kOrder) {
          const Index own = c / met, level = met < b->cells() ? own / local : 0;
          const Index row = a.slot(own);
          const Index column = b->slot(a.term == b->term ? own : level * met + c % met);
          for (int k = 0; k < kOrder; ++k) {
            for (int l = 0; l < (b == &a ? k + 1 : kOrder); ++l) {
              banded[(row + k) * slots_ + column + l] += pairs[kOrder * k + l];
            }
          }
        }
      }
      const Index width = coded_ ? coded_->slot_count() : 0;
      for (Index c = 0; c < a.cells() * width; ++c, pairs += kOrder) {
        for (int k = 0; k < kOrder; ++k) {
          if (pairs[k] != 0) add(a.slot(c / width) + k, slots_ + c % width, pairs[k]);
        }
      }
    }
    for (Index a = 0; a < slots_; ++a) {
      for (Index b = 0; b < slots_; ++b) {
        if (const double value = banded[a * slots_ + b]) add(a, b, value);
      }
    }
    if (!coded_) return;
    coded_->unpack_pairs(pairs,
                         [&](Index a, Index b, double v) { add(slots_ + a, slots_ + b, v); });
  }

  void add_cross(const Columns& x, const double* w, double* rows, double* cross,
                 Ahead ahead) const override {
    const Index columns = x.count, width = round_up(columns, kLanes);
    if (coded_) coded_->add_cross(x, w, rows, cross + slots_ * width, ahead);
    dense::weighted_rows(x, w, rows);
    // A column costs one update a row, and a pack of columns four.
    if (columns < kOrder) {
      for (Index j = 0; j < columns; ++j) add_column(rows + j, width, cross + j);
      return;
    }
    for (const Run& run : runs_) {
      const double* values = run.values;
      const std::int32_t* slot = run.term->slot.data();
      for (Index j = 0; j < width; j += kLanes) {
        double* table = cross + run.offset * width + j;
        for (Index i = 0, count = rows_.count; i < count; ++i) {
          const Pack row = likely::load(rows + i * width + j);
          double* to = table + slot[i] * width;
#pragma GCC unroll 4
          for (int k = 0; k < kOrder; ++k, to += width) {
            store(to, likely::load(to) + values[kOrder * i + k] * row);
          }
        }
      }
    }
  }

  std::vector<Index> slots_of(Index row) const override {
    if (row < slots_) return {row};
    std::vector<Index> slots = coded_->slots_of(row - slots_);
    for (Index& slot : slots) slot += slots_;
    return slots;
  }

  void add_quadratic(const Columns& x, const double* form, Index step, Index first,
                     double* out) const override {
    const Index count = rows_.count;
    double *totals = scratch_.data(), *dense = totals + kOrder * kTileRows;
    std::fill_n(totals, kOrder * count, 0.0);
    for (const Run& a : runs_) {
      const std::int32_t* slot = a.term->slot.data();
      const double* values = a.values;
      // The form is zero above its diagonal, so each pair counts once.
      for (const Run* b = runs_.data(); b <= &a; ++b) {
        const double* corner = form + (first + a.offset) * step + first + b->offset;
        const std::int32_t* other = b->term->slot.data();
        const double* others = b->values;
        for (Index i = 0; i < count; ++i) {
          const double *f = corner + slot[i] * step + other[i], *v = values + kOrder * i;
          quad(totals + kOrder * i) += (v[0] * quad(f) + v[1] * quad(f + step) +
                                        v[2] * quad(f + 2 * step) + v[3] * quad(f + 3 * step)) *
                                       quad(others + kOrder * i);
        }
      }
      for (Index t = 0; coded_ && t < coded_->terms(); ++t) {
        const double* corner = form + (first + slots_) * step + first + a.offset;
        const std::uint32_t* row = coded_->slots(t);
        const double* factors = coded_->multipliers(t);
        for (Index i = 0; i < count; ++i) {
          quad(totals + kOrder * i) += (factors ? factors[i] : 1.0) * quad(values + kOrder * i) *
                                       quad(corner + row[i] * step + slot[i]);
        }
      }
    }
    for (Index i = 0; i < count; ++i) out[i] += sum_of(quad(totals + kOrder * i));
    std::vector<double> coef(slots_ + (coded_ ? coded_->slot_count() : 0));
    for (Index j = 0; j < x.count; ++j) {
      for (Index s = 0; s < std::ssize(coef); ++s) coef[s] = form[(first + s) * step + j];
      std::fill_n(dense, count, 0.0);
      add_product(coef.data(), dense);
      for (Index i = 0; i < count; ++i) out[i] += x[j][i] * dense[i];
    }
    if (coded_) coded_->add_quadratic({x.data, x.step, 0, x.rows}, form, step, first + slots_, out);
  }

  Index rows() const override { return rows_.count; }

  void entries(Index row, std::vector<Entry>& out) const override {
    if (coded_) coded_->entries(row, out);
    const Index coded = coded_ ? coded_->terms() : 0;
    out.resize(coded + kOrder * runs_.size());
    Entry* to = out.data();
    for (; to < out.data() + coded; ++to) to->slot += slots_;
    for (const Run& run : runs_) {
      const Index slot = run.term->slot[row] + run.offset;
      for (int k = 0; k < kOrder; ++k) *to++ = {slot + k, run.values[kOrder * row + k]};
    }
  }

  // Each B-spline of a row takes the sum of the magnitudes of them all.
  void raise_magnitudes(double* magnitudes) const override {
    double* sizes = cell_sums_.data();
    for (const Run* run = runs_.data(); run < runs_.data() + runs_.size();) {
      const Term& term = *run->term;
      const std::span runs(run, runs_of(term.spec));
      std::fill_n(sizes, run->cells(), 0.0);
      for (Index i = 0; i < rows_.count; ++i) {
        Quad total{};
        for (const Run& each : runs) {
          const Quad value = quad(each.values + kOrder * i);
          total += value < 0 ? -value : value;
        }
        raise_magnitude(sizes[term.cell[i]], sum_of(total));
      }
      for (Index c = 0; c < run->cells(); ++c) {
        for (const Run& each : runs) {
          for (int k = 0; k < kOrder; ++k) raise_magnitude(magnitudes[each.slot(c) + k], sizes[c]);
        }
      }
      run += runs.size();
    }
    if (coded_) coded_->raise_magnitudes(magnitudes + slots_);
  }

  void mix(std::uint64_t* hashes) const override {
    for (const Term& term : terms_) {
      mix_arguments(term.spec, rows_, hashes);
      for (Index i = 0; term.spec.by && i < rows_.count; ++i) hashes[i] += term.cell[i];
    }
    if (coded_) coded_->mix(hashes);
  }

 private:
  struct Term {
    explicit Term(const BandedTerm& source)
        : spec(source),
          values(runs_of(source) * kRunStep),
          local(kTileRows),
          cell(kTileRows),
          slot(kTileRows) {}

    const BandedTerm& spec;
    std::vector<Index> starts;  // the first slot of each cell
    Buffer<double> values;
    // Of each row: its cell within its level, its cell among all, and that cell's first slot.
    Buffer<std::int32_t> local, cell, slot;
  };

  struct Run {
    const Term* term;
    Index offset;  // from the first slot of the row
    const double* values;

    Index cells() const { return std::ssize(term->starts); }
    Index slot(Index cell) const { return term->starts[cell] + offset; }
  };

  // Repeats the places `count` times in all, `stride` further on each time.
  static void spread(std::vector<Index>& places, Index count, Index stride) {
    const Index size = std::ssize(places);
    for (Index k = size; k < size * count; ++k) places.push_back(places[k - size] + stride);
  }

  // Adds the products of the banded slots with a column. In both, values are `step` apart.
  LIKELY_INLINE void add_column(const double* r, Index step, double* out) const {
    double* sums = cell_sums_.data();
    for (const Run& run : runs_) {
      const double* values = run.values;
      const std::int32_t* cell = run.term->cell.data();
      std::fill_n(sums, kOrder * run.cells(), 0.0);
      for (Index i = 0, count = rows_.count; i < count; ++i) {
        quad(sums + kOrder * cell[i]) += r[i * step] * quad(values + kOrder * i);
      }
      for (int k = 0; k < kOrder; ++k) {
        for (Index c = 0; c < run.cells(); ++c)
          out[(run.slot(c) + k) * step] += sums[kOrder * c + k];
      }
    }
  }

  void load_term(Term& term, std::span<const Index> skipped) {
    const BandedTerm& spec = term.spec;
    const Index count = rows_.count;
    double *x = scratch_.data(), *codes = x + kTileRows, *own = codes + kTileRows;
    double* values = term.values.data();
    std::int32_t *local = term.local.data(), *cell = term.cell.data(), *slot = term.slot.data();
    Index runs = 1;
    std::int32_t cells = 1;
    for (const Margin& margin : spec.margins) {
      if (&margin == spec.margins.data()) {
        evaluate(margin, rows_, values, local);
      } else {
        evaluate(margin, rows_, own, firsts_.data());
        for (Index i = 0; i < count; ++i) local[i] += cells * firsts_[i];
        for (Index r = kOrder * runs - 1; r >= 0; --r) {
          const double *from = values + r % runs * kRunStep, *factor = own + r / runs;
          double* to = values + r * kRunStep;
          for (Index i = 0; i < kOrder * count; i += kOrder)
            quad(to + i) = quad(from + i) * factor[i];
        }
        runs *= kOrder;
      }
      cells *= static_cast<std::int32_t>(margin.size - kOrder + 1);
    }
    std::copy_n(local, count, cell);
    if (spec.multiplier) dense::copy(spec.multiplier, rows_, nullptr, x, 0);
    if (spec.by) {
      dense::copy(spec.by->codes, rows_, nullptr, codes, 0);
      const auto last = static_cast<std::uint64_t>(spec.by->shifts.size() - 1);
      for (Index i = 0; i < count; ++i) {
        const auto code = static_cast<std::uint64_t>(static_cast<Index>(codes[i]));
        const std::int32_t level = spec.by->shifts[std::min(code, last)];
        cell[i] += cells * std::max(level, 0);
        x[i] = level < 0 ? 0.0 : spec.multiplier ? x[i] : 1.0;
      }
    }
    for (double* run = values; run < values + runs * kRunStep; run += kRunStep) {
      for (Index i = 0; (spec.by || spec.multiplier) && i < count; ++i)
        quad(run + kOrder * i) *= x[i];
      for (const Index i : skipped) quad(run + kOrder * i) = Quad{};
    }
    const Index* starts = term.starts.data();
    for (Index i = 0; i < count; ++i) slot[i] = static_cast<std::int32_t>(starts[cell[i]]);
  }

  std::unique_ptr<CodedColumns> coded_;  // its slots follow the banded ones
  std::vector<Term> terms_;
  std::vector<Run> runs_;  // in rising order of slot within any row
  Index slots_ = 0;
  RowRange rows_;
  Buffer<double> scratch_;
  Buffer<std::int32_t> firsts_;
  Buffer<double> cell_sums_;
};

}  // namespace

std::unique_ptr<Scattered> make_banded(const Design& design) {
  return std::make_unique<Banded>(design.banded,
                                  design.terms.empty() ? nullptr : make_coded(design));
}

Index banded_pairs_size(const Design& design, Index coded) {
  Index size = 0;
  for (const BandedTerm& a : design.banded) {
    const Index runs = runs_of(a), cells = cells_of(a) * a.levels;
    size += cells * kOrder * runs * (coded + kOrder * (runs + 1) / 2);
    for (const BandedTerm* b = design.banded.data(); b < &a; ++b) {
      size += cells * cells_met(a, *b) * runs * runs_of(*b) * kOrder * kOrder;
    }
  }
  return size;
}

}  // namespace likely
