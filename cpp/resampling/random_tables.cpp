// Random tables with given margins, a hypergeometric draw for each cell (Patefield 1981).
#include <numbers>
#include <numeric>

#include "base/random.hpp"
#include "resampling/fisher.hpp"
#include "resampling/hypergeometric.hpp"

namespace likely::resampling {
namespace {

class LogFactorial {
 public:
  explicit LogFactorial(Index most) : table_(std::min<Index>(most + 1, 1 << 16)) {
    double factorial = 1;
    for (Index n = 1; n < std::ssize(table_); ++n) {
      table_[n] = n < 150 ? std::log(factorial *= n) : series(n);
    }
  }

  double operator()(Index n) const { return n < std::ssize(table_) ? table_[n] : series(n); }

 private:
  static double series(double n) {
    const double correction = (1. / 12 - 1 / (360 * n * n)) / n;
    return (n + 0.5) * std::log(n) - n + 0.5 * std::log(2 * std::numbers::pi) + correction;
  }

  std::vector<double> table_;
};

// Inverts the distribution function, outwards from the mode on alternate sides.
Index draw(const Hypergeometric& distribution, const LogFactorial& f, Random& random) {
  const auto [marked, others, drawn, odds] = distribution;
  const Index peak = distribution.mode(), all = marked + others;
  if (distribution.lowest() == distribution.highest()) return peak;
  const double top = std::exp(f(marked) - f(peak) - f(marked - peak) + f(others) - f(drawn - peak) -
                              f(others - drawn + peak) - f(all) + f(drawn) + f(all - drawn));
  for (;;) {
    double rest = static_cast<double>(random.next() >> 11) * 0x1p-53 - top, up = top, down = top;
    if (rest < 0) return peak;
    // Each side's mass turns 0 where the support ends. If rounding leaves a rest, draw again.
    for (Index step = 0; up + down > 1e-20; ++step) {
      if ((rest -= up *= distribution.ratio_numerator(peak + step) /
                         distribution.ratio_denominator(peak + step)) < 0)
        return peak + step + 1;
      const Index x = peak - step - 1;
      if ((rest -= down *= distribution.ratio_denominator(x) / distribution.ratio_numerator(x)) < 0)
        return x;
    }
  }
}

}  // namespace

Index count_rarer_tables(MatrixView<Index> table, Index draws, std::uint64_t seed) {
  const Margins margins(table);
  const LogFactorial log_factorial(margins.total);
  double observed = 0;
  for (Index j = 0; j < table.cols; ++j) {
    for (Index i = 0; i < table.rows; ++i) observed += log_factorial(table(i, j));
  }
  const double threshold = observed * (1 - 8 * kEpsilon) - kTableTie;
  const Index step = ceil_div(2000, table.rows * table.cols), pieces = ceil_div(draws, step);
  return ordered_sum(pieces, workers_for(pieces), [&](Index piece, int) {
    Random random(seed, piece);
    std::vector<Index> left;
    Index rarer = 0;
    for (Index k = piece * step; k < std::min(draws, (piece + 1) * step); ++k) {
      left = margins.rows;
      Index unplaced = margins.total;
      double weight = 0;
      for (Index wanted : margins.columns) {
        Index below = std::exchange(unplaced, unplaced - wanted);
        for (Index& row : left) {
          below -= row;
          const Index count = draw({row, below, wanted}, log_factorial, random);
          weight += log_factorial(count);
          row -= count;
          wanted -= count;
        }
      }
      rarer += weight >= threshold;
    }
    return rarer;
  });
}

}  // namespace likely::resampling
