// The 2 x 2 table. Sums run over the terms that matter and store none of them.
#include "resampling/fisher.hpp"
#include "resampling/hypergeometric.hpp"

namespace likely::resampling {
namespace {

constexpr double kNegligible = 1e-22;

Hypergeometric law_of(const Fourfold& table, double odds = 1) {
  return {table.a + table.b, table.c + table.d, table.a + table.c, odds};
}

struct Slope {
  double value, slope;
};

// The odds at which a rising function of their logarithm is 0, by Newton's method in a bracket. It
// starts `shift` standard errors from the sample odds ratio.
double solve_odds(const Fourfold& table, double shift, auto function) {
  const double a = table.a + 0.5, b = table.b + 0.5, c = table.c + 0.5, d = table.d + 0.5;
  const double se = std::sqrt(1 / a + 1 / b + 1 / c + 1 / d);
  double at = std::log(a * d / (b * c)) + shift * se, low = -kInfinity, high = kInfinity;
  for (int iteration = 0; iteration < 200; ++iteration) {
    const auto [value, slope] = function(law_of(table, std::exp(at)));
    const double step = -value / slope;
    if (std::abs(step) < 1e-8 * se) return std::exp(at + step);
    (value < 0 ? low : high) = at;
    at += std::abs(step) < 3 * se ? step : value < 0 ? 3 * se : -3 * se;
    if (at <= low || at >= high) at = (low + high) / 2;
    if (at <= low || at >= high) break;
  }
  return std::exp(at);
}

}  // namespace

FisherTails fisher_tails(const Fourfold& table) {
  const Hypergeometric law = law_of(table);
  const Index peak = law.mode();
  // Below the normal numbers a product with a ratio near 1 would stop falling.
  constexpr double kLeast = std::numeric_limits<double>::min();
  double observed = 1;
  for (Index x = peak; x < table.a && observed > kLeast; ++x) observed *= law.rise(x) / law.fall(x);
  for (Index x = peak; x-- > table.a && observed > kLeast;) observed *= law.fall(x) / law.rise(x);
  // Each ratio adds its rounding, and any wider allowance would join neighbours at large counts.
  const double tie = observed * (1 + 4 * kEpsilon * (std::abs(table.a - peak) + 4));
  double total = 0, less = 0, greater = 0, rarer = 0;
  law.walk(std::max(observed * kNegligible, kLeast), [&](Index x, double weight) {
    total += weight;
    if (x <= table.a) less += weight;
    if (x >= table.a) greater += weight;
    if (weight <= tie) rarer += weight;
  });
  return {observed > kLeast ? observed / total : 0, less / total, greater / total, rarer / total};
}

double conditional_odds_ratio(const Fourfold& table) {
  if (table.a == 0 || table.d == 0) return 0;
  if (table.b == 0 || table.c == 0) return kInfinity;
  return solve_odds(table, 0, [&](const Hypergeometric& law) {
    double total = 0, first = 0, second = 0;
    law.walk(kNegligible, [&](Index x, double weight) {
      const double gap = x - table.a;
      total += weight;
      first += weight * gap;
      second += weight * gap * gap;
    });
    const double mean = first / total;
    return Slope{mean, second / total - mean * mean};
  });
}

double lower_odds_limit(const Fourfold& table, double tail) {
  if (table.a == 0 || table.d == 0) return 0;
  const double rough_quantile = std::sqrt(-2 * std::log(2 * tail)) * 0.8;
  return solve_odds(table, -rough_quantile, [&](const Hypergeometric& law) {
    double total = 0, first = 0, upper = 0, upper_first = 0;
    law.walk(kNegligible * tail, [&](Index x, double weight) {
      const double gap = x - table.a;
      total += weight;
      first += weight * gap;
      if (gap >= 0) upper += weight, upper_first += weight * gap;
    });
    return Slope{std::log(upper / total / tail), upper_first / upper - first / total};
  });
}

}  // namespace likely::resampling
