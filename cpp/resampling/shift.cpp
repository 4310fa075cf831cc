#include "resampling/shift.hpp"

#include <numeric>

namespace likely::resampling {
namespace {

constexpr Index kBlock = 2048;
// Multiplications below which threads cost more than they save.
constexpr Index kSerialWork = 1 << 17;

struct Shifted {
  const Masses* masses;
  Index shift;
  double weight;
};

// Masses above `cap` cannot reach the tail, and those below `floor` do not matter to it.
struct Window {
  Index cap;
  double floor;
};

// Sets `out` to the weighted sum of the shifted terms.
[[gnu::noinline]] void mix(std::span<const Shifted> terms, Window window, Masses& out) {
  Index start = window.cap + 1, end = 0, work = 0;
  for (const auto& [masses, shift, weight] : terms) {
    if (masses->values.empty()) continue;
    start = std::min(start, masses->start + shift);
    end = std::max(end, std::min(masses->end() + shift, window.cap + 1));
    work += std::ssize(masses->values);
  }
  const Index size = std::max<Index>(end - start, 0), blocks = ceil_div(size, kBlock);
  std::vector<double>& values = out.values;
  if (static_cast<Index>(values.capacity()) < size) {
    values.clear();
    values.reserve(size + size / 2);
  }
  values.resize(size);
  const auto fill = [&](Index block, int) {
    const Index first = start + block * kBlock, last = std::min(first + kBlock, end);
    std::fill_n(&values[first - start], last - first, 0.0);
    for (const auto& [masses, shift, weight] : terms) {
      const Index from = std::max(first, masses->start + shift);
      const Index count = std::min(last, masses->end() + shift) - from;
      if (count <= 0) continue;
      const double* __restrict source = &masses->values[from - shift - masses->start];
      double* __restrict target = &values[from - start];
      const double factor = weight;
      for (Index i = 0; i < count; ++i) target[i] += factor * source[i];
    }
  };
  parallel_for(blocks, work < kSerialWork ? 1 : workers_for(blocks), std::cref(fill));

  const auto matters = [&](double mass) { return mass > window.floor; };
  values.erase(std::find_if(values.rbegin(), values.rend(), matters).base(), values.end());
  const Index skipped = std::ranges::find_if(values, matters) - values.begin();
  out.start = start;
  // Moving the masses down takes a pass, so it waits until there is something to gain.
  if (skipped > std::ssize(values) / 16) {
    values.erase(values.begin(), values.begin() + skipped);
    out.start += skipped;
  }
}

// The distribution of the excess of a sum of `chosen` of the sorted `values` over the least such
// sum. Equal values enter together. A row holds the chances that so many have been chosen so far
// and that the sum, if completed with the next values in line, has each excess.
Masses subset_excess(std::span<const Index> values, Index chosen, Window window) {
  const Index size = std::ssize(values);
  std::vector<Index> sums(size + 1);
  std::partial_sum(values.begin(), values.end(), sums.begin() + 1);
  std::vector<Masses> rows{{0, {1.0}}}, next;
  std::vector<std::vector<Shifted>> terms;
  std::vector<Masses> steps;
  Index fewest = 0;
  for (Index seen = 0, upto; seen < size; seen = upto) {
    upto = std::ranges::upper_bound(values, values[seen]) - values.begin();
    Index low = chosen, high = 0, work = 0;
    steps.assign(rows.size(), {});
    for (Index row = 0; row < std::ssize(rows); ++row) {
      if (rows[row].values.empty()) continue;
      check_interrupt();
      steps[row] = masses_of({upto - seen, size - upto, chosen - fewest - row}, window.floor);
      low = std::min(low, fewest + row + steps[row].start);
      high = std::max(high, fewest + row + steps[row].end());
      work += rows[row].values.size() * steps[row].values.size();
    }
    if (low >= high) return {};
    terms.assign(high - low, {});
    for (Index row = 0; row < std::ssize(rows); ++row) {
      const Index left = chosen - fewest - row;
      for (Index taken = steps[row].start; taken < steps[row].end(); ++taken) {
        const Index shift = taken * values[seen] + (sums[upto + left - taken] - sums[upto]) -
                            (sums[seen + left] - sums[seen]);
        if (rows[row].start + shift > window.cap) continue;
        terms[fewest + row + taken - low].push_back({&rows[row], shift, steps[row].at(taken)});
      }
    }
    next.resize(high - low);
    // Neighbouring rows share their sources, so a thread takes a stretch of them.
    const Index stretches = work < kSerialWork ? 1 : workers_for(high - low);
    parallel_for(stretches, [&](Index stretch) {
      const auto edge = [&](Index i) { return (high - low) * i / stretches; };
      for (Index row = edge(stretch); row < edge(stretch + 1); ++row) {
        if (work >= kSerialWork) check_interrupt();
        mix(terms[row], window, next[row]);
      }
    });
    std::swap(rows, next);
    fewest = low;
  }
  return std::move(rows[0]);
}

Masses total_excess(const Layout& layout, std::span<const Index> values,
                    std::span<const Index> order, Window window) {
  Masses total{0, {1.0}}, next;
  std::vector<Shifted> terms;
  for (const Index stratum : order) {
    const auto& [start, size, runs] = layout.strata()[stratum];
    const auto own = values.subspan(start, size);
    if (runs.size() == 1 || own.front() == own.back()) continue;
    check_interrupt();
    terms.clear();
    if (runs[0].size == 1) {
      for (Index seen = 0, upto; seen < size; seen = upto) {
        upto = std::ranges::upper_bound(own, own[seen]) - own.begin();
        terms.push_back({&total, own[seen] - own[0], static_cast<double>(upto - seen) / size});
      }
    } else {
      Masses part = subset_excess(own, runs[0].size, window);
      if (total.values.size() == 1 && total.start == 0 && total.values[0] == 1) {
        total = std::move(part);
        continue;
      }
      for (Index excess = part.start; excess < part.end(); ++excess) {
        if (part.at(excess) > 0) terms.push_back({&total, excess, part.at(excess)});
      }
    }
    mix(terms, window, next);
    std::swap(total, next);
  }
  return total;
}

}  // namespace

Masses convolve(const Masses& a, const Masses& b, double floor) {
  std::vector<Shifted> terms;
  for (Index x = b.start; x < b.end(); ++x) terms.push_back({&a, x, b.at(x)});
  Masses total;
  mix(terms, {a.end() + b.end(), floor}, total);
  return total;
}

LowerTail sum_tail(const Layout& layout, std::span<const Index> values,
                   std::span<const Index> order, Index excess) {
  // What is dropped stays below the last digits of the tail. A smaller tail takes another round.
  constexpr double kMargin = 1e-21, kLowest = 1e-320;
  for (double floor = 1e-30;;) {
    const Masses distribution = total_excess(layout, values, order, {excess, floor});
    LowerTail tail{0, distribution.at(excess)};
    for (Index x = distribution.start; x < std::min(distribution.end(), excess); ++x)
      tail.below += distribution.at(x);
    const double needed = (tail.below + tail.equal) * kMargin;
    if (floor <= needed || floor == kLowest) return tail;
    floor = std::max(needed > 0 ? needed / 2 : floor * floor * floor, kLowest);
  }
}

}  // namespace likely::resampling
