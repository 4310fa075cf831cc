"""Distributions on the whole line, with a location and a scale."""

import math
from typing import Any, ClassVar, Self

import numpy as np

from likely._types import Floats
from likely.distributions.compiled import Compiled
from likely.distributions.exponential_family import Anchor, ExponentialFamily
from likely.distributions.parameters import POSITIVE, POSITIVE_OR_INFINITE, REAL, Values
from likely.distributions.shapes import stacked, symmetric
from likely.distributions.special import digamma_minus_log, trigamma
from likely.distributions.univariate import PPF
from likely.randomness import Generator

LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2


class LocationScale(Compiled):
    _domains: ClassVar = {"loc": REAL, "scale": POSITIVE}
    loc: Values
    scale: Values

    def __init__(self, loc: object = 0.0, scale: object = 1.0) -> None:
        super().__init__(loc, scale)

    def _mean(self) -> Values:
        return self.loc

    def _mode(self) -> Values:
        return self.loc

    def _quantile(self, q: Floats, upper: bool) -> Values:
        return self._standard_quantile(q) * (-self.scale if upper else self.scale) + self.loc

    def _standard_quantile(self, q: Floats) -> Values:
        raise NotImplementedError

    def _diagonal(self, of_loc: float, of_scale: float) -> Floats:
        return symmetric((of_loc / self.scale**2,), (0.0, of_scale / self.scale**2))


class Normal(LocationScale, ExponentialFamily):
    """The normal distribution with mean `loc` and standard deviation `scale`.

    Args:
        loc: The mean.
        scale: The standard deviation.

    Examples:
        >>> lk.Normal.fit([1, 3]).dist
        Normal(loc=2, scale=1)
    """

    _family = "normal"

    def _var(self) -> Values:
        return self.scale**2

    def std(self) -> Values:
        return self._property(lambda: self.scale)

    def _entropy(self) -> Values:
        return np.log(self.scale) + LOG_ROOT_TWO_PI + 0.5

    def _standard_quantile(self, q: Floats) -> Values:
        from scipy.special import ndtri

        return ndtri(q)

    def _sample(self, rng: Generator, shape: tuple[int, ...]) -> Values:
        return rng.standard_normal(shape) * self.scale + self.loc

    def _information(self) -> Values:
        return self._diagonal(1, 2)

    def _to_scipy(self, stats: Any) -> Any:
        return stats.norm(self.loc, self.scale)

    def _natural(self) -> Floats:
        return stacked(self.loc / self.scale**2, -0.5 / self.scale**2)

    @classmethod
    def _from_natural(cls, eta: Floats, **known: Any) -> Self:
        linear, quadratic = eta
        return cls(-0.5 * linear / quadratic, np.sqrt(-0.5 / quadratic))

    def _statistics(self, x: Floats) -> Floats:
        return stacked(x, x * x)

    def _anchor(self) -> Anchor:
        return Anchor(self.loc, stacked(0.0, self.scale**2), 0.0)

    def _log_normalizer(self) -> Values:
        return 0.5 * (self.loc / self.scale) ** 2 + np.log(self.scale)

    def _log_carrier(self, x: Floats) -> Values:
        return -LOG_ROOT_TWO_PI


class Logistic(LocationScale):
    """The logistic distribution, whose cdf is 1 / (1 + exp(-(x - loc) / scale)).

    Args:
        loc: The mean.
        scale: The standard deviation times sqrt(3) / pi.

    Examples:
        >>> lk.Logistic().cdf([0, 2]).round(3)
        array([0.5  , 0.881])
    """

    _family = "logistic"

    def _var(self) -> Values:
        return (math.pi * self.scale) ** 2 / 3

    def _entropy(self) -> Values:
        return np.log(self.scale) + 2

    def _standard_quantile(self, q: Floats) -> Values:
        from scipy.special import logit

        return logit(q)

    def _sample(self, rng: Generator, shape: tuple[int, ...]) -> Values:
        return rng.logistic(self.loc, self.scale, shape)

    def _information(self) -> Values:
        return self._diagonal(1 / 3, (math.pi**2 + 3) / 9)

    def _to_scipy(self, stats: Any) -> Any:
        return stats.logistic(self.loc, self.scale)


class Cauchy(LocationScale):
    """The Cauchy distribution with median `loc` and quartiles `scale` either side of it.

    Args:
        loc: The median.
        scale: Half the interquartile range.

    Examples:
        >>> lk.Cauchy(0, 2).ppf([0.25, 0.75]).round(3)
        array([-2.,  2.])
    """

    _family = "cauchy"

    def _mean(self) -> Values:
        return math.nan

    def _var(self) -> Values:
        return math.nan

    def _entropy(self) -> Values:
        return np.log(4 * math.pi * self.scale)

    @staticmethod
    def _standard_quantile(q: Floats) -> Values:
        # The angle is taken from the nearest of 0, 1/2 and 1, where the subtraction is exact.
        offset = q - 0.5
        tail = np.minimum(q, 1 - q)
        tangent = np.tan(math.pi * np.minimum(tail, np.abs(offset)))
        return np.copysign(np.where(tail < 0.25, 1 / tangent, tangent), offset)

    def _sample(self, rng: Generator, shape: tuple[int, ...]) -> Values:
        return np.tan(math.pi * (rng.random(shape) - 0.5)) * self.scale + self.loc

    def _information(self) -> Values:
        return self._diagonal(0.5, 0.5)

    def _to_scipy(self, stats: Any) -> Any:
        return stats.cauchy(self.loc, self.scale)

    def _divergence(self, other: Self) -> Values:
        """Chyzak and Nielsen (2019)."""
        distance = np.hypot(self.loc - other.loc, self.scale - other.scale)
        return np.log1p((distance / self.scale) * (distance / other.scale) / 4)


class StudentT(LocationScale):
    """Student's t on `df` degrees of freedom, shifted and scaled. Infinite `df` is the normal.

    Args:
        df: The degrees of freedom.
        loc: The centre.
        scale: The spread.

    Examples:
        >>> float(lk.StudentT(10).ppf(0.975).round(3))
        2.228
    """

    _family = "student_t"
    _orthogonal = ("loc",)
    _domains: ClassVar = {"df": POSITIVE_OR_INFINITE, "loc": REAL, "scale": POSITIVE}
    _special_cases: ClassVar = {
        "Normal": ({"df": math.inf}, ("loc", "scale")),
        "Cauchy": ({"df": 1.0}, ("loc", "scale")),
    }
    df: Values

    def __init__(self, df: object, loc: object = 0.0, scale: object = 1.0) -> None:
        Compiled.__init__(self, df, loc, scale)

    @property
    def _finite_df(self) -> Values:
        return np.minimum(self.df, 1e20)

    def _mean(self) -> Values:
        return np.where(self.df > 1, self.loc, math.nan)

    def _var(self) -> Values:
        diverging = np.where(self.df > 1, math.inf, math.nan)
        return np.where(self.df > 2, self.scale**2 / (1 - 2 / self.df), diverging)

    def _entropy(self) -> Values:
        half = self._finite_df / 2
        rise = digamma_minus_log(half + 0.5) - digamma_minus_log(half) + np.log1p(0.5 / half)
        return (half + 0.5) * rise - self.logpdf(self.loc)

    def _standard_quantile(self, q: Floats) -> Values:
        # These have closed forms, which are quicker than the search.
        if self.df.ndim == 0 and self.df == 1:
            return Cauchy._standard_quantile(q)
        if self.df.ndim == 0 and self.df in (2, 4):
            sine, cosine = 2 * q - 1, 2 * np.sqrt(np.abs(q * (1 - q)))
            if self.df == 2:
                return math.sqrt(2) * sine / cosine
            third = np.sin(np.arctan2(sine, cosine) / 3)
            return 4 * third * np.sqrt(np.sqrt(1 - third * third) / cosine)
        return self._apply(PPF, q, (self.df, 0.0, 1.0))

    def _sample(self, rng: Generator, shape: tuple[int, ...]) -> Values:
        return rng.standard_t(self._finite_df, shape) * self.scale + self.loc

    def _information(self) -> Values:
        df, u, scale = self.df, 1 / self.df, self.scale
        exact = (trigamma(df / 2) - trigamma(df / 2 + 0.5)) / 4
        exact = exact - (df + 5) / (2 * df * (df + 1) * (df + 3))
        # The leading terms of that difference cancel as df grows.
        series = (7 + 3 * u) / (1 + u) / (1 + 3 * u) + u * np.polyval([155, -17, 3, -1], u * u)
        return symmetric(
            (np.where(df > 60, u**4 * series / 2, exact),),
            (0.0, (1 + u) / (1 + 3 * u) / scale**2),
            (-2 / (scale * (df + 1) * (df + 3)), 0.0, 2 / (1 + 3 * u) / scale**2),
        )

    def _to_scipy(self, stats: Any) -> Any:
        return stats.t(self.df, self.loc, self.scale)
