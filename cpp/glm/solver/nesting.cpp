#include "glm/solver/nesting.hpp"

#include <numeric>
#include <stdexcept>

namespace likely::glm {
namespace {

// A matrix of as many effects as a design may have columns.
constexpr double kMostCells = 12e3 * 12e3;

// Tarjan's union-find, with path halving.
struct Sets {
  std::vector<Index> parents;
  Index joins = 0;

  Index find(Index i) {
    while (parents[i] != i) i = parents[i] = parents[parents[i]];
    return i;
  }
  void join(Index i, Index j) {
    i = find(i), j = find(j);
    joins += i != j;
    parents[i] = j;
  }
};

}  // namespace

Nesting find_nesting(const Shape& shape, Index dense, Index eligible) {
  const std::vector<Grouping>& groups = shape.groups;
  std::vector<Index> firsts(groups.size() + 1);
  for (Index f = 1; f < std::ssize(groups); ++f)
    firsts[f + 1] = firsts[f] + groups[f].levels * groups[f].width();
  const Index count = firsts.back();
  Nesting best;
  double least = std::pow(dense + count, 3), cells = std::pow(count, 2);
  Sets sets{std::vector<Index>(count)};
  std::iota(sets.parents.begin(), sets.parents.end(), 0);
  // For each level of the first term, an effect that it has met.
  std::vector<Index> met(eligible > 0 ? groups[0].levels : 0, -1);
  for (Index t = 1; t <= eligible; ++t) {
    for (Index i = firsts[t] + groups[t].levels; i < firsts[t + 1]; ++i)
      sets.join(i, i - groups[t].levels);
    for (const Crossing& crossing : *shape.crossings) {
      for (Index l = 0; crossing.second == t && l + 1 < std::ssize(crossing.starts); ++l) {
        // Crossed terms soon form one set, and then the last has nothing more to learn.
        if (t == eligible && sets.joins + 1 == firsts[t + 1]) break;
        for (Index pair = crossing.starts[l]; pair < crossing.starts[l + 1]; ++pair) {
          const Index own = firsts[t] + crossing.levels[pair];
          if (crossing.first == 0 && met[l] < 0) met[l] = own;
          sets.join(own, crossing.first == 0 ? met[l] : firsts[crossing.first] + l);
        }
      }
    }
    Nesting nesting{t, std::vector<Index>(firsts[t + 1])};
    std::vector<double> sizes(firsts[t + 1]);
    for (Index i = 0; i < firsts[t + 1]; ++i) ++sizes[nesting.labels[i] = sets.find(i)];
    const double others = count - firsts[t + 1], d = dense + others;
    double cost = d * d * d, held = others * others;
    for (const double m : sizes) {
      // A set is inverted, which costs three times a factorisation.
      cost += 3 * m * (m * m + 3 * m * d + 3 * d * d);
      held += m * (m + 2 * others);
    }
    if (cost < least) std::tie(best, least, cells) = std::tuple(std::move(nesting), cost, held);
  }
  if (cells > kMostCells) throw std::overflow_error("too many crossed effects");
  return best;
}

}  // namespace likely::glm
