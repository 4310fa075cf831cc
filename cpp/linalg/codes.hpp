// Columns of codes, each of which names a level of a factor or lies outside the levels.
#pragma once

#include <numeric>
#include <span>

#include "base/sort.hpp"
#include "linalg/numbers.hpp"

namespace likely {

// The level of a code, or -1.
template <class Code>
LIKELY_INLINE std::int32_t level_of(Code code, Index levels) {
  if constexpr (std::is_floating_point_v<Code>) {
    return code >= 0 && code < static_cast<double>(levels) ? static_cast<std::int32_t>(code) : -1;
  } else {
    using Unsigned = std::conditional_t<sizeof(Code) == 8, std::uint64_t, std::uint32_t>;
    const bool known = static_cast<Unsigned>(code) < static_cast<Unsigned>(levels);
    return known ? static_cast<std::int32_t>(code) : -1;
  }
}

// Calls body(row, level) on all threads.
void each_level_of(const Numbers& codes, Index levels, auto body) {
  codes.visit([&](const auto view) {
    parallel_indices(view.rows, 1 << 16, [=](Index i) { body(i, level_of(view(i, 0), levels)); });
  });
}

// Which levels occur in the rows to `keep`, which may be absent.
std::vector<std::uint8_t> levels_present(const Numbers& codes, Index levels, const Numbers& keep);

// For each level, the total of its rows' values and then their number.
std::vector<double> level_totals(const Numbers& codes, Index levels, const Numbers& values);

// Each row's combination of levels as one number, the last factor fastest; -1 if any is unknown.
void combine_levels(std::span<const Numbers> codes, std::span<const Index> counts,
                    std::int64_t* keys);

}  // namespace likely
