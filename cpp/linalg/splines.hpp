// B-splines as cubic pieces, and their values on one tile of rows.
#pragma once

#include <span>

#include "linalg/dense.hpp"
#include "linalg/design.hpp"

namespace likely {

// The knots go on for `degree` more beyond each end, or repeat it. The outer pieces come twice, and
// the last is expanded about the upper end, where it then has exact zeros.
std::vector<Margin::Piece> b_splines(std::span<const double> knots, int degree);

// Where each row falls among the cubic pieces of a margin.
struct Located {
  void find(const Margin& margin, RowRange rows);

  alignas(64) double t[kTileRows];  // (x - origin) * scale
  alignas(64) std::int32_t piece[kTileRows];
};

// Adds the values that a term is a function of, less its factor, to each row's hash.
void mix_arguments(const BandedTerm& term, RowRange rows, std::uint64_t* hashes);

// A curve as dense columns. Where those are few, their products cost less than its B-splines'.
class WrittenCurve {
 public:
  static bool is_curve(const BandedTerm& term) { return term.margins.size() == 1 && !term.by; }

  WrittenCurve(const BandedTerm& source, const double* centre);

  // Into columns `step` apart. The padding becomes zero.
  void write(RowRange rows, double* to, Index step) const;

  const BandedTerm& term;

 private:
  // For each pack of columns, each piece and each power, its coefficient in those columns.
  Buffer<double> powers_;
};

}  // namespace likely
