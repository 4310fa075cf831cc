#include "linalg/absorb/factors.hpp"

#include <numeric>

namespace likely {
namespace {

constexpr Index kRun = 1 << 16;

// Calls body(row, code) on all threads. A code outside the levels is -1.
void each_code(const Numbers& codes, Index count, auto body) {
  codes.visit([&](const auto view) {
    parallel_indices(view.rows, kRun, [=](Index i) {
      const auto code = view(i, 0);
      const bool known = code > 0 ? code < static_cast<std::int32_t>(count) : code == 0;
      body(i, known ? static_cast<std::int32_t>(code) : -1);
    });
  });
}

}  // namespace

Factors::Factors(std::span<const Numbers> codes, std::span<const Index> counts,
                 const double* weights)
    : given(codes[0].rows()),
      others(std::ssize(codes) - 1),
      firsts(counts.size() + 1),
      starts(counts[0] + 2),
      positions(long_buffer<std::int32_t>(given)) {
  std::partial_sum(counts.begin(), counts.end(), firsts.begin() + 1);
  std::int32_t* const at = positions.data();
  each_code(codes[0], levels(),
            [=](Index i, std::int32_t code) { at[i] = std::isnan(weights[i]) ? -1 : code; });
  // A counting sort. Each level's count stands two places on, and ends as the next one's start.
  for_each_index(given, [&](Index i) { starts[at[i] + 2] += at[i] >= 0; });
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  for_each_index(given, [&](Index i) { at[i] = at[i] < 0 ? -1 : starts[at[i] + 1]++; });
  starts.pop_back();
  rows = starts.back();
  places = long_buffer<std::int32_t>(rows * others);
  for (Index f = 1; f <= others; ++f) {
    const auto first = static_cast<std::int32_t>(firsts[f] - levels());
    each_code(codes[f], counts[f],
              [=, out = places.data() + f - 1, step = others](Index i, std::int32_t code) {
                if (at[i] >= 0) out[at[i] * step] = first + std::max(code, 0);
              });
  }
}

void Factors::arrange(const double* from, double* to) const {
  parallel_indices(given, kRun, [=, at = positions.data()](Index i) {
    if (at[i] >= 0) to[at[i]] = from[i];
  });
}

std::vector<ConnectedSets> Factors::connected_sets(const double* weights) const {
  std::vector<ConnectedSets> all;
  for (Index second = 1; second <= others; ++second) {
    for (Index first = 0; first < second; ++first) all.push_back({first, second});
  }
  const Index pairs = std::ssize(all);
  parallel_for(pairs, rows < 32768 ? 1 : workers_for(pairs),
               [&](Index pair, int) { connect(all[pair], weights); });
  return all;
}

// Union and find among the second factor's levels. Each level of the first keeps one of them.
void Factors::connect(ConnectedSets& sets, const double* weights) const {
  const Index count = size(sets.second), front = size(sets.first);
  sets.labels.assign(front + count, -1);
  std::int32_t *const met = sets.labels.data(), *const parents = met + front;
  const auto find = [=](std::int32_t level) {
    while (parents[level] != level) level = parents[level] = parents[parents[level]];
    return level;
  };
  Index apart = front + count;
  for (Index l = 0; l < levels() && apart > 1; ++l) {
    if (l % kRun == kRun - 1) check_interrupt();
    for (Index i = starts[l]; i < starts[l + 1]; ++i) {
      if (weights && is_set_aside(weights[i])) continue;
      const std::int32_t* own = &places[i * others];
      const std::int32_t level = own[sets.second - 1] - (firsts[sets.second] - levels());
      std::int32_t& other =
          met[sets.first == 0 ? l : own[sets.first - 1] - (firsts[sets.first] - levels())];
      if (parents[level] < 0) parents[level] = level;
      if (other < 0) other = level, --apart;
      if (parents[other] == parents[level]) continue;
      const std::int32_t a = find(other), b = find(level);
      parents[std::max(a, b)] = std::min(a, b);
      apart -= a != b;
    }
  }
  // A parent comes before its children, so its label is there when they need it.
  for (Index l = 0; l < count; ++l) {
    if (parents[l] >= 0) parents[l] = parents[l] == l ? sets.count++ : parents[parents[l]];
  }
  for (Index l = 0; l < front; ++l) met[l] = met[l] < 0 ? -1 : parents[met[l]];
}

}  // namespace likely
