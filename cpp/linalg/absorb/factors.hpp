// The rows of some factors, in the order of the first one's levels. Effects run factor by factor,
// and the levels of all but the first are "the rest".
#pragma once

#include <span>

#include "base/arrays.hpp"
#include "linalg/absorb/links.hpp"
#include "linalg/matrix.hpp"
#include "linalg/numbers.hpp"

namespace likely {

// A row's weight also says what part it has. It is NaN if the row is not in the data, and this if
// the row is set aside as separated.
inline constexpr double kSetAside = -0.0;
inline bool is_set_aside(double weight) {
  return std::bit_cast<std::uint64_t>(weight) == std::bit_cast<std::uint64_t>(kSetAside);
}

class Factors {
 public:
  Factors(std::span<const Numbers> codes, std::span<const Index> counts, const double* weights);

  Index levels() const { return firsts[1]; }
  Index rest() const { return firsts.back() - levels(); }
  Index size(Index factor) const { return firsts[factor + 1] - firsts[factor]; }
  // Copies a value for each of the data's rows into this order.
  void arrange(const double* from, double* to) const;
  // For every two factors, in the order (0, 1), (0, 2), (1, 2), (0, 3), ... Given weights in this
  // order, the rows that are set aside connect nothing.
  std::vector<ConnectedSets> connected_sets(const double* weights) const;

  // Adds work(first level, end) over runs of levels. `cells` is the size of one result.
  template <class Work>
  auto sum(Index cells, Work work) const {
    const Index pieces =
        rows < 32768 ? 1 : 2 * std::clamp<Index>(rows / (32768 + 16 * cells), 1, 32);
    const auto cut = [&](Index piece) {
      const auto found = std::ranges::lower_bound(starts, piece * rows / pieces);
      return piece == pieces ? levels() : found - starts.begin();
    };
    return ordered_sum(pieces, workers_for(pieces),
                       [&](Index piece, int) { return work(cut(piece), cut(piece + 1)); });
  }

  // Asks for the entries of a table that a sweep will meet soon after this row. With many levels
  // they lie far from the cache.
  void fetch_after(Index row, const double* table, Index step) const {
    const double* own = table + places[std::min(row + 64, rows - 1) * others] * step;
    __builtin_prefetch(own, 1);
    __builtin_prefetch(own + step - 1, 1);
  }

  Index given, rows = 0;             // in the data, and here
  Index others;                      // the factors but the first
  std::vector<Index> firsts;         // each factor's first effect, and then their number
  std::vector<std::int32_t> starts;  // the first row of each level
  Buffer<std::int32_t> positions;    // of the data's rows, or -1
  Buffer<std::int32_t> places;       // for each row, those of its other levels among the rest
};

}  // namespace likely
