#include "glm/solver/elimination.hpp"

#include "glm/solver/nesting.hpp"
#include "linalg/codes.hpp"
#include "linalg/stacks.hpp"

namespace likely::glm {
namespace {

using namespace stacks;

constexpr Index kRun = 2048;

// The block of each level's own effects, from a table of sums.
Matrix own_blocks(const Eigen::Ref<const Matrix>& table, Index q) {
  const Index step = table.cols() / q;
  return make_stack(table.rows(), q * q, [&](auto out, auto part) {
    for (Index e = 0; e < q * q; ++e) out.col(e) = part(table, (e / q + 1) * step - q + e % q);
  });
}

// The matrix of each pair's first level.
Matrix by_pair(const Matrix& stack, const Crossing& crossing) {
  Matrix out = zeros(std::ssize(crossing.levels), stack.cols());
  parallel_indices(stack.rows(), kRun / 2, [&](Index l) {
    for (Index j = 0; j < stack.cols(); ++j) {
      std::fill(out.col(j).data() + crossing.starts[l], out.col(j).data() + crossing.starts[l + 1],
                stack(l, j));
    }
  });
  return out;
}

}  // namespace

template <class Body>
void Elimination::each_entry(Index level, Body body) const {
  Index entry = starts_[level];
  for (Index c = 0; c + 1 < std::ssize(terms_); ++c) {
    const Crossing& crossing = (*crossings_)[c];
    for (Index pair = crossing.starts[level]; pair < crossing.starts[level + 1]; ++pair) {
      for (Index b = 0; b < terms_[c + 1].width; ++b) body(c, pair, b, entry++);
    }
  }
}

Elimination::Elimination(const Objective& objective, const Sums& sums, Matrix& matrix)
    : columns_(objective.coordinates.dense()),
      dense_(matrix.rows()),
      crossings_(objective.shape().crossings) {
  Index first = columns_, eligible = 0;
  for (const Grouping& group : objective.shape().groups) {
    const Index q = group.width(), count = group.levels * q;
    const Matrix* root = objective.penalty ? objective.penalty->root(std::ssize(terms_)) : nullptr;
    // Only a random term's blocks are sure to have an inverse.
    eligible += root && eligible + 1 == std::ssize(terms_);
    terms_.push_back(
        {group.levels, q, first, 0, root ? *root : Matrix::Identity(q, q), root != nullptr});
    first += count;
  }
  const Nesting nesting = find_nesting(objective.shape(), dense_, eligible);
  local_terms_ = nesting.local_terms;
  Index size = dense_;
  for (Index k = 0, others = std::ssize(terms_) - 1; k < others; ++k) {
    Term& term = terms_[1 + (local_terms_ + k) % others];
    term.place = std::exchange(size, size + term.levels * term.width);
  }
  size -= std::ssize(nesting.labels);
  Matrix corner = zeros(size, size);
  corner.topLeftCorner(dense_, dense_) = matrix;
  rest_ = Bordered(std::move(corner), std::make_shared<BlockPattern>(nesting.labels));
  add_other_terms(sums);
  factor_levels(sums);
  const Index q = terms_[0].width;
  y_ = with_dense(sums, 0);
  each_run(y_.rows(), y_.cols(), [&](Index from, Index count) {
    auto part = y_.middleRows(from, count);
    part = times(transposed(t_.middleRows(from, count), q), part, q);
  });
  gather_pairs(sums);
  subtract_first_term();
  log_determinant += rest_.eliminate();
  matrix = std::move(rest_.corner);
  // The caller learns from the complement that the information is not positive definite.
  if (std::isnan(log_determinant)) matrix = -Matrix::Identity(size, size);
}

void Elimination::subtract_first_term() {
  const auto [levels, q] = std::pair(terms_[0].levels, terms_[0].width);
  Matrix& matrix = rest_.corner;
  const Index size = matrix.rows();
  matrix.topLeftCorner(dense_, dense_) -=
      sum_runs(levels, y_.cols(), [&](Index first, Index count) {
        Matrix total = Matrix::Zero(dense_, dense_);
        for (Index a = 0; a < q; ++a) {
          const Matrix part = y_.block(first, a * dense_, count, dense_);
          total += product(part.transpose(), part);
        }
        return total;
      });
  // A strip of columns at a time, which stays in the cache and belongs to one thread. Each meets
  // the levels in their order.
  const Index columns = places_.empty() ? 0 : std::ranges::max(places_) + 1;
  const Index widest = std::min(32768 / std::max<Index>(size, 1), columns / (2 * thread_limit()));
  const int shift = std::bit_width(static_cast<std::size_t>(std::max<Index>(widest, 1))) - 1;
  const Index strips = ceil_div(columns, Index{1} << shift), count = std::ssize(places_);
  const Buffer<std::int32_t> owners(count);
  parallel_indices(count > 0 ? levels : 0, kRun,
                   [&](Index l) { std::fill(&owners[starts_[l]], &owners[starts_[l + 1]], l); });
  const auto entries = long_buffer<std::array<std::int32_t, 2>>(count);
  const std::vector<Index> ends = sort_by_level<Index>(
      count, strips, [&](Index i) { return places_[i] >> shift; },
      [&](Index i, Index k) { entries[k] = {owners[i], static_cast<std::int32_t>(i)}; });
  const Index runs = std::min(strips, ceil_div(count, kRun));
  parallel_for(runs, [&](Index run) {
    for (Index k = ends[run * strips / runs]; k < ends[(run + 1) * strips / runs]; ++k) {
      const auto [l, i] = entries[k];
      double* column = rest_.head(places_[i]);
      for (Index a = 0; a < q; ++a) {
        const double *values = values_.col(a).data(), value = values[i];
        for (Index j = 0; j < dense_; ++j) column[j] -= value * y_(l, a * dense_ + j);
        for (Index j = splits_[l]; j < starts_[l + 1]; ++j) column[places_[j]] -= value * values[j];
        for (Index j = starts_[l]; i < splits_[l] && j < splits_[l]; ++j)
          rest_(places_[j], places_[i]) -= value * values[j];
      }
    }
  });
  matrix.bottomLeftCorner(size - dense_, dense_) =
      matrix.topRightCorner(dense_, size - dense_).transpose();
}

// The stack of a term's information with the columns and the extra parameters.
Matrix Elimination::with_dense(const Sums& sums, Index f) const {
  const Term& term = terms_[f];
  Matrix stack = unset(term.levels, term.width * dense_);
  each_run(term.levels, stack.cols(), [&](Index first, Index count) {
    for (Index a = 0; a < term.width; ++a) {
      stack.block(first, a * dense_, count, columns_) =
          sums.groups.terms[f].block(first, a * (columns_ + term.width), count, columns_);
      stack.block(first, a * dense_ + columns_, count, dense_ - columns_) =
          sums.border.middleRows(term.first + a * term.levels + first, count);
    }
  });
  return stack;
}

void Elimination::add_other_terms(const Sums& sums) {
  for (Index f = 1; f < std::ssize(terms_); ++f) {
    const auto& [levels, q, first, place, root, random] = terms_[f];
    const Matrix dense = times(repeated(root.transpose(), levels), with_dense(sums, f), q);
    const Matrix own =
        between(root.transpose(), own_blocks(sums.groups.terms[f], q), root.transpose());
    for (Index a = 0; a < q; ++a) {
      for (Index l = 0, i = place + a * levels; l < levels; ++l, ++i) {
        for (Index j = 0; j < dense_; ++j) rest_(j, i) = dense(l, a * dense_ + j);
        for (Index b = 0; b < q; ++b)
          rest_(i, place + b * levels + l) = own(l, a * q + b) + (random && a == b);
      }
    }
  }
  for (Index c = std::ssize(terms_) - 1; c < std::ssize(sums.groups.pairs); ++c) {
    const Crossing& crossing = (*crossings_)[c];
    const Term &one = terms_[crossing.first], &other = terms_[crossing.second];
    const Matrix stack =
        between(one.root.transpose(), sums.groups.pairs[c], other.root.transpose());
    for (Index e = 0; e < stack.cols(); ++e) {
      for (Index l = 0; l < one.levels; ++l) {
        for (Index pair = crossing.starts[l]; pair < crossing.starts[l + 1]; ++pair) {
          const Index i = one.place + e / other.width * one.levels + l;
          const Index j = other.place + e % other.width * other.levels + crossing.levels[pair];
          rest_(i, j) = rest_(j, i) = stack(pair, e);
        }
      }
    }
  }
}

void Elimination::factor_levels(const Sums& sums) {
  const Term& term = terms_[0];
  const Index q = term.width;
  k_ = unset(term.levels, q * q);
  t_ = unset(term.levels, q * q);
  const Matrix root = term.root.transpose();
  log_determinant += sum_runs(term.levels, 4, [&](Index first, Index count) {
    Matrix blocks =
        between(root, own_blocks(sums.groups.terms[0].middleRows(first, count), q), root);
    for (Index a = 0; a < q && term.random; ++a) blocks.col(a * q + a).array() += 1;
    const double total = invert_roots(blocks, q);
    k_.middleRows(first, count) = blocks;
    t_.middleRows(first, count) = times(repeated(term.root, count), blocks, q);
    return total;
  });
}

void Elimination::gather_pairs(const Sums& sums) {
  const Index levels = terms_[0].levels, q = terms_[0].width;
  if (terms_.size() == 1) return;
  std::vector<Matrix> pairs;
  starts_.assign(levels + 1, 0);
  for (Index c = 0; c + 1 < std::ssize(terms_); ++c) {
    const Crossing& crossing = (*crossings_)[c];
    const Matrix half =
        between(Matrix::Identity(q, q), sums.groups.pairs[c], terms_[c + 1].root.transpose());
    pairs.push_back(times(by_pair(transposed(t_, q), crossing), half, q));
    for (Index l = 0; l <= levels; ++l) starts_[l] += crossing.starts[l] * terms_[c + 1].width;
    if (c < local_terms_) splits_ = starts_;
  }
  // So far the splits count local entries alone.
  splits_.resize(levels + 1);
  for (Index l = 0; l < levels; ++l) splits_[l] = starts_[l] + splits_[l + 1] - splits_[l];
  places_.resize(starts_.back());
  values_ = zeros(starts_.back(), q);
  parallel_indices(levels, kRun / 8, [&](Index l) {
    each_entry(l, [&](Index c, Index pair, Index b, Index entry) {
      const Term& other = terms_[c + 1];
      places_[entry] = other.place + b * other.levels + (*crossings_)[c].levels[pair];
      for (Index a = 0; a < q; ++a) values_(entry, a) = pairs[c](pair, a * other.width + b);
    });
  });
}

Vector Elimination::solve(const Vector& gradient, const Cholesky& rest) const {
  const Index levels = terms_[0].levels, q = terms_[0].width, extras = dense_ - columns_;
  const auto effects = [](auto& values, Index first, const Term& term) {
    return values.segment(first, term.levels * term.width).reshaped(term.levels, term.width);
  };
  const auto each_value = [&](Index l, auto body) {
    for (Index a = 0; a < q; ++a) {
      for (Index i = starts_[l]; i < starts_[l + 1]; ++i) body(a, places_[i], values_(i, a));
    }
  };
  const Index linked = starts_.empty() ? 0 : levels;
  Matrix own = unset(levels, q);
  Vector x(gradient.size() - levels * q);
  x.head(dense_) << gradient.head(columns_), gradient.tail(extras);
  for (const Term& term : std::span(terms_).subspan(1)) {
    effects(x, term.place, term) = product(effects(gradient, term.first, term), term.root);
  }
  x.head(dense_) -= sum_runs(levels, y_.cols(), [&](Index first, Index count) {
    const auto part = [=](auto&& column) { return column.segment(first, count); };
    Vector total = Vector::Zero(dense_);
    own.middleRows(first, count).setZero();
    for (Index e = 0; e < q * q; ++e) {
      part(own.col(e % q)) +=
          part(t_.col(e)).cwiseProduct(gradient.segment(columns_ + e / q * levels + first, count));
    }
    for (Index j = 0; j < q * dense_; ++j)
      total[j % dense_] += part(y_.col(j)).dot(part(own.col(j / dense_)));
    return total;
  });
  const Index pieces = std::clamp<Index>(std::ssize(places_) / (4 * kRun + 2 * x.size()), 1, 64);
  x -= ordered_sum(pieces, workers_for(pieces), [&](Index piece, int) {
    Vector total = Vector::Zero(x.size());
    for (Index l = piece * linked / pieces; l < (piece + 1) * linked / pieces; ++l) {
      each_value(l, [&](Index a, Index place, double value) { total[place] += value * own(l, a); });
    }
    return total;
  });
  x = rest_.solve(std::move(x), [&](Vector shared) { return rest.solve(std::move(shared)); });
  parallel_indices(linked, kRun / 4, [&](Index l) {
    each_value(l, [&](Index a, Index place, double value) { own(l, a) -= value * x[place]; });
  });

  Vector step(gradient.size());
  step.head(columns_) = x.head(columns_);
  step.tail(extras) = x.segment(columns_, extras);
  each_run(levels, y_.cols(), [&](Index first, Index count) {
    const auto part = [=](auto&& column) { return column.segment(first, count); };
    for (Index j = 0; j < q * dense_; ++j)
      part(own.col(j / dense_)) -= x[j % dense_] * part(y_.col(j));
    for (Index e = 0; e < q * q; ++e) {
      auto moves = step.segment(columns_ + e / q * levels + first, count);
      if (e % q == 0) moves.setZero();
      moves += part(t_.col(e)).cwiseProduct(part(own.col(e % q)));
    }
  });
  for (const Term& term : std::span(terms_).subspan(1)) {
    effects(step, term.first, term) = product(effects(x, term.place, term), term.root.transpose());
  }
  return step;
}

// With B the eliminated rows times the inverse, a level's block is T (I + B Y') T', and its entries
// with the rest are -T B.
SelectedInverse Elimination::select(Matrix of_rest) const {
  const Index levels = terms_[0].levels, q = terms_[0].width;
  Bordered rest = rest_.inverse(std::move(of_rest));
  SelectedInverse out{rest.corner.topLeftCorner(dense_, dense_)};
  Matrix b_values = zeros(values_.rows(), q);
  // Writes some levels' rows of a term's table, and totals their spherical blocks.
  const auto add_levels = [&](const Term& term, Index first, const Matrix& with_dense,
                              const Matrix& spherical) -> Matrix {
    const Index w = term.width, p = columns_;
    const Matrix own = between(term.root, spherical, term.root);
    auto table = out.groups.terms.back().middleRows(first, own.rows());
    for (Index a = 0; a < w; ++a) {
      table.middleCols(a * (p + w), p) = with_dense.middleCols(a * dense_, p);
      table.middleCols(a * (p + w) + p, w) = own.middleCols(a * w, w);
    }
    return spherical.colwise().sum().reshaped(w, w);
  };
  out.groups.terms.push_back(unset(levels, q * (columns_ + q)));
  const Index run = starts_.empty() ? kRun / 2 : kRun / 8,
              runs = std::max<Index>(ceil_div(levels, run), 1);
  out.spherical.push_back(ordered_sum(runs, workers_for(runs), [&](Index piece, int) {
    const Index first = piece * run, count = std::min(run, levels - first);
    Matrix b(count, q * dense_), middle = repeated(Matrix::Identity(q, q), count);
    for (Index a = 0; a < q; ++a) {
      b.middleCols(a * dense_, dense_) =
          product(y_.block(first, a * dense_, count, dense_), out.dense);
      for (Index k = 0, l = first; k < count && !starts_.empty(); ++k, ++l) {
        const double* values = values_.col(a).data();
        for (Index i = starts_[l]; i < starts_[l + 1]; ++i) {
          const double* column = rest.head(places_[i]);
          double total = 0;
          for (Index j = 0; j < dense_; ++j) {
            b(k, a * dense_ + j) += values[i] * column[j];
            total += y_(l, a * dense_ + j) * column[j];
          }
          for (Index j = starts_[l]; j < splits_[l]; ++j)
            total += values[j] * rest(places_[j], places_[i]);
          for (Index j = splits_[l]; j < starts_[l + 1]; ++j)
            total += values[j] * column[places_[j]];
          b_values(i, a) = total;
          for (Index c = 0; c < q; ++c) middle(k, a * q + c) += total * values_(i, c);
        }
      }
      for (Index j = 0; j < q * dense_; ++j) {
        middle.col(a * q + j / dense_) +=
            b.col(a * dense_ + j % dense_).cwiseProduct(y_.col(j).segment(first, count));
      }
    }
    const Matrix k = k_.middleRows(first, count);
    return add_levels(terms_[0], first, times(-t_.middleRows(first, count), b, q),
                      times(k, transposed(times(k, middle, q), q), q));
  }));
  for (Index c = 0; c + 1 < std::ssize(terms_); ++c) {
    const Term& term = terms_[c + 1];
    const Index w = term.width;
    Matrix dense(term.levels, w * dense_), own(term.levels, w * w);
    for (Index a = 0; a < w; ++a) {
      for (Index l = 0, i = term.place + a * term.levels; l < term.levels; ++l, ++i) {
        for (Index j = 0; j < dense_; ++j) dense(l, a * dense_ + j) = rest(j, i);
        for (Index e = 0; e < w; ++e) own(l, a * w + e) = rest(i, term.place + e * term.levels + l);
      }
    }
    out.groups.terms.push_back(unset(term.levels, w * (columns_ + w)));
    out.spherical.push_back(
        add_levels(term, 0, times(repeated(term.root, term.levels), dense, w), own));
    out.groups.pairs.push_back(zeros(std::ssize((*crossings_)[c].levels), q * w));
  }
  parallel_indices(starts_.empty() ? 0 : levels, kRun / 8, [&](Index l) {
    each_entry(l, [&](Index c, Index pair, Index e, Index entry) {
      for (Index a = 0; a < q; ++a)
        out.groups.pairs[c](pair, a * terms_[c + 1].width + e) = b_values(entry, a);
    });
  });
  for (Index c = 0; crossings_ && c < std::ssize(*crossings_); ++c) {
    const Crossing& crossing = (*crossings_)[c];
    const Term &one = terms_[crossing.first], &other = terms_[crossing.second];
    if (crossing.first == 0) {
      Matrix& stack = out.groups.pairs[c];
      stack = between(Matrix::Identity(q, q), times(by_pair(-t_, crossing), stack, q), other.root);
      continue;
    }
    Matrix stack(std::ssize(crossing.levels), one.width * other.width);
    for (Index e = 0; e < stack.cols(); ++e) {
      for (Index l = 0; l < one.levels; ++l) {
        for (Index pair = crossing.starts[l]; pair < crossing.starts[l + 1]; ++pair) {
          stack(pair, e) =
              rest(other.place + e % other.width * other.levels + crossing.levels[pair],
                   one.place + e / other.width * one.levels + l);
        }
      }
    }
    out.groups.pairs.push_back(between(one.root, stack, other.root));
  }
  return out;
}

}  // namespace likely::glm
