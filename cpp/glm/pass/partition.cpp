#include "glm/pass/partition.hpp"

#include "linalg/codes.hpp"

namespace likely::glm {

Partition::Partition(const Numbers& codes, Index levels)
    : rows(codes.rows()), order_(long_buffer<Index>(rows)) {
  codes.visit([&, out = order_.data()](const auto view) {
    starts = sort_by_level<Index>(
        rows, levels, [=](Index i) { return level_of(view(i, 0), levels); },
        [=](Index i, Index place) { out[place] = i; });
  });
  order = {order_.data(), order_.data() + starts.back()};
}

}  // namespace likely::glm
