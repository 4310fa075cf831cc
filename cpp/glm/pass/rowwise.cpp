#include "glm/pass/rowwise.hpp"

#include "base/arrays.hpp"
#include "base/elementary.hpp"
#include "glm/pass/parts.hpp"
#include "glm/pass/summary.hpp"

namespace likely::glm {
namespace {

class Describer {
 public:
  Describer(const Plan& plan, Quantity quantity, double* out)
      : plan_(plan),
        quantity_(quantity),
        width_(width_of(quantity, plan.request)),
        out_(out),
        block_(plan),
        terms_(*block_.terms) {}

  std::uint64_t operator()(RowRange rows) {
    double* out = out_ + rows.first * width_;
    if (!block_.load_response(rows)) {
      std::fill_n(out, rows.count * width_, kNaN);
      return 0;
    }
    block_.load_design();
    const std::uint64_t print = plan_.request.measure ? fingerprint(block_) : 0;
    if (plan_.separating.size() > 0 && !check_response(block_)) return 0;
    block_.predict();
    block_.mask();
    const Column* predicted = nullptr;
    if (quantity_ == Quantity::link || quantity_ == Quantity::mean) {
      predicted = predictions();
    } else if (quantity_ != Quantity::variance) {
      terms_.evaluate(block_.eta.data(), plan_.request.extras);
    }
    for (Index c = 0; c < width_; ++c) {
      const double* values = predicted ? predicted[c] : column(c);
      if (width_ == 1) std::copy_n(values, rows.count, out);
      for (Index i = 0; width_ > 1 && i < rows.count; ++i) out[i * width_ + c] = values[i];
    }
    for (const Index i : block_.skipped) std::fill_n(out + i * width_, width_, kNaN);
    return print;
  }

 private:
  // An infinite predictor becomes NaN, so that the caller finds every row that needs a look.
  // An exposure of zero is the exception.
  const Column* predictions() {
    for (Column& eta : block_.eta) {
      each_pack(block_.padded, [&](Index i) {
        const Pack value = load(eta + i);
        store(eta + i, load(block_.offset + i) == -kInfinity ? value : value + 0.0 * value);
      });
    }
    return quantity_ == Quantity::mean ? terms_.means(block_.eta.data()) : block_.eta.data();
  }

  const double* column(Index c) {
    Block& b = block_;
    double* out = b.scratch;
    const auto fill = [&](auto value) {
      each_pack(b.padded, [&](Index i) { store(out + i, value(i)); });
    };
    // The root of one unit's share, with the sign of the residual if there is one for each value.
    const auto signed_root = [&](const double* squares) {
      terms_.residual(c, spare_);
      const double least = width_ == plan_.family.outcomes() ? 0 : -kInfinity;
      fill([&](Index i) {
        const Pack root = sqrt(max(Pack{}, load(squares + i)) / load(b.frequency + i));
        return load(spare_ + i) < least ? -root : root;
      });
    };
    switch (quantity_) {
      case Quantity::variance:
        b.covariance(c / plan_.predictors, c % plan_.predictors, out);
        break;
      case Quantity::deviance:
        signed_root(terms_.residual_deviance(out));
        break;
      case Quantity::pearson:
        terms_.pearson(c, out);
        signed_root(out);
        break;
      case Quantity::response:
        terms_.residual(c, out);
        break;
      case Quantity::working:
        fill([&](Index i) { return load(terms_.scores[0] + i) / load(terms_.expected + i); });
        break;
      case Quantity::leverage:
        leverage(out);
        break;
      case Quantity::information:
        fill([&](Index i) { return load(terms_.expected + i) / load(b.frequency + i); });
        break;
      case Quantity::weights: {
        const auto [a, other] = std::div(c, plan_.predictors);
        const double* weight =
            terms_.information(Curvature::expected, std::max(a, other), std::min(a, other), spare_);
        fill([&](Index i) { return weight ? load(weight + i) / load(b.frequency + i) : Pack{}; });
        break;
      }
      default:
        return terms_.scores[c];
    }
    return out;
  }

  // The trace of each row's block of the hat matrix.
  void leverage(double* out) {
    Column variance;
    std::fill_n(out, block_.padded, 0.0);
    for (Index a = 0; a < plan_.predictors; ++a) {
      for (Index b = 0; b <= a; ++b) {
        const double* weight = terms_.information(Curvature::expected, a, b, spare_);
        if (!weight) continue;
        block_.covariance(a, b, variance);
        each_pack(block_.padded, [&](Index i) {
          const Pack term = load(variance + i) * load(weight + i) / load(block_.frequency + i);
          store(out + i, load(out + i) + (a == b ? term : 2.0 * term));
        });
      }
    }
  }

  const Plan& plan_;
  Quantity quantity_;
  Index width_;
  double* out_;
  Block block_;
  Terms& terms_;
  Column spare_;
};

// Calls body(rows) on each tile of n values, in parallel.
void each_range(Index n, const std::function<void(RowRange)>& body) {
  const Index run = 64 * kTileRows;
  parallel_for(ceil_div(n, run), [&](Index piece) {
    for (Index first = piece * run; first < std::min(n, (piece + 1) * run); first += kTileRows) {
      body({first, std::min(kTileRows, n - first)});
    }
  });
}

}  // namespace

Index width_of(Quantity quantity, const Request& request) {
  const Family& family = *request.family;
  const Index k = family.width();
  if (quantity == Quantity::link) return k;
  if (quantity == Quantity::score) return k + (request.extras ? family.extra_count() : 0);
  if (quantity == Quantity::variance || quantity == Quantity::weights) return k * k;
  const bool by_outcome =
      quantity == Quantity::mean || quantity == Quantity::pearson || quantity == Quantity::response;
  return by_outcome ? family.outcomes() : 1;
}

void mean_intervals(const Family& family, MatrixView<double> eta, MatrixView<double> variance,
                    double critical, double* out) {
  const Interval domain = family.domain();
  const Link link = family.spec.link;
  // The inverse link of any real mean has two branches.
  const bool branches = link == Link::inverse && !domain.bounded();
  each_range(eta.rows, [&](RowRange rows) {
    Column centre, se, ends[2];
    Means means;
    dense::copy({eta}, rows, nullptr, centre, 0);
    dense::copy({variance}, rows, nullptr, se, 0);
    fill_means(link, MeanRange::real, centre, rows.padded(), means);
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
    for (Column& end : ends) inverse_link(link, end, rows.padded());
    const bool falls = link == Link::inverse || link == Link::inverse_squared;
    const Column* columns[] = {&means.mean, &se, &ends[falls], &ends[!falls]};
    for (Index c = 0; c < 4; ++c) {
      std::copy_n(columns[c]->values, rows.count, out + c * eta.rows + rows.first);
    }
  });
}

void mean_derivative(Link link, int order, MatrixView<double> eta, double* out) {
  each_range(eta.rows, [&](RowRange rows) {
    Column values;
    Means means;
    dense::copy({eta}, rows, nullptr, values, 0);
    fill_means(link, MeanRange::real, values, rows.padded(), means);
    for (Index i = 0; i < rows.count && order == 2; ++i) {
      means.slope[i] = link == Link::sqrt ? 2 : means.slope[i] * means.curvature[i];
    }
    std::copy_n((order == 0 ? means.mean : means.slope).values, rows.count, out + rows.first);
  });
}

void unit_deviances(const Family& family, MatrixView<double> y, MatrixView<double> mean,
                    double* out) {
  Spec plain = family.spec;
  plain.link = Link::identity;
  const FamilyPointer of_means = make_family(plain);
  each_range(y.rows, [&](RowRange range) {
    Responses rows;
    Column eta;
    rows.padded = range.padded();
    std::fill_n(rows.w.values, rows.padded, 1.0);
    dense::copy({y}, range, nullptr, rows.y, 0);
    dense::copy({mean}, range, nullptr, eta, 0);
    const auto terms = of_means->terms(rows);
    terms->evaluate(&eta, false);
    for (Index i = 0; i < range.count; ++i) {
      out[range.first + i] = std::isnan(rows.y[i]) ? kNaN : terms->deviance[i];
    }
  });
}

std::uint64_t describe(const Rows& rows, const Request& request, Quantity quantity, double* out) {
  std::optional<Unfolded> unfolded;
  if (!request.family->spec.parts.empty()) {
    unfolded.emplace(rows, request, quantity == Quantity::link || quantity == Quantity::variance);
  }
  Plan plan(unfolded ? unfolded->rows : rows, unfolded ? unfolded->request : request);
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
  std::optional<Unfolded> unfolded;
  if (!request.family->spec.parts.empty()) unfolded.emplace(rows, copying);
  Plan plan(unfolded ? unfolded->rows : rows, unfolded ? unfolded->request : copying);
  const Index k = scores.cols, slots = round_up(plan.layout.slots(), kLanes);
  const Index p = plan.rows.design.columns;
  plan.cut(plan.layout.row_cost, 0);
  // A table may be as large as the design, so each thread reads all the rows for its own groups.
  constexpr Index kMostShares = 8;
  const Index shares = std::min<Index>({workers_for(plan.pieces()), count, kMostShares});
  parallel_for(shares, [&](Index share) {
    const Index first = count * share / shares, size = count * (share + 1) / shares - first;
    const auto table = long_buffer<double>(size * k * slots);
    std::fill_n(table.data(), size * k * slots, 0.0);
    const auto block = std::make_unique<Block>(plan);
    Column group;
    for (Index piece = 0; piece < plan.pieces(); ++piece) {
      check_interrupt();
      plan.each_tile(piece, [&](RowRange range) {
        dense::copy(groups, range, nullptr, group, 0);
        Index own = 0;
        for (Index i = 0; i < range.count; ++i) {
          const bool inside = (first <= group[i]) & (group[i] < first + size);
          group[i] = inside ? group[i] - first : -1;
          own += inside;
        }
        if (own == 0 || !block->load_response(range)) return;
        for (const Index i : block->skipped) group[i] = -1;
        block->load_design();
        for (Index c = 0; c < k; ++c) {
          const MatrixView<double> column{scores.at(0, c), scores.rows, 1, scores.row_step, 0};
          dense::copy({column}, range, nullptr, block->scratch, 0);
          block->tile.add_by_group(block->scratch, group, k * slots, table.data() + c * slots);
        }
      });
    }
    std::vector<double> runs(k * p);
    for (Index g = 0; g < size; ++g) {
      double* own = unfolded ? runs.data() : out + (first + g) * k * p;
      for (Index c = 0; c < k; ++c)
        plan.layout.from_slots(&table[(g * k + c) * slots], own + c * p);
      if (unfolded) unfolded->fold(own, out + (first + g) * rows.design.columns);
    }
  });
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
