#include "glm/rowwise.hpp"

#include "base/elementary.hpp"
#include "glm/multinomial.hpp"
#include "glm/survey.hpp"

namespace likely::glm {
namespace {

class Describer {
 public:
  Describer(const Plan& plan, Quantity quantity, double* out)
      : plan_(plan),
        quantity_(quantity),
        width_(width_of(quantity, plan.family)),
        out_(out),
        block_(plan),
        classes_(block_) {}

  std::uint64_t operator()(RowRange rows) {
    double* out = out_ + rows.first * width_;
    if (!block_.load_response(rows)) {
      std::fill_n(out, rows.count * width_, kNaN);
      return 0;
    }
    block_.load_design();
    const std::uint64_t print = plan_.request.measure ? fingerprint(block_) : 0;
    if (plan_.rays.size() > 0 && !check_response(block_)) return 0;
    block_.predict();
    block_.mask();
    if (plan_.family.law == Law::multinomial && quantity_ != Quantity::link) {
      write_classes(out);
    } else if (quantity_ == Quantity::link || quantity_ == Quantity::mean) {
      for (Index k = 0; k < width_; ++k) write_predictor(block_.eta[k], out + k);
    } else {
      write(diagnostic(), out);
    }
    for (const Index i : block_.skipped) std::fill_n(out + i * width_, width_, kNaN);
    return print;
  }

 private:
  void write(const double* values, double* out) const {
    if (width_ == 1) std::copy_n(values, block_.rows.count, out);
    for (Index i = 0; width_ > 1 && i < block_.rows.count; ++i) out[i * width_] = values[i];
  }

  // An infinite predictor becomes NaN, so that the caller finds every row that needs a look.
  // An exposure of zero is the exception.
  void write_predictor(double* eta, double* out) const {
    each_pack(block_.padded, [&](Index i) {
      const Pack value = load(eta + i);
      store(eta + i, load(block_.offset + i) == -kInfinity ? value : value + 0.0 * value);
    });
    if (quantity_ == Quantity::mean) inverse_link(plan_.family.link, eta, block_.padded);
    write(eta, out);
  }

  const double* diagnostic() {
    Block& b = block_;
    if (needs_variance(quantity_)) b.covariance(0, 0, b.scratch);
    if (quantity_ == Quantity::variance) return b.scratch;
    b.evaluate(b.eta[0]);
    each_pack(b.padded, [&](Index i) { store(b.scratch + i, diagnostic(i)); });
    return b.scratch;
  }

  LIKELY_INLINE Pack diagnostic(Index i) const {
    const Block& b = block_;
    const Pack units = load(b.frequency + i), y = load(b.y + i);
    const Pack score = load(b.terms.score + i), expected = load(b.terms.expected + i);
    const bool upper = plan_.family.law == Law::binomial;
    const Pack residual =
        upper ? (y == 1.0 ? load(b.means.complement + i) : y - load(b.means.mean + i))
              : y - load(b.means.mean + i);
    const auto with_sign = [&](Pack square) {
      return residual < 0.0 ? -sqrt(square) : sqrt(square);
    };
    const auto pearson = [&] { return score == 0.0 ? score : score / expected * score / units; };
    const Pack leverage = load(b.scratch + i) * expected / units, free = 1.0 - leverage;
    switch (quantity_) {
      case Quantity::deviance:
        return with_sign(max(Pack{}, load(b.terms.deviance + i)) / units);
      case Quantity::pearson:
        return with_sign(pearson());
      case Quantity::response:
        return residual;
      case Quantity::working:
        return score / expected;
      case Quantity::leverage:
        return free > kLeastFreedom ? leverage : splat(1.0);
      case Quantity::influence:
        return free > kLeastFreedom ? pearson() * leverage / (free * free) : splat(kNaN);
      default:
        return score;
    }
  }

  void write_classes(double* out) {
    const Index k = plan_.predictors;
    if (quantity_ == Quantity::variance) {
      for (Index pair = 0; pair < width_; ++pair) {
        block_.covariance(pair / k, pair % k, block_.scratch);
        write(block_.scratch, out + pair);
      }
      return;
    }
    classes_.find_probabilities();
    if (quantity_ == Quantity::mean) {
      for (Index c = 0; c < width_; ++c) write(classes_.probabilities[c], out + c);
      return;
    }
    if (quantity_ == Quantity::leverage) return write(class_leverage(), out);
    if (quantity_ == Quantity::deviance) return write(class_deviance(), out);
    if (quantity_ == Quantity::score) {
      Totals unused;
      classes_.add_terms(unused);
      for (Index c = 0; c < k; ++c) write(classes_.scores[c + 1], out + c);
      return;
    }
    Block& b = block_;
    for (Index c = 0; c < width_; ++c) {
      each_pack(b.padded, [&](Index i) {
        const Pack mean = load(classes_.probabilities[c] + i);
        Pack residual = load(b.y + i) == static_cast<double>(c) ? 1.0 - mean : -mean;
        if (quantity_ == Quantity::pearson) {
          residual *= sqrt(load(b.prior + i) / (mean > 0.0 ? mean : splat(1.0)));
        }
        store(b.scratch + i, residual);
      });
      write(b.scratch, out + c);
    }
  }

  const double* class_deviance() {
    Block& b = block_;
    each_pack(b.padded, [&](Index i) {
      Pack own{};
      for (Index c = 0; c <= plan_.predictors; ++c) {
        own = load(b.y + i) == static_cast<double>(c) ? load(classes_.probabilities[c] + i) : own;
      }
      const Pack surprise = own > 0.0 ? abs(log(own)) : splat(kInfinity);
      store(b.scratch + i, sqrt(2.0 * load(b.prior + i) * surprise));
    });
    return b.scratch;
  }

  // The trace of a row's block of the hat matrix.
  const double* class_leverage() {
    Block& b = block_;
    Column covariance, weights;
    std::fill_n(b.scratch.values, b.padded, 0.0);
    for (Index first = 0; first < plan_.predictors; ++first) {
      for (Index second = 0; second <= first; ++second) {
        b.covariance(first, second, covariance);
        classes_.weights(Weighting::unit, first + 1, second + 1, weights);
        const double times = first == second ? 1 : 2;
        each_pack(b.padded, [&](Index i) {
          const Pack term = load(b.prior + i) * load(weights + i) * load(covariance + i);
          store(b.scratch + i, load(b.scratch + i) + times * term);
        });
      }
    }
    return b.scratch;
  }

  const Plan& plan_;
  Quantity quantity_;
  Index width_;
  double* out_;
  Block block_;
  Classes classes_;
};

}  // namespace

Index width_of(Quantity quantity, const Family& family) {
  const Index k = family.predictors();
  if (family.law != Law::multinomial) return 1;
  if (quantity == Quantity::link || quantity == Quantity::score) return k;
  if (quantity == Quantity::deviance || quantity == Quantity::leverage) return 1;
  return quantity == Quantity::variance ? k * k : k + 1;
}

void mean_intervals(const Family& family, MatrixView<double> eta, MatrixView<double> variance,
                    double critical, double* out) {
  const Index n = eta.rows, run = 64 * kTileRows;
  const Interval domain = family.domain();
  // The inverse link of any real mean has two branches.
  const bool branches = family.link == Link::inverse && !domain.bounded();
  parallel_for(ceil_div(n, run), [&](Index piece) {
    Column centre, se, ends[2];
    Means means;
    for (Index first = piece * run; first < std::min(n, (piece + 1) * run); first += kTileRows) {
      const RowRange rows{first, std::min(kTileRows, n - first)};
      dense::copy({eta}, rows, nullptr, centre, 0);
      dense::copy({variance}, rows, nullptr, se, 0);
      fill_means({Law::gaussian, family.link}, centre, rows.padded(), means);
      each_pack(rows.padded(), [&](Index i) {
        const Pack at = load(centre + i), error = sqrt(max(Pack{}, load(se + i))) + 0.0 * at;
        const Pack low = branches ? (at > 0.0 ? Pack{} : splat(-kInfinity)) : splat(domain.low);
        const Pack high = branches ? (at > 0.0 ? splat(kInfinity) : -Pack{}) : splat(domain.high);
        // A maximum on the boundary may overstep it by rounding.
        const Mask outside = (at + 1e-6 * error < low) | (at - 1e-6 * error > high);
        const Pack margin = outside ? splat(kNaN) : critical * error;
        store(ends[0] + i, min(high, max(low, at - margin)));
        store(ends[1] + i, min(high, max(low, at + margin)));
        store(se + i, error * abs(load(means.slope + i)));
      });
      for (Column& end : ends) inverse_link(family.link, end, rows.padded());
      const bool falls = family.link == Link::inverse || family.link == Link::inverse_squared;
      const Column* columns[] = {&means.mean, &se, &ends[falls], &ends[!falls]};
      for (Index c = 0; c < 4; ++c)
        std::copy_n(columns[c]->values, rows.count, out + c * n + first);
    }
  });
}

std::uint64_t describe(const Rows& rows, const Request& request, Quantity quantity, double* out) {
  Plan plan(rows, request);
  const Layout& layout = plan.layout;
  plan.cut(plan.predictors * layout.row_cost + std::ssize(plan.forms) * layout.gram_cost, 0);
  const int workers = workers_for(plan.pieces());
  PerThread<Describer> describers(workers);
  std::atomic<std::uint64_t> print = 0;
  parallel_for(plan.pieces(), workers, [&](Index piece, int worker) {
    Describer& describer = describers(worker, plan, quantity, out);
    std::uint64_t own = 0;
    plan.each_tile(piece, [&](RowRange range) { own += describer(range); });
    print += own;
  });
  return print;
}

void add_by_group(const Rows& rows, const Request& request, MatrixView<double> scores,
                  const Numbers& groups, Index count, double* out) {
  Request copying = request;
  copying.measure = true;
  Plan plan(rows, copying);
  plan.cut(plan.layout.row_cost, 0);
  const Index k = plan.predictors, slots = round_up(plan.layout.slots(), kLanes);
  const Index p = rows.design.columns;
  // One table and one thread: the table may be as large as the design.
  std::vector<double> table(count * k * slots);
  const auto block = std::make_unique<Block>(plan);
  Column group;
  parallel_for(plan.pieces(), 1, [&](Index piece, int) {
    plan.each_tile(piece, [&](RowRange range) {
      if (!block->load_response(range)) return;
      dense::copy(groups, range, nullptr, group, 0);
      for (const Index i : block->skipped) group[i] = -1;
      for (Index i = 0; i < range.count; ++i) group[i] = group[i] < count ? group[i] : -1;
      block->load_design();
      for (Index c = 0; c < k; ++c) {
        const MatrixView<double> column{scores.at(0, c), scores.rows, 1, scores.row_step, 0};
        dense::copy({column}, range, nullptr, block->scratch, 0);
        block->tile.add_by_group(block->scratch, group, k * slots, table.data() + c * slots);
      }
    });
  });
  for (Index g = 0; g < count * k; ++g) plan.layout.from_slots(&table[g * slots], out + g * p);
}

Matrix multiply(const Rows& rows, const Basis& basis, const Matrix& coef) {
  Request request;
  request.basis.centre = basis.centre;
  request.measure = true;
  Plan plan(rows, request);
  const Matrix slots = in_slots(plan.layout, coef.data(), coef.cols(), true);
  plan.cut(static_cast<double>(coef.cols()) * plan.layout.row_cost + 1, 0);
  const int workers = workers_for(plan.pieces());
  PerThread<Tile> tiles(workers);
  Matrix out(rows.design.rows, coef.cols());
  parallel_for(plan.pieces(), workers, [&](Index piece, int worker) {
    Tile& tile = tiles(worker, plan.layout);
    plan.each_tile(piece, [&](RowRange range) {
      tile.load(range, {});
      for (Index c = 0; c < coef.cols(); ++c) {
        Column sums;
        std::ranges::fill(sums.values, 0.0);
        tile.add_product(slots.col(c).data(), sums);
        std::copy_n(sums.values, range.count, &out(range.first, c));
      }
    });
  });
  return out;
}

Matrix residual_sums(const Rows& rows, const Basis& basis, const Numbers& responses,
                     const Matrix& coef, bool compensated) {
  Request request;
  request.basis = basis;
  request.measure = true;
  Plan plan(rows, request);
  const Layout& layout = plan.layout;
  const Index m = coef.cols(), slots = layout.slots(), p = rows.design.columns;
  const Matrix negated = -in_slots(layout, coef.data(), m, true);
  plan.cut(m * layout.row_cost, sizeof(double) * m * slots);

  const int workers = workers_for(plan.pieces());
  PerThread<Block> blocks(workers);
  const Matrix sums = ordered_sum(plan.pieces(), workers, [&](Index piece, int worker) {
    Block& b = blocks(worker, plan);
    std::vector<Column> residuals(m);
    Matrix part = Matrix::Zero(slots + 2, m);
    plan.each_tile(piece, [&](RowRange range) {
      if (!b.load_response(range)) return;
      b.load_design();
      dense::copy(responses, range, nullptr, residuals[0], kTileRows);
      for (Index c = 0; c < m; ++c) {
        double* r = residuals[c];
        each_pack(b.padded, [&](Index i) { store(r + i, load(r + i) - load(b.offset + i)); });
        compensated ? b.tile.add_product_compensated(negated.col(c).data(), r)
                    : b.tile.add_product(negated.col(c).data(), r);
        b.fill_unused(r);
        Pack total{}, squares{};
        each_pack(b.padded, [&](Index i) {
          const Pack weighted = load(b.w + i) * load(r + i);
          total += weighted;
          squares += weighted * load(r + i);
          store(r + i, weighted);
        });
        b.tile.add_transposed(r, part.col(c).data());
        part(slots, c) += sum(total);
        part(slots + 1, c) += sum(squares);
      }
    });
    return part;
  });
  Matrix out(p + 2, m);
  for (Index c = 0; c < m; ++c) layout.from_slots(sums.col(c).data(), out.col(c).data());
  out.bottomRows(2) = sums.bottomRows(2);
  return out;
}

}  // namespace likely::glm
