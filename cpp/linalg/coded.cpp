// Factors as integer codes: a product is a look-up, and a Gram block is a weighted cross-table.
#include <algorithm>
#include <type_traits>

#include "base/transpose.hpp"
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
  explicit Coded(const std::vector<CodedTerm>& terms)
      : terms_(terms),
        count_(std::ssize(terms)),
        slots_(count_ * kTileRows),
        cells_(count_ * kTileRows),
        values_((count_ + 1) * kTileRows) {
    Index first = 0;
    for (Index t = 0; t < count_; ++t) {
      firsts_.push_back(first);
      const auto spare = static_cast<std::uint32_t>(first + terms[t].width);
      auto& table = leading_.emplace_back();
      for (const std::int32_t shift : terms[t].factors[0].shifts) {
        table.push_back(moved(static_cast<std::uint32_t>(first), shift, spare));
      }
      first += terms[t].width + 1;
      multiplied_ = multiplied_ || terms[t].multiplier;
    }
    if (multiplied_) std::fill_n(values_.data(), count_ * kTileRows, 1.0);
  }

  void load(RowRange rows, std::span<const Index> skipped) override {
    rows_ = rows;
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

  // Each slot has a row: its products with the slots of earlier terms, then with itself.
  void add_pairs(const double* w, double* pairs) const override {
    for (Index a = 0; a < count_; ++a) {
      const Index first = firsts_[a], length = first + 1;
      const std::uint32_t* slot = slots(a);
      const double* weight = w;
      if (terms_[a].multiplier) {
        for (Index i = 0; i < rows_.count; ++i) values(count_)[i] = w[i] * values(a)[i];
        weight = values(count_);
      }
      // The term itself comes last, and all its slots fall on the last place of their rows.
      const Index others = a + !has_margins();
      const auto own = static_cast<std::uint32_t>(first);
      for (Index t = 0; t < others; ++t) {
        std::uint32_t* __restrict cell = cells_.data() + t * kTileRows;
        const std::uint32_t* other = slots(t);
        for (Index i = 0, count = rows_.padded(); i < count; ++i) cell[i] = (slot[i] - own) * (own + 1) + std::min(other[i], own);
      }
      scatter(cells_.data(), others, weight, pairs);
      pairs += (terms_[a].width + 1) * length;
    }
  }

  void unpack_pairs(const double* pairs, const PairSink& add) const override {
    std::vector<double> diagonal(slot_count());
    for (Index a = 0; a < count_; ++a) {
      const Index first = firsts_[a];
      for (Index slot = first; slot <= first + terms_[a].width; ++slot, pairs += first + 1) {
        for (Index other = 0; other < first; ++other) add(slot, other, pairs[other]);
        diagonal[slot] = pairs[first];
        for (Index other = 0; has_margins() && a > 0 && other < firsts_[1]; ++other) {
          diagonal[slot] += pairs[other];
          if (a == 1) diagonal[other] += pairs[other];
        }
      }
    }
    for (Index slot = 0; slot < slot_count(); ++slot) add(slot, slot, diagonal[slot]);
  }

  void add_cross(const Columns& x, const double* w, double*, double* cross,
                 Ahead ahead) const override {
    Index j = 0;
    for (; x.count - j > kLanes / 2; j += kLanes) ahead = add_crossed<kLanes>(x, j, w, cross, ahead);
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
    each_run<kLanes>(slots(0), count_, [=, &ahead](auto run, Index i) {
      Pack square[Size];
      for (int c = 0; c < Size; ++c) square[c] = likely::load(w + i) * likely::load(x[j + c] + i);
      transpose<Size>(square);
#pragma GCC unroll 8
      for (int r = 0; r < kLanes; ++r) {
        if (r % 2 == 0) ahead.fetch(), ahead.fetch();
        PackOf<double, Size> row, sums;
        std::memcpy(&row, reinterpret_cast<double*>(square + r % Size) + r / Size * Size, sizeof row);
        for (int t = 0; t < run.size; ++t) {
          using Unaligned [[gnu::aligned(8)]] = decltype(sums);
          *reinterpret_cast<Unaligned*>(cross + run.slot(t, i + r) * width + j) += run.value(t, i + r) * row;
        }
      }
    });
    return ahead;
  }

  // Whether each slot's product with itself is a margin of a table of two terms.
  bool has_margins() const { return count_ > 1 && !multiplied_; }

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
  Index count_;
  Buffer<std::uint32_t> slots_, cells_;
  Buffer<double> values_;  // a column for each term, and one for scratch
  std::vector<Index> firsts_;
  std::vector<std::vector<std::uint32_t>> leading_;  // the slot of each code of a first factor
  bool multiplied_ = false;
  RowRange rows_;
};

}  // namespace

std::unique_ptr<CodedColumns> make_coded(const std::vector<CodedTerm>& terms) {
  return std::make_unique<Coded>(terms);
}

}  // namespace likely
