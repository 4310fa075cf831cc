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
      const double to = shrunk(slope[j] + hessian(j, j) * x[j], l1[j]) / (hessian(j, j) + l2[j]);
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
    const Cholesky factor(std::move(block), Flags(count, true), 1e-14);
    Vector at = x(used), step = factor.solve(pull);
    // Each entry that reaches zero is held there, by a rank-one change to the inverse.
    std::vector<Vector> held;
    Index blocking = advance(used, at, step);
    const bool blocked = blocking >= 0;
    for (; blocking >= 0; blocking = advance(used, at, step)) {
      check_interrupt();
      Vector column = factor.solve(Vector::Unit(count, blocking));
      const double before = column[blocking];
      for (const Vector& earlier : held) column -= earlier[blocking] * earlier;
      if (!(column[blocking] > 1e-8 * before)) break;
      const double size = step.cwiseAbs().maxCoeff();
      step -= step[blocking] / column[blocking] * column;
      if (!(step.cwiseAbs().maxCoeff() > 1e-6 * size)) break;
      held.push_back(column / std::sqrt(column[blocking]));
    }
    for (Index a = 0; a < count; ++a) move(used[a], at[a]);
    return !blocked;
  }

  // Takes the step as far as the first entry that reaches zero, if any, and leaves the rest of it.
  Index advance(const std::vector<Index>& used, Vector& at, Vector& step) const {
    double share = 1;
    Index blocking = -1;
    for (Index a = 0; a < at.size(); ++a) {
      if (l1[used[a]] == 0) continue;
      if (at[a] == 0) step[a] = 0;
      const double reach = -at[a] / step[a];
      if (reach > 0 && reach < share) std::tie(share, blocking) = std::pair(reach, a);
    }
    at += share * step;
    step *= 1 - share;
    if (blocking >= 0) at[blocking] = 0;
    return blocking;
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
    for (solved = false; !solved;) solved = descent.solve_signed();
  }
  return descent.x;
}

}  // namespace likely
