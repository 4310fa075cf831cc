// Inference on a table of counts, conditional on its margins.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "base/types.hpp"

namespace likely::resampling {

// The table [[a, b], [c, d]].
struct Fourfold {
  Index a, b, c, d;
};

// One table or several with a common odds ratio, none with an empty margin. The statistic is the
// total A of their first cells.
using Strata = std::span<const Fourfold>;

struct FisherTails {
  double probability, less, greater, two_sided;
};

FisherTails fourfold_tails(Strata strata);

// The conditional maximum likelihood estimate.
double conditional_odds_ratio(Strata strata);

// The odds ratio at which P(A >= a) is `tail`.
double lower_odds_limit(Strata strata, double tail);

// The rest take a table with no empty margin. As in R, probabilities this near count as equal.
inline constexpr double kTableTie = 1e-7;

struct Margins {
  std::vector<Index> rows, columns;
  Index total = 0;

  explicit Margins(MatrixView<Index> table) : rows(table.rows), columns(table.cols) {
    for (Index i = 0; i < table.rows; ++i) {
      for (Index j = 0; j < table.cols; ++j) rows[i] += table(i, j), columns[j] += table(i, j);
      total += rows[i];
    }
  }
};

struct NetworkLimits {
  Index steps, stored;
};

// The chance of a table no more probable than this one, or nothing if it takes more than `limits`.
std::optional<double> network_p_value(MatrixView<Index> table, NetworkLimits limits);

// How many of `draws` random tables are no more probable than this one.
Index count_rarer_tables(MatrixView<Index> table, Index draws, std::uint64_t seed);

}  // namespace likely::resampling
