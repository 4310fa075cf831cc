#include "resampling/assignment.hpp"

#include <algorithm>
#include <vector>

#include "resampling/permutation.hpp"

namespace likely::resampling {

void deal_codes(std::span<const Index> counts, const BitSource& source, Index* codes) {
  std::vector<Index> table, present;
  for (Index code = 0; code < std::ssize(counts); ++code) {
    if (counts[code] == 0) continue;
    table.insert(table.end(), {counts[code], std::ssize(present), 0});
    present.push_back(code);
  }
  const Layout layout(MatrixView<Index>{table.data(), 3, std::ssize(present), 1, 3});
  const std::span places(codes, layout.units());
  list_draws(layout, {places, [](Index) {}}, 1, source.next64(source.state));
  // Scattered writes are quicker to a narrow array.
  const auto invert = [&](auto narrow) {
    std::vector<decltype(narrow)> groups(places.size());
    for (const Run& run : layout.runs()) {
      for (const Index unit : places.subspan(run.start, run.size))
        groups[unit] = present[run.group];
    }
    std::ranges::copy(groups, codes);
  };
  counts.size() <= 256 ? invert(std::uint8_t{}) : invert(Index{});
}

}  // namespace likely::resampling
