#include "likelihood/decisions.hpp"

#include "base/parallel.hpp"
#include "linalg/dense.hpp"

namespace likely::likelihood {
namespace {

constexpr Index kCases = 64;
constexpr double kRounding = 1e-14;

bool are_probabilities(const Columns& p, Index count, double slack) {
  Mask valid = ~Mask{};
  for (Index i = 0; i < count; i += kLanes) {
    Pack total{}, place;
    for (Index j = 0; j < p.count; ++j) {
      const Pack value = load(p[j] + i);
      valid &= (value >= 0.0) & (value <= 1.0);
      total += value;
    }
    for (int lane = 0; lane < kLanes; ++lane) place[lane] = i + lane;
    valid &= (abs(total - 1.0) <= slack) | (place >= static_cast<double>(count));
  }
  return !any(~valid);
}

// `sizes` holds the expected absolute costs, which set the scale of rounding.
void choose(const Columns& risks, const Columns& sizes, Index count, Index* best) {
  for (Index i = 0; i < count; i += kLanes) {
    Pack limit = splat(kInfinity);
    for (Index a = 0; a < risks.count; ++a) {
      limit = min(load(risks[a] + i) + kRounding * load(sizes[a] + i), limit);
    }
    Mask chosen{};
    for (Index a = risks.count - 1; a >= 0; --a) {
      chosen = load(risks[a] + i) - kRounding * load(sizes[a] + i) <= limit ? Mask{} + a : chosen;
    }
    for (int lane = 0; lane < std::min<Index>(kLanes, count - i); ++lane) {
      best[i + lane] = chosen[lane];
    }
  }
}

}  // namespace

bool cheapest(const Table& p, MatrixView<double> cost, double slack, Index* best) {
  const Index states = cost.rows, actions = cost.cols;
  // The costs of each action, and then their absolute values if those differ.
  std::vector<double> by_action(2 * actions * states);
  bool negative = false;
  for (Index a = 0; a < actions; ++a) {
    for (Index j = 0; j < states; ++j) {
      by_action[a * states + j] = cost(j, a);
      by_action[(actions + a) * states + j] = std::abs(cost(j, a));
      negative |= cost(j, a) < 0;
      if (!std::isfinite(cost(j, a))) return false;
    }
  }
  const Index products = negative ? 2 * actions : actions;
  const Index rows = round_up(std::max<Index>((1 << 20) / (states * actions + 60), 1), kCases);
  const Numbers numbers = p.numbers();
  std::atomic<bool> valid = true;
  parallel_for(ceil_div(p.rows, rows), [&](Index piece) {
    const Buffer<double> memory((states + products) * kCases);
    Ahead nothing;
    const Index end = std::min(p.rows, (piece + 1) * rows);
    for (Index begin = piece * rows; begin < end; begin += kCases) {
      const RowRange range{begin, std::min(kCases, end - begin)};
      const Columns tile{memory.data(), kCases, states, range.padded()};
      const Columns risks{tile[states], kCases, actions, tile.rows};
      dense::copy(numbers, range, nullptr, tile.data, kCases);
      if (!are_probabilities(tile, range.count, slack)) valid = false;
      std::fill_n(risks.data, products * kCases, 0.0);
      for (Index a = 0; a < products; ++a) {
        dense::add_product(tile, &by_action[a * states], risks[a], nothing);
      }
      choose(risks, {risks[products - actions], kCases}, range.count, best + begin);
    }
  });
  return valid;
}

ErrorSums& ErrorSums::operator+=(const ErrorSums& other) {
  squares += other.squares, over += other.over, under += other.under;
  return *this;
}

ErrorSums sum_errors(Column x, Index size, double action) {
  constexpr Index kRows = 4 * kPieceRows;
  const Index pieces = std::max<Index>(ceil_div(size, kRows), 1);
  return ordered_sum(pieces, workers_for(pieces), [&](Index piece, int) {
    ErrorSums total;
    const Index end = std::min(size, (piece + 1) * kRows);
    for (Index begin = piece * kRows; begin < end; begin += kBlockRows) {
      const Index count = std::min(kBlockRows, end - begin);
      double scratch[kBlockRows];
      const double* values = x.read(begin, count, scratch);
      // Only rows that are read into the scratch have padding, which must have no error.
      std::fill(scratch + count, scratch + round_up(count, kLanes), action);
      Pack squares{}, over{}, under{};
      for (Index i = 0; i < count; i += kLanes) {
        const Pack error = load(values + i) - action;
        squares += error * error, over += max(Pack{}, error), under -= min(Pack{}, error);
      }
      total += {sum(squares), sum(over), sum(under)};
    }
    return total;
  });
}

}  // namespace likely::likelihood
