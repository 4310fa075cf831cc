#include "base/counts.hpp"
#include "glm/families/univariate.hpp"

namespace likely::glm {
namespace {

struct Poisson final : Univariate<Poisson, MeanRange::positive> {
  explicit Poisson(const Spec& given)
      : Univariate(given, {.canonical = Link::log, .fits_zeros = true}) {}

  LIKELY_INLINE Row row(Pack y, const Means& m, Index i) const {
    const Pack mean = load(m.mean + i), slope = load(m.slope + i);
    return {half_deviance(y, mean, mean - y, load(m.log_mean + i)), (y - mean) * slope,
            slope * slope * mean, slope, squared_over(y - mean, mean)};
  }

  Pack constant(const Responses& rows, Index i) const {
    return -load(rows.w + i) * factorial_rest(load(rows.y + i));
  }
};

const Registered registered("poisson", std::type_identity<Poisson>{});

}  // namespace
}  // namespace likely::glm
