#include "linalg/cone.hpp"

#include <algorithm>
#include <utility>

#include "base/parallel.hpp"

namespace likely {
namespace {

// A facet this close to the span of the others adds only rounding, with multipliers that have no
// bound.
constexpr double kDependent = 1e-11;

// The active facets as Q R, with the multipliers along them that move the target onto all of them.
class ActiveFacets {
 public:
  ActiveFacets(const Eigen::Ref<const Matrix>& all, const Vector& from)
      : nearest(from), facets_(all), target_(from), q_(from.size(), 0) {}

  // False if the facet brings the point no nearer to the cone.
  bool add(Index facet) {
    const Index k = std::ssize(held);
    Vector rest = facets_.col(facet);
    const Vector shares = take_out(rest);
    const double length = rest.norm();
    if (!(length > kDependent && rest.dot(nearest) < 0)) return false;
    if (k == q_.cols()) {
      q_.conservativeResize(Eigen::NoChange, 2 * k + 4);
      r_.conservativeResize(2 * k + 4, 2 * k + 4);
    }
    q_.col(k) = rest / length;
    r_.col(k).head(k + 1) << shares, length;
    held.push_back(facet);
    forces_.push_back(0);
    while (!advance()) check_interrupt();
    return true;
  }

  Vector nearest;
  std::vector<Index> held;

 private:
  // Leaves what is orthogonal to the active facets. Twice is enough (Parlett 1980).
  Vector take_out(Vector& v) const {
    Vector shares = Vector::Zero(std::ssize(held));
    for (int round = 0; round < 2; ++round) {
      for (Index k = 0; k < shares.size(); ++k) {
        const double share = q_.col(k).dot(v);
        v -= share * q_.col(k);
        shares[k] += share;
      }
    }
    return shares;
  }

  // Moves the multipliers towards their best values. False if a facet had to let go on the way.
  bool advance() {
    Vector best = -take_out(nearest = target_);
    double share = 1;
    Index leaving = -1;
    for (Index k = best.size() - 1; k >= 0; --k) {
      best[k] /= r_(k, k);
      best.head(k) -= best[k] * r_.col(k).head(k);
      if (best[k] >= 0 || forces_[k] / (forces_[k] - best[k]) > share) continue;
      std::tie(share, leaving) = std::pair(forces_[k] / (forces_[k] - best[k]), k);
    }
    for (Index k = 0; k < best.size(); ++k) {
      forces_[k] = std::max(forces_[k] + share * (best[k] - forces_[k]), 0.0);
    }
    if (leaving >= 0) remove(leaving);
    return leaving < 0;
  }

  // Rotations make R triangular again.
  void remove(Index place) {
    held.erase(held.begin() + place);
    forces_.erase(forces_.begin() + place);
    const Index count = std::ssize(held);
    for (Index k = place; k < count; ++k) r_.col(k).head(k + 2) = r_.col(k + 1).head(k + 2);
    for (Index k = place; k < count; ++k) {
      const double size = std::hypot(r_(k, k), r_(k + 1, k));
      const double c = r_(k, k) / size, s = r_(k + 1, k) / size;
      const auto turn = [=](double& a, double& b) {
        a = c * a + s * std::exchange(b, c * b - s * a);
      };
      for (Index j = k; j < count; ++j) turn(r_(k, j), r_(k + 1, j));
      for (Index i = 0; i < q_.rows(); ++i) turn(q_(i, k), q_(i, k + 1));
    }
  }

  const Eigen::Ref<const Matrix>& facets_;
  const Vector& target_;
  Matrix q_, r_;
  std::vector<double> forces_;
};

}  // namespace

Projection project_on_cone(const Eigen::Ref<const Matrix>& facets, const Vector& target) {
  ActiveFacets active(facets, target);
  const double floor = 1e-11 * target.norm();
  const auto crossing = [&](Index facet) { return facets.col(facet).dot(active.nearest); };
  // A scan of all the facets supplies several steps.
  std::vector<std::pair<double, Index>> crossed;
  double size = target.norm();
  // A slight crossing shortens the point by its square, which rounding hides for a few rounds.
  for (int idle = 0; idle < 20;) {
    if (size <= floor) return {Vector::Zero(target.size()), active.held};
    crossed.clear();
    for (Index facet = 0; facet < facets.cols(); ++facet) {
      if (facet % 4096 == 0) check_interrupt();
      const double margin = crossing(facet);
      if (margin < -1e-13 * size) crossed.emplace_back(margin, facet);
    }
    const Index kept = std::min(std::ssize(crossed), 2 * target.size() + 50);
    std::partial_sort(crossed.begin(), crossed.begin() + kept, crossed.end());
    crossed.resize(kept);
    bool moved = false;
    while (!crossed.empty() && active.nearest.norm() > floor) {
      check_interrupt();
      for (auto& [margin, facet] : crossed) margin = crossing(facet);
      const auto worst = std::ranges::min_element(crossed);
      if (!(worst->first < -1e-13 * active.nearest.norm())) break;
      moved |= active.add(worst->second);
      crossed.erase(worst);
    }
    if (!moved) break;
    const double before = std::exchange(size, active.nearest.norm());
    idle += size > (1 - 1e-14) * before;
  }
  return {active.nearest, active.held};
}

}  // namespace likely
