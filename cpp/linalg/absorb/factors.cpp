#include "linalg/absorb/factors.hpp"

#include "linalg/codes.hpp"

namespace likely {

Factors::Factors(std::span<const Numbers> codes, std::span<const Index> counts,
                 const double* weights)
    : given(codes[0].rows()),
      others(std::ssize(codes) - 1),
      firsts(counts.size() + 1),
      positions(long_buffer<std::int32_t>(given)) {
  std::partial_sum(counts.begin(), counts.end(), firsts.begin() + 1);
  std::int32_t* const at = positions.data();
  each_level_of(codes[0], levels(),
                [=](Index i, std::int32_t level) { at[i] = std::isnan(weights[i]) ? -1 : level; });
  starts = sort_by_level<std::int32_t>(
      given, levels(), [=](Index i) { return at[i]; },
      [=](Index i, std::int32_t place) { at[i] = place; });
  rows = starts.back();
  places = long_buffer<std::int32_t>(rows * others);
  for (Index f = 1; f <= others; ++f) {
    const auto first = static_cast<std::int32_t>(firsts[f] - levels());
    each_level_of(codes[f], counts[f],
                  [=, out = places.data() + f - 1, step = others](Index i, std::int32_t code) {
                    if (at[i] >= 0) out[at[i] * step] = first + std::max(code, 0);
                  });
  }
}

void Factors::arrange(const double* from, double* to) const {
  parallel_indices(given, 1 << 16, [=, at = positions.data()](Index i) {
    if (at[i] >= 0) to[at[i]] = from[i];
  });
}

std::vector<ConnectedSets> Factors::connected_sets(const double* weights) const {
  std::vector<ConnectedSets> all;
  for (Index second = 1; second <= others; ++second) {
    for (Index first = 0; first < second; ++first) {
      Links links(size(first), size(second));
      const Index from = firsts[first] - levels(), to = firsts[second] - levels();
      sum(0, [&](Index begin, Index end) {
        for (Index l = begin; l < end; ++l) {
          for (Index i = starts[l], stop = starts[l + 1]; i < stop; ++i) {
            if (weights && is_set_aside(weights[i])) continue;
            const std::int32_t* own = &places[i * others];
            links.add(first == 0 ? l : own[first - 1] - from, own[second - 1] - to);
          }
        }
        return 0;
      });
      links.label(all.emplace_back(ConnectedSets{first, second}));
    }
  }
  return all;
}

}  // namespace likely
