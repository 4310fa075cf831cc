// Arithmetic on all threads, for vectors that have a value for each of very many effects.
#pragma once

#include "base/parallel.hpp"
#include "linalg/matrix.hpp"

namespace likely {

// Adds up body(part) over runs of this many values. `part` gives the run of any such vector.
auto sum_parts(Index size, auto body) {
  constexpr Index kRun = 1 << 14;
  const Index pieces = std::max<Index>(size / kRun, 1);
  return ordered_sum(pieces, workers_for(pieces), [&](Index piece, int) {
    const Index first = piece * kRun, count = piece + 1 < pieces ? kRun : size - first;
    return body([=](auto&& values) { return values.segment(first, count); });
  });
}

// From a vector, or from an expression in vectors.
void assign(Eigen::Ref<Vector> to, const auto& values) {
  sum_parts(to.size(), [&](auto part) { return (part(to) = part(values)).size(); });
}

Vector evaluated(const auto& values) {
  Vector out(values.size());
  assign(out, values);
  return out;
}

inline double inner(const Eigen::Ref<const Vector>& a, const Eigen::Ref<const Vector>& b) {
  return sum_parts(a.size(), [&](auto part) { return part(a).dot(part(b)); });
}

inline bool all_finite(const Vector& values) {
  return sum_parts(values.size(), [&](auto part) { return (part(values) * 0.0).sum(); }) == 0;
}

}  // namespace likely
