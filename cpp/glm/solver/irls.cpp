#include "glm/solver/irls.hpp"

#include <algorithm>
#include <utility>

#include "linalg/vectors.hpp"

namespace likely::glm {
namespace {

constexpr double kArmijo = 1e-4;
// Below this length the deviance cannot tell a step from rounding.
constexpr double kTinyStep = 1e-6;
// Beyond this length the objective is nothing like a quadratic.
constexpr double kLongStep = 10;

// A share of a step, the decrease of the objective there, and half the slope of that decrease.
struct Trial {
  double share = 0, gain = -kInfinity, slope = -kInfinity;
};

// Where the tangents meet, which finds a kink at once; or else by bisection.
double between(const Trial& low, const Trial& high, bool by_tangents) {
  if (high.share == kInfinity) return 2 * low.share;
  const double width = high.share - low.share;
  const double meeting =
      low.share + ((high.gain - low.gain) / 2 - width * high.slope) / (low.slope - high.slope);
  if (by_tangents && low.share < meeting && meeting < high.share) return meeting;
  return low.share > 0 ? std::sqrt(low.share * high.share) : high.share / 2;
}

// Tells when rounding keeps the steps from shrinking any further.
class Stalls {
 public:
  bool after(const Point& point, const Step& step) {
    const double value = std::isnan(point.penalty) ? point.value : point.total();
    const double size = point.sums.fit.size + std::abs(point.value - point.sums.fit.deviance);
    // Next to an end of the domain, tiny steps may still be gaining all that they promise.
    const double decrease = std::exchange(last_value_, value) - value;
    const bool gaining = last_ > 0 && decrease > std::max(last_ / 2, 1e-9 * size);
    count_ = step.length < kTinyStep && step.decrement > last_ / 2 && !gaining ? count_ + 1 : 0;
    // With ill-conditioned information the steps of rounding are longer, and come and go.
    erratic_ += step.length < 1e-3 && step.decrement < 1e-13 * size && step.decrement > least_ / 2;
    least_ = std::min(least_, last_ = step.decrement);
    return count_ >= 3 || erratic_ >= 20;
  }

  // The point is being evaluated anew, for the last time if it is `final`.
  void restart(bool final) {
    count_ = final ? 3 : 0;
    last_ = final ? -kInfinity : kInfinity;
  }

 private:
  double last_value_ = kInfinity, last_ = kInfinity, least_ = kInfinity;
  int count_ = 0, erratic_ = 0;
};

// Steps to a finite maximum shrink. Those of separated rows keep their length while they gain less
// and less, and a maximum is certain once they are short (Stiemke's lemma).
bool is_diverging(Objective& objective, const Point& point, const Step& step, int long_steps) {
  const Summary& summary = objective.summary();
  // Among many absorbed effects, some always take a few long steps that gain little of the whole.
  const double share = objective.absorbed ? 0 : 1e-3;
  const double small = std::max(share * point.sums.fit.size, 1e-2 * summary.weight / summary.rows);
  // A fading barrier also gives a few long steps that gain little.
  const int enough = objective.passes.request.barrier > 0 ? 10 : 3;
  return (long_steps >= enough && !point.family->traits.mixture && step.decrement < small) ||
         (step.length > 0.01 && step.decrement < 1e-8 * small);
}

bool meets(const Point& point, bool fresh, Needs needs) {
  if (needs != Needs::covariance) return fresh || needs == Needs::nothing;
  const Family& family = *point.family;
  // An observed information that is not positive definite has given way to the expected.
  return point.weighting == Weighting::expected
             ? !family.traits.reports_observed
             : fresh && (family.canonical() || family.traits.reports_observed);
}

// A penalty with a gradient but no function is integrated by the trapezoid rule.
double decrease(const Point& from, const Point& to) {
  if (!std::isnan(from.penalty)) return from.value - to.value + 2 * (from.penalty - to.penalty);
  const Vector pulls = from.gradient - from.sums.score + to.gradient - to.sums.score;
  return from.value - to.value + pulls.dot(to.coef - from.coef);
}

}  // namespace

Irls::Irls(Objective& minimised, StepRule& steps, Point start)
    : objective(minimised), rule(steps), point(std::move(start)) {
  if (!point.valid()) return;
  if (point.family->domain().bounded()) interior_ = objective.coordinates.centred(point.coef);
  if (point.coef.size() > objective.size()) extras_ = point.family->extras(objective.summary());
}

bool Irls::restart(Vector coef, Needs needs) {
  point = {};
  point = rule.restart(std::move(coef), needs);
  if (point.coef.size() == objective.size()) extras_.clear();
  return point.valid();
}

Status Irls::run(const Goal& goal) {
  const Request& request = objective.passes.request;
  const Traits traits = objective.family().traits;
  const bool may_diverge =
      objective.family().can_separate() && !objective.separation_ruled_out && request.margin == 0;
  const bool may_leave = !traits.deviance_diverges_at_boundary && request.barrier == 0;
  const Status lost = may_diverge ? Status::diverging : Status::failed;
  Stalls stalls;
  double last_length = kInfinity;
  int slow_steps = 0, long_steps = exits_ = 0;
  rule.begin();
  for (int steps = 0; steps < goal.most_steps && point.valid(); ++steps) {
    step = rule.propose(point, goal);
    if (std::isnan(step.length) || !point.valid()) return Status::failed;
    if (steps == 0 && goal.doubts_start && !(step.decrement <= point.sums.fit.size / 4)) {
      return Status::poor_start;
    }
    const bool fresh = rule.is_fresh(point);
    const bool arrived =
        step.remaining <= goal.length ||
        (step.settled && (stalls.after(point, step) || step.decrement <= goal.decrement));
    if (arrived && meets(point, fresh, goal.needs)) {
      if (may_diverge && (rule.is_degenerate() || step.length > 0.01)) return Status::diverging;
      // Where the objective is flat its least value is known, but the coefficients are not.
      const bool flat = rule.is_degenerate() && !objective.family().domain().bounded();
      return flat && goal.needs == Needs::covariance ? Status::failed : Status::converged;
    }
    if (fresh) {
      slow_steps = step.length > std::max(last_length / 2, 1e-4) ? slow_steps + 1 : 0;
      const bool is_long =
          step.length > std::max(0.01, std::exchange(last_length, step.length) / 2);
      long_steps = is_long && full_step_ ? long_steps + 1 : 0;
      if (may_diverge && is_diverging(objective, point, step, long_steps)) return Status::diverging;
    }
    if (unusual_extra() >= 0) return Status::unusual_extra;

    const Weighting next = rule.prepare(point, step, goal);
    if (arrived || !line_search(next, slow_steps >= 2 && !may_diverge)) {
      if (!arrived && fresh && step.length > kTinyStep) {
        return !may_diverge && may_leave && exits_ > 0 ? Status::leaving : lost;
      }
      if (!arrived && fresh && goal.needs == Needs::nothing) return Status::converged;
      stalls.restart(arrived || fresh);
      restart(point.coef, arrived || fresh ? goal.needs : Needs::information);
    }
    if (may_leave && exits_ >= 4) return Status::leaving;
  }
  return point.valid() ? lost : Status::failed;
}

// A short step need only decrease the objective enough. A long one, which far-out rows bring, goes
// on to where the slope is small too (Wolfe's strong conditions), since only there do those rows
// have any weight. Down an exponential tail each step gains one unit, so there it may be extended.
bool Irls::line_search(Weighting weighting, bool may_extend) {
  const double length = step.length, size = point.sums.fit.size;
  const double most = 2 / step.move.tail(std::ssize(extras_)).lpNorm<Eigen::Infinity>();
  // The information has all that it needs of these, and they may be as large as the data.
  point.sums.groups = {};
  Trial low{0, 0, step.decrement}, high{kInfinity}, best = low;
  double share = std::min(1.0, most);
  for (int count = 0; count < 60 && share * length > 1e-17; ++count) {
    Point next = objective.at(evaluated(point.coef + share * step.move),
                              best.share > 0 ? Weighting::none : weighting);
    const Trial trial = next.valid()
                            ? Trial{share, decrease(point, next), inner(step.move, next.gradient)}
                            : Trial{share};
    const double promised = share * step.decrement;
    const double rounding = share * length < kTinyStep ? 1e-7 * size : 0.0;
    // The slope keeps its digits where the decrease is lost in the rounding of the deviance.
    const bool falling =
        trial.slope >= 0 && (length < 1e-3 || trial.gain - best.gain >= -1e-12 * size);
    const bool better = falling || (trial.gain >= kArmijo * promised - rounding &&
                                    (best.share == 0 || trial.gain > best.gain));
    (better && trial.slope >= 0 ? low : high) = trial;
    if (next.outside) exits_ += count == 0;
    if (better) {
      const bool steep = high.share == kInfinity
                             ? may_extend && trial.slope > (share == 1 ? step.decrement / 4 : 0) &&
                                   2 * share <= std::min(most, 1e6) && !touches_boundary(next)
                             : length > kLongStep && std::abs(trial.slope) > step.decrement / 2;
      const bool first = std::exchange(best, trial).share == 0;
      if (first) full_step_ = count == 0;
      if (!steep || (exits_ > 0 && high.gain == -kInfinity && first)) {
        if (!first) break;
        rule.moved(point, next);
        point = std::move(next);
        return true;
      }
    }
    if (best.share > 0) {
      if (next.outside || (high.share - low.share) * length < 1e-4) break;
      share = between(low, high, count % 2 == 0);
    } else if (next.outside) {
      // The slack is concave along the step, so its chord is safe.
      share *= std::clamp(0.9 * slack(point) / (slack(point) - slack(next)), 0.01, 0.9);
    } else {
      share *= std::clamp(promised / (2 * promised - trial.gain), 0.1, 0.5);
      share = std::min(share, kLongStep / length);
    }
    if (weighting == Weighting::expected) weighting = Weighting::observed;
  }
  if (best.share == 0 && objective.coordinates.effects > 0)
    point = objective.at(point.coef, point.weighting);
  if (best.share == 0) return false;
  Point next = objective.at(point.coef + best.share * step.move, weighting);
  rule.moved(point, next);
  point = std::move(next);
  return true;
}

Index Irls::unusual_extra() const {
  for (Index e = 0, j = objective.size(); e < std::ssize(extras_); ++e, ++j) {
    const auto [low, high] = extras_[e].usual;
    if (step.move[j] > 0 ? point.coef[j] > high : step.move[j] < 0 && point.coef[j] < low) return e;
  }
  return -1;
}

// An extra parameter that keeps going is put on its bound. It stays there unless its score then
// points back inside.
Status Irls::minimise(const Goal& asked) {
  Goal goal = asked;
  Flags& active = objective.coordinates.active;
  const Index first = objective.size();
  for (;; goal.doubts_start = false) {
    const Status status = within_domain(goal);
    Vector coef = point.coef;
    bool held = false, changed = status == Status::unusual_extra;
    if (changed) {
      const Index e = unusual_extra();
      const bool rising = step.move[first + e] > 0;
      extras_[e].value =
          std::exchange(coef[first + e], rising ? extras_[e].bounds.high : extras_[e].bounds.low);
      active[first + e] = false;
    }
    for (Index e = 0; e < std::ssize(extras_) && is_found(status); ++e) {
      Extra& extra = extras_[e];
      const bool inwards = point.gradient[first + e] * (extra.value - coef[first + e]) > 0;
      const bool tried =
          extra.usual.low == extra.bounds.low && extra.usual.high == extra.bounds.high;
      held = held || !active[first + e];
      if (active[first + e] || !inwards || tried) continue;
      coef[first + e] = extra.value;
      extra.usual = extra.bounds;
      active[first + e] = changed = true;
    }
    if (!changed) return held ? Status::boundary : status;
    if (!restart(std::move(coef))) return Status::failed;
  }
}

}  // namespace likely::glm
