// Sizes, and views of memory that the caller owns.
#pragma once

#include <cstddef>
#include <cstring>
#include <limits>

namespace likely {

using Index = std::ptrdiff_t;

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();
inline constexpr double kEpsilon = std::numeric_limits<double>::epsilon();

constexpr Index ceil_div(Index a, Index b) { return (a + b - 1) / b; }
constexpr Index round_up(Index a, Index b) { return ceil_div(a, b) * b; }

// Reads from any address, aligned or not.
template <class T>
T read_value(const T* at) {
  T value;
  std::memcpy(&value, static_cast<const void*>(at), sizeof value);
  return value;
}

// Steps count elements, and may be zero or negative.
template <class T>
struct MatrixView {
  const T* data = nullptr;
  Index rows = 0;
  Index cols = 0;
  Index row_step = 0;
  Index col_step = 0;

  const T* at(Index row, Index col) const { return data + row * row_step + col * col_step; }
  T operator()(Index row, Index col) const { return read_value(at(row, col)); }
};

}  // namespace likely
