#include "spatial/knn.hpp"

#include <span>

#include "base/arrays.hpp"

namespace likely::spatial {
namespace {

// Distances this close are tied. Differences between decimals, or between standardised whole
// numbers, are equal only up to rounding.
constexpr double kTied = 1 + 1e-11;

// Neighbours at one distance: their places in the list, their rows, and the weight of each row.
struct Shell {
  Index begin, end, count;
  double weight;
};

// The votes of one query's neighbours, as k rises. They are scaled by the size of the outermost
// shell, which keeps uniform votes for classes whole and so their ties exact.
class alignas(64) Ballot {
 public:
  Ballot(const Training& training, bool leave_out)
      : training_(training), leave_out_(leave_out), tallies_(training.width) {}

  // Divides the neighbours into shells up to that of the k-th row, and returns how far it reaches.
  double open(const Found& found, Index k) {
    for (const Index column : touched_) tallies_[column] = {};
    touched_.clear(), shells_.clear();
    found_ = found, entered_ = 0, inner_rows_ = 0, inner_weight_ = 0;
    double reach = 0, nearest = 0;
    for (Index end = 0, rows = 0; rows < k;) {
      const Index begin = end;
      const double distance = found.distance[begin];
      // A training point is its own first neighbour, and alone at distance 0.
      Index count = leave_out_ && begin == 0 ? -1 : 0;
      for (reach = distance * kTied; end < found.count && found.distance[end] <= reach; ++end) {
        const Index entry = training_.offsets[point(end)];
        __builtin_prefetch(training_.columns + entry), __builtin_prefetch(training_.sums + entry);
        count += training_.counts[point(end)];
      }
      if (count == 0) continue;
      if (rows == 0) nearest = distance;
      const bool discounted = training_.by_distance && distance > nearest;
      shells_.push_back({begin, end, count, discounted ? nearest / distance : 1});
      rows += count;
    }
    if (leave_out_) each_entry(0, [](Tally& tally, double sum) { tally.own = sum; });
    return reach;
  }

  void advance_to(Index k) {
    while (entered_ == 0 || inner_rows_ + outer().count < k) {
      if (entered_ > 0) absorb(outer());
      const Shell& shell = shells_[entered_++];
      for (Index place = shell.begin; place < shell.end; ++place) {
        each_entry(place, [](Tally& tally, double sum) { tally.outer += sum; });
      }
    }
    inner_share_ = outer().count, outer_share_ = (k - inner_rows_) * outer().weight;
    total_ = inner_share_ * (inner_weight_ + outer_share_);
  }

  void write_means(double* means) const {
    std::fill_n(means, training_.width, 0.0);
    for (const Index column : touched_) means[column] = votes(column) / total_;
  }

  // The winning column, if `column` loses `handicap` of its votes.
  Index winner(Index column = -1, double handicap = 0) const {
    Index best = -1;
    double most = -1;
    for (const Index other : touched_) {
      const double share = (votes(other) - (other == column ? handicap : 0)) / total_;
      const bool better = (share > most) | ((share == most) & (other < best));
      best = better ? other : best, most = better ? share : most;
    }
    return best;
  }

  // Leaving a row out only lowers the votes of its class, so only rows of the winner can be right.
  double errors() const {
    const Index best = winner();
    const bool holds = own_share() == 0 || winner(best, own_share()) == best;
    return training_.counts[point(0)] - (holds ? tallies_[best].own : 0);
  }

  // Without its own vote, a row with response y has the residual inflation * y - votes / total.
  double squared_error(double scatter) const {
    const double count = training_.counts[point(0)], inflation = 1 + own_share() / total_;
    double squares = 0;
    for (const Index column : touched_) {
      const double residual = inflation * tallies_[column].own / count - votes(column) / total_;
      squares += residual * residual;
    }
    return inflation * inflation * scatter + count * squares;
  }

 private:
  struct Tally {
    double inner = 0, outer = 0, own = 0;
    bool touched = false;
  };

  Index point(Index place) const { return static_cast<Index>(found_.row[place]); }
  const Shell& outer() const { return shells_[entered_ - 1]; }

  double votes(Index column) const {
    return inner_share_ * tallies_[column].inner + outer_share_ * tallies_[column].outer;
  }

  // The weight in the votes of each row at the query itself.
  double own_share() const {
    return shells_[0].begin > 0 ? 0 : entered_ == 1 ? outer_share_ : inner_share_;
  }

  template <class Use>
  void each_entry(Index place, Use use) {
    const Index* offset = training_.offsets + point(place);
    for (Index entry = offset[0]; entry < offset[1]; ++entry) {
      const Index column = training_.columns[entry];
      if (!std::exchange(tallies_[column].touched, true)) touched_.push_back(column);
      use(tallies_[column], training_.sums[entry]);
    }
  }

  void absorb(const Shell& shell) {
    for (Index place = shell.begin; place < shell.end; ++place) {
      each_entry(place, [&](Tally& tally, double) {
        tally.inner += shell.weight * std::exchange(tally.outer, 0);
      });
    }
    inner_rows_ += shell.count, inner_weight_ += shell.weight * shell.count;
  }

  const Training& training_;
  bool leave_out_;
  std::vector<Tally> tallies_;
  std::vector<Index> touched_;
  std::vector<Shell> shells_;
  Found found_;
  Index entered_, inner_rows_;
  double inner_weight_, inner_share_, outer_share_, total_;
};

// Calls use(i, ballot) with the open ballot of each query, or of each of `chosen` rows.
void poll(const Training& training, const Points& queries, std::span<const Index> chosen, Index k,
          bool leave_out, const std::function<void(Index, Ballot&)>& use) {
  Cloud cloud(queries, chosen.data(), std::ssize(chosen));
  const Index count = cloud.size(), points = training.tree.cloud().size();
  const int workers = workers_for(count);
  std::vector<Ballot> ballots(workers, Ballot(training, leave_out));
  // One neighbour more shows whether the last shell is whole. If not, a search by radius fills it.
  std::vector<double> radii(count, -1);
  const Request request{.k = std::min(points, k + leave_out + 1), .workers = workers};
  training.tree.search(std::move(cloud), request, [&](Index i, const Found& found, int worker) {
    const double reach = ballots[worker].open(found, k);
    if (found.count == points || found.distance[found.count - 1] > reach) {
      return use(i, ballots[worker]);
    }
    radii[i] = reach;
  });

  std::vector<Index> places, rows;
  for (Index i = 0; i < count; ++i) {
    if (radii[i] < 0) continue;
    radii[places.size()] = radii[i];
    places.push_back(i), rows.push_back(chosen.empty() ? i : chosen[i]);
  }
  if (places.empty()) return;
  training.tree.search(Cloud(queries, rows.data(), std::ssize(rows)),
                       {.radii = radii.data(), .workers = workers},
                       [&](Index i, const Found& found, int worker) {
                         ballots[worker].open(found, k);
                         use(places[i], ballots[worker]);
                       });
}

}  // namespace

void predict_means(const Training& training, const Points& queries, Index k, double* means) {
  poll(training, queries, {}, k, false, [&](Index q, Ballot& ballot) {
    ballot.advance_to(k);
    ballot.write_means(means + q * training.width);
  });
}

void predict_classes(const Training& training, const Points& queries, Index k, Index* classes) {
  poll(training, queries, {}, k, false, [&](Index q, Ballot& ballot) {
    ballot.advance_to(k);
    classes[q] = ballot.winner();
  });
}

// Queries finish in any order, so a batch keeps its losses and adds them in the order of the tree.
std::vector<double> leave_one_out(const Training& training, const Points& points,
                                  const double* scatter, Index most) {
  const Cloud& cloud = training.tree.cloud();
  const Index batch = std::min(cloud.size(), std::max<Index>(16, (1 << 20) / most));
  const auto losses = long_buffer<double>(batch * most);
  std::vector<double> totals(most);
  std::vector<Index> chosen;
  for (Index first = 0; first < cloud.size(); first += batch) {
    chosen.resize(std::min(batch, cloud.size() - first));
    for (Index i = 0; i < std::ssize(chosen); ++i) chosen[i] = cloud.row(first + i);
    poll(training, points, chosen, most, true, [&](Index i, Ballot& ballot) {
      for (Index k = 1; k <= most; ++k) {
        if (k % 1024 == 0) check_interrupt();
        ballot.advance_to(k);
        losses[i * most + k - 1] =
            scatter ? ballot.squared_error(scatter[chosen[i]]) : ballot.errors();
      }
    });
    for (Index i = 0; i < std::ssize(chosen); ++i) {
      for (Index k = 0; k < most; ++k) totals[k] += losses[i * most + k];
    }
  }
  return totals;
}

}  // namespace likely::spatial
