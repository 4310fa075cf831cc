// The quadratic without its matrix. Under a lasso each step is over a working set: the
// columns in use, and those that pull hardest. Iterations go first, and once they have cost as much
// as the information of that set would, it is formed.
#include <algorithm>
#include <numeric>

#include "glm/solver/quadratic.hpp"
#include "linalg/curvature.hpp"
#include "linalg/lasso.hpp"

namespace likely::glm {
namespace {

// The widest information that is formed, and the most products for one step where it is not.
constexpr Index kMostFormed = 8000;
constexpr double kMostProducts = 3000;

class MatrixFree final : public Quadratic {
 public:
  explicit MatrixFree(Objective& objective)
      : objective_(objective),
        rows_(*objective.passes.source.in_memory()),
        predictors_(objective.family().predictors()),
        written_(Matrix::Zero(rows_.design.rows, predictors_)) {
    objective.passes.request.curvatures = written_.data();
  }

  Weighting weighting() const override { return Weighting::none; }
  Flags used() const override { return used_; }

  void rebuild(const Point&) override {
    if (!objective_.family().linear()) formed_.clear();
    take_weights();
  }
  void update(const Vector&, const Vector&) override { take_weights(); }

  Proposal minimise(const Point& point, const ElasticNet& penalty, const Proposal*,
                    double allowed) override {
    Proposal proposal{point.coef, point.sums.score};
    std::vector<Index> columns = choose(point, penalty, proposal.error);
    if (proposal.error > 0) allowed = std::max(allowed, 0.2);
    if (!columns.empty()) solve(std::move(columns), point, penalty, allowed, proposal);
    const Vector information = extra_information(point);
    for (Index e = 0, j = objective_.size(); e < information.size(); ++e, ++j) {
      if (objective_.coordinates.active[j])
        proposal.coef[j] += std::exchange(proposal.slope[j], 0) / information[e];
    }
    return proposal;
  }

 private:
  void take_weights() {
    weights_.weights = written_;
    const Vector totals = written_.rowwise().sum();
    if (predictors_ > 1) {
      weights_.shares = weights_.weights.array().colwise() / totals.array().max(1e-300);
    }
    for (Index i = std::ssize(used_); i < totals.size(); ++i) used_.push_back(totals[i] > 0);
  }

  // The working set. `error` becomes 1 if a column that should enter found no room.
  std::vector<Index> choose(const Point& point, const ElasticNet& penalty, double& error) {
    const Index p = objective_.coordinates.columns;
    std::vector<Index> columns;
    std::vector<std::pair<double, Index>> waiting;
    Index entering = 0;
    for (Index c = 0; c < p; ++c) {
      double pull = 0;
      for (Index j = c; j < objective_.size(); j += p) {
        if (!objective_.coordinates.active[j]) continue;
        const bool in_use = point.coef[j] != 0 || penalty.l1[j] == 0;
        pull = std::max(pull, in_use ? kInfinity : std::abs(point.sums.score[j]) / penalty.l1[j]);
      }
      if (pull == kInfinity) {
        columns.push_back(c);
      } else if (pull > 0.9) {
        waiting.emplace_back(-pull, c);
        entering += pull > 1 + 1e-12;
      }
    }
    const Index scarce = std::max<Index>(std::ssize(columns), 32 + rows_.design.rows / 16);
    const Index room = std::min({scarce, 2 * entering + 16, std::ssize(waiting)});
    std::nth_element(waiting.begin(), waiting.begin() + room, waiting.end());
    for (Index k = 0; k < room; ++k) columns.push_back(waiting[k].second);
    error = entering > room;
    if (needed_ > 0 && 2 * std::ssize(columns) > p && !penalty.l1.isZero(0)) {
      // A set that stays the same can keep its information.
      columns.resize(p);
      std::iota(columns.begin(), columns.end(), 0);
      error = 0;
    }
    std::ranges::sort(columns);
    return columns;
  }

  void solve(std::vector<Index> columns, const Point& point, const ElasticNet& penalty,
             double allowed, Proposal& proposal) {
    const Index p = objective_.coordinates.columns;
    const bool whole = std::ssize(columns) == p && penalty.l1.isZero(0);
    Shape shape = objective_.shape();
    if (!whole) {
      if (!by_column_) by_column_.emplace(rows_.design, objective_.passes.source.centre, used_);
      by_column_->fetch(columns);
      std::ranges::stable_partition(columns, [&](Index j) { return by_column_->is_dense(j); });
      shape = narrowed(shape, columns);
    }
    std::vector<Index> places;
    for (Index a = 0; a < predictors_; ++a) {
      for (const Index c : columns) places.push_back(a * p + c);
    }
    const Costs costs(shape, predictors_);
    const bool can_form = std::ssize(places) <= kMostFormed;
    const bool has_formed = !formed_.empty() && formed_ == columns;
    const double price = (has_formed ? 0 : costs.forming) + (whole ? 1 : 3) * costs.factoring;
    const ElasticProblem problem{point.coef(places),
                                 point.sums.score(places),
                                 penalty.l1(places),
                                 penalty.l2(places),
                                 shape.intercept,
                                 allowed,
                                 can_form ? price : kMostProducts};

    // What iterations are expected to need fades, so that they get another try.
    ElasticStep step{problem.start, problem.gradient, 1, 0};
    if (!can_form || (needed_ *= 0.9) < price) {
      if (whole && !whole_) whole_.emplace(rows_.design, objective_.passes.source.centre, used_);
      step = whole ? whole_->minimise(weights_, problem)
                   : minimise_by_column(*by_column_, columns, weights_, problem);
      if (step.error > allowed) needed_ = 2 * step.work;
    }
    if (can_form && step.error > allowed) {
      if (!has_formed) form(columns, whole, point.coef(places));
      step.x = minimise_elastic(information_, step.slope, step.x, problem.l1, problem.l2,
                                Flags(places.size(), true));
      step.slope = problem.gradient - product(information_, step.x - problem.start);
      step.error = 0;
    }
    // Without a reference every intercept moves, and the first is then put back.
    if (predictors_ > 1 && shape.intercept) {
      const double shift = step.x[0] - problem.start[0];
      for (Index j = 0; j < step.x.size(); j += std::ssize(columns)) step.x[j] -= shift;
    }
    proposal.coef(places) = step.x;
    proposal.slope(places) = step.slope;
    proposal.error = std::max(proposal.error, step.error);
  }

  Shape narrowed(Shape shape, const std::vector<Index>& columns) const {
    double dense = 0, entries = 0;
    for (const Index j : columns) {
      (by_column_->is_dense(j) ? dense : entries) += (*by_column_)[j].count / shape.rows;
    }
    shape.columns = std::ssize(columns);
    std::tie(shape.row_cost, shape.gram_cost) = costs_of_row(dense, dense, entries);
    return shape;
  }

  void form(const std::vector<Index>& columns, bool whole, Vector coef) {
    Request request = objective_.passes.request.score_only();
    request.weighting = Weighting::convex;
    request.coef = std::move(coef);
    Rows rows = rows_;
    Subset subset;
    if (!whole) {
      by_column_->select(columns, subset);
      rows.design = subset.design;
      request.basis = {};
    }
    information_ = evaluate(rows, request).information;
    formed_ = columns;
  }

  Objective& objective_;
  const Rows& rows_;
  Index predictors_;
  Matrix written_;  // by each pass
  RowWeights weights_;
  Flags used_;
  std::optional<WholeDesign> whole_;
  std::optional<ByColumn> by_column_;
  std::vector<Index> formed_;  // the columns of the information
  Matrix information_;
  double needed_ = 0;
};

}  // namespace

std::unique_ptr<Quadratic> matrix_free_quadratic(Objective& objective) {
  return std::make_unique<MatrixFree>(objective);
}

}  // namespace likely::glm
