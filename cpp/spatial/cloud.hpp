// A private copy of some points, laid out so that one load gives one coordinate of several points.
#pragma once

#include <stdexcept>
#include <variant>

#include "base/simd.hpp"

namespace likely::spatial {

using Points = std::variant<MatrixView<double>, MatrixView<float>>;

inline Index rows_of(const Points& points) {
  return std::visit([](auto& view) { return view.rows; }, points);
}
inline Index dims_of(const Points& points) {
  return std::visit([](auto& view) { return view.cols; }, points);
}

inline constexpr Index kBlock = 8;
inline constexpr int kParts = kBlock / kLanes;

// Blocks of eight points. A block holds each coordinate in turn and then the points' row numbers,
// so coordinate j of a point is point(i)[j * kBlock]. Copies of the last point fill the last block.
class Cloud {
 public:
  // Takes the rows in `order`, or all. Throws std::domain_error at a value that is not finite.
  // Rows are numbered as they are taken, unless `order` is a permutation and `keep_rows` is set.
  explicit Cloud(const Points& points, const Index* order = nullptr, Index count = 0,
                 bool keep_rows = false);

  Index size() const { return size_; }
  Index dims() const { return dims_; }
  Index blocks() const { return ceil_div(size_, kBlock); }
  Index stride() const { return (dims_ + 1) * kBlock; }

  double* block(Index b) const { return values_.data() + b * stride(); }
  double* point(Index i) const { return block(i >> 3) + (i & 7); }
  double at(Index i, Index j) const { return point(i)[j * kBlock]; }
  Index row(Index i) const { return static_cast<Index>(at(i, dims_)); }

  // Whether the square of some difference could overflow or underflow.
  bool extreme() const { return extreme_; }

  // The tight box around points [begin, end).
  void bounds(Index begin, Index end, double* low, double* high) const;

  // Writes the points as a row-major matrix, in the order of their rows.
  void restore(double* matrix) const;

 private:
  template <class T>
  void fill(const MatrixView<T>& points, const Index* order, bool keep_rows, Index first,
            Index last);
  bool inspect(Index first, Index last) const;

  Index size_, dims_;
  Buffer<double> values_;
  bool extreme_ = false;
};

// A power of two that brings `size` near 1.
inline double unit_for(double size) {
  const int exponent = size > 0 ? std::ilogb(size) : 0;
  return std::ldexp(1.0, exponent > 1000 ? -1000 : exponent < -1000 ? 1000 : -exponent);
}

// As unit_for, for a bound on distances that are to be added.
inline double unit_of_length(double longest) {
  if (!(longest < kInfinity)) throw std::overflow_error("the distances overflow");
  return unit_for(longest);
}

}  // namespace likely::spatial
