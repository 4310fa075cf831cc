#include "glm/solver/active_set.hpp"

#include <algorithm>

#include "base/arrays.hpp"
#include "linalg/lasso.hpp"

namespace likely::glm {

ActiveSet::ActiveSet(Objective& objective, const Matrix& columns, const ElasticNet& penalty)
    : objective_(objective),
      columns_(columns),
      penalty_(penalty),
      written_(Vector::Zero(columns.rows())) {
  objective.passes.request.curvatures = written_.data();
}

Point ActiveSet::restart(Vector coef, Needs) {
  Point point = objective_.at(std::move(coef), Weighting::none);
  if (point.valid()) refactor(point);
  return point;
}

void ActiveSet::refactor(const Point& point) {
  members_.clear();
  history_.clear();
  slow_steps_ = 0;
  fresh_ = true;
  weights_ = written_;
  const Index n = columns_.rows();
  Rows rows;
  rows.design.rows = n;
  rows.y = rows.weights = {MatrixView<double>{weights_.data(), n, 1, 1, n}};
  for (Index j = 0; j < columns_.cols(); ++j) {
    if (point.coef[j] == 0 && penalty_.l1[j] > 0) continue;
    members_.push_back(j);
    rows.design.panels.push_back(
        {{MatrixView<double>{columns_.col(j).data(), n, 1, 1, n}}, rows.design.columns++});
  }
  Request request{{.predictor = Predictor::basis, .weighting = Weighting::expected}};
  request.coef.setZero(rows.design.columns);
  Matrix information = evaluate(rows, request).information;
  information.diagonal() += penalty_.l2(members_);
  factor_.reset(information);
}

bool ActiveSet::admit(const Point& point, Vector& signs) {
  const Vector& score = point.sums.score;
  Flags placed(columns_.cols());
  Index used = 0;
  for (const Index j : members_) {
    if (j >= 0) placed[j] = ++used > 0;
  }
  std::vector<std::pair<double, Index>> pulls;
  for (Index j = 0; j < columns_.cols(); ++j) {
    if (point.coef[j] == 0 && penalty_.l1[j] > 0) signs[j] = score[j] > 0 ? 1 : -1;
    if (placed[j] || (point.coef[j] == 0 && shrunk(score[j], penalty_.l1[j]) == 0)) continue;
    pulls.emplace_back(point.coef[j] != 0 ? -kInfinity : -std::abs(score[j]) / penalty_.l1[j], j);
  }
  if (pulls.empty()) return false;
  // Correlated columns pull together, but few of them can stay; and a lasso holds no more than the
  // rows.
  Index room = 8 + used / 8;
  if (penalty_.l2.isZero(0)) room = std::clamp<Index>(objective_.summary().rows - used, 1, room);
  std::ranges::sort(pulls);
  while (room < std::ssize(pulls) && pulls[room].first == -kInfinity) ++room;
  const Index count = std::min(room, std::ssize(pulls)), old = std::ssize(members_);
  Matrix weighted(columns_.rows(), count);
  for (Index c = 0; c < count; ++c) members_.push_back(pulls[c].second);
  parallel_indices(count, ceil_div(16'384, weighted.rows()), [&](Index c) {
    weighted.col(c) = weights_.cwiseProduct(columns_.col(pulls[c].second));
  });
  Matrix products = Matrix::Zero(old + count, count);
  const Index pieces = std::clamp<Index>(products.size() * weighted.rows() / 400'000, 1, 8);
  parallel_for(pieces, [&](Index piece) {
    for (Index a = products.rows() * piece / pieces; a < products.rows() * (piece + 1) / pieces;
         ++a) {
      if (members_[a] >= 0)
        products.row(a).noalias() = columns_.col(members_[a]).transpose() * weighted;
    }
  });
  for (Index c = 0; c < count; ++c) products(old + c, c) += penalty_.l2[members_[old + c]];
  factor_.append(std::move(products));
  return true;
}

void ActiveSet::remove(Index place) {
  members_[place] = -1;
  factor_.remove(place);
  members_.resize(factor_.size());
}

// Both vectors run over all the columns. The direction is zero outside the factor.
Vector ActiveSet::direction(Vector pull) const {
  Vector inside = Vector::Zero(pull.size()), packed = Vector::Zero(factor_.size());
  for (const Index j : members_) {
    if (j >= 0) inside[j] = 1;
  }
  std::vector<std::tuple<Vector, Vector, double, double>> pairs;
  for (auto each = history_.rbegin(); each != history_.rend(); ++each) {
    Vector step = each->first.cwiseProduct(inside);
    if (step.squaredNorm() < 0.99 * each->first.squaredNorm()) continue;
    Vector change = each->second + penalty_.l2.cwiseProduct(step);
    const double curvature = step.dot(change), share = step.dot(pull) / curvature;
    if (!(curvature > 0)) continue;
    pull -= share * change;
    pairs.emplace_back(std::move(step), std::move(change), curvature, share);
  }
  for (Index a = 0; a < packed.size(); ++a) packed[a] = members_[a] < 0 ? 0 : pull[members_[a]];
  packed = factor_.solve(std::move(packed));
  Vector move = Vector::Zero(pull.size());
  for (Index a = 0; a < packed.size(); ++a) {
    if (members_[a] >= 0) move[members_[a]] = packed[a];
  }
  for (auto each = pairs.rbegin(); each != pairs.rend(); ++each) {
    const auto& [step, change, curvature, share] = *each;
    move += (share - change.dot(move) / curvature) * step;
  }
  return move;
}

// Steps towards the minimum with the present signs. A coefficient that reaches zero leaves.
Step ActiveSet::propose(Point& point, const Goal&) {
  const Vector &score = point.sums.score, &l1 = penalty_.l1;
  const Index vacant = std::ranges::count(members_, -1);
  if (slow_steps_ > 3 || vacant > 20 + std::ssize(members_) / 3) refactor(point);
  Vector x = point.coef, signs = x.cwiseSign();
  bool changed = admit(point, signs);
  Vector pull = score - l1.cwiseProduct(signs) - penalty_.l2.cwiseProduct(x);
  Step step;
  for (;;) {
    check_interrupt();
    const Vector move = direction(pull);
    double share = 1;
    const auto reach = [&](Index j) {
      return j >= 0 && l1[j] > 0 && move[j] * signs[j] < 0 ? std::max(-x[j] / move[j], 0.0)
                                                           : kInfinity;
    };
    for (const Index j : members_) share = std::min(share, reach(j));
    std::vector<Index> leaving;
    for (Index a = std::ssize(members_) - 1; a >= 0; --a) {
      if (reach(members_[a]) <= share) leaving.push_back(a);
    }
    step.decrement += share * (2 - share) * move.dot(pull);
    x += share * move;
    pull *= 1 - share;
    for (const Index a : leaving) {
      x[members_[a]] = pull[members_[a]] = 0;
      remove(a);
    }
    if (leaving.empty()) break;
    changed = true;
  }
  step.move = x - point.coef;
  step.deviance_decrease = step.decrement + 2 * l1.dot(x.cwiseAbs() - point.coef.cwiseAbs()) +
                           penalty_.l2.dot(step.move.cwiseProduct(x + point.coef));
  step.length =
      std::max(length_of(objective_, step.move, point, step.decrement),
               std::sqrt(std::abs(step.decrement) / point.sums.fit.expected) / extent(point));
  const double rate = step.length / std::exchange(last_length_, step.length);
  step.remaining = step.length * (changed || rate == 0 ? 1 : std::min(5 * rate, 1.0));
  step.settled = !changed;
  slow_steps_ += !changed && !fresh_ && rate > 0.5;
  return step;
}

void ActiveSet::moved(const Point& from, const Point& to) {
  fresh_ = to.family->linear() && penalty_.l2.isZero(0);
  if (fresh_) return;
  if (history_.size() == 8) history_.erase(history_.begin());
  history_.emplace_back(to.coef - from.coef, from.sums.score - to.sums.score);
}

}  // namespace likely::glm
