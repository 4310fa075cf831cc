#include "base/counts.hpp"
#include "glm/families/univariate.hpp"

namespace likely::glm {
namespace {

struct Binomial final : Univariate<Binomial, MeanRange::unit> {
  explicit Binomial(const Spec& given)
      : Univariate(given, {.support{0, 1},
                           .means{0, 1},
                           .canonical = Link::logit,
                           .fits_zeros = true,
                           .fits_ones = true}) {}

  LIKELY_INLINE Row row(Pack y, const Means& m, Index i) const {
    const Pack up = load(m.slope + i), down = load(m.hazard + i), rest = 1.0 - y;
    const Pack log_mean = load(m.log_mean + i), log_complement = load(m.log_complement + i);
    const Pack mean = load(m.mean + i), complement = load(m.complement + i);
    Pack half = y > 0.0 ? -log_mean : -log_complement;
    if (any(y * rest > 0.0)) {
      const Pack residual = unit_residual(y, m, i);
      half = half_deviance(y, mean, -residual, log_mean) +
             half_deviance(rest, complement, residual, log_complement);
    }
    return {half, y * up - rest * down, up * down, up - down,
            squared_over(unit_residual(y, m, i), mean * complement)};
  }

  // As in R, a weight without trials counts trials.
  Pack constant(const Responses& rows, Index i) const {
    const Pack y = load(rows.y + i);
    if (!any(y * (1.0 - y) > 0.0)) return Pack{};
    const Pack size = load((rows.has_trials ? rows.trials : rows.prior) + i);
    // Undoes the rounding of a count that was divided by its trials.
    const Pack whole = size * y + 0x1p52 - 0x1p52;
    const Pack count = abs(size * y - whole) < 1e-15 * whole ? whole : size * y;
    const Pack failures = max(size - count, Pack{});
    return load(rows.w + i) / size *
           (factorial_rest(size) - factorial_rest(count) - factorial_rest(failures));
  }

  bool is_coarse(const Summary& summary) const override { return summary.fractions == 0; }

  double null_deviance(const Summary& summary, bool intercept, bool offset) const override {
    if (!intercept || offset || summary.fractions > 0) {
      return Family::null_deviance(summary, intercept, offset);
    }
    return entropy_deviance(std::array{summary.response, summary.weight - summary.response}, false);
  }
};

const Registered registered("binomial", std::type_identity<Binomial>{});

}  // namespace
}  // namespace likely::glm
