// Coordinate descent finds which entries are not zero, and an exact solve on those finishes, since
// descent alone crawls on correlated columns.
#include "linalg/lasso.hpp"

#include <algorithm>
#include <cmath>

#include "base/parallel.hpp"
#include "linalg/cholesky.hpp"

namespace likely {
namespace {

struct Descent {
  const Matrix& hessian;
  const Vector &l1, &l2;
  const Flags& free;
  Vector x, slope;  // the slope is that of the quadratic alone, downhill

  void move(Index j, double to) {
    if (to == x[j]) return;
    slope -= (to - x[j]) * hessian.col(j);
    x[j] = to;
  }

  // True if an entry left or reached zero, or changed sign, by more than rounding.
  bool sweep() {
    bool changed = false;
    for (Index j = 0; j < x.size(); ++j) {
      if (!free[j] || !(hessian(j, j) + l2[j] > 0)) continue;
      const double pull = slope[j] + hessian(j, j) * x[j], excess = std::abs(pull) - l1[j];
      const double to =
          excess > 1e-12 * l1[j] ? std::copysign(excess, pull) / (hessian(j, j) + l2[j]) : 0;
      changed = changed || (l1[j] > 0 && ((to > 0) != (x[j] > 0) || (to < 0) != (x[j] < 0)));
      move(j, to);
    }
    return changed;
  }

  // Steps towards the minimum with the present signs. False if an entry reached zero on the way.
  bool solve_signed() {
    std::vector<Index> used;
    for (Index j = 0; j < x.size(); ++j) {
      if (free[j] && (x[j] != 0 || l1[j] == 0)) used.push_back(j);
    }
    const Index count = std::ssize(used);
    Matrix block(count, count);
    Vector pull(count);
    for (Index a = 0; a < count; ++a) {
      const Index j = used[a];
      for (Index b = a; b < count; ++b) block(b, a) = hessian(used[b], j);
      block.col(a).head(a).setZero();
      // The trace of damping sends a singular system along its flat direction, to the next zero.
      block(a, a) += l2[j] + 1e-13 * block(a, a);
      pull[a] = slope[j] - l2[j] * x[j] - std::copysign(l1[j], x[j]);
    }
    const Vector step = Cholesky(std::move(block), Flags(count, true), 1e-14).solve(pull);
    double share = 1;
    Index blocking = -1;
    for (Index a = 0; a < count; ++a) {
      const double reach = -x[used[a]] / step[a];
      if (l1[used[a]] > 0 && reach > 0 && reach < share)
        std::tie(share, blocking) = std::pair(reach, a);
    }
    for (Index a = 0; a < count; ++a)
      move(used[a], a == blocking ? 0 : x[used[a]] + share * step[a]);
    return blocking < 0;
  }
};

}  // namespace

Vector minimise_elastic(const Matrix& hessian, const Vector& gradient, const Vector& start,
                        const Vector& l1, const Vector& l2, const Flags& free) {
  Descent descent{hessian, l1, l2, free, start, gradient};
  // As many sweeps as cost about one solve.
  const Index sweeps = 2 + start.size() / 16;
  bool solved = descent.solve_signed();
  for (Index round = 0; round < 100 + 10 * start.size(); ++round) {
    check_interrupt();
    if (!descent.sweep() && solved) break;
    for (Index again = 0; again < sweeps && descent.sweep(); ++again) check_interrupt();
    solved = descent.solve_signed();
  }
  return descent.x;
}

}  // namespace likely
