// Fisher's test of an r x c table by the network algorithm (Mehta and Patel 1983).
//
// Columns are filled one at a time. Partial tables that leave the same row totals, in any order,
// share a node, which lists their probabilities. Those that must end up rarer than the observed
// table are counted at once. When the lists outgrow what is left to fill, the remaining columns are
// walked from each node and matched against its list.
#include <numeric>
#include <span>
#include <unordered_map>

#include "base/random.hpp"
#include "resampling/fisher.hpp"
#include "resampling/hypergeometric.hpp"
#include "resampling/network_nodes.hpp"

namespace likely::resampling {
namespace {

struct TooLarge {};

// A node takes as long to make as this many stored probabilities.
constexpr Index kNodeCost = 32;

// By insertion, since the counts are few and often nearly in order.
void sort_counts(std::vector<Index>& counts) {
  for (std::size_t i = 1; i < counts.size(); ++i) {
    for (std::size_t j = i; j > 0 && counts[j] < counts[j - 1]; --j) {
      std::swap(counts[j], counts[j - 1]);
    }
  }
}

// Bounds the probability of any one way to fill the `columns`. That probability is a product of
// multinomials, one a row, over the multinomial of the column totals, and none exceeds its mode.
class Ceiling {
 public:
  Ceiling(std::span<const Index> columns, Index longest_row) : log_modes_(longest_row + 1) {
    const Index total = std::reduce(columns.begin(), columns.end());
    std::vector<double> counts(columns.size(), 1.0);
    for (Index n = 1; n <= total; ++n) {
      std::size_t best = 0;
      for (std::size_t j = 1; j < counts.size(); ++j) {
        if (columns[j] * counts[best] > columns[best] * counts[j]) best = j;
      }
      log_whole_ += std::log(static_cast<double>(n) * columns[best] / (total * counts[best]++));
      if (n <= longest_row) log_modes_[n] = log_whole_;
    }
  }

  double operator()(std::span<const Index> rows) const {
    double log_bound = -log_whole_;
    for (const Index row : rows) log_bound += log_modes_[row];
    return std::exp(std::min(log_bound, 0.0));
  }

 private:
  std::vector<double> log_modes_;
  double log_whole_ = 0;
};

// What the walks of one test share.
struct Problem {
  std::vector<Index> columns;
  std::vector<Ceiling> ceilings;  // For the columns after each.
  double threshold;
  NetworkLimits limits;
  std::atomic<Index> steps = 0;

  void charge(Index more) {
    if ((steps += more) > limits.steps) throw TooLarge{};
    check_interrupt();
  }
};

// Fills columns from a node, cell by cell, and adds up the mass that is certain to be rare.
class Walk {
 public:
  Walk(Problem& problem, const Node& node)
      : problem_(problem),
        node_(node),
        rows_(node.rows),
        all_rare_(problem.threshold / node.probabilities.back()),
        floor_(std::min(1e-17, 1e-14 * all_rare_)) {}

  // Calls reach(rows left, probability) for the undecided ways to fill it.
  double through(Index column, auto&& reach) {
    fill(column, 1.0, [&](double probability) { reach(rows_, probability); });
    return finish();
  }

  double to_end(Index column) {
    complete(column, 1.0);
    return finish();
  }

 private:
  struct Term {
    Index count;
    double weight;
  };

  double finish() {
    problem_.charge(steps_);
    return rare_ + all_rare_mass_ * node_.mass_before.back();
  }

  [[gnu::noinline]] void complete(Index column, double probability) {
    const bool last = column + 2 == std::ssize(problem_.columns);
    if (!last) {
      fill(column, probability, [&](double reached) { complete(column + 1, reached); });
      return;
    }
    cell(0, total(), problem_.columns[column], probability, [&](double whole) {
      rare_ += whole * node_.mass_before[node_.count_up_to(problem_.threshold / whole)];
    });
  }

  Index total() const { return std::reduce(rows_.begin(), rows_.end()); }

  void fill(Index column, double probability, auto&& then) {
    cell(0, total(), problem_.columns[column], probability, [&](double reached) {
      const double most = problem_.ceilings[column](rows_);
      steps_ += 4;
      reached* most <= all_rare_ ? void(all_rare_mass_ += reached) : then(reached);
    });
  }

  // Places `wanted` among the rows from `row` on, which have room for `room`.
  [[gnu::noinline]] void cell(std::size_t row, Index room, Index wanted, double probability,
                              const auto& then) {
    const Index own = rows_[row];
    const std::size_t first = terms_.size();
    double sum = 0;
    Hypergeometric{own, room - own, wanted}.walk(std::min(floor_ / probability, 1e-15),
                                                 [&](Index count, double weight) {
                                                   terms_.push_back({count, weight});
                                                   sum += weight;
                                                 });
    const std::size_t last = terms_.size();
    if ((steps_ += 2 + last - first) > 1 << 16) problem_.charge(std::exchange(steps_, 0));
    const double scale = probability / sum;
    double all_rare = 0;
    for (std::size_t i = first; i < last; ++i) {
      const auto [count, weight] = terms_[i];
      const double reached = weight * scale;
      if (reached <= all_rare_) {
        all_rare += reached;
        continue;
      }
      rows_[row] = own - count;
      if (row + 2 < rows_.size()) {
        cell(row + 1, room - own, wanted - count, reached, then);
      } else {
        rows_.back() -= wanted - count;
        then(reached);
        rows_.back() += wanted - count;
      }
    }
    all_rare_mass_ += all_rare;
    rows_[row] = own;
    terms_.resize(first);
  }

  Problem& problem_;
  const Node& node_;
  std::vector<Index> rows_;
  // Whatever the past, a way on that is at most this probable makes a rare table.
  double all_rare_, floor_;
  std::vector<Term> terms_;
  double rare_ = 0, all_rare_mass_ = 0;
  Index steps_ = 0;
};

struct RowsHash {
  std::size_t operator()(const std::vector<Index>& rows) const {
    std::uint64_t hash = 0;
    for (const Index row : rows) hash = hash * 0x9e3779b97f4a7c15 + row;
    return scramble(hash);
  }
};

class Network {
 public:
  Network(Problem& problem, std::vector<Index> rows) : problem_(problem), nodes_{{rows}} {
    std::vector<Past> start{{1.0, 1.0}};
    nodes_[0].hold(start);
  }

  double p_value() {
    Index column = 0;
    for (; !nodes_.empty() && !lists_outgrow_rest(column); ++column) advance(column);
    in_waves(nodes_.size(), true,
             [&](Index i) { return Walk(problem_, nodes_[i]).to_end(column); });
    return std::min(rare_, 1.0);
  }

 private:
  // Whether a node has more pasts than there are likely ways to fill the columns after the next.
  bool lists_outgrow_rest(Index column) const {
    const auto& columns = problem_.columns;
    const auto& rows = nodes_[0].rows;
    double ways = 1;
    for (Index j = column + 1; j + 1 < std::ssize(columns); ++j) {
      const double span = std::min<double>(columns[j], 3 * std::sqrt(columns[j] * rows.size()));
      for (std::size_t i = 1; i < rows.size(); ++i) ways *= (span + i) / i;
    }
    return pasts_ >= ways * nodes_.size();
  }

  // Adds the rare mass from each task. The tasks come in random order and in ever larger waves, so
  // the first few tell when the whole would pass a limit.
  void in_waves(Index tasks, bool parallel, const std::function<double(Index)>& task) {
    const Index steps_before = problem_.steps, stored_before = stored_;
    std::vector<double> rare(tasks);
    for (Index done = 0, wave = 4; done < tasks; done += wave, wave *= 2) {
      wave = std::min(wave, tasks - done);
      const bool small = problem_.steps < 20'000;
      parallel_for(wave, parallel && !small ? workers_for(wave) : 1,
                   [&](Index i, int) { rare[done + i] = task(done + i); });
      // The fewer the tasks seen, the more doubt is allowed.
      const double seen = done + wave, scale = tasks / seen * (1 - 1 / std::sqrt(seen));
      if ((problem_.steps - steps_before) * scale > problem_.limits.steps ||
          (stored_ - stored_before) * scale > problem_.limits.stored) {
        throw TooLarge{};
      }
    }
    rare_ += std::accumulate(rare.begin(), rare.end(), 0.0);
  }

  void store(Index more) {
    if ((stored_ += more) + new_nodes_ * kNodeCost > problem_.limits.stored) throw TooLarge{};
  }

  void advance(Index column) {
    stored_ = pasts_.load();
    new_nodes_ = 0;
    std::vector<Node> next = link(column);
    Random(column).shuffle(next.data(), std::ssize(next));
    pasts_ = 0;
    in_waves(next.size(), true, [&](Index i) { return gather(next[i], column); });
    std::erase_if(next, [](const Node& node) { return node.probabilities.empty(); });
    nodes_ = std::move(next);
  }

  // The nodes after `column`, with the arcs into them.
  std::vector<Node> link(Index column) {
    std::vector<Node> next;
    std::unordered_map<std::vector<Index>, Index, RowsHash> known;
    std::vector<Index> sorted;
    in_waves(nodes_.size(), false, [&](Index source) {
      Index arcs = 0;
      const double rare =
          Walk(problem_, nodes_[source]).through(column, [&](const auto& rows, double probability) {
            sorted = rows;
            sort_counts(sorted);
            const auto [at, is_new] = known.try_emplace(sorted, next.size());
            if (is_new) next.push_back({sorted}), ++new_nodes_;
            next[at->second].arcs.push_back({source, probability});
            if (++arcs % 1024 == 0) store(1024);
          });
      store(arcs % 1024);
      problem_.charge(16 * arcs);
      return rare;
    });
    return next;
  }

  // Fills the node's list from its arcs, and returns the mass that is rare whatever follows.
  double gather(Node& node, Index column) {
    const double threshold = problem_.threshold / problem_.ceilings[column](node.rows);
    const std::vector<Arc> arcs = std::move(node.arcs);
    PastSet undecided;
    double rare = 0;
    for (std::size_t i = 0; i < arcs.size();) {
      // Rows with equal totals give the same arc many times over.
      const Node& source = nodes_[arcs[i].source];
      PastSet ways;
      for (; i < arcs.size() && &nodes_[arcs[i].source] == &source; ++i) {
        ways.add({arcs[i].probability, arcs[i].probability});
      }
      const Index size = std::ssize(source.masses), held = std::ssize(undecided.pasts());
      Index steps = 0;
      for (const auto [probability, mass] : ways.pasts()) {
        const Index decided = source.count_up_to(threshold / probability);
        rare += mass * source.mass_before[decided];
        for (Index k = decided; k < size; ++k) {
          undecided.add({source.probabilities[k] * probability, source.masses[k] * mass});
        }
        steps += 8 + 2 * (size - decided);
      }
      problem_.charge(steps);
      store(std::ssize(undecided.pasts()) - held);
    }
    node.hold(undecided.pasts());
    pasts_ += std::ssize(node.masses);
    problem_.charge(16 * std::ssize(node.masses));
    return rare;
  }

  Problem& problem_;
  std::vector<Node> nodes_;
  std::atomic<Index> pasts_ = 1, stored_ = 0;
  Index new_nodes_ = 0;
  double rare_ = 0;
};

// From the same ratios as the walks use, which stay accurate at any count.
double probability_of(MatrixView<Index> table, Margins margins) {
  double probability = 1;
  for (Index j = 0; j < table.cols; ++j) {
    Index wanted = margins.columns[j], room = margins.total;
    margins.total -= wanted;
    for (Index i = 0; i < table.rows; ++i) {
      const Index own = margins.rows[i], count = table(i, j);
      room -= own;
      const Fourfold cell{count, own - count, wanted - count, room - (wanted - count)};
      probability *= fourfold_tails({&cell, 1}).probability;
      margins.rows[i] -= count;
      wanted -= count;
    }
  }
  return probability;
}

}  // namespace

std::optional<double> network_p_value(MatrixView<Index> table, NetworkLimits limits) {
  Margins margins(table);
  if (table.rows > table.cols) std::swap(margins.rows, margins.columns);
  auto& [rows, columns, total] = margins;
  const double width = columns.size();
  if (total * width > limits.stored || total * width * width > limits.steps) return std::nullopt;
  const double observed = probability_of(table, Margins(table));
  if (observed < 1e-300) return std::nullopt;

  sort_counts(rows);
  sort_counts(columns);
  Problem problem{columns, {}, observed * (1 + kTableTie), limits};
  for (std::size_t j = 1; j + 1 < columns.size(); ++j) {
    problem.ceilings.emplace_back(std::span(columns).subspan(j), rows.back());
    check_interrupt();
  }
  try {
    return Network(problem, rows).p_value();
  } catch (const TooLarge&) {
    return std::nullopt;
  }
}

}  // namespace likely::resampling
