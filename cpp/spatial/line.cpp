#include "spatial/line.hpp"

#include "base/arrays.hpp"
#include "base/sort.hpp"

namespace likely::spatial {
namespace {

template <class Item>
void sort_line(const Points& points, Line& line) {
  constexpr bool with_rows = std::is_same_v<Item, Keyed>;
  const auto items = long_buffer<Item>(line.size);
  const auto read = [&](auto& view) {
    for_each_index(line.size, [&](Index i) {
      items[i].key = key_of(view(i, 0));
      if constexpr (with_rows) items[i].row = i;
    });
  };
  std::visit(read, points);
  sort_by_key(items.data(), line.size);
  for_each_index(line.size, [&](Index i) {
    line.values[i] = value_of(items[i].key);
    if constexpr (with_rows) line.rows[i] = items[i].row;
  });
}

}  // namespace

Line::Line(const Points& points, bool keep_rows)
    : size(rows_of(points)),
      values(long_buffer<double>(size)),
      rows(long_buffer<Index>(keep_rows ? size : 0)) {
  keep_rows ? sort_line<Keyed>(points, *this) : sort_line<Key>(points, *this);
}

std::pair<Line, Line> sorted_lines(const Points& x, const Points& y, bool keep_rows) {
  std::optional<Line> lines[2];
  do_both(std::min(rows_of(x), rows_of(y)),
          [&](Index which) { lines[which].emplace(which ? y : x, keep_rows); });
  return {std::move(*lines[0]), std::move(*lines[1])};
}

}  // namespace likely::spatial
