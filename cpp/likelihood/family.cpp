// The loops over a block of rows, written once for every distribution.
#include "likelihood/family.hpp"

#include <algorithm>
#include <optional>
#include <stdexcept>

#include "likelihood/counts.hpp"
#include "likelihood/dispersion.hpp"
#include "likelihood/extremes.hpp"
#include "likelihood/intervals.hpp"
#include "likelihood/locations.hpp"
#include "likelihood/shapes.hpp"

namespace likely::likelihood {
namespace {

Packs packs_of(const Parameters& parameters) {
  Packs packs;
  std::ranges::transform(parameters, packs.begin(), [](double v) { return splat(v); });
  return packs;
}

template <int N>
Terms total_of(const Jet<N>& jet) {
  Terms terms{sum(jet.value())};
  for (int i = 0; i < N; ++i) {
    terms.score[i] = sum(jet.first(i));
    for (int j = 0; j <= i; ++j) terms.hessian[i][j] = terms.hessian[j][i] = sum(jet.second(i, j));
  }
  return terms;
}

[[gnu::noinline]] Pack of_tail(const Tail<0>& tail, Function function) {
  const bool upper = function == Function::logsf || function == Function::sf;
  if (function == Function::cdf || function == Function::sf) return probability(tail, upper);
  const Pack known = tail.log_probability.value();
  return known == known ? log_tail(tail, upper).value() : known;
}

[[gnu::noinline]] void exponentiate(double* values, Index size) {
  for (Index i = 0; i < size; i += kLanes) store(values + i, exp(load(values + i)));
}

// Gives the drift and centred statistics of each lane.
using Deviate = Deviation (*)(Pack, const Frame&);

Moments moments_at(double mean, Deviate deviate, const Frame& frame, const Summary& summary) {
  const double drift = summary.drift / summary.weight;
  const Deviation first = deviate(splat(mean), frame);
  Moments moments{frame, summary.weight, mean, mean, 0, {}, summary.carrier};
  Deviation second = first;
  for (const double end : {summary.lowest(), summary.top()}) {
    const double neighbour = std::nextafter(mean, end);
    const Deviation other = deviate(splat(neighbour), frame);
    const double share = (drift - first.drift[0]) / (other.drift[0] - first.drift[0]);
    if (share > 0 && std::isfinite(share)) {
      moments.neighbour = neighbour;
      moments.neighbour_share = std::min(share, 1.0);
      second = other;
      break;
    }
  }
  for (int k = 0; k < 2; ++k) {
    moments.centred[k] =
        summary.centred[k] / summary.weight -
        std::lerp(first.centred[k][0], second.centred[k][0], moments.neighbour_share);
  }
  return moments;
}

// A number from 1 to 2 that is erratic in x, and differs with the kind of row.
LIKELY_INLINE Pack hash_of(Pack x, Kind kind) {
  using namespace likely::detail;
  constexpr double kSalts[] = {std::numbers::inv_pi, std::numbers::egamma, std::numbers::ln2,
                               std::numbers::log10e};
  const Bits bits = std::bit_cast<Bits>(x * kSalts[static_cast<int>(kind)] + 0.0);
  // The last bits of the product vary wildly, and come first. The sign and exponent follow them.
  const Bits mixed = (bits << 46) | (bits >> 18);
  return std::bit_cast<Pack>((mixed & ((1ULL << 52) - 1)) | bits_of(1.0));
}

// Sums logs as the log of a product, which is several times quicker. That cancels if the rows lie
// close together, so there is no result then, or if a ratio is not a normal positive number.
template <class Statistic>
std::optional<Summary> summary_by_products(const Frame frame, Block rows) {
  using likely::detail::Bits;
  constexpr std::size_t kLogs = decltype(Statistic::ratios(Pack{}, frame)){}.size();
  constexpr auto kOne = std::bit_cast<std::uint64_t>(1.0);
  static_assert(kBlockRows / kLanes < 1024, "a product of mantissas must not overflow");
  Pack low = splat(kInfinity), high = -low, total{}, hashes{}, other{}, excesses[kLogs] = {},
       mantissas[kLogs];
  Bits exponents[kLogs] = {};
  std::ranges::fill(mantissas, splat(1.0));
  for (Index i = 0; i < rows.size; i += kLanes) {
    const Pack x = load(rows.x + i);
    low = min(x, low);
    high = max(x, high);
    total += x;
    hashes += hash_of(x, Kind::exact);
    const auto ratios = Statistic::ratios(x, frame);
    if constexpr (requires { Statistic::second_of(x); }) other += Statistic::second_of(ratios[0]);
    for (std::size_t k = 0; k < kLogs; ++k) {
      const Bits bits = std::bit_cast<Bits>(ratios[k]);
      excesses[k] += ratios[k] - 1.0;
      exponents[k] += bits >> 52;
      mantissas[k] *= std::bit_cast<Pack>((bits & ((1ULL << 52) - 1)) | kOne);
    }
  }
  const auto count = static_cast<double>(rows.size);
  Summary summary{.negated_lowest = -lowest(low),
                  .highest = highest(high),
                  .weight = count,
                  .total = sum(total),
                  .drift = sum(excesses[0]),
                  .centred = {0, sum(other)},
                  .fingerprint = sum(hashes),
                  .highest_lower_limit = highest(high),
                  .lowest_upper_limit = lowest(low)};
  for (std::size_t k = 0; k < kLogs; ++k) {
    const Pack twos = __builtin_convertvector(exponents[k], Pack) - 1023 * count / kLanes;
    summary.centred[k] = sum(twos * std::numbers::ln2 + log_once(mantissas[k]) - excesses[k]);
    const Pack least = min(Statistic::ratios(low, frame)[k], Statistic::ratios(high, frame)[k]);
    const bool apart = summary.centred[k] < -1e-4 * count && summary.centred[k] > -kInfinity;
    if (!apart || any(~(least >= DBL_MIN))) return std::nullopt;
  }
  return summary.lowest() > 0 ? std::optional(summary) : std::nullopt;
}

template <class Dist>
class FamilyOf final : public Family {
  static constexpr int N = Dist::kTraits.size;
  static constexpr bool kCounts = Dist::kTraits.counts;
  using Statistic = typename Dist::Statistic;

  [[gnu::noinline]] static Dist build(const Packs& packs) { return Dist(packs); }

  static Pack log_density(const Dist& dist, Pack x) {
    const Mask inside = dist.inside(x);
    const Pack safe = inside ? x : splat(Dist::kSomePoint);
    const Pack value = dist.kernel(safe).value() + dist.carrier(safe);
    if (!any(~inside)) [[likely]]
      return value;
    return inside ? value : x == x ? dist.outside(x) : x;
  }

  // Whether all the probability lies above x.
  static Mask below(const Dist& dist, Pack x) {
    return Dist::kMassAtLow ? x < dist.low : x <= dist.low;
  }

  template <int M>
  [[gnu::noinline]] static Tail<M> any_tail(const Dist& dist, Pack x) {
    const Mask above = x >= dist.high, inside = ~(below(dist, x) | above) & (x == x);
    const Pack safe = inside ? x : splat(Dist::kSomePoint);
    const Tail<M> tail = dist.template tail<M>(kCounts ? whole_part(safe) : safe);
    const Jet<M> nothing = constant<M>(x == x ? splat(-kInfinity) : x);
    return {select(inside, tail.log_probability, nothing), inside ? tail.upper : above};
  }

  static Pack quantile(const Dist& dist, Pack q, bool upper) {
    const Level given{q, 1.0 - q}, level = upper ? given.mirrored() : given;
    if constexpr (requires { dist.range(level); }) {
      return search_count(level, upper, dist.range(level), [&](Pack k) {
        return Probe{any_tail<0>(dist, k), dist.kernel(k).value() + dist.carrier(k)};
      });
    } else if constexpr (requires { dist.quantile(level); }) {
      return dist.quantile(level);
    } else {
      throw std::logic_error("Python holds this quantile");
    }
  }

  [[gnu::noinline]] static Deviation deviate(Pack x, const Frame& frame) {
    return Statistic::of(x, frame);
  }

  [[gnu::noinline]] static Terms observed_terms(const Dist& shared, Block rows, bool carrier) {
    const Dist dist = shared;
    Jet<N> total;
    for (Index i = 0; i < rows.size; i += kLanes) {
      const Pack x = load(rows.x + i), weight = load(rows.weights + i);
      Jet<N> jet = dist.kernel(x);
      if (kCounts && carrier) jet.value() += dist.carrier(x);
#pragma GCC unroll 16
      for (int k = 0; k < jet.kParts; ++k) total.parts[k] += weight * jet.parts[k];
    }
    return total_of(total);
  }

  [[gnu::noinline]] static Jet<N> exact_term(const Dist& dist, Pack x) { return dist.kernel(x); }

  // The log of the probability above `from` and at most `to`.
  [[gnu::noinline]] static Jet<N> interval_term(const Dist& dist, Pack from, Pack to) {
    Narrow<N> narrow;
    if constexpr (!kCounts) {
      const Pack room = min(from - dist.low, dist.high - to);
      narrow = integrate_narrow<N>(from, to, room, [&](Pack x) { return exact_term(dist, x); });
      if (!any(~narrow.found)) return narrow.log_probability;
    }
    const Jet<N> wide = log_between(any_tail<N>(dist, from), any_tail<N>(dist, to));
    return select(narrow.found, narrow.log_probability, wide);
  }

  static Jet<N> term(const Dist& dist, Block rows, Index i) {
    const Pack x = load(rows.x + i);
    if (rows.kind == Kind::exact) return exact_term(dist, x);
    if (rows.kind == Kind::interval) return interval_term(dist, x, load(rows.upper + i));
    return log_tail(any_tail<N>(dist, x), true) * (rows.kind == Kind::censored ? 1.0 : -1.0);
  }

  // Each interval is summarised by a point inside it and the support, if there is one.
  Summary summarise_intervals(const Dist& dist, const Frame& frame, Block rows) const {
    double points[kBlockRows];
    Pack from_most = splat(-kInfinity), to_least = -from_most, hashes{};
    Mask valid = ~Mask{};
    for (Index i = 0; i < rows.size; i += kLanes) {
      const Pack x = load(rows.x + i), upper = load(rows.upper + i);
      Pack from = max(x, dist.low), to = min(upper, dist.high);
      if (kCounts) {
        from = x < 0.0 ? Pack{} : whole_part(x) + 1.0;
        to = to < 0.0 ? to : whole_part(to);
      }
      valid &= Dist::kMassAtLow ? from <= to : from < to;
      const Pack middle = from > -1e307 ? 0.5 * from + 0.5 * to : to;
      store(points + i, kCounts ? whole_part(middle) : middle);
      from_most = max(from, from_most);
      to_least = min(to, to_least);
      hashes += load(rows.weights + i) * hash_of(x, Kind::interval) * hash_of(upper, Kind::exact);
    }
    Summary summary = summarise(frame, {points, rows.weights, rows.size});
    summary.invalid += any(~valid);
    summary.censored_weight = summary.interval_weight = summary.weight;
    summary.fingerprint = sum(hashes);
    summary.highest_lower_limit = highest(from_most);
    summary.lowest_upper_limit = lowest(to_least);
    return summary;
  }

  static Summary summarise_truncation(const Dist& dist, Block rows) {
    Pack weights{}, hashes{};
    Mask invalid{};
    for (Index i = 0; i < rows.size; i += kLanes) {
      const Pack limit = load(rows.x + i), value = load(rows.upper + i);
      const Pack weight = limit > -kInfinity ? load(rows.weights + i) : Pack{};
      // A limit below the support cuts nothing off.
      weights += below(dist, limit) ? Pack{} : weight;
      hashes += weight * hash_of(limit, Kind::truncation);
      const Mask has_mass = kCounts ? ~Mask{} : Dist::kMassAtLow ? limit == dist.low : Mask{};
      invalid |= ~(limit <= value) | (has_mass & (limit == value));
    }
    return {.invalid = any(invalid) ? 1.0 : 0.0,
            .truncated_weight = sum(weights),
            .fingerprint = sum(hashes)};
  }

 public:
  FamilyOf() : Family(Dist::kTraits) {}

  void apply(Function function, const Parameters& parameters, const Varying& varying,
             const double* x, Index size, double* out) const override {
    const bool density = function == Function::logpdf || function == Function::pdf;
    const Index run = varying == Varying{} ? size : kLanes;
    Packs packs = packs_of(parameters);
    for (Index begin = 0; begin < size; begin += run) {
      for (int j = 0; j < kMostParameters; ++j) {
        if (varying[j] != nullptr) packs[j] = load(varying[j] + begin);
      }
      const Dist dist = build(packs);
      if (density) {
        for (Index i = begin; i < begin + run; i += kLanes) {
          store(out + i, log_density(dist, load(x + i)));
        }
      } else if (function == Function::ppf || function == Function::isf) {
        for (Index i = begin; i < begin + run; i += kLanes) {
          store(out + i, quantile(dist, load(x + i), function == Function::isf));
        }
      } else {
        for (Index i = begin; i < begin + run; i += kLanes) {
          store(out + i, of_tail(any_tail<0>(dist, load(x + i)), function));
        }
      }
    }
    if (function == Function::pdf) exponentiate(out, size);
  }

  Summary summarise(const Frame& shared, Block rows) const override {
    const Frame frame = shared;
    if constexpr (requires { Statistic::ratios(Pack{}, frame); }) {
      if (rows.plain) {
        if (const auto summary = summary_by_products<Statistic>(frame, rows)) return *summary;
      }
    }
    const Dist dist = build(packs_of(Dist::widest(frame.trials)));
    if (rows.kind == Kind::interval) return summarise_intervals(dist, frame, rows);
    if (rows.kind == Kind::truncation) return summarise_truncation(dist, rows);
    const bool censored = rows.kind == Kind::censored;
    Pack low = splat(kInfinity), high = -low, weights{}, total{}, carrier{}, hashes{};
    Deviation sums{};
    Mask valid = ~Mask{};
    for (Index i = 0; i < rows.size; i += kLanes) {
      Pack x = load(rows.x + i);
      const Pack weight = load(rows.weights + i);
      hashes += weight * hash_of(x, rows.kind);
      // A row with no limit at either end says nothing, but is no mistake.
      if (censored) x = x == -kInfinity ? splat(kCounts ? 0 : frame.centre) : x;
      low = min(x, low);
      high = max(x, high);
      weights += weight;
      total += weight * x;
      if (censored) {
        // A value censored at 0 says nothing, but is no mistake.
        valid &= x < dist.high;
        x = (x == 0.0) & ~dist.inside(x) ? splat(frame.centre) : x;
      }
      valid &= dist.inside(x);
      const Deviation deviation = Statistic::of(x, frame);
      sums.drift += weight * deviation.drift;
      sums.centred[0] += weight * deviation.centred[0];
      sums.centred[1] += weight * deviation.centred[1];
      if (kCounts) carrier += weight * dist.carrier(x);
    }
    return {.negated_lowest = -lowest(low),
            .highest = censored ? -kInfinity : highest(high),
            .highest_censored = censored ? highest(high) : -kInfinity,
            .invalid = any(~valid) ? 1.0 : 0.0,
            .weight = sum(weights),
            .censored_weight = censored ? sum(weights) : 0,
            .total = sum(total),
            .drift = sum(sums.drift),
            .centred = {sum(sums.centred[0]), sum(sums.centred[1])},
            .carrier = sum(carrier),
            .fingerprint = sum(hashes),
            .highest_lower_limit = highest(high) + (censored && kCounts),
            .lowest_upper_limit = censored ? kInfinity : lowest(low)};
  }

  Moments moments(const Frame& frame, const Summary& summary) const override {
    const double mean = Statistic::point(summary.drift / summary.weight, frame);
    return moments_at(std::clamp(mean, summary.lowest(), summary.top()), deviate, frame, summary);
  }

  Terms terms(const Parameters& parameters, Block rows) const override {
    const Dist dist = build(packs_of(parameters));
    if (rows.kind == Kind::exact) return observed_terms(dist, rows, true);
    Jet<N> total;
    for (Index i = 0; i < rows.size; i += kLanes) {
      total = total + term(dist, rows, i) * load(rows.weights + i);
    }
    return total_of(total);
  }

  void scores(const Parameters& parameters, Block rows, double* out) const override {
    const Dist dist = build(packs_of(parameters));
    for (Index i = 0; i < rows.size; i += kLanes) {
      const Jet<N> jet = term(dist, rows, i);
      for (int j = 0; j < N; ++j) store(out + j * kBlockRows + i, jet.first(j));
    }
  }

  Terms terms(const Parameters& parameters, const Moments& moments) const override {
    if constexpr (Dist::kTraits.exponential) {
      const Dist dist = build(packs_of(parameters));
      const double shared = moments.weight * moments.neighbour_share;
      double x[kLanes], weights[kLanes] = {moments.weight - shared, shared};
      std::ranges::fill(x, moments.mean);
      x[1] = moments.neighbour;
      Jet<N> centred;
      int k = 0;
      for (const Jet<N>& coefficient : dist.natural(moments.frame)) {
        centred = centred + coefficient * Pack{moments.weight * moments.centred[k++]};
      }
      Terms total = observed_terms(dist, {x, weights, kLanes}, false);
      total.loglik += moments.carrier;
      return total += total_of(centred);
    } else {
      throw std::logic_error("only an exponential family has sufficient moments");
    }
  }

  Parameters start(const Moments& moments) const override { return Dist::start(moments); }
};

template <class Dist>
const FamilyOf<Dist> kFamily;

}  // namespace

Terms& Terms::operator+=(const Terms& other) {
  loglik += other.loglik;
  for (int i = 0; i < kMostParameters; ++i) {
    score[i] += other.score[i];
    for (int j = 0; j < kMostParameters; ++j) hessian[i][j] += other.hessian[i][j];
  }
  return *this;
}

Summary& Summary::operator+=(const Summary& other) {
  negated_lowest = std::max(negated_lowest, other.negated_lowest);
  highest = std::max(highest, other.highest);
  highest_censored = std::max(highest_censored, other.highest_censored);
  invalid += other.invalid;
  weight += other.weight;
  censored_weight += other.censored_weight;
  total += other.total;
  drift += other.drift;
  centred = {centred[0] + other.centred[0], centred[1] + other.centred[1]};
  carrier += other.carrier;
  truncated_weight += other.truncated_weight;
  interval_weight += other.interval_weight;
  fingerprint += other.fingerprint;
  highest_lower_limit = std::max(highest_lower_limit, other.highest_lower_limit);
  lowest_upper_limit = std::min(lowest_upper_limit, other.lowest_upper_limit);
  return *this;
}

const Family& family_named(std::string_view name) {
  static const std::pair<std::string_view, const Family*> families[] = {
      {"normal", &kFamily<Normal>},
      {"lognormal", &kFamily<LogNormal>},
      {"logistic", &kFamily<Logistic>},
      {"cauchy", &kFamily<Cauchy>},
      {"student_t", &kFamily<StudentT>},
      {"exponential", &kFamily<Exponential>},
      {"weibull", &kFamily<Weibull>},
      {"gamma", &kFamily<Gamma>},
      {"chi_squared", &kFamily<ChiSquared>},
      {"inverse_gamma", &kFamily<InverseGamma>},
      {"beta", &kFamily<Beta>},
      {"inverse_gaussian", &kFamily<InverseGaussian>},
      {"tweedie", &kFamily<Tweedie>},
      {"lomax", &kFamily<Lomax>},
      {"pareto", &kFamily<Pareto>},
      {"generalized_pareto", &kFamily<GeneralizedPareto>},
      {"generalized_extreme_value", &kFamily<GeneralizedExtremeValue>},
      {"uniform", &kFamily<Uniform>},
      {"beta_binomial", &kFamily<BetaBinomial>},
      {"poisson", &kFamily<Poisson>},
      {"binomial", &kFamily<Binomial>},
      {"negative_binomial", &kFamily<NegativeBinomial>},
  };
  for (const auto& [known, family] : families) {
    if (known == name) return *family;
  }
  throw std::invalid_argument("the core has no such family");
}

}  // namespace likely::likelihood
