// Distance covariance from a few sums over each matrix of distances.
//
// Centring removes any term u[i] + u[j], so the sums may be taken after subtracting the distances
// of both points from a central one. That leaves little to cancel, even beside a far outlier.
#pragma once

#include "spatial/energy.hpp"
#include "spatial/line.hpp"

namespace likely::spatial {

// A row of a symmetric matrix: its diagonal entry, and the sum of the others.
struct Margin {
  double diagonal, rest;
};

struct Marginals {
  Index size;
  // The matrix holds distances times this.
  double unit;
  Buffer<Margin> rows;
  // The sum of squares off the diagonal.
  double squares = 0;
};

// `products` is the sum over i != j of a[i, j] b[partner[i], partner[j]]. No partners means i
// itself.
Rounded covariance(double products, const Marginals& a, const Marginals& b, const Index* partner,
                   bool corrected);
Dependence dependence(double products, const Marginals& a, const Marginals& b, const Index* partner,
                      bool corrected);

// The pairing of one draw.
void shuffle_rows(std::vector<Index>& rows, Index count, std::uint64_t seed, Index draw);

Dependence dependence_on_lines(const Line& x, const Line& y, bool corrected);
Index exceedances_on_lines(const Line& x, const Line& y, Index draws, std::uint64_t seed);

}  // namespace likely::spatial
