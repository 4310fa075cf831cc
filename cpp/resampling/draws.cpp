#include "resampling/draws.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

namespace likely::resampling {
namespace {

// The lowest `count` bits, for a count of at least 1.
Word low_bits(Index count) { return ~Word{0} >> (kWordBits - std::min(count, kWordBits)); }

// Adds bits that may straddle two words.
void deposit(Word* mask, std::size_t start, Word bits) {
  const std::size_t shift = start % kWordBits;
  mask[start / kWordBits] ^= bits << shift;
  mask[start / kWordBits + 1] ^= bits >> 1 >> (kWordBits - 1 - shift);
}

// Independent uniform numbers below bound, bound - 1, ..., all from one random word
// (Brackett-Rozinsky and Lemire 2025). The product of the bounds must fit in a word.
template <int Count>
[[gnu::always_inline]] inline std::array<Word, Count> several_below(Random& random, Word bound) {
  for (std::array<Word, Count> drawn;;) {
    Word rest = random.next(), outcomes = 1;
#pragma GCC unroll 4
    for (int i = 0; i < Count; ++i) {
      const auto product = static_cast<unsigned __int128>(rest) * (bound - i);
      drawn[i] = static_cast<Word>(product >> 64);
      rest = static_cast<Word>(product);
      outcomes *= bound - i;
    }
    if (rest >= outcomes || rest >= -outcomes % outcomes) [[likely]]
      return drawn;
  }
}

constexpr int kListedUnits = 12;

// In rising order, the masks with so many bits set begin with those that fit a smaller size.
std::span<const std::uint16_t> listed_subsets(Index size, Index members) {
  // Never destroyed, as a daemon thread may still draw while the process exits.
  static const auto& lists = *new auto([] {
    std::array<std::vector<std::uint16_t>, kListedUnits + 1> by_count;
    for (unsigned bits = 0; bits < 1 << kListedUnits; ++bits) {
      by_count[std::popcount(bits)].push_back(bits);
    }
    return by_count;
  }());
  const auto& list = lists[members];
  return {list.begin(), std::lower_bound(list.begin(), list.end(), 1 << size)};
}

// Floyd's algorithm, for at most 64 units.
Word small_subset(Index size, Index drawn, Random& random) {
  Word bits = 0;
  for (Index last = size - drawn; last < size; ++last) {
    const Word pick = Word{1} << random.below(last + 1);
    bits |= pick | Word{(bits & pick) != 0} << last;
  }
  return bits;
}

// Fills places from `at` on, `Count` at a time, while `stop` is not passed.
template <int Count, class T>
[[gnu::always_inline]] inline void fill_places(Random& random, T* values, Index& at, Index stop,
                                               Index end) {
  for (; at + Count <= stop; at += Count) {
    const auto offsets = several_below<Count>(random, end - at);
#pragma GCC unroll 4
    for (int i = 0; i < Count; ++i) std::swap(values[at + i], values[at + i + offsets[i]]);
  }
}

}  // namespace

SubsetSampler::SubsetSampler(const Layout& layout)
    : units_(layout.units()), words_(ceil_div(units_, kWordBits) + 1) {
  for (const Stratum& stratum : layout.strata()) {
    const Index first = stratum.runs[0].group == 0 ? stratum.runs[0].size : 0;
    const Index second = stratum.size - first;
    Plan plan{stratum.start, stratum.size, std::min(first, second), first > second};
    if (plan.size > kWordBits && plan.drawn > 0) choose_coin(plan);
    if (plan.size <= kListedUnits) plan.subsets = listed_subsets(plan.size, first);
    plans_.push_back(plan);
    pairs_ = pairs_ && first == 1 && second == 1;
  }
}

// Weighs the tosses against the tries that it then takes to hit a unit that can be changed.
void SubsetSampler::choose_coin(Plan& plan) {
  const double size = plan.size, share = plan.drawn / size;
  double least = kInfinity;
  for (int tosses = 0; tosses <= 10; ++tosses) {
    const int nearest = static_cast<int>(std::ldexp(share, tosses));
    for (int heads = std::max(nearest - 1, 0); heads <= nearest + 1; ++heads) {
      const double p = std::ldexp(heads, -tosses), deviation = plan.drawn - size * p;
      const double miss = std::sqrt(deviation * deviation + 0.64 * size * p * (1 - p));
      const double cost =
          tosses * size / kWordBits + (miss + deviation) / (1 - share) + (miss - deviation) / share;
      if (p < 1 && cost < least) least = cost, plan.tosses = tosses, plan.heads = heads;
    }
  }
}

Random SubsetSampler::draw_large(const Plan& plan, Random random, Word* mask) {
  const auto [start, size, drawn, complement, tosses, heads, subsets] = plan;
  Index excess = -drawn;
  for (Index done = 0; done < size; done += kWordBits) {
    // Each binary digit of the probability, from the last, halves the chance of a 0 or of a 1.
    Word bits = 0;
    for (int digit = 0; digit < tosses; ++digit) {
      bits = heads >> digit & 1 ? bits | random.next() : bits & random.next();
    }
    const Word used = low_bits(size - done);
    excess += std::popcount(bits & used);
    deposit(mask, start + done, (complement ? ~bits : bits) & used);
  }
  const Word kept = (excess > 0) == complement;
  for (Index left = std::abs(excess); left > 0;) {
    const std::size_t unit = start + random.below(size);
    const Word changed = bit_at(mask, unit) ^ kept;
    mask[unit / kWordBits] ^= changed << (unit % kWordBits);
    left -= changed;
  }
  return random;
}

void SubsetSampler::draw(Random start, Word* mask) const {
  Random random = start;
  std::fill_n(mask, words_, 0);
  if (pairs_) {
    constexpr Word kFirsts = 0x5555555555555555;
    for (Index done = 0; done < units_; done += kWordBits) {
      const Word swapped = random.next() & kFirsts;
      *mask++ = (kFirsts + swapped) & low_bits(units_ - done);
    }
    return;
  }
  // Small strata gather in a register, from unit `origin` on.
  Word gathered = 0;
  Index origin = 0;
  for (const Plan& plan : plans_) {
    if (plan.start + plan.size > origin + kWordBits) {
      deposit(mask, std::exchange(origin, plan.start), std::exchange(gathered, 0));
    }
    if (!plan.subsets.empty()) {
      const Word bits = plan.subsets[random.below(std::ssize(plan.subsets))];
      gathered |= bits << (plan.start - origin);
    } else if (plan.size <= kWordBits) {
      const Word bits = small_subset(plan.size, plan.drawn, random);
      gathered |= (plan.complement ? bits ^ low_bits(plan.size) : bits) << (plan.start - origin);
    } else {
      random = draw_large(plan, random, mask);
    }
  }
  deposit(mask, origin, gathered);
}

template <class T>
void deal(const Layout& layout, Random start, T* values) {
  Random random = start;
  for (const Stratum& stratum : layout.strata()) {
    // The last run takes what is left.
    const Index end = stratum.start + stratum.size, stop = stratum.runs.back().start;
    Index at = stratum.start;
    if (stratum.size <= 1 << 14) fill_places<4>(random, values, at, stop, end);
    if (stratum.size <= 1 << 29) fill_places<2>(random, values, at, stop, end);
    fill_places<1>(random, values, at, stop, end);
  }
}

template void deal(const Layout&, Random, double*);
template void deal(const Layout&, Random, Index*);

}  // namespace likely::resampling
