#include "likelihood/rows.hpp"

#include <algorithm>

#include "base/parallel.hpp"
#include "base/random.hpp"
#include "base/simd.hpp"

namespace likely::likelihood {
namespace {

struct alignas(64) Scratch {
  double values[kBlockRows + kLanes];
};

// The weights of unweighted rows. Starting further in leaves the padding of a short block at 0.
constexpr auto kOnes = [] {
  std::array<double, kBlockRows + kLanes> ones{};
  std::fill_n(ones.begin(), kBlockRows, 1.0);
  return ones;
}();

Block padded(double* x, double* weights, Index count) {
  std::fill_n(x + count, kLanes, count > 0 ? x[0] : 0.0);
  std::fill_n(weights + count, kLanes, 0.0);
  return {x, weights, round_up(count, kLanes)};
}

bool all_positive(const double* weights, Index count) {
  Mask positive = ~Mask{};
  for (Index i = 0; i < count; i += kLanes) {
    positive &= (load(weights + i) > 0.0) & (load(weights + i) < kInfinity);
  }
  return !any(~positive);
}

// Merges neighbours of one value, as when a study ends or a policy has a limit. Tails are dear.
Index merge_runs(double* x, double* weights, Index count) {
  Index last = 0;
  for (Index i = 1; i < count; ++i) {
    const bool same = x[i] == x[last];
    const double weight = weights[i] + (same ? weights[last] : 0);
    last += !same;
    x[last] = x[i];
    weights[last] = weight;
  }
  return last + 1;
}

// Calls visit(block, censored) on the rows that have weight. False if a weight is not valid.
template <class Visit>
bool visit_block(const Batch& batch, Index begin, Index count, Visit&& visit) {
  Scratch x_scratch, weight_scratch;
  const double* x = batch.x.read(begin, count, x_scratch.values);
  const double* weights = batch.weights ? batch.weights.read(begin, count, weight_scratch.values)
                                        : kOnes.data() + kBlockRows - count;
  const bool ready = !batch.weights || (count % kLanes == 0 && all_positive(weights, count));
  if (ready && batch.censored == nullptr) {
    visit(Block{x, weights, round_up(count, kLanes), !batch.weights && count % kLanes == 0}, false);
    return true;
  }
  Scratch kept_x[2], kept_weights[2];
  Index observed = 0, censored = 0;
  bool valid = true;
  for (Index i = 0; i < count; ++i) {
    const bool cut = batch.censored != nullptr && batch.censored[begin + i];
    kept_x[0].values[observed] = kept_x[1].values[censored] = x[i];
    kept_weights[0].values[observed] = kept_weights[1].values[censored] = weights[i];
    observed += (weights[i] > 0) & !cut;
    censored += (weights[i] > 0) & cut;
    valid &= (weights[i] >= 0) & (weights[i] < kInfinity);
  }
  if (observed > 0) visit(padded(kept_x[0].values, kept_weights[0].values, observed), false);
  if (censored > 0) {
    check_interrupt();
    censored = merge_runs(kept_x[1].values, kept_weights[1].values, censored);
    visit(padded(kept_x[1].values, kept_weights[1].values, censored), true);
  }
  return valid;
}

template <class Result, class Work>
Result reduce(const Batch& batch, Work&& work) {
  const Index pieces = std::max<Index>(ceil_div(batch.size, kPieceRows), 1);
  return ordered_sum(pieces, workers_for(pieces), [&](Index piece, int) {
    Result total;
    const Index end = std::min(batch.size, (piece + 1) * kPieceRows);
    for (Index begin = piece * kPieceRows; begin < end; begin += kBlockRows) {
      const bool valid =
          visit_block(batch, begin, std::min(kBlockRows, end - begin),
                      [&](Block block, bool censored) { total += work(block, censored); });
      if constexpr (std::is_same_v<Result, Summary>) total.invalid += !valid;
    }
    return total;
  });
}

}  // namespace

const double* Column::read(Index begin, Index count, double* scratch) const {
  if (step == 1 && type == Type::float64 && count % kLanes == 0) {
    return static_cast<const double*>(data) + begin;
  }
  visit([&, step = step](const auto* values) {
    if (step == 1) {
      std::copy_n(values + begin, count, scratch);
    } else {
      for (Index i = 0; i < count; ++i) scratch[i] = values[(begin + i) * step];
    }
  });
  std::fill(scratch + count, scratch + round_up(count, kLanes), scratch[0]);
  return scratch;
}

Sample::Sample(const Batch& batch, Index most) {
  const Index stride = std::max<Index>(ceil_div(batch.size, most), 1);
  x_.reserve(std::min(most, batch.size));
  for (Index begin = 0; begin < batch.size; begin += stride) {
    // A fixed offset could fall in step with a period in the data.
    const Index count = std::min(stride, batch.size - begin);
    const auto offset = static_cast<Index>((scramble(begin) >> 40) * count >> 24);
    for (Index k = offset; k < offset + count; ++k) {
      const Index row = begin + (k < count ? k : k - count);
      if (batch.weights && !(batch.weights[row] > 0)) continue;
      x_.push_back(batch.x[row]);
      if (batch.weights) weights_.push_back(batch.weights[row]);
      if (batch.censored != nullptr) censored_.push_back(batch.censored[row]);
      break;
    }
  }
}

Batch Sample::batch() const {
  return {std::ssize(x_),
          {x_.data()},
          {weights_.empty() ? nullptr : weights_.data()},
          censored_.empty() ? nullptr : reinterpret_cast<const bool*>(censored_.data())};
}

Summary summarise(const Family& family, const Frame& frame, const Batch& batch) {
  return reduce<Summary>(
      batch, [&](Block block, bool censored) { return family.summarise(frame, block, censored); });
}

Terms evaluate(const Family& family, const Parameters& parameters, const Batch& batch) {
  return reduce<Terms>(
      batch, [&](Block block, bool censored) { return family.terms(parameters, block, censored); });
}

void apply(const Family& family, Function function, const Parameters& parameters,
           const std::array<Column, kMostParameters>& columns, Column x, Index size, double* out) {
  // Long pieces keep the threads from faulting in the same pages of fresh output.
  const Index rows = std::clamp(round_up(size / 16, kBlockRows), 8 * kBlockRows, 256 * kBlockRows);
  parallel_for(ceil_div(size, rows), [&](Index piece) {
    Scratch scratch[kMostParameters + 2];
    const Index end = std::min(size, (piece + 1) * rows);
    for (Index begin = piece * rows; begin < end; begin += kBlockRows) {
      const Index count = std::min(kBlockRows, end - begin);
      if (begin % kPieceRows == kPieceRows - kBlockRows) check_interrupt();
      Varying varying{};
      for (int j = 0; j < kMostParameters; ++j) {
        if (columns[j]) varying[j] = columns[j].read(begin, count, scratch[j + 2].values);
      }
      double* results = count % kLanes == 0 ? out + begin : scratch[1].values;
      family.apply(function, parameters, varying, x.read(begin, count, scratch[0].values),
                   round_up(count, kLanes), results);
      if (results != out + begin) std::copy_n(results, count, out + begin);
    }
  });
}

}  // namespace likely::likelihood
