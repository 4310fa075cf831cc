// The Schur complement of an Absorption: formed, or as products that sweep the rows.
#include "linalg/absorb/absorption.hpp"

namespace likely {
namespace {

// Adds to one value by a store of four, so that a load of all four need not wait for the cache.
LIKELY_INLINE void add_among_four(double* values, Index place, double value) {
  alignas(32) static constexpr double kUnits[4][4] = {{1}, {0, 1}, {0, 0, 1}, {0, 0, 0, 1}};
  Quad::Map(values + (place & ~3)) += value * Quad::Map(kUnits[place & 3]);
}

struct Pieces {
  Matrix border;  // a column for each level: with the narrow levels, then with itself
  std::vector<Triplet> triplets = {};

  void operator+=(const Pieces& other) {
    border += other.border;
    triplets.insert(triplets.end(), other.triplets.begin(), other.triplets.end());
  }
};

}  // namespace

void Absorption::form() {
  if (std::exchange(formed_, true)) return;
  const Index rest = factors.rest(), narrow = rest - wide_, padded = round_up(narrow, 4);
  const Index wide = wide_, step = padded + 4;
  Pieces all = factors.sum(rest * step, [&](Index first, Index end) {
    Pieces own{Matrix::Zero(step, rest)};
    double* const border = own.border.data();
    // The others are added to the first piece.
    if (first == 0) own.triplets.reserve(schur_.triplets());
    const double* const weights = w.data();
    const std::int32_t* const places = factors.places.data();
    LevelSums sums(wide);
    alignas(64) double small[kMostNarrow] = {};
    const auto sweep = [&](auto others, auto wide_factors) {
      for (Index l = first; l < end; ++l) {
        if (!has_rows_[l]) continue;
        const Index start = factors.starts[l], stop = factors.starts[l + 1];
        const double total = totals[l], inverse = shares[l];
        for (Index i = start; i < stop; ++i) {
          if (wide_factors > 0) factors.fetch_after(i, border, step);
          for (Index f = 0; f < wide_factors; ++f) sums.add(places[i * others + f], weights[i]);
          for (Index f = wide_factors; f < others; ++f)
            add_among_four(small, places[i * others + f] - wide, weights[i]);
        }
        const auto centre = [&](Index a, double sum) {
          const double share = sum * inverse;
          // In this form, a level that has all the rows adds exactly nothing.
          border[a * step + padded] += share * (total - sum);
          for (Index b = 0; b < padded; b += 4)
            Quad::Map(border + a * step + b) -= share * Quad::Map(small + b);
        };
        const auto met = sums.places();
        for (std::size_t k = 0; k < met.size(); ++k) {
          centre(met[k], sums[met[k]]);
          for (const std::int32_t b : met.first(k))
            own.triplets.push_back({met[k], b, -sums[met[k]] * inverse * sums[b]});
        }
        for (Index a = 0; a < narrow; ++a) {
          if (narrow <= 16 || small[a] != 0) centre(wide + a, small[a]);
        }
        for (Index i = start; i < stop; ++i) {
          const std::int32_t* row = places + i * others;
          for (Index f = 0; f < others; ++f) {
            for (Index g = f + 1; g < others; ++g) {
              if (g < wide_factors) {
                own.triplets.push_back({row[f], row[g], weights[i]});
              } else {
                border[row[f] * step + row[g] - wide] += weights[i];
              }
            }
          }
          for (Index f = wide_factors; f < others; ++f)
            Quad::Map(small + ((row[f] - wide) & ~3)) = 0;
        }
        sums.clear();
      }
    };
    unrolled(factors.others, [&](auto others) {
      unrolled(wide_factors_, [&](auto count) { sweep(others, count); });
    });
    return own;
  });
  const Index last = std::ssize(all.triplets);
  const auto start = [&](Index b) { return last + (b - wide) * (wide + b - 1) / 2; };
  all.triplets.resize(start(rest));
  parallel_indices(rest, 1024, [&](std::int32_t a) {
    for (std::int32_t b = std::max<Index>(wide, a + 1); b < rest; ++b)
      all.triplets[start(b) + a] = {a, b, all.border(b - wide, a)};
  });
  if (schur_.size() == rest) return schur_.refill(all.border.row(padded), all.triplets);
  schur_ = SparseSymmetric(all.border.row(padded), all.triplets);
}

template <int Lanes>
Sides<Lanes> Absorption::times_by_rows(const Sides<Lanes>& x) const {
  using Values = Eigen::Array<double, Lanes, 1>;
  return factors.sum(x.size(), [&](Index first, Index end) {
    Sides<Lanes> out = Sides<Lanes>::Zero(Lanes, x.cols());
    unrolled(factors.others, [&, in = x.data(), to = out.data(), weights = w.data(),
                              places = factors.places.data()](auto others) {
      const auto place = [&](Index i, Index f) { return Lanes * Index{places[i * others + f]}; };
      const auto effect = [&](Index i) {
        Values total = Values::Map(in + place(i, 0));
        for (Index f = 1; f < others; ++f) total += Values::Map(in + place(i, f));
        return total;
      };
      for (Index l = first; l < end; ++l) {
        if (shares[l] == 0) continue;
        const Index start = factors.starts[l], stop = factors.starts[l + 1];
        Values mean = Values::Zero();
        for (Index i = start; i < stop; ++i) mean += weights[i] * effect(i);
        mean *= shares[l];
        for (Index i = start; i < stop; ++i) {
          const Values value = weights[i] * (effect(i) - mean);
          for (Index f = 0; f < others; ++f) Values::Map(to + place(i, f)) += value;
        }
      }
    });
    return out;
  });
}

Quads Absorption::times(const Quads& x) const {
  if (formed_ && std::ssize(schur_.rows) < 2 * factors.rows) return schur_.times(x);
  if (!(x.bottomRows(3) == 0).all()) return times_by_rows<4>(x);
  Quads out = Quads::Zero(4, x.cols());
  out.row(0) = times_by_rows<1>(x.row(0));
  return out;
}

}  // namespace likely
