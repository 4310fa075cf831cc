// Counts whose zeros have a predictor of their own. Predictor 0 is the log of the count's mean.
// Predictor 1 is the log odds of an extra zero (Lambert 1992), or in a hurdle model of a count
// above zero (Mullahy 1986). Any theta is parameter 2.
#include <stdexcept>

#include "glm/families/counts.hpp"

namespace likely::glm {
namespace {

// A predictor that stands for an infinite one, and the range in which the count's is evaluated.
constexpr double kFar = 1e300, kLeastLogMean = -100, kLargestLogMean = 300;
// Here a truncated negative binomial is the logarithmic series to eight digits.
constexpr double kLeastLogTheta = -8 * std::numbers::ln10;

struct Logistic {
  Pack yes, no;
  Pack rest;  // -log(yes) is this plus max(-z, 0), and -log(no) is this plus max(z, 0)
};

LIKELY_INLINE Logistic logistic(Pack z) {
  const Pack odds = decay(-abs(z)), body = 1.0 / (1.0 + odds), tail = odds * body;
  return {z < 0.0 ? tail : body, z < 0.0 ? body : tail, log1p_of_fraction(odds)};
}

// Minus a log-probability, with the scores and the observed information of the mean and of theta.
struct Local {
  Pack loss, mean, theta;
  Pack mean_mean, theta_mean, theta_theta;
  Pack expected;  // of the mean
};

template <class Count, bool kHurdle>
class TwoPartTerms final : public Terms {
  static constexpr bool kTheta = std::is_same_v<Count, NegativeBinomial>;

 public:
  TwoPartTerms(const Count& count, Responses& tile) : Terms(tile, 2 + kTheta), count_(count) {}

  // An extra zero may vanish from any row, even one whose count is zero: see Traits::mixture.
  Index exclude(std::span<const Column> moves) override {
    masked_ = true;
    Index excluded = 0;
    for (Index i = 0; i < rows.padded; ++i) {
      const double y = rows.y[i], side = kHurdle && y > 0 ? 1 : -1;
      bool falls = false, settled = false, certain = false;
      for (Index run = 0; run < std::ssize(moves); run += 2) {
        falls = falls || (moves[run][i] < -0.5 && y <= kHurdle);
        settled = settled || side * moves[run + 1][i] > 0.5;
        certain = certain || (!kHurdle && y == 0 && moves[run + 1][i] > 0.5);
      }
      if (rows.w[i] != 0) excluded += (falls && y == kHurdle) + settled + certain;
      if (!kHurdle && (falls || certain)) rows.w[i] = 0;
      limits_[0][i] = kHurdle && falls ? kLeastLogMean : 0;
      limits_[1][i] = settled ? side * kFar : 0;
    }
    return excluded;
  }

  const Column* means(Column* eta) override {
    read(eta, false);
    each_pack(rows.padded, [&](Index i) { store(eta[0] + i, moments(i)[0]); });
    return eta;
  }

  void evaluate(const Column* eta, bool extras) override {
    read(eta, true);
    extras ? fill<kTheta>() : fill<false>();
  }

  // Theta's expected information has no closed form, so the observed one stands for it. A hurdle's
  // count has its information given which rows are positive.
  const double* information(Curvature kind, Index a, Index b, double* out) override {
    if (kHurdle && (a == 1) != (b == 1)) return nullptr;
    if (kind == Curvature::observed || b == 2) return information_[a * (a + 1) / 2 + b];
    if (a == 2 || (kind == Curvature::unit && a != b)) return nullptr;
    if (kHurdle && kind == Curvature::expected) return a == 0 ? expected : information_[2];
    each_pack(rows.padded, [&](Index i) {
      const Pack w = load(rows.w + i);
      if (kind == Curvature::expected) return store(out + i, w * inflated_expected(a + b, i));
      Mask counts = (w > 0.0) & (limit(a, i) == 0.0);
      if (kHurdle && a == 0) counts &= load(rows.y + i) > 0.0;
      store(out + i, counts ? splat(1.0) : Pack{});
    });
    return out;
  }

  void residual(Index, double* out) const override {
    each_pack(rows.padded, [&](Index i) { store(out + i, load(rows.y + i) - moments(i)[0]); });
  }

  void pearson(Index, double* out) const override {
    each_pack(rows.padded, [&](Index i) {
      const auto [mean, variance] = moments(i);
      store(out + i, load(rows.w + i) * squared_over(load(rows.y + i) - mean, variance));
    });
  }

  // Against the best predictors for the row by itself, at the same theta.
  const double* residual_deviance(double* out) const override {
    std::fill_n(out, rows.padded, 0.0);
    if (kHurdle) least_truncated_loss(out);
    each_pack(rows.padded, [&](Index i) {
      const Pack best = load(rows.w + i) * load(out + i) - count_.constant(rows, i);
      store(out + i, load(deviance + i) - 2.0 * best);
    });
    return out;
  }

 private:
  LIKELY_INLINE Pack limit(Index a, Index i) const {
    return masked_ ? load(limits_[a] + i) : Pack{};
  }

  void read(const Column* eta, bool has_response) {
    Column held;
    each_pack(rows.padded, [&](Index i) {
      for (const Index a : {0, 1}) {
        store(eta_[a] + i, limit(a, i) == 0.0 ? load(eta[a] + i) : limit(a, i));
      }
      Pack own = load(eta_[0] + i);
      if (kHurdle) own = max(splat(kLeastLogMean), own);
      if (has_response) own = load(rows.y + i) == 0.0 ? min(splat(kLargestLogMean), own) : own;
      store(held + i, own);
    });
    fill_means(Link::log, MeanRange::positive, held, rows.padded, means_);
  }

  // The loss leaves out the count's constant, which is 0 at y = 0.
  template <bool kExtras>
  LIKELY_INLINE Local plain(Pack y, const Means& m, Index i) const {
    const auto row = count_.row(y, m, i);
    const Pack curvature = row.expected + row.score * (row.variance_slope - 1.0);
    Local own{row.half_deviance, row.score, {}, curvature, {}, {}, row.expected};
    if constexpr (kExtras) {
      const auto [extra] = count_.extra_rows(y, m, i, row);
      own.theta = extra.score;
      own.theta_mean = extra.observed[0];
      own.theta_theta = extra.observed[1];
    }
    return own;
  }

  // Given that y > 0. At a tiny mean nearly all the mass is at 1, and the derivatives would cancel.
  template <bool kExtras>
  LIKELY_INLINE Local truncated(Pack y, const Means& m, Index i) const {
    const Local own = plain<kExtras>(y, m, i), zero = plain<kExtras>(Pack{}, m, i);
    const Pack none = decay(-zero.loss), some = -expm1(-zero.loss, none), odds = none / some;
    const Pack by_mean = odds * zero.mean, by_theta = odds * zero.theta;
    const Pack mean_total = by_mean + zero.mean;
    const Mask tiny = load(m.mean + i) * (1 + inverse_theta()) < 1e-13, exact = tiny & (y == 1.0);
    return {own.loss + log(some),
            tiny ? y - 1.0 : own.mean + by_mean,
            exact ? Pack{} : own.theta + by_theta,
            tiny ? Pack{} : own.mean_mean + odds * zero.mean_mean - by_mean * mean_total,
            tiny ? Pack{} : own.theta_mean + odds * zero.theta_mean - by_theta * mean_total,
            exact ? Pack{}
                  : own.theta_theta + odds * zero.theta_theta - by_theta * (by_theta + zero.theta),
            tiny ? Pack{} : (1.0 + odds) * (own.expected - by_mean * zero.mean)};
  }

  // Each stage has a loop of its own, because short chains of arithmetic overlap better.
  template <bool kExtras>
  void fill() {
    each_pack(rows.padded, [&](Index i) {
      const Pack y = load(rows.y + i);
      locals_[i / kLanes] = kHurdle ? truncated<kExtras>(max(y, splat(1.0)), means_, i)
                                    : plain<kExtras>(y, means_, i);
    });
    each_pack(rows.padded, [&](Index i) { odds_[i / kLanes] = logistic(load(eta_[1] + i)); });
    each_pack(rows.padded, [&](Index i) {
      const Local& c = locals_[i / kLanes];
      const Logistic& p = odds_[i / kLanes];
      const Pack y = load(rows.y + i), w = load(rows.w + i), z = load(eta_[1] + i);
      const Mask zero = y == 0.0;
      // The probabilities that the response comes from the count, and that it does not.
      Pack counted = zero ? Pack{} : splat(1.0), other = 1.0 - counted, loss, score;
      if constexpr (kHurdle) {
        const Pack beyond = (y - 1.0) * max(kLeastLogMean - load(eta_[0] + i), Pack{});
        loss = p.rest + (zero ? max(z, Pack{}) : max(-z, Pack{}) + c.loss + beyond);
        score = zero ? -p.yes : p.no;
      } else {
        const Pack log_odds = zero ? z + c.loss : splat(-kFar);
        const Logistic given = logistic(log_odds);
        counted = given.no;
        other = given.yes;
        loss = p.rest - given.rest + (log_odds > 0.0 ? max(-z, Pack{}) : max(z, Pack{}) + c.loss);
        score = z > 0.0 ? p.no - counted : other - p.yes;
      }
      const Pack weight = w * counted, doubt = weight * other, by_mean = doubt * c.mean;
      store(deviance + i, 2.0 * (w * loss - count_.constant(rows, i)));
      store(scores[0] + i, weight * c.mean);
      store(scores[1] + i, w * score);
      store(expected + i, weight * c.expected);
      store(observed + i, weight * c.mean_mean - by_mean * c.mean);
      store(information_[0] + i, load(observed + i));
      store(information_[1] + i, by_mean);
      store(information_[2] + i, w * p.yes * p.no - doubt);
      if constexpr (kExtras) {
        store(scores[2] + i, weight * c.theta);
        store(information_[3] + i, weight * c.theta_mean - by_mean * c.theta);
        store(information_[4] + i, doubt * c.theta);
        store(information_[5] + i, weight * c.theta_theta - doubt * c.theta * c.theta);
      }
    });
  }

  // `order` counts the derivatives that are in the extra zero's predictor.
  LIKELY_INLINE Pack inflated_expected(Index order, Index i) const {
    const Local zero = plain<false>(Pack{}, means_, i);
    const Logistic& p = odds_[i / kLanes];
    const Pack none = decay(-zero.loss), extra = logistic(load(eta_[1] + i) + zero.loss).yes;
    if (order == 2) return -p.yes * extra * p.no * expm1(-zero.loss, none);
    const Pack cross = p.no * none * zero.mean * extra;
    return order == 1 ? cross : p.no * zero.expected - cross * zero.mean;
  }

  LIKELY_INLINE std::array<Pack, 2> moments(Index i) const {
    const Logistic p = logistic(load(eta_[1] + i));
    const Pack own = load(means_.mean + i), spread = 1.0 + own * inverse_theta();
    if constexpr (!kHurdle) return {p.no * own, p.no * own * (spread + p.yes * own)};
    const Pack loss = plain<false>(Pack{}, means_, i).loss, none = decay(-loss);
    const Pack some = -expm1(-loss, none), mean = p.yes * own / some;
    return {mean, mean * (spread + own * (p.no - none) / some)};
  }

  void least_truncated_loss(double* out) const {
    Column eta;
    Means at;
    each_pack(rows.padded, [&](Index i) {
      const Pack y = load(rows.y + i);
      store(eta + i, y > 1.0 ? log(max(y, splat(1.0))) : splat(kLeastLogMean));
    });
    for (int round = 0, moving = 1; moving && round < 60; ++round) {
      fill_means(Link::log, MeanRange::positive, eta, rows.padded, at);
      moving = 0;
      each_pack(rows.padded, [&](Index i) {
        const Pack y = load(rows.y + i);
        const Local own = truncated<false>(max(y, splat(1.0)), at, i);
        const Pack step = y > 1.0 ? own.mean / own.expected : Pack{};
        store(out + i, y > 0.0 ? own.loss : Pack{});
        store(eta + i, load(eta + i) + max(min(step, splat(2.0)), splat(-2.0)));
        moving |= any(abs(step) > 1e-8);
      });
    }
  }

  double inverse_theta() const {
    if constexpr (kTheta) return 1 / count_.theta;
    return 0;
  }

  const Count& count_;
  Means means_;
  Column eta_[2], limits_[2], information_[6];
  Local locals_[kTileRows / kLanes];
  Logistic odds_[kTileRows / kLanes];
  bool masked_ = false;
};

template <class Count, bool kHurdle>
struct TwoPart final : Family {
  explicit TwoPart(const Spec& given)
      : Family(given,
               {.saturated = false, .reports_observed = true, .whole = true, .mixture = !kHurdle}) {
    if (given.parts.size() != 2) throw std::invalid_argument("this family needs two parts");
  }

  std::unique_ptr<Terms> terms(Responses& rows) const override {
    return std::make_unique<TwoPartTerms<Count, kHurdle>>(count, rows);
  }

  std::vector<Extra> extras(const Summary& summary) const override {
    std::vector<Extra> own = count.extras(summary);
    if (kHurdle && !own.empty()) {
      own[0].bounds.low = kLeastLogTheta;
      own[0].usual.low = kLeastLogTheta / 2;
    }
    return own;
  }
  std::vector<double> parameters(std::span<const double> logs) const override {
    return count.parameters(logs);
  }

  bool is_coarse(const Summary&) const override { return true; }
  std::vector<double> intercepts(const Summary& summary) const override {
    const double mean = count.starting_mean(summary), shift = summary.offset / summary.weight;
    if (kHurdle) return {std::log(mean + 0.5) - shift, std::min(std::log(mean), 0.0)};
    return {std::log(1.4 * mean) - shift, -1};
  }
  bool can_separate() const override { return true; }

  const Count count{{.link = Link::log, .parameters = spec.parameters}};
};

template <class Count, bool kHurdle>
constexpr std::type_identity<TwoPart<Count, kHurdle>> kKind;

const Registered registered[] = {{"zero_poisson", kKind<Poisson, false>},
                                 {"zero_negative_binomial", kKind<NegativeBinomial, false>},
                                 {"hurdle_poisson", kKind<Poisson, true>},
                                 {"hurdle_negative_binomial", kKind<NegativeBinomial, true>}};

}  // namespace
}  // namespace likely::glm
