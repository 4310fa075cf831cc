#include "glm/pass/parts.hpp"

#include <algorithm>
#include <utility>

#include "linalg/basis.hpp"
#include "linalg/scattered.hpp"

namespace likely::glm {

Unfolded::Unfolded(const Rows& data, const Request& asked, bool exact)
    : rows(data),
      request(asked),
      size_(data.design.columns),
      varying_(asked.family->width() - asked.family->traits.thresholds),
      centred_(size_) {
  strip_design();
  if (!asked.reads_design()) return;
  translate_basis(asked.basis, !exact && asked.family->traits.thresholds > 0);
  const bool centred = asked.predictor == Predictor::compensated;
  if (asked.predictor != Predictor::absent) {
    request.coef = unfold(asked.coef, centred ? centred_ : in_basis_);
  }
  if (asked.separating.size() > 0) request.separating = unfold(asked.separating, centred_);
  if (asked.inverse.size() > 0) {
    request.inverse = unfold(unfold(asked.inverse, in_basis_).transpose(), in_basis_);
  }
}

void Unfolded::strip_design() {
  const std::vector<Part>& parts = request.family->spec.parts;
  for (Index a = 0; a < std::ssize(parts); ++a) {
    const auto [first, end, intercept] = parts[a];
    for (Index j = first; j < end; ++j) centred_[j] = {j, a, !(intercept && j == first), 1};
  }
  Design& design = rows.design;
  design.intercept = true;
  design.columns = 1;
  for (Entry& entry : centred_) entry.column = entry.column ? design.columns++ : 0;
  const auto move = [&](Index& position) { position = centred_[position].column; };
  std::erase_if(design.panels, [&](const Panel& each) {
    return each.values.cols() == 0 || centred_[each.position].column == 0;
  });
  for (Panel& panel : design.panels) move(panel.position);
  for (CodedTerm& term : design.terms) std::ranges::for_each(term.positions, move);
  for (BandedTerm& term : design.banded) move(term.position);
  if (design.sparse) move(design.sparse->position);
}

// The tiles replace a column by its combination with the others of its own predictor, which is
// where the digits are at stake. What is left of the combination becomes further entries.
void Unfolded::translate_basis(const Basis& basis, bool shifts) {
  const Index p = rows.design.columns, k = request.family->width();
  request.basis = {std::vector<double>(p), {}};
  in_basis_ = centred_;
  for (const auto& [j, combination] : basis.replacements) {
    Matrix runs = unfold(Vector::Map(combination.data(), size_), centred_).reshaped(p, k);
    const Entry own = centred_[j];
    if (own.column > 0) {
      if (shifts) runs.row(0).array() -= double{runs(0, varying_)};
      const double* first = runs.col(own.predictor).data();
      request.basis.replacements.push_back({own.column, {first, first + p}});
    }
    for (Index a = 0; a < k; ++a) {
      from_centred(request.basis, runs.col(a).data());
      for (Index c = 0; c < p; ++c) {
        const bool is_own = a == own.predictor && c == own.column;
        if (!is_own && runs(c, a) != 0) in_basis_.push_back({j, a, c, runs(c, a)});
      }
    }
  }
}

Matrix Unfolded::unfold(const Matrix& coef, const std::vector<Entry>& entries) const {
  const Index p = rows.design.columns;
  Matrix runs = Matrix::Zero(p * request.family->width(), coef.cols());
  for (Index c = 0; c < coef.cols(); ++c) {
    for (const Entry& e : entries) {
      runs(e.predictor * p + e.column, c) += e.value * coef(e.coefficient, c);
    }
  }
  return runs;
}

void Unfolded::fold(const double* sums, double* out) const {
  std::fill_n(out, size_, 0.0);
  for (const Entry& e : in_basis_) {
    out[e.coefficient] += e.value * sums[e.predictor * rows.design.columns + e.column];
  }
}

// In the sums of a pass, a threshold has one row and not a run. Any extra parameters come last.
Matrix Unfolded::fold_rows(const Matrix& sums) const {
  const Index p = rows.design.columns, thresholds = request.family->traits.thresholds;
  const Index extras = sums.rows() - varying_ * p - thresholds;
  Matrix out = Matrix::Zero(size_ + extras, sums.cols());
  out.bottomRows(extras) = sums.bottomRows(extras);
  for (Index c = 0; c < sums.cols(); ++c) {
    for (const Entry& e : in_basis_) {
      const Index run = std::min(e.predictor, varying_);
      out(e.coefficient, c) += e.value * sums(run * p + e.predictor - run + e.column, c);
    }
  }
  return out;
}

Sums Unfolded::fold(Sums sums) const {
  const Index extras = sums.border.cols() - request.family->traits.thresholds;
  if (sums.score.size() > 0) sums.score = fold_rows(sums.score);
  if (sums.information.size() > 0) {
    const Matrix whole = fold_rows(fold_rows(sums.bordered_information()).transpose());
    sums.information = whole.topLeftCorner(size_, size_);
  }
  sums.border = fold_rows(sums.border.rightCols(extras));
  if (sums.magnitudes.size() > 0) {
    const Vector own = std::exchange(sums.magnitudes, Vector::Zero(size_));
    for (const Entry& e : in_basis_) {
      raise_magnitude(sums.magnitudes[e.coefficient], std::abs(e.value) * own[e.column]);
    }
  }
  return sums;
}

// Rows that differ in nothing but a count and a weight give way to one row for each count.
static std::unique_ptr<Matrix> tabulate(const Family& family, Rows& rows) {
  if (!family.traits.whole || rows.offset || rows.exposure || rows.stride > 1) return nullptr;
  std::vector<double> totals;
  for (Index i = 0; i < rows.design.rows; ++i) {
    double weight = rows.keep ? rows.keep(i) : 1;
    if (rows.weights && weight != 0) weight *= rows.weights(i);
    if (rows.frequencies && weight != 0) weight *= rows.frequencies(i);
    if (weight == 0) continue;
    const double y = rows.y(i);
    if (!(y >= 0 && y < static_cast<double>(rows.design.rows))) return nullptr;
    const auto count = static_cast<std::size_t>(y);
    if (count >= totals.size()) totals.resize(count + 1);
    totals[count] += weight;
  }
  const Index size = std::ssize(totals);
  auto table = std::make_unique<Matrix>(size, 2);
  for (Index y = 0; y < size; ++y) table->row(y) << static_cast<double>(y), totals[y];
  rows.design.rows = size;
  rows.y = {MatrixView<double>{table->col(0).data(), size, 1, 1, 0}};
  rows.weights = {MatrixView<double>{table->col(1).data(), size, 1, 1, 0}};
  rows.keep = rows.frequencies = {};
  return table;
}

FamilyPointer keep_intercepts(const Family& family, Rows& rows) {
  static constexpr double kOne = 1;
  std::shared_ptr<const Matrix> table = tabulate(family, rows);
  Spec spec = family.spec;
  Index count = 0;
  for (Part& part : spec.parts) {
    part.first = count;
    part.end = count += part.intercept;
  }
  const Panel ones{{MatrixView<double>{&kOne, rows.design.rows, count, 0, 0}}};
  rows.design = {rows.design.rows, count, false, {ones}, {}, {}};
  const FamilyPointer own = make_family(spec);
  return {std::make_shared<std::pair<FamilyPointer, decltype(table)>>(own, table), own.get()};
}

}  // namespace likely::glm
