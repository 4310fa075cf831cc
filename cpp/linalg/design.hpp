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

// It has coded terms or a sparse panel, never both. The intercept, if any, is coefficient 0.
struct Design {
  Index rows = 0;
  Index columns = 0;
  bool intercept = false;
  std::vector<Panel> panels;
  std::vector<CodedTerm> terms;
  std::optional<SparsePanel> sparse;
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
