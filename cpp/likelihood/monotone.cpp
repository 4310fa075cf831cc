#include "likelihood/monotone.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <span>
#include <utility>
#include <vector>

#include "base/parallel.hpp"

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

DoseSurvey survey_doses(const Doses& rows) {
  DoseSurvey survey{true, true};
  double previous = -kInfinity;
  for (Index i = 0; i < rows.x.rows; ++i) {
    const double x = rows.x(i, 0), hits = rows.hits(i, 0), trials = rows.trials(i, 0);
    survey.valid &= std::isfinite(x) & is_count(hits) & is_count(trials) & (hits <= trials);
    survey.sorted &= x >= std::exchange(previous, x);
  }
  return survey;
}

Index tally_doses(const Doses& rows, const Index* order, double* x, double* hits, double* trials) {
  // In a loop of their own, many of the scattered reads are under way at once.
  const Index size = rows.x.rows;
  parallel_for(ceil_div(size, kBetweenChecks), [&](Index piece) {
    for (Index i = piece * kBetweenChecks, end = std::min(size, i + kBetweenChecks); i < end; ++i) {
      const Index row = order ? order[i] : i;
      x[i] = rows.x(i, 0), hits[i] = rows.hits(row, 0), trials[i] = rows.trials(row, 0);
    }
  });
  Index kept = 0;
  for (Index i = 0; i < size; ++i) {
    if (kept > 0 && x[i] == x[kept - 1]) {
      hits[kept - 1] += hits[i], trials[kept - 1] += trials[i];
    } else if (trials[i] > 0) {
      x[kept] = x[i], hits[kept] = hits[i], trials[kept] = trials[i];
      ++kept;
    }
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
