// Distance covariance of two lines in O(n log n). Measured from the median, |s - t| - |s| - |t| is
// -2 min(|s|, |t|) for points on one side of it and 0 across it, so every sum has terms of one
// sign.
#include "base/arrays.hpp"
#include "spatial/dependence.hpp"

namespace likely::spatial {
namespace {

// The points in a new order: those below the median from the outermost in, then those above it
// likewise. The matrix is held without its sign, so a point's diagonal entry is twice its reach.
struct Sides {
  explicit Sides(const Line& sorted) : line(sorted), half(sorted.size / 2) {
    const double unit = unit_of_length(line.back() - line.front());
    matrix = {line.size, unit, long_buffer<Margin>(line.size)};
    Sum squares;
    for (const int side : {0, 1}) {
      Sum inner;
      for_each_index(count(side), [&](Index from_centre) {
        const Index outer = count(side) - 1 - from_centre, place = side * half + outer;
        const double entry = 2 * (std::abs(line[rank(place)] - line[half]) * unit);
        matrix.rows[place] = {entry, outer * entry + inner.value()};
        inner += entry, squares += 2 * outer * entry * entry;
      });
      totals[side] = inner.value();
    }
    matrix.squares = squares.value();
  }

  Index count(Index side) const { return side ? line.size - half : half; }
  Index rank(Index place) const { return place < half ? place : line.size - 1 - (place - half); }
  Index row(Index place) const { return line.rows[rank(place)]; }

  const Line& line;
  Index half;
  Marginals matrix;
  // Of the diagonal entries on each side.
  double totals[2];
};

// A tree of fan-out eight over places. Lane l of a node holds the count and the sum of the entries
// under its later children, so a query reads one lane a level and an insertion adds to a node.
class SuffixSums {
 public:
  // All the entries together are at most `bound`.
  SuffixSums(Index places, double bound) : bound_(bound) {
    for (Index nodes = places; nodes > 1 || levels_ == 0;) {
      start_[levels_++] = total_;
      total_ += nodes = ceil_div(nodes, 8);
    }
    nodes_ = long_buffer<Node>(total_);
    residues_ = Buffer<double>(8 * total_upper());
  }

  void clear() {
    for_each_index(total_, [&](Index i) { nodes_[i] = {}; });
    std::fill_n(residues_.data(), 8 * total_upper(), 0.0);
    inserted_ = 0;
  }

  void prefetch(Index place) const {
    for (const Node* node : {&nodes_[place >> 3], &nodes_[start_[1] + (place >> 6)]}) {
      __builtin_prefetch(node->counts), __builtin_prefetch(node->sums);
    }
  }

  // Returns the sum of min(entry, e) over earlier entries e, given that entries fall with place.
  LIKELY_INLINE double insert(Index place, double entry) {
    // The upper levels add many entries. There they are split into a part that adds exactly and a
    // small residue.
    const double coarse = (entry + bound_) - bound_;
    double count = 0, total = 0;
    for (int level = 0; level < levels_; ++level, place >>= 3) {
      const Index at = start_[level] + (place >> 3), lane = place & 7;
      count += exchange(nodes_[at].counts, lane, 1);
      total += exchange(nodes_[at].sums, lane, level < kLower ? entry : coarse);
      if (level >= kLower)
        total += exchange(&residues_[8 * (at - start_[kLower])], lane, entry - coarse);
    }
    return total + entry * (inserted_++ - count);
  }

 private:
  static constexpr int kLower = 2;
  struct Node {
    double counts[8], sums[8];
  };

  Index total_upper() const { return levels_ > kLower ? total_ - start_[kLower] : 0; }

  // Reads one lane, and adds to those before it.
  LIKELY_INLINE static double exchange(double* lanes, Index lane, double amount) {
    static constexpr double steps[16] = {1, 1, 1, 1, 1, 1, 1, 1};
    const double held = lanes[lane];
    for (int at = 0; at < 8; at += kLanes) {
      store(lanes + at, load(lanes + at) + load(steps + 8 - lane + at) * amount);
    }
    return held;
  }

  double bound_;
  Buffer<Node> nodes_;
  Buffer<double> residues_;
  Index start_[22] = {}, total_ = 0, inserted_ = 0;
  int levels_ = 0;
};

// Sums the products of entries over the pairs on one side of x. Going inwards, the entry of x for a
// pair is that of the later point.
class alignas(64) Products {
 public:
  Products(const Sides& x, const Sides& y)
      : x_(x),
        y_(y),
        trees_{SuffixSums(y.count(1), y.totals[0]), SuffixSums(y.count(1), y.totals[1])} {}

  double on_side(Index side, const Index* partner) {
    for (auto& tree : trees_) tree.clear();
    const Index begin = side * x_.half, count = x_.count(side), half = y_.half;
    Sum total;
    for_each_index(count, [&](Index i) {
      const Index soon = partner[begin + std::min(i + 12, count - 1)];
      trees_[soon >= half].prefetch(soon - (soon >= half) * half);
      __builtin_prefetch(&y_.matrix.rows[soon]);
      const Index place = partner[begin + i], above = place >= half;
      const double entries =
          trees_[above].insert(place - above * half, y_.matrix.rows[place].diagonal);
      total += x_.matrix.rows[begin + i].diagonal * entries;
    });
    return 2 * total.value();
  }

 private:
  const Sides &x_, &y_;
  SuffixSums trees_[2];
};

struct Paired {
  Paired(const Line& x_line, const Line& y_line) : partner(long_buffer<Index>(x_line.size)) {
    const Index size = x_line.size;
    do_both(size, [&](Index which) { (which ? y : x).emplace(which ? y_line : x_line); });
    const auto place_of_row = long_buffer<Index>(size);
    const auto in_halves = [&](auto body) {
      do_both(size, [&](Index side) {
        for_each_index(x->count(side), [&](Index i) { body(side * x->half + i); });
      });
    };
    in_halves([&](Index place) { place_of_row[y->row(place)] = place; });
    in_halves([&](Index place) { partner[place] = place_of_row[x->row(place)]; });
  }

  std::optional<Sides> x, y;
  // For each place of x, the place in y of the same row.
  Buffer<Index> partner;
};

}  // namespace

Dependence dependence_on_lines(const Line& x, const Line& y, bool corrected) {
  const Paired paired(x, y);
  double products[2];
  do_both(x.size, [&](Index side) {
    products[side] = Products(*paired.x, *paired.y).on_side(side, paired.partner.data());
  });
  return dependence(products[0] + products[1], paired.x->matrix, paired.y->matrix,
                    paired.partner.data(), corrected);
}

Index exceedances_on_lines(const Line& x, const Line& y, Index draws, std::uint64_t seed) {
  const Paired paired(x, y);
  const auto evaluate = [&](Products& products, const Index* partner) {
    const double total = products.on_side(0, partner) + products.on_side(1, partner);
    return covariance(total, paired.x->matrix, paired.y->matrix, partner, false);
  };
  const int workers = workers_for(draws);
  std::vector<Products> scratch;
  for (int w = 0; w < workers; ++w) scratch.emplace_back(*paired.x, *paired.y);
  const Rounded observed = evaluate(scratch[0], paired.partner.data());
  std::atomic<Index> count = 0;
  parallel_for(draws, workers, [&](Index draw, int worker) {
    std::vector<Index> partner;
    shuffle_rows(partner, x.size, seed, draw + 1);
    count += evaluate(scratch[worker], partner.data()).reaches(observed);
  });
  return count;
}

}  // namespace likely::spatial
