"""The gamma distribution, its rescaling as the chi-squared, and its reciprocal."""

import math
from typing import Any, ClassVar, Self

import numpy as np

from likely._types import Floats
from likely.distributions.exponential_family import Anchor
from likely.distributions.families.positive import Positive
from likely.distributions.parameters import POSITIVE, Values
from likely.distributions.shapes import stacked, symmetric
from likely.distributions.special import digamma_minus_log, trigamma
from likely.randomness import Generator


class _GammaLike(Positive):
    """A gamma variable of shape `_shape` and scale `_scale`, however it is parameterised."""

    #: `_shape` over the first parameter, and the second parameter over `_scale`.
    _ratio: ClassVar[float] = 1.0

    @property
    def _shape(self) -> Values:
        return self._values[0] * self._ratio

    @property
    def _scale(self) -> Values:
        return self.scale / self._ratio

    def _mean(self) -> Values:
        return self._shape * self._scale

    def _var(self) -> Values:
        return self._shape * self._scale**2

    def _mode(self) -> Values:
        return np.maximum(self._shape - 1, 0) * self._scale

    def _sample(self, rng: Generator, shape: tuple[int, ...]) -> Values:
        return rng.standard_gamma(self._shape, shape) * self._scale

    def _limited_mean(self, limit: Floats) -> Values:
        below = self._mean() * Gamma(self._shape + 1, self._scale).cdf(limit)
        return below + limit * self.sf(limit)

    def _information(self) -> Values:
        return symmetric(
            (self._ratio**2 * trigamma(self._shape),),
            (self._ratio / self.scale, self._shape / self.scale**2),
        )

    def _natural(self) -> Floats:
        return stacked(self._shape, -1 / self._scale)

    @classmethod
    def _from_natural(cls, eta: Floats, **known: Any) -> Self:
        shape, negated_rate = eta
        return cls(shape / cls._ratio, -cls._ratio / negated_rate)

    def _statistics(self, x: Floats) -> Floats:
        return stacked(np.log(x), x)

    def _anchor(self) -> Anchor:
        mean_log = digamma_minus_log(self._shape)
        return Anchor(self._mean(), stacked(mean_log, 0.0), -mean_log)

    def _log_normalizer(self) -> Values:
        from scipy.special import gammaln

        return gammaln(self._shape) + self._shape * np.log(self._scale)

    def _log_carrier(self, x: Floats) -> Values:
        return -np.log(x)


class Gamma(_GammaLike):
    """The gamma distribution, with density proportional to x^(shape - 1) exp(-x / scale).

    Args:
        shape: The shape. At 1 it is the exponential.
        scale: The scale, which is 1 over the rate.

    Examples:
        >>> float(lk.Gamma(2, 3).mean())
        6.0
    """

    _family = "gamma"
    _domains: ClassVar = {"shape": POSITIVE, "scale": POSITIVE}
    _special_cases: ClassVar = {"Exponential": ({"shape": 1.0}, ("scale",))}
    shape: Values

    def __init__(self, shape: object, scale: object = 1.0) -> None:
        super().__init__(shape, scale)

    @classmethod
    def from_rate(cls, shape: object, rate: object) -> Self:
        """The gamma with density proportional to x^(shape - 1) exp(-rate x).

        Args:
            shape: The shape.
            rate: 1 over the scale.

        Returns:
            The distribution.

        Examples:
            >>> lk.Gamma.from_rate(2, 4)
            Gamma(shape=2, scale=0.25)
        """
        return cls(shape, 1 / POSITIVE.check("rate", rate))

    @classmethod
    def from_chi_squared(cls, df: object, scale: object = 1.0) -> Self:
        """The distribution of `scale` times a chi-squared variable on `df` degrees of freedom."""
        with np.errstate(over="ignore"):
            return cls(POSITIVE.check("df", df) / 2, 2 * POSITIVE.check("scale", scale))

    @classmethod
    def from_wishart(cls, df: object, scale: object = 1.0) -> Self:
        """A one-dimensional Wishart: the sum of `df` squared normals of variance `scale`."""
        variance = POSITIVE.check("scale", scale)
        return cls.from_chi_squared(df, variance[0, 0] if variance.shape == (1, 1) else variance)

    @property
    def rate(self) -> Values:
        """The reciprocal of `scale`."""
        return 1 / self.scale

    def _to_scipy(self, stats: Any) -> Any:
        return stats.gamma(self.shape, scale=self.scale)


class ChiSquared(_GammaLike):
    """`scale` times a chi-squared variable on `df` degrees of freedom.

    Args:
        df: The degrees of freedom, which need not be whole.
        scale: The multiplier.

    Examples:
        >>> float(lk.ChiSquared(1).isf(0.05).round(2))
        3.84
    """

    _family = "chi_squared"
    _domains: ClassVar = {"df": POSITIVE, "scale": POSITIVE}
    _ratio = 0.5
    df: Values

    def __init__(self, df: object, scale: object = 1.0) -> None:
        super().__init__(df, scale)

    def _to_scipy(self, stats: Any) -> Any:
        return stats.chi2(self.df, scale=self.scale)


class InverseGamma(Positive):
    """The reciprocal of a gamma, with density proportional to x^(-shape - 1) exp(-scale / x).

    Args:
        shape: The shape. Moments of a lower order exist.
        scale: The scale.

    Examples:
        >>> float(lk.InverseGamma(3, 8).mean())
        4.0
    """

    _family = "inverse_gamma"
    _domains: ClassVar = {"shape": POSITIVE, "scale": POSITIVE}
    shape: Values

    def __init__(self, shape: object, scale: object = 1.0) -> None:
        super().__init__(shape, scale)

    def _mean(self) -> Values:
        return np.where(self.shape > 1, self.scale / (self.shape - 1), math.inf)

    def _var(self) -> Values:
        return np.where(self.shape > 2, self._mean() ** 2 / (self.shape - 2), math.inf)

    def _mode(self) -> Values:
        return self.scale / (self.shape + 1)

    def _sample(self, rng: Generator, shape: tuple[int, ...]) -> Values:
        return self.scale / np.asarray(rng.standard_gamma(self.shape, shape))

    def _information(self) -> Values:
        return symmetric((trigamma(self.shape),), (-1 / self.scale, self.shape / self.scale**2))

    def _to_scipy(self, stats: Any) -> Any:
        return stats.invgamma(self.shape, scale=self.scale)

    def _natural(self) -> Floats:
        return stacked(-self.shape, -self.scale)

    @classmethod
    def _from_natural(cls, eta: Floats, **known: Any) -> Self:
        shape, scale = -eta
        return cls(shape, scale)

    def _statistics(self, x: Floats) -> Floats:
        return stacked(np.log(x), 1 / x)

    def _anchor(self) -> Anchor:
        mean_log = digamma_minus_log(self.shape)
        return Anchor(self.scale / self.shape, stacked(-mean_log, 0.0), mean_log)

    def _log_normalizer(self) -> Values:
        from scipy.special import gammaln

        return gammaln(self.shape) - self.shape * np.log(self.scale)

    def _log_carrier(self, x: Floats) -> Values:
        return -np.log(x)
