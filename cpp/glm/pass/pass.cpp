#include "glm/pass/pass.hpp"

#include <utility>

#include "base/elementary.hpp"
#include "glm/pass/parts.hpp"
#include "glm/pass/shared_tables.hpp"
#include "glm/pass/summary.hpp"
#include "linalg/absorb/factors.hpp"

namespace likely::glm {
namespace {

// Zeros for the sums that have a place for each of this many effects.
Sums zeros_of_effects(const Plan& plan, Index effects, const GroupTile* tables) {
  const Index m = plan.predictors - plan.varying + plan.extras;
  const Index size = plan.varying * plan.layout.slots() + effects + m;
  Sums sums;
  if (plan.request.predictor != Predictor::absent) sums.score.setZero(size);
  sums.border.setZero(size, m);
  if (tables) sums.groups = tables->zeros();
  return sums;
}

// Sums the tiles of one piece. Vectors run by slot, and the information is a packed Gram sum for
// each pair of predictors.
class Summer {
 public:
  Summer(const Plan& plan, double* row_weights)
      : row_weights_(row_weights),
        plan_(plan),
        request_(plan.request),
        k_(plan.varying),
        m_(plan.predictors - plan.varying + plan.extras),
        slots_(plan.layout.slots()),
        first_extra_(k_ * slots_ + plan.summed_effects()),
        block_(plan),
        terms_(*block_.terms) {
    const Rows& rows = plan.rows;
    for (const Numbers* each : {&rows.y, &rows.weights, &rows.offset, &rows.exposure}) {
      if (*each) block_.tile.fetch_too(*each);
    }
  }

  Sums operator()(Index piece, SharedTables* shared) {
    const bool grams = request_.weighting != Weighting::none && !row_weights_;
    Sums sums = zeros_of_effects(plan_, plan_.summed_effects(),
                                 grams && block_.groups ? &*block_.groups : nullptr);
    if (request_.summarise) sums.class_weights.setZero(plan_.family.spec.classes);
    if (request_.magnitudes) sums.magnitudes.setZero(slots_);
    if (grams) sums.information.setZero(plan_.layout.gram_size, k_ * (k_ + 1) / 2);
    plan_.each_tile(piece, [&](RowRange rows) { add_tile(rows, sums); });
    if (shared) shared->add(piece, sums, plan_.piece_rows, block_.groups->take_destinations());
    return sums;
  }

  const Tile& tile() const { return block_.tile; }

 private:
  void add_tile(RowRange rows, Sums& sums) {
    if (!block_.load_response(rows)) {
      if (row_weights_) std::fill_n(row_weights_ + rows.first, rows.count, kNaN);
      sums.response.bad += block_.bad_weight;
      return;
    }
    // Classes index memory, so they are checked even if the caller has seen them before.
    if ((request_.summarise || plan_.family.spec.classes > 0) && !check_response(block_)) {
      ++sums.response.bad;
      return;
    }
    if (request_.summarise) add_summary(block_, sums);
    if (request_.summarise || request_.extras) sums.constant += terms_.constant();
    if (!std::isnan(request_.null_eta)) add_null(sums.null);
    if (!plan_.reads_design) return;

    const bool informs = rows.first / plan_.layout.height % request_.gram_stride == 0;
    block_.tile.expect_grams(informs && sums.information.size() > 0);
    block_.load_design();
    if (request_.magnitudes) block_.tile.raise_magnitudes(sums.magnitudes.data());
    if (request_.measure) sums.fingerprint += fingerprint(block_);
    predict();
    if (row_weights_) {
      std::fill_n(row_weights_ + rows.first, rows.count, kSetAside);
      for (const Index i : block_.skipped) row_weights_[rows.first + i] = kNaN;
    }
    sums.masked += static_cast<double>(block_.mask());
    if (std::ssize(block_.skipped) == rows.count) return;
    if (request_.predictor != Predictor::absent) add_fit(sums);
    if (informs) add_information(sums);
  }

  void add_transposed(const double* r, Index predictor, double* out) const {
    block_.tile.add_transposed(r, out + predictor * slots_);
    if (block_.groups) block_.groups->add_transposed(r, out + k_ * slots_);
  }

  double total(const double* values) const {
    Pack sums{};
    each_pack(block_.padded, [&](Index i) { sums += load(values + i); });
    return sum(sums);
  }

  void add_totals(const double* eta, Totals& totals) const {
    Pack deviance{}, size{}, score{}, expected{}, observed{}, squares{};
    Pack low = splat(kInfinity), high = -low;
    const double* scores = terms_.scores[0];
    each_pack(block_.padded, [&](Index i) {
      deviance += load(terms_.deviance + i);
      size += abs(load(terms_.deviance + i));
      score += load(scores + i);
      expected += load(terms_.expected + i);
      observed += load(terms_.observed + i);
      squares += load(terms_.expected + i) * load(eta + i) * load(eta + i);
      low = min(low, load(eta + i));
      high = max(high, load(eta + i));
    });
    totals += {sum(deviance),
               sum(size),
               sum(score),
               sum(expected),
               sum(observed),
               sum(squares),
               {lowest(low), highest(high)}};
  }

  void add_null(Totals& totals) {
    Column& eta = block_.scratch;
    each_pack(block_.padded,
              [&](Index i) { store(eta + i, load(block_.offset + i) + request_.null_eta); });
    terms_.evaluate(&eta, false);
    add_totals(eta, totals);
  }

  void predict() {
    Block& b = block_;
    if (request_.predictor == Predictor::compensated) {
      // The response joins the sum, so that a tiny residual keeps its digits.
      each_pack(b.padded,
                [&](Index i) { store(b.offset + i, load(b.offset + i) - load(b.y + i)); });
      std::fill_n(b.y.values, b.padded, 0.0);
      b.predict();
      std::fill_n(b.offset.values, b.padded, 0.0);
    } else if (request_.predictor == Predictor::response) {
      const double target = request_.coef[0], share = request_.coef[1];
      const Interval range = plan_.family.means();
      for (Index i = 0; i < b.padded; ++i) {
        const double mean = b.y[i] + share * (target - b.y[i]);
        b.eta[0][i] =
            link_of(plan_.family.spec.link, range.holds(mean) && mean != 0 ? mean : target);
      }
    } else {
      b.predict();
    }
  }

  void add_fit(Sums& sums) {
    Block& b = block_;
    terms_.evaluate(b.eta.data(), request_.extras);
    if (request_.margin > 0) measure_shortfall();
    if (request_.barrier > 0) add_barrier();
    add_totals(b.eta[0], sums.fit);
    // Only a family of one mean and one predictor can have a dispersion.
    const bool single = plan_.family.outcomes() == 1 && plan_.predictors == 1;
    if (request_.weighting != Weighting::none && single) {
      terms_.pearson(0, b.scratch);
      sums.pearson += total(b.scratch);
    }
    if (request_.determinant && !plan_.family.canonical()) differentiate_weights();
    if (request_.adjust || (request_.determinant && plan_.family.canonical()))
      terms_.adjust([&](Index r, Index c, double* out) { b.covariance(r, c, out); });
    if (request_.predictor == Predictor::response) {
      each_pack(b.padded, [&](Index i) {
        const Pack own = load(b.eta[0] + i) - load(b.offset + i);
        store(terms_.scores[0] + i, load(terms_.scores[0] + i) + load(terms_.expected + i) * own);
      });
    }
    for (Index a = 0; a < k_; ++a) {
      add_transposed(terms_.scores[a], a, sums.score.data());
      if (!request_.curvatures) continue;
      std::copy_n(terms_.convex_weight(a, b.scratch), b.rows.count,
                  request_.curvatures + a * plan_.rows.design.rows + b.rows.first);
    }
    for (Index e = 0; e < m_; ++e) sums.score[first_extra_ + e] += total(terms_.scores[k_ + e]);
  }

  // Replaces each score by half the variance of the predictor times the slope of the observed
  // weight. Central differences spare every family its third derivatives.
  void differentiate_weights() {
    constexpr double kStep = 1e-5;
    Block& b = block_;
    const Family& family = plan_.family;
    const Interval domain = family.domain();
    Column variance, step, moved, above;
    b.covariance(0, 0, variance);
    const auto difference = [&](Terms& terms, Index place, const double* steps) {
      each_pack(b.padded, [&](Index i) {
        const Pack change = load(above + i) - load(terms.observed + i);
        store(slopes_[place] + i,
              load(variance + i) * change / (4.0 * (steps ? load(steps + i) : splat(kStep))));
      });
    };
    slopes_.resize(1 + plan_.extras);
    for (const double side : {1.0, -1.0}) {
      each_pack(b.padded, [&](Index i) {
        const Pack eta = load(b.eta[0] + i), size = family.power_link() ? abs(eta) : splat(1.0);
        store(step + i, kStep * min(size, min(eta - domain.low, domain.high - eta)));
        store(moved + i, eta + side * load(step + i));
      });
      terms_.evaluate(&moved, false);
      if (side > 0) above = terms_.observed;
    }
    difference(terms_, 0, step);
    for (Index e = 0; e < plan_.extras; ++e) {
      for (Index side = 0; side < 2; ++side) {
        if (std::ssize(shifted_) == 2 * e + side) {
          std::vector<double> values;
          for (const Extra& extra : family.extras({})) values.push_back(extra.value);
          values[e] += side == 0 ? kStep : -kStep;
          const FamilyPointer other = family.at(values);
          shifted_.emplace_back(other, other->terms(b));
        }
        shifted_[2 * e + side].second->evaluate(b.eta.data(), false);
      }
      above = shifted_[2 * e].second->observed;
      difference(*shifted_[2 * e + 1].second, 1 + e, nullptr);
    }
    std::ranges::copy(slopes_, terms_.scores.begin());
  }

  // The information is damped, so that a step moves the other rows as little as it can.
  void measure_shortfall() {
    const Interval domain = plan_.family.domain();
    each_pack(block_.padded, [&](Index i) {
      const Pack eta = load(block_.eta[0] + i), w = load(block_.w + i) > 0.0 ? splat(1.0) : Pack{};
      const Pack shortfall = max(domain.low + request_.margin - eta, Pack{}) -
                             max(eta + request_.margin - domain.high, Pack{});
      store(terms_.deviance + i, w * shortfall * shortfall);
      store(terms_.scores[0] + i, w * shortfall);
      store(terms_.expected + i, shortfall == 0.0 ? 1e-6 * w : w);
      store(terms_.observed + i, load(terms_.expected + i));
    });
  }

  void add_barrier() {
    const Interval domain = plan_.family.domain();
    for (const double end : {domain.low, domain.high}) {
      if (std::isinf(end)) continue;
      each_pack(block_.padded, [&](Index i) {
        const Pack weight = request_.barrier * load(block_.w + i);
        // A plain log would fall without end, and outrun a likelihood with a heavy tail.
        const Pack near = 1.0 / (load(block_.eta[0] + i) - end);
        const Pack share = 1.0 / (1.0 + request_.reach * abs(near)), far = near * share;
        const Pack curvature = weight * (near * near - far * far);
        store(terms_.deviance + i, load(terms_.deviance + i) - 2.0 * weight * log(share));
        store(terms_.scores[0] + i, load(terms_.scores[0] + i) + weight * (near - far));
        store(terms_.expected + i, load(terms_.expected + i) + curvature);
        store(terms_.observed + i, load(terms_.observed + i) + curvature);
      });
    }
  }

  const double* weights(Index a, Index b) {
    double* out = block_.scratch;
    switch (request_.weighting) {
      case Weighting::none:
      case Weighting::observed:
        return terms_.information(Curvature::observed, a, b, out);
      case Weighting::convex:
        if (k_ == 1 && a == 0) return terms_.convex_weight(0, out);
        [[fallthrough]];
      case Weighting::expected:
        return terms_.information(Curvature::expected, a, b, out);
      case Weighting::unit:
        return terms_.information(Curvature::unit, a, b, out);
      default:
        // A row stands for as many units as its frequency.
        each_pack(block_.padded, [&](Index i) {
          store(out + i, load(terms_.scores[a] + i) * load(terms_.scores[b] + i) /
                             load(block_.frequency + i));
        });
        return out;
    }
  }

  // A threshold or an extra parameter is like a predictor whose only column is the intercept.
  void add_information(Sums& sums) {
    const bool formed = request_.weighting != Weighting::none;
    if (!formed && !request_.extras) return;
    for (Index a = formed ? 0 : k_; a < k_ + m_; ++a) {
      for (Index b = formed ? 0 : k_; b <= a; ++b) {
        const double* w = weights(a, b);
        if (!w) continue;
        if (a < k_ && row_weights_) {
          double* out = row_weights_ + block_.rows.first;
          // Adding 0 clears the sign that marks a row as set aside.
          for (Index i = 0; i < block_.rows.count; ++i)
            out[i] = block_.w[i] != 0 ? w[i] + 0.0 : out[i];
        } else if (a < k_) {
          block_.tile.add_gram(w, sums.information.col(a * (a + 1) / 2 + b).data());
          if (block_.groups) block_.groups->add_gram(block_.tile, w, sums.groups);
        } else if (b < k_) {
          add_transposed(w, b, sums.border.col(a - k_).data());
        } else {
          sums.border(first_extra_ + b - k_, a - k_) += total(w);
        }
      }
    }
  }

  double* row_weights_;
  const Plan& plan_;
  const Request& request_;
  Index k_, m_, slots_, first_extra_;
  Block block_;
  Terms& terms_;
  std::vector<Column> slopes_;
  std::vector<std::pair<FamilyPointer, std::unique_ptr<Terms>>> shifted_;
};

// Each column has `count` runs of slots, and then perhaps other values.
template <class Table>
void from_slots(const Layout& layout, Table& values, Index count) {
  if (values.size() == 0) return;
  const Index p = layout.design.columns, rest = values.rows() - count * layout.slots();
  Table out(p * count + rest, values.cols());
  for (Index c = 0; c < values.cols(); ++c) {
    for (Index k = 0; k < count; ++k) {
      layout.from_slots(values.col(c).data() + k * layout.slots(), out.col(c).data() + k * p);
    }
  }
  out.bottomRows(rest) = values.bottomRows(rest);
  values = std::move(out);
}

Matrix unpack(const Plan& plan, const Tile& tile, const Matrix& packed) {
  const Index p = plan.layout.design.columns, size = p * plan.varying;
  Matrix out = zeros(size, size);
  for (Index a = 0, pair = 0; a < plan.varying && p > 0; ++a) {
    for (Index b = 0; b <= a; ++b) {
      tile.unpack_gram(packed.col(pair++).data(), &out(a * p, b * p), size);
      if (a != b) out.block(b * p, a * p, p, p) = out.block(a * p, b * p, p, p);
    }
  }
  return out;
}

}  // namespace

static Sums sum_rows(const Rows& rows, const Request& request) {
  Plan plan(rows, request);
  const Layout& layout = plan.layout;
  const Index k = plan.varying, m = plan.predictors - k + plan.extras;
  std::shared_ptr<Buffer<double>> weights;
  if (request.row_weights && request.weighting != Weighting::none) {
    weights = std::make_shared<Buffer<double>>(long_buffer<double>(rows.design.rows));
  }
  double* const row_weights = weights ? weights->data() : nullptr;
  const Index grams = request.weighting == Weighting::none || weights ? 0 : k * (k + 1) / 2;
  const Index cells = grams * layout.gram_size + k * layout.slots();
  double cost = k * layout.row_cost + (grams + std::ssize(plan.forms)) * layout.gram_cost;
  // A row's place in a large table is seldom in the cache.
  if (plan.effects > 0) cost += (grams > 0 ? 100 + layout.slots() : 20) * std::ssize(rows.groups);
  plan.cut_with_effects(cost, cells, 1 + grams * (layout.slots() + kLanes));
  std::optional<SharedTables> shared;
  if (plan.piece_rows > 0) {
    const GroupTile by_level = plan.group_tile(0);
    shared.emplace(rows.groups,
                   zeros_of_effects(plan, plan.effects, grams > 0 ? &by_level : nullptr),
                   k * layout.slots());
  }

  const int workers = workers_for(plan.pieces());
  PerThread<Summer> summers(workers);
  Sums sums = ordered_sum(plan.pieces(), workers, [&](Index piece, int worker) {
    return summers(worker, plan, row_weights)(piece, shared ? &*shared : nullptr);
  });
  if (shared) shared->complete(sums);
  from_slots(layout, sums.score, k);
  from_slots(layout, sums.border, k);
  if (request.magnitudes) {
    const Vector by_slot = std::exchange(sums.magnitudes, Vector(layout.design.columns));
    layout.magnitudes_from_slots(by_slot.data(), sums.magnitudes.data());
  }
  sums.groups = from_slots(layout, rows.groups, std::move(sums.groups));
  for (Index e = 0, first = sums.border.rows() - m; e < m; ++e) {
    for (Index f = 0; f < e; ++f) sums.border(first + e, f) = sums.border(first + f, e);
  }
  sums.row_weights = std::move(weights);
  if (grams > 0)
    sums.information = unpack(plan, summers(0, plan, row_weights).tile(), sums.information);
  if (request.gram_stride > 1) {
    const Index all = rows.design.rows, period = request.gram_stride * layout.height;
    const Index formed = all / period * layout.height + std::min(all % period, layout.height);
    sums.information *= static_cast<double>(all) / formed;
    sums.border *= static_cast<double>(all) / formed;
  }
  return sums;
}

Sums evaluate(const Rows& rows, const Request& request) {
  if (request.family->spec.parts.empty()) return sum_rows(rows, request);
  const Unfolded unfolded(rows, request);
  return unfolded.fold(sum_rows(unfolded.rows, unfolded.request));
}

}  // namespace likely::glm
