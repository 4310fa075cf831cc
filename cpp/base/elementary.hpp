// Elementary functions of a pack, right over the whole range of double. Eigen's exp and log clamp
// in the tails and take about twice as long as these, which leave extreme lanes to the C library.
#pragma once

#include <array>
#include <cfloat>
#include <numbers>

#include "base/simd.hpp"

namespace likely {

// The highest power comes first. Odd and even powers run side by side, which halves the latency.
template <std::size_t N>
LIKELY_INLINE Pack polynomial(Pack x, const std::array<double, N>& coefficients) {
  const Pack square = x * x;
  Pack chains[2] = {splat(coefficients[0]), splat(coefficients[1])};
#pragma GCC unroll 32
  for (std::size_t i = 2; i < N; ++i) chains[i % 2] = chains[i % 2] * square + coefficients[i];
  return chains[N % 2] * x + chains[(N - 1) % 2];
}

namespace detail {

using Bits = PackOf<std::uint64_t>;

// log 2 in two parts, the first short enough that its product with an exponent is exact.
inline constexpr double kLogTwoHigh = 0x1.62e42fefp-1;
inline constexpr double kLogTwoLow = 0x1.473de6af278edp-34;

[[gnu::noinline, gnu::cold]] inline Pack scalar_exp(Pack x) {
  return each_lane(x, [](double v) { return std::exp(v); });
}
[[gnu::noinline, gnu::cold]] inline Pack scalar_log(Pack x) {
  return each_lane(x, [](double v) { return std::log(v); });
}

// exp(x) - 1 for |x| < 0.35, by Taylor's series.
LIKELY_INLINE Pack small_expm1(Pack x) {
  constexpr auto taylor = [] {
    std::array<double, 12> terms{};
    double factorial = 1;
    for (int k = 2; k <= 13; ++k) terms[13 - k] = 1 / (factorial *= k);
    return terms;
  }();
  return x * x * polynomial(x, taylor) + x;
}

// log(1 + x) - x where s = x / (2 + x) has |s| < 0.172, from log(1 + x) = 2 atanh(s).
LIKELY_INLINE Pack small_log1pmx(Pack x, Pack s) {
  constexpr std::array odd{2. / 21, 2. / 19, 2. / 17, 2. / 15, 2. / 13,
                           2. / 11, 2. / 9,  2. / 7,  2. / 5,  2. / 3};
  return s * (s * s * polynomial(s * s, odd) - x);
}

// exp(x) for |x| <= 708.
LIKELY_INLINE Pack moderate_exp(Pack x) {
  // The sum rounds x / log 2 to an integer and leaves it, with the exponent's bias, in the low
  // bits.
  constexpr double kRounder = 0x1.8p52 + 1023;
  const Pack rounded = x * std::numbers::log2e + kRounder;
  const Pack n = rounded - kRounder;
  const Pack scale = std::bit_cast<Pack>(std::bit_cast<Bits>(rounded) << 52);
  return small_expm1(x - n * kLogTwoHigh - n * kLogTwoLow) * scale + scale;
}

constexpr std::uint64_t bits_of(double value) { return std::bit_cast<std::uint64_t>(value); }

LIKELY_INLINE Mask positive_normal(Pack x) { return (x >= DBL_MIN) & (x <= DBL_MAX); }

// x = 2^n (1 + f), with 1 + f between the square roots of a half and of two.
struct Reduced {
  Pack n, f;
};

LIKELY_INLINE Reduced reduce(Pack x) {
  const Bits bits = std::bit_cast<Bits>(x);
  const Bits exponent = (bits + (bits_of(1.0) - bits_of(std::numbers::sqrt2 / 2))) >> 52;
  return {std::bit_cast<Pack>(exponent | bits_of(0x1p52)) - (0x1p52 + 1023),
          std::bit_cast<Pack>(bits + bits_of(1.0) - (exponent << 52)) - 1.0};
}

}  // namespace detail

LIKELY_INLINE Pack exp(Pack x) {
  if (any(abs(x) > 708.0)) [[unlikely]]
    return detail::scalar_exp(x);
  return detail::moderate_exp(x);
}

// exp(x) for x <= 0, flushed to zero below 1e-304 so that far tails stay on the fast path.
LIKELY_INLINE Pack decay(Pack x) { return x < -700.0 ? Pack{} : detail::moderate_exp(x); }

LIKELY_INLINE Pack log(Pack x) {
  using namespace detail;
  if (any(~positive_normal(x))) [[unlikely]]
    return scalar_log(x);
  const auto [n, f] = reduce(x);
  return n * kLogTwoHigh + (f + (n * kLogTwoLow + small_log1pmx(f, f / (2.0 + f))));
}

// The second term restores what rounding 1 + x lost.
LIKELY_INLINE Pack log1p(Pack x) {
  const Pack u = 1.0 + x;
  const Pack lost = (x - (u - 1.0)) / u;
  return log(u) + (abs(lost) < 1.0 ? lost : Pack{});
}

// log(1 + x) for 0 <= x <= 1, where one comparison does for the reduction.
LIKELY_INLINE Pack log1p_of_fraction(Pack x) {
  const Mask halved = x > std::numbers::sqrt2 - 1;
  const Pack f = halved ? 0.5 * x - 0.5 : x;
  return (halved ? splat(std::numbers::ln2) : Pack{}) + f + detail::small_log1pmx(f, f / (2.0 + f));
}

// exp(x) - 1, for callers that already hold exp(x).
LIKELY_INLINE Pack expm1(Pack x, Pack exp_x) {
  return abs(x) < 0.35 ? detail::small_expm1(x) : exp_x - 1.0;
}
LIKELY_INLINE Pack expm1(Pack x) { return expm1(x, exp(x)); }

// log(1 + x) - x. A caller that knows 1 + x better than the sum would, near x = -1, passes it.
LIKELY_INLINE Pack log1pmx(Pack x, Pack one_plus_x) {
  using namespace detail;
  const auto [n, reduced] = reduce(one_plus_x);
  // Near zero x itself is the better fraction, and then cancels exactly.
  const Pack f = n == 0.0 ? x : reduced;
  const Pack usual = (n * std::numbers::ln2 + (f - x)) + small_log1pmx(f, f / (2.0 + f));
  if (!any(~positive_normal(one_plus_x))) [[likely]]
    return usual;
  return positive_normal(one_plus_x) ? usual : scalar_log(one_plus_x) - x;
}
LIKELY_INLINE Pack log1pmx(Pack x) { return log1pmx(x, 1.0 + x); }

// exp(x^2) erfc(x) for x >= 0: a Chebyshev fit of (1 + 2x) erfcx(x) in (x - 3.75) / (x + 3.75).
LIKELY_INLINE Pack erfcx(Pack x) {
  constexpr std::array fit{3.2052623379289157e-10,  -2.618520156503145e-09, -3.798189797736207e-09,
                           3.195398612057818e-08,   2.3398534313040898e-08, -2.4851108650210706e-07,
                           -5.741076073013916e-08,  1.7419011945194367e-06, -9.733875167494142e-07,
                           -1.1437980374495534e-05, 2.2384138525656757e-05, 5.164649341002877e-05,
                           -0.00029015404203352704, 0.000293714390578856,   0.001755625843431864,
                           -0.00974657968596217,    0.028362277420377335,   -0.05869339857631061,
                           0.09230432116025894,     -0.10880393014246645,   0.08227673849014977,
                           0.003585415485479575,    -0.14024059858554702,   1.2375126308378275};
  return polynomial(1.0 - 7.5 / (x + 3.75), fit) / (1.0 + 2.0 * x);
}

// atan(y / x) for y, x >= 0: a Chebyshev fit of atan(t) / t after folding t below tan(pi / 8).
LIKELY_INLINE Pack atan2(Pack y, Pack x) {
  constexpr std::array fit{-0.017803896394812564, 0.03796390316111083,  -0.05035049795312439,
                           0.05846866752275139,   -0.06662950246036792, 0.07692045194561481,
                           -0.09090896801472813,  0.11111110744657099,  -0.14285714279244968,
                           0.19999999999940837,   -0.3333333333333312,  1.0};
  using std::numbers::pi;
  const Pack low = min(x, y), high = max(x, y);
  const Mask folded = low > (std::numbers::sqrt2 - 1) * high;
  const Pack t = (folded ? low - high : low) / (folded ? low + high : high);
  const Pack angle = t * polynomial(t * t, fit) + (folded ? splat(pi / 4) : Pack{});
  return y > x ? pi / 2 - angle : angle;
}

}  // namespace likely
