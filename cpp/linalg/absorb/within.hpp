// A design X with the factors Z projected out under their weights: X - Z B, where B regresses the
// columns on the factors (Frisch, Waugh and Lovell). Coded columns stay codes.
#pragma once

#include "linalg/absorb/absorption.hpp"
#include "linalg/tile.hpp"

namespace likely {

class Within {
 public:
  // Copies the design in the order of the factors. Vectors of coefficients are in this basis.
  Within(Absorption& absorption, const Design& design, const Basis& basis);

  // For the present weights. The error in `gram` is the square of the tolerance.
  void project(double tolerance);
  // These solve the whole normal equations between them. The first takes B' effects from the
  // columns' part, which `gram` then solves for. The second finishes the effects. `size` is the
  // weighted sum of the squares behind the right-hand side.
  void reduce(Vector& columns, Vector& effects, double tolerance, double size) const;
  void finish(const Vector& coef, Vector& effects) const;

  Matrix gram;
  Vector squares;  // of the columns as they were
  Flags exact;     // the columns whose remainders are found row by row, and so keep their digits

 private:
  Matrix sum_rows();
  bool shift(const Vector& before, const Vector& after);

  Absorption& absorption_;
  const Factors& factors_;
  // A column's slot is among the dense ones, which are padded to fours, or then the coded ones.
  Index dense_, width_, terms_;
  std::vector<Index> slots_;
  Buffer<double> x_, values_;  // by row
  Buffer<std::int32_t> codes_;
  Matrix means_;    // of the dense slots, a column for each level of the first factor
  Matrix slopes_;   // of all slots, a column for each of the rest
  Matrix shifted_;  // the part of those that has been taken out of `x_`
};

}  // namespace likely
