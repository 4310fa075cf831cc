#include "linalg/curvature.hpp"

#include <algorithm>

#include "base/parallel.hpp"
#include "linalg/lasso.hpp"

namespace likely {
namespace {

// The preconditioner: the diagonal that the curvature has once each column is centred.
struct Scaling {
  Index columns;
  bool intercept;
  Vector means, inverse;  // an inverse of zero holds its coefficient still

  // From each column's weighted sums of values and of squares. Gives the centred squares.
  Vector centre(const Vector& sums, Vector squares) {
    means.setZero(sums.size());
    for (Index first = 0; intercept && first < sums.size(); first += columns) {
      for (Index j = first + 1; j < first + columns && sums[first] > 0; ++j) {
        means[j] = sums[j] / sums[first];
        squares[j] = std::max(squares[j] - means[j] * sums[j], 1e-12 * squares[j]);
      }
    }
    return squares;
  }

  void invert(const Vector& diagonal) {
    inverse = (diagonal.array() > 0).select(diagonal.cwiseInverse(), 0.0);
  }

  Vector operator()(const Vector& slope) const {
    Vector out(slope.size());
    for (Index first = 0; first < slope.size(); first += columns) {
      const auto own = means.segment(first, columns);
      auto part = out.segment(first, columns);
      part = (slope.segment(first, columns) - slope[first] * own)
                 .cwiseProduct(inverse.segment(first, columns));
      part[0] -= own.dot(part);
    }
    return out;
  }
};

// Conjugate gradients towards (H + l2) step = residual, for as long as go_on(step, size, share)
// holds. `size` is the residual's square under the scaling. One steep direction can hide the rest
// from that, so `share` is what the last iteration gained, as a share of what all have.
template <class Times, class GoOn>
Vector conjugate_gradients(Times times, const Vector& l2, const Scaling& scaling, Vector& residual,
                           GoOn go_on) {
  Vector step = Vector::Zero(residual.size()), direction = scaling(residual);
  double size = residual.dot(direction), gain = 0, total = 0;
  while (go_on(step, size, size > 0 ? (total > 0 ? gain / total : 1) : 0)) {
    check_interrupt();
    Vector bent = times(direction);
    bent += l2.cwiseProduct(direction);
    const double curvature = direction.dot(bent), share = size / curvature;
    if (!(curvature > 0)) break;
    total += gain = share * size;
    step += share * direction;
    residual -= share * bent;
    const Vector scaled = scaling(residual);
    const double before = std::exchange(size, residual.dot(scaled));
    direction = scaled + size / before * direction;
  }
  return step;
}

// Descent finds which entries are not zero, and conjugate gradients settle those.
class ColumnDescent {
 public:
  ColumnDescent(const ByColumn& design, std::span<const Index> columns, const RowWeights& rows,
                const ElasticProblem& problem)
      : rows_(rows),
        problem_(problem),
        width_(std::ssize(columns)),
        x_(problem.start),
        decreases_(Matrix::Zero(rows.weights.rows(), rows.weights.cols())),
        sums_(x_.size()),
        squares_(x_.size()),
        scaling_{width_, problem.intercept, {}, {}} {
    Index entries = 0;
    for (const Index j : columns) entries += views_.emplace_back(design[j]).count;
    pieces_ = std::clamp<Index>(entries / (100'000 + 8 * decreases_.rows()) / 2 * 2, 1, 16);
    for (Index a = 0; a < decreases_.cols(); ++a) {
      diagonals_.push_back(rows.diagonal(a));
    }
    const Vector all = Vector::Ones(x_.size());
    parallel_for(pieces_, [&](Index piece) {
      each_of(piece, all, [&](const ColumnView& view, Index a, Index j) {
        std::tie(sums_[j], squares_[j]) = view.moments(diagonals_[a].data());
      });
    });
    squares_ = scaling_.centre(sums_, squares_);
  }

  ElasticStep run() {
    const double first = sweep(), goal = first * problem_.allowed * problem_.allowed;
    double size = first, last = kInfinity;
    for (int since = 1; size > goal && work_ < problem_.budget; ++since) {
      const bool crawls = size > last / 3;
      if (crawls && (changes_ <= (x_.array() != 0).count() / 50 || since >= 5)) {
        solve_signed(goal / 2);
        since = 0;
        size = 0;
      }
      last = std::exchange(size, sweep());
    }
    const Vector slope = problem_.gradient - against(decreases_, Vector::Ones(x_.size()));
    return {x_, slope, first > 0 ? std::sqrt(size / first) : 0, work_};
  }

 private:
  // Gives the square of the moves under the scaling. The intercept follows each of them.
  double sweep() {
    check_interrupt();
    ++work_;
    changes_ = 0;
    double size = 0;
    const bool coupled = decreases_.cols() > 1;
    for (Index a = 0; a < decreases_.cols(); ++a) {
      const Index first = a * width_;
      double* decreases = decreases_.col(a).data();
      Vector moves = Vector::Zero(coupled ? decreases_.rows() : 0);
      double shift = 0;  // of the intercept, which `decreases` does not show yet
      for (Index c = 0, j = first; c < width_; ++c, ++j) {
        const double curvature = squares_[j] + problem_.l2[j], l1 = problem_.l1[j];
        if (!(curvature > 0)) continue;
        const double slope = problem_.gradient[j] - views_[c].dot(decreases) - shift * sums_[j];
        const double to = shrunk(slope + squares_[j] * x_[j], l1) / curvature, move = to - x_[j];
        if (move == 0) continue;
        changes_ += l1 > 0 && !(to * x_[j] > 0);
        size += curvature * move * move;
        x_[j] = to;
        views_[c].add_to(decreases, move, diagonals_[a].data());
        if (coupled) views_[c].add_to(moves.data(), move);
        shift -= move * scaling_.means[j];
      }
      x_[first] += shift;
      decreases_.col(a) += shift * diagonals_[a];
      if (!coupled) continue;
      moves = (moves.array() + shift) * rows_.shares.col(a).array();
      for (Index b = 0; b < decreases_.cols(); ++b) {
        if (b != a) decreases_.col(b) -= rows_.weights.col(b).cwiseProduct(moves);
      }
    }
    return size;
  }

  // Steps towards the minimum with the present signs. Entries that would cross zero stop there.
  void solve_signed(double goal) {
    const Vector free = (x_.array() != 0 || problem_.l1.array() == 0).cast<double>();
    const Vector pull = problem_.l1.cwiseProduct(x_.cwiseSign());
    const Vector slope =
        (problem_.gradient - against(decreases_, free) - problem_.l2.cwiseProduct(x_) - pull)
            .cwiseProduct(free);
    const double cost = free.mean();
    scaling_.invert((squares_ + problem_.l2).cwiseProduct(free));
    Vector residual = slope;
    int inside = 0, outside = 0;
    const Vector step = conjugate_gradients(
        [&](const Vector& v) { return against(decreases_of(v), free); }, problem_.l2, scaling_,
        residual,
        [&](const Vector& so_far, double size, double) {
          ++(((x_ + so_far).array() * pull.array() < 0).any() ? outside : inside);
          return size > goal && outside <= 4 + inside && (work_ += cost) < problem_.budget;
        });
    for (double share = 1; share > 1e-3; share /= 3) {
      const Vector to = x_ + share * step;
      const Vector move = (to.array() * pull.array() < 0).select(-x_, share * step);
      Matrix moves;
      const Matrix decreases = decreases_of(move, &moves);
      work_ += cost / 2;
      const double curvature =
          moves.cwiseProduct(decreases).sum() + problem_.l2.dot(move.cwiseAbs2());
      if (!(slope.dot(move) > curvature / 2)) continue;
      x_ += move;
      decreases_ += decreases;
      return;
    }
  }

  // W X v, and X v if asked.
  Matrix decreases_of(const Vector& v, Matrix* unweighted = nullptr) const {
    Matrix moves = ordered_sum(pieces_, workers_for(pieces_), [&](Index piece, int) {
      Matrix part = Matrix::Zero(decreases_.rows(), decreases_.cols());
      each_of(piece, v, [&](const ColumnView& view, Index a, Index j) {
        view.add_to(part.col(a).data(), v[j]);
      });
      return part;
    });
    if (unweighted) *unweighted = moves;
    rows_.apply(moves, 0);
    return moves;
  }

  // X' r, where `wanted` is not zero.
  Vector against(const Matrix& r, const Vector& wanted) const {
    Vector out = Vector::Zero(x_.size());
    parallel_for(pieces_, [&](Index piece) {
      each_of(piece, wanted, [&](const ColumnView& view, Index a, Index j) {
        out[j] = view.dot(r.col(a).data());
      });
    });
    return out;
  }

  // Calls body(column, predictor, coefficient) for those of a piece where `wanted` is not zero.
  template <class Body>
  void each_of(Index piece, const Vector& wanted, Body body) const {
    for (Index c = width_ * piece / pieces_; c < width_ * (piece + 1) / pieces_; ++c) {
      for (Index a = 0, j = c; j < wanted.size(); ++a, j += width_) {
        if (wanted[j] != 0) body(views_[c], a, j);
      }
    }
  }

  const RowWeights& rows_;
  const ElasticProblem& problem_;
  Index width_, pieces_, changes_ = 0;
  double work_ = 1;
  std::vector<ColumnView> views_;
  std::vector<Vector> diagonals_;
  Vector x_;
  Matrix decreases_;  // W X (x - start)
  Vector sums_, squares_;
  Scaling scaling_;
};

}  // namespace

void RowWeights::apply(Eigen::Ref<Matrix> moves, Index first) const {
  const Index count = moves.rows();
  if (shares.size() > 0) {
    const Vector mean = moves.cwiseProduct(shares.middleRows(first, count)).rowwise().sum();
    moves.colwise() -= mean;
  }
  moves.array() *= weights.middleRows(first, count).array();
}

Vector RowWeights::diagonal(Index predictor) const {
  if (shares.size() == 0) return weights.col(predictor);
  return weights.col(predictor).array() * (1 - shares.col(predictor).array());
}

WholeDesign::WholeDesign(const Design& design, const std::vector<double>& centre, const Flags& used)
    : used_(used), basis_{centre, {}}, layout_(design, basis_, Use::products) {}

Matrix WholeDesign::sum(const Layout& layout, Index count, const Body& body, bool squares) {
  const Index n = layout.design.rows, tiles = ceil_div(n, layout.height);
  const double cycles = std::max(1e5, 8.0 * layout.slots());
  const auto worth = static_cast<Index>(n * layout.row_cost / cycles);
  const Index pieces = std::clamp<Index>(std::min(worth, tiles) / 2 * 2, 1, 16);
  const Matrix sums = ordered_sum(pieces, workers_for(pieces), [&](Index piece, int) {
    Tile tile(layout);
    Matrix part = Matrix::Zero(layout.slots(), count);
    std::vector<Index> skipped;
    for (Index t = tiles * piece / pieces; t < tiles * (piece + 1) / pieces; ++t) {
      const Index first = t * layout.height;
      const RowRange range{first, std::min(layout.height, n - first), first + layout.height};
      skipped.clear();
      for (Index i = 0; i < range.count; ++i) {
        if (!used_[first + i]) skipped.push_back(i);
      }
      if (t % 16 == 15) check_interrupt();
      tile.load(range, skipped);
      body(tile, range, part);
    }
    return part;
  });
  Matrix out(layout.design.columns, count);
  for (Index c = 0; c < count; ++c) layout.from_slots(sums.col(c).data(), out.col(c).data());
  if (squares) layout.squares_from_slots(sums.col(count - 1).data(), out.col(count - 1).data());
  return out;
}

Matrix WholeDesign::transposed(const Matrix& r) {
  return sum(layout_, r.cols(), [&](const Tile& tile, RowRange range, Matrix& sums) {
    Matrix own = Matrix::Zero(kTileRows, r.cols());
    own.topRows(range.count) = r.middleRows(range.first, range.count);
    for (Index c = 0; c < r.cols(); ++c) tile.add_transposed(&own(0, c), &sums(0, c));
  });
}

Vector WholeDesign::times(const RowWeights& rows, const Vector& v) {
  const Index k = rows.weights.cols(), p = layout_.design.columns;
  Matrix slots(layout_.slots(), k);
  for (Index a = 0; a < k; ++a) layout_.to_slots(&v[a * p], &slots(0, a));
  const auto body = [&](const Tile& tile, RowRange range, Matrix& sums) {
    Matrix moves = Matrix::Zero(range.padded(), k);
    for (Index a = 0; a < k; ++a) tile.add_product(&slots(0, a), &moves(0, a));
    rows.apply(moves.topRows(range.count), range.first);
    for (Index i = 0; i < moves.rows(); ++i) {
      if (i >= range.count || !used_[range.first + i]) moves.row(i).setZero();
    }
    for (Index a = 0; a < k; ++a) tile.add_transposed(&moves(0, a), &sums(0, a));
  };
  return sum(layout_, k, body).reshaped();
}

ElasticStep WholeDesign::minimise(const RowWeights& rows, const ElasticProblem& problem) {
  const Design& design = layout_.design;
  const Index p = design.columns, size = problem.start.size();
  if (moments_.size() == 0) {
    const Vector weights = rows.diagonal(0) / rows.diagonal(0).sum();
    moments_ = sum(
        Layout(design, basis_, Use::copies), 2,
        [&](const Tile& tile, RowRange range, Matrix& sums) {
          Vector own = Vector::Zero(kTileRows);
          own.head(range.count) = weights.segment(range.first, range.count);
          tile.add_transposed(own.data(), &sums(0, 0));
          tile.add_squares(own.data(), &sums(0, 1));
        },
        true);
  }
  Matrix moments(size, 2);
  for (Index a = 0; a * p < size; ++a)
    moments.middleRows(a * p, p) = rows.diagonal(a).sum() * moments_;
  Scaling scaling{p, problem.intercept, {}, {}};
  Vector squares = scaling.centre(moments.col(0), moments.col(1));
  // With more columns than rows, most eigenvalues equal the penalty, which scaling would spread.
  scaling.invert(problem.l2 + (p > design.rows ? 0.15 : 1) * squares);

  Vector residual = problem.gradient - problem.l2.cwiseProduct(problem.start);
  double first = -1, left = 0, work = 0;
  const Vector step = conjugate_gradients(
      [&](const Vector& v) { return times(rows, v); }, problem.l2, scaling, residual,
      [&](const Vector&, double now, double share) {
        if (first < 0) first = now;
        left = first > 0 ? std::sqrt(std::max(now / first, share)) : 0;
        return left > problem.allowed && ++work <= problem.budget;
      });
  const Vector x = problem.start + step;
  return {x, residual + problem.l2.cwiseProduct(x), left, work};
}

ElasticStep minimise_by_column(const ByColumn& design, std::span<const Index> columns,
                               const RowWeights& rows, const ElasticProblem& problem) {
  return ColumnDescent(design, columns, rows, problem).run();
}

}  // namespace likely
