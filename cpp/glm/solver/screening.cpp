#include "glm/solver/screening.hpp"

#include <numeric>

#include "base/arrays.hpp"
#include "glm/pass/rowwise.hpp"
#include "glm/solver/active_set.hpp"
#include "linalg/curvature.hpp"

namespace likely::glm {
namespace {

constexpr Index kRun = 10, kMostFactored = 6000;

class Screening {
 public:
  Screening(Objective& objective, const Point& start, const PathOptions& options,
            const Vector& scales, const Flags& used)
      : whole_(objective),
        rows_(*objective.passes.source.in_memory()),
        options_(options),
        scales_(scales),
        by_column_(rows_.design, objective.passes.source.centre, used),
        design_(rows_.design, objective.passes.source.centre, used),
        coef_(start.coef),
        pulls_(
            (scales.array() > 0).select(start.sums.score.cwiseAbs().cwiseQuotient(scales), 0.0)) {
    pulls_ /= pulls_.maxCoeff() + 1e-300;
  }

  std::vector<PathFit> solve() {
    for (int setbacks = 0; std::ssize(fits_) < options_.strengths.size() && setbacks < 3;) {
      const std::size_t before = fits_.size();
      if ((coef_.array() != 0).count() > kMostFactored || !solve_run(choose())) break;
      setbacks = fits_.size() == before ? setbacks + 1 : 0;
    }
    return std::move(fits_);
  }

 private:
  std::vector<Index> choose() const {
    const Index p = coef_.size();
    const Vector ranks = (coef_.array() != 0 || scales_.array() == 0).select(kInfinity, pulls_);
    const Index sure = (ranks.array() > 1).count();
    const Index count = std::min(p, sure + std::max<Index>(150, std::min(sure, p / 4) * 3 / 2));
    std::vector<Index> columns(p);
    std::iota(columns.begin(), columns.end(), 0);
    std::ranges::nth_element(columns, columns.begin() + count - 1, std::greater{},
                             [&](Index j) { return ranks[j]; });
    columns.resize(count);
    std::ranges::sort(columns);
    return columns;
  }

  bool solve_run(const std::vector<Index>& columns) {
    const Index n = rows_.design.rows, m = std::ssize(columns), first = std::ssize(fits_);
    by_column_.fetch(columns);
    chosen_.resize(n, m);
    parallel_indices(m, 1 + 65536 / n, [&](Index c) {
      chosen_.col(c) = Vector::Map(by_column_[columns[c]].values, n);
    });
    Rows rows = rows_;
    rows.design = {n, m, false, {{{MatrixView<double>{chosen_.data(), n, m, 1, n}}, 0}}, {}, {}};
    const MemorySource source(rows, std::vector<double>(m));
    Objective objective(source, whole_.passes.request.family, {});
    objective.passes.summary = whole_.summary();
    objective.passes.constant = whole_.passes.constant;
    objective.coordinates.magnitudes = objective.coordinates.raw_magnitudes =
        whole_.coordinates.magnitudes(columns);
    objective.separation_ruled_out = true;
    auto& penalty = static_cast<ElasticNet&>(*(objective.penalty = std::make_unique<ElasticNet>()));
    const double weight = whole_.summary().weight;
    const Vector scales = scales_(columns);
    const auto set_strength = [&](Index s) {
      penalty.set(options_.strengths[first + s] * weight, options_.l1_ratio, scales);
    };
    set_strength(0);
    ActiveSet rule(objective, chosen_, penalty);
    Irls irls(objective, rule, rule.restart(coef_(columns), Needs::information));

    const Index count = std::min(kRun, options_.strengths.size() - first);
    Matrix scores(n, count);
    std::vector<PathFit> found;
    for (Index s = 0; s < count && irls.point.valid(); ++s) {
      set_strength(s);
      objective.penalise(irls.point);
      if (irls.run({options_.tolerance, 0, Needs::nothing}) != Status::converged) return false;
      PathFit& fit = found.emplace_back(
          path_fit(Status::converged, options_.strengths[first + s], irls, penalty));
      Request request = objective.passes.request.score_only();
      request.coef = fit.coef.values;
      describe(rows, request, Quantity::score, scores.col(s).data());
      fit.coef = {Vector::Zero(coef_.size())};
      fit.coef.values(columns) = request.coef;
    }
    whole_.passes.count += objective.passes.count;
    if (found.empty()) return false;

    // Each column's pull, as a share of what would move it.
    Matrix pulls = design_.transposed(scores.array().isNaN().select(0.0, scores));
    ++whole_.passes.count;
    const Vector inverse =
        (scales_.array() > 0).select(scales_.cwiseInverse(), 0.0) / (weight * options_.l1_ratio);
    Index accepted = 0;
    for (Index s = 0; s < count; ++s) {
      pulls.col(s) = pulls.col(s).cwiseProduct(inverse) / found[s].strength;
      Vector others = pulls.col(s).cwiseAbs();
      others(columns).setZero();
      if (accepted < s || others.maxCoeff() > 1 + 1e-9) continue;
      coef_ = found[s].coef.values;
      fits_.push_back(std::move(found[accepted++]));
    }
    // The next run needs those that pull hard from here on, or will if their trend holds.
    const Vector last = pulls.col(count - 1), trend = last - pulls.col(count / 2);
    const double ahead = static_cast<double>(accepted) / std::max<Index>(count - 1 - count / 2, 1);
    pulls_ =
        pulls.rightCols(count - std::max<Index>(accepted - 1, 0)).cwiseAbs().rowwise().maxCoeff();
    pulls_ = pulls_.cwiseMax((pulls_ + (last + ahead * trend).cwiseAbs()).cwiseMin(2.0) / 2);
    return true;
  }

  Objective& whole_;
  const Rows& rows_;
  const PathOptions& options_;
  const Vector& scales_;
  ByColumn by_column_;
  WholeDesign design_;
  Matrix chosen_;
  Vector coef_, pulls_;
  std::vector<PathFit> fits_;
};

}  // namespace

bool suits_screening(const Objective& objective, const PathOptions& options) {
  const Design& design = objective.passes.source.in_memory()->design;
  const Family& family = objective.family();
  return options.l1_ratio > 0 && options.strengths.size() > kRun && !options.estimate_extras &&
         family.predictors() == 1 && !family.domain().bounded() && design.terms.empty() &&
         design.banded.empty() && !design.sparse;
}

std::vector<PathFit> solve_screened(Objective& objective, const Point& start,
                                    const PathOptions& options, const Vector& scales,
                                    const Flags& used) {
  return Screening(objective, start, options, scales, used).solve();
}

}  // namespace likely::glm
