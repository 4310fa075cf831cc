// A design matrix as blocks that refer to the caller's memory. Each block says where its columns
// stand among the coefficients.
#pragma once

#include <optional>
#include <vector>

#include "linalg/numbers.hpp"

namespace likely {

struct Panel {
  Numbers values;
  Index position = 0;
};

struct CodedFactor {
  Numbers codes;
  // What each code adds to the row's column within the term; negative where the row has none.
  // The last entry stands for every code that is missing or out of range.
  std::vector<std::int32_t> shifts;
};

// Factors and their interactions: at most one entry a row, which is 1 or the multiplier.
struct CodedTerm {
  std::vector<CodedFactor> factors;
  Numbers multiplier;
  Index width = 0;
  std::vector<Index> positions;  // of its columns among the coefficients
};

// Compressed rows. Columns may be in any order within a row, and may repeat.
struct SparsePanel {
  MatrixView<std::int64_t> starts;
  const std::int32_t* columns = nullptr;
  const double* values = nullptr;
  Index entries = 0;
  Index width = 0;
  Index position = 0;
  bool single = false;  // whether the values were stored in single precision
};

// B-splines in one column, as cubic pieces. At most four consecutive ones are not 0 in a piece.
struct Margin {
  static constexpr int kOrder = 4;

  struct alignas(32) Piece {
    // For each power of (x - origin) * scale, from the 0th, its coefficient in the four B-splines.
    double powers[kOrder * kOrder];
    double origin, scale;
    std::int32_t first;  // of those B-splines
  };

  Numbers x;
  std::vector<double> breaks;  // where each piece but the first starts
  std::vector<Piece> pieces;
  Index size = 0;     // the number of B-splines
  double period = 0;  // if positive, x is wrapped into one period from the first origin
};

// Splines: combinations of the row-wise products of the margins' B-splines, times the multiplier.
// With `by`, whose shifts are levels, each level has its own columns, which are 0 in other rows.
struct BandedTerm {
  std::vector<Margin> margins;
  Numbers multiplier;
  std::optional<CodedFactor> by;
  Index levels = 1;
  // For each product, with the first margin fastest, its share in each of a level's columns.
  std::vector<double> transform;
  Index width = 0;  // of a level; no more than there are products
  Index position = 0;
};

// A sparse panel excludes coded and banded terms. The intercept, if any, is coefficient 0.
struct Design {
  Index rows = 0;
  Index columns = 0;
  bool intercept = false;
  std::vector<Panel> panels;
  std::vector<CodedTerm> terms;
  std::optional<SparsePanel> sparse;
  std::vector<BandedTerm> banded = {};
};

// The columns that passes work in. They span the same space as the design's, but are centred, and
// those nearly dependent on earlier ones are replaced by what is new in them.
struct Basis {
  struct Replacement {
    Index column;
    std::vector<double> combination;  // of centred columns: 1 at `column`, 0 after it
  };

  std::vector<double> centre;
  std::vector<Replacement> replacements;  // in rising order of column
};

}  // namespace likely
