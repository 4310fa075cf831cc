#include "glm/families/univariate.hpp"

namespace likely::glm {
namespace {

struct Tweedie final : Univariate<Tweedie, MeanRange::positive> {
  explicit Tweedie(const Spec& given)
      : Univariate(given, {.support{given.parameters.at(0) > 2 ? DBL_TRUE_MIN : 0, kLargestValue},
                           .fits_zeros = given.parameters.at(0) < 2}) {}

  LIKELY_INLINE Row row(Pack y, const Means& m, Index i) const {
    const double one = 1 - power, two = 2 - power;
    const Pack mean = load(m.mean + i), slope = load(m.slope + i);
    const Pack size = exp(two * load(m.log_mean + i));
    const Mask zero = y == 0.0;
    const Pack ratio = zero ? splat(1.0) : y / mean, log_ratio = log(ratio);
    const Pack raised = exp(one * log_ratio), relative = zero ? splat(-1.0) : ratio - 1.0;
    const Pack half = ratio * expm1(one * log_ratio, raised) * (1 / one) -
                      expm1(two * log_ratio, ratio * raised) * (1 / two);
    return {size * (zero ? splat(1 / two) : max(Pack{}, half)), size * slope * relative,
            size * slope * slope, power * slope, size * relative * relative};
  }

  const double power = spec.parameters[0];
};

const Registered registered("tweedie", std::type_identity<Tweedie>{});

}  // namespace
}  // namespace likely::glm
