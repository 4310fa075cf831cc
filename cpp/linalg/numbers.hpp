// A matrix or column of the caller's, in whichever type it came.
#pragma once

#include <cstdint>
#include <variant>

#include "base/types.hpp"

namespace likely {

struct Numbers {
  std::variant<MatrixView<double>, MatrixView<float>, MatrixView<std::int64_t>,
               MatrixView<std::int32_t>, MatrixView<std::int16_t>, MatrixView<std::int8_t>,
               MatrixView<std::uint8_t>>
      view;

  template <class Visitor>
  decltype(auto) visit(Visitor&& visitor) const {
    return std::visit(visitor, view);
  }

  // False for an optional column that was not given.
  explicit operator bool() const { return cols() > 0; }
  Index rows() const {
    return visit([](const auto& v) { return v.rows; });
  }
  Index cols() const {
    return visit([](const auto& v) { return v.cols; });
  }
  double operator()(Index row, Index col = 0) const {
    return visit([&](const auto& v) { return static_cast<double>(v(row, col)); });
  }
};

inline constexpr Index kTileRows = 256;

// Consecutive rows. Kernels run over `padded` of them, a whole number of kRowGroup.
struct RowRange {
  static constexpr Index kRowGroup = 32;

  Index first = 0;
  Index count = 0;
  Index following = 0;  // the first row of the range that comes next, if known

  Index padded() const { return round_up(count, kRowGroup); }
};

}  // namespace likely
