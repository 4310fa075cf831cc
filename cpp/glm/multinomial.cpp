#include "glm/multinomial.hpp"

#include "base/elementary.hpp"

namespace likely::glm {

void Classes::find_probabilities() {
  const auto& etas = block_.etas;
  probabilities.resize(etas.size());
  each_pack(block_.padded, [&](Index i) {
    Pack peak = load(etas[0] + i), total{};
    for (const Column& eta : etas) peak = max(peak, load(eta + i));
    for (std::size_t k = 0; k < etas.size(); ++k) {
      const Pack odds = decay(load(etas[k] + i) - peak);
      store(probabilities[k] + i, odds);
      total += odds;
    }
    const Pack inverse = 1.0 / total;
    for (Column& column : probabilities) store(column + i, load(column + i) * inverse);
    store(peak_ + i, peak);
    store(total_ + i, total);
  });
}

void Classes::make_uniform() {
  probabilities.resize(block_.etas.size());
  for (Index i = 0; i < block_.padded; ++i) {
    double count = 0;
    for (const Column& eta : block_.etas) count += eta[i] != -kInfinity;
    for (std::size_t k = 0; k < probabilities.size(); ++k) {
      probabilities[k][i] = (block_.etas[k][i] != -kInfinity) / count;
    }
  }
}

void Classes::add_terms(Totals& totals) {
  scores.resize(probabilities.size());
  Pack deviance{}, expected{};
  each_pack(block_.padded, [&](Index i) {
    const Pack y = load(block_.y + i), w = load(block_.w + i);
    Pack lag{}, missed{};
    for (std::size_t k = 0; k < scores.size(); ++k) {
      const Mask own = y == static_cast<double>(k);
      lag = own ? load(peak_ + i) - load(block_.etas[k] + i) : lag;
      missed += own ? Pack{} : load(probabilities[k] + i);
    }
    for (std::size_t k = 0; k < scores.size(); ++k) {
      store(scores[k] + i,
            w * (y == static_cast<double>(k) ? missed : -load(probabilities[k] + i)));
    }
    const Pack total = load(total_ + i);
    deviance += w * (lag + log1p(lag == 0.0 ? missed * total : total - 1.0));
    expected += w * missed * (1.0 - missed);
  });
  totals.deviance += 2 * sum(deviance);
  totals.expected += sum(expected);
  totals.eta += {0, 0};
}

// With Q the covariance of a row's predictors and m its probabilities, class r gets
// m[r] (d[r] - m . d) / 2, where d[r] = Q[r, r] - 2 (Q m)[r].
void Classes::adjust() {
  const Index count = std::ssize(scores), padded = block_.padded;
  for (Column& column : scores) std::fill_n(column.values, padded, 0.0);
  Column q;
  for (Index a = 1; a < count; ++a) {
    for (Index b = 1; b <= a; ++b) {
      block_.covariance(a - 1, b - 1, q);
      for (Index i = 0; i < padded; ++i) {
        scores[a][i] += q[i] * ((a == b) - 2 * probabilities[b][i]);
        if (a != b) scores[b][i] -= 2 * q[i] * probabilities[a][i];
      }
    }
  }
  for (Index i = 0; i < padded; ++i) {
    double average = 0;
    for (Index k = 0; k < count; ++k) average += probabilities[k][i] * scores[k][i];
    for (Index k = 0; k < count; ++k) {
      scores[k][i] = block_.w[i] * probabilities[k][i] * (scores[k][i] - average) / 2;
    }
  }
}

void Classes::weights(Weighting weighting, Index a, Index b, double* out) const {
  each_pack(block_.padded, [&](Index i) {
    if (weighting == Weighting::hc0) {
      return store(out + i, load(scores[a] + i) * load(scores[b] + i) / load(block_.frequency + i));
    }
    Pack w = load(block_.w + i);
    if (weighting == Weighting::unit) w = w > 0.0 ? splat(1.0) : Pack{};
    const Pack other = load(probabilities[b] + i);
    store(out + i, w * load(probabilities[a] + i) * (a == b ? 1.0 - other : -other));
  });
}

}  // namespace likely::glm
