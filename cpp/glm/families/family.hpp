// What the pass and the solver know of a likelihood. A row's log-likelihood depends on k linear
// predictors and m extra parameters, and its derivatives are numbered in that order.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "glm/families/links.hpp"

namespace likely::glm {

// Squares and their sums stay finite within these magnitudes.
inline constexpr double kLargestValue = 1e120, kSmallestColumn = 1e-120;

// Open at both ends.
struct Interval {
  double low = -kInfinity, high = kInfinity;

  bool holds(double value) const { return low < value && value < high; }
  bool bounded() const { return low > -kInfinity || high < kInfinity; }
};

// The least and the greatest of some values.
struct Range {
  double low = kInfinity, high = -kInfinity;

  void operator+=(const Range& other) {
    low = other.low < low ? other.low : low;
    high = other.high > high ? other.high : high;
  }
};

// The columns of a design that one linear predictor has to itself. See pass/parts.hpp.
struct Part {
  Index first, end;
  bool intercept;  // whether the first of them is a column of ones
};

// All that it takes to make a family again, in this process or another.
struct Spec {
  std::string name = "gaussian";
  Link link = Link::identity;
  std::vector<double> parameters = {};  // such as theta or Tweedie's power
  Index classes = 0;
  bool symmetric = false;        // with a predictor for every class, and so no reference
  std::vector<Part> parts = {};  // none if every predictor has all the columns
};

// One tile of rows. Those left out have weight zero and the values of a row that is not.
struct Responses {
  Index padded = 0;
  bool has_weights = false, has_trials = false;
  Column y, offset;
  Column w, prior, frequency, trials;  // the first is the product of the others
};

struct ResponseTotals {
  double bad = 0;   // tiles with a value that the model cannot take
  double rows = 0;  // with positive weight
  double nobs = 0;
  double weight = 0, response = 0, offset = 0;  // the last two are weighted sums
  double fractions = 0;                         // tiles with a response strictly between 0 and 1
  Range offsets;
  std::uint64_t fingerprint = 0;  // of the response and weights, in any order
};

struct Summary : ResponseTotals {
  std::vector<double> class_weights;

  double mean() const { return response / weight; }
};

// `unit` is the expected information of unit weights, which decides the rank.
enum class Curvature { observed, expected, unit };

// One thread's workspace for the log-likelihood of a tile. All values include the weight.
class Terms {
 public:
  // out[i] is the covariance of predictors a and b of row i.
  using Covariance = std::function<void(Index a, Index b, double* out)>;

  Terms(Responses& tile, Index parameters) : scores(parameters), rows(tile) {}
  virtual ~Terms() = default;

  // The part of the log-likelihood that the deviance leaves out.
  virtual double constant() const { return 0; }
  // Leaves out what the directions fit exactly, and counts it. `moves` has a run of columns for
  // each: how far it moves each predictor. A row is left out by setting its weight to zero.
  virtual Index exclude(std::span<const Column> moves) = 0;
  // A column for each outcome. It may overwrite the predictors.
  virtual const Column* means(Column* eta) = 0;

  // Fills the columns below; the scores of the extra parameters only if asked. The rest follow it.
  virtual void evaluate(const Column* eta, bool extras) = 0;
  // For a >= b, from (0, 0) on. Null if it is zero in every row.
  virtual const double* information(Curvature kind, Index a, Index b, double* scratch) = 0;
  // The information between the predictors is diag(v) - v v' / sum(v), or for one predictor v.
  // Only a family that takes a penalty needs it, and only one that takes Firth's the next.
  virtual const double* convex_weight(Index, double*) const { return nullptr; }
  // Replaces the scores by the adjustment that takes out the bias (Kosmidis and Firth 2009).
  virtual void adjust(const Covariance&) {}
  virtual void residual(Index outcome, double* out) const = 0;
  // The square of the residual over its variance.
  virtual void pearson(Index outcome, double* out) const = 0;
  // The square of the deviance residual.
  virtual const double* residual_deviance(double*) const { return deviance; }

  Column deviance;
  Column expected, observed;  // the information of the first predictor, or one typical of all
  std::vector<Column> scores;

 protected:
  Responses& rows;
};

// An extra parameter, on the scale on which it is estimated.
struct Extra {
  double value;
  Interval bounds;  // a maximum on one of them stands for the limit of the family
  Interval usual;   // beyond this the solver tries the bound
};

struct Traits {
  Range support{0, kLargestValue};
  Interval means{0, kInfinity};
  std::optional<Link> canonical = {};
  // Whether a mean of 0, or of 1, fits that response exactly.
  bool fits_zeros = false, fits_ones = false;
  bool deviance_diverges_at_boundary = false;
  // Without a saturated model the deviance is minus twice the log-likelihood.
  bool saturated = true;
  // Whether the covariance comes from the observed information, and not the expected.
  bool reports_observed = false;
  bool whole = false;  // whether a response must be a whole number
  // Whether some rows lose as a predictor goes to infinity, but only so much. Then the signs of the
  // responses do not tell if the maximum is finite, and the steps must go on until they gain
  // nothing.
  bool mixture = false;
  Index predictors = 1;  // with a run of coefficients each; 1 for a family of parts
  Index thresholds =
      0;  // the last parts, which have only an intercept and are set against the first
};

class Family;
using FamilyPointer = std::shared_ptr<const Family>;

class Family {
 public:
  Family(Spec given, Traits own) : spec(std::move(given)), traits(own) {}
  virtual ~Family() = default;

  virtual std::unique_ptr<Terms> terms(Responses& rows) const = 0;

  virtual std::vector<Extra> extras(const Summary&) const { return {}; }
  // The parameters for these values of the extras. By default the extras are their logs.
  virtual std::vector<double> parameters(std::span<const double> extras) const;
  // Better extras to start from, given Pearson's statistic at the present ones; or none.
  virtual std::vector<double> guess_extras(const Summary&, double) const { return {}; }

  // Whether single responses tell too little to regress on, as when most are 0 or 1.
  virtual bool is_coarse(const Summary& summary) const;
  // The predictors that fit the response with no columns and no offset, or nearly so.
  virtual std::vector<double> intercepts(const Summary& summary) const;
  // NaN unless it has a closed form.
  virtual double null_deviance(const Summary& summary, bool intercept, bool offset) const;
  virtual bool can_separate() const { return towards_zero() != 0; }

  Index predictors() const { return traits.predictors; }
  // The linear predictors of a row.
  Index width() const { return spec.parts.empty() ? traits.predictors : std::ssize(spec.parts); }
  Index outcomes() const { return std::max<Index>(spec.classes, 1); }
  Index extra_count() const { return std::ssize(extras({})); }
  FamilyPointer at(std::span<const double> extras) const;
  // Whether the observed information equals the expected.
  bool canonical() const { return traits.canonical == spec.link; }
  // Whether the deviance is a quadratic in the coefficients.
  bool linear() const { return canonical() && spec.link == Link::identity; }
  bool positive() const { return traits.support.low >= 0; }
  bool power_link() const { return is_power(spec.link); }
  Interval means() const;
  Interval domain() const;  // of the linear predictor
  // The mean response, or a mean that the family allows if that one is at or past an end.
  double starting_mean(const Summary& summary) const;
  // The sign of the infinite predictor that fits a response of 0, or of 1, exactly; else zero.
  int towards_zero() const;
  int towards_one() const { return traits.fits_ones && onto_probabilities(spec.link); }

  const Spec spec;
  const Traits traits;
};

// The deviance of classes with these weights, at their own shares or at equal ones.
double entropy_deviance(std::span<const double> weights, bool equal);

// Throws std::invalid_argument for a name that is not registered.
FamilyPointer make_family(const Spec& spec);

// A static instance, at the end of a family's file, enters it in the registry.
struct Registered {
  template <class Kind>
  Registered(const char* name, std::type_identity<Kind>) {
    add(name, [](const Spec& spec) -> FamilyPointer { return std::make_shared<Kind>(spec); });
  }
  static void add(const char* name, FamilyPointer (*make)(const Spec&));
};

}  // namespace likely::glm
