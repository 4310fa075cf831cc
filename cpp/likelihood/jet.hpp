// A pack of values with their first and second derivatives in N coordinates. Densities fill one by
// hand; tail probabilities, which have no closed derivatives, get theirs from its arithmetic.
#pragma once

#include <array>

#include "base/simd.hpp"

namespace likely::likelihood {

constexpr int triangle(int size) { return size * (size + 1) / 2; }

// Jet<0> is a plain value, so one formula serves with and without derivatives.
template <int N>
struct Jet {
  static constexpr int kParts = 1 + N + triangle(N);
  // The value, the gradient, and the lower triangle of the Hessian by rows.
  std::array<Pack, kParts> parts{};

  Pack& value() { return parts[0]; }
  Pack value() const { return parts[0]; }
  Pack& first(int i) { return parts[1 + i]; }
  Pack first(int i) const { return parts[1 + i]; }
  Pack& second(int i, int j) { return parts[1 + N + triangle(i) + j]; }
  Pack second(int i, int j) const { return parts[1 + N + triangle(i) + j]; }
};

template <int N>
LIKELY_INLINE Jet<N> constant(Pack value) {
  return {{value}};
}

// value * exp(rates . u) at u = 0: a product of powers of parameters whose coordinates are logs.
template <int N>
inline Jet<N> growing(Pack value, std::array<double, 3> rates) {
  Jet<N> jet{{value}};
  for (int i = 0; i < N; ++i) {
    jet.first(i) = value * rates[i];
    for (int j = 0; j <= i; ++j) jet.second(i, j) = value * (rates[i] * rates[j]);
  }
  return jet;
}

// The jet itself, or for N = 0 its value alone.
template <int N, int M>
LIKELY_INLINE Jet<N> keep(const Jet<M>& jet) {
  if constexpr (N == M) {
    return jet;
  } else {
    return constant<N>(jet.value());
  }
}

template <int N>
inline Jet<N> select(Mask mask, Jet<N> a, const Jet<N>& b) {
  for (int k = 0; k < a.kParts; ++k) a.parts[k] = mask ? a.parts[k] : b.parts[k];
  return a;
}

template <int N>
inline Jet<N> operator+(Jet<N> a, const Jet<N>& b) {
  for (int k = 0; k < a.kParts; ++k) a.parts[k] += b.parts[k];
  return a;
}

template <int N>
inline Jet<N> operator+(Jet<N> a, Pack b) {
  a.value() += b;
  return a;
}

template <int N>
inline Jet<N> operator*(Jet<N> a, Pack b) {
  for (Pack& part : a.parts) part *= b;
  return a;
}

template <int N>
inline Jet<N> operator+(const Jet<N>& a, double b) {
  return a + splat(b);
}

template <int N>
inline Jet<N> operator*(const Jet<N>& a, double b) {
  return a * splat(b);
}

template <int N>
inline Jet<N> operator-(const Jet<N>& a, const Jet<N>& b) {
  return a + b * -1.0;
}

template <int N>
inline Jet<N> operator*(const Jet<N>& a, const Jet<N>& b) {
  Jet<N> jet{{a.value() * b.value()}};
  for (int i = 0; i < N; ++i) {
    jet.first(i) = a.first(i) * b.value() + a.value() * b.first(i);
    for (int j = 0; j <= i; ++j) {
      jet.second(i, j) = a.second(i, j) * b.value() + a.first(i) * b.first(j) +
                         a.first(j) * b.first(i) + a.value() * b.second(i, j);
    }
  }
  return jet;
}

// f(a), from the value, slope and curvature of f at a.
template <int N>
inline Jet<N> chain(const Jet<N>& a, Pack value, Pack slope, Pack curvature) {
  Jet<N> jet = a * slope;
  jet.value() = value;
  for (int i = 0; i < N; ++i) {
    for (int j = 0; j <= i; ++j) jet.second(i, j) += curvature * a.first(i) * a.first(j);
  }
  return jet;
}

// Dividing by the value first keeps the powers of a tiny or huge value from overflowing.
template <int N>
inline Jet<N> reciprocal(const Jet<N>& a) {
  const Pack inverse = 1.0 / a.value();
  return chain(a * inverse, inverse, -inverse, 2.0 * inverse);
}

}  // namespace likely::likelihood
