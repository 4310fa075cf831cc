#include "glm/families/univariate.hpp"

namespace likely::glm {

UnivariateTerms::UnivariateTerms(const Family& family, MeanRange range, Index extras,
                                 Responses& tile)
    : Terms(tile, 1 + extras), family_(family), range_(range), extras_(2 * extras * (1 + extras)) {}

Index UnivariateTerms::exclude(std::span<const Column> moves) {
  const Pack at_zero = splat(family_.towards_zero()), at_one = splat(family_.towards_one());
  Pack count{};
  for (const Column& move : moves) {
    each_pack(rows.padded, [&](Index i) {
      const Pack y = load(rows.y + i), w = load(rows.w + i);
      const Pack sign = y == 0.0 ? at_zero : y == 1.0 ? at_one : Pack{};
      const Mask exact = (sign * load(move + i) > 0.5) & (w != 0.0);
      store(rows.w + i, exact ? Pack{} : w);
      count += exact ? splat(1.0) : Pack{};
    });
  }
  return static_cast<Index>(sum(count));
}

const Column* UnivariateTerms::means(Column* eta) {
  inverse_link(family_.spec.link, *eta, rows.padded);
  return eta;
}

const double* UnivariateTerms::information(Curvature kind, Index a, Index b, double* scratch) {
  if (a > 0) return extra_information(kind == Curvature::observed, a - 1, b);
  if (kind != Curvature::unit) return kind == Curvature::observed ? observed : expected;
  each_pack(rows.padded,
            [&](Index i) { store(scratch + i, load(rows.w + i) > 0.0 ? splat(1.0) : Pack{}); });
  return scratch;
}

const double* UnivariateTerms::convex_weight(Index, double* scratch) const {
  each_pack(rows.padded, [&](Index i) {
    store(scratch + i, max(load(observed + i), 1e-3 * load(expected + i)));
  });
  return scratch;
}

// The leverage times half the curvature.
void UnivariateTerms::adjust(const Covariance& covariance) {
  double* score = scores[0];
  covariance(0, 0, score);
  each_pack(rows.padded, [&](Index i) {
    store(score + i, 0.5 * (load(score + i) * load(expected + i)) * load(means_.curvature + i));
  });
}

void UnivariateTerms::residual(Index, double* out) const {
  each_pack(rows.padded, [&](Index i) {
    const Pack y = load(rows.y + i);
    store(out + i,
          range_ == MeanRange::unit ? unit_residual(y, means_, i) : y - load(means_.mean + i));
  });
}

}  // namespace likely::glm
