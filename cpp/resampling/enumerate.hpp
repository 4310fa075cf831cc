// Visits every arrangement once, at a cost for each that does not grow with the units.
#pragma once

#include <algorithm>
#include <vector>

#include "base/parallel.hpp"
#include "resampling/layout.hpp"

namespace likely::resampling {

// All units of a stratum start in its largest run, and each other place picks one of them in turn.
// The work divides into `shares`, which take turns at the arrangements of the first few picks.
template <class State, class Visit>
class Enumeration {
 public:
  Enumeration(const Layout& layout, State state, Visit visit, Index share, Index shares)
      : state_(std::move(state)),
        visit_(visit),
        taken_(layout.units()),
        turn_(share),
        shares_(shares) {
    for (const Stratum& stratum : layout.strata()) {
      const Run& largest = *std::ranges::max_element(stratum.runs, {}, &Run::size);
      const Index end = stratum.start + stratum.size;
      for (Index unit = stratum.start; unit < end; ++unit) state_.place(unit, largest);
      for (const Run& run : stratum.runs) {
        for (Index i = 0; i < run.size && &run != &largest; ++i) {
          picks_.push_back({&largest, &run, i == 0 ? stratum.start : -1, end - (run.size - 1 - i)});
        }
      }
    }
    shared_pick_ = picks_.size() * 2 / 5;
  }

  void run() {
    if (!picks_.empty()) {
      descend(0, 0);
    } else if (turn_ == 0) {
      visit_(state_);
    }
  }

 private:
  // The picks of one run rise, so a `start` of -1 means after the pick before.
  struct Pick {
    const Run* from;
    const Run* to;
    Index start, end;
  };

  [[gnu::noinline]] void descend(std::size_t depth, Index after) {
    const auto [from, to, start, end] = picks_[depth];
    const Index first = start < 0 ? after : start;
    if ((until_poll_ -= end - first) < 0) {
      check_interrupt();
      until_poll_ = 1 << 14;
    }
    const bool last = depth + 1 == picks_.size(), shared = depth == shared_pick_;
    for (Index unit = first; unit < end; ++unit) {
      if (taken_[unit] || (shared && turn_++ % shares_ != 0)) continue;
      if (last) {
        state_.moved(unit, *from, *to, [&] { visit_(state_); });
      } else {
        taken_[unit] = true;
        state_.moved(unit, *from, *to, [&] { descend(depth + 1, unit + 1); });
        taken_[unit] = false;
      }
    }
  }

  State state_;
  Visit visit_;
  std::vector<Pick> picks_;
  // Not bytes, whose stores could alias the state.
  std::vector<short> taken_;
  std::size_t shared_pick_;
  Index turn_, shares_, until_poll_ = 0;
};

}  // namespace likely::resampling
