"""Distributions of large losses and of maxima."""

import math
from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np

from likely._types import Array, Floats
from likely.distributions.compiled import Compiled, MovingSupport
from likely.distributions.families.gamma import InverseGamma
from likely.distributions.families.positive import cumulative_hazard
from likely.distributions.parameters import NON_NEGATIVE, POSITIVE, REAL, Values
from likely.distributions.shapes import symmetric
from likely.randomness import Generator


def _grown(y: Values, rate: Values) -> Values:
    """(exp(rate y) - 1) / rate, which is y at a rate of 0."""
    return np.where(rate == 0, y, np.expm1(rate * y) / rate)


class Lomax(Compiled):
    """The Pareto distribution of the second kind, whose upper tail is (1 + x / scale)^-shape.

    Args:
        shape: The tail index. Moments of a lower order exist.
        scale: The scale.

    Examples:
        >>> float(lk.Lomax(3, 1000).sf(1000).round(3))
        0.125
    """

    _family = "lomax"
    _domains: ClassVar = {"shape": POSITIVE, "scale": POSITIVE}
    _support_words = "values of at least 0"
    _without_maximum = (
        "It keeps rising towards the edge of the parameter space, as it does if the tail is no "
        "heavier than an exponential's. GeneralizedPareto covers that case too"
    )
    shape: Values
    scale: Values

    def __init__(self, shape: object, scale: object = 1.0) -> None:
        super().__init__(shape, scale)

    def _in_support(self, x: Array) -> Values:
        return NON_NEGATIVE.holds(x)

    def _quantile(self, q: Floats, upper: bool) -> Values:
        return self.scale * np.expm1(cumulative_hazard(q, upper) / self.shape)

    def _mean(self) -> Values:
        return InverseGamma(self.shape, self.scale)._mean()

    def _var(self) -> Values:
        return self.shape * InverseGamma(self.shape, self.scale)._var()

    def _mode(self) -> Values:
        return 0.0

    def _entropy(self) -> Values:
        return np.log(self.scale / self.shape) + 1 / self.shape + 1

    def _limited_mean(self, limit: Floats) -> Values:
        return self.scale * _grown(np.log1p(limit / self.scale), 1 - self.shape)

    def _sample(self, rng: Generator, shape: tuple[int, ...]) -> Values:
        return self.scale * rng.pareto(self.shape, shape)

    def _information(self) -> Values:
        a, scale = self.shape, self.scale
        return symmetric((a**-2,), (-1 / (scale * (a + 1)), a / (a + 2) / scale**2))

    def _to_scipy(self, stats: Any) -> Any:
        return stats.lomax(self.shape, scale=self.scale)


class Pareto(MovingSupport):
    """The Pareto distribution, whose upper tail is (scale / x)^shape from `scale` up.

    A fit puts a free `scale` at the least value, where it has a profile interval but no standard
    error. For losses above a known threshold, fix `scale` there.

    Args:
        shape: The tail index. Moments of a lower order exist.
        scale: The least possible value.

    Examples:
        >>> lk.Pareto.fit([12, 15, 31, 11, 94], fixed={"scale": 10}).coef.round(2)
        array([1.23])
    """

    _family = "pareto"
    _domains: ClassVar = {"shape": POSITIVE, "scale": POSITIVE}
    _support_ends = ("scale",)
    _orthogonal = ("shape",)
    _support_words = "values above 0, and none below its scale"
    shape: Values
    scale: Values

    def __init__(self, shape: object, scale: object = 1.0) -> None:
        super().__init__(shape, scale)

    @classmethod
    def _widest(cls, fixed: Mapping[str, float]) -> Self:
        return cls(1.0, fixed.get("scale", POSITIVE.low))

    def _can_censor(self, x: Array) -> Values:
        return NON_NEGATIVE.holds(x)

    def _quantile(self, q: Floats, upper: bool) -> Values:
        return self.scale * np.exp(cumulative_hazard(q, upper) / self.shape)

    def _mean(self) -> Values:
        return self.shape * Lomax(self.shape, self.scale)._mean()

    def _var(self) -> Values:
        return Lomax(self.shape, self.scale)._var()

    def _mode(self) -> Values:
        return self.scale

    def _entropy(self) -> Values:
        return Lomax(self.shape, self.scale)._entropy()

    def _limited_mean(self, limit: Floats) -> Values:
        return self.scale * (1 + _grown(np.log(limit / self.scale), 1 - self.shape))

    def _sample(self, rng: Generator, shape: tuple[int, ...]) -> Values:
        return self.scale * (1 + rng.pareto(self.shape, shape))

    def _information(self) -> Values:
        return symmetric((self.shape**-2,), (0.0, (self.shape / self.scale) ** 2))

    def _to_scipy(self, stats: Any) -> Any:
        return stats.pareto(self.shape, scale=self.scale)


class _Generalized(MovingSupport):
    """A family whose shape of either sign gives a heavy tail or an upper end."""

    _searched: ClassVar = {"shape": (-1.0, math.inf)}
    _without_maximum = (
        "It keeps rising as the shape falls to -1, where the distribution ends at the largest "
        "value, or as the scale shrinks. That happens with few values, ties or a cap"
    )

    @classmethod
    def _widest(cls, fixed: Mapping[str, float]) -> Self:
        return cls(**fixed) if len(fixed) == len(cls._domains) else cls(0.0)

    @classmethod
    def _why_irregular(cls, params: Mapping[str, float]) -> str:
        """Smith (1985)."""
        why = (
            "Below a shape of -0.5 the estimates are not near normal, so they have no Wald limits."
        )
        return why if params["shape"] <= -0.5 else ""


class GeneralizedPareto(_Generalized):
    """Excesses over a high threshold, whose upper tail is (1 + shape x / scale)^(-1 / shape).

    Args:
        shape: Positive for a heavy tail, 0 for the exponential, and negative for an upper end.
        scale: The scale.

    Examples:
        >>> excesses = lk.GeneralizedPareto(0.5, 10).sample(2000, rng=0)
        >>> lk.GeneralizedPareto.fit(excesses).coef.round(1)
        array([0.5, 9.9])
    """

    _family = "generalized_pareto"
    _domains: ClassVar = {"shape": REAL, "scale": POSITIVE}
    _special_cases: ClassVar = {"Exponential": ({"shape": 0.0}, ("scale",))}
    _support_words = "values from 0 up to the end that a negative shape sets"
    shape: Values
    scale: Values

    def __init__(self, shape: object, scale: object = 1.0) -> None:
        super().__init__(shape, scale)

    def _quantile(self, q: Floats, upper: bool) -> Values:
        return self.scale * _grown(cumulative_hazard(q, upper), self.shape)

    def _mean(self) -> Values:
        return np.where(self.shape < 1, self.scale / (1 - self.shape), math.inf)

    def _var(self) -> Values:
        return np.where(self.shape < 0.5, self._mean() ** 2 / (1 - 2 * self.shape), math.inf)

    def _mode(self) -> Values:
        return np.where(self.shape < -1, -self.scale / self.shape, 0.0)

    def _entropy(self) -> Values:
        return np.log(self.scale) + self.shape + 1

    def _limited_mean(self, limit: Floats) -> Values:
        return self.scale * _grown(-self.logsf(limit), self.shape - 1)

    def _sample(self, rng: Generator, shape: tuple[int, ...]) -> Values:
        return self.scale * _grown(rng.standard_exponential(shape), self.shape)

    def _information(self) -> Values:
        xi, scale = self.shape, self.scale
        size = np.where(xi > -0.5, 1 / ((1 + xi) * (1 + 2 * xi)), math.nan)
        return symmetric((2 * size,), (size / scale, size * (1 + xi) / scale**2))

    def _to_scipy(self, stats: Any) -> Any:
        return stats.genpareto(self.shape, scale=self.scale)


class GeneralizedExtremeValue(_Generalized):
    """The distribution of maxima: its cdf is exp(-(1 + shape (x - loc) / scale)^(-1 / shape)).

    Args:
        shape: Positive for a heavy tail, 0 for Gumbel's, and negative for an upper end. SciPy's `c`
            has the opposite sign.
        loc: The location.
        scale: The scale.

    Examples:
        >>> float(lk.GeneralizedExtremeValue(0.1, 30, 5).isf(1 / 100).round(1))
        59.2
    """

    _family = "generalized_extreme_value"
    _domains: ClassVar = {"shape": REAL, "loc": REAL, "scale": POSITIVE}
    _support_words = "finite values with 1 + shape (x - loc) / scale above 0"
    shape: Values
    loc: Values
    scale: Values

    def __init__(self, shape: object, loc: object = 0.0, scale: object = 1.0) -> None:
        super().__init__(shape, loc, scale)

    def _from_gumbel(self, y: Values) -> Values:
        return self.loc + self.scale * _grown(y, self.shape)

    def _quantile(self, q: Floats, upper: bool) -> Values:
        return self._from_gumbel(-np.log(cumulative_hazard(q, not upper)))

    def _log_moments(self) -> tuple[Values, Values]:
        """log G(1 - s) / s and log(G(1 - 2 s) / G(1 - s)^2) / s^2, for the gamma function G."""
        from scipy.special import gammaln, zeta

        s, orders = self.shape, range(2, 12)
        first = np.euler_gamma + sum(zeta(k) / k * s ** (k - 1) for k in orders)
        second = sum(zeta(k) * (2**k - 2) / k * s ** (k - 2) for k in orders)
        near = np.abs(s) < 0.01
        return (
            np.where(near, first, gammaln(1 - s) / s),
            np.where(near, second, (gammaln(1 - 2 * s) - 2 * gammaln(1 - s)) / s**2),
        )

    def _mean(self) -> Values:
        return np.where(self.shape < 1, self._from_gumbel(self._log_moments()[0]), math.inf)

    def _var(self) -> Values:
        first, second = self._log_moments()
        standard = np.exp(2 * self.shape * first) * _grown(second, self.shape**2)
        return np.where(self.shape < 0.5, self.scale**2 * standard, math.inf)

    def _mode(self) -> Values:
        return self._from_gumbel(-np.log1p(np.maximum(self.shape, -1)))

    def _entropy(self) -> Values:
        return np.log(self.scale) + np.euler_gamma * (1 + self.shape) + 1

    def _sample(self, rng: Generator, shape: tuple[int, ...]) -> Values:
        return self._from_gumbel(rng.gumbel(size=shape))

    def _information(self) -> Values:
        def standard(member: Self) -> Floats:
            xi = float(member.shape)
            if abs(xi) > 0.1:
                return _extreme_value_information(xi) if xi > -0.5 else np.full((3, 3), math.nan)
            # The formula cancels near 0, where a sum over Gumbel's variable is quick to converge.
            y, unit = np.arange(-4.5, 50, 0.125), type(self)(xi)
            return unit.observed_information(unit._from_gumbel(y), np.exp(-y - np.exp(-y)) / 8)

        return self._each(standard) * self.scale[..., None, None] ** -np.add.outer(
            *[[0, 1.0, 1]] * 2
        )

    def _to_scipy(self, stats: Any) -> Any:
        return stats.genextreme(-self.shape, self.loc, self.scale)


def _extreme_value_information(xi: float) -> Floats:
    """At a scale of 1 (Prescott and Walden 1980)."""
    from scipy.special import digamma, gamma

    g, c = gamma(2 + xi), 1 - np.euler_gamma
    p, q = (1 + xi) ** 2 * gamma(1 + 2 * xi), g * (digamma(1 + xi) + (1 + xi) / xi)
    return symmetric(
        ((math.pi**2 / 6 + (c + 1 / xi) ** 2 - 2 * q / xi + p / xi**2) / xi**2,),
        ((p / xi - q) / xi, p),
        ((q - c - (1 - g + p) / xi) / xi**2, (g - p) / xi, (1 - 2 * g + p) / xi**2),
    )
