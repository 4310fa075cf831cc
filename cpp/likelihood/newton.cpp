#include "likelihood/newton.hpp"

#include <algorithm>
#include <cmath>

namespace likely::likelihood {
namespace {

constexpr int K = kMostParameters;
constexpr int kMostSteps = 200;
constexpr int kMostIdleSteps = 8;
constexpr double kLongestStep = 2;
// A parameter with a limit is stepped in its reciprocal once it is this large, since the
// log-likelihood is nearly quadratic in that up to the limit itself.
constexpr double kLarge = 20;
constexpr double kNearestLimit = 0.999;
// A power this near 1 or 2 is on its way there, and its derivatives are about to lose their digits.
constexpr double kPowerMargin = 1e-4;

double dot(const Vector& a, const Vector& b) { return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]; }
double longest(const Vector& v) {
  return std::max({std::abs(v[0]), std::abs(v[1]), std::abs(v[2])});
}

// In coordinates that each move one parameter.
Terms undragged(Terms terms, int drag) {
  auto& h = terms.hessian;
  terms.score[0] -= drag * terms.score[1];
  h[0][0] += drag * (drag * h[1][1] - 2 * h[0][1]);
  h[1][0] = h[0][1] -= drag * h[1][1];
  return terms;
}

// The first coordinate cannot drag a parameter that is held.
int drag_in_use(const Traits& traits, const Held& held) { return held[1] ? 0 : traits.drag; }

Terms in_free_coordinates(const Traits& traits, const Held& held, const Terms& terms) {
  return traits.drag != 0 && held[1] ? undragged(terms, traits.drag) : terms;
}

// The information of the free coordinates as L D L', with its diagonal inflated by `ridge`.
class Factor {
 public:
  Factor(const Matrix& hessian, const Held& held, double ridge) : held_(held) {
    for (int i = 0; i < K; ++i) {
      if (held[i]) continue;
      const double size = std::abs(hessian[i][i]);
      pivots_[i] = -hessian[i][i] + ridge * std::max(size, 1e-30);
      for (int j = 0; j < i; ++j) {
        if (held[j]) continue;
        double entry = -hessian[i][j];
        for (int k = 0; k < j; ++k) entry -= lower_[i][k] * lower_[j][k] * pivots_[k];
        lower_[i][j] = entry / pivots_[j];
        pivots_[i] -= lower_[i][j] * entry;
      }
      definite = definite && pivots_[i] > 1e-13 * size;
    }
  }

  // Its square is v' inverse(information) v.
  Vector whiten(Vector v) const {
    v = eliminate(v);
    for (int i = 0; i < K; ++i) v[i] /= std::sqrt(pivots_[i]);
    return v;
  }

  Vector solve(Vector v) const {
    v = eliminate(v);
    for (int i = K - 1; i >= 0; --i) {
      v[i] /= pivots_[i];
      for (int j = i + 1; j < K; ++j) v[i] -= lower_[j][i] * v[j];
    }
    return v;
  }

  bool definite = true;

 private:
  Vector eliminate(Vector v) const {
    for (int i = 0; i < K; ++i) v[i] = held_[i] ? 0 : v[i] - dot(lower_[i], v);
    return v;
  }

  Held held_;
  Matrix lower_{};
  Vector pivots_{1, 1, 1};
};

struct Step {
  Vector direction;
  double gain;  // the slope of the log-likelihood along it
  bool newton;  // whether it goes to the top of a concave quadratic
  int reciprocal = -1;
};

Step ascent(const Terms& terms, const Held& held) {
  Factor factor(terms.hessian, held, 0);
  const bool concave = factor.definite;
  for (double ridge = 1e-4; !factor.definite && ridge < 1e60; ridge *= 3) {
    if (Factor(terms.hessian, held, ridge).definite) factor = {terms.hessian, held, 2 * ridge};
  }
  const Vector direction = factor.solve(terms.score);
  return {direction, dot(direction, terms.score), concave};
}

Step step_from(const Traits& traits, const Optimum& optimum) {
  Terms terms = in_free_coordinates(traits, optimum.held, optimum.terms);
  const int j = traits.find(Role::limit);
  const bool reciprocal = j >= 0 && !optimum.held[j] && optimum.parameters[j] > kLarge;
  if (reciprocal) terms.hessian[j][j] += terms.score[j];
  Step step = ascent(terms, optimum.held);
  if (reciprocal && step.direction[j] > kNearestLimit) {
    Held others = optimum.held;
    others[j] = true;
    Terms shifted = terms;
    for (int i = 0; i < K; ++i) shifted.score[i] += terms.hessian[i][j] * kNearestLimit;
    step = {ascent(shifted, others).direction, 0, false};
    step.direction[j] = kNearestLimit;
  }
  double reach = 0;
  for (int i = 0; i < K; ++i) {
    // Lowering a reciprocal many times over is a modest move in the log.
    const double move = std::abs(step.direction[i]);
    reach = std::max(reach, reciprocal && i == j ? move / 100 : move);
  }
  if (reach > kLongestStep) {
    for (double& move : step.direction) move *= kLongestStep / reach;
    step.newton = false;
  }
  step.gain = dot(step.direction, terms.score);
  step.reciprocal = reciprocal ? j : -1;
  return step;
}

Parameters moved(const Traits& traits, const Optimum& optimum, const Step& step, double length) {
  Parameters to = optimum.parameters;
  Vector moves = step.direction;
  moves[1] += drag_in_use(traits, optimum.held) * moves[0];
  for (int j = 0; j < traits.size; ++j) {
    if (optimum.held[j]) continue;
    const double move = length * moves[j], from = to[j];
    const Role role = traits.roles[j];
    if (role == Role::location || role == Role::log_location) {
      to[j] += move * to[j + 1];
    } else if (role == Role::probability || role == Role::power) {
      const double share = from - (role == Role::power);
      to[j] += share * (1 - share) * std::expm1(move) / (1 + share * std::expm1(move));
      if (role == Role::power && !(std::abs(to[j] - 1.5) < 0.5 - kPowerMargin / 10)) to[j] = kNaN;
    } else if (role == Role::tail_index) {
      to[j] = from + move > -1 ? from + move : kNaN;
    } else if (j == step.reciprocal) {
      to[j] = move < 1 ? from / (1 - move) : kNaN;
    } else {
      to[j] = std::abs(move) < 0.5 ? from + from * std::expm1(move) : from * std::exp(move);
    }
  }
  return to;
}

bool usable(const Terms& terms) {
  double total = terms.loglik;
  for (int i = 0; i < K; ++i) total += terms.score[i] + terms.hessian[i][i];
  return std::isfinite(total);
}

// Halves the step until it gains, or doubles it while the slope outlasts the quadratic.
bool advance(const Objective& objective, Optimum& optimum, const Step& step) {
  const Optimum from = optimum;
  const auto attempt = [&](double length, double least) {
    const Parameters to = moved(objective.traits, from, step, length);
    if (std::ranges::any_of(to, [](double value) { return std::isnan(value); })) return false;
    const Terms terms = objective.terms(to);
    if (!usable(terms) || !(terms.loglik >= least)) return false;
    optimum.parameters = to;
    optimum.terms = terms;
    return true;
  };
  const double before = from.terms.loglik;
  const double rounding = 1e-13 * (std::abs(before) + objective.weight);
  double length = 1;
  while (!attempt(length, before + 1e-4 * length * step.gain - rounding)) {
    if ((length /= 2) < 1e-12) return false;
  }
  // A long jump could clear a maximum and land on the slope of a collapse.
  const double most = objective.least_scale > 0 && step.newton ? 1 : 1e300;
  if (length == 1 && optimum.terms.loglik - before > 0.6 * step.gain + rounding) {
    while ((length *= 2) < most && attempt(length, optimum.terms.loglik + rounding)) {
    }
  }
  return true;
}

// A change in the log-likelihood that is too small to tell one fit from another.
double negligible(const Objective& objective, const Optimum& optimum) {
  return 1e-12 * std::min(objective.weight, std::max(std::abs(optimum.terms.loglik), 1.0));
}

// Far along the way to 0 or infinity the score rounds to nothing, as if at a maximum.
bool has_run_off(const Objective& objective, const Optimum& optimum) {
  const Traits& traits = objective.traits;
  const Factor factor(in_free_coordinates(traits, optimum.held, optimum.terms).hessian,
                      optimum.held, 0);
  for (int j = 0; j < traits.size; ++j) {
    if (traits.roles[j] != Role::positive && traits.roles[j] != Role::probability) continue;
    Vector axis{};
    axis[j] = 1;
    if (longest(factor.whiten(axis)) * std::sqrt(negligible(objective, optimum)) > 1) return true;
  }
  return false;
}

// Rounding can make a ridge of equal maxima look like a single one.
bool on_ridge(const Objective& objective, const Optimum& optimum) {
  const int j = objective.traits.find(Role::location);
  if (!objective.traits.multimodal || optimum.held[j] || optimum.held[j + 1]) return false;
  const auto& h = optimum.terms.hessian;
  const double area = (h[j][j] / objective.weight) * (h[j + 1][j + 1] / objective.weight) -
                      std::pow(h[j][j + 1] / objective.weight, 2);
  return area < 1e-14;
}

}  // namespace

std::optional<Optimum> maximise(const Objective& objective, const Parameters& start, Held held) {
  const Traits& traits = objective.traits;
  std::fill(held.begin() + traits.size, held.end(), true);
  Optimum optimum{start, objective.terms(start), held};
  if (held == Held{true, true, true}) return optimum;
  if (!usable(optimum.terms)) return std::nullopt;
  const int limit = traits.find(Role::limit), location = traits.find(Role::location);
  const int power = traits.find(Role::power);
  double last_gain = kInfinity;
  int idle_steps = 0;
  for (int count = 0; count < kMostSteps; ++count) {
    const Step step = step_from(traits, optimum);
    const double length = longest(step.direction);
    const bool exact = length < 1e-10 && step.gain < 1e-20 * objective.weight;
    const bool at_rounding = length < 1e-5 && step.gain >= 0.9 * last_gain;
    if (step.newton && (exact || at_rounding)) {
      if (on_ridge(objective, optimum) || has_run_off(objective, optimum)) break;
      if (length > 4 * kEpsilon) optimum.parameters = moved(traits, optimum, step, 1);
      return optimum;
    }
    // Long steps that gain nothing are on the way to a limit outside the family.
    idle_steps = length > 1e-3 && step.gain < negligible(objective, optimum) ? idle_steps + 1 : 0;
    if (idle_steps == kMostIdleSteps) break;
    if (!advance(objective, optimum, step)) {
      if (step.newton && length < 1e-12 && !has_run_off(objective, optimum)) return optimum;
      break;
    }
    last_gain = step.newton ? step.gain : kInfinity;
    if (power >= 0 && !optimum.held[power] &&
        std::abs(optimum.parameters[power] - 1.5) > 0.5 - kPowerMargin)
      break;
    if (location >= 0 && optimum.parameters[location + 1] < objective.least_scale) break;
    if (limit >= 0 && !optimum.held[limit] && step.direction[limit] > 0 &&
        optimum.parameters[limit] > 1e11 * (traits.counts ? 1 + optimum.parameters[0] : 1)) {
      optimum.parameters[limit] = kInfinity;
      optimum.held[limit] = true;
      return maximise(objective, optimum.parameters, optimum.held);
    }
  }
  return std::nullopt;
}

// The derivative of each parameter in its own coordinate.
static Vector units(const Traits& traits, const Parameters& parameters) {
  Vector result{1, 1, 1};
  for (int j = 0; j < traits.size; ++j) {
    const Role role = traits.roles[j];
    result[j] = parameters[j + (role == Role::location || role == Role::log_location)];
    if (role == Role::probability) result[j] *= 1 - parameters[j];
    if (role == Role::power) result[j] = (parameters[j] - 1) * (2 - parameters[j]);
    if (role == Role::real || role == Role::tail_index) result[j] = 1;
  }
  return result;
}

Matrix covariance_root(const Traits& traits, const Optimum& optimum) {
  const Factor factor(in_free_coordinates(traits, optimum.held, optimum.terms).hessian,
                      optimum.held, 0);
  const Matrix moves{{{1, 0, 0}, {1.0 * drag_in_use(traits, optimum.held), 1, 0}, {0, 0, 1}}};
  const Vector unit = units(traits, optimum.parameters);
  Matrix root{};
  for (int i = 0; i < traits.size; ++i) {
    root[i] = factor.whiten(moves[i]);
    for (double& entry : root[i]) entry = optimum.held[i] ? kNaN : entry * unit[i];
  }
  return root;
}

Vector score_in_parameters(const Traits& traits, const Parameters& parameters, Vector score) {
  const Vector unit = units(traits, parameters);
  score[0] -= traits.drag * score[1];
  for (int i = 0; i < traits.size; ++i) score[i] /= unit[i];
  return score;
}

Terms in_parameters(const Traits& traits, const Parameters& parameters, const Terms& terms) {
  Terms result = traits.drag != 0 ? undragged(terms, traits.drag) : terms;
  const Vector unit = units(traits, parameters);
  for (int i = 0; i < traits.size; ++i) {
    const Role role = traits.roles[i];
    // The second derivative of the parameter in its coordinate, over the first.
    double curvature = role == Role::positive || role == Role::limit;
    if (role == Role::probability) curvature = 1 - 2 * parameters[i];
    if (role == Role::power) curvature = 3 - 2 * parameters[i];
    result.hessian[i][i] -= curvature * result.score[i];
    result.score[i] /= unit[i];
    for (int j = 0; j <= i; ++j) {
      result.hessian[j][i] = result.hessian[i][j] = result.hessian[i][j] / unit[i] / unit[j];
    }
  }
  return result;
}

}  // namespace likely::likelihood
