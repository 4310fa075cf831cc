#include "spatial/dependence.hpp"

#include <numeric>

#include "base/random.hpp"
#include "spatial/tiles.hpp"

namespace likely::spatial {
namespace {

// The median of each coordinate over a few rows.
Cloud central_point(const Cloud& cloud) {
  const Index count = std::min<Index>(cloud.size(), 15);
  std::vector<double> centre(cloud.dims()), sample(count);
  for (Index j = 0; j < cloud.dims(); ++j) {
    for (Index i = 0; i < count; ++i)
      sample[i] = cloud.at((2 * i + 1) * cloud.size() / (2 * count), j);
    std::nth_element(sample.begin(), sample.begin() + count / 2, sample.end());
    centre[j] = sample[count / 2];
  }
  return Cloud(MatrixView<double>{centre.data(), 1, cloud.dims(), 0, 1});
}

// The distances among some points, less those of both from a central point.
class Shifted {
 public:
  explicit Shifted(const Points& points)
      : cloud_(points),
        matrix(cloud_, cloud_),
        unit_(matrix.unit()),
        radii_(round_up(cloud_.size(), kSide)),
        sums_(radii_.size()) {
    const Cloud centre = central_point(cloud_);
    const SummedDistances from_centre(centre, cloud_);
    Tiling(from_centre).run([&](const Tile& tile, Index, int) {
      TileValues values;
      from_centre.fill(tile, values);
      for (Index c = 0; c < tile.cols; ++c) radii_[tile.col + c] = values.at[0][c] * unit_;
    });
  }

  // Fills the tile, with zeros on the diagonal, and adds it to the sums of the rows.
  void take(const Tile& tile, TileValues& values) {
    matrix.fill(tile, values);
    const double *radii = radii_.data() + tile.col, unit = unit_;
    for (Index r = 0; r < tile.rows; ++r) {
      const double radius = radii_[tile.row + r];
      for (Index c = 0; c < kSide; c += kLanes) {
        store(&values.at[r][c], load(&values.at[r][c]) * unit - (load(radii + c) + radius));
      }
    }
    values.pad(tile, 0);
    for (Index r = 0; tile.diagonal && r < tile.rows; ++r) values.at[r][r] = 0;
    add_margins(tile, values, 1, sums_.data());
  }

  Marginals marginals(double squares) const {
    Marginals result{cloud_.size(), unit_, Buffer<Margin>(cloud_.size()), squares};
    for (Index i = 0; i < result.size; ++i) result.rows[i] = {-2 * radii_[i], sums_[i]};
    return result;
  }

 private:
  Cloud cloud_;

 public:
  const SummedDistances matrix;

 private:
  double unit_;
  std::vector<double> radii_, sums_;
};

// Zero where it is no more than the rounding of the distances themselves.
double variance(const Marginals& a, bool corrected) {
  double noise = 0;
  for (Index i = 0; i < a.size; ++i) noise += a.rows[i].diagonal * a.rows[i].diagonal;
  const double value = covariance(a.squares, a, a, nullptr, corrected).cleaned();
  return value > 16 * kEpsilon * kEpsilon * noise / a.size ? value : 0;
}

// A pairing changes only the sum of products and the products of row sums, both of plain distances.
class IndependenceTest {
 public:
  IndependenceTest(const Points& x, const Points& y, std::uint64_t seed)
      : y_points_(y),
        x_(x),
        y_(y),
        a_(x_, x_),
        b_(y_, y_),
        size_(x_.size()),
        seed_(seed),
        a_unit_(a_.unit()),
        b_unit_(b_.unit()),
        a_sums_(row_sums(a_, a_unit_)),
        b_sums_(row_sums(b_, b_unit_)) {}

  // Looking a distance up beats computing it again, where the matrices are small or the rows wide.
  Index exceedances(Index draws) const {
    const bool stored = size_ <= (y_.dims() > 24 ? 2048 : 192);
    return stored ? count_from_matrices(draws) : count_from_tiles(draws);
  }

 private:
  // Draw 0 is the observed pairing.
  void pair(std::vector<Index>& rows, Index draw) const { shuffle_rows(rows, size_, seed_, draw); }

  double margin_term(const std::vector<Index>& rows) const {
    Sum total;
    for (Index i = 0; i < size_; ++i) total += a_sums_[i] * b_sums_[rows[i]];
    return total.value() / size_;
  }

  static Rounded statistic(double products, double margins) {
    return {products - margins, products + margins};
  }

  // Each tile of x serves a batch of shuffled copies of y.
  Index count_from_tiles(Index draws) const {
    const Index batch = std::clamp<Index>((1 << 21) / (size_ * (y_.dims() + 1)), 1, 64);
    Rounded observed{};
    Index count = 0;
    for (Index first = 0; first <= draws; first += batch) {
      const Index width = std::min(batch, draws + 1 - first);
      std::vector<std::optional<Cloud>> copies(width);
      std::vector<double> margins(width);
      parallel_for(width, [&](Index i) {
        std::vector<Index> rows;
        pair(rows, first + i);
        copies[i].emplace(y_points_, rows.data(), size_);
        margins[i] = margin_term(rows);
      });
      const auto add = [&](const Tile& tile, SumArray& sums) {
        TileValues a, b;
        a_.fill(tile, a);
        scale(tile, a, a_unit_);
        for (Index i = 0; i < width; ++i) {
          if (y_.dims() > 256) check_interrupt();
          SummedDistances(*copies[i], *copies[i]).fill(tile, b);
          sums.add(i, tile.weight() * dot(tile, a, b, b_unit_));
        }
      };
      const SumArray products = Tiling(a_, 16 * width).sum(add, SumArray(width));
      for (Index i = 0; i < width; ++i) {
        const Rounded drawn = statistic(products[i], margins[i]);
        if (first + i == 0) observed = drawn;
        count += first + i > 0 && drawn.reaches(observed);
      }
    }
    return count;
  }

  Buffer<double> stored(const SummedDistances& matrix, double unit) const {
    auto result = long_buffer<double>(size_ * size_);
    Tiling(matrix, 0, true).run([&](const Tile& tile, Index, int) {
      TileValues values;
      matrix.fill(tile, values);
      scale(tile, values, unit);
      for (Index r = 0; r < tile.rows; ++r) {
        std::copy_n(values.at[r], tile.cols, &result[(tile.row + r) * size_ + tile.col]);
      }
    });
    return result;
  }

  Index count_from_matrices(Index draws) const {
    const Buffer<double> a = stored(a_, a_unit_), b = stored(b_, b_unit_);
    const auto evaluate = [&](Index draw) {
      std::vector<Index> rows;
      pair(rows, draw);
      Sum products;
      for (Index i = 1; i < size_; ++i) {
        const double *left = &a[i * size_], *right = &b[rows[i] * size_];
        double chains[4] = {};
        Index j = 0;
        for (; j + 4 <= i; j += 4) {
          for (int c = 0; c < 4; ++c) chains[c] += left[j + c] * right[rows[j + c]];
        }
        for (; j < i; ++j) chains[0] += left[j] * right[rows[j]];
        products += (chains[0] + chains[1]) + (chains[2] + chains[3]);
      }
      return statistic(products.value(), margin_term(rows));
    };
    const Rounded observed = evaluate(0);
    std::atomic<Index> count = 0;
    parallel_for(draws, [&](Index i) { count += evaluate(i + 1).reaches(observed); });
    return count;
  }

  const Points& y_points_;
  Cloud x_, y_;
  SummedDistances a_, b_;
  Index size_;
  std::uint64_t seed_;
  double a_unit_, b_unit_;
  std::vector<double> a_sums_, b_sums_;
};

}  // namespace

Rounded covariance(double products, const Marginals& a, const Marginals& b, const Index* partner,
                   bool corrected) {
  Sum entries, margins, a_total, b_total;
  entries += products;
  const double diagonal = corrected ? 0 : 1, n = a.size;
  for_each_index(a.size, [&](Index i) {
    const Margin &x = a.rows[i], &y = b.rows[partner ? partner[i] : i];
    const double x_sum = x.rest + diagonal * x.diagonal, y_sum = y.rest + diagonal * y.diagonal;
    entries += diagonal * x.diagonal * y.diagonal;
    margins += x_sum * y_sum, a_total += x_sum, b_total += y_sum;
  });
  const double terms[] = {
      entries.value(), -2 * margins.value() / (corrected ? n - 2 : n),
      a_total.value() * b_total.value() / (corrected ? (n - 1) * (n - 2) : n * n)};
  const double pairs = n * (corrected ? n - 3 : n);
  return {(terms[0] + terms[1] + terms[2]) / pairs,
          (std::abs(terms[0]) + std::abs(terms[1]) + std::abs(terms[2])) / pairs};
}

Dependence dependence(double products, const Marginals& a, const Marginals& b, const Index* partner,
                      bool corrected) {
  double joint, spread;
  do_both(a.size, [&](Index which) {
    if (which == 0) {
      joint = covariance(products, a, b, partner, corrected).cleaned();
    } else {
      spread = std::sqrt(variance(a, corrected) * variance(b, corrected));
    }
  });
  if (spread == 0) return {0, 0};
  const double ratio = std::clamp(joint / spread, -1.0, 1.0);
  if (corrected) return {std::ldexp(joint, -std::ilogb(a.unit) - std::ilogb(b.unit)), ratio};
  return {std::sqrt(std::max(0.0, joint)) / (std::sqrt(a.unit) * std::sqrt(b.unit)),
          std::sqrt(std::max(0.0, ratio))};
}

void shuffle_rows(std::vector<Index>& rows, Index count, std::uint64_t seed, Index draw) {
  rows.resize(count);
  std::iota(rows.begin(), rows.end(), 0);
  if (draw > 0) Random(seed, draw).shuffle(rows.data(), count);
}

Dependence distance_dependence(const Points& x, const Points& y, bool corrected) {
  if (dims_of(x) == 1 && dims_of(y) == 1) {
    const auto [a, b] = sorted_lines(x, y, true);
    return dependence_on_lines(a, b, corrected);
  }
  Shifted a(x), b(y);
  const auto add = [&](const Tile& tile, SumArray& sums) {
    TileValues left, right;
    a.take(tile, left), b.take(tile, right);
    const double twice = 2 * tile.weight();
    sums.add(0, twice * dot(tile, left, right));
    sums.add(1, twice * dot(tile, left, left));
    sums.add(2, twice * dot(tile, right, right));
  };
  const SumArray sums = Tiling(a.matrix, dims_of(y) + 32).sum(add, SumArray(3), true);
  return dependence(sums[0], a.marginals(sums[1]), b.marginals(sums[2]), nullptr, corrected);
}

Index dependence_exceedances(const Points& x, const Points& y, Index draws, std::uint64_t seed) {
  if (dims_of(x) == 1 && dims_of(y) == 1) {
    const auto [a, b] = sorted_lines(x, y, true);
    return exceedances_on_lines(a, b, draws, seed);
  }
  // The second is computed again for each draw, so it should be the narrower.
  const bool swap = dims_of(y) > dims_of(x);
  return IndependenceTest(swap ? y : x, swap ? x : y, seed).exceedances(draws);
}

}  // namespace likely::spatial
