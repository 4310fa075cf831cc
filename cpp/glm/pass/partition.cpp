#include "glm/pass/partition.hpp"

#include <numeric>

#include "base/arrays.hpp"

namespace likely::glm {

Partition::Partition(const Numbers& codes, Index levels) : rows(codes.rows()), starts(levels + 1) {
  codes.visit([&](const auto view) {
    const auto each_row = [&](auto body) {
      for_each_index(rows, [&](Index i) {
        const auto code = static_cast<Index>(view(i, 0));
        if (code >= 0 && code < levels) body(i, code);
      });
    };
    each_row([&](Index, Index code) { ++starts[code + 1]; });
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    order.resize(starts.back());
    std::vector<Index> next = starts;
    each_row([&](Index i, Index code) { order[next[code]++] = i; });
  });
}

}  // namespace likely::glm
