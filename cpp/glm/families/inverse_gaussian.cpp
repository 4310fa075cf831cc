#include "glm/families/univariate.hpp"

namespace likely::glm {
namespace {

struct InverseGaussian final : Univariate<InverseGaussian, MeanRange::positive> {
  explicit InverseGaussian(const Spec& given)
      : Univariate(given,
                   {.support{DBL_TRUE_MIN, kLargestValue}, .canonical = Link::inverse_squared}) {}

  LIKELY_INLINE Row row(Pack y, const Means& m, Index i) const {
    const Pack mean = load(m.mean + i), slope = load(m.slope + i), inverse = 1.0 / mean;
    const Pack relative = y * inverse == 0.0 ? splat(-1.0) : (y - mean) * inverse;
    return {0.5 * relative * relative / y, relative * slope * inverse, slope * slope * inverse,
            3.0 * slope, relative * relative * inverse};
  }

  Pack constant(const Responses& rows, Index i) const {
    return -1.5 * load(rows.w + i) * log(load(rows.y + i));
  }
};

const Registered registered("inverse_gaussian", std::type_identity<InverseGaussian>{});

}  // namespace
}  // namespace likely::glm
