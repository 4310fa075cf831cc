// The base of a family with one linear predictor and a link. The family derives from
// Univariate<itself, the range of its means, its number of extra parameters>, and supplies
//
//   Row row(Pack y, const Means&, Index i) const;    one unit of each of a pack of rows
//   Pack constant(const Responses&, Index i) const;  optional, see Terms::constant
//   std::array<ExtraRow, m> extra_rows(Pack y, const Means&, Index i, const Row&) const;
#pragma once

#include "base/elementary.hpp"
#include "glm/families/family.hpp"

namespace likely::glm {

// m - y - y log(m / y), given m - y. It neither cancels near m = y nor fails when m underflows.
LIKELY_INLINE Pack half_deviance(Pack y, Pack m, Pack difference, Pack log_m) {
  const Mask zero = y == 0.0;
  const Pack safe = zero ? splat(1.0) : y, inverse = 1.0 / safe;
  const Pack ratio = zero ? splat(1.0) : m * inverse;
  const Pack usual = zero ? m : -y * log1pmx(difference * inverse, ratio);
  if (!any(ratio < 1e-290)) [[likely]]
    return usual;
  return ratio < 1e-290 ? y * (log(safe) - log_m - 1.0) : usual;
}

// All that does not depend on the family.
class UnivariateTerms : public Terms {
 public:
  UnivariateTerms(const Family& family, MeanRange range, Index extras, Responses& tile);

  Index exclude(std::span<const Column> moves) override;
  const Column* means(Column* eta) override;
  const double* information(Curvature kind, Index a, Index b, double* scratch) override;
  const double* convex_weight(Index, double* scratch) const override;
  void adjust(const Covariance& covariance) override;
  void residual(Index, double* out) const override;

 protected:
  // The information of extra parameter e with the predictor, or with extra parameter b - 1.
  Column& extra_information(bool is_observed, Index e, Index b) {
    return extras_[2 * (e * std::ssize(scores) + b) + is_observed];
  }

  const Family& family_;
  MeanRange range_;
  Means means_;
  std::vector<Column> extras_;
};

template <class Kind, MeanRange kRange, int kExtras = 0>
class Univariate : public Family {
 public:
  using Family::Family;

  // The information is with the predictor, then with each extra parameter up to this one.
  struct ExtraRow {
    Pack score;
    std::array<Pack, kExtras + 1> expected, observed;
  };
  // Inlining drops whichever members a loop does not read.
  struct Row {
    Pack half_deviance, score, expected;
    Pack variance_slope;  // of the log of the variance, in the linear predictor
    Pack pearson;
  };

  Pack constant(const Responses&, Index) const { return Pack{}; }
  Pack residual_half_deviance(Pack, const Row& row) const { return row.half_deviance; }
  std::unique_ptr<Terms> terms(Responses& rows) const override {
    return std::make_unique<Own>(*this, kRange, kExtras, rows);
  }

 private:
  struct Own final : UnivariateTerms {
    using UnivariateTerms::UnivariateTerms;

    const Kind& kind() const { return static_cast<const Kind&>(family_); }
    LIKELY_INLINE Row row(Index i) const { return kind().row(load(rows.y + i), means_, i); }

    double constant() const override {
      Pack total{};
      each_pack(rows.padded, [&](Index i) { total += kind().constant(rows, i); });
      return sum(total);
    }

    void evaluate(const Column* eta, bool extras) override {
      fill_means(family_.spec.link, kRange, *eta, rows.padded, means_);
      extras ? fill<kExtras>() : fill<0>();
    }

    template <int kFilled>
    void fill() {
      double* const first = scores[0];
      for (Index i = 0, padded = rows.padded; i < padded; i += kLanes) {
        const Row own = row(i);
        const Pack w = load(rows.w + i), score = w * own.score, weight = w * own.expected;
        store(deviance + i, 2.0 * w * own.half_deviance);
        store(first + i, score);
        store(expected + i, weight);
        const Pack excess = score * (own.variance_slope - load(means_.curvature + i));
        store(observed + i, weight + excess);
        if constexpr (kFilled > 0) {
          const auto extras = kind().extra_rows(load(rows.y + i), means_, i, own);
          for (int e = 0; e < kFilled; ++e) {
            store(scores[e + 1] + i, w * extras[e].score);
            for (int b = 0; b <= e + 1; ++b) {
              store(extra_information(false, e, b) + i, w * extras[e].expected[b]);
              store(extra_information(true, e, b) + i, w * extras[e].observed[b]);
            }
          }
        }
      }
    }

    void pearson(Index, double* out) const override {
      each_pack(rows.padded, [&](Index i) { store(out + i, load(rows.w + i) * row(i).pearson); });
    }

    const double* residual_deviance(double* out) const override {
      each_pack(rows.padded, [&](Index i) {
        const Pack half = kind().residual_half_deviance(load(rows.y + i), row(i));
        store(out + i, 2.0 * load(rows.w + i) * half);
      });
      return out;
    }
  };
};

// residual^2 / variance, which is zero if the residual is.
LIKELY_INLINE Pack squared_over(Pack residual, Pack variance) {
  return residual == 0.0 ? residual : residual / variance * residual;
}

// y - mean, which near 1 takes its digits from the complement.
LIKELY_INLINE Pack unit_residual(Pack y, const Means& m, Index i) {
  return y < 0.5 ? y - load(m.mean + i) : load(m.complement + i) - (1.0 - y);
}

}  // namespace likely::glm
