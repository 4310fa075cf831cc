#include "glm/matched/conditional.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "base/parallel.hpp"

namespace likely::glm {
namespace {

// What the Fourier sum leaves out is below exp(-kNegligible).
constexpr double kNegligible = 45;
constexpr std::size_t kLongSet = 10'000;

// The operator also checks for infinities, which costs more than the product.
std::complex<double> times(std::complex<double> a, std::complex<double> b) {
  return {a.real() * b.real() - a.imag() * b.imag(), a.real() * b.imag() + a.imag() * b.real()};
}

}  // namespace

// With a sign of -1 the controls take the part of the cases.
void Conditional::solve_single(double sign) {
  const std::size_t n = eta.size();
  std::size_t top = 0, chosen = 0;
  for (std::size_t i = 0; i < n; ++i) {
    top = sign * eta[i] > sign * eta[top] ? i : top;
    chosen = (sign > 0 ? cases[i] : units[i] - cases[i]) > 0 ? i : chosen;
  }
  // The sums that leave out one unit keep their digits when that unit is nearly certain.
  double rest = 0, others = 0;
  for (std::size_t i = 0; i < n; ++i) {
    const double odds = i == top ? 1.0 : std::exp(sign * (eta[i] - eta[top]));
    shares[i] = units[i] * odds;
    rest += (units[i] - (i == top)) * odds;
    others += i == chosen ? 0.0 : shares[i];
  }
  const double scale = 1 / (1 + rest);
  for (std::size_t i = 0; i < n; ++i) residuals[i] = -sign * (shares[i] *= scale);
  residuals[chosen] = sign * others * scale;
  size = deviance = 2 * (std::log1p(rest) + sign * (eta[top] - eta[chosen]));
}

// Newton's method within a bracket. Any shift gives the same answer, so it need not be precise.
void Conditional::tilt(double total, double events) {
  const std::size_t n = eta.size();
  const double logit = std::log(events / (total - events));
  const auto [least, most] = std::ranges::minmax(eta);
  double low = logit - most, high = logit - least;
  double shift = logit - std::inner_product(eta.begin(), eta.end(), units.begin(), 0.0) / total;
  for (int round = 0; round < 200; ++round) {
    if (n > kLongSet) check_interrupt();
    double excess = variance_ = 0;
    for (std::size_t i = 0; i < n; ++i) {
      const double at = eta[i] + shift, odds = std::exp(-std::abs(at)), larger = 1 / (1 + odds);
      p_[i] = at > 0 ? larger : odds * larger;
      q_[i] = at > 0 ? odds * larger : larger;
      excess += (units[i] - cases[i]) * p_[i] - cases[i] * q_[i];
      variance_ += units[i] * p_[i] * q_[i];
    }
    shift_of_eta_ = shift;
    if (!(std::abs(excess) > std::clamp(variance_, 1e-13, 1.0) / 2)) return;
    (excess > 0 ? high : low) = shift;
    shift -= excess / variance_;
    if (!(low < shift && shift < high)) shift = low / 2 + high / 2;
  }
}

// The characteristic function of the total less the observed one.
Conditional::Complex Conditional::transform(double angle, Complex turn, double events) const {
  Complex product = 1;
  double log_size = 0, phase = -angle * events;
  for (std::size_t i = 0; i < eta.size(); ++i) {
    const Complex own = 1.0 + p_[i] * turn;
    if (units[i] == 1) {
      product = times(product, own);
    } else {
      log_size += units[i] / 2 * std::log1p(2 * p_[i] * q_[i] * turn.real());
      phase += units[i] * std::arg(own);
    }
  }
  return times(product, std::polar(log_size == 0 ? 1.0 : std::exp(log_size), phase));
}

void Conditional::solve() {
  const std::size_t n = eta.size();
  shares.resize(n);
  residuals.resize(n);
  const double total = std::accumulate(units.begin(), units.end(), 0.0);
  const double events = std::accumulate(cases.begin(), cases.end(), 0.0);
  single_ = events == 1 || total - events == 1;
  if (single_) return solve_single(events == 1 ? 1 : -1);

  p_.resize(n);
  q_.resize(n);
  tilt(total, events);
  // Totals that differ by the period are confused. By Bernstein's inequality none that far off has
  // any probability. An odd period avoids the angle pi, where a factor can vanish.
  const double third = kNegligible / 3;
  const double far = third + std::sqrt(third * third + 2 * kNegligible * variance_) + 1;
  const double period = 2 * std::ceil(std::min(std::max(events, total - events), far) / 2) + 1;
  double sum = 1;
  nodes_.clear();
  for (double k = 1; 2 * k < period; ++k) {
    if (n > kLongSet) check_interrupt();
    const double half = std::numbers::pi * k / period, sine = std::sin(half);
    const Complex turn{-2 * sine * sine, 2 * sine * std::cos(half)};
    if (variance_ * turn.real() < -kNegligible) break;
    nodes_.push_back({turn, 2.0 * transform(2 * half, turn, events)});
    sum += nodes_.back().weight.real();
  }
  first_weight_ = 1 / sum;
  for (Node& node : nodes_) node.weight *= first_weight_;

  double unconditional = 0;
  for (std::size_t i = 0; i < n; ++i) {
    const double at = eta[i] + shift_of_eta_;
    unconditional += (at > 0 ? (units[i] - cases[i]) * at : -cases[i] * at) -
                     units[i] * std::log1p(-std::min(p_[i], q_[i]));
    shares[i] = variance_ > 0 ? units[i] * p_[i] * q_[i] / variance_ : 0;
  }
  deviance = std::max(2 * (unconditional + std::log(sum / period)), 0.0);
  size = 2 * unconditional;
}

void Conditional::moments(const Term* add) {
  if (single_) {
    if (add) diagonal = shares;
    return;
  }
  const std::size_t n = eta.size();
  for (auto* each : {&diagonal, &real_, &imaginary_, &shift_}) each->assign(n, 0.0);
  for (const auto& [turn, weight] : nodes_) {
    if (n > kLongSet) check_interrupt();
    const Complex root = add ? std::sqrt(weight) : 0.0, turned = times(weight, 1.0 + turn);
    for (std::size_t i = 0; i < n; ++i) {
      const Complex own = 1.0 + p_[i] * turn;
      const Complex inverse = std::conj(own) / (own.real() * own.real() + own.imag() * own.imag());
      const double variance = units[i] * p_[i] * q_[i];
      // How far this frequency moves the row's mean.
      const Complex move = variance * times(turn, inverse);
      shift_[i] += times(weight, move).real();
      if (!add) continue;
      diagonal[i] += variance * times(turned, times(inverse, inverse)).real();
      real_[i] = times(root, move).real();
      imaginary_[i] = times(root, move).imag();
    }
    if (!add) continue;
    (*add)(1, real_);
    (*add)(-1, imaginary_);
  }
  for (std::size_t i = 0; i < n; ++i) {
    residuals[i] = cases[i] * q_[i] - (units[i] - cases[i]) * p_[i] - shift_[i];
    diagonal[i] += first_weight_ * units[i] * p_[i] * q_[i];
  }
  if (add) (*add)(-1, shift_);
}

}  // namespace likely::glm
