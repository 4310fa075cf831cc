// A family of distributions on the line, as the loops and the fitting code see it.
//
// Derivatives are in coordinates that have no units: a location moves in multiples of the scale, a
// probability or a power on the logit scale, a real number as it is, and every other parameter on
// the log scale.
#pragma once

#include <algorithm>
#include <array>
#include <string_view>

#include "base/types.hpp"

namespace likely::likelihood {

inline constexpr int kMostParameters = 3;
// The last slot holds the origin from which a location is measured, so that a fit can resolve a
// location more finely than a double as large as the data could.
inline constexpr int kOrigin = kMostParameters;
using Parameters = std::array<double, kMostParameters + 1>;
using Vector = std::array<double, kMostParameters>;
using Matrix = std::array<Vector, kMostParameters>;

enum class Role {
  positive,
  location,      // the next parameter is its scale
  log_location,  // likewise, for the log of the data
  probability,
  power,  // between 1 and 2
  real,
  tail_index,  // real, but below -1 the likelihood is unbounded
  limit,       // positive, and infinity gives another family
};

struct Traits {
  int size;  // parameters that can be estimated
  std::array<Role, kMostParameters> roles{};
  // The first coordinate also moves the log of the second parameter at this rate, which holds the
  // mean still. Without it the information is singular to rounding at huge shapes.
  int drag = 0;
  bool exponential = false;  // `Moments` are sufficient
  bool counts = false;
  bool multimodal = false;
  bool has_trials = false;  // their known number follows the other parameters

  // The parameters that are ends of the support, where the likelihood has no stationary point.
  int lower_end = -1, upper_end = -1;

  int find(Role role) const {
    for (int j = 0; j < size; ++j) {
      if (roles[j] == role) return j;
    }
    return -1;
  }
  double trials(const Parameters& parameters) const { return has_trials ? parameters[size] : 1; }
};

// The log-likelihood of some rows, with its score and Hessian.
struct Terms {
  double loglik = 0;
  Vector score{};
  Matrix hessian{};

  Terms& operator+=(const Terms& other);
};

// An approximate centre and spread of the data, about which sums do not cancel or overflow.
struct Frame {
  double centre = 0;
  double unit = 1;
  double trials = 1;
};

// What one pass learns of some rows. Sufficient statistics are held as a `drift`, the part of them
// that is linear about the frame's centre, and `centred`, by which the rest departs from its
// tangent. An interval counts as a point inside it. Saved fits hold the members in this order.
struct Summary {
  double negated_lowest = -kInfinity;
  double highest = -kInfinity;
  double highest_censored = -kInfinity;
  double invalid = 0;  // positive if a value or a weight cannot be used
  double weight = 0;
  double censored_weight = 0;  // on the right, or to an interval
  double total = 0;
  double drift = 0;
  std::array<double, 2> centred{};
  double carrier = 0;
  double truncated_weight = 0;
  double interval_weight = 0;
  double fingerprint = 0;  // the weighted sum of a hash of each row
  // Between these two lie the values that agree with every row.
  double highest_lower_limit = -kInfinity;
  double lowest_upper_limit = kInfinity;

  double lowest() const { return -negated_lowest; }
  double top() const { return std::max(highest, highest_censored); }
  bool all_exact() const { return censored_weight == 0 && truncated_weight == 0; }
  Summary& operator+=(const Summary& other);
};

// A summary moved to the mean. An exponential family's log-likelihood is that of all the weight at
// the mean, plus the natural parameters times the centred statistics. The mean falls between two
// doubles, which share the weight.
struct Moments {
  Frame frame;
  double weight;
  double mean, neighbour, neighbour_share;
  std::array<double, 2> centred;  // of one observation
  double carrier;
};

inline constexpr Index kBlockRows = 1024;

// What a row adds to the log-likelihood.
enum class Kind {
  exact,       // log f(x)
  censored,    // log P(X > x)
  interval,    // log P(x < X <= upper)
  truncation,  // -log P(X > x), for a row whose value is at most `upper`
};

// Rows of one kind in the cache, padded to whole packs with copies that have no weight.
struct Block {
  const double* x = nullptr;
  const double* weights = nullptr;
  Index size = 0;
  bool plain = false;  // every weight is 1
  Kind kind = Kind::exact;
  const double* upper = nullptr;
};

enum class Function { logpdf, pdf, logcdf, cdf, logsf, sf, ppf, isf };

// Each parameter's values for a padded block, or null where it is the same in every row.
using Varying = std::array<const double*, kMostParameters>;

class Family {
 public:
  explicit Family(const Traits& its_traits) : traits(its_traits) {}
  virtual ~Family() = default;

  virtual void apply(Function function, const Parameters& parameters, const Varying& varying,
                     const double* x, Index size, double* out) const = 0;
  virtual Summary summarise(const Frame& frame, Block rows) const = 0;
  virtual Moments moments(const Frame& frame, const Summary& summary) const = 0;
  // The rows must be valid, as `summarise` reports.
  virtual Terms terms(const Parameters& parameters, Block rows) const = 0;
  virtual Terms terms(const Parameters& parameters, const Moments& moments) const = 0;
  // Of each exact, censored or interval row, or of its truncation: `traits.size` columns of
  // kBlockRows.
  virtual void scores(const Parameters& parameters, Block rows, double* out) const = 0;
  // The estimate itself, where it has a closed form.
  virtual Parameters start(const Moments& moments) const = 0;

  const Traits traits;
};

const Family& family_named(std::string_view name);

}  // namespace likely::likelihood
