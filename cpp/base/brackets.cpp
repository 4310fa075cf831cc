#include "base/brackets.hpp"

#include <algorithm>

#include "base/parallel.hpp"
#include "base/simd.hpp"

namespace likely {
namespace {

constexpr Index kRun = 1 << 13;

void fill(std::span<const double> values, Bracket& bracket) {
  const double low = bracket.low, high = bracket.high;
  const Index count = std::ssize(values);
  // First the packs that hold any, and then their values. Neither loop has a branch to mispredict.
  const Buffer<double> kept(count + kLanes);
  Index size = 0, i = 0;
  Mask below{};
  for (; i + kLanes <= count; i += kLanes) {
    const Pack x = load(&values[i]);
    below -= x < low;
    store(&kept[size], x);
    size += kLanes * any((x >= low) & (x <= high));
  }
  for (int lane = 0; lane < kLanes; ++lane) bracket.below += below[lane];
  for (; i < count; ++i) bracket.below += (kept[size++] = values[i]) < low;
  double* end = kept.data();
  for (const double x : std::span(kept.data(), size)) {
    *end = x;
    end += (x >= low) & (x <= high);
  }
  bracket.inside.assign(kept.data(), end);
}

}  // namespace

std::pair<double, double> extremes(std::span<const double> values) {
  struct Ends {
    Pack low = splat(kInfinity), high = splat(-kInfinity), zero{};

    void add(Pack least, Pack greatest, Pack nothing) {
      low = min(low, least), high = max(high, greatest), zero += nothing;
    }
    void operator+=(const Ends& other) { add(other.low, other.high, other.zero); }
  };
  const Index count = std::ssize(values), pieces = std::max<Index>(count / (4 * kRun), 1);
  const Ends all = ordered_sum(pieces, workers_for(pieces), [&](Index piece, int) {
    Ends own;
    const auto add = [&](Pack x) { own.add(x, x, x - x); };
    Index i = piece * count / pieces, end = (piece + 1) * count / pieces;
    for (; i + kLanes <= end; i += kLanes) add(load(&values[i]));
    for (; i < end; ++i) add(splat(values[i]));
    return own;
  });
  return {lowest(all.low) + sum(all.zero), highest(all.high) + sum(all.zero)};
}

std::vector<double> hashed_below(std::span<const double> values, int halvings) {
  const Index count = std::ssize(values);
  std::vector<std::vector<double>> parts(ceil_div(count, kRun));
  parallel_for(std::ssize(parts), [&](Index piece) {
    const Buffer<double> kept(kRun);
    double* end = kept.data();
    for (const double x : values.subspan(piece * kRun, std::min(kRun, count - piece * kRun))) {
      // Adding zero makes the two zeros one.
      auto hash = std::bit_cast<std::uint64_t>(x + 0.0);
      for (int round = 0; round < 2; ++round) hash = (hash ^ hash >> 32) * 0x9E3779B97F4A7C15;
      *end = x;
      end += hash <= ~std::uint64_t{} >> halvings;
    }
    parts[piece].assign(kept.data(), end);
  });
  std::vector<double> all;
  for (const auto& part : parts) all.insert(all.end(), part.begin(), part.end());
  return all;
}

void fill_brackets(std::span<const double> values, std::vector<Bracket>& brackets) {
  const Index count = std::ssize(values);
  std::vector<std::vector<Bracket>> parts(ceil_div(count, kRun), brackets);
  parallel_for(std::ssize(parts), [&](Index piece) {
    const auto own = values.subspan(piece * kRun, std::min(kRun, count - piece * kRun));
    for (Bracket& each : parts[piece]) fill(own, each);
  });
  parallel_for(std::ssize(brackets), [&](Index k) {
    std::vector<double>& inside = brackets[k].inside;
    for (const std::vector<Bracket>& part : parts) {
      brackets[k].below += part[k].below;
      inside.insert(inside.end(), part[k].inside.begin(), part[k].inside.end());
    }
  });
}

}  // namespace likely
