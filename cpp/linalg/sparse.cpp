// Compressed sparse rows, read in place.
#include <algorithm>
#include <stdexcept>

#include "base/random.hpp"
#include "linalg/scattered.hpp"

namespace likely {
namespace {

class Sparse final : public Scattered {
 public:
  explicit Sparse(const SparsePanel& panel)
      : panel_(panel),
        columns_(panel.columns),
        values_(panel.values),
        begins_(kTileRows),
        ends_(kTileRows) {}

  void load(RowRange rows, std::span<const Index> skipped) override {
    count_ = rows.count;
    bool sound = true;
    for (Index i = 0; i < count_; ++i) {
      begins_[i] = panel_.starts(rows.first + i, 0);
      ends_[i] = panel_.starts(rows.first + i + 1, 0);
      sound &= 0 <= begins_[i] && begins_[i] <= ends_[i] && ends_[i] <= panel_.entries;
    }
    std::uint32_t last = 0;
    for (Index e = begins_[0], end = sound ? ends_[count_ - 1] : 0; e < end; ++e) {
      last = std::max(last, static_cast<std::uint32_t>(columns_[e]));
    }
    if (!sound || last >= std::max<Index>(panel_.width, 1)) {
      throw std::invalid_argument(
          "The sparse matrix has indices outside its shape. Build it anew.");
    }
    for (const Index i : skipped) ends_[i] = begins_[i];
  }

  void add_product(const double* coef, double* out) const override {
    for (Index i = 0; i < count_; ++i) {
      double total = out[i];
      for (Index e = begins_[i]; e < ends_[i]; ++e) total += values_[e] * coef[columns_[e]];
      out[i] = total;
    }
  }

  void add_transposed(const double* r, double* out) const override {
    each_entry([&](Index i, Index e) { out[columns_[e]] += r[i] * values_[e]; });
  }

  // An entry's product with itself is halved, so that every stored sum counts twice on the
  // diagonal.
  void add_pairs(const double* w, double* pairs) const override {
    each_entry([&](Index i, Index e) {
      double* row = pairs + columns_[e] * panel_.width;
      const double factor = w[i] * values_[e];
      for (Index f = begins_[i]; f < e; ++f) row[columns_[f]] += factor * values_[f];
      row[columns_[e]] += 0.5 * factor * values_[e];
    });
  }

  void unpack_pairs(const double* pairs, const PairSink& add) const override {
    for (Index a = 0; a < panel_.width; ++a) {
      for (Index b = 0; b < panel_.width; ++b, ++pairs) {
        if (*pairs != 0) add(a, b, a == b ? 2 * *pairs : *pairs);
      }
    }
  }

  void add_cross(const Columns& x, const double* w, double* rows, double* cross,
                 Ahead) const override {
    const Index width = round_up(x.count, kLanes);
    dense::weighted_rows(x, w, rows);
    each_entry([&](Index i, Index e) {
      add_scaled(cross + columns_[e] * width, rows + i * width, values_[e], width);
    });
  }

  Index rows() const override { return count_; }

  void entries(Index row, std::vector<Entry>& out) const override {
    out.clear();
    for (Index e = begins_[row]; e < ends_[row]; ++e) out.push_back({columns_[e], values_[e]});
  }

  void raise_magnitudes(double* magnitudes) const override {
    each_entry(
        [&](Index, Index e) { raise_magnitude(magnitudes[columns_[e]], std::abs(values_[e])); });
  }

  // A sum, because SciPy may sort a row's entries in place.
  void mix(std::uint64_t* hashes) const override {
    each_entry([&](Index i, Index e) {
      hashes[i] += scramble(std::bit_cast<std::uint64_t>(values_[e]) + columns_[e]);
    });
  }

 private:
  template <class Body>
  LIKELY_INLINE void each_entry(Body body) const {
    for (Index i = 0; i < count_; ++i) {
      for (Index e = begins_[i], end = ends_[i]; e < end; ++e) body(i, e);
    }
  }

  const SparsePanel& panel_;
  const std::int32_t* columns_;
  const double* values_;
  Buffer<Index> begins_, ends_;
  Index count_ = 0;
};

}  // namespace

std::unique_ptr<Scattered> make_sparse(const SparsePanel& panel) {
  return std::make_unique<Sparse>(panel);
}

}  // namespace likely
