// The pass over matched sets.
#include "base/arrays.hpp"
#include "glm/matched/conditional.hpp"
#include "glm/matched/sets.hpp"
#include "glm/pass/block.hpp"

namespace likely::glm {
namespace {

// A weighted sum of outer products, which reach the Gram kernel a tile at a time.
class Gram {
 public:
  explicit Gram(Index size)
      : columns_(round_up(size, dense::kColumnGroup)),
        memory_((columns_ + dense::kScratchColumns) * kStep),
        x_{memory_.data(), kStep, size, 0},
        packed_(Vector::Zero(dense::gram_size(size))) {
    std::fill(x_[0], x_[columns_], 0.0);
  }

  void add(double weight, const double* v) {
    for (Index j = 0; j < x_.count; ++j) x_[j][held_] = v[j];
    weights_[held_] = weight;
    if (++held_ == kHeight) flush();
  }

  // Returns the sum, and starts anew.
  Matrix take() {
    flush();
    Matrix sum(x_.count, x_.count);
    for (Index i = 0; i < x_.count; ++i) {
      for (Index j = 0; j <= i; ++j) sum(i, j) = sum(j, i) = packed_[dense::gram_index(i, j)];
    }
    packed_.setZero();
    return sum;
  }

 private:
  static constexpr Index kHeight = 128, kStep = kHeight + 8;

  void flush() {
    if (held_ == 0) return;
    x_.rows = round_up(held_, RowRange::kRowGroup);
    std::fill(weights_ + held_, weights_ + x_.rows, 0.0);
    dense::add_gram(x_, weights_, x_[columns_], packed_.data());
    held_ = 0;
  }

  Index columns_, held_ = 0;
  Buffer<double> memory_;
  Columns x_;
  Column weights_;
  Vector packed_;
};

double dot(const double* a, const double* b, Index count) {
  double total = 0;
  for (Index j = 0; j < count; ++j) total += a[j] * b[j];
  return total;
}

class SetSummer {
 public:
  SetSummer(const Sets& sets, const Request& request, double* residuals)
      : sets_(sets), request_(request), p_(sets.x.rows()), residuals_(residuals), v_(p_) {
    if (request.weighting != Weighting::none) gram_.emplace(p_);
  }

  Sums operator()(Index first, Index end, const Vector& copies) {
    Sums sums;
    if (request_.predictor != Predictor::absent) sums.score.setZero(p_);
    sums.border.setZero(p_, 0);
    if (request_.magnitudes) sums.magnitudes.setZero(p_);
    for (Index s = first; s < end; ++s) {
      copies_ = copies.size() > 0 ? copies[s] : 1.0;
      if (copies_ > 0) add_set(sets_.starts[s], sets_.starts[s + 1], sums);
    }
    if (gram_) sums.information = gram_->take();
    return sums;
  }

 private:
  void add_set(Index first, Index end, Sums& sums) {
    rows_.clear();
    for (Index i = first; i < end; ++i) {
      if (sets_.units[i] > 0) rows_.push_back(i);
    }
    if (!informs()) return;
    if (request_.magnitudes) {
      load();
      for (Index k = 0; k < std::ssize(rows_); ++k) {
        for (Index j = 0; j < p_; ++j)
          sums.magnitudes[j] = std::max(sums.magnitudes[j], std::abs(x(k)[j]));
      }
    }
    const auto before = std::ssize(rows_);
    for (Index c = 0; c < request_.separating.cols() && !rows_.empty(); ++c) {
      if (residuals_ && c == 0) {
        for (const Index i : rows_) residuals_[i] = kNaN;
      }
      exclude(request_.separating.col(c).data());
    }
    sums.masked += static_cast<double>(before - std::ssize(rows_));
    if (rows_.empty()) return;
    load();
    if (request_.weighting == Weighting::unit) {
      for (Index k = 1; k < std::ssize(rows_); ++k) gram_->add(1, x(k));
    }
    if (request_.predictor != Predictor::absent) add_fit(sums);
  }

  bool has_case(Index i) const { return sets_.cases[i] > 0; }
  bool has_control(Index i) const { return sets_.cases[i] < sets_.units[i]; }
  bool informs() const {
    return std::ranges::any_of(rows_, [&](Index i) { return has_case(i); }) &&
           std::ranges::any_of(rows_, [&](Index i) { return has_control(i); });
  }

  // In the limit along a direction, a case that it lifts above every control is certain, and so is
  // a control that it leaves below every case. The rest form a smaller set.
  void exclude(const double* direction) {
    const auto move = [&](Index i) { return dot(sets_.x.col(i).data(), direction, p_); };
    double lowest_case = kInfinity, highest_control = -kInfinity;
    for (const Index i : rows_) {
      if (has_case(i)) lowest_case = std::min(lowest_case, move(i));
      if (has_control(i)) highest_control = std::max(highest_control, move(i));
    }
    std::erase_if(rows_, [&](Index i) {
      return move(i) > highest_control + 0.5 || move(i) < lowest_case - 0.5;
    });
    if (!informs()) rows_.clear();
  }

  double* x(Index k) { return x_.data() + k * p_; }

  // The rows less the first of them, in the basis.
  void load() {
    x_.resize(rows_.size() * p_);
    const double* origin = sets_.x.col(rows_[0]).data();
    for (Index k = 0; k < std::ssize(rows_); ++k) {
      const double* row = sets_.x.col(rows_[k]).data();
      for (Index j = 0; j < p_; ++j) x(k)[j] = row[j] - origin[j];
      if (request_.predictor == Predictor::compensated) continue;
      const auto& replacements = request_.basis.replacements;
      for (auto it = replacements.rbegin(); it != replacements.rend(); ++it) {
        // The terms cancel, so their rounding errors are carried along.
        Sum total;
        for (Index j = 0; j <= it->column; ++j) {
          const volatile double term = it->combination[j] * x(k)[j];
          (total += term) += std::fma(it->combination[j], x(k)[j], -term);
        }
        x(k)[it->column] = total.value();
      }
    }
  }

  // The sum of the rows with these weights.
  void combine(std::span<const double> weights) {
    v_.setZero();
    for (Index k = 0; k < std::ssize(weights); ++k) {
      for (Index j = 0; j < p_; ++j) v_[j] += weights[k] * x(k)[j];
    }
  }

  void add_fit(Sums& sums) {
    const Index n = std::ssize(rows_);
    for (auto* each : {&set_.units, &set_.cases, &set_.eta}) each->resize(n);
    for (Index k = 0; k < n; ++k) {
      set_.units[k] = sets_.units[rows_[k]];
      set_.cases[k] = sets_.cases[rows_[k]];
      // A regression on the response is a first step from equal odds.
      set_.eta[k] = request_.predictor == Predictor::response
                        ? 0
                        : sets_.offset[rows_[k]] + dot(x(k), request_.coef.data(), p_);
    }
    set_.solve();
    combine(set_.shares);
    for (Index k = 0; k < n; ++k) {
      for (Index j = 0; j < p_; ++j) x(k)[j] -= v_[j];
    }
    const bool curved =
        gram_ && request_.weighting != Weighting::unit && request_.weighting != Weighting::hc0;
    set_.moments(curved ? &add_term_ : nullptr);
    for (Index k = 0; curved && k < n; ++k) gram_->add(copies_ * set_.diagonal[k], x(k));
    combine(set_.residuals);
    sums.score += copies_ * v_;
    if (request_.weighting == Weighting::hc0) gram_->add(copies_, v_.data());

    sums.fit.deviance += copies_ * set_.deviance;
    sums.fit.size += copies_ * set_.size;
    for (Index k = 0; k < n; ++k) {
      const double residual = set_.residuals[k], units = set_.units[k], cases = set_.cases[k];
      const double variance = (cases - residual) * (units - cases + residual) / units;
      sums.fit.expected += copies_ * std::max(variance, 0.0);
      if (curved && variance > 0) sums.pearson += copies_ * residual * residual / variance;
      if (residuals_) residuals_[rows_[k]] = residual;
    }
  }

  const Sets& sets_;
  const Request& request_;
  Index p_;
  double* residuals_;
  double copies_ = 1;
  Vector v_;
  std::vector<Index> rows_;
  std::vector<double> x_;
  Conditional set_;
  std::optional<Gram> gram_;
  const Conditional::Term add_term_ = [this](double weight, std::span<const double> v) {
    combine(v);
    gram_->add(copies_ * weight, v_.data());
  };
};

}  // namespace

MatchedSource::MatchedSource(std::shared_ptr<const Sets> data, Scalars plain, Vector copies)
    : Source(data->shape, std::vector<double>(data->shape.columns)),
      sets(std::move(data)),
      plain_(plain),
      copies_(std::move(copies)) {}

Sums MatchedSource::run(const Request& request, double* residuals) const {
  const std::vector<Index>& starts = sets->starts;
  const Index p = shape.columns, rows = starts.back();
  const Index pieces = std::clamp<Index>(rows / std::max<Index>(2000, 20 * p), 1, 256);
  const auto first_set = [&](Index piece) {
    return std::ranges::lower_bound(starts, piece * rows / pieces) - starts.begin();
  };
  const int workers = workers_for(pieces);
  PerThread<SetSummer> summers(workers);
  return ordered_sum(pieces, workers, [&](Index piece, int worker) {
    SetSummer& summer = summers(worker, *sets, request, residuals);
    return summer(first_set(piece), first_set(piece + 1), copies_);
  });
}

Sums MatchedSource::evaluate(const Request& request) const {
  Sums sums = request.reads_design() ? run(request, nullptr) : Sums{};
  if (!std::isnan(request.null_eta)) {
    Request null{{.predictor = Predictor::basis}};
    null.coef.setZero(shape.columns);
    sums.null = run(null, nullptr).fit;
  }
  // Only differences between predictors matter, and any is allowed.
  sums.fit.eta = sums.null.eta = {0, 0};
  sums.fit.observed = sums.fit.expected;
  sums.response = plain_.response;
  sums.response.fingerprint += sets->fingerprint;
  sums.fingerprint = plain_.fingerprint;
  return sums;
}

Vector MatchedSource::residuals(const Request& request) const {
  Vector values = Vector::Zero(sets->starts.back());
  run(request, values.data());
  return values;
}

}  // namespace likely::glm
