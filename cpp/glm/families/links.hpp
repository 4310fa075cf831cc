// The links, and their inverses on the rows of one tile.
#pragma once

#include "base/simd.hpp"
#include "linalg/numbers.hpp"

namespace likely::glm {

// One value for each row of a tile.
struct alignas(64) Column {
  double values[kTileRows];

  Column() {}  // left uninitialised, even within a vector
  operator double*() { return values; }
  operator const double*() const { return values; }
};

// Calls body(i) at each pack of `count` values.
template <class Body>
[[gnu::flatten]] LIKELY_INLINE void each_pack(Index count, Body body) {
  for (Index i = 0; i < count; i += kLanes) body(i);
}

enum class Link { identity, log, logit, probit, cloglog, cauchit, inverse, inverse_squared, sqrt };

inline bool onto_probabilities(Link link) { return link >= Link::logit && link <= Link::cauchit; }
// Whether the linear predictor has the response's units, or a power of them.
inline bool is_power(Link link) { return link != Link::log && !onto_probabilities(link); }
double link_of(Link link, double mean);

// Which of the forms below a family reads, by the range of its means.
enum class MeanRange { real, positive, unit };

// The mean as a function of the linear predictor, in forms that do not cancel in the tails.
struct Means {
  Column mean;
  Column slope;      // of the log of the mean; for real means, of the mean itself
  Column curvature;  // the mean's second derivative over its first
  Column log_mean;   // not for real means
  // For the unit range alone: one less the mean, its log, and the slope of that log negated.
  Column complement, log_complement, hazard;
};

// `count` is a multiple of kLanes in both.
void inverse_link(Link link, double* values, Index count);
void fill_means(Link link, MeanRange range, const double* eta, Index count, Means& out);

}  // namespace likely::glm
