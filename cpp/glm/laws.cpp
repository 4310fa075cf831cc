// The laws of the response: half the deviance, the score and the information of one row.
#include "base/elementary.hpp"
#include "glm/family.hpp"

namespace likely::glm {
namespace {

struct Row {
  Pack half_deviance, score, expected;
  Pack variance_slope;  // of the log of the variance, in the linear predictor
};

// m - y - y log(m / y), given m - y. It neither cancels near m = y nor fails when m underflows.
LIKELY_INLINE Pack gap(Pack y, Pack m, Pack difference, Pack log_m) {
  const Mask zero = y == 0.0;
  const Pack safe = zero ? splat(1.0) : y, inverse = 1.0 / safe;
  const Pack ratio = zero ? splat(1.0) : m * inverse;
  const Pack usual = zero ? m : -y * log1pmx(difference * inverse, ratio);
  if (!any(ratio < 1e-290)) [[likely]]
    return usual;
  return ratio < 1e-290 ? y * (log(safe) - log_m - 1.0) : usual;
}

struct Gaussian {
  LIKELY_INLINE Row operator()(Pack y, const Means& m, Index i) const {
    const Pack residual = y - load(m.mean + i), slope = load(m.slope + i);
    return {0.5 * residual * residual, residual * slope, slope * slope, Pack{}};
  }
};

struct Binomial {
  LIKELY_INLINE Row operator()(Pack y, const Means& m, Index i) const {
    const Pack up = load(m.slope + i), down = load(m.hazard + i), rest = 1.0 - y;
    const Pack log_mean = load(m.log_mean + i), log_complement = load(m.log_complement + i);
    Pack half = y > 0.0 ? -log_mean : -log_complement;
    if (any(y * rest > 0.0)) {
      const Pack mean = load(m.mean + i), complement = load(m.complement + i);
      const Pack difference = y < 0.5 ? mean - y : rest - complement;
      half =
          gap(y, mean, difference, log_mean) + gap(rest, complement, -difference, log_complement);
    }
    return {half, y * up - rest * down, up * down, up - down};
  }
};

struct Poisson {
  LIKELY_INLINE Row operator()(Pack y, const Means& m, Index i) const {
    const Pack mean = load(m.mean + i), slope = load(m.slope + i);
    return {gap(y, mean, mean - y, load(m.log_mean + i)), (y - mean) * slope, slope * slope * mean,
            slope};
  }
};

struct Gamma {
  LIKELY_INLINE Row operator()(Pack y, const Means& m, Index i) const {
    const Pack mean = load(m.mean + i), slope = load(m.slope + i), inverse = 1.0 / mean;
    const Pack relative = (y - mean) * inverse;
    return {-log1pmx(relative, y * inverse), relative * slope, slope * slope, 2.0 * slope};
  }
};

struct InverseGaussian {
  LIKELY_INLINE Row operator()(Pack y, const Means& m, Index i) const {
    const Pack mean = load(m.mean + i), slope = load(m.slope + i), inverse = 1.0 / mean;
    const Pack relative = (y - mean) * inverse;
    return {0.5 * relative * relative / y, relative * slope * inverse, slope * slope * inverse,
            3.0 * slope};
  }
};

struct Tweedie {
  double power;

  LIKELY_INLINE Row operator()(Pack y, const Means& m, Index i) const {
    const double one = 1 - power, two = 2 - power;
    const Pack mean = load(m.mean + i), slope = load(m.slope + i);
    const Pack size = exp(two * load(m.log_mean + i));
    const Mask zero = y == 0.0;
    const Pack ratio = zero ? splat(1.0) : y / mean, log_ratio = log(ratio);
    const Pack raised = exp(one * log_ratio);
    const Pack half = ratio * expm1(one * log_ratio, raised) * (1 / one) -
                      expm1(two * log_ratio, ratio * raised) * (1 / two);
    return {size * (zero ? splat(1 / two) : max(Pack{}, half)),
            size * slope * (zero ? splat(-1.0) : ratio - 1.0), size * slope * slope, power * slope};
  }
};

struct NegativeBinomial {
  double theta;

  LIKELY_INLINE Row operator()(Pack y, const Means& m, Index i) const {
    const Pack mean = load(m.mean + i), slope = load(m.slope + i), inverse = 1.0 / (theta + mean);
    const Pack relative = (y - mean) * inverse, ratio = (theta + y) * inverse;
    const Pack log_target = load(m.log_mean + i) + (any(mean < 1e-200) ? log(ratio) : Pack{});
    const Pack half =
        gap(y, mean * ratio, -theta * relative, log_target) - theta * log1pmx(relative, ratio);
    return {half, theta * relative * slope, slope * slope * theta * (mean * inverse),
            slope * (1.0 + mean * inverse)};
  }
};

template <class Law>
void fill(Law law, const double* y, const double* w, const Means& means, Index count, Terms& out) {
  for (Index i = 0; i < count; i += kLanes) {
    const Row row = law(load(y + i), means, i);
    const Pack weight = load(w + i), score = weight * row.score, expected = weight * row.expected;
    store(out.deviance + i, 2.0 * weight * row.half_deviance);
    store(out.score + i, score);
    store(out.expected + i, expected);
    store(out.observed + i, expected - score * (load(means.curvature + i) - row.variance_slope));
  }
}

}  // namespace

void fill_terms(const Family& family, const double* y, const double* w, const Means& means,
                Index count, Terms& out) {
  const auto with = [&](auto law) { fill(law, y, w, means, count, out); };
  switch (family.law) {
    case Law::gaussian:
      return with(Gaussian{});
    case Law::binomial:
      return with(Binomial{});
    case Law::poisson:
      return with(Poisson{});
    case Law::gamma:
      return with(Gamma{});
    case Law::inverse_gaussian:
      return with(InverseGaussian{});
    case Law::tweedie:
      return with(Tweedie{family.shape});
    case Law::negative_binomial:
      return with(NegativeBinomial{family.shape});
    case Law::multinomial:  // has several predictors, and its own terms in multinomial.cpp
      return;
  }
}

}  // namespace likely::glm
