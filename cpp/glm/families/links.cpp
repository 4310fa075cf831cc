// Each inverse link gives all that any family might read, and inlining drops the rest.
#include "glm/families/links.hpp"

#include <algorithm>

#include "base/elementary.hpp"

namespace likely::glm {
namespace {

struct Values {
  Pack mean, log_mean, slope, log_slope, curvature, complement, log_complement, hazard;
};

LIKELY_INLINE Values power(Pack mean, Pack slope, Pack log_slope, Pack curvature) {
  const Pack complement = 1.0 - mean;
  return {mean,      log(mean),  slope,        log_slope,
          curvature, complement, log1p(-mean), slope / complement};
}

// One side of a distribution that is symmetric about zero.
struct Side {
  Pack mass, log_mass, hazard;
};

LIKELY_INLINE Values symmetric(Pack eta, Side tail, Side body, Pack curvature) {
  const Mask low = eta < 0.0;
  return {low ? tail.mass : body.mass,
          low ? tail.log_mass : body.log_mass,
          tail.hazard * tail.mass,
          low ? tail.hazard : body.hazard,
          curvature,
          low ? body.mass : tail.mass,
          low ? body.log_mass : tail.log_mass,
          low ? body.hazard : tail.hazard};
}

LIKELY_INLINE Values symmetric(Pack eta, Side tail, Pack curvature) {
  const Pack body = 1.0 - tail.mass, odds = tail.mass / body;
  return symmetric(eta, tail, {body, -log1p_of_fraction(odds), tail.hazard * odds}, curvature);
}

// The costly first stage of a link. It has a loop of its own, because a processor overlaps short
// chains of arithmetic far better than long ones.
template <Link link>
LIKELY_INLINE Pack stage(Pack eta) {
  if constexpr (link == Link::log) return exp(eta);
  if constexpr (link == Link::logit) return decay(-abs(eta));
  if constexpr (link == Link::probit) return 0.5 * erfcx(abs(eta) * (1 / std::numbers::sqrt2));
  if constexpr (link == Link::cauchit) return atan2(splat(1.0), abs(eta)) * std::numbers::inv_pi;
  if constexpr (link == Link::cloglog) return exp(min(splat(600.0), eta));
  return eta;
}

template <Link link>
LIKELY_INLINE Values values(Pack eta, Pack staged) {
  using namespace std::numbers;
  const Pack one = splat(1.0);
  if constexpr (link == Link::identity) {
    return power(eta, one, 1.0 / eta, Pack{});
  } else if constexpr (link == Link::inverse) {
    const Pack mean = 1.0 / eta;
    return power(mean, -mean * mean, -mean, -2.0 * mean);
  } else if constexpr (link == Link::inverse_squared) {
    const Pack square = 1.0 / eta, mean = sqrt(square);
    return power(mean, -0.5 * square * mean, -0.5 * square, -1.5 * square);
  } else if constexpr (link == Link::sqrt) {
    return power(eta * eta, 2.0 * eta, 2.0 / eta, 1.0 / eta);
  } else if constexpr (link == Link::log) {
    const Pack mean = staged, complement = -expm1(eta, mean);
    const Pack log_complement = mean < 0.5 ? log1p(-mean) : log(complement);
    return {mean, eta, mean, one, one, complement, log_complement, mean / complement};
  } else if constexpr (link == Link::logit) {
    const Pack odds = staged, body = 1.0 / (1.0 + odds), tail = odds * body;
    const Pack log_body = -log1p_of_fraction(odds);
    return symmetric(eta, {tail, log_body - abs(eta), body}, {body, log_body, tail},
                     eta < 0.0 ? body - tail : tail - body);
  } else if constexpr (link == Link::probit) {
    const Pack scaled = staged, exponent = -0.5 * eta * eta;
    const Side tail{scaled * decay(exponent), log(scaled) + exponent, inv_sqrtpi / sqrt2 / scaled};
    return symmetric(eta, tail, -eta);
  } else if constexpr (link == Link::cauchit) {
    const Pack tail = staged, bell = 1.0 / (1.0 + eta * eta);
    return symmetric(eta, {tail, log(tail), bell * inv_pi / tail}, -2.0 * eta * bell);
  } else {
    const Pack rate = staged, complement = decay(-rate);
    const Pack mean = -expm1(-rate, complement);
    const Mask far = eta < -40.0;
    // The last term restores what rounding lost of a mean near 1.
    const Pack log_mean = log(far ? one : mean) + (rate > 1.0 ? (1.0 - mean) - complement : Pack{});
    return {mean,
            far ? eta : log_mean,
            rate * complement,
            far ? one : rate * complement / mean,
            1.0 - rate,
            complement,
            eta > 600.0 ? splat(-kInfinity) : -rate,
            rate};
  }
}

template <class Visitor>
void visit(Link link, Visitor visitor) {
  [&]<int... Each>(std::integer_sequence<int, Each...>) {
    ((link == Link{Each} ? visitor.template operator()<Link{Each}>() : void()), ...);
  }(std::make_integer_sequence<int, static_cast<int>(Link::sqrt) + 1>{});
}

template <Link link, MeanRange range>
void fill(const double* eta, Index count, Means& out) {
  for (Index i = 0; i < count; i += kLanes) store(out.mean + i, stage<link>(load(eta + i)));
  for (Index i = 0; i < count; i += kLanes) {
    const Values v = values<link>(load(eta + i), load(out.mean + i));
    store(out.mean + i, v.mean);
    store(out.slope + i, range == MeanRange::real ? v.slope : v.log_slope);
    store(out.curvature + i, v.curvature);
    if constexpr (range != MeanRange::real) store(out.log_mean + i, v.log_mean);
    if constexpr (range == MeanRange::unit) {
      store(out.complement + i, v.complement);
      store(out.log_complement + i, v.log_complement);
      store(out.hazard + i, v.hazard);
    }
  }
}

// Newton's method on the log of the tail, which is concave, from a start beyond the root.
double normal_quantile(double p) {
  using namespace std::numbers;
  const double tail = std::min(p, 1 - p);
  double z = std::min(std::sqrt(-2 * std::log(tail)), 37.0);
  for (int i = 0; i < 8; ++i) {
    const double beyond = std::erfc(z / sqrt2) / 2;
    z += std::log(beyond / tail) * beyond * std::exp(z * z / 2) * sqrt2 / inv_sqrtpi;
  }
  return p < 0.5 ? -z : z;
}

}  // namespace

double link_of(Link link, double mean) {
  switch (link) {
    case Link::identity:
      return mean;
    case Link::log:
      return std::log(mean);
    case Link::logit:
      return std::log(mean / (1 - mean));
    case Link::probit:
      return normal_quantile(mean);
    case Link::cloglog:
      return std::log(-std::log1p(-mean));
    case Link::cauchit:
      return -1 / std::tan(std::numbers::pi * mean);
    case Link::inverse:
      return 1 / mean;
    case Link::inverse_squared:
      return 1 / (mean * mean);
    case Link::sqrt:
      break;
  }
  return std::sqrt(mean);
}

void inverse_link(Link link, double* eta, Index count) {
  visit(link, [&]<Link chosen>() {
    for (Index i = 0; i < count; i += kLanes) {
      const Pack own = load(eta + i);
      store(eta + i, values<chosen>(own, stage<chosen>(own)).mean);
    }
  });
}

void fill_means(Link chosen, MeanRange range, const double* eta, Index count, Means& out) {
  visit(chosen, [&]<Link link>() {
    if (range == MeanRange::real) return fill<link, MeanRange::real>(eta, count, out);
    if (range == MeanRange::unit) return fill<link, MeanRange::unit>(eta, count, out);
    fill<link, MeanRange::positive>(eta, count, out);
  });
}

}  // namespace likely::glm
