#include "glm/pass/summary.hpp"

namespace likely::glm {
namespace {

using Word = std::uint64_t;

void mix_response(const Block& block, Word* hashes) {
  dense::mix(block.y, block.padded, hashes);
  dense::mix(block.w, block.padded, hashes);
}

}  // namespace

bool check_response(const Block& block) {
  const auto [low, high] = block.plan.family.traits.support;
  const bool whole = block.plan.family.traits.whole;
  Mask good = ~Mask{};
  each_pack(block.padded, [&](Index i) {
    const Pack y = load(block.y + i);
    if (whole) good &= (y + 0x1p52 - 0x1p52 == y) | (y > 0x1p52);
    good &= (y >= low) & (y <= high) & (load(block.w + i) <= kLargestValue) &
            (abs(load(block.offset + i)) <= kLargestValue);
  });
  return !any(~good) && !block.bad_weight;
}

void add_summary(const Block& block, Sums& sums) {
  Pack nobs{}, weight{}, response{}, offset{};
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
  });
  ResponseTotals& totals = sums.response;
  totals.rows += static_cast<double>(block.rows.count - std::ssize(block.skipped));
  totals.nobs += sum(nobs);
  totals.weight += sum(weight);
  totals.response += sum(response);
  totals.offset += sum(offset);
  totals.offsets += {lowest(low), highest(high)};
  totals.fractions += any(fraction);
  for (Index k = 0; k < sums.class_weights.size(); ++k) {
    Pack total{};
    each_pack(block.padded, [&](Index i) {
      total += load(block.y + i) == static_cast<double>(k) ? load(block.w + i) : Pack{};
    });
    sums.class_weights[k] += sum(total);
  }
  alignas(64) Word hashes[kTileRows] = {};
  mix_response(block, hashes);
  totals.fingerprint += dense::sum_hashes(hashes, block.w, block.padded);
}

Word fingerprint(const Block& block) {
  alignas(64) Word hashes[kTileRows];
  const Word step = block.plan.rows.ordered;
  for (Index i = 0; i < block.padded; ++i) hashes[i] = step * (block.rows.first + i);
  block.tile.mix(hashes);
  if (block.groups) block.groups->mix(hashes);
  mix_response(block, hashes);
  if (block.has_offset) dense::mix(block.offset, block.padded, hashes);
  if (block.plan.rows.frequencies) dense::mix(block.frequency, block.padded, hashes);
  return dense::sum_hashes(hashes, block.w, block.padded);
}

}  // namespace likely::glm
