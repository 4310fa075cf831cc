#include "glm/solver/absorbed.hpp"

#include "glm/solver/rank.hpp"
#include "linalg/vectors.hpp"

namespace likely::glm {
namespace {

// Of iterative solves: for one that must stand alone, for a covariance, and for a Newton step.
constexpr double kExact = 1e-12, kCovariance = 1e-5, kStep = 3e-3;
// Newton's step is itself only as good as the last was short, so solves may be as loose as this
// share of its length, up to a limit (Dembo, Eisenstat and Steihaug 1982).
constexpr double kForcing = 0.3, kLoosest = 0.1;

constexpr Index kRun = 8192;

void clear(Matrix& gram, Index j) {
  gram.row(j).setZero();
  gram.col(j).setZero();
}

// Solves for the columns and extras with the effects projected out, and then for the effects.
class AbsorbedInformation final : public DenseInformation {
 public:
  AbsorbedInformation(const Within& within, const Point& point, Matrix matrix, const Flags& wanted,
                      double tolerance, double looseness)
      : DenseInformation({}),
        within_(within),
        columns_(within.gram.rows()),
        extras_(point.sums.border.cols()),
        effects_(point.sums.score.size() - columns_ - extras_),
        accuracy_(point.family->linear() ? kExact : std::max(kStep, looseness)),
        size_(point.sums.pearson),
        pulls_(effects_, extras_) {
    const auto border = point.sums.border.middleRows(columns_, effects_);
    for (Index e = 0; e < extras_; ++e) {
      Vector cross = matrix.col(columns_ + e).head(columns_), own = border.col(e);
      within.reduce(cross, own, 1e-9, 0);
      within.finish(Vector::Zero(columns_), own);
      matrix.col(columns_ + e).head(columns_) = matrix.row(columns_ + e).head(columns_) = cross;
      for (Index f = 0; f < extras_; ++f)
        matrix(columns_ + f, columns_ + e) -= border.col(f).dot(own);
      pulls_.col(e) = own;
    }
    Flags kept(wanted.begin(), wanted.begin() + columns_);
    kept.insert(kept.end(), wanted.begin() + columns_ + effects_, wanted.end());
    cholesky = Cholesky(std::move(matrix), kept, tolerance);
  }

  Vector solve(Vector gradient) const override {
    Vector columns = gradient.head(columns_),
           effects = evaluated(gradient.segment(columns_, effects_));
    Vector own(columns_ + extras_);
    for (Index e = 0; e < extras_; ++e) {
      own[columns_ + e] = gradient[columns_ + effects_ + e] - pulls_.col(e).dot(effects);
    }
    within_.reduce(columns, effects, accuracy_, size_);
    own.head(columns_) = columns;
    own = cholesky.solve(std::move(own));
    within_.finish(own.head(columns_), effects);
    for (Index e = 0; e < extras_; ++e) effects -= own[columns_ + e] * pulls_.col(e);
    gradient.head(columns_) = own.head(columns_);
    assign(gradient.segment(columns_, effects_), effects);
    gradient.tail(extras_) = own.tail(extras_);
    return gradient;
  }

 private:
  const Within& within_;
  Index columns_, extras_, effects_;
  double accuracy_, size_;
  Matrix pulls_;  // how the effects follow each extra parameter
};

// The effects take the place of an intercept, so the columns can be centred.
class CentredSource final : public Source {
 public:
  explicit CentredSource(const Source& source) : Source(source), source_(source) {
    const auto sample = source.in_memory() ? nullptr : source.sample(0);
    const Rows& rows = *(sample ? *sample : source).in_memory();
    Design design = rows.design;
    design.intercept = true;
    centre = choose_centre(design, rows.keep);
    shape.absorbed = true;
    // An old information is of little use for levels of a few rows.
    shape.gram_cost = 0;
  }

  Sums evaluate(const Request& request) const override { return source_.evaluate(request); }
  std::unique_ptr<Source> sample(Index) const override { return nullptr; }
  const Rows* in_memory() const override { return source_.in_memory(); }

  // Keeps the predictors of each column of coefficients and effects as the centre comes or goes.
  void shift(Eigen::Ref<Matrix> values, double sign) const {
    const Index p = shape.columns;
    for (Index c = 0; values.rows() > p && c < values.cols(); ++c) {
      const double constant = Vector::Map(centre.data(), p).dot(values.col(c).head(p));
      values.col(c).segment(p, shape.groups[0].levels).array() += sign * constant;
    }
  }

 private:
  const Source& source_;
};

}  // namespace

Factors factors_of(const std::vector<Grouping>& groups, const double* weights) {
  std::vector<Numbers> codes;
  std::vector<Index> counts;
  for (const Grouping& term : groups) codes.push_back(term.codes), counts.push_back(term.levels);
  return {codes, counts, weights};
}

Absorbed::Absorbed(Objective& objective)
    : by_rows(objective.passes.source.in_memory() && !objective.penalty), objective_(objective) {
  objective.passes.request.row_weights = by_rows;
}

void Absorbed::arrange(const double* weights) {
  if (!absorption_) absorption_.emplace(factors_of(objective_.shape().groups, weights), weights);
}

void Absorbed::prepare(Point& point) {
  const Coordinates& own = objective_.coordinates;
  if (!by_rows && !own.ranked) settle_rank(objective_, point);
  while (by_rows && point.valid() && point.sums.row_weights) {
    const auto weights = std::move(point.sums.row_weights);
    arrange(weights->data());
    sound_ = absorption_->weigh(weights->data());
    if (!within_ || changes_ != own.changes) {
      within_.emplace(*absorption_, objective_.passes.source.in_memory()->design, own.basis);
      changes_ = own.changes;
    }
    if (sound_ || point.weighting != Weighting::observed || point.family->canonical()) {
      const double loose = std::min(kForcing * std::exchange(last_length_, 0), kLoosest);
      tolerance_ = point.family->linear() ? kExact : std::max(loose, kCovariance);
      within_->project(tolerance_);
      // A regression of the response only gives a start, which is far from the end.
      if (objective_.passes.request.predictor == Predictor::response) last_length_ = 1;
      sound_ = sound_ && within_->gram.allFinite();
    }
    if (!sound_ && point.weighting == Weighting::observed && !point.family->canonical()) {
      point = objective_.at(point.coef, Weighting::expected);
      continue;
    }
    Matrix& gram = point.sums.information = within_->gram;
    // A zero pivot has the rank decided.
    for (Index j = 0; j < own.columns && !own.ranked; ++j) {
      if (gram(j, j) <= 1e-9 * within_->squares[j]) clear(gram, j);
    }
  }
}

std::unique_ptr<DenseInformation> Absorbed::factor(const Point& point, Matrix matrix,
                                                   const Flags& wanted, double tolerance) {
  auto found = std::make_unique<AbsorbedInformation>(*within_, point, std::move(matrix), wanted,
                                                     tolerance, tolerance_);
  // Rows that are all but fitted may be the only link between two sets of levels. That loses their
  // offset in rounding, which is harmless once no effect has a score left.
  const auto scores = point.gradient.segment(within_->gram.rows(), absorption_->totals.size());
  const Summary& summary = objective_.summary();
  found->degenerate =
      !sound_ && !(objective_.separation_ruled_out && point.family->can_separate() &&
                   scores.lpNorm<Eigen::Infinity>() < 1e-9 * summary.weight / summary.rows);
  found->error =
      absorption_->is_iterative() && tolerance_ > kCovariance ? tolerance_ * tolerance_ : 0;
  return found;
}

// With a log link for counts, a level of the first factor that is short of its total by a share d
// is put right by log(1 + d). Newton's step takes d, and for small counts would need several more.
void Absorbed::improve(const Point& point, Step& step) {
  if (!by_rows) return;
  last_length_ = step.length;
  if (!point.family->canonical() || point.family->spec.link != Link::log) return;
  const Index first = objective_.coordinates.columns, levels = absorption_->factors.levels();
  parallel_for(ceil_div(levels, kRun), [&](Index piece) {
    const Index from = piece * kRun, count = std::min(kRun, levels - from);
    const Eigen::ArrayXd share = point.gradient.segment(first + from, count).array() *
                                 absorption_->shares.segment(from, count).array();
    step.move.segment(first + from, count).array() += share.max(-0.95).log1p() - share;
  });
}

Matrix Absorbed::remainders(const Basis& basis, Vector& resolution) {
  Coordinates& own = objective_.coordinates;
  const Source& source = objective_.passes.source;
  const Rows* rows = source.in_memory();
  Request unit = objective_.passes.request.score_only();
  unit.weighting = Weighting::unit;
  unit.predictor = Predictor::basis;
  unit.coef.setZero(own.size());
  unit.basis = basis;
  unit.row_weights = rows;
  Matrix gram;
  Vector squares;
  Flags exact(own.columns);
  double count = 0;
  const auto hold_empty = [&](const Vector& sizes) {
    for (Index j = 0; j < sizes.size(); ++j) own.active[own.columns + j] = sizes[j] > 0;
  };
  if (rows) {
    if (!absorption_) arrange(source.evaluate(unit).row_weights->data());
    absorption_->weigh(nullptr);
    if (!by_rows && absorption_->insist()) {
      hold_empty(absorption_->totals);
      const Flags& held = absorption_->held;
      for (Index j = 0; j < std::ssize(held); ++j)
        own.active[own.size() - held.size() + j] = !held[j];
    }
    // The solver's own copy is made again once the basis is settled.
    within_.emplace(*absorption_, rows->design, basis);
    changes_ = -1;
    within_->project(kExact);
    std::tie(gram, squares, exact) = std::tie(within_->gram, within_->squares, within_->exact);
    count = static_cast<double>(absorption_->factors.rows);
  } else {
    const Sums sums = source.evaluate(unit);
    const Matrix& table = sums.groups.terms[0];
    const Vector sizes = table.col(own.columns);
    hold_empty(sizes);
    const Matrix means =
        sizes.cwiseMax(1).cwiseInverse().asDiagonal() * table.leftCols(own.columns);
    gram = sums.information - product(means.transpose(), table.leftCols(own.columns));
    squares = sums.information.diagonal();
    count = sizes.sum();
  }
  for (Index j = 0; j < own.columns; ++j) {
    // As in `find_rank`. A difference of sums has only half the digits.
    const double stored = squares[j] + count * basis.centre[j] * basis.centre[j];
    const double negligible = (exact[j] ? 1e-18 : 1e-12) * squares[j] +
                              (resolved_ ? 0 : resolution[j] * resolution[j] * stored);
    if (!(gram(j, j) > negligible)) {
      clear(gram, j);
    } else if (!resolved_) {
      resolution[j] = std::sqrt(1e-18 * squares[j] + resolution[j] * resolution[j] * stored) /
                      std::sqrt(gram(j, j));
    }
  }
  resolved_ = true;
  return gram;
}

void Absorbed::describe(Solution& solution) {
  if (!absorption_) return;
  // Uneven weights would pass weak links off as dependencies.
  if (absorption_->may_hide()) absorption_->weigh(nullptr);
  solution.identification = absorption_->identify();
  absorption_->normalise(solution.coef.values.data() + objective_.coordinates.columns);
}

bool absorbs(const Shape& shape, const Options& options) {
  return !shape.groups.empty() &&
         (!options.penalty || std::ranges::count(options.penalty->random, true) == 0);
}

Solution solve_absorbed(const Source& source, const FamilyPointer& family, Options options) {
  const CentredSource centred(source);
  // Coefficients without their effects are no start.
  if (options.start.values.size() == source.shape.columns) options.start = {};
  centred.shift(options.start.values, 1);
  centred.shift(options.separating, 1);
  Solution solution = solve(centred, family, options);
  centred.shift(solution.coef.values, -1);
  centred.shift(solution.divergence, -1);
  Coordinates& own = solution.coordinates;
  for (Index j = 0; j < own.raw_magnitudes.size(); ++j) {
    own.raw_magnitudes[j] += std::abs(std::exchange(own.basis.centre[j], 0.0));
  }
  if (source.in_memory() && std::ranges::any_of(centred.centre, [](double c) { return c != 0; })) {
    // The fingerprint is of the centred values.
    Request request{
        {.predictor = Predictor::basis, .measure = true}, family, {own.basis.centre, {}}};
    request.coef.setZero(own.size());
    solution.fingerprint = source.evaluate(request).fingerprint;
  }
  return solution;
}

}  // namespace likely::glm
