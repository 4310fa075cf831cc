#include "glm/families/univariate.hpp"

namespace likely::glm {
namespace {

struct Gamma final : Univariate<Gamma, MeanRange::positive> {
  explicit Gamma(const Spec& given)
      : Univariate(given, {.support{DBL_TRUE_MIN, kLargestValue},
                           .canonical = Link::inverse,
                           .deviance_diverges_at_boundary = true}) {}

  LIKELY_INLINE Row row(Pack y, const Means& m, Index i) const {
    const Pack mean = load(m.mean + i), slope = load(m.slope + i), inverse = 1.0 / mean;
    const Pack relative = (y - mean) * inverse;
    return {-log1pmx(relative, y * inverse), relative * slope, slope * slope, 2.0 * slope,
            relative * relative};
  }

  Pack constant(const Responses& rows, Index i) const {
    return -load(rows.w + i) * log(load(rows.y + i));
  }
};

const Registered registered("gamma", std::type_identity<Gamma>{});

}  // namespace
}  // namespace likely::glm
