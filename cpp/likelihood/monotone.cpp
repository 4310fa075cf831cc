#include "likelihood/monotone.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <span>
#include <utility>
#include <vector>

#include "base/parallel.hpp"
#include "base/sort.hpp"

namespace likely::likelihood {
namespace {

constexpr Index kBetweenChecks = 1 << 18;

bool is_count(double value) {
  return (value >= 0) & (value < kInfinity) & (value == std::rint(value));
}

// Neighbours that share a level, which is negated if the curve falls.
struct Block {
  double hits, trials, level;
  Index end;
};

// Pools each run of blocks that does not rise, and returns how many are left. Unlike the stack of
// `pool_violators`, it has no branch that noise could mislead.
Index pool_runs(Block* blocks, Index count, double sign) {
  Index last = 0;
  Block run = blocks[0];
  for (Index i = 1; i < count; ++i) {
    const Block next = blocks[i];
    const Index joins = next.level <= run.level;
    const auto carried = [&](double sum) {
      return std::bit_cast<double>(std::bit_cast<Index>(sum) & -joins);
    };
    run = {next.hits + carried(run.hits), next.trials + carried(run.trials), next.level, next.end};
    blocks[last += 1 - joins] = run;
  }
  for (Index k = 0; k <= last; ++k) blocks[k].level = sign * blocks[k].hits / blocks[k].trials;
  return last + 1;
}

}  // namespace

Index tally_doses(const Doses& rows, double* out) {
  const Index size = rows.x.rows;
  bool valid = true, sorted = true, small = true;
  double previous = -kInfinity;
  for (Index i = 0; i < size; ++i) {
    const double x = rows.x(i, 0), hits = rows.hits(i, 0), trials = rows.trials(i, 0);
    valid &= std::isfinite(x) && is_count(hits) && is_count(trials) && hits <= trials;
    sorted &= x >= std::exchange(previous, x);
    small &= trials < 0x1p31;
  }
  if (!valid) return 0;

  Index kept = 0;
  const auto add = [&](double x, double hits, double trials) {
    if (kept > 0 && x == out[kept - 1]) {
      out[size + kept - 1] += hits, out[2 * size + kept - 1] += trials;
    } else if (trials > 0) {
      out[kept] = x, out[size + kept] = hits, out[2 * size + kept] = trials;
      ++kept;
    }
  };
  if (sorted) {
    for (Index i = 0; i < size; ++i) add(rows.x(i, 0), rows.hits(i, 0), rows.trials(i, 0));
    return kept;
  }
  // Small counts travel with their keys, which saves a scattered read of each.
  auto* items = new (out + 2 * size) Keyed[size];
  for (Index i = 0; i < size; ++i) {
    const auto count = [i](MatrixView<double> column) { return static_cast<Index>(column(i, 0)); };
    items[i] = {key_of(rows.x(i, 0)), small ? count(rows.hits) << 32 | count(rows.trials) : i};
  }
  sort_by_key(items, size);
  for (Index i = 0; i < size; ++i) {
    const auto [key, row] = read_value(items + i);
    add(value_of(key), small ? row >> 32 : rows.hits(row, 0),
        small ? row & 0xffffffff : rows.trials(row, 0));
  }
  return kept;
}

void pool_violators(MatrixView<double> hits, MatrixView<double> trials, bool rising, double* out) {
  constexpr Index kBatch = 512;
  const double sign = rising ? 1 : -1;
  std::vector<Block> blocks{{0, 0, -kInfinity, 0}};
  for (Index begin = 0; begin < hits.rows; begin += kBatch) {
    if (begin % kBetweenChecks == kBetweenChecks - kBatch) check_interrupt();
    Block batch[kBatch];
    Index count = std::min(kBatch, hits.rows - begin);
    for (Index k = 0, i = begin; k < count; ++k, ++i) {
      batch[k] = {hits(i, 0), trials(i, 0), sign * hits(i, 0) / trials(i, 0), i + 1};
    }
    for (Index before = 2 * count; 4 * count < 3 * before;) {
      before = std::exchange(count, pool_runs(batch, count, sign));
    }
    for (Block last : std::span(batch, count)) {
      for (; blocks.size() > 1 && blocks.back().level >= last.level; blocks.pop_back()) {
        last.hits += blocks.back().hits, last.trials += blocks.back().trials;
        last.level = sign * last.hits / last.trials;
      }
      blocks.push_back(last);
    }
  }
  for (std::size_t k = 1; k < blocks.size(); ++k) {
    std::fill(out + blocks[k - 1].end, out + blocks[k].end, sign * blocks[k].level);
  }
}

}  // namespace likely::likelihood
