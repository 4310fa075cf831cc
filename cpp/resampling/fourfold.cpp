// 2 x 2 tables, alone or in strata. Sums run over the terms that matter, and for one table store
// none of them.
#include "resampling/fisher.hpp"
#include "resampling/shift.hpp"

namespace likely::resampling {
namespace {

constexpr double kNegligible = 1e-22;
// Below the normal numbers a product with a ratio near 1 would stop falling.
constexpr double kLeast = std::numeric_limits<double>::min();

Hypergeometric distribution_of(const Fourfold& table, double odds = 1) {
  return {table.a + table.b, table.c + table.d, table.a + table.c, odds};
}

// The distribution of A less its observed value. Halving keeps the factors of each product short.
Masses centred_total(Strata strata, double odds, double floor) {
  if (const std::size_t half = strata.size() / 2; half > 0) {
    if (half > 256) check_interrupt();
    return convolve(centred_total(strata.first(half), odds, floor),
                    centred_total(strata.subspan(half), odds, floor), floor);
  }
  Masses masses = masses_of(distribution_of(strata[0], odds), floor);
  masses.start -= strata[0].a;
  return masses;
}

// Calls visit(A less its observed value, weight), with weights in proportion to the probabilities.
void walk(Strata strata, double odds, double floor, auto visit) {
  if (strata.size() == 1) {
    const auto centred = [&](Index x, double weight) { visit(x - strata[0].a, weight); };
    return distribution_of(strata[0], odds).walk(floor, centred);
  }
  const Masses masses = centred_total(strata, odds, floor);
  for (Index x = masses.start; x < masses.end(); ++x) visit(x, masses.at(x));
}

// Takes the weights that `walk` gives. Those up to `tie` are no more probable than the observed.
struct TailSums {
  double tie, total = 0, equal = 0, less = 0, greater = 0, rarer = 0;

  void operator()(Index deviation, double weight) {
    total += weight;
    if (deviation == 0) equal = weight;
    if (deviation <= 0) less += weight;
    if (deviation >= 0) greater += weight;
    if (weight <= tie) rarer += weight;
  }
  FisherTails tails() const {
    return {equal / total, less / total, greater / total, rarer / total};
  }
};

FisherTails tails_of_one(const Fourfold& table) {
  const Hypergeometric null = distribution_of(table);
  const Index peak = null.mode();
  double observed = 1;
  for (Index x = peak; x < table.a && observed > kLeast; ++x) {
    observed *= null.ratio_numerator(x) / null.ratio_denominator(x);
  }
  for (Index x = peak; x-- > table.a && observed > kLeast;) {
    observed *= null.ratio_denominator(x) / null.ratio_numerator(x);
  }
  // Each ratio adds its rounding, and any wider allowance would join neighbours at large counts.
  TailSums sums{observed * (1 + 4 * kEpsilon * (std::abs(table.a - peak) + 4))};
  walk({&table, 1}, 1, std::max(observed * kNegligible, kLeast), std::ref(sums));
  return sums.tails();
}

bool at_minimum(Strata strata) {
  return std::ranges::all_of(strata, [](const Fourfold& t) { return t.a == 0 || t.d == 0; });
}

struct Slope {
  double value, slope;
};

// The odds at which a rising function of their logarithm is 0, by Newton's method in a bracket. It
// starts `shift` standard errors from the Mantel-Haenszel estimate.
double solve_odds(Strata strata, double shift, auto function) {
  const double extra = 0.5 / strata.size();
  double concordant = 0, discordant = 0;
  for (const Fourfold& table : strata) {
    const double a = table.a + extra, b = table.b + extra, c = table.c + extra, d = table.d + extra;
    concordant += a * d / (a + b + c + d), discordant += b * c / (a + b + c + d);
  }
  double information = 0;
  for (const Fourfold& table : strata) {
    information +=
        1 / (1 / (table.a + 0.5) + 1 / (table.b + 0.5) + 1 / (table.c + 0.5) + 1 / (table.d + 0.5));
  }
  const double se = 1 / std::sqrt(information);
  double at = std::log(concordant / discordant) + shift * se, low = -kInfinity, high = kInfinity;
  // The standard error is too small where most strata are at a bound, so a capped step doubles.
  double longest = 3 * se;
  for (int iteration = 0; iteration < 200; ++iteration) {
    const auto [value, slope] = function(std::exp(at));
    const double step = -value / slope;
    if (std::abs(step) < 1e-8 * se) return std::exp(at + step);
    (value < 0 ? low : high) = at;
    if (std::abs(step) < longest) {
      at += step;
    } else {
      at += value < 0 ? longest : -longest;
      longest = std::max(longest, std::min(2 * longest, 8.0));
    }
    if (at <= low || at >= high) at = (low + high) / 2;
    if (at <= low || at >= high) break;
  }
  return std::exp(at);
}

}  // namespace

FisherTails fourfold_tails(Strata strata) {
  if (strata.size() == 1) return tails_of_one(strata[0]);
  // The work rises with the range of the masses, so only a small p-value gets all of it.
  Masses null = centred_total(strata, 1, kNegligible * kNegligible);
  if (null.at(0) < kNegligible) null = centred_total(strata, 1, kLeast);
  TailSums sums{null.at(0) * (1 + kTableTie)};
  for (Index x = null.start; x < null.end(); ++x) sums(x, null.at(x));
  return sums.tails();
}

double conditional_odds_ratio(Strata strata) {
  if (at_minimum(strata)) return 0;
  if (std::ranges::all_of(strata, [](const Fourfold& t) { return t.b == 0 || t.c == 0; })) {
    return kInfinity;
  }
  return solve_odds(strata, 0, [&](double odds) {
    Slope score{0, 0};
    for (const Fourfold& table : strata) {
      double total = 0, first = 0, second = 0;
      walk({&table, 1}, odds, kNegligible, [&](double deviation, double weight) {
        total += weight;
        first += weight * deviation;
        second += weight * deviation * deviation;
      });
      const double mean = first / total;
      score.value += mean, score.slope += second / total - mean * mean;
    }
    return score;
  });
}

double lower_odds_limit(Strata strata, double tail) {
  if (at_minimum(strata)) return 0;
  const double start_quantile = std::sqrt(-2 * std::log(2 * tail)) * 0.8;
  return solve_odds(strata, tail < 0.5 ? -start_quantile : 0, [&](double odds) {
    double total = 0, first = 0, upper = 0, upper_first = 0;
    walk(strata, odds, kNegligible * tail, [&](double deviation, double weight) {
      total += weight;
      first += weight * deviation;
      if (deviation >= 0) upper += weight, upper_first += weight * deviation;
    });
    return Slope{std::log(upper / total / tail), upper_first / upper - first / total};
  });
}

}  // namespace likely::resampling
