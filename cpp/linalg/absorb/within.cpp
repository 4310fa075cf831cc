#include "linalg/absorb/within.hpp"

#include <ranges>

namespace likely {
namespace {

struct alignas(64) Run {
  double values[kTileRows];

  operator double*() { return values; }
};

}  // namespace

Within::Within(Absorption& absorption, const Design& design, const Basis& basis)
    : exact(design.columns),
      absorption_(absorption),
      factors_(absorption.factors),
      terms_(std::ssize(design.terms)),
      slots_(design.columns) {
  const Design coded{design.rows, design.columns, false, {}, design.terms, {}};
  const std::vector<Index> positions = ScatteredShape(coded).positions;
  // Columns are copied, or stay codes, or else are worked out: replacements and splines.
  Flags worked_out(design.columns, true);
  std::ranges::fill(exact, true);
  for (const Index j : positions) {
    if (j >= 0) worked_out[j] = exact[j] = false;
  }
  for (const Panel& panel : design.panels) {
    std::fill_n(worked_out.begin() + panel.position, panel.values.cols(), false);
  }
  for (const auto& each : basis.replacements) worked_out[each.column] = exact[each.column] = true;
  dense_ = round_up(std::ranges::count(exact, true), 4);
  width_ = dense_ + round_up(std::ssize(positions), 4);
  for (Index s = 0; s < std::ssize(positions); ++s) {
    if (positions[s] >= 0) slots_[positions[s]] = dense_ + s;
  }
  const Layout layout(design, basis);
  std::vector<std::pair<Index, Vector>> recipes;
  for (Index j = 0, slot = 0; j < design.columns; ++j) {
    if (exact[j]) slots_[j] = slot++;
    if (!worked_out[j]) continue;
    const Vector unit = Vector::Unit(design.columns, j);
    layout.to_slots(unit.data(), recipes.emplace_back(slots_[j], layout.slots()).second.data());
  }
  x_ = long_buffer<double>(factors_.rows * dense_);
  values_ = long_buffer<double>(factors_.rows * terms_);
  codes_ = long_buffer<std::int32_t>(factors_.rows * terms_);
  means_.resize(dense_, factors_.levels());
  slopes_.setZero(width_, factors_.rest());

  const Index run = 128 * kTileRows;
  parallel_for(ceil_div(design.rows, run), [&](Index piece) {
    Tile tile(layout);
    const auto scattered = Scattered::make(coded);
    std::vector<Entry> entries;
    std::vector<Run> x(dense_);
    const Index end = std::min(design.rows, (piece + 1) * run);
    for (Index first = piece * run; first < end; first += kTileRows) {
      const RowRange rows{first, std::min(kTileRows, end - first)};
      for (const auto& [values, j] : design.panels) {
        if (values) dense::copy(values, rows, &basis.centre[j], x[slots_[j]], kTileRows);
      }
      if (!recipes.empty()) tile.load(rows, {});
      for (const auto& [slot, recipe] : recipes) tile.add_product(recipe.data(), x[slot] = {});
      if (scattered) scattered->load(rows, {});
      for (Index i = 0; i < rows.count; ++i) {
        const Index at = factors_.positions[first + i];
        if (at < 0) continue;
        for (Index j = 0; j < dense_; j += 4) {
          Quad::Map(&x_[at * dense_ + j]) = Quad(x[j][i], x[j + 1][i], x[j + 2][i], x[j + 3][i]);
        }
        if (scattered) scattered->entries(i, entries);
        for (Index k = at * terms_; const auto [slot, value] : entries) {
          codes_[k] = dense_ + slot;
          values_[k++] = value;
        }
      }
    }
  });
}

// With the first factor projected out: a column for each of the rest, with its products with the
// slots; then one for each slot, down to its diagonal; then the slots' squares as they were.
Matrix Within::sum_rows() {
  const Index rest = factors_.rest(), width = width_;
  return factors_.sum(width * (rest + width), [&](Index first, Index end) {
    Matrix table = Matrix::Zero(width, rest + width + 1);
    double *const cross = table.data(), *const own = cross + rest * width;
    double* const between = own + width * width;
    const double* const w = absorption_.w.data();
    const auto four = [](auto* values, Index k) { return Quad::Map(values + 4 * k); };
    Vector remainder(dense_);
    LevelSums effects(terms_ > 0 ? rest : 0), coded(width);

    const auto add_coded = [&](Index i, const double* centred) {
      for (Index e = i * terms_; e < (i + 1) * terms_; ++e) {
        const Index slot = codes_[e];
        const double value = w[i] * values_[e];
        coded.add(slot, value);
        between[slot] += value * values_[e];
        for (Index k = 0; k < dense_ / 4; ++k)
          four(own + slot * width, k) += value * four(centred, k);
        for (Index other = i * terms_; other <= e; ++other) {
          own[slot * width + codes_[other]] += value * values_[other];
        }
        for (Index f = 0; f < factors_.others; ++f) {
          const std::int32_t place = factors_.places[i * factors_.others + f];
          cross[place * width + slot] += value;
          if (e == i * terms_) effects.add(place, w[i]);
        }
      }
    };
    const auto centre_coded = [&](double share) {
      for (const std::int32_t slot : coded.places()) {
        const double average = coded[slot] * share;
        for (const Index a : effects.places()) cross[a * width + slot] -= average * effects[a];
        for (const Index other : coded.places())
          own[slot * width + other] -= average * coded[other];
      }
      coded.clear();
      effects.clear();
    };
    // With a fixed size, the sums stay in registers.
    const auto sweep = [&]<int Size>(std::integral_constant<int, Size>, auto others) {
      using Values = Eigen::Matrix<double, Size, 1>;
      const Index dense = Size == Eigen::Dynamic ? dense_ : Size;
      Values squared_means = Values::Zero(dense), mean = squared_means, centred = mean,
             weighted = mean;
      Eigen::Matrix<double, Size, Size> products;
      products.setZero(dense, dense);
      const auto row = [dense, x = x_.data()](Index i) {
        return Values::Map(x + i * dense, dense);
      };
      const std::int32_t* const places = factors_.places.data();
      const bool has_coded = terms_ > 0;
      for (Index l = first; l < end; ++l) {
        if (l % 4096 == 4095) check_interrupt();
        const Index start = factors_.starts[l], stop = factors_.starts[l + 1];
        const double share = absorption_.shares[l];
        auto whole = Values::Map(means_.data() + l * dense, dense);
        if (share == 0) {
          whole.setZero();
          continue;
        }
        // Differences from the heaviest row are exact where the rows that count hardly vary.
        Index heaviest = start;
        for (double most = 0; const Index i : std::views::iota(start, stop)) {
          heaviest = std::abs(w[i]) > most ? i : heaviest;
          most = std::max(most, std::abs(w[i]));
        }
        const auto base = row(heaviest);
        mean.setZero();
        for (Index i = start; i < stop; ++i) mean += w[i] * (row(i) - base);
        mean *= share;
        whole = base + mean;
        squared_means += absorption_.totals[l] * whole.cwiseAbs2();
        for (Index i = start; i < stop; ++i) {
          if (others > 0) factors_.fetch_after(i, cross, width);
          centred = row(i) - base - mean;
          weighted = w[i] * centred;
          for (Index k = 0; k < dense; k += 4) {
            for (Index j = k; j < dense; ++j)
              products.col(j).template segment<4>(k) +=
                  centred[j] * weighted.template segment<4>(k);
          }
          for (Index f = 0; f < others; ++f)
            Values::Map(cross + places[i * others + f] * width, dense) += weighted;
        }
        if (!has_coded) continue;
        for (Index i = start; i < stop; ++i) {
          Values::Map(remainder.data(), dense) = row(i) - base - mean;
          add_coded(i, remainder.data());
        }
        centre_coded(share);
      }
      for (Index j = 0; j < dense; ++j) Values::Map(own + j * width, dense) = products.col(j);
      Values::Map(between, dense) = squared_means;
    };
    unrolled(factors_.others, [&](auto others) {
      if (dense_ == 4) return sweep(std::integral_constant<int, 4>{}, others);
      sweep(std::integral_constant<int, Eigen::Dynamic>{}, Index{others});
    });
    return table;
  });
}

// A column that the rest all but explain would lose its digits in the Gram matrix. So what they
// explain is taken out of the rows themselves.
bool Within::shift(const Vector& before, const Vector& after) {
  bool any = false;
  for (Index j = 0; j < dense_; ++j) {
    if (!(after[j] < 1e-3 * before[j] && before[j] > 0)) continue;
    if (shifted_.size() == 0) shifted_.setZero(dense_, factors_.rest());
    const Vector slopes = slopes_.row(j);
    parallel_indices(factors_.rows, 1 << 16, [&](Index i) {
      for (Index f = 0; f < factors_.others; ++f) {
        x_[i * dense_ + j] -= slopes[factors_.places[i * factors_.others + f]];
      }
    });
    shifted_.row(j) += slopes;
    slopes_.row(j).setZero();
    any = true;
  }
  return any;
}

void Within::project(double tolerance) {
  const Index rest = factors_.rest();
  Matrix own;
  for (int round = 0; round < 3; ++round) {
    Matrix table = sum_rows();
    own = table.middleCols(rest, width_).selfadjointView<Eigen::Upper>();
    const Vector before = own.diagonal();
    Vector whole = table.col(rest + width_), sizes = whole;
    sizes.head(dense_) = before.head(dense_);
    whole.head(dense_) += before.head(dense_);
    // Once columns are shifted, their first squares are the only ones known.
    if (shifted_.size() == 0) squares = whole(slots_);
    if (rest == 0) break;
    if (!slopes_.allFinite()) slopes_.setZero();
    for (Index k = 0; k < width_; k += 4) {
      auto cross = table.block(k, 0, 4, rest);
      Quads slopes = slopes_.middleRows(k, 4);
      cross += absorption_.solve(cross, slopes, tolerance, sizes.segment(k, 4).cwiseAbs()).matrix();
      slopes_.middleRows(k, 4) = slopes;
    }
    // With the residual added, an error in the slopes enters only as its square.
    const Matrix explained = product(slopes_, table.leftCols(rest).transpose());
    own -= (explained + explained.transpose()) / 2;
    if (round == 2 || !shift(before, own.diagonal())) break;
  }
  gram = own(slots_, slots_);
}

void Within::reduce(Vector& columns, Vector& effects, double tolerance, double size) const {
  const Index levels = factors_.levels(), rest = factors_.rest();
  // The last entry is what the effects add to `size`.
  Vector taken = factors_.sum(width_, [&](Index first, Index end) {
    const auto own = effects.segment(first, end - first);
    Vector out = Vector::Zero(width_ + 1);
    out.head(dense_).noalias() = means_.middleCols(first, end - first) * own;
    out[width_] = own.cwiseAbs2().dot(absorption_.shares.segment(first, end - first));
    return out;
  });
  size += taken[width_];
  taken.conservativeResize(width_);
  if (shifted_.size() > 0) taken.head(dense_).noalias() += shifted_ * effects.tail(rest);
  for (Index j = levels; j < effects.size(); ++j) {
    if (absorption_.totals[j] > 1e-300) size += effects[j] * effects[j] / absorption_.totals[j];
  }
  absorption_.forward(effects);
  for (Index l = 0; l < levels && terms_ > 0; ++l) {
    for (Index i = factors_.starts[l]; i < factors_.starts[l + 1]; ++i) {
      for (Index e = i * terms_; e < (i + 1) * terms_; ++e) {
        taken[codes_[e]] += absorption_.w[i] * values_[e] * effects[l];
      }
    }
  }
  taken.noalias() += slopes_ * effects.tail(rest);
  columns -= taken(slots_);
  Quads b = Quads::Zero(4, rest), x = b;
  b.row(0) = effects.tail(rest);
  absorption_.solve(b, x, tolerance, Quad::Constant(size));
  effects.tail(rest) = x.row(0);
}

void Within::finish(const Vector& coef, Vector& effects) const {
  const Index levels = factors_.levels(), rest = factors_.rest();
  Vector own = Vector::Zero(width_);
  own(slots_) = coef;
  effects.tail(rest).noalias() -= slopes_.transpose() * own;
  parallel_indices(levels, 8192, [&, dense = dense_](Index l) {
    for (Index k = 0; k < dense; k += 4)
      effects[l] -= (Quad::Map(means_.data() + l * dense + k) * Quad::Map(&own[k])).sum();
  });
  absorption_.backward(effects);
  parallel_indices(terms_ > 0 ? levels : 0, 8192, [&](Index l) {
    double total = 0;
    for (Index i = factors_.starts[l]; i < factors_.starts[l + 1]; ++i) {
      for (Index e = i * terms_; e < (i + 1) * terms_; ++e) {
        total += absorption_.w[i] * values_[e] * own[codes_[e]];
      }
    }
    effects[l] -= total * absorption_.shares[l];
  });
  if (shifted_.size() > 0) effects.tail(rest).noalias() -= shifted_.transpose() * own.head(dense_);
}

}  // namespace likely
