#include "resampling/assignment.hpp"

#include <algorithm>
#include <bit>
#include <map>

#include "base/parallel.hpp"
#include "resampling/permutation.hpp"

namespace likely::resampling {
namespace {

// Calls visit(first unit, size, units) for runs of blocks of one size. The last block of a stratum
// may be short of units.
void each_run(const Blocks& blocks, auto visit) {
  Index first = 0, listed = 0;
  for (const Index members : blocks.members) {
    if (blocks.sizes.size() < 2) {
      visit(first, blocks.sizes.empty() ? members : blocks.sizes[0], members);
    } else {
      for (Index done = 0, i = listed; done < members; done += blocks.sizes[i++]) {
        visit(first + done, blocks.sizes[i], std::min(blocks.sizes[i], members - done));
      }
      listed += ceil_div(members, blocks.least);
    }
    first += members;
  }
}

// Fisher and Yates's shuffle of each block in turn. A draw that is too large is rejected, and the
// next block is entered, without a branch.
void shuffle(Index* block, Index size, Index count, const BitSource source) {
  const Index* end = size > 1 ? block + size * count : block;
  for (std::uint64_t last = size - 1; block < end;) {
    const std::uint64_t bits =
        last >> 32 ? source.next64(source.state) : source.next32(source.state);
    const std::uint64_t drawn = bits & ~std::uint64_t{0} >> std::countl_zero(last);
    std::swap(block[last], block[std::min(drawn, last)]);
    last -= drawn <= last;
    const Index done = -Index{last == 0};
    block += done & size, last += done & (size - 1);
  }
}

}  // namespace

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

Index count_blocks(const Blocks& blocks) {
  Index count = 0;
  each_run(blocks, [&](Index, Index size, Index units) { count += ceil_div(units, size); });
  return count;
}

void assign_blocks(const Blocks& blocks, std::span<const double> cuts, const BitSource& source,
                   Index* arms, Index* filled) {
  std::map<Index, std::vector<std::pair<Index, Index>>> runs_by_size;
  each_run(blocks, [&](Index first, Index size, Index units) {
    runs_by_size[size].emplace_back(first, units);
    for (; units > 0; units -= size) *filled++ = std::min(size, units);
  });
  // Blocks of a stated size divide exactly, so there the start makes no difference.
  const bool exact = !blocks.sizes.empty();
  for (const auto& entry : runs_by_size) {
    check_interrupt();
    const Index size = entry.first;
    const auto arm_at = [&](double place) -> Index {
      return std::ranges::upper_bound(cuts, place / size) - cuts.begin();
    };
    std::vector<Index> places(size), spare;
    for (Index i = 0; i < size; ++i) places[i] = exact ? arm_at(i + 0.5) : i;
    for (const auto& [first, units] : entry.second) {
      const Index whole = units / size, rest = units % size;
      for (Index i = 0, place = 0; i < whole * size; ++i) {
        arms[first + i] = places[place];
        place = place + 1 < size ? place + 1 : 0;
      }
      shuffle(arms + first, size, whole, source);
      if (rest == 0) continue;
      spare = places;
      shuffle(spare.data(), size, 1, source);
      std::copy_n(spare.data(), rest, arms + first + whole * size);
    }
    for (const auto& [first, units] : entry.second) {
      for (Index done = 0; done < units; done += size) {
        const double start = source.uniform(source.state);
        for (Index i = first; !exact && i < first + size; ++i) arms[i] = arm_at(arms[i] + start);
      }
    }
  }
}

}  // namespace likely::resampling
