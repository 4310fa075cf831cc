#include "linalg/codes.hpp"

#include "linalg/matrix.hpp"

namespace likely {
namespace {

struct Seen {
  std::vector<std::uint8_t> levels;  // after one for the rows that have none

  void operator+=(const Seen& other) {
    std::ranges::transform(levels, other.levels, levels.begin(), std::bit_or());
  }
};

}  // namespace

std::vector<std::uint8_t> levels_present(const Numbers& codes, Index levels, const Numbers& keep) {
  const auto mask =
      keep ? std::get<MatrixView<std::uint8_t>>(keep.view) : MatrixView<std::uint8_t>{};
  const auto scan = [&](Index first, Index end) {
    Seen seen{std::vector<std::uint8_t>(levels + 1)};
    codes.visit([=, out = seen.levels.data()](const auto view) {
      for (Index i = first; i < end; ++i) {
        const int kept = !mask.data || mask(i, 0);
        out[(level_of(view(i, 0), levels) + 1) & -kept] = 1;
      }
    });
    return seen;
  };
  // Most factors show all their levels in their first rows.
  const Index rows = codes.rows(), run = std::max<Index>(levels, 1 << 15);
  Seen all{std::vector<std::uint8_t>(levels + 1)};
  for (Index first = 0, length = 16 * levels + 256; first < rows; first += length, length *= 8) {
    const Index end = std::min(rows, first + length), pieces = ceil_div(end - first, run);
    all += ordered_sum(pieces, workers_for(pieces), [&](Index piece, int) {
      return scan(first + piece * run, std::min(end, first + (piece + 1) * run));
    });
    if (std::find(all.levels.begin() + 1, all.levels.end(), 0) == all.levels.end()) break;
  }
  all.levels.erase(all.levels.begin());
  return std::move(all.levels);
}

std::vector<double> level_totals(const Numbers& codes, Index levels, const Numbers& values) {
  const Index rows = codes.rows(), pieces = std::clamp<Index>(rows / (2 * levels + 32768), 1, 64);
  const Vector totals = ordered_sum(pieces, workers_for(pieces), [&](Index piece, int) {
    Vector own = Vector::Zero(2 * levels);
    const Index first = piece * rows / pieces;
    codes.visit([&](const auto code) {
      values.visit([&](const auto value) {
        for_each_index((piece + 1) * rows / pieces - first, [&](Index k) {
          const Index level = level_of(code(first + k, 0), levels);
          if (level >= 0) own.segment<2>(2 * level) += Eigen::Vector2d(value(first + k, 0), 1);
        });
      });
    });
    return own;
  });
  return {totals.begin(), totals.end()};
}

void combine_levels(std::span<const Numbers> codes, std::span<const Index> counts,
                    std::int64_t* keys) {
  for (std::size_t f = 0; f < codes.size(); ++f) {
    each_level_of(codes[f], counts[f], [=, count = counts[f]](Index i, std::int32_t level) {
      const std::int64_t before = f > 0 ? keys[i] : 0;
      keys[i] = (before | level) < 0 ? -1 : before * count + level;
    });
  }
}

}  // namespace likely
