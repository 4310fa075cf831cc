#include "glm/pass.hpp"

#include <optional>

#include "base/elementary.hpp"
#include "glm/multinomial.hpp"
#include "glm/survey.hpp"

namespace likely::glm {
namespace {

void operator+=(Totals& to, const Totals& other) {
  to.deviance += other.deviance;
  to.pearson += other.pearson;
  to.score += other.score;
  to.expected += other.expected;
  to.observed += other.observed;
  to.squares += other.squares;
  to.eta += other.eta;
}

void add_totals(const Block& block, const double* eta, Totals& totals) {
  const Terms& terms = block.terms;
  Pack deviance{}, pearson{}, score{}, expected{}, observed{}, squares{};
  Pack low = splat(kInfinity), high = -low;
  each_pack(block.padded, [&](Index i) {
    const Pack s = load(terms.score + i), e = load(terms.expected + i);
    deviance += load(terms.deviance + i);
    pearson += s == 0.0 ? s : s / e * s;
    score += s;
    expected += e;
    observed += load(terms.observed + i);
    squares += e * load(eta + i) * load(eta + i);
    low = min(low, load(eta + i));
    high = max(high, load(eta + i));
  });
  totals += {sum(deviance),
             sum(pearson),
             sum(score),
             sum(expected),
             sum(observed),
             sum(squares),
             {lowest(low), highest(high)}};
}

// Sums the tiles of one piece. Vectors run by slot, and the information is a packed Gram sum for
// each pair of predictors.
class Summer {
 public:
  Summer(const Plan& plan, const std::optional<ThetaTerms>& theta)
      : plan_(plan), request_(plan.request), theta_(theta), block_(plan), classes_(block_) {}

  Sums operator()(Index piece) {
    const Index slots = plan_.layout.slots(), k = plan_.predictors;
    Sums sums;
    if (request_.predictor != Predictor::absent) sums.score.setZero(slots * k);
    if (request_.theta) sums.theta_cross.setZero(slots);
    if (request_.survey) sums.class_weights.setZero(plan_.family.classes);
    if (request_.gauge) sums.magnitudes.setZero(slots);
    if (request_.weighting != Weighting::none) {
      sums.information.setZero(plan_.layout.gram_size, k * (k + 1) / 2);
    }
    plan_.each_tile(piece, [&](RowRange rows) { add_tile(rows, sums); });
    return sums;
  }

  const Tile& tile() const { return block_.tile; }

 private:
  void add_tile(RowRange rows, Sums& sums) {
    if (!block_.load_response(rows)) {
      sums.survey.bad += block_.bad_weight;
      return;
    }
    // Classes index memory, so they are checked even if the caller has seen them before.
    const bool multinomial = plan_.family.law == Law::multinomial;
    if ((request_.survey || multinomial) && !check_response(block_)) {
      ++sums.survey.bad;
      return;
    }
    if (request_.survey) add_survey(block_, sums);
    if (!std::isnan(request_.null_eta)) add_null(sums.null);
    if (!plan_.reads_design) return;

    block_.load_design();
    if (request_.gauge) block_.tile.raise_magnitudes(sums.magnitudes.data());
    if (request_.measure) sums.fingerprint += fingerprint(block_);
    predict();
    sums.masked += static_cast<double>(block_.mask());
    if (std::ssize(block_.skipped) == rows.count) return;
    multinomial ? add_classes(sums) : add_fit(sums);
  }

  void add_null(Totals& totals) {
    double* eta = block_.scratch;
    each_pack(block_.padded,
              [&](Index i) { store(eta + i, load(block_.offset + i) + request_.null_eta); });
    block_.evaluate(eta);
    add_totals(block_, eta, totals);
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
        b.eta[0][i] = plan_.family.link_of(range.holds(mean) && mean != 0 ? mean : target);
      }
    } else {
      b.predict();
    }
  }

  void add_fit(Sums& sums) {
    Block& b = block_;
    if (request_.predictor != Predictor::absent) {
      b.evaluate(b.eta[0]);
      if (request_.barrier > 0) add_barrier();
      add_totals(b, b.eta[0], sums.fit);
      if (theta_) theta_->add(b, sums.theta, b.scratch);
      if (request_.theta) b.tile.add_transposed(b.scratch, sums.theta_cross.data());
      b.tile.add_transposed(scores(), sums.score.data());
      if (request_.curvatures) write_curvature(weights(Weighting::convex), 0);
    }
    if (request_.weighting == Weighting::none) return;
    b.tile.add_gram(weights(request_.weighting), sums.information.data());
  }

  void write_curvature(const double* values, Index column) const {
    double* out = request_.curvatures + column * plan_.rows.design.rows + block_.rows.first;
    std::copy_n(values, block_.rows.count, out);
  }

  void add_barrier() {
    const Interval domain = plan_.family.domain();
    Terms& terms = block_.terms;
    for (const double end : {domain.low, domain.high}) {
      if (std::isinf(end)) continue;
      each_pack(block_.padded, [&](Index i) {
        const Pack weight = request_.barrier * load(block_.w + i);
        // A plain log would fall without end, and outrun a likelihood with a heavy tail.
        const Pack near = 1.0 / (load(block_.eta[0] + i) - end);
        const Pack share = 1.0 / (1.0 + request_.reach * abs(near)), far = near * share;
        const Pack curvature = weight * (near * near - far * far);
        store(terms.deviance + i, load(terms.deviance + i) - 2.0 * weight * log(share));
        store(terms.score + i, load(terms.score + i) + weight * (near - far));
        store(terms.expected + i, load(terms.expected + i) + curvature);
        store(terms.observed + i, load(terms.observed + i) + curvature);
      });
    }
  }

  const double* scores() {
    Block& b = block_;
    const double* expected = b.terms.expected;
    if (request_.adjust) {
      // The leverage times half the curvature (Kosmidis and Firth 2009).
      b.covariance(0, 0, b.scratch);
      each_pack(b.padded, [&](Index i) {
        const Pack leverage = load(b.scratch + i) * load(expected + i);
        store(b.scratch + i, 0.5 * leverage * load(b.means.curvature + i));
      });
    } else if (request_.predictor == Predictor::response) {
      each_pack(b.padded, [&](Index i) {
        const Pack own = load(b.eta[0] + i) - load(b.offset + i);
        store(b.scratch + i, load(b.terms.score + i) + load(expected + i) * own);
      });
    } else {
      return b.terms.score;
    }
    return b.scratch;
  }

  const double* weights(Weighting weighting) {
    Block& b = block_;
    if (weighting == Weighting::expected) return b.terms.expected;
    if (weighting == Weighting::observed) return b.terms.observed;
    if (weighting == Weighting::hc3) b.covariance(0, 0, b.scratch);
    each_pack(b.padded, [&](Index i) {
      if (weighting == Weighting::unit) {
        return store(b.scratch + i, load(b.w + i) > 0.0 ? splat(1.0) : Pack{});
      }
      if (weighting == Weighting::convex) {
        return store(b.scratch + i,
                     max(load(b.terms.observed + i), 1e-3 * load(b.terms.expected + i)));
      }
      // A row stands for as many units as its frequency.
      const Pack units = load(b.frequency + i);
      Pack score = load(b.terms.score + i);
      if (weighting == Weighting::hc3) {
        const Pack free = 1.0 - load(b.scratch + i) * load(b.terms.expected + i) / units;
        score /= free > kLeastFreedom ? free : splat(kNaN);
      }
      store(b.scratch + i, score * score / units);
    });
    return b.scratch;
  }

  void add_classes(Sums& sums) {
    const Index k = plan_.predictors, slots = plan_.layout.slots();
    if (request_.predictor == Predictor::absent) {
      classes_.make_uniform();
    } else {
      classes_.find_probabilities();
      classes_.add_terms(sums.fit);
      if (request_.adjust) classes_.adjust();
      for (Index a = 0; a < k; ++a) {
        block_.tile.add_transposed(classes_.scores[a + 1], sums.score.data() + a * slots);
      }
      for (Index c = 0; c <= k && request_.curvatures; ++c) {
        each_pack(block_.padded, [&](Index i) {
          store(block_.scratch + i, load(block_.w + i) * load(classes_.probabilities[c] + i));
        });
        write_curvature(block_.scratch, c);
      }
    }
    for (Index a = 0, pair = 0; a < k && request_.weighting != Weighting::none; ++a) {
      for (Index b = 0; b <= a; ++b) {
        classes_.weights(request_.weighting, a + 1, b + 1, block_.scratch);
        block_.tile.add_gram(block_.scratch, sums.information.col(pair++).data());
      }
    }
  }

  const Plan& plan_;
  const Request& request_;
  const std::optional<ThetaTerms>& theta_;
  Block block_;
  Classes classes_;
};

void from_slots(const Layout& layout, Vector& values, Index count) {
  if (values.size() == 0) return;
  const Index p = layout.design.columns;
  Vector out(p * count);
  for (Index k = 0; k < count; ++k) {
    layout.from_slots(values.data() + k * layout.slots(), out.data() + k * p);
  }
  values = std::move(out);
}

Matrix unpack(const Plan& plan, const Tile& tile, const Matrix& packed) {
  const Index p = plan.layout.design.columns, size = p * plan.predictors;
  Matrix out = zeros(size, size);
  for (Index a = 0, pair = 0; a < plan.predictors && p > 0; ++a) {
    for (Index b = 0; b <= a; ++b) {
      tile.unpack_gram(packed.col(pair++).data(), &out(a * p, b * p), size);
      if (a != b) out.block(b * p, a * p, p, p) = out.block(a * p, b * p, p, p);
    }
  }
  return out;
}

}  // namespace

void Sums::operator+=(const Sums& other) {
  survey.bad += other.survey.bad;
  survey.rows += other.survey.rows;
  survey.nobs += other.survey.nobs;
  survey.weight += other.survey.weight;
  survey.response += other.survey.response;
  survey.offset += other.survey.offset;
  survey.fractions += other.survey.fractions;
  survey.constant += other.survey.constant;
  survey.offsets += other.survey.offsets;
  survey.fingerprint += other.survey.fingerprint;
  fit += other.fit;
  null += other.null;
  theta.constant += other.theta.constant;
  theta.score += other.theta.score;
  theta.observed += other.theta.observed;
  theta.squares += other.theta.squares;
  masked += other.masked;
  fingerprint += other.fingerprint;
  score += other.score;
  theta_cross += other.theta_cross;
  class_weights += other.class_weights;
  information += other.information;
  for (Index j = 0; j < magnitudes.size(); ++j) raise_magnitude(magnitudes[j], other.magnitudes[j]);
}

Sums evaluate(const Rows& rows, const Request& request) {
  Plan plan(rows, request);
  const Layout& layout = plan.layout;
  const Index k = plan.predictors;
  const Index grams = request.weighting == Weighting::none ? 0 : k * (k + 1) / 2;
  plan.cut(k * layout.row_cost + (grams + std::ssize(plan.forms)) * layout.gram_cost,
           sizeof(double) * (grams * layout.gram_size + k * layout.slots()));
  std::optional<ThetaTerms> theta;
  if (request.theta) theta.emplace(request.family);

  const int workers = workers_for(plan.pieces());
  PerThread<Summer> summers(workers);
  Sums sums = ordered_sum(plan.pieces(), workers, [&](Index piece, int worker) {
    return summers(worker, plan, theta)(piece);
  });
  from_slots(layout, sums.score, k);
  from_slots(layout, sums.theta_cross, 1);
  from_slots(layout, sums.magnitudes, 1);
  if (grams > 0) sums.information = unpack(plan, summers(0, plan, theta).tile(), sums.information);
  return sums;
}

}  // namespace likely::glm
