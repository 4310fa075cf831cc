#include "glm/families/family.hpp"

#include <algorithm>
#include <map>
#include <numeric>
#include <stdexcept>

namespace likely::glm {
namespace {

auto& registry() {
  // Never freed, as a daemon thread may still be fitting at exit.
  static auto& makers = *new std::map<std::string, FamilyPointer (*)(const Spec&)>;
  return makers;
}

}  // namespace

void Registered::add(const char* name, FamilyPointer (*make)(const Spec&)) {
  registry().emplace(name, make);
}

FamilyPointer make_family(const Spec& spec) {
  const auto found = registry().find(spec.name);
  if (found == registry().end()) throw std::invalid_argument("no family is named " + spec.name);
  return found->second(spec);
}

std::vector<double> Family::parameters(std::span<const double> extras) const {
  std::vector<double> values;
  for (const double each : extras) values.push_back(std::exp(each));
  return values;
}

FamilyPointer Family::at(std::span<const double> extras) const {
  Spec moved = spec;
  moved.parameters = parameters(extras);
  return make_family(moved);
}

bool Family::is_coarse(const Summary& summary) const {
  return towards_zero() != 0 && summary.mean() < 2;
}

std::vector<double> Family::intercepts(const Summary& summary) const {
  return {link_of(spec.link, starting_mean(summary))};
}

double Family::null_deviance(const Summary& summary, bool intercept, bool) const {
  const double mean = summary.mean();
  return intercept && ((mean == 0 && towards_zero()) || (mean == 1 && towards_one())) ? 0 : kNaN;
}

Interval Family::means() const {
  if (onto_probabilities(spec.link)) return {0, 1};
  const bool any_sign = spec.link == Link::identity || spec.link == Link::inverse;
  return {any_sign ? traits.means.low : 0, traits.means.high};
}

Interval Family::domain() const {
  const Interval range = means();
  if (onto_probabilities(spec.link) || !range.bounded()) return {};
  const double a = link_of(spec.link, range.low), b = link_of(spec.link, range.high);
  return {std::min(a, b), std::max(a, b)};
}

double Family::starting_mean(const Summary& summary) const {
  const double mean = summary.mean();
  if (means().holds(mean) && (mean != 0 || linear())) return mean;
  return means().high == 1 || mean == 0 ? 0.5 : std::abs(mean);
}

int Family::towards_zero() const {
  if (!traits.fits_zeros || spec.link == Link::identity || spec.link == Link::sqrt) return 0;
  return power_link() ? 1 : -1;
}

double entropy_deviance(std::span<const double> weights, bool equal) {
  const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
  double deviance = 0;
  for (const double weight : weights) {
    const double share = equal ? 1.0 / static_cast<double>(weights.size()) : weight / total;
    if (weight > 0) deviance -= 2 * weight * std::log(share);
  }
  return deviance;
}

}  // namespace likely::glm
