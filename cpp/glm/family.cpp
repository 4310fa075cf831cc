#include "glm/family.hpp"

#include <algorithm>
#include <numbers>

namespace likely::glm {
namespace {

bool onto_probabilities(Link link) {
  return link == Link::logit || link == Link::probit || link == Link::cloglog ||
         link == Link::cauchit;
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

bool Family::canonical() const {
  return linear() || law == Law::multinomial || (law == Law::binomial && link == Link::logit) ||
         (law == Law::poisson && link == Link::log) ||
         (law == Law::gamma && link == Link::inverse) ||
         (law == Law::inverse_gaussian && link == Link::inverse_squared);
}

bool Family::power_link() const { return link != Link::log && !onto_probabilities(link); }

Interval Family::means() const {
  if (law == Law::binomial || onto_probabilities(link)) return {0, 1};
  if (law == Law::gaussian && (link == Link::identity || link == Link::inverse)) return {};
  return {0, kInfinity};
}

Interval Family::domain() const {
  const Interval range = means();
  if (onto_probabilities(link) || !range.bounded()) return {};
  const double a = link_of(range.low), b = link_of(range.high);
  return {std::min(a, b), std::max(a, b)};
}

double Family::link_of(double mean) const {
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

int Family::towards_zero() const {
  const bool has_zeros = law == Law::binomial || law == Law::poisson ||
                         law == Law::negative_binomial || (law == Law::tweedie && shape < 2);
  if (!has_zeros || link == Link::identity || link == Link::sqrt) return 0;
  return power_link() ? 1 : -1;
}

int Family::towards_one() const { return law == Law::binomial && onto_probabilities(link); }

}  // namespace likely::glm
