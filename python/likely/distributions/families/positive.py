"""Distributions of positive quantities, other than the gamma and its kin."""

import math
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from likely._types import Array, Floats
from likely.distributions.compiled import Compiled
from likely.distributions.exponential_family import Anchor, ExponentialFamily
from likely.distributions.families.location import LOG_ROOT_TWO_PI, Normal
from likely.distributions.parameters import NON_NEGATIVE, POSITIVE, REAL, Values
from likely.distributions.shapes import stacked, symmetric
from likely.randomness import Generator


class Positive(Compiled, ExponentialFamily):
    _support_words: ClassVar[str] = "values above 0"
    _remedy: ClassVar[str] = (
        "Model zeros apart from the positive values, or choose a distribution that allows it."
    )
    scale: Values

    def _in_support(self, x: Array) -> Values:
        return (x > 0) & (x < math.inf)

    def _can_censor(self, x: Array) -> Values:
        return NON_NEGATIVE.holds(x)


class LogNormal(Positive):
    """The distribution whose log is normal with mean `loc` and standard deviation `scale`.

    Args:
        loc: The mean of the log.
        scale: The standard deviation of the log.

    Examples:
        >>> float(lk.LogNormal(0, 2).median())
        1.0
    """

    _family = "lognormal"
    _domains: ClassVar = {"loc": REAL, "scale": POSITIVE}
    loc: Values

    def __init__(self, loc: object = 0.0, scale: object = 1.0) -> None:
        super().__init__(loc, scale)

    @cached_property
    def _of_log(self) -> Normal:
        return Normal(self.loc, self.scale)

    def _mean(self) -> Values:
        return np.exp(self.loc + self.scale**2 / 2)

    def _var(self) -> Values:
        return -np.expm1(-(self.scale**2)) * np.exp(2 * self.loc + 2 * self.scale**2)

    def _mode(self) -> Values:
        return np.exp(self.loc - self.scale**2)

    def _entropy(self) -> Values:
        return self._of_log._entropy() + self.loc

    def _quantile(self, q: Floats, upper: bool) -> Values:
        return np.exp(self._of_log._quantile(q, upper))

    def _sample(self, rng: Generator, shape: tuple[int, ...]) -> Values:
        return np.exp(self._of_log._sample(rng, shape))

    def _limited_mean(self, limit: Floats) -> Values:
        from scipy.special import log_ndtr

        z = (np.log(limit) - self.loc) / self.scale
        below = np.exp(self.loc + self.scale**2 / 2 + log_ndtr(z - self.scale))
        return below + limit * self.sf(limit)

    def _information(self) -> Values:
        return self._of_log._information()

    def _to_scipy(self, stats: Any) -> Any:
        return stats.lognorm(self.scale, scale=np.exp(self.loc))

    def _natural(self) -> Floats:
        return self._of_log._natural()

    @classmethod
    def _from_natural(cls, eta: Floats, **known: Any) -> Self:
        return cls(**Normal._from_natural(eta).params)

    def _statistics(self, x: Floats) -> Floats:
        return self._of_log._statistics(np.log(x))

    def expected_statistics(self) -> Floats:
        return self._of_log.expected_statistics()

    def _divergence(self, other: Self) -> Values:
        return self._of_log._divergence(other._of_log)

    def _log_normalizer(self) -> Values:
        return self._of_log._log_normalizer()

    def _log_carrier(self, x: Floats) -> Values:
        return -np.log(x) - LOG_ROOT_TWO_PI


def cumulative_hazard(q: Floats, upper: bool) -> Values:
    """Minus the log of the upper tail, where `q` is the upper or the lower one."""
    return 0.0 - (np.log(q) if upper else np.log1p(-q))


class Exponential(Positive):
    """The exponential distribution with mean `scale`.

    Args:
        scale: The mean, which is 1 over the rate.

    Examples:
        >>> float(lk.Exponential(2).sf(2).round(3))
        0.368
    """

    _family = "exponential"
    _domains: ClassVar = {"scale": POSITIVE}
    _support_words = "values of at least 0"
    _remedy = Compiled._remedy

    def __init__(self, scale: object = 1.0) -> None:
        super().__init__(scale)

    def _in_support(self, x: Array) -> Values:
        return NON_NEGATIVE.holds(x)

    def _mean(self) -> Values:
        return self.scale

    def _var(self) -> Values:
        return self.scale**2

    def _mode(self) -> Values:
        return 0.0

    def _quantile(self, q: Floats, upper: bool) -> Values:
        return cumulative_hazard(q, upper) * self.scale

    def _sample(self, rng: Generator, shape: tuple[int, ...]) -> Values:
        return rng.standard_exponential(shape) * self.scale

    def _limited_mean(self, limit: Floats) -> Values:
        return self.scale * self.cdf(limit)

    def _information(self) -> Values:
        return symmetric((self.scale**-2,))

    def _to_scipy(self, stats: Any) -> Any:
        return stats.expon(scale=self.scale)

    def _natural(self) -> Floats:
        return stacked(-1 / self.scale)

    @classmethod
    def _from_natural(cls, eta: Floats, **known: Any) -> Self:
        (negated_rate,) = eta
        return cls(-1 / negated_rate)

    def _statistics(self, x: Floats) -> Floats:
        return stacked(x)

    def _anchor(self) -> Anchor:
        return Anchor(self.scale, np.zeros(1), 0.0)

    def _log_normalizer(self) -> Values:
        return np.log(self.scale)

    def _log_carrier(self, x: Floats) -> Values:
        return 0.0


class Weibull(Positive):
    """The Weibull distribution, whose upper tail is exp(-(x / scale)^shape).

    It is an exponential family when `shape` is known.

    Args:
        shape: Above 1 the hazard rises with time, and below 1 it falls.
        scale: The value that 63% lie below.

    Examples:
        >>> float(lk.Weibull(2, 10).cdf(10).round(2))
        0.63
    """

    _family = "weibull"
    _domains: ClassVar = {"shape": POSITIVE, "scale": POSITIVE}
    _known = ("shape",)
    _special_cases: ClassVar = {"Exponential": ({"shape": 1.0}, ("scale",))}
    shape: Values

    def __init__(self, shape: object, scale: object = 1.0) -> None:
        super().__init__(shape, scale)

    def _mean(self) -> Values:
        from scipy.special import gamma

        return self.scale * gamma(1 + 1 / self.shape)

    def _var(self) -> Values:
        from scipy.special import gammaln, zeta

        u = 1 / self.shape
        exact = gammaln(1 + 2 * u) - 2 * gammaln(1 + u)
        # The linear terms of that difference cancel at large shapes.
        series = sum(zeta(k) * (2**k - 2) / k * (-u) ** k for k in range(2, 12))
        return self._mean() ** 2 * np.expm1(np.where(u < 0.01, series, exact))

    def _mode(self) -> Values:
        return self.scale * np.maximum(1 - 1 / self.shape, 0) ** (1 / self.shape)

    def _entropy(self) -> Values:
        return np.euler_gamma * (1 - 1 / self.shape) + np.log(self.scale / self.shape) + 1

    def _quantile(self, q: Floats, upper: bool) -> Values:
        return cumulative_hazard(q, upper) ** (1 / self.shape) * self.scale

    def _sample(self, rng: Generator, shape: tuple[int, ...]) -> Values:
        return rng.standard_exponential(shape) ** (1 / self.shape) * self.scale

    def _limited_mean(self, limit: Floats) -> Values:
        from scipy.special import gammainc

        below = self._mean() * gammainc(1 + 1 / self.shape, -self.logsf(limit))
        return below + limit * self.sf(limit)

    def _information(self) -> Values:
        offset = 1 - np.euler_gamma
        return symmetric(
            ((offset**2 + math.pi**2 / 6) / self.shape**2,),
            (-offset / self.scale, (self.shape / self.scale) ** 2),
        )

    def _to_scipy(self, stats: Any) -> Any:
        return stats.weibull_min(self.shape, scale=self.scale)

    def _natural(self) -> Floats:
        return stacked(-(self.scale**-self.shape))

    @classmethod
    def _from_natural(cls, eta: Floats, **known: Any) -> Self:
        (negated_rate,) = eta
        shape = POSITIVE.check("shape", known["shape"])
        return cls(shape, POSITIVE.check("-eta", -negated_rate) ** (-1 / shape))

    def _statistics(self, x: Floats) -> Floats:
        return stacked(x**self.shape)

    def _anchor(self) -> Anchor:
        return Anchor(self.scale, np.zeros(1))

    def _log_normalizer(self) -> Values:
        return self.shape * np.log(self.scale)

    def _log_carrier(self, x: Floats) -> Values:
        return np.log(self.shape) + (self.shape - 1) * np.log(x)

    def _divergence(self, other: Self) -> Values:
        """In closed form for any two shapes, from the moments of x^shape and log x."""
        from scipy.special import gammaln

        power = other.shape / self.shape
        shift = other.shape * np.log(self.scale / other.scale)
        offset = np.euler_gamma * (power - 1) - np.log(power)
        return np.expm1(shift + gammaln(1 + power)) - shift + offset
