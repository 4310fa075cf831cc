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

// The rows of one kind in a block.
struct Gathered {
  Scratch x, upper, weights;
  std::int16_t places[kBlockRows + 1];
  Index count = 0;

  // Without a branch, since the kinds come in no order.
  template <bool kPlaces>
  void add(bool wanted, Index place, double value, double weight) {
    x.values[count] = value, weights.values[count] = weight;
    if (kPlaces) places[count] = place;
    count += wanted;
  }
  template <bool kPlaces>
  void add(bool wanted, Index place, double value, double limit, double weight) {
    upper.values[count] = limit;
    add<kPlaces>(wanted, place, value, weight);
  }

  // Merges equal neighbours, as when a study ends or a policy has a limit. Tails are dear.
  void merge_runs(bool by_upper) {
    Index last = 0;
    for (Index i = 1; i < count; ++i) {
      const bool same =
          (x.values[i] == x.values[last]) & (!by_upper || (upper.values[i] == upper.values[last]));
      const double weight = weights.values[i] + (same ? weights.values[last] : 0);
      last += !same;
      x.values[last] = x.values[i], weights.values[last] = weight;
      if (by_upper) upper.values[last] = upper.values[i];
    }
    count = last + 1;
  }

  Block padded(Kind kind) {
    std::fill_n(x.values + count, kLanes, x.values[0]);
    if (kind == Kind::interval || kind == Kind::truncation)
      std::fill_n(upper.values + count, kLanes, upper.values[0]);
    std::fill_n(weights.values + count, kLanes, 0.0);
    return {x.values, weights.values, round_up(count, kLanes), false, kind, upper.values};
  }
};

bool all_positive(const double* weights, Index count) {
  Mask positive = ~Mask{};
  for (Index i = 0; i < count; i += kLanes) {
    positive &= (load(weights + i) > 0.0) & (load(weights + i) < kInfinity);
  }
  return !any(~positive);
}

// Calls visit(rows, kind) on the rows that have weight. False if a weight or a limit is not valid.
template <bool kPlaces, class Visit>
bool visit_kinds(const Batch& batch, Index begin, Index count, const double* x,
                 const double* weights, Visit&& visit) {
  Gathered kinds[4];
  auto& [exact, censored, intervals, truncations] = kinds;
  Scratch scratch[2];
  const double* upper = batch.upper ? batch.upper.read(begin, count, scratch[0].values) : x;
  const double* limits =
      batch.truncated ? batch.truncated.read(begin, count, scratch[1].values) : nullptr;
  bool valid = true;
  for (Index i = 0; i < count; ++i) {
    const double weight = weights[i];
    const bool used = weight > 0, cut = batch.censored != nullptr && batch.censored[begin + i];
    valid &= (weight >= 0) & (weight < kInfinity);
    if (!batch.upper) {
      exact.add<kPlaces>(used & !cut, i, x[i], weight);
      censored.add<kPlaces>(used & cut, i, x[i], weight);
      if (!limits) continue;
      valid &= !used | (limits[i] <= x[i]);
      truncations.add<kPlaces>(used, i, limits[i], cut ? kInfinity : x[i], weight);
      continue;
    }
    const bool wide = x[i] < upper[i], open = upper[i] == kInfinity;
    const double from = limits ? std::max(x[i], limits[i]) : x[i];
    valid &= !used | (wide ? from < upper[i] : x[i] == upper[i]);
    exact.add<kPlaces>(used & !wide, i, x[i], weight);
    censored.add<kPlaces>(used & wide & open, i, from, weight);
    intervals.add<kPlaces>(used & wide & !open, i, from, upper[i], weight);
    if (limits) truncations.add<kPlaces>(used, i, limits[i], upper[i], weight);
  }
  for (const Kind kind : {Kind::exact, Kind::censored, Kind::interval, Kind::truncation}) {
    Gathered& rows = kinds[static_cast<int>(kind)];
    if (rows.count > 0) visit(rows, kind);
  }
  return valid;
}

// Calls visit(block) on the rows that have weight. `merging` joins equal neighbours that need
// tails.
template <class Visit>
bool visit_block(const Batch& batch, Index begin, Index count, bool merging, Visit&& visit) {
  Scratch x_scratch, weight_scratch;
  const double* x = batch.x.read(begin, count, x_scratch.values);
  const double* weights = batch.weights ? batch.weights.read(begin, count, weight_scratch.values)
                                        : kOnes.data() + kBlockRows - count;
  const bool ready = !batch.weights || (count % kLanes == 0 && all_positive(weights, count));
  if (ready && batch.censored == nullptr && !batch.upper && !batch.truncated) {
    visit(Block{x, weights, round_up(count, kLanes), !batch.weights && count % kLanes == 0});
    return true;
  }
  check_interrupt();
  return visit_kinds<false>(batch, begin, count, x, weights, [&](Gathered& rows, Kind kind) {
    if (merging && kind != Kind::exact) rows.merge_runs(kind == Kind::interval);
    visit(rows.padded(kind));
  });
}

template <class Result, class Work>
Result reduce(const Batch& batch, Work&& work) {
  const Index pieces = std::max<Index>(ceil_div(batch.size, kPieceRows), 1);
  return ordered_sum(pieces, workers_for(pieces), [&](Index piece, int) {
    Result total;
    const Index end = std::min(batch.size, (piece + 1) * kPieceRows);
    for (Index begin = piece * kPieceRows; begin < end; begin += kBlockRows) {
      constexpr bool kFirst = std::is_same_v<Result, Summary>;
      const bool valid = visit_block(batch, begin, std::min(kBlockRows, end - begin), !kFirst,
                                     [&](Block block) { total += work(block); });
      if constexpr (kFirst) total.invalid += !valid;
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

double Batch::point(Index row) const {
  const double from = x[row], to = upper ? upper[row] : from;
  if (std::isinf(from) && to > from && std::isinf(to)) return 0.5;
  return to == from || std::isinf(to) ? from : std::isinf(from) ? to : from / 2 + to / 2;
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
      if (batch.upper) upper_.push_back(batch.upper[row]);
      if (batch.truncated) truncated_.push_back(batch.truncated[row]);
      break;
    }
  }
}

Batch Sample::batch() const {
  const auto column = [](const std::vector<double>& values) {
    return Column{values.empty() ? nullptr : values.data()};
  };
  return {std::ssize(x_),
          {x_.data()},
          column(weights_),
          censored_.empty() ? nullptr : reinterpret_cast<const bool*>(censored_.data()),
          column(upper_),
          column(truncated_)};
}

Summary summarise(const Family& family, const Frame& frame, const Batch& batch) {
  return reduce<Summary>(batch, [&](Block block) { return family.summarise(frame, block); });
}

Terms evaluate(const Family& family, const Parameters& parameters, const Batch& batch) {
  return reduce<Terms>(batch, [&](Block block) { return family.terms(parameters, block); });
}

void row_scores(const Family& family, const Parameters& parameters, const Batch& batch,
                double* out) {
  const int size = family.traits.size;
  parallel_for(ceil_div(batch.size, kBlockRows), [&](Index piece) {
    const Index begin = piece * kBlockRows, count = std::min(kBlockRows, batch.size - begin);
    Scratch scratch[2];
    const double* x = batch.x.read(begin, count, scratch[0].values);
    const double* weights =
        batch.weights ? batch.weights.read(begin, count, scratch[1].values) : kOnes.data();
    std::fill_n(out + begin * size, count * size, 0.0);
    visit_kinds<true>(batch, begin, count, x, weights, [&](Gathered& rows, Kind kind) {
      double scores[kMostParameters * kBlockRows];
      family.scores(parameters, rows.padded(kind), scores);
      for (Index i = 0; i < rows.count; ++i) {
        for (int j = 0; j < size; ++j)
          out[(begin + rows.places[i]) * size + j] += scores[j * kBlockRows + i];
      }
    });
  });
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
