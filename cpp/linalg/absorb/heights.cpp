#include "linalg/absorb/heights.hpp"

#include "linalg/absorb/links.hpp"
#include "linalg/codes.hpp"

namespace likely {
namespace {

// The most components that a path from each node enters, by Tarjan's search (1972). It finishes a
// component after all those that it leads to.
std::vector<std::int32_t> longest_paths(const std::vector<std::int32_t>& starts,
                                        const std::int32_t* targets) {
  struct Visit {
    std::int32_t node, arrow, number, low, height;
  };
  // A node's state is 0 at first, its number while it is open, and then minus its height less 1.
  std::vector<std::int32_t> states(starts.size() - 1), open;
  std::vector<Visit> path;
  const auto enter = [&](std::int32_t node) {
    open.push_back(node);
    const std::int32_t number = states[node] = static_cast<std::int32_t>(open.size());
    path.push_back({node, starts[node], number, number, 0});
  };
  for (std::int32_t root = 0, steps = 0; root < std::ssize(states); ++root) {
    if (states[root] == 0) enter(root);
    while (!path.empty()) {
      if (++steps % (1 << 16) == 0) check_interrupt();
      Visit visit = path.back();
      const std::int32_t end = starts[visit.node + 1];
      for (std::int32_t state; visit.arrow < end && (state = states[targets[visit.arrow]]) != 0;
           ++visit.arrow) {
        visit.low = state > 0 ? std::min(visit.low, state) : visit.low;
        visit.height = std::max(visit.height, -state);
      }
      if (visit.arrow < end) {
        path.back() = visit;
        enter(targets[visit.arrow]);
        continue;
      }
      path.pop_back();
      if (visit.low < visit.number) {
        path.back().low = std::min(path.back().low, visit.low);
        path.back().height = std::max(path.back().height, visit.height);
        continue;
      }
      for (; std::ssize(open) >= visit.number; open.pop_back())
        states[open.back()] = -visit.height - 1;
    }
  }
  for (std::int32_t& state : states) state = -state - 1;
  return states;
}

}  // namespace

std::vector<std::int32_t> separating_heights(CodedLevels first, CodedLevels second,
                                             const std::int8_t* ways) {
  const Index rows = first.codes.rows();
  const auto firsts = long_buffer<std::int32_t>(rows), seconds = long_buffer<std::int32_t>(rows);
  std::int32_t *const from = firsts.data(), *const to = seconds.data();
  each_level_of(second.codes, second.levels, [=](Index i, std::int32_t level) { to[i] = level; });
  // Rows that may not move tie their levels into one node.
  Links links(first.levels, second.levels);
  each_level_of(first.codes, first.levels, [=, &links](Index i, std::int32_t level) {
    from[i] = (level | to[i]) < 0 || std::abs(ways[i]) != 1 ? -1 : level;
    if (ways[i] == 0 && (level | to[i]) >= 0) links.add(level, to[i]);
  });
  ConnectedSets sets{0, 1};
  links.label(sets);
  std::vector<std::int32_t>& nodes = sets.labels;
  for (std::int32_t& node : nodes) node = node < 0 ? sets.count++ : node;
  parallel_indices(rows, 1 << 16, [=, node = nodes.data(), front = first.levels](Index i) {
    const std::int32_t a = node[std::max(from[i], 0)], b = node[front + std::max(to[i], 0)];
    from[i] = from[i] < 0 || a == b ? -1 : ways[i] > 0 ? a : b;
    to[i] = ways[i] > 0 ? b : a;
  });
  const auto targets = long_buffer<std::int32_t>(rows);
  const auto starts = sort_by_level<std::int32_t>(
      rows, sets.count, [=](Index i) { return from[i]; },
      [=, out = targets.data()](Index i, std::int32_t place) { out[place] = to[i]; });
  const std::vector<std::int32_t> heights = longest_paths(starts, targets.data());
  for (std::int32_t& node : nodes) node = heights[node];
  return std::move(nodes);
}

}  // namespace likely
