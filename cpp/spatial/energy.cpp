#include "spatial/energy.hpp"

#include "base/random.hpp"
#include "spatial/lanes.hpp"
#include "spatial/line.hpp"
#include "spatial/tiles.hpp"

namespace likely::spatial {
namespace {

// From the sums of distances over ordered pairs, within samples of n and m and between them.
Rounded energy_of(double within_x, double between, double within_y, double n, double m) {
  const double apart = 2 * between / (n * m), together = within_x / (n * n) + within_y / (m * m);
  return {apart - together, apart + together};
}

double total_distance(const SummedDistances& matrix, double unit) {
  const Sum total = Tiling(matrix).sum<Sum>([&](const Tile& tile, Sum& part) {
    TileValues values;
    matrix.fill(tile, values);
    Pack sums[kPacksAcross] = {};
    for (Index r = 0; r < tile.rows; ++r) {
      for (int p = 0; p < kPacksAcross; ++p) sums[p] += load(&values.at[r][p * kLanes]) * unit;
    }
    for (int p = 1; p < kPacksAcross; ++p) sums[0] += sums[p];
    part += tile.weight() * sum(sums[0]);
  });
  return (matrix.symmetric() ? 2 : 1) * total.value();
}

// Twice the integral of the squared difference between the distribution functions, which cannot
// cancel. That difference is held as a whole number of steps of 1 / nm.
class Cramer {
 public:
  Cramer(Index n, Index m, double start, double end)
      : n_(n), m_(m), last_(start), unit_(unit_of_length(end - start)) {}

  void pass(double position, Index in_x) {
    const double difference = difference_;
    integral_ += difference * difference * ((position - last_) * unit_);
    difference_ += in_x * (n_ + m_) - n_, last_ = position;
  }

  double value() const {
    const double steps = static_cast<double>(n_) * m_;
    return 2 * (integral_.value() / steps / steps) / unit_;
  }

 private:
  Index n_, m_, difference_ = 0;
  double last_, unit_;
  Sum integral_;
};

double energy_on_line(const Line& x, const Line& y) {
  Cramer sweep(x.size, y.size, std::min(x.front(), y.front()), std::max(x.back(), y.back()));
  Index i = 0, j = 0;
  for_each_index(x.size + y.size, [&](Index) {
    const double a = i < x.size ? x[i] : kInfinity, b = j < y.size ? y[j] : kInfinity;
    const Index in_x = a <= b;
    sweep.pass(std::min(a, b), in_x);
    i += in_x, j += 1 - in_x;
  });
  return sweep.value();
}

// The divisions of the pooled rows, each as one bit a row that marks the smaller sample.
struct Divisions {
  Index total, first;
  std::uint64_t seed;

  Index marked() const { return std::min(first, total - first); }
  Index words() const { return ceil_div(total, 64); }
  bool observed(Index row) const { return (row < first) == (first == marked()); }

  // Floyd's sampling without replacement, into words that start at zero and lie `step` apart.
  void draw(Index number, std::uint64_t* bits, Index step) const {
    Random random(seed, number);
    for_each_index(marked(), [&](Index i) {
      const Index last = total - marked() + i, pick = random.below(last + 1);
      const Index row = bits[(pick >> 6) * step] >> (pick & 63) & 1 ? last : pick;
      bits[(row >> 6) * step] |= 1ull << (row & 63);
    });
  }
};

Index exceedances_on_line(const Line& line, const Divisions& divisions, Index draws) {
  const auto energy = [&](auto is_marked) {
    Cramer sweep(divisions.marked(), line.size - divisions.marked(), line.front(), line.back());
    for_each_index(line.size, [&](Index i) { sweep.pass(line[i], is_marked(i)); });
    return sweep.value();
  };
  const double seen = energy([&](Index i) { return divisions.observed(line.rows[i]); });
  // Differences between decimals that should be equal differ by the rounding of the values
  // themselves.
  const double enough = seen * (1 - 1e-11);
  std::atomic<Index> count = 0;
  parallel_indices(draws, ceil_div(1 << 14, line.size), [&](Index number) {
    std::vector<std::uint64_t> bits(divisions.words());
    divisions.draw(number, bits.data(), 1);
    if (energy([&](Index i) { return bits[i >> 6] >> (i & 63) & 1; }) >= enough) ++count;
  });
  return count;
}

// The sum of a tile over some of its rows and columns.
double marked_sum(const TileValues& values, std::uint64_t rows, std::uint64_t columns) {
  constexpr int packs = 8;
  Pack total{};
  for (Index start = 0; start < kSide; start += packs * kLanes) {
    Pack down[packs] = {};
    for (auto left = rows; left != 0; left &= left - 1) {
      const double* row = values.at[std::countr_zero(left)] + start;
      for (int p = 0; p < packs; ++p) down[p] += load(row + p * kLanes);
    }
    for (int p = 0; p < packs; ++p, columns >>= kLanes) {
      total += select(columns & ((1 << kLanes) - 1), down[p], Pack{});
    }
  }
  return sum(total);
}

// Each tile is computed once for a batch of divisions. Only the pairs within the marked sample need
// it, because the other sums follow from the row sums.
class EnergyTest {
 public:
  EnergyTest(const Points& pooled, const Divisions& divisions)
      : cloud_(pooled),
        matrix_(cloud_, cloud_),
        divisions_(divisions),
        unit_(matrix_.unit()),
        margins_(row_sums(matrix_, unit_)) {
    for (const double margin : margins_) total_ += margin;
  }

  Index exceedances(Index draws) const {
    const Index batch = std::clamp<Index>((1 << 21) / divisions_.words(), 16, 1024);
    Index count = 0;
    for (Index done = 0; done < draws; done += batch) {
      const auto energies = evaluate(done, std::min(batch, draws - done));
      for (Index i = 1; i < std::ssize(energies); ++i) count += energies[i].reaches(energies[0]);
    }
    return count;
  }

 private:
  // The observed division, and then some random ones.
  std::vector<Rounded> evaluate(Index first_draw, Index draws) const {
    const Index width = draws + 1;
    std::vector<std::uint64_t> bits(divisions_.words() * width);
    for (Index row = 0; row < divisions_.total; ++row) {
      bits[(row >> 6) * width] |= std::uint64_t{divisions_.observed(row)} << (row & 63);
    }
    parallel_indices(draws, 64,
                     [&](Index i) { divisions_.draw(first_draw + i, &bits[i + 1], width); });
    const auto sums =
        Tiling(matrix_, width)
            .sum([&](const Tile& tile, SumArray& part) { add(tile, bits.data(), part); },
                 SumArray(2 * width));
    const double n = divisions_.marked(), m = divisions_.total - n;
    std::vector<Rounded> energies;
    for (Index i = 0; i < width; ++i) {
      const double within = sums[2 * i], margin = sums[2 * i + 1];
      energies.push_back(
          energy_of(within, margin - within, total_.value() - 2 * margin + within, n, m));
    }
    return energies;
  }

  // For each division, the sum within the marked sample and the sum of its row sums.
  void add(const Tile& tile, const std::uint64_t* bits, SumArray& sums) const {
    TileValues values;
    matrix_.fill(tile, values);
    scale(tile, values, unit_);
    const Index width = sums.size() / 2;
    const auto *rows = bits + tile.row / kSide * width, *columns = bits + tile.col / kSide * width;
    for (Index i = 0; i < width; ++i) {
      sums.add(2 * i, 2 * tile.weight() * marked_sum(values, rows[i], columns[i]));
      for (auto left = tile.diagonal ? rows[i] : 0; left != 0; left &= left - 1) {
        sums.add(2 * i + 1, margins_[tile.row + std::countr_zero(left)]);
      }
    }
  }

  Cloud cloud_;
  SummedDistances matrix_;
  Divisions divisions_;
  double unit_;
  std::vector<double> margins_;
  Sum total_;
};

}  // namespace

double energy_distance(const Points& x, const Points& y) {
  if (dims_of(x) == 1) {
    const auto [a, b] = sorted_lines(x, y);
    return energy_on_line(a, b);
  }
  const bool swap = rows_of(x) > rows_of(y);
  const Cloud a(swap ? y : x), b(swap ? x : y);
  const double unit = SummedDistances(a, b).unit();
  const Rounded energy = energy_of(total_distance({a, a}, unit), total_distance({a, b}, unit),
                                   total_distance({b, b}, unit), a.size(), b.size());
  return std::max(0.0, energy.cleaned()) / unit;
}

Index energy_exceedances(const Points& pooled, Index first, Index draws, std::uint64_t seed) {
  const Divisions divisions{rows_of(pooled), first, seed};
  if (dims_of(pooled) == 1) return exceedances_on_line(Line(pooled, true), divisions, draws);
  return EnergyTest(pooled, divisions).exceedances(draws);
}

}  // namespace likely::spatial
