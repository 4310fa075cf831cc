// Kernels on a few hundred rows held by column, so that every operation runs along the rows.
#pragma once

#include "linalg/ahead.hpp"
#include "linalg/numbers.hpp"

namespace likely {

struct Columns {
  double* data = nullptr;
  Index step = 0;  // from one column to the next
  Index count = 0;
  Index rows = 0;  // padded

  double* operator[](Index column) const { return data + column * step; }
};

namespace dense {

// Columns are allocated, and zero, up to a multiple of this.
inline constexpr Index kColumnGroup = 8;
inline constexpr Index kScratchColumns = 8;

// Copies rows into columns `step` apart, less `centre` if given. The padding becomes zero.
void copy(const Numbers& from, RowRange rows, const double* centre, double* to, Index step);
void copy(const Numbers& from, RowRange rows, const double* centre, double* to, Index step,
          Ahead& ahead);

// out += X coef
void add_product(const Columns& x, const double* coef, double* out, Ahead& ahead);

// out[j] += X[j] . r
void add_transposed(const Columns& x, const double* r, double* out, Ahead& ahead);

// Adds X' diag(w) X, which `gram_index` lays out. `scratch` holds `kScratchColumns`.
// Returns what is still to be fetched.
Ahead add_gram(const Columns& x, const double* w, double* scratch, double* gram, Ahead ahead = {});
Index gram_size(Index columns);
Index gram_index(Index i, Index j);  // for i >= j

// out[i] += sum over k <= j of form[j * step + k] X[i, j] X[i, k]
void add_quadratic(const Columns& x, const double* form, Index step, double* out);

// Writes diag(w) X by row, each of round_up(x.count, kLanes) values.
void weighted_rows(const Columns& x, const double* w, double* out);

// sum + error += X coef, carrying the rounding error of each step (Ogita, Rump and Oishi 2005).
void add_product_compensated(const Columns& x, const double* coef, double* sum, double* error);

// The largest magnitude, or a millionth more. It is not finite if any value is not.
double magnitude(const double* values, Index padded);

// Each row has a running hash of its exact values. The sum of the finished hashes over rows of
// non-zero weight does not depend on how rows are split or ordered.
inline constexpr int kHashTurn = 23;
void mix(const double* values, Index padded, std::uint64_t* hashes);
void mix(const Columns& x, std::uint64_t* hashes);
std::uint64_t sum_hashes(const std::uint64_t* hashes, const double* w, Index padded);

}  // namespace dense
}  // namespace likely
