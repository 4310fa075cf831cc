#include "glm/families/univariate.hpp"

namespace likely::glm {
namespace {

struct Gaussian final : Univariate<Gaussian, MeanRange::real> {
  explicit Gaussian(const Spec& given)
      : Univariate(
            given,
            {.support{-kLargestValue, kLargestValue}, .means{}, .canonical = Link::identity}) {}

  LIKELY_INLINE Row row(Pack y, const Means& m, Index i) const {
    const Pack residual = y - load(m.mean + i), slope = load(m.slope + i);
    const Pack square = residual * residual;
    return {0.5 * square, residual * slope, slope * slope, Pack{}, square};
  }

  // As in R, a weight divides the variance.
  Pack constant(const Responses& rows, Index i) const {
    const Pack prior = load(rows.prior + i);
    return rows.has_weights ? 0.5 * load(rows.w + i) / prior * log(prior) : Pack{};
  }
};

const Registered registered("gaussian", std::type_identity<Gaussian>{});

}  // namespace
}  // namespace likely::glm
