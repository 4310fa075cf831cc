// The arrangements of a permutation test: units are dealt to groups within strata.
#pragma once

#include <span>
#include <vector>

#include "base/types.hpp"

namespace likely::resampling {

// The places that one group has in one stratum.
struct Run {
  Index start, size, group;
};

// Units start, ..., start + size - 1, which fill its runs.
struct Stratum {
  Index start, size;
  std::span<const Run> runs;
};

class Layout {
 public:
  // A column a run, in the order of the strata: its size, group and stratum.
  explicit Layout(MatrixView<Index> table) {
    runs_.reserve(table.cols);
    for (Index i = 0; i < table.cols; ++i) {
      const Run& run = runs_.emplace_back(Run{units_, table(0, i), table(1, i)});
      if (i == 0 || table(2, i) != table(2, i - 1)) strata_.push_back({units_, 0, {}});
      Stratum& stratum = strata_.back();
      stratum.size += run.size;
      stratum.runs = {&run - stratum.runs.size(), stratum.runs.size() + 1};
      if (run.group >= std::ssize(group_sizes_)) group_sizes_.resize(run.group + 1);
      group_sizes_[run.group] += run.size;
      units_ += run.size;
    }
  }
  Layout(const Layout&) = delete;

  Index units() const { return units_; }
  const std::vector<Run>& runs() const { return runs_; }
  const std::vector<Stratum>& strata() const { return strata_; }
  const std::vector<Index>& group_sizes() const { return group_sizes_; }
  bool two_groups() const { return group_sizes_.size() == 2; }

 private:
  Index units_ = 0;
  std::vector<Run> runs_;
  std::vector<Stratum> strata_;
  std::vector<Index> group_sizes_;
};

// The values that tie with the observed statistic.
struct Band {
  double lower, upper;
};

// How many arrangements fall in each tail. Ties fall in both.
struct Tally {
  Index at_most = 0, at_least = 0;

  void count(double statistic, Band band) {
    at_most += statistic <= band.upper;
    at_least += statistic >= band.lower;
  }

  Tally& operator+=(const Tally& other) {
    at_most += other.at_most;
    at_least += other.at_least;
    return *this;
  }
};

inline Tally total_of(std::span<const Tally> parts) {
  Tally total;
  for (const Tally& part : parts) total += part;
  return total;
}

}  // namespace likely::resampling
