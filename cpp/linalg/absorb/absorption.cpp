#include "linalg/absorb/absorption.hpp"

#include "base/random.hpp"

#include "linalg/cholesky.hpp"
#include "linalg/codes.hpp"
#include "linalg/vectors.hpp"

namespace likely {
namespace {

constexpr double kMostProducts = 1e8;
constexpr int kMostIterations = 200'000;
// Costs, in operations of a factorisation.
constexpr double kPerProduct = 100, kPerOrderedEntry = 30, kPerSweptLevel = 2;
// A pivot below this share of its level's weight is rounding, if the weights are equal.
constexpr double kDependent = 1e-9;

// For each factor after the first, the earlier one with which it has the most sets.
std::vector<const ConnectedSets*> finest(const std::vector<ConnectedSets>& sets) {
  std::vector<const ConnectedSets*> chosen;
  for (const ConnectedSets& each : sets) {
    if (each.first == 0) chosen.push_back(&each);
    if (each.count > chosen.back()->count) chosen.back() = &each;
  }
  return chosen;
}

// Adds each set's shift to its effects of the first factor, and takes it from those of the second.
void shift_sets(const Factors& factors, const ConnectedSets& sets, const Vector& shifts,
                double* effects) {
  const Index front = factors.size(sets.first);
  for (Index k = 0; k < std::ssize(sets.labels); ++k) {
    if (sets.labels[k] < 0) continue;
    const Index j =
        k < front ? factors.firsts[sets.first] + k : factors.firsts[sets.second] + k - front;
    effects[j] += k < front ? shifts[sets.labels[k]] : -shifts[sets.labels[k]];
  }
}

// Calls body(set, effect) for each set's first level of the second factor.
void each_reference(const Factors& factors, const ConnectedSets& sets, auto body) {
  const std::int32_t* labels = sets.labels.data() + factors.size(sets.first);
  for (Index l = 0, set = 0; set < sets.count; ++l) {
    if (labels[l] == set) body(set++, factors.firsts[sets.second] + l);
  }
}

}  // namespace

Absorption::Absorption(Factors arranged, const double* weights)
    : factors(std::move(arranged)),
      w(long_buffer<double>(factors.rows)),
      has_rows_(factors.firsts.back()) {
  const Index levels = factors.levels(), others = factors.others;
  factors.arrange(weights, w.data());
  sets = factors.connected_sets(w.data());
  Index wide_factors = others;
  while (wide_factors > 0 && factors.firsts.back() - factors.firsts[wide_factors] <= kMostNarrow) {
    --wide_factors;
  }
  wide_factors_ = wide_factors;
  wide_ = factors.firsts[wide_factors + 1] - levels;

  const Eigen::Array2d counts = factors.sum(wide_, [&](Index first, Index end) {
    std::vector<std::int32_t> latest(wide_, -1);
    Index products = 0, aside = 0;
    for (Index l = first; l < end; ++l) {
      Index distinct = 0, own = 0;
      for (Index i = factors.starts[l]; i < factors.starts[l + 1]; ++i) {
        own += is_set_aside(w[i]);
        for (Index f = 0; f < wide_factors; ++f) {
          distinct += std::exchange(latest[factors.places[i * others + f]], l) != l;
        }
      }
      has_rows_[l] = own < factors.starts[l + 1] - factors.starts[l];
      products += has_rows_[l] * distinct * (distinct - 1) / 2;
      aside += own;
    }
    return Eigen::Array2d(products, aside);
  });
  products_ = counts[0] + static_cast<double>(factors.rows * wide_factors * (wide_factors - 1) / 2);
  any_set_aside_ = counts[1] > 0;

  held.resize(factors.rest());
  for (const ConnectedSets* each : finest(sets)) {
    const Index first = factors.firsts[each->second], front = factors.size(each->first);
    for (Index l = 0; l < factors.size(each->second); ++l) {
      has_rows_[first + l] = each->labels[front + l] >= 0;
      held[first + l - levels] = !has_rows_[first + l];
    }
    each_reference(factors, *each, [&](Index, Index effect) { held[effect - levels] = true; });
  }
}

bool Absorption::weigh(const double* weights) {
  if (weights) {
    factors.arrange(weights, w.data());
  } else {
    for (Index i = 0; i < factors.rows; ++i) w[i] = is_set_aside(w[i]) ? kSetAside : 1;
  }
  const Index levels = factors.levels();
  totals.resize(factors.firsts.back());
  shares.resize(levels);
  totals.tail(factors.rest()) = total_weights();
  const auto seen = Eigen::Array<char, -1, 1>::Map(has_rows_.data(), totals.size());
  sound_ = totals.size() == sum_parts(totals.size(), [&](auto part) {
             return (part(totals).array() > 1e-300 || part(seen) == 0).count();
           });
  formed_ = false;
  inverse_ = {};
  spent_ = 10.0 * factors.rows + 5e6;
  if (direct_) {
    sound_ = factor() && sound_;
  } else {
    reconsider();
  }
  return sound_;
}

// Returns those of the rest.
Vector Absorption::total_weights() {
  return factors.sum(factors.rest(), [&](Index first, Index end) {
    Vector out = Vector::Zero(factors.rest());
    unrolled(factors.others, [&](auto others) {
      for (Index l = first; l < end; ++l) {
        double total = 0;
        for (Index i = factors.starts[l]; i < factors.starts[l + 1]; ++i) {
          const double weight = w[i];
          total += weight;
          for (Index f = 0; f < others; ++f) out[factors.places[i * others + f]] += weight;
        }
        totals[l] = total;
        shares[l] = total > 1e-300 ? 1 / total : 0;
      }
    });
    return out;
  });
}

// Three factors may have dependencies that no two show. Equal weights tell those from pivots that
// are merely small, once for all.
bool Absorption::factor() {
  const Index rest = factors.rest();
  form();
  const bool doubts = factors.others > 1 && !std::exchange(settled_, true);
  const auto weak = [&](double share) {
    return cholesky_->factor(schur_, held, share * totals.tail(rest).cwiseAbs());
  };
  if (!doubts) return weak(1e-15).empty();
  if (weak(1e-6).empty()) return true;
  const std::vector<double> kept(w.data(), w.data() + factors.rows);
  const auto again = [&] {
    totals.tail(rest) = total_weights();
    formed_ = false;
    form();
  };
  for (Index i = 0; i < factors.rows; ++i) w[i] = is_set_aside(w[i]) ? kSetAside : 1;
  again();
  for (const Index j : weak(kDependent)) held[j] = true, ++hidden_;
  std::ranges::copy(kept, w.data());
  again();
  return weak(1e-15).empty();
}

void Absorption::reconsider() {
  if (factors.rest() == 0 || products_ > std::min(spent_ / kPerProduct, kMostProducts)) return;
  const bool is_sparse = std::ssize(schur_.rows) < factors.rows;
  if (is_sparse || !cholesky_) form();
  if (!cholesky_ && kPerOrderedEntry * schur_.rows.size() <= spent_) cholesky_.emplace(schur_);
  direct_ = cholesky_ && cholesky_->operations <= spent_;
  if (direct_) sound_ = factor() && sound_;
}

bool Absorption::insist() {
  spent_ = std::numeric_limits<double>::max();
  if (!direct_) reconsider();
  return direct_;
}

// S is singular, which conjugate gradients do not mind. To hold levels would only slow them.
Quads Absorption::solve(const Quads& b, Quads& x, double tolerance, const Quad& squares) {
  const Index rest = factors.rest();
  Quads residual = b, direction = Quads::Zero(4, rest);
  Eigen::Array<double, 1, Eigen::Dynamic> scales(rest);
  const auto norm = [&](const Quads& r) {
    return Quad((r.square().rowwise() * scales).rowwise().sum());
  };
  Quad whole, last, floor = 1e-27 * squares;
  Eigen::Array<bool, 4, 1> active;
  bool was_formed = !formed_;
  for (int k = 0; !direct_ && rest > 0; ++k) {
    if (std::exchange(was_formed, formed_) != formed_) {
      // A start, or a new one with a better preconditioner.
      for (Index j = 0; j < rest; ++j) {
        const double total = totals[factors.levels() + j];
        const double diagonal = formed_ ? schur_.diagonal(j) : total;
        scales[j] = diagonal > std::max(1e-14 * total, 1e-300) ? 1 / diagonal : 0;
      }
      if (!x.isZero(0)) residual = b - times(x);
      whole = norm(b);
      last.setConstant(kInfinity);
      active.setConstant(true);
    }
    // The error may exceed the residual by the root of the condition number, which k measures.
    const Quad size = norm(residual), goal = whole * std::pow(tolerance / (1 + k), 2);
    active = active && size > goal.max(floor) && (size < last || size > 1e4 * floor);
    if (!active.any()) return residual;
    direction.colwise() *= active.select(size / last, 0);
    direction += residual.rowwise() * scales;
    const Quads image = times(direction);
    const Quad curvature = (direction * image).rowwise().sum();
    if (k == kMostIterations || (active && !(curvature > 0)).any()) break;
    const Quad length = active.select(size / curvature, 0);
    x += direction.colwise() * length;
    residual -= image.colwise() * length;
    last = size;
    const Index swept = factors.rows * factors.others;
    spent_ += kPerSweptLevel * (formed_ ? std::min(std::ssize(schur_.rows), swept) : swept);
    spent_ += 20.0 * rest;
    check_interrupt();
    reconsider();
  }
  if (rest > 0 && !insist()) return x = Quads::Constant(4, rest, kNaN);
  if (rest > 0) x = cholesky_->solve(b);
  return Quads::Zero(4, rest);
}

void Absorption::forward(Vector& effects) const {
  const Index rest = factors.rest();
  effects.tail(rest) -= factors.sum(rest, [&](Index first, Index end) {
    Vector out = Vector::Zero(rest);
    unrolled(factors.others, [&](auto others) {
      for (Index l = first; l < end; ++l) {
        const double own = effects[l] *= shares[l];
        if (others == 0) continue;
        for (Index i = factors.starts[l]; i < factors.starts[l + 1]; ++i) {
          const double value = w[i] * own;
          for (Index f = 0; f < others; ++f) out[factors.places[i * others + f]] += value;
        }
      }
    });
    return out;
  });
}

void Absorption::backward(Vector& effects) const {
  if (factors.rest() == 0) return;
  const double* rest = effects.data() + factors.levels();
  factors.sum(0, [&](Index first, Index end) {
    unrolled(factors.others, [&](auto others) {
      for (Index l = first; l < end; ++l) {
        double total = 0;
        for (Index i = factors.starts[l]; i < factors.starts[l + 1]; ++i) {
          double own = 0;
          for (Index f = 0; f < others; ++f) own += rest[factors.places[i * others + f]];
          total += w[i] * own;
        }
        effects[l] -= total * shares[l];
      }
    });
    return 0;
  });
}

// With m the mean of the rest's indicators in the row's level, it is 1 / weight + (z - m)' V (z -
// m).
Vector Absorption::variances(const Eigen::MatrixXi& effects) {
  const Index rest = factors.rest(), levels = factors.levels(), others = factors.others;
  if (inverse_.rows() < rest && direct_) {
    Matrix inverse(rest, rest);
    parallel_indices(ceil_div(rest, 4), 16, [&](Index block) {
      const Index count = std::min<Index>(4, rest - 4 * block);
      Quads units = Quads::Zero(4, rest);
      for (Index k = 0; k < count; ++k) units(k, 4 * block + k) = 1;
      inverse.middleCols(4 * block, count) = cholesky_->solve(units).topRows(count).transpose();
    });
    inverse_ = std::move(inverse);
  } else if (inverse_.rows() < rest) {
    form();
    Flags wanted(rest);
    for (Index j = 0; j < rest; ++j) wanted[j] = !held[j];
    inverse_ = Cholesky(schur_.dense(), wanted, kDependent).inverse();
  }
  const Index count = effects.cols();
  const auto order = long_buffer<Index>(count);
  const auto firsts = sort_by_level<Index>(
      count, levels, [&](Index r) { return effects(0, r); },
      [&](Index r, Index place) { order[place] = r; });
  Vector out(count);
  factors.sum(rest, [&](Index first, Index end) {
    LevelSums mean(rest);
    const auto with_mean = [&](Index a) {
      double total = 0;
      for (const std::int32_t b : mean.places()) total += inverse_(b, a) * mean[b];
      return total;
    };
    for (Index l = first; l < end; ++l, mean.clear()) {
      if (firsts[l] == firsts[l + 1]) continue;
      if (l % 256 == 255) check_interrupt();
      for (Index i = factors.starts[l]; i < factors.starts[l + 1]; ++i) {
        for (Index f = 0; f < others; ++f)
          mean.add(factors.places[i * others + f], w[i] * shares[l]);
      }
      double centre = shares[l];
      for (const std::int32_t a : mean.places()) centre += mean[a] * with_mean(a);
      for (Index k = firsts[l]; k < firsts[l + 1]; ++k) {
        __builtin_prefetch(&effects(0, order[std::min(k + 16, count - 1)]));
        const auto own = effects.col(order[k]).tail(others);
        double total = centre;
        for (const int a : own) {
          total -= 2 * with_mean(a - levels);
          for (const int b : own) total += inverse_(b - levels, a - levels);
        }
        out[order[k]] = total;
      }
    }
    return 0;
  });
  return out;
}

Identification Absorption::identify() {
  const Index size = factors.firsts.back(), rest = factors.rest();
  Random bits(0);
  const auto random = [&](Index count) {
    Vector values(count);
    for (double& value : values) value = 1 + static_cast<double>(bits.next() >> 11) * 0x1p-53;
    return values;
  };
  Identification found{
      .rank = size - hidden_, .hidden = hidden_, .open = Vector::Zero(size), .set_counts = {}};
  if (may_hide()) {
    // What S leaves of a random vector lies in its null space.
    Quads start = Quads::Zero(4, rest), fitted = start;
    start.row(0) = random(rest) - Vector::Constant(rest, 1.5);
    const Quads image = times(start);
    solve(image, fitted, 1e-11, Quad::Constant(totals.tail(rest).sum()));
    found.open.tail(rest) = (start - fitted).row(0);
    backward(found.open);
  }
  for (const ConnectedSets& each : sets) {
    shift_sets(factors, each, random(each.count), found.open.data());
  }
  const Vector free = random(std::ranges::count(has_rows_, false));
  for (Index j = 0, k = 0; k < free.size(); ++j) {
    if (!has_rows_[j]) found.open[j] = free[k++];
  }
  const auto whole = any_set_aside_ ? factors.connected_sets(nullptr) : sets;
  for (const ConnectedSets& each : whole) found.set_counts.push_back(each.count);
  for (const ConnectedSets* each : finest(whole)) found.rank -= each->count;
  return found;
}

void Absorption::normalise(double* effects) const {
  const auto chosen = finest(sets);
  for (auto each = chosen.rbegin(); each != chosen.rend(); ++each) {
    Vector shifts((*each)->count);
    each_reference(factors, **each, [&](Index set, Index j) { shifts[set] = effects[j]; });
    shift_sets(factors, **each, shifts, effects);
  }
}

}  // namespace likely
