// The multinomial logit. Unless it is symmetric, the first class is the reference and has no
// predictor. Arrays here run over all classes.
#include <stdexcept>

#include "base/elementary.hpp"
#include "glm/families/family.hpp"

namespace likely::glm {
namespace {

class Classes final : public Terms {
 public:
  Classes(const Family& family, Responses& tile)
      : Terms(tile, family.predictors()),
        count_(family.outcomes()),
        first_(count_ - family.predictors()),
        etas_(count_),
        probabilities_(count_) {}

  // A class that a direction moves behind the row's own gets a predictor of minus infinity.
  Index exclude(std::span<const Column> moves) override {
    shifts_.resize(count_);
    Index excluded = 0;
    for (Index i = 0; i < rows.padded; ++i) {
      for (Index c = 0; c < count_; ++c) {
        bool behind = false;
        for (Index run = 0; run < std::ssize(moves); run += count_ - first_) {
          const auto move = [&](Index k) { return k < first_ ? 0 : moves[run + k - first_][i]; };
          behind = behind || move(static_cast<Index>(rows.y[i])) - move(c) > 0.5;
        }
        excluded += behind = behind && rows.w[i] != 0;
        shifts_[c][i] = behind ? -kInfinity : 0;
      }
    }
    return excluded;
  }

  const Column* means(Column* eta) override {
    find_probabilities(eta);
    return probabilities_.data();
  }

  void evaluate(const Column* eta, bool) override {
    find_probabilities(eta);
    each_pack(rows.padded, [&](Index i) {
      const Pack w = load(rows.w + i), total = load(total_ + i);
      Pack lag{}, missed{};
      for (Index c = 0; c < count_; ++c) {
        lag = is_own(c, i) ? load(peak_ + i) - load(etas_[c] + i) : lag;
        missed += is_own(c, i) ? Pack{} : probability(c, i);
      }
      for (Index c = first_; c < count_; ++c) {
        store(scores[c - first_] + i, w * (is_own(c, i) ? missed : -probability(c, i)));
      }
      store(deviance + i, 2.0 * w * (lag + log1p(lag == 0.0 ? missed * total : total - 1.0)));
      store(expected + i, w * missed * (1.0 - missed));
      store(observed + i, load(expected + i));
    });
  }

  const double* information(Curvature kind, Index a, Index b, double* out) override {
    // The classes that remain in each row are equally likely.
    if (kind == Curvature::unit && a == 0) find_probabilities(nullptr);
    each_pack(rows.padded, [&](Index i) {
      Pack w = load(rows.w + i);
      if (kind == Curvature::unit) w = w > 0.0 ? splat(1.0) : Pack{};
      const Pack other = probability(b + first_, i);
      store(out + i, w * probability(a + first_, i) * (a == b ? 1.0 - other : -other));
    });
    return out;
  }

  const double* convex_weight(Index a, double* out) const override {
    each_pack(rows.padded, [&](Index i) { store(out + i, load(rows.w + i) * probability(a, i)); });
    return out;
  }

  // With Q the covariance of a row's predictors and m its probabilities, class r gets
  // m[r] (d[r] - m . d) / 2, where d[r] = Q[r, r] - 2 (Q m)[r].
  void adjust(const Covariance& covariance) override {
    const Index k = std::ssize(scores);
    const Column* m = &probabilities_[first_];
    for (Column& column : scores) std::fill_n(column.values, rows.padded, 0.0);
    Column q;
    for (Index a = 0; a < k; ++a) {
      for (Index b = 0; b <= a; ++b) {
        covariance(a, b, q);
        for (Index i = 0; i < rows.padded; ++i) {
          scores[a][i] += q[i] * ((a == b) - 2 * m[b][i]);
          if (a != b) scores[b][i] -= 2 * q[i] * m[a][i];
        }
      }
    }
    for (Index i = 0; i < rows.padded; ++i) {
      double average = 0;
      for (Index a = 0; a < k; ++a) average += m[a][i] * scores[a][i];
      for (Index a = 0; a < k; ++a)
        scores[a][i] = rows.w[i] * m[a][i] * (scores[a][i] - average) / 2;
    }
  }

  void residual(Index c, double* out) const override {
    each_pack(rows.padded, [&](Index i) {
      store(out + i, is_own(c, i) ? 1.0 - probability(c, i) : -probability(c, i));
    });
  }

  void pearson(Index c, double* out) const override {
    residual(c, out);
    each_pack(rows.padded, [&](Index i) {
      const Pack r = load(out + i);
      store(out + i, r == 0.0 ? r : load(rows.w + i) * r / probability(c, i) * r);
    });
  }

 private:
  LIKELY_INLINE Mask is_own(Index c, Index i) const {
    return load(rows.y + i) == static_cast<double>(c);
  }
  LIKELY_INLINE Pack probability(Index c, Index i) const { return load(probabilities_[c] + i); }

  void find_probabilities(const Column* eta) {
    each_pack(rows.padded, [&](Index i) {
      Pack peak = splat(-kInfinity), total{};
      for (Index c = 0; c < count_; ++c) {
        Pack own = eta && c >= first_ ? load(eta[c - first_] + i) : Pack{};
        if (!shifts_.empty()) own += load(shifts_[c] + i);
        store(etas_[c] + i, own);
        peak = max(peak, own);
      }
      for (Index c = 0; c < count_; ++c) {
        const Pack odds = decay(load(etas_[c] + i) - peak);
        store(probabilities_[c] + i, odds);
        total += odds;
      }
      const Pack inverse = 1.0 / total;
      for (Column& column : probabilities_) store(column + i, load(column + i) * inverse);
      store(peak_ + i, peak);
      store(total_ + i, total);
    });
  }

  Index count_, first_;
  std::vector<Column> etas_, probabilities_, shifts_;
  Column peak_, total_;
};

struct Multinomial final : Family {
  explicit Multinomial(const Spec& given)
      : Family(given, {.support{0, static_cast<double>(given.classes - 1)},
                       .canonical = Link::logit,
                       .predictors = given.classes - !given.symmetric}) {
    if (given.classes < 2) throw std::invalid_argument("a multinomial needs two classes");
  }

  std::unique_ptr<Terms> terms(Responses& rows) const override {
    return std::make_unique<Classes>(*this, rows);
  }

  std::vector<double> intercepts(const Summary& summary) const override {
    const double least = summary.weight / summary.rows / 2;
    const auto weight = [&](Index c) { return std::max(summary.class_weights[c], least); };
    std::vector<double> logits;
    for (Index c = !spec.symmetric; c < spec.classes; ++c) {
      logits.push_back(std::log(weight(c) / weight(0)));
    }
    return logits;
  }
  double null_deviance(const Summary& summary, bool intercept, bool) const override {
    return entropy_deviance(summary.class_weights, !intercept);
  }
  bool can_separate() const override { return true; }
};

const Registered registered("multinomial", std::type_identity<Multinomial>{});

}  // namespace
}  // namespace likely::glm
