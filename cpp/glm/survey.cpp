#include "glm/survey.hpp"

#include "base/stirling.hpp"

namespace likely::glm {
namespace {

using Word = std::uint64_t;

LIKELY_INLINE bool tabulated(Pack counts) {
  constexpr double kRounder = 0x1p52;
  return !any((counts + kRounder - kRounder != counts) | (counts >= double{kTileRows}));
}

LIKELY_INLINE Pack look_up(const Column& table, Pack counts) {
  return each_lane(counts, [&](double count) { return table[static_cast<int>(count)]; });
}

LIKELY_INLINE Pack counts_from(Index first) {
  Pack counts{};
  for (int lane = 0; lane < kLanes; ++lane) counts[lane] = static_cast<double>(first + lane);
  return counts;
}

// The log of the Poisson mass at its own mean.
[[gnu::noinline]] Pack computed_peak(Pack y) {
  const Pack safe = y > 0.0 ? y : splat(1.0);
  return y > 0.0 ? -stirling(safe).value - log(safe) : Pack{};
}

LIKELY_INLINE Pack peak(Pack y) {
  static const Column table = [] {
    Column peaks;
    each_pack(kTileRows, [&](Index i) { store(peaks + i, computed_peak(counts_from(i))); });
    return peaks;
  }();
  return tabulated(y) ? look_up(table, y) : computed_peak(y);
}

// R's conventions: a Gaussian weight divides the variance, a binomial weight without trials counts
// trials, and any other weight multiplies the log-likelihood.
LIKELY_INLINE Pack constant(const Block& block, Index i) {
  const Rows& rows = block.plan.rows;
  const Pack y = load(block.y + i), w = load(block.w + i), prior = load(block.prior + i);
  switch (block.plan.family.law) {
    case Law::gaussian:
      return rows.weights ? 0.5 * w / prior * log(prior) : Pack{};
    case Law::gamma:
      return -w * log(y);
    case Law::inverse_gaussian:
      return -1.5 * w * log(y);
    case Law::poisson:
    case Law::negative_binomial:
      return w * peak(y);
    case Law::binomial:
      if (any(y * (1.0 - y) > 0.0)) {
        const Pack size = rows.trials ? load(block.trials + i) : prior;
        // Undoes the rounding of a count that was divided by its trials.
        const Pack whole = size * y + 0x1p52 - 0x1p52;
        const Pack count = abs(size * y - whole) < 1e-15 * whole ? whole : size * y;
        return w / size * (peak(count) + peak(max(size - count, Pack{})) - peak(size));
      }
      [[fallthrough]];
    default:
      return Pack{};
  }
}

void mix_response(const Block& block, Word* hashes) {
  dense::mix(block.y, block.padded, hashes);
  dense::mix(block.w, block.padded, hashes);
}

}  // namespace

bool check_response(const Block& block) {
  const Family& family = block.plan.family;
  double low = 0, high = kLargestValue;
  if (family.law == Law::gaussian) low = -kLargestValue;
  if (family.law == Law::binomial) high = 1;
  if (family.law == Law::multinomial) high = static_cast<double>(family.classes - 1);
  if (family.law == Law::gamma || family.law == Law::inverse_gaussian ||
      (family.law == Law::tweedie && family.shape > 2)) {
    low = std::numeric_limits<double>::denorm_min();
  }
  Mask good = ~Mask{};
  each_pack(block.padded, [&](Index i) {
    const Pack y = load(block.y + i);
    good &= (y >= low) & (y <= high) & (load(block.w + i) <= kLargestValue) &
            (abs(load(block.offset + i)) <= kLargestValue);
  });
  return !any(~good) && !block.bad_weight;
}

void add_survey(const Block& block, Sums& sums) {
  Pack nobs{}, weight{}, response{}, offset{}, constants{};
  Pack low = splat(kInfinity), high = -low;
  Mask fraction{};
  each_pack(block.padded, [&](Index i) {
    const Pack y = load(block.y + i), w = load(block.w + i), shift = load(block.offset + i);
    nobs += w > 0.0 ? load(block.frequency + i) : Pack{};
    weight += w;
    response += w * y;
    offset += w * shift;
    low = min(low, shift);
    high = max(high, shift);
    fraction |= y * (1.0 - y) > 0.0;
    constants += constant(block, i);
  });
  Survey& survey = sums.survey;
  survey.rows += static_cast<double>(block.rows.count - std::ssize(block.skipped));
  survey.nobs += sum(nobs);
  survey.weight += sum(weight);
  survey.response += sum(response);
  survey.offset += sum(offset);
  survey.offsets += {lowest(low), highest(high)};
  survey.fractions += any(fraction);
  survey.constant += sum(constants);
  for (Index k = 0; k < sums.class_weights.size(); ++k) {
    Pack total{};
    each_pack(block.padded, [&](Index i) {
      total += load(block.y + i) == static_cast<double>(k) ? load(block.w + i) : Pack{};
    });
    sums.class_weights[k] += sum(total);
  }
  alignas(64) Word hashes[kTileRows] = {};
  mix_response(block, hashes);
  survey.fingerprint += dense::sum_hashes(hashes, block.w, block.padded);
}

Word fingerprint(const Block& block) {
  alignas(64) Word hashes[kTileRows];
  const Word step = block.plan.rows.ordered;
  for (Index i = 0; i < block.padded; ++i) hashes[i] = step * (block.rows.first + i);
  block.tile.mix(hashes);
  mix_response(block, hashes);
  if (block.has_offset) dense::mix(block.offset, block.padded, hashes);
  if (block.plan.rows.frequencies) dense::mix(block.frequency, block.padded, hashes);
  return dense::sum_hashes(hashes, block.w, block.padded);
}

ThetaTerms::ThetaTerms(const Family& family) : theta_(family.shape) {
  if (family.law != Law::negative_binomial) return;
  each_pack(kTileRows, [&](Index i) {
    const Stirling terms = stirling(counts_from(i) + theta_);
    store(value_ + i, terms.value);
    store(first_ + i, terms.first);
    store(second_ + i, terms.second);
  });
}

void ThetaTerms::add(const Block& block, ThetaTotals& totals, double* cross) const {
  Pack constants{}, score{}, observed{}, squares{};
  const bool limit = block.plan.family.law != Law::negative_binomial;
  each_pack(block.padded, [&](Index i) {
    const Pack y = load(block.y + i), w = load(block.w + i), mean = load(block.means.mean + i);
    if (limit) {
      score += 0.5 * w * ((y - mean) * (y - mean) - y);
      return store(cross + i, Pack{});
    }
    const Stirling at = tabulated(y)
                            ? Stirling{look_up(value_, y), look_up(first_, y), look_up(second_, y)}
                            : stirling(y + theta_);
    const Pack inverse = 1.0 / (theta_ + mean), relative = (y - mean) * inverse;
    const Pack first = theta_ * (at.first - first_[0] + log1pmx(relative, (theta_ + y) * inverse));
    const Pack second = at.second - second_[0] + relative * relative / (theta_ + y);
    constants += w * (at.value - value_[0]);
    score += w * first;
    observed -= w * (theta_ * theta_ * second + first);
    squares += w * first * first;
    store(cross + i, -load(block.terms.score + i) * mean * inverse);
  });
  totals.constant += sum(constants);
  totals.score += sum(score);
  totals.observed += sum(observed);
  totals.squares += sum(squares);
}

}  // namespace likely::glm
