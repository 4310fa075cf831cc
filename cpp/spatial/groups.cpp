#include "spatial/groups.hpp"

#include "base/arrays.hpp"
#include "base/random.hpp"
#include "base/sort.hpp"
#include "spatial/line.hpp"

namespace likely::spatial {
namespace {

// One-to-one for a single column. Adding zero makes -0 and 0 alike.
template <class T>
std::uint64_t hash_row(const MatrixView<T>& matrix, Index row, std::uint64_t salt) {
  std::uint64_t hash = 0;
  for (Index j = 0; j < matrix.cols; ++j) {
    const auto bits = std::bit_cast<std::uint64_t>(matrix(row, j) + 0.0);
    hash += scramble(bits ^ scramble(salt + j));
  }
  return hash;
}

// Gives up if two different rows share a hash.
template <class T>
std::optional<Groups> try_grouping(const MatrixView<T>& points, const MatrixView<double>& responses,
                                   std::uint64_t salt) {
  const Index size = points.rows, batch = ceil_div(1 << 16, points.cols);
  const auto items = long_buffer<Keyed>(size);
  parallel_indices(size, batch, [&](Index i) { items[i] = {hash_row(points, i, salt), i}; });
  sort_by_key(items.data(), size);

  Groups groups;
  bool collided = false;
  for_each_index(size, [&](Index i) {
    if (i == 0 || items[i].key != items[i - 1].key) return groups.starts.push_back(i);
    for (Index j = 0; j < points.cols; ++j) {
      collided |= points(items[i].row, j) != points(items[i - 1].row, j);
    }
  });
  if (collided) return {};
  groups.starts.push_back(size);
  for_each_index(std::ssize(groups.starts) - 1, [&](Index g) {
    Keyed* members = &items[groups.starts[g]];
    const Index count = groups.starts[g + 1] - groups.starts[g];
    if (count == 1) return;
    for (Index i = 0; i < count; ++i) members[i].key = hash_row(responses, members[i].row, salt);
    sort_by_key(members, count);
  });
  groups.rows.resize(size);
  for (Index i = 0; i < size; ++i) groups.rows[i] = items[i].row;
  return groups;
}

}  // namespace

Groups group_rows(const Points& points, const MatrixView<double>& responses) {
  for (std::uint64_t attempt = 1;; ++attempt) {
    const auto group = [&](auto& view) { return try_grouping(view, responses, scramble(attempt)); };
    if (auto groups = std::visit(group, points)) return std::move(*groups);
  }
}

}  // namespace likely::spatial
