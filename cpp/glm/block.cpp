#include "glm/block.hpp"

#include <algorithm>

#include "base/elementary.hpp"

namespace likely::glm {

Matrix in_slots(const Layout& layout, const double* coef, Index count, bool centred) {
  Matrix out(layout.slots(), count);
  for (Index k = 0; k < count; ++k, coef += layout.design.columns) {
    if (centred) {
      std::ranges::copy(layout.centred_to_slots(coef), out.col(k).data());
    } else {
      layout.to_slots(coef, out.col(k).data());
    }
  }
  return out;
}

namespace {

Use use_of(const Rows& rows, const Request& request) {
  // A sample must be the same tiles in every pass.
  if (request.weighting != Weighting::none || request.inverse.size() > 0 || rows.stride > 1) {
    return Use::squares;
  }
  const bool copies = request.measure || request.predictor == Predictor::compensated;
  return copies ? Use::copies : Use::products;
}

}  // namespace

Plan::Plan(const Rows& data, const Request& asked)
    : rows(data),
      request(asked),
      family(asked.family),
      reads_design(asked.reads_design()),
      constant{data.design.rows, 1, true, {}, {}, {}},
      layout(reads_design ? data.design : constant, reads_design ? asked.basis : Basis{},
             use_of(data, asked)),
      predictors(family.predictors()) {
  const Index p = layout.design.columns;
  if (request.predictor != Predictor::absent && request.predictor != Predictor::response) {
    const bool centred = request.predictor == Predictor::compensated;
    coef = in_slots(layout, request.coef.data(), predictors, centred);
  }
  if (reads_design) {
    rays = in_slots(layout, request.rays.data(), predictors * request.rays.cols(), true);
  }
  for (Index a = 0; a < predictors && request.inverse.rows() == p * predictors && reads_design;
       ++a) {
    for (Index b = 0; b <= a; ++b) {
      forms.push_back(layout.quadratic_form(request.inverse.data() + (a + b * p * predictors) * p,
                                            p * predictors));
    }
  }
  tiles = ceil_div(ceil_div(rows.design.rows, layout.height), rows.stride);
}

void Plan::cut(double row_cost, Index piece_bytes) {
  const double cycles = std::max(1.5e5, 6.0 * piece_bytes);
  const auto least = static_cast<Index>(cycles / (row_cost * layout.height)) + 1;
  // An even number of equal pieces, and no more than threads can use.
  const Index most = std::clamp<Index>(tiles / least / 2 * 2, 1, 256);
  tiles_per_piece = std::max<Index>(ceil_div(tiles, most), 1);
}

Block::Block(const Plan& shared)
    : plan(shared),
      tile(shared.layout),
      has_offset(shared.rows.offset || shared.rows.exposure),
      etas(shared.predictors + (shared.family.law == Law::multinomial)),
      eta(&etas[etas.size() - shared.predictors]) {
  for (Column* ones : {&prior, &frequency, &trials}) std::ranges::fill(ones->values, 1.0);
  std::ranges::fill(offset.values, 0.0);
}

void Block::scale_weights(const Numbers& factor, double* to) {
  if (!factor) return;
  dense::copy(factor, rows, nullptr, to, 0);
  Mask negative{};
  each_pack(padded, [&](Index i) {
    const Pack before = load(w + i), value = load(to + i);
    negative |= (value < 0.0) & (before != 0.0);
    store(w + i, before == 0.0 ? before : before * value);
  });
  bad_weight |= any(negative);
}

void Block::divide_by_trials() {
  std::copy_n(w.values, padded, scratch.values);
  scale_weights(plan.rows.trials, trials);
  Mask impossible{};
  each_pack(padded, [&](Index i) {
    impossible |= (load(scratch + i) != 0.0) & (load(trials + i) == 0.0) & (load(y + i) != 0.0);
    store(y + i, load(y + i) / load(trials + i));
  });
  bad_weight |= any(impossible);
}

bool Block::load_response(RowRange range) {
  const Rows& data = plan.rows;
  rows = range;
  padded = rows.padded();
  if (data.keep) {
    dense::copy(data.keep, rows, nullptr, w, 0);
  } else {
    std::fill_n(w.values, rows.count, 1.0);
    std::fill(w + rows.count, w + padded, 0.0);
  }
  scale_weights(data.weights, prior);
  scale_weights(data.frequencies, frequency);
  if (data.y) dense::copy(data.y, rows, nullptr, y, 0);
  if (data.trials) divide_by_trials();

  skipped.clear();
  if (data.keep || data.weights || data.frequencies || data.trials) {
    each_pack(padded, [&](Index i) {
      if (!any(load(w + i) == 0.0)) return;
      for (Index r = i; r < std::min(i + kLanes, rows.count); ++r) {
        if (w[r] == 0) skipped.push_back(r);
      }
    });
  }
  if (std::ssize(skipped) == rows.count) return false;
  for (first_kept = 0; w[first_kept] == 0;) ++first_kept;

  if (data.offset) dense::copy(data.offset, rows, nullptr, offset, 0);
  if (data.exposure) {
    dense::copy(data.exposure, rows, nullptr, scratch, 0);
    fill_unused(scratch);
    each_pack(padded, [&](Index i) {
      store(offset + i, log(load(scratch + i)) + (data.offset ? load(offset + i) : Pack{}));
    });
  }
  for (Column* column : {&y, &prior, &frequency, &trials, &offset}) fill_unused(*column);
  return true;
}

void Block::fill_unused(double* values) const {
  for (const Index i : skipped) values[i] = values[first_kept];
  std::fill(values + rows.count, values + padded, values[first_kept]);
}

void Block::predict() {
  if (eta != etas.data()) std::fill_n(etas[0].values, padded, 0.0);
  for (Index k = 0; k < plan.predictors; ++k) {
    std::copy_n(offset.values, padded, eta[k].values);
    if (plan.coef.size() == 0) continue;
    if (plan.request.predictor == Predictor::compensated) {
      tile.add_product_compensated(plan.coef.col(k).data(), eta[k]);
    } else {
      tile.add_product(plan.coef.col(k).data(), eta[k]);
    }
    fill_unused(eta[k]);
  }
}

Index Block::mask() {
  Index count = 0;
  const double at_zero = plan.family.towards_zero(), at_one = plan.family.towards_one();
  for (Index r = 0; r < plan.rays.cols(); r += plan.predictors) {
    if (plan.family.law == Law::multinomial) {
      count += mask_classes(plan.rays.col(r).data());
      continue;
    }
    std::fill_n(scratch.values, padded, 0.0);
    tile.add_product(plan.rays.col(r).data(), scratch);
    each_pack(padded, [&](Index i) {
      const Pack sign = load(y + i) == 0.0   ? splat(at_zero)
                        : load(y + i) == 1.0 ? splat(at_one)
                                             : Pack{};
      const Mask exact = (sign * load(scratch + i) > 0.5) & (load(w + i) != 0.0);
      for (int lane = 0; any(exact) && lane < kLanes; ++lane) {
        if (!exact[lane]) continue;
        w[i + lane] = 0;
        skipped.push_back(i + lane);
        ++count;
      }
    });
  }
  if (count > 0 && std::ssize(skipped) < rows.count) {
    while (w[first_kept] == 0) ++first_kept;
    fill_unused(y);
    fill_unused(eta[0]);
  }
  return count;
}

Index Block::mask_classes(const double* ray) {
  std::vector<Column> moves(etas.size());
  for (Column& move : moves) std::ranges::fill(move.values, 0.0);
  for (Index k = 0; k < plan.predictors; ++k) {
    tile.add_product(ray + k * plan.layout.slots(), moves[k + 1]);
  }
  Index count = 0;
  for (Index i = 0; i < rows.count; ++i) {
    const double own = moves[static_cast<Index>(y[i])][i];
    for (std::size_t k = 0; k < etas.size(); ++k) {
      if (w[i] == 0 || own - moves[k][i] <= 0.5 || etas[k][i] == -kInfinity) continue;
      etas[k][i] = -kInfinity;
      ++count;
    }
  }
  return count;
}

void Block::evaluate(const double* predictor) {
  fill_means(plan.family, predictor, padded, means);
  fill_terms(plan.family, y, w, means, padded, terms);
}

void Block::covariance(Index a, Index b, double* out) const {
  tile.quadratic(plan.form(std::max(a, b), std::min(a, b)), out);
}

}  // namespace likely::glm
