// Counts over all arrangements, and lists of arrangements for statistics computed elsewhere.
#include <numeric>

#include "resampling/enumerate.hpp"
#include "resampling/permutation.hpp"
#include "resampling/statistics.hpp"

namespace likely::resampling {
namespace {

template <class State>
Tally tally_share(const Layout& layout, State state, Band band, Index share, Index shares) {
  Tally tally;
  const auto count = [&tally, band](State& now) { tally.count(now.value(), band); };
  Enumeration(layout, std::move(state), count, share, shares).run();
  return tally;
}

// The run that each unit is in.
struct Membership {
  std::vector<const Run*> runs;

  void place(Index unit, const Run& run) { runs[unit] = &run; }

  void moved(Index unit, const Run& from, const Run& to, auto&& then) {
    place(unit, to);
    then();
    place(unit, from);
  }
};

class Rows {
 public:
  Rows(const Layout& layout, const Batches& batches) : units_(layout.units()), batches_(batches) {}

  Index* next() {
    if (filled_ * units_ == std::ssize(batches_.units)) flush();
    return &batches_.units[filled_++ * units_];
  }

  void flush() { batches_.flush(std::exchange(filled_, 0)); }

 private:
  Index units_, filled_ = 0;
  const Batches& batches_;
};

// Group 0 comes first in each stratum.
void list_members(const Layout& layout, const Word* mask, Index* places) {
  for (const Stratum& stratum : layout.strata()) {
    Index first = stratum.start, second = stratum.runs.back().start;
    for (Index unit = stratum.start; unit < stratum.start + stratum.size; ++unit) {
      const Index member = bit_at(mask, unit);
      places[second + member * (first - second)] = unit;
      first += member;
      second += 1 - member;
    }
  }
}

}  // namespace

Tally tally_all(const Layout& layout, const Statistic& statistic, double arrangements) {
  const Index shares = arrangements < 50'000 ? 1 : 4 * thread_limit() + 1;
  std::vector<Tally> tallies(shares);
  parallel_for(shares, [&](Index share) {
    const auto tally = [&](auto state) {
      tallies[share] = tally_share(layout, std::move(state), statistic.observed, share, shares);
    };
    const double* values = statistic.values.data();
    if (statistic.kind == Kind::linear) tally(Linear{values, statistic.scores.data()});
    if (statistic.kind == Kind::welch) tally(Welch(layout, values));
    if (statistic.kind == Kind::between_groups) tally(BetweenGroups(layout, values));
    if (statistic.kind == Kind::medians) tally(Medians(layout, values, statistic.ranks));
  });
  return total_of(tallies);
}

void list_draws(const Layout& layout, const Batches& batches, Index draws, std::uint64_t seed) {
  Rows rows(layout, batches);
  if (layout.two_groups()) {
    const SubsetSampler sampler(layout);
    std::vector<Word> mask(sampler.words());
    for (Index draw = 0; draw < draws; ++draw) {
      sampler.draw(Random(seed, draw), mask.data());
      list_members(layout, mask.data(), rows.next());
    }
  } else {
    for (Index draw = 0; draw < draws; ++draw) {
      Index* places = rows.next();
      std::iota(places, places + layout.units(), 0);
      deal(layout, Random(seed, draw), places);
    }
  }
  rows.flush();
}

void list_all(const Layout& layout, const Batches& batches) {
  Rows rows(layout, batches);
  const std::vector<Run>& runs = layout.runs();
  std::vector<Index> free_place(runs.size());
  const auto list = [&](const Membership& now) {
    Index* places = rows.next();
    std::ranges::transform(runs, free_place.begin(), &Run::start);
    for (Index unit = 0; unit < layout.units(); ++unit) {
      places[free_place[now.runs[unit] - runs.data()]++] = unit;
    }
  };
  Enumeration(layout, Membership{std::vector<const Run*>(layout.units())}, list, 0, 1).run();
  rows.flush();
}

}  // namespace likely::resampling
