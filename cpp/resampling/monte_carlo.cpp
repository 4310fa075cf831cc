#include "base/parallel.hpp"
#include "resampling/permutation.hpp"
#include "resampling/statistics.hpp"

namespace likely::resampling {
namespace {

// Subsets that share a pass over the values, each with its sums in registers.
constexpr int kBatch = kRegisters / 4;

// Adds the lanes that the low bits of `bits` pick.
LIKELY_INLINE Pack add_picked(Pack total, Pack values, unsigned bits) {
#if defined(__AVX512F__)
  return _mm512_mask_add_pd(total, bits, total, values);
#else
  alignas(kPackBytes) static constexpr auto masks = [] {
    std::array<std::array<std::int64_t, kLanes>, 1 << kLanes> table{};
    for (int row = 0; row < 1 << kLanes; ++row) {
      for (int lane = 0; lane < kLanes; ++lane) table[row][lane] = -(row >> lane & 1);
    }
    return table;
  }();
  const Mask mask = std::bit_cast<Mask>(masks[bits % (1 << kLanes)]);
  return total + std::bit_cast<Pack>(std::bit_cast<Mask>(values) & mask);
#endif
}

// The moments of the members of `kBatch` masks. `values` is padded to whole bytes of a mask.
template <bool Squares>
std::array<Moments, kBatch> member_moments(const double* values, Index units, const Word* masks,
                                           Index words) {
  static_assert(std::endian::native == std::endian::little);
  const auto* bytes = reinterpret_cast<const unsigned char*>(masks);
  Pack sums[kBatch] = {}, squares[kBatch] = {};
  for (Index byte = 0; byte < ceil_div(units, 8); ++byte) {
#pragma GCC unroll 4
    for (int lane = 0; lane < 8; lane += kLanes) {
      const Pack pack = load(values + 8 * byte + lane);
#pragma GCC unroll 8
      for (int k = 0; k < kBatch; ++k) {
        const unsigned bits = bytes[k * words * sizeof(Word) + byte] >> lane;
        sums[k] = add_picked(sums[k], pack, bits);
        if (Squares) squares[k] = add_picked(squares[k], pack * pack, bits);
      }
    }
  }
  std::array<Moments, kBatch> moments;
#pragma GCC unroll 8
  for (int k = 0; k < kBatch; ++k) moments[k] = {sum(sums[k]), Squares ? sum(squares[k]) : 0};
  return moments;
}

// The sum of `term(i)` over packs, and then of `single(i)` over the rest.
LIKELY_INLINE double sum_over(Index count, auto term, auto single) {
  Index i = 0;
  double total = 0;
  if (count >= 2 * kLanes) {
    Pack even{}, odd{};
    for (; i + 2 * kLanes <= count; i += 2 * kLanes) even += term(i), odd += term(i + kLanes);
    total = sum(even + odd);
  }
  for (; i < count; ++i) total += single(i);
  return total;
}

using Counter = std::function<Tally(Index, Index)>;

// Each thread gets its own `make_counter()`, which is called with ranges of draws. `cost` is the
// rough time of a draw in nanoseconds.
Tally tally_in_pieces(Index draws, Index cost, Index multiple,
                      const std::function<Counter()>& make_counter) {
  const Index step = round_up(ceil_div(50'000, cost), multiple), pieces = ceil_div(draws, step);
  const int workers = workers_for(pieces);
  std::vector<Counter> counters(workers);
  std::vector<Tally> tallies(workers);
  parallel_for(pieces, workers, [&](Index piece, int worker) {
    if (!counters[worker]) counters[worker] = make_counter();
    tallies[worker] += counters[worker](piece * step, std::min(draws, (piece + 1) * step));
  });
  return total_of(tallies);
}

Index subset_cost(const Layout& layout) { return 30 + layout.units() / 16; }

template <bool Squares>
Tally tally_moments(const Layout& layout, const Statistic& statistic, Index draws,
                    std::uint64_t seed, auto value_of) {
  const SubsetSampler sampler(layout);
  const Index units = layout.units(), words = sampler.words();
  const Buffer<double> padded(units + 8);
  std::fill_n(std::ranges::copy(statistic.values, padded.data()).out, 8, 0.0);
  return tally_in_pieces(draws, subset_cost(layout), kBatch, [&] {
    return [&, masks = std::vector<Word>(kBatch * words)](Index first, Index last) mutable {
      Tally tally;
      for (; first < last; first += kBatch) {
        const Index count = std::min<Index>(kBatch, last - first);
        for (Index k = 0; k < count; ++k) sampler.draw(Random(seed, first + k), &masks[k * words]);
        const auto moments = member_moments<Squares>(padded.data(), units, masks.data(), words);
        for (Index k = 0; k < count; ++k) statistic.count(tally, first + k, value_of(moments[k]));
      }
      return tally;
    };
  });
}

Tally tally_medians(const Layout& layout, const Statistic& statistic, Index draws,
                    std::uint64_t seed) {
  const SubsetSampler sampler(layout);
  return tally_in_pieces(draws, subset_cost(layout), 1, [&] {
    return [&, mask = std::vector<Word>(sampler.words()),
            medians = Medians(layout, statistic.values.data(), statistic.ranks)](
               Index first, Index last) mutable {
      Tally tally;
      for (; first < last; ++first) {
        sampler.draw(Random(seed, first), mask.data());
        statistic.count(tally, first, medians.value(mask.data()));
      }
      return tally;
    };
  });
}

// Each thread calls its own copy of `value_of` with the values as they were dealt.
Tally tally_deals(const Layout& layout, const Statistic& statistic, Index draws, std::uint64_t seed,
                  auto value_of) {
  return tally_in_pieces(draws, 20 + layout.units(), 1, [&] {
    return [&, value_of, dealt = std::vector<double>(layout.units())](Index first,
                                                                      Index last) mutable {
      Tally tally;
      for (; first < last; ++first) {
        std::ranges::copy(statistic.values, dealt.data());
        deal(layout, Random(seed, first), dealt.data());
        statistic.count(tally, first, value_of(dealt.data()));
      }
      return tally;
    };
  });
}

Tally tally_linear(const Layout& layout, const Statistic& statistic, Index draws,
                   std::uint64_t seed) {
  const auto scores = statistic.scores;
  if (layout.two_groups()) {
    double base = 0;
    for (const double value : statistic.values) base += value * scores[1];
    return tally_moments<false>(layout, statistic, draws, seed, [&](const Moments& first) {
      return base + first.sum * (scores[0] - scores[1]);
    });
  }
  const Buffer<double> by_place(layout.units());
  for (const Run& run : layout.runs()) {
    std::fill_n(&by_place[run.start], run.size, scores[run.group]);
  }
  return tally_deals(layout, statistic, draws, seed, [&](const double* dealt) {
    return sum_over(
        layout.units(), [&](Index i) { return load(dealt + i) * load(&by_place[i]); },
        [&](Index i) { return dealt[i] * by_place[i]; });
  });
}

Tally tally_between_groups(const Layout& layout, const Statistic& statistic, Index draws,
                           std::uint64_t seed) {
  BetweenGroups between(layout, statistic.values.data());
  return tally_deals(layout, statistic, draws, seed, [&, between](const double* dealt) mutable {
    between.clear();
    for (const Run& run : layout.runs()) {
      const double* own = dealt + run.start;
      between.add(run, sum_over(
                           run.size, [&](Index i) { return load(own + i); },
                           [&](Index i) { return own[i]; }));
    }
    return between.value();
  });
}

}  // namespace

Tally tally_draws(const Layout& layout, const Statistic& statistic, Index draws,
                  std::uint64_t seed) {
  if (statistic.kind == Kind::linear) return tally_linear(layout, statistic, draws, seed);
  if (statistic.kind == Kind::medians) return tally_medians(layout, statistic, draws, seed);
  if (statistic.kind == Kind::between_groups) {
    return tally_between_groups(layout, statistic, draws, seed);
  }
  const Welch welch(layout, statistic.values.data());
  return tally_moments<true>(layout, statistic, draws, seed,
                             [&](const Moments& first) { return welch.value(first); });
}

}  // namespace likely::resampling
