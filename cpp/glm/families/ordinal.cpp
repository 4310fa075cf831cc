// Cumulative link models (McCullagh 1980): P(y <= t) = F(threshold t - eta). Predictor 0 is eta,
// and the others are the thresholds. A row's cuts are the thresholds less its eta.
#include <stdexcept>

#include "base/elementary.hpp"
#include "glm/families/family.hpp"

namespace likely::glm {
namespace {

// The probability between two cuts. A cut that is open lies at infinity.
struct Cell {
  Pack log_mass;
  Pack upper, lower;  // the density at each cut, over the mass
};

class Ranks final : public Terms {
 public:
  Ranks(const Family& family, Responses& tile)
      : Terms(tile, family.width()),
        link_(family.spec.link),
        cuts_(family.traits.thresholds),
        thresholds_(cuts_ + 2) {}

  // A cut that a direction moves away from the row's class becomes open.
  Index exclude(std::span<const Column> moves) override {
    open_.resize(cuts_);
    Index excluded = 0;
    for (Index t = 0; t < cuts_; ++t) {
      for (Index i = 0; i < rows.padded; ++i) {
        const Index y = static_cast<Index>(rows.y[i]);
        bool away = false;
        for (Index run = 0; run < std::ssize(moves); run += cuts_ + 1) {
          away = away || (t < y ? -1 : 1) * (moves[run + t + 1][i] - moves[run][i]) > 0.5;
        }
        open_[t][i] = away ? (t < y ? -1 : 1) : 0;
        excluded += away && rows.w[i] != 0 && (t == y || t == y - 1);
      }
    }
    return excluded;
  }

  const Column* means(Column* eta) override {
    read(eta);
    find_probabilities();
    return probabilities_.data();
  }

  void evaluate(const Column* eta, bool) override {
    read(eta);
    fill_cuts(rows.y);
    each_pack(rows.padded, [&](Index i) {
      const auto [log_mass, a, b] = cell(i);
      const Pack w = load(rows.w + i), wa = w * a, wb = w * b;
      const Pack upper = wa * (a - load(upper_.curvature + i));
      const Pack lower = wb * (b + load(lower_.curvature + i));
      store(deviance + i, -2.0 * w * log_mass);
      store(scores[0] + i, wb - wa);
      store(own_[0] + i, upper);
      store(own_[1] + i, lower);
      store(own_[2] + i, -wa * b);
      store(observed + i, upper + lower - 2.0 * wa * b);
      store(expected + i, load(observed + i));
      for (Index t = 0; t < cuts_; ++t) {
        store(scores[t + 1] + i, is(t, i) ? wa : is(t + 1, i) ? -wb : Pack{});
      }
    });
  }

  // That of the cuts is tridiagonal, and eta moves them all.
  const double* information(Curvature kind, Index a, Index b, double* out) override {
    if (b > 0 && a > b + 1) return nullptr;
    if (a == 0) fill_bands(kind);
    const auto beside = [&](Index t, Index i) {
      return t >= 0 && t < cuts_ - 1 ? load(beside_[t] + i) : Pack{};
    };
    const auto row_sum = [&](Index t, Index i) {
      return load(diagonal_[t] + i) + beside(t - 1, i) + beside(t, i);
    };
    if (b > 0) return a == b ? diagonal_[a - 1] : beside_[b - 1];
    each_pack(rows.padded, [&](Index i) {
      Pack total = a == 0 ? Pack{} : -row_sum(a - 1, i);
      for (Index t = 0; a == 0 && t < cuts_; ++t) total += row_sum(t, i);
      store(out + i, total);
    });
    return out;
  }

  void residual(Index c, double* out) const override {
    if (!has_probabilities_) const_cast<Ranks*>(this)->find_probabilities();
    each_pack(rows.padded, [&](Index i) {
      store(out + i, (is(c, i) ? splat(1.0) : Pack{}) - load(probabilities_[c] + i));
    });
  }

  void pearson(Index c, double* out) const override {
    residual(c, out);
    each_pack(rows.padded, [&](Index i) {
      const Pack r = load(out + i);
      store(out + i, r == 0.0 ? r : load(rows.w + i) * r / load(probabilities_[c] + i) * r);
    });
  }

 private:
  LIKELY_INLINE Mask is(Index c, Index i) const {
    return load(rows.y + i) == static_cast<double>(c);
  }

  void read(const Column* eta) {
    std::copy_n(eta[0].values, rows.padded, eta_.values);
    for (Index t = 1; t <= cuts_; ++t) thresholds_[t] = eta[t][0];
    has_probabilities_ = false;
  }

  // The sides on which the cuts of these classes are open: -1, 1, or 0 for a finite cut.
  void find_sides(const double* classes) {
    each_pack(rows.padded, [&](Index i) {
      store(sides_[0] + i, load(classes + i) == 0.0 ? splat(-1.0) : Pack{});
      store(sides_[1] + i, load(classes + i) == static_cast<double>(cuts_) ? splat(1.0) : Pack{});
    });
    for (Index i = 0; !open_.empty() && i < rows.padded; ++i) {
      const auto c = static_cast<Index>(classes[i]);
      if (c > 0) sides_[0][i] = open_[c - 1][i];
      if (c < cuts_) sides_[1][i] = open_[c][i];
    }
  }

  void fill_cuts(const double* classes) {
    find_sides(classes);
    Column cut;
    for (const int side : {0, 1}) {
      for (Index i = 0; i < rows.padded; ++i) {
        cut[i] = thresholds_[static_cast<int>(classes[i]) + side];
      }
      each_pack(rows.padded, [&](Index i) {
        store(cut + i, load(sides_[side] + i) == 0.0 ? load(cut + i) - load(eta_ + i) : Pack{});
      });
      fill_means(link_, MeanRange::unit, cut, rows.padded, side ? upper_ : lower_);
    }
  }

  // The mass is a difference within the smaller tail. It is NaN if the cuts are out of order.
  LIKELY_INLINE Cell cell(Index i) const {
    const Mask no_lower = load(sides_[0] + i) != 0.0, no_upper = load(sides_[1] + i) != 0.0;
    const Mask left =
        no_lower | (~no_upper & (load(upper_.mean + i) < load(lower_.complement + i)));
    const Pack whole = left ? load(upper_.log_mean + i) : load(lower_.log_complement + i);
    const Pack less = left ? load(lower_.log_mean + i) : load(upper_.log_complement + i);
    const Pack apart = no_lower | no_upper ? splat(-1e3) : min(splat(1.0), less - whole);
    const Pack ratio = decay(apart), share = -expm1(apart, ratio), inverse = 1.0 / share;
    const Pack upper = left ? load(upper_.slope + i) : load(upper_.hazard + i) * ratio;
    const Pack lower = left ? load(lower_.slope + i) * ratio : load(lower_.hazard + i);
    const Mask certain = no_lower & no_upper;
    return {certain ? Pack{} : whole + log(share), certain ? Pack{} : upper * inverse,
            lower * inverse};
  }

  // Calls body(i, cell) as if every row were of class c.
  void each_cell(Index c, auto body) {
    Column classes;
    std::fill_n(classes.values, rows.padded, static_cast<double>(c));
    fill_cuts(classes);
    each_pack(rows.padded, [&](Index i) { body(i, cell(i)); });
  }

  void find_probabilities() {
    probabilities_.resize(cuts_ + 1);
    for (Index c = 0; c <= cuts_; ++c) {
      each_cell(c, [&](Index i, const Cell& own) {
        const Mask impossible = (load(sides_[0] + i) > 0.0) | (load(sides_[1] + i) < 0.0);
        const Pack eta = load(eta_ + i), mass = decay(own.log_mass);
        // So far out that the cuts round to one number, the mass is nothing.
        store(probabilities_[c] + i, impossible | ((mass != mass) & (eta == eta)) ? Pack{} : mass);
      });
    }
    has_probabilities_ = true;
  }

  void fill_bands(Curvature kind) {
    diagonal_.resize(cuts_);
    beside_.resize(cuts_);
    if (kind == Curvature::expected && open_.empty()) return fill_expected_bands();
    if (kind == Curvature::unit) find_sides(rows.y);
    each_pack(rows.padded, [&](Index i) {
      const auto own = [&](int which) {
        if (kind != Curvature::unit) return load(own_[which] + i);
        if (which == 2) return Pack{};
        const Mask counts = (load(sides_[1 - which] + i) == 0.0) & (load(rows.w + i) > 0.0);
        return counts ? splat(1.0) : Pack{};
      };
      const Pack upper = own(0), lower = own(1), cross = own(2);
      for (Index t = 0; t < cuts_; ++t) {
        store(diagonal_[t] + i, is(t, i) ? upper : is(t + 1, i) ? lower : Pack{});
        store(beside_[t] + i, is(t + 1, i) ? cross : Pack{});
      }
    });
  }

  void fill_expected_bands() {
    for (Index c = 0; c <= cuts_; ++c) {
      each_cell(c, [&](Index i, const Cell& own) {
        const Pack mass = load(rows.w + i) * decay(own.log_mass);
        const Pack a = mass > 0.0 ? own.upper : Pack{}, b = mass > 0.0 ? own.lower : Pack{};
        if (c < cuts_) store(diagonal_[c] + i, mass * a * a);
        if (c == 0) return;
        store(diagonal_[c - 1] + i, load(diagonal_[c - 1] + i) + mass * b * b);
        store(beside_[c - 1] + i, -mass * a * b);
      });
    }
  }

  Link link_;
  Index cuts_;
  std::vector<double> thresholds_;  // with an unused value at each end
  Column eta_, sides_[2];
  Column own_[3];  // the information of a row's upper cut, of its lower cut, and between them
  Means lower_, upper_;
  std::vector<Column> open_, probabilities_, diagonal_, beside_;
  bool has_probabilities_ = false;
};

struct Ordinal final : Family {
  explicit Ordinal(const Spec& given)
      : Family(given, {.support{0, static_cast<double>(given.classes - 1)},
                       .saturated = false,
                       .reports_observed = true,
                       .thresholds = given.classes - 1}) {
    if (given.classes < 2 || std::ssize(given.parts) != given.classes) {
      throw std::invalid_argument("an ordinal family needs two classes, and a part for each");
    }
  }

  std::unique_ptr<Terms> terms(Responses& rows) const override {
    return std::make_unique<Ranks>(*this, rows);
  }

  // A sample may lack a class, and its thresholds must still rise.
  std::vector<double> intercepts(const Summary& summary) const override {
    const double least = summary.weight / summary.rows / 1000;
    const double total = summary.weight + least * static_cast<double>(spec.classes);
    std::vector<double> values{0};
    double below = 0;
    for (Index t = 0; t < traits.thresholds; ++t) {
      below += summary.class_weights[t] + least;
      values.push_back(link_of(spec.link, below / total) + summary.offset / summary.weight);
    }
    return values;
  }
  double null_deviance(const Summary& summary, bool, bool offset) const override {
    return offset ? kNaN : entropy_deviance(summary.class_weights, false);
  }
  bool can_separate() const override { return true; }
};

const Registered registered("ordinal", std::type_identity<Ordinal>{});

}  // namespace
}  // namespace likely::glm
