// The loops over a block of rows, written once for every law.
#include "likelihood/family.hpp"

#include <algorithm>
#include <optional>
#include <stdexcept>

#include "likelihood/count_laws.hpp"
#include "likelihood/location_laws.hpp"
#include "likelihood/shape_laws.hpp"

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

// Gives the drift and gaps of each lane.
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
    moments.gaps[k] = summary.gaps[k] / summary.weight -
                      std::lerp(first.gaps[k][0], second.gaps[k][0], moments.neighbour_share);
  }
  return moments;
}

// Sums logs as the log of a product, which is several times quicker. That cancels if the rows lie
// close together, so there is no result then, or if a ratio is not a normal positive number.
template <class Statistic>
std::optional<Summary> summary_by_products(const Frame frame, Block rows) {
  using likely::detail::Bits;
  constexpr std::size_t kLogs = decltype(Statistic::ratios(Pack{}, frame)){}.size();
  constexpr auto kOne = std::bit_cast<std::uint64_t>(1.0);
  static_assert(kBlockRows / kLanes < 1024, "a product of mantissas must not overflow");
  Pack low = splat(kInfinity), high = -low, total{}, excesses[kLogs] = {}, mantissas[kLogs];
  Bits exponents[kLogs] = {};
  std::ranges::fill(mantissas, splat(1.0));
  for (Index i = 0; i < rows.size; i += kLanes) {
    const Pack x = load(rows.x + i);
    low = min(x, low);
    high = max(x, high);
    total += x;
    const auto ratios = Statistic::ratios(x, frame);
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
                  .drift = sum(excesses[0])};
  for (std::size_t k = 0; k < kLogs; ++k) {
    const Pack twos = __builtin_convertvector(exponents[k], Pack) - 1023 * count / kLanes;
    summary.gaps[k] = sum(twos * std::numbers::ln2 + log_once(mantissas[k]) - excesses[k]);
    const Pack least = min(Statistic::ratios(low, frame)[k], Statistic::ratios(high, frame)[k]);
    const bool apart = summary.gaps[k] < -1e-4 * count && summary.gaps[k] > -kInfinity;
    if (!apart || any(~(least >= DBL_MIN))) return std::nullopt;
  }
  return summary.lowest() > 0 ? std::optional(summary) : std::nullopt;
}

template <class Law>
class FamilyOf final : public Family {
  static constexpr int N = Law::kTraits.size;
  static constexpr bool kCounts = Law::kTraits.counts;
  using Statistic = typename Law::Statistic;

  [[gnu::noinline]] static Law build(const Packs& packs) { return Law(packs); }

  static Pack log_density(const Law& law, Pack x) {
    const Mask inside = law.inside(x);
    const Pack safe = inside ? x : splat(Law::kSomePoint);
    const Pack value = law.kernel(safe).value() + law.carrier(safe);
    if (!any(~inside)) [[likely]]
      return value;
    return inside ? value : x == x ? law.outside(x) : x;
  }

  // Whether all the probability lies above x.
  static Mask below(Pack x) { return kCounts ? x < Law::kLow : x <= Law::kLow; }

  template <int M>
  [[gnu::noinline]] static Tail<M> any_tail(const Law& law, Pack x) {
    const Mask above = x >= law.high, inside = ~(below(x) | above) & (x == x);
    const Pack safe = inside ? x : splat(Law::kSomePoint);
    const Tail<M> tail = law.template tail<M>(kCounts ? whole_part(safe) : safe);
    const Jet<M> nothing = constant<M>(x == x ? splat(-kInfinity) : x);
    return {select(inside, tail.log_probability, nothing), inside ? tail.upper : above};
  }

  static Pack quantile(const Law& law, Pack q, bool upper) {
    const Level given{q, 1.0 - q}, level = upper ? given.mirrored() : given;
    if constexpr (kCounts) {
      return search_count(level, upper, law.range(level), [&](Pack k) {
        return Probe{any_tail<0>(law, k), law.kernel(k).value() + law.carrier(k)};
      });
    } else if constexpr (requires { law.quantile(level); }) {
      return law.quantile(level);
    } else {
      throw std::logic_error("this quantile has a closed form, which Python holds");
    }
  }

  [[gnu::noinline]] static Deviation deviate(Pack x, const Frame& frame) {
    return Statistic::of(x, frame);
  }

  [[gnu::noinline]] static Terms observed_terms(const Law& shared, Block rows, bool carrier) {
    const Law law = shared;
    Jet<N> total;
    for (Index i = 0; i < rows.size; i += kLanes) {
      const Pack x = load(rows.x + i), weight = load(rows.weights + i);
      Jet<N> jet = law.kernel(x);
      if (kCounts && carrier) jet.value() += law.carrier(x);
#pragma GCC unroll 16
      for (int k = 0; k < jet.kParts; ++k) total.parts[k] += weight * jet.parts[k];
    }
    return total_of(total);
  }

 public:
  FamilyOf() : Family(Law::kTraits) {}

  void apply(Function function, const Parameters& parameters, const Varying& varying,
             const double* x, Index size, double* out) const override {
    const bool density = function == Function::logpdf || function == Function::pdf;
    const Index run = varying == Varying{} ? size : kLanes;
    Packs packs = packs_of(parameters);
    for (Index begin = 0; begin < size; begin += run) {
      for (int j = 0; j < kMostParameters; ++j) {
        if (varying[j] != nullptr) packs[j] = load(varying[j] + begin);
      }
      const Law law = build(packs);
      if (density) {
        for (Index i = begin; i < begin + run; i += kLanes) {
          store(out + i, log_density(law, load(x + i)));
        }
      } else if (function == Function::ppf || function == Function::isf) {
        for (Index i = begin; i < begin + run; i += kLanes) {
          store(out + i, quantile(law, load(x + i), function == Function::isf));
        }
      } else {
        for (Index i = begin; i < begin + run; i += kLanes) {
          store(out + i, of_tail(any_tail<0>(law, load(x + i)), function));
        }
      }
    }
    if (function == Function::pdf) exponentiate(out, size);
  }

  Summary summarise(const Frame& shared, Block rows, bool censored) const override {
    const Frame frame = shared;
    if constexpr (requires { Statistic::ratios(Pack{}, frame); }) {
      if (rows.plain) {
        if (const auto summary = summary_by_products<Statistic>(frame, rows)) return *summary;
      }
    }
    const Pack one = splat(1.0);
    const Law law = build({one, splat(frame.trials), one});
    Pack low = splat(kInfinity), high = -low, weights{}, total{}, carrier{};
    Deviation sums{};
    Mask valid = ~Mask{};
    for (Index i = 0; i < rows.size; i += kLanes) {
      Pack x = load(rows.x + i);
      const Pack weight = load(rows.weights + i);
      low = min(x, low);
      high = max(x, high);
      weights += weight;
      total += weight * x;
      if (censored) {
        // A value censored at 0 says nothing, but is no mistake.
        valid &= x < law.high;
        if (Law::kLow == 0 && !kCounts) x = x == 0.0 ? splat(frame.centre) : x;
      }
      valid &= law.inside(x);
      const Deviation deviation = Statistic::of(x, frame);
      sums.drift += weight * deviation.drift;
      sums.gaps[0] += weight * deviation.gaps[0];
      sums.gaps[1] += weight * deviation.gaps[1];
      if (kCounts) carrier += weight * law.carrier(x);
    }
    return {.negated_lowest = -lowest(low),
            .highest = censored ? -kInfinity : highest(high),
            .highest_censored = censored ? highest(high) : -kInfinity,
            .invalid = any(~valid) ? 1.0 : 0.0,
            .weight = sum(weights),
            .censored_weight = censored ? sum(weights) : 0,
            .total = sum(total),
            .drift = sum(sums.drift),
            .gaps = {sum(sums.gaps[0]), sum(sums.gaps[1])},
            .carrier = sum(carrier)};
  }

  Moments moments(const Frame& frame, const Summary& summary) const override {
    const double mean = Statistic::point(summary.drift / summary.weight, frame);
    return moments_at(std::clamp(mean, summary.lowest(), summary.top()), deviate, frame, summary);
  }

  Terms terms(const Parameters& parameters, Block rows, bool censored) const override {
    const Law law = build(packs_of(parameters));
    if (!censored) return observed_terms(law, rows, true);
    Jet<N> total;
    for (Index i = 0; i < rows.size; i += kLanes) {
      total = total + log_tail(any_tail<N>(law, load(rows.x + i)), true) * load(rows.weights + i);
    }
    return total_of(total);
  }

  Terms terms(const Parameters& parameters, const Moments& moments) const override {
    if constexpr (Law::kTraits.exponential) {
      const Law law = build(packs_of(parameters));
      const double shared = moments.weight * moments.neighbour_share;
      double x[kLanes], weights[kLanes] = {moments.weight - shared, shared};
      std::ranges::fill(x, moments.mean);
      x[1] = moments.neighbour;
      Jet<N> gaps;
      int k = 0;
      for (const Jet<N>& coefficient : law.natural(moments.frame)) {
        gaps = gaps + coefficient * Pack{moments.weight * moments.gaps[k++]};
      }
      Terms total = observed_terms(law, {x, weights, kLanes}, false);
      total.loglik += moments.carrier;
      return total += total_of(gaps);
    } else {
      throw std::logic_error("only an exponential family has sufficient moments");
    }
  }

  Parameters start(const Moments& moments) const override { return Law::start(moments); }
};

template <class Law>
const FamilyOf<Law> kFamily;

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
  gaps = {gaps[0] + other.gaps[0], gaps[1] + other.gaps[1]};
  carrier += other.carrier;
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
