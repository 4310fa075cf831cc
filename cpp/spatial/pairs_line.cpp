// All the pairs of sorted points, without visiting them.
#include "base/arrays.hpp"
#include "spatial/pairs.hpp"

namespace likely::spatial {
namespace {

// The points that a sweep has passed. They are measured from the last, so every term is positive.
class Passed {
 public:
  explicit Passed(double unit) : unit_(unit) {}

  void add(double position) {
    if (count > 0) {
      const double deviation = mean_distance(position);
      squares += deviation * deviation * (count / (count + 1));
      total_ += count * ((position - last_) * unit_);
    }
    last_ = position, ++count;
  }

  double mean_distance(double position) const {
    return (position - last_) * unit_ + total_.value() / count;
  }

  double count = 0;
  // Of the deviations from their mean.
  Sum squares;

 private:
  double unit_, last_ = 0;
  Sum total_;
};

// Calls visit(position, previous, passed) for each point of x with points of y before it. A tie
// counts if `ties`, and within one line a point has before it just those of lower rank.
template <class Visit>
void sweep(const Line& x, const Line& y, bool ties, double unit, Visit visit) {
  Passed passed(unit);
  Index j = 0;
  for_each_index(x.size, [&](Index i) {
    const auto before = [&] { return &x == &y ? j < i : y[j] < x[i] || (ties && y[j] == x[i]); };
    for (; j < y.size && before(); ++j) passed.add(y[j]);
    if (j > 0) visit(x[i], y[j - 1], passed);
  });
}

// The pairs in which the point of x lies at least `edge` beyond that of y.
Index count_beyond(const Line& x, const Line& y, double edge) {
  Index total = 0;
  for (Index i = 0, j = 0; i < x.size; check_interrupt()) {
    for (Index step = 0; step < (1 << 20) && i < x.size; ++step) {
      const Index beyond = (j < y.size) & (x[i] - y[std::min(j, y.size - 1)] >= edge);
      total += j & (beyond - 1), j += beyond, i += 1 - beyond;
    }
  }
  return total;
}

double count_pairs(const Line& x, const Line* y) {
  return y ? static_cast<double>(x.size) * y->size : x.size * (x.size - 1.0) / 2;
}

}  // namespace

Summary summarize(const Line& x, const Line* y) {
  const Line& other = y ? *y : x;
  const double most = std::max(x.back() - other.front(), other.back() - x.front());
  const double unit = unit_of_length(most), count = count_pairs(x, y);
  const auto each_point = [&](auto visit) {
    sweep(x, other, true, unit, visit);
    if (y) sweep(other, x, false, unit, visit);
  };
  Sum total, squares;
  double least = most;
  each_point([&](double position, double previous, const Passed& passed) {
    total += passed.count * passed.mean_distance(position);
    least = std::min(least, position - previous);
  });
  const double mean = std::clamp(total.value() / count, least * unit, most * unit);
  each_point([&](double position, double, const Passed& passed) {
    const double deviation = passed.mean_distance(position) - mean;
    squares += passed.squares.value() + passed.count * deviation * deviation;
  });
  return {mean / unit, std::sqrt(squares.value() / count) / unit, std::abs(least), std::abs(most)};
}

std::vector<Index> histogram(const Line& x, const Line* y, std::span<const double> edges) {
  const Index bins = std::ssize(edges) - 1;
  const Index all = y ? x.size * y->size : x.size * (x.size - 1) / 2;
  std::vector<Index> counts(bins + 1);
  parallel_for(bins + 1, [&](Index e) {
    const double edge = e < bins ? edges[e] : std::nextafter(edges[e], kInfinity);
    counts[e] = edge <= 0 ? all
                : y       ? count_beyond(x, *y, edge) + count_beyond(*y, x, edge)
                          : count_beyond(x, x, edge);
  });
  for (Index b = 0; b < bins; ++b) counts[b] -= counts[b + 1];
  counts.pop_back();
  return counts;
}

void extremes(const Line& line, double* nearest, double* farthest) {
  for_each_index(line.size, [&](Index i) {
    const double below = i > 0 ? line[i] - line[i - 1] : kInfinity;
    const double above = i + 1 < line.size ? line[i + 1] - line[i] : kInfinity;
    nearest[line.rows[i]] = std::min(below, above);
    farthest[line.rows[i]] = std::max(line[i] - line.front(), line.back() - line[i]);
  });
}

}  // namespace likely::spatial
