#include "glm/pass/block.hpp"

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
  const bool copies =
      request.measure || request.determinant || request.predictor == Predictor::compensated;
  return copies ? Use::copies : Use::products;
}

}  // namespace

Plan::Plan(const Rows& data, const Request& asked)
    : rows(data),
      request(asked),
      family(*asked.family),
      reads_design(asked.reads_design()),
      constant{data.design.rows, 1, true, {}, {}, {}},
      layout(reads_design ? data.design : constant, reads_design ? asked.basis : Basis{},
             use_of(data, asked)),
      predictors(family.width()),
      extras(asked.extras ? family.extra_count() : 0),
      varying(predictors - family.traits.thresholds) {
  const Index p = layout.design.columns;
  if (request.predictor != Predictor::absent && request.predictor != Predictor::response) {
    const bool centred = request.predictor == Predictor::compensated;
    coef = in_slots(layout, request.coef.data(), predictors, centred);
  }
  if (reads_design) {
    const Index size = std::min(request.separating.rows(), p * predictors);
    const Matrix directions = request.separating.topRows(size);
    separating = in_slots(layout, directions.data(), predictors * directions.cols(), true);
  }
  if (request.predictor == Predictor::response ||
      (request.predictor != Predictor::absent && request.coef.size() > p * predictors)) {
    effects = count_effects(rows.groups);
    group_form = to_slots(layout, rows.groups, request.group_inverse);
  }
  const Index step = request.inverse.rows();
  for (Index a = 0; a < predictors && step >= p * predictors && reads_design; ++a) {
    for (Index b = 0; b <= a; ++b) {
      forms.push_back(layout.quadratic_form(request.inverse.data() + (a + b * step) * p, step));
    }
  }
  tiles = ceil_div(ceil_div(rows.design.rows, layout.height), rows.stride);
}

GroupTile Plan::group_tile(Index by_rows) const {
  return {rows.groups, rows.crossings ? *rows.crossings : std::span<const Crossing>(), layout,
          by_rows};
}

void Plan::cut(double row_cost, Index piece_bytes) {
  const double cycles = std::max(1.5e5, 6.0 * piece_bytes);
  const auto least = static_cast<Index>(cycles / (row_cost * layout.height)) + 1;
  // An even number of equal pieces, and no more than threads can use.
  const Index most = std::clamp<Index>(tiles / least / 2 * 2, 1, 256);
  tiles_per_piece = std::max<Index>(ceil_div(tiles, most), 1);
}

void Plan::cut_with_effects(double row_cost, Index cells, Index cells_per_effect) {
  cut(row_cost, sizeof(double) * (cells + effects * cells_per_effect));
  if (effects == 0 || pieces() > 4) return;
  const Index own = tiles_per_piece;
  // The sums of a piece's rows should stay in the cache.
  const Index least = static_cast<Index>(6.0 * sizeof(double) * cells / row_cost);
  tiles_per_piece = ceil_div(std::max<Index>(least, 4096), layout.height);
  piece_rows = tiles_per_piece * layout.height;
  if (summed_effects() < effects / 2 && pieces() > 2) return;
  tiles_per_piece = own;
  piece_rows = 0;
}

Index Plan::summed_effects() const {
  Index width = 0;
  for (const Grouping& term : rows.groups) width += term.width();
  return piece_rows > 0 ? piece_rows * width : effects;
}

Block::Block(const Plan& shared)
    : plan(shared),
      tile(shared.layout),
      has_offset(shared.rows.offset || shared.rows.exposure),
      eta(shared.predictors),
      terms(shared.family.terms(*this)),
      moves_(shared.separating.cols()) {
  if (plan.effects > 0) groups.emplace(plan.group_tile(plan.piece_rows));
  has_weights = static_cast<bool>(plan.rows.weights);
  has_trials = static_cast<bool>(plan.rows.trials);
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

void Block::find_skipped() {
  skipped.clear();
  each_pack(padded, [&](Index i) {
    if (!any(load(w + i) == 0.0)) return;
    for (Index r = i; r < std::min(i + kLanes, rows.count); ++r) {
      if (w[r] == 0) skipped.push_back(r);
    }
  });
  for (first_kept = 0; first_kept + 1 < rows.count && w[first_kept] == 0;) ++first_kept;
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
  first_kept = 0;
  if (data.keep || data.weights || data.frequencies || data.trials) find_skipped();
  if (std::ssize(skipped) == rows.count) return false;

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

void Block::load_design() {
  tile.load(rows, skipped);
  if (groups) groups->load(rows, skipped);
}

void Block::predict() {
  for (Index k = 0; k < plan.predictors; ++k) {
    if (k >= plan.varying && plan.coef.size() > 0) {
      std::fill_n(eta[k].values, padded, plan.coef(0, k));
      continue;
    }
    if (k == 0) std::copy_n(offset.values, padded, eta[k].values);
    if (k > 0) std::fill_n(eta[k].values, padded, 0.0);
    if (groups) groups->add_product(plan.request.coef.data() + plan.layout.design.columns, eta[k]);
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
  if (moves_.empty()) return 0;
  for (Index c = 0; c < std::ssize(moves_); ++c) {
    std::fill_n(moves_[c].values, padded, 0.0);
    tile.add_product(plan.separating.col(c).data(), moves_[c]);
    const Index p = plan.layout.design.columns;
    if (groups && plan.request.separating.rows() > p) {
      groups->add_product(plan.request.separating.col(c).data() + p, moves_[c]);
    }
  }
  const Index count = terms->exclude(moves_);
  find_skipped();
  fill_unused(y);
  for (Column& column : eta) fill_unused(column);
  return count;
}

void Block::covariance(Index a, Index b, double* out) const {
  tile.quadratic(plan.form(std::max(a, b), std::min(a, b)), out);
  if (!plan.group_form.terms.empty()) groups->add_quadratic(tile, plan.group_form, out);
}

}  // namespace likely::glm
