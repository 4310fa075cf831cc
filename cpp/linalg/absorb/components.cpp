#include "linalg/absorb/components.hpp"

#include "linalg/absorb/links.hpp"
#include "linalg/codes.hpp"

namespace likely {
namespace {

// Tarjan's search (1972), which finishes a component after all those that it leads to.
Components condense(const Places& starts, const std::int32_t* targets) {
  struct Visit {
    std::int32_t node, arrow, number, low;
    bool leaves;  // whether an arrow of its subtree leaves the component
  };
  // A node's state is 0 at first, its number while it is open, and then minus its component less 1.
  std::vector<std::int32_t> states(starts.size() - 1), open;
  std::vector<Visit> path;
  Components found;
  Places latest;
  const auto enter = [&](std::int32_t node) {
    open.push_back(node);
    const std::int32_t number = states[node] = static_cast<std::int32_t>(open.size());
    path.push_back({node, starts[node], number, number, false});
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
        visit.leaves |= state < 0;
      }
      if (visit.arrow < end) {
        path.back() = visit;
        enter(targets[visit.arrow]);
        continue;
      }
      path.pop_back();
      if (visit.low < visit.number) {
        path.back().low = std::min(path.back().low, visit.low);
        path.back().leaves |= visit.leaves;
        continue;
      }
      const auto own = static_cast<std::int32_t>(latest.size());
      latest.push_back(own);
      found.heights.push_back(0);
      const std::span members = std::span(open).subspan(visit.number - 1);
      for (const std::int32_t node : members) states[node] = -own - 1;
      for (const std::int32_t node : members.first(visit.leaves ? members.size() : 0)) {
        for (std::int32_t k = starts[node]; k < starts[node + 1]; ++k) {
          const std::int32_t target = -states[targets[k]] - 1;
          if (latest[target] == own) continue;
          latest[target] = own;
          found.sources.push_back(own), found.targets.push_back(target);
          found.heights[own] = std::max(found.heights[own], found.heights[target] + 1);
        }
      }
      open.resize(visit.number - 1);
    }
  }
  for (std::int32_t& state : states) state = -state - 1;
  found.labels = std::move(states);
  return found;
}

}  // namespace

Components strong_components(CodedLevels first, CodedLevels second, const std::int8_t* ways) {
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
  Components found = condense(starts, targets.data());
  for (std::int32_t& node : nodes) node = found.labels[node];
  found.labels = std::move(nodes);
  return found;
}

// Most paths pass through one giant component, so those are settled first. One search for each
// source then finds the rest.
std::vector<std::uint8_t> leads(Index count, std::span<const std::int32_t> sources,
                                std::span<const std::int32_t> targets,
                                std::span<const std::int32_t> from,
                                std::span<const std::int32_t> to) {
  const Index arrows = std::ssize(sources), queries = std::ssize(from);
  Places starts(count + 1), degrees(count), order(queries);
  for (Index k = 0; k < arrows; ++k)
    ++starts[sources[k] + 1], ++degrees[sources[k]], ++degrees[targets[k]];
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  const Index giant = std::ranges::max_element(degrees) - degrees.begin();
  std::vector<std::uint8_t> above(count), below(count), found(queries);
  above[giant] = below[giant] = true;
  for (Index k = 0; k < arrows; ++k) above[sources[k]] |= above[targets[k]];
  for (Index k = arrows - 1; k >= 0; --k) below[targets[k]] |= below[sources[k]];

  const Places firsts = sort_by_level<std::int32_t>(
      queries, count,
      [&](Index k) {
        return (found[k] = above[from[k]] && below[to[k]]) || from[k] < to[k] ? -1 : from[k];
      },
      [&](Index k, std::int32_t place) { order[place] = k; });
  Places seen(count, -1), stack;
  for (std::int32_t source = 0; source < count; ++source) {
    const auto own = std::span(order).subspan(firsts[source], firsts[source + 1] - firsts[source]);
    if (own.empty()) continue;
    if (source % 256 == 0) check_interrupt();
    const std::int32_t lowest =
        to[*std::ranges::min_element(own, {}, [&](Index k) { return to[k]; })];
    for (stack.push_back(seen[source] = source); !stack.empty();) {
      const std::int32_t node = stack.back();
      stack.pop_back();
      for (Index k = starts[node]; k < starts[node + 1] && node != giant; ++k) {
        if (targets[k] >= lowest && std::exchange(seen[targets[k]], source) != source)
          stack.push_back(targets[k]);
      }
    }
    for (const Index k : own) found[k] = seen[to[k]] == source;
  }
  return found;
}

}  // namespace likely
