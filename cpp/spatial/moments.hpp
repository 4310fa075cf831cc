// The count, mean, spread and range of distances, in pieces that add.
#pragma once

#include <span>

#include "spatial/lanes.hpp"

namespace likely::spatial {

// Merges by the update of Chan, Golub and LeVeque. The mean and the squares are in the matrix's
// unit, and the extremes are not.
struct Moments {
  double count = 0, mean = 0, squares = 0, least = kInfinity, most = 0;

  // From the sum of the deviations to a guess at the mean, and the sum of their squares.
  static Moments about(double guess, double count, double deviations, double squared_deviations) {
    const double shift = deviations / count;
    return {count, guess + shift, std::max(0.0, squared_deviations - deviations * shift)};
  }

  Moments& operator+=(const Moments& other) {
    if (other.count == 0) return *this;
    const double deviation = other.mean - mean, fraction = other.count / (count + other.count);
    squares += other.squares + deviation * deviation * count * fraction;
    mean += deviation * fraction;
    count += other.count;
    least = std::min(least, other.least), most = std::max(most, other.most);
    return *this;
  }
};

// Takes distances a pack at a time. Digits cancel if the guess is far off, which does no harm once
// the result is merged with as many distances that do have that mean.
struct Tally {
  double unit, guess;
  Pack deviations{}, squares{}, least = splat(kInfinity), most{};

  // `keep` is as in each_pack.
  template <class Keep>
  LIKELY_INLINE void add(Pack distances, Keep keep) {
    const Pack deviation = keep(distances * unit - guess, 0);
    deviations += deviation, squares += deviation * deviation;
    least = lesser(least, keep(distances, kInfinity)), most = greater(most, keep(distances, 0));
  }
  LIKELY_INLINE void add(Pack distances) {
    add(distances, [](Pack value, double) { return value; });
  }
  LIKELY_INLINE void add(const Tally& other) {
    deviations += other.deviations, squares += other.squares;
    least = lesser(least, other.least), most = greater(most, other.most);
  }

  Moments moments(double count) const {
    Moments result = Moments::about(guess, count, sum(deviations), sum(squares));
    result.least = lowest(least), result.most = highest(most);
    result.mean = std::clamp(result.mean, result.least * unit, result.most * unit);
    return result;
  }
};

// One pass about a guess at the mean, and a second if the guess was so far off that digits cancel.
inline Moments moments_of(std::span<const double> values, double unit, double guess) {
  if (values.empty()) return {};
  for (bool first = true;; first = false) {
    // Three chains, so that no addition waits for another.
    Tally a{unit, guess}, b = a, c = a;
    const double* at = values.data();
    Index left = std::ssize(values);
    for (; left >= 3 * kLanes; left -= 3 * kLanes, at += 3 * kLanes) {
      a.add(load(at)), b.add(load(at + kLanes)), c.add(load(at + 2 * kLanes));
    }
    each_pack(left, [&](Index offset, auto keep) { a.add(load(at + offset), keep); });
    a.add(b), a.add(c);
    const Moments result = a.moments(values.size());
    if (!first || 2 * result.squares >= sum(a.squares)) return result;
    guess = result.mean;
  }
}

}  // namespace likely::spatial
