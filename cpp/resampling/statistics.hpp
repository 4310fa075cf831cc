// The built-in statistics, each as a state that follows units from run to run.
//
// `place(unit, run)` adds a unit. `moved(unit, from, to, then)` calls `then` with one unit moved
// and afterwards restores the state exactly, so that rounding does not build up. `value()` rises
// with the statistic.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <vector>

#include "base/simd.hpp"
#include "resampling/draws.hpp"

namespace likely::resampling {

// The sum of each value times the score of its group.
struct Linear {
  const double* values;
  const double* scores;
  double total = 0;

  void place(Index unit, const Run& run) { total += values[unit] * scores[run.group]; }

  void moved(Index unit, const Run& from, const Run& to, auto&& then) {
    const double before = total;
    total += values[unit] * (scores[to.group] - scores[from.group]);
    then();
    total = before;
  }

  double value() const { return total; }
};

// The sum of squares between groups, of values that are centred.
class BetweenGroups {
 public:
  BetweenGroups(const Layout& layout, const double* values)
      : values_(values), sums_(layout.group_sizes().size()) {
    for (const Index size : layout.group_sizes()) inverse_sizes_.push_back(1.0 / size);
  }

  void clear() { std::ranges::fill(sums_, 0.0); }
  void add(const Run& run, double sum) { sums_[run.group] += sum; }
  void place(Index unit, const Run& run) { add(run, values_[unit]); }

  void moved(Index unit, const Run& from, const Run& to, auto&& then) {
    const double source = sums_[from.group], target = sums_[to.group];
    add(from, -values_[unit]);
    add(to, values_[unit]);
    then();
    sums_[from.group] = source;
    sums_[to.group] = target;
  }

  double value() const {
    double total = 0;
    for (std::size_t g = 0; g < sums_.size(); ++g) total += sums_[g] * sums_[g] * inverse_sizes_[g];
    return total;
  }

 private:
  const double* values_;
  std::vector<double> sums_, inverse_sizes_;
};

struct Moments {
  double sum = 0, squares = 0;

  void add(double value, double times = 1) {
    sum += times * value;
    squares += times * value * value;
  }
};

// Welch's t of group 0 against group 1, of values that are centred.
class Welch {
 public:
  Welch(const Layout& layout, const double* values) : values_(values) {
    for (Index unit = 0; unit < layout.units(); ++unit) all_.add(values[unit]);
    for (int g = 0; g < 2; ++g) {
      const double size = layout.group_sizes()[g];
      inverse_size_[g] = 1 / size;
      inverse_pairs_[g] = 1 / (size * (size - 1));
    }
  }

  void place(Index unit, const Run& run) { first_.add(values_[unit], run.group == 0); }

  void moved(Index unit, const Run& from, const Run& to, auto&& then) {
    const Moments before = first_;
    first_.add(values_[unit], from.group - to.group);
    then();
    first_ = before;
  }

  double value() const { return value(first_); }

  // The signed square of t, which needs no root.
  double value(const Moments& first) const {
    const Moments second{all_.sum - first.sum, all_.squares - first.squares};
    const double mean[] = {first.sum * inverse_size_[0], second.sum * inverse_size_[1]};
    const double variance = (first.squares - first.sum * mean[0]) * inverse_pairs_[0] +
                            (second.squares - second.sum * mean[1]) * inverse_pairs_[1];
    const double difference = mean[0] - mean[1];
    return difference * std::abs(difference) / std::max(variance, kLeastVariance);
  }

 private:
  static constexpr double kLeastVariance = std::numeric_limits<double>::min();
  const double* values_;
  Moments all_, first_;
  double inverse_size_[2], inverse_pairs_[2];
};

// Twice the difference of the medians. With a bit for each sorted value, an order statistic is
// found by counting bits.
class Medians {
 public:
  // `ranks` gives each unit's place in `sorted`, and is empty if the units are in that order.
  Medians(const Layout& layout, const double* sorted, std::span<const Index> ranks)
      : sorted_(sorted),
        ranks_(ranks.empty() ? nullptr : ranks.data()),
        units_(layout.units()),
        members_(ceil_div(units_, kWordBits)) {
    for (int g = 0; g < 2; ++g) {
      middles_[2 * g] = {(layout.group_sizes()[g] - 1) / 2};
      middles_[2 * g + 1] = {layout.group_sizes()[g] / 2};
    }
  }

  void place(Index unit, const Run& run) {
    if (run.group == 0) flip(unit);
  }

  void moved(Index unit, const Run&, const Run&, auto&& then) {
    flip(unit);
    then();
    flip(unit);
  }

  double value() {
    return (find<0>(middles_[0]) - find<1>(middles_[2])) +
           (find<0>(middles_[1]) - find<1>(middles_[3]));
  }

  double value(const Word* mask) {
    if (ranks_ == nullptr) {
      std::copy_n(mask, members_.size(), members_.data());
    } else {
      if (unit_of_rank_.empty()) invert_ranks();
      for (std::size_t w = 0; w < members_.size(); ++w) {
        Word bits = 0;
        for (Index i = kWordBits; i-- > 0;) {
          bits = 2 * bits + bit_at(mask, unit_of_rank_[w * kWordBits + i]);
        }
        members_[w] = bits;
      }
    }
    for (Middle& middle : middles_) middle = {middle.order};
    return value();
  }

 private:
  // An order statistic, with the word it was last found in and the set bits before that word.
  struct Middle {
    Index order = 0, word = 0, members_before = 0;
  };

  // Ranks past the last read a bit of the mask that is never set.
  void invert_ranks() {
    unit_of_rank_.assign(members_.size() * kWordBits, units_);
    for (Index unit = 0; unit < units_; ++unit) unit_of_rank_[ranks_[unit]] = unit;
  }

  void flip(Index unit) {
    const Index rank = ranks_ ? ranks_[unit] : unit;
    flip_bit(members_.data(), rank);
    const Index change = bit_at(members_.data(), rank) ? 1 : -1;
    for (Middle& middle : middles_) {
      middle.members_before += rank < middle.word * kWordBits ? change : 0;
    }
  }

  template <int Group>
  double find(Middle& middle) const {
    auto [order, word, before] = middle;
    const auto rest = [&] { return order - (Group == 0 ? before : word * kWordBits - before); };
    const auto bits = [&] { return Group == 0 ? members_[word] : ~members_[word]; };
    while (rest() < 0) before -= std::popcount(members_[--word]);
    while (rest() >= std::popcount(bits())) before += std::popcount(members_[word++]);
    middle = {order, word, before};
    return sorted_[word * kWordBits + nth_bit(bits(), rest())];
  }

  static int nth_bit(Word bits, Index n) {
#if defined(__BMI2__)
    return std::countr_zero(_pdep_u64(Word{1} << n, bits));
#else
    for (; n > 0; --n) bits &= bits - 1;
    return std::countr_zero(bits);
#endif
  }

  const double* sorted_;
  const Index* ranks_;
  Index units_;
  std::vector<Word> members_;
  std::vector<Index> unit_of_rank_;
  std::array<Middle, 4> middles_;
};

}  // namespace likely::resampling
