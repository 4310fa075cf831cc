// Factors as integer codes: a product is a look-up, and a Gram block is a weighted cross-table.
#include <algorithm>
#include <type_traits>
#include <utility>

#include "base/transpose.hpp"
#include "linalg/joint_codes.hpp"
#include "linalg/scattered.hpp"

namespace likely {
namespace {

// Calls run(n, first) on runs of at most four, with n a constant. Several terms in one loop hide
// the wait of each update for the one before it, which is long when a factor has few levels.
template <class Run>
LIKELY_INLINE void in_runs(Index count, Run run) {
  Index first = 0;
  for (; count - first > 4; first += 3) run(std::integral_constant<int, 3>{}, first);
  if (count - first == 4) run(std::integral_constant<int, 4>{}, first);
  if (count - first == 3) run(std::integral_constant<int, 3>{}, first);
  if (count - first == 2) run(std::integral_constant<int, 2>{}, first);
  if (count - first == 1) run(std::integral_constant<int, 1>{}, first);
}

class Coded final : public CodedColumns {
 public:
  explicit Coded(const Design& design)
      : terms_(design.terms),
        joint_(design),
        count_(std::ssize(terms_)),
        groups_(std::ssize(joint_.groups)),
        slots_(count_ * kTileRows),
        cells_(groups_ * kTileRows),
        places_(groups_ * kTileRows),
        values_((count_ + 1) * kTileRows) {
    Index first = 0;
    for (Index t = 0; t < count_; ++t) {
      firsts_.push_back(first);
      const auto spare = static_cast<std::uint32_t>(first + terms_[t].width);
      auto& table = leading_.emplace_back();
      for (const std::int32_t shift : terms_[t].factors[0].shifts) {
        table.push_back(moved(static_cast<std::uint32_t>(first), shift, spare));
      }
      first += terms_[t].width + 1;
      multiplied_ = multiplied_ || terms_[t].multiplier;
    }
    if (multiplied_) std::fill_n(values_.data(), count_ * kTileRows, 1.0);
  }

  void load(RowRange rows, std::span<const Index> skipped) override {
    rows_ = rows;
    joined_ = false;
    for (Index t = 0; t < count_; ++t) {
      const CodedTerm& term = terms_[t];
      std::uint32_t* __restrict slot = &slots_[t * kTileRows];
      const auto spare = static_cast<std::uint32_t>(firsts_[t] + term.width);
      each_code(term.factors[0], [slot, table = leading_[t].data()](Index i, std::uint32_t code) {
        slot[i] = table[code];
      });
      for (const CodedFactor& factor : std::span(term.factors).subspan(1)) {
        each_code(factor,
                  [slot, spare, shifts = factor.shifts.data()](Index i, std::uint32_t code) {
                    slot[i] = moved(slot[i], shifts[code], spare);
                  });
      }
      std::fill(slot + rows.count, slot + rows.padded(), spare);
      for (const Index i : skipped) slot[i] = spare;
      if (!term.multiplier) continue;
      dense::copy(term.multiplier, rows, nullptr, values(t), 0);
      for (const Index i : skipped) values(t)[i] = 0;
    }
  }

  void add_product(const double* coef, double* out) const override {
    each_run(slots(0), count_, [&](auto run, Index i) {
      double total = out[i];
      for (int t = 0; t < run.size; ++t) total += run.value(t, i) * coef[run.slot(t, i)];
      out[i] = total;
    });
  }

  void add_transposed(const double* r, double* out) const override {
    scatter(slots(0), count_, r, out);
  }

  void add_by_group(const double* r, std::span<const Destination> rows,
                    double* out) const override {
    for (Index t = 0; t < count_; ++t) {
      const std::uint32_t* slot = slots(t);
      const double* value = multipliers(t);
      for (const auto [i, start] : rows) out[start + slot[i]] += value ? r[i] * value[i] : r[i];
    }
  }

  void add_pairs(const double* w, double* pairs) const override {
    const std::uint32_t* all = cells();
    for (Index a = 0; a < groups_; ++a) {
      const auto first = static_cast<std::uint32_t>(joint_.groups[a].first);
      const double* weight = w;
      if (terms_[a].multiplier) {
        for (Index i = 0; i < rows_.count; ++i) values(count_)[i] = w[i] * values(a)[i];
        weight = values(count_);
      }
      // The group itself comes last, and all its cells fall on the last place of their rows.
      const Index others = a + !has_margins();
      for (Index t = 0; t < others; ++t) {
        std::uint32_t* __restrict place = &places_[t * kTileRows];
        const std::uint32_t *own = all + a * kTileRows, *other = all + t * kTileRows;
        for (Index i = 0, count = rows_.padded(); i < count; ++i) {
          place[i] = (own[i] - first) * (first + 1) + std::min(other[i], first);
        }
      }
      scatter(places_.data(), others, weight, pairs);
      pairs += joint_.groups[a].size * (first + 1);
    }
  }

  void unpack_pairs(const double* pairs, const PairSink& add) const override {
    std::vector<std::vector<Index>> slots;
    for (Index cell = 0; cell < joint_.cells; ++cell) slots.push_back(slots_of(cell));
    std::vector<double> diagonal(joint_.cells), row(slot_count());
    std::vector<Index> earlier;
    for (Index a = 0; a < groups_; ++a) {
      const auto& [members, first, size] = joint_.groups[a];
      for (Index cell = first; cell < first + size; ++cell, pairs += first + 1) {
        for (Index other = 0; other < first; ++other) {
          for (const Index slot : slots[other]) row[slot] += pairs[other];
        }
        for (const Index other : earlier) {
          const double value = std::exchange(row[other], 0.0);
          for (const Index slot : slots[cell]) add(slot, other, value);
        }
        diagonal[cell] = pairs[first];
        for (Index other = 0; has_margins() && a > 0 && other < joint_.groups[1].first; ++other) {
          diagonal[cell] += pairs[other];
          if (a == 1) diagonal[other] += pairs[other];
        }
      }
      for (const auto& member : members) {
        for (Index k = 0; k < member.size; ++k) earlier.push_back(member.first + k);
      }
    }
    for (Index cell = 0; cell < joint_.cells; ++cell) {
      for (const Index slot : slots[cell]) {
        for (const Index other : slots[cell]) {
          if (other <= slot) add(slot, other, diagonal[cell]);
        }
      }
    }
  }

  std::vector<Index> slots_of(Index cell) const override { return joint_.slots_of(cell); }

  void add_cross(const Columns& x, const double* w, double*, double* cross,
                 Ahead ahead) const override {
    Index j = 0;
    for (; x.count - j > kLanes / 2; j += kLanes)
      ahead = add_crossed<kLanes>(x, j, w, cross, ahead);
    if (j < x.count) add_crossed<kLanes / 2>(x, j, w, cross, ahead);
  }

  Index rows() const override { return rows_.count; }
  Index terms() const override { return count_; }
  Index slot_count() const override { return firsts_.back() + terms_.back().width + 1; }
  const std::uint32_t* slots(Index term) const override { return &slots_[term * kTileRows]; }
  const double* multipliers(Index term) const override {
    return terms_[term].multiplier ? values(term) : nullptr;
  }

  void entries(Index row, std::vector<Entry>& out) const override {
    out.resize(count_);
    for (Index t = 0; t < count_; ++t) out[t] = {slots(t)[row], multiplied_ ? values(t)[row] : 1};
  }

  void raise_magnitudes(double* magnitudes) const override {
    for (Index t = 0; t < count_; ++t) {
      if (terms_[t].multiplier) {
        for (Index i = 0; i < rows_.count; ++i) {
          raise_magnitude(magnitudes[slots(t)[i]], std::abs(values(t)[i]));
        }
      } else if (magnitudes[firsts_[t]] == 0) {
        std::fill_n(magnitudes + firsts_[t], terms_[t].width + 1, 1.0);
      }
    }
  }

  void mix(std::uint64_t* __restrict hashes) const override {
    for (Index t = 0, padded = rows_.padded(); t < count_; ++t) {
      const std::uint32_t* slot = slots(t);
      for (Index i = 0; i < padded; ++i)
        hashes[i] = std::rotl(hashes[i], dense::kHashTurn) + slot[i];
      if (terms_[t].multiplier) dense::mix(values(t), padded, hashes);
    }
  }

 private:
  template <int Size, bool Multiplied>
  struct Run {
    static constexpr int size = Size;
    const std::uint32_t* slots;
    const double* values;

    Index slot(int t, Index i) const { return slots[t * kTileRows + i]; }
    double value(int t, Index i) const { return Multiplied ? values[t * kTileRows + i] : 1.0; }
  };

  // Calls body(run, row) for every row and every run among the first `terms` terms.
  template <int Step = 1, class Body>
  [[gnu::flatten]] void each_run(const std::uint32_t* places, Index terms, Body body) const {
    const Index count = rows_.count;
    in_runs(terms, [&](auto size, Index first) {
      if (multiplied_) {
        const Run<size, true> run{places + first * kTileRows, values(first)};
        for (Index i = 0; i < count; i += Step) body(run, i);
      } else {
        const Run<size, false> run{places + first * kTileRows, nullptr};
        for (Index i = 0; i < count; i += Step) body(run, i);
      }
    });
  }

  // Each row's cell in each group.
  const std::uint32_t* cells() const {
    if (groups_ == count_) return slots_.data();
    for (Index g = 0, count = rows_.padded(); g < groups_ && !joined_; ++g) {
      std::uint32_t* __restrict cell = &cells_[g * kTileRows];
      std::fill_n(cell, count, static_cast<std::uint32_t>(joint_.groups[g].first));
      std::uint32_t stride = 1;
      for (const auto& member : joint_.groups[g].members) {
        const std::uint32_t *slot = slots(member.term),
                            first = static_cast<std::uint32_t>(member.first);
        for (Index i = 0; i < count; ++i) cell[i] += (slot[i] - first) * stride;
        stride *= static_cast<std::uint32_t>(member.size);
      }
    }
    joined_ = true;
    return cells_.data();
  }

  // Adds each row's entries times its `r` to `out`, at a place for each term.
  void scatter(const std::uint32_t* places, Index terms, const double* r, double* out) const {
    each_run(places, terms, [&](auto run, Index i) {
      const double factor = r[i];
      for (int t = 0; t < run.size; ++t) out[run.slot(t, i)] += run.value(t, i) * factor;
    });
  }

  // Adds so many columns, from column j. They are turned into rows in registers.
  template <int Size>
  Ahead add_crossed(const Columns x, Index j, const double* w, double* cross, Ahead ahead) const {
    const Index width = round_up(x.count, kLanes);
    each_run<kLanes>(cells(), groups_, [=, &ahead](auto run, Index i) {
      Pack square[Size];
      for (int c = 0; c < Size; ++c) square[c] = likely::load(w + i) * likely::load(x[j + c] + i);
      transpose<Size>(square);
#pragma GCC unroll 8
      for (int r = 0; r < kLanes; ++r) {
        ahead.fetch();
        PackOf<double, Size> row, sums;
        std::memcpy(&row, reinterpret_cast<double*>(square + r % Size) + r / Size * Size,
                    sizeof row);
        for (int t = 0; t < run.size; ++t) {
          double* to = cross + run.slot(t, i + r) * width + j;
          std::memcpy(&sums, to, sizeof sums);
          sums += run.value(t, i + r) * row;
          std::memcpy(to, &sums, sizeof sums);
        }
      }
    });
    return ahead;
  }

  // Whether each cell's product with itself is a margin of a table of two groups.
  bool has_margins() const { return groups_ > 1 && !multiplied_; }

  // A negative shift sends the row to the spare slot, where it stays.
  static std::uint32_t moved(std::uint32_t slot, std::int32_t shift, std::uint32_t spare) {
    return std::min(slot + std::min(static_cast<std::uint32_t>(shift), spare), spare);
  }

  // Calls body(row, code), with the last code for one that is missing or unknown.
  template <class Body>
  void each_code(const CodedFactor& factor, Body body) const {
    const auto last = static_cast<std::uint32_t>(factor.shifts.size() - 1);
    factor.codes.visit([=, rows = rows_]<class T>(MatrixView<T> codes) {
      const T* __restrict from = codes.at(rows.first, 0);
      if constexpr (std::is_integral_v<T>) {
#pragma GCC unroll 4
        for (Index i = 0; i < rows.count; ++i) {
          body(i,
               std::min(static_cast<std::uint32_t>(read_value(from + i * codes.row_step)), last));
        }
      }
    });
  }

  double* values(Index term) const { return values_.data() + term * kTileRows; }

  const std::vector<CodedTerm>& terms_;
  JointCodes joint_;
  Index count_, groups_;
  Buffer<std::uint32_t> slots_, cells_, places_;
  Buffer<double> values_;  // a column for each term, and one for scratch
  std::vector<Index> firsts_;
  std::vector<std::vector<std::uint32_t>> leading_;  // the slot of each code of a first factor
  bool multiplied_ = false;
  mutable bool joined_ = false;  // whether `cells_` is of these rows
  RowRange rows_;
};

}  // namespace

std::unique_ptr<CodedColumns> make_coded(const Design& design) {
  return std::make_unique<Coded>(design);
}

}  // namespace likely
