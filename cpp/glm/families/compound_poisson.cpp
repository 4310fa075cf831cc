// The full likelihood of Tweedie's family for a power between 1 and 2. Its parameters are the power
// and the dispersion, and its extras are the power and the log of the dispersion.
#include "base/elementary.hpp"
#include "base/tweedie.hpp"
#include "glm/families/family.hpp"

namespace likely::glm {
namespace {

// Nearer 1 the density is a comb of spikes, and the likelihood of rounded data has no maximum.
constexpr Interval kPowers{1.01, 1.999}, kUsualPowers{1.02, 1.995}, kTriedPowers{1.003, 1.9999};
constexpr Interval kAllPowers{1, 2};

class CompoundTerms final : public Terms {
 public:
  CompoundTerms(const Family& plain, const TweedieDensity& density, double log_dispersion,
                Responses& tile)
      : Terms(tile, 3),
        link_(plain.spec.link),
        plain_(plain.terms(tile)),
        density_(density),
        log_dispersion_(log_dispersion) {}

  Index exclude(std::span<const Column> moves) override { return plain_->exclude(moves); }
  const Column* means(Column* eta) override { return plain_->means(eta); }

  void evaluate(const Column* eta, bool) override {
    plain_->evaluate(eta, false);
    fill_means(link_, MeanRange::positive, *eta, rows.padded, means_);
    const double inverse = std::exp(-log_dispersion_);
    each_pack(rows.padded, [&](Index i) {
      const Pack prior = load(rows.prior + i), units = load(rows.w + i) / prior;
      const Pack mean = load(means_.mean + i), score = inverse * load(plain_->scores[0] + i);
      const Mask valid = (mean >= 0.0) & (mean < kInfinity) & (splat(log_dispersion_) < 700.0);
      const TweedieTerms own =
          density_(load(rows.y + i), valid ? max(mean, splat(1e-300)) : splat(1.0),
                   (valid ? splat(log_dispersion_) : Pack{}) - log(prior));
      store(deviance + i, valid ? -2.0 * units * own.value : splat(kNaN));
      store(expected + i, inverse * load(plain_->expected + i));
      store(observed + i, inverse * load(plain_->observed + i));
      store(scores[0] + i, score);
      store(scores[1] + i, units * own.by_power);
      store(scores[2] + i, units * own.by_dispersion);
      store(by_extras_[0] + i, score * load(means_.log_mean + i));
      store(by_extras_[1] + i, -units * own.by_power_twice);
      store(by_extras_[2] + i, score);
      store(by_extras_[3] + i, -units * own.by_both);
      store(by_extras_[4] + i, -units * own.by_dispersion_twice);
    });
  }

  // The products of the extras' scores stand for their expected information.
  const double* information(Curvature kind, Index a, Index b, double* out) override {
    if (a == 0 && kind == Curvature::unit) return plain_->information(kind, 0, 0, out);
    if (a == 0) return kind == Curvature::observed ? observed : expected;
    if (kind == Curvature::observed) return by_extras_[2 * (a - 1) + b];
    if (b == 0) return nullptr;
    each_pack(rows.padded, [&](Index i) {
      store(out + i, load(scores[a] + i) * load(scores[b] + i) / load(rows.frequency + i));
    });
    return out;
  }

  void residual(Index, double* out) const override { plain_->residual(0, out); }
  void pearson(Index, double* out) const override { plain_->pearson(0, out); }

 private:
  Link link_;
  std::unique_ptr<Terms> plain_;
  const TweedieDensity& density_;
  double log_dispersion_;
  Means means_;
  Column by_extras_[5];
};

struct CompoundPoisson final : Family {
  explicit CompoundPoisson(const Spec& given)
      : Family(given, {.fits_zeros = true, .saturated = false, .reports_observed = true}) {}

  // A step to a power that is not tried gets a deviance of NaN, and is cut.
  std::unique_ptr<Terms> terms(Responses& rows) const override {
    const bool valid = kAllPowers.holds(power) && std::abs(log_dispersion) < 600;
    return std::make_unique<CompoundTerms>(*plain, density, valid ? log_dispersion : kNaN, rows);
  }

  std::vector<Extra> extras(const Summary&) const override {
    return {{power, kPowers, kUsualPowers}, {log_dispersion, {}, {}}};
  }
  std::vector<double> parameters(std::span<const double> extras) const override {
    return {kTriedPowers.holds(extras[0]) ? extras[0] : kNaN, std::exp(extras[1])};
  }
  bool is_coarse(const Summary&) const override { return true; }
  // The fit that follows with the power given has the null deviance, and this one needs none.
  double null_deviance(const Summary&, bool, bool) const override { return kInfinity; }

  const double power = spec.parameters.at(0), log_dispersion = std::log(spec.parameters.at(1));
  const TweedieDensity density{kAllPowers.holds(power) ? power : 1.5};
  const FamilyPointer plain = make_family({"tweedie", spec.link, {density.power()}});
};

const Registered registered("compound_poisson", std::type_identity<CompoundPoisson>{});

}  // namespace
}  // namespace likely::glm
