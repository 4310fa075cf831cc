// Points on a lattice have exact distances, so the kernels must match plain loops to the bit.
#include <algorithm>
#include <cmath>

#include "base/random.hpp"
#include "check.hpp"
#include "spatial/pairs.hpp"
#include "spatial/queries.hpp"

namespace likely::tests {
namespace {

using namespace spatial;

struct Lattice {
  Lattice(Index rows, Index dims) : values(rows * dims), view{values.data(), rows, dims, dims, 1} {
    Random random(rows, dims);
    for (double& value : values) value = random.below(12);
  }

  double distance(Index i, const Lattice& other, Index j) const {
    double squares = 0;
    for (Index c = 0; c < view.cols; ++c) {
      const double difference = view(i, c) - other.view(j, c);
      squares += difference * difference;
    }
    return std::sqrt(squares);
  }

  std::vector<double> values;
  MatrixView<double> view;
};

void check_searches(Index rows, Index dims, Index count, Index k, Route route) {
  const Lattice points(rows, dims), queries(count, dims);
  KDTree tree = KDTree::of(points.view, 2);
  tree.add_narrow_copy();
  std::vector<double> distances(count * k), radii(count);
  std::vector<Index> found(count * k);
  nearest(tree, queries.view, k, route, distances.data(), found.data());
  for (Index q = 0; q < count; ++q) radii[q] = distances[q * k + k - 1];
  const auto balls = within(tree, queries.view, radii.data(), route, rows * count);
  for (Index q = 0; q < count; q += 1 + count / 12) {
    std::vector<std::pair<double, Index>> wanted;
    for (Index i = 0; i < rows; ++i) {
      if (const double d = queries.distance(q, points, i); d <= radii[q]) wanted.emplace_back(d, i);
    }
    std::sort(wanted.begin(), wanted.end());
    CHECK(std::ssize(wanted) >= k && balls->lists[q].count == std::ssize(wanted));
    for (Index i = 0; i < k; ++i) {
      CHECK(wanted[i] == std::pair(distances[q * k + i], found[q * k + i]));
      CHECK(wanted[i].second == balls->lists[q].row[i]);
    }
  }
}

const Case searches("every route finds the nearest points", [] {
  for (const Route route : {Route::automatic, Route::tree, Route::exhaustive}) {
    check_searches(1, 2, 1, 1, route);
    check_searches(30'001, 3, 601, 5, route);
    check_searches(5003, 7, 99, 70, route);
    check_searches(2501, 21, 301, 10, route);
    check_searches(2501, 21, 1, 3, route);
    check_searches(2501, 12, 2, 3, route);
    check_searches(601, 161, 9, 4, route);
    check_searches(17'003, 33, 521, 10, route);
  }
});

const Case pairs("tiles and lines cover every pair", [] {
  for (const auto& [n, dims] :
       {std::pair<Index, Index>{2, 2}, {67, 9}, {901, 1}, {901, 3}, {601, 20}}) {
    const Lattice x(n, dims);
    std::vector<double> matrix(n * n), nearest(n), farthest(n);
    distance_matrix({x.view, std::nullopt}, matrix.data());
    extremes(x.view, 2, nearest.data(), farthest.data());
    std::vector<double> first_row(n);
    distance_matrix({MatrixView<double>{x.values.data(), 1, dims, dims, 1}, x.view},
                    first_row.data());
    CHECK(std::equal(first_row.begin(), first_row.end(), matrix.begin()));
    double total = 0;
    Index close = 0;
    for (Index i = 0; i < n; ++i) {
      double least = kInfinity, most = 0;
      for (Index j = 0; j < n; ++j) {
        const double distance = x.distance(i, x, j);
        CHECK(matrix[i * n + j] == distance);
        if (j != i) least = std::min(least, distance), most = std::max(most, distance);
        if (j < i) total += distance, close += distance < 5;
      }
      CHECK(nearest[i] == least && farthest[i] == most);
    }
    const Index count = n * (n - 1) / 2;
    const double edges[] = {0, 5, 99};
    CHECK(std::abs(summarize({x.view, std::nullopt}).mean * count - total) <= 1e-10 * total);
    CHECK(histogram({x.view, std::nullopt}, edges) == std::vector{close, count - close});
  }
});

}  // namespace
}  // namespace likely::tests
