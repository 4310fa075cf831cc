"""The beta distribution."""

import math
from typing import Any, ClassVar, Self

import numpy as np

from likely._types import Array, Floats
from likely.distributions.base import stacked, symmetric
from likely.distributions.exponential_family import (
    Anchor,
    ExponentialFamily,
    mean_log_gap,
    trigamma,
)
from likely.distributions.inversion import Inverted
from likely.distributions.parameters import POSITIVE, Values
from likely.randomness import Generator


def beta_tail(a: Values, b: Values, x: Values, upper: bool) -> Values:
    from scipy.special import betainc, betaincc

    return (betaincc if upper else betainc)(a, b, x)


class Beta(Inverted, ExponentialFamily):
    """The beta distribution, with density proportional to x^(a - 1) (1 - x)^(b - 1)."""

    _family = "beta"
    _domains: ClassVar = {"a": POSITIVE, "b": POSITIVE}
    _support_words = "values strictly between 0 and 1"
    _remedy = "Rescale the data to proportions, and model exact zeros and ones apart."
    a: Values
    b: Values

    def __init__(self, a: object, b: object) -> None:
        super().__init__(a, b)

    def _in_support(self, x: Array) -> Values:
        return (x > 0) & (x < 1)

    def _can_censor(self, x: Array) -> Values:
        return (x >= 0) & (x < 1)

    def _mean(self) -> Values:
        return self.a / (self.a + self.b)

    def _var(self) -> Values:
        total = self.a + self.b
        return (self.a / total) * (self.b / total) / (total + 1)

    def _mode(self) -> Values:
        left, right = np.maximum(self.a - 1, 0), np.maximum(self.b - 1, 0)
        at_an_end = np.where((self.a < 1) == (self.b < 1), math.nan, self.b < 1)
        return np.where(left + right > 0, left / (left + right), at_an_end)

    def _entropy(self) -> Values:
        # Mirroring leaves the entropy alone, and keeps the mean from rounding to 1.
        return ExponentialFamily._entropy(
            Beta(np.minimum(self.a, self.b), np.maximum(self.a, self.b))
        )

    def _least_shape(self) -> Values:
        return np.minimum(self.a, self.b)

    def _central_tail(self, x: Floats, upper: bool) -> Values:
        return beta_tail(self.a, self.b, x, upper)

    def _to_line(self, x: Floats) -> Values:
        return np.log(x / (1 - x))

    def _from_line(self, y: Floats) -> Values:
        return 1 / (1 + np.exp(-y))

    def _stretch(self, x: Floats) -> Values:
        return x * (1 - x)

    def _interpolated(self, q: Floats, upper: bool) -> Floats | None:
        # At these, SciPy's quantile has a closed form.
        closed = 1 in (self.a, self.b) or self.a == self.b == 0.5
        return None if closed else super()._interpolated(q, upper)

    def _rough_quantile(self, q: Floats, upper: bool) -> Values:
        from scipy.special import betainccinv, betaincinv

        return (betainccinv if upper else betaincinv)(self.a, self.b, q)

    def _sample(self, rng: Generator, shape: tuple[int, ...]) -> Values:
        return rng.beta(self.a, self.b, shape)

    def _information(self) -> Values:
        shared = trigamma(self.a + self.b)
        return symmetric((trigamma(self.a) - shared,), (-shared, trigamma(self.b) - shared))

    def _to_scipy(self, stats: Any) -> Any:
        return stats.beta(self.a, self.b)

    def _natural(self) -> Floats:
        return stacked(self.a, self.b)

    @classmethod
    def _from_natural(cls, eta: Floats, **known: Any) -> Self:
        a, b = eta
        return cls(a, b)

    def _statistics(self, x: Floats) -> Floats:
        return stacked(np.log(x), np.log1p(-x))

    def _anchor(self) -> Anchor:
        gaps = mean_log_gap(self._natural()) - mean_log_gap(stacked(self.a + self.b))
        return Anchor(self._mean(), gaps, -gaps.sum(axis=-1))

    def _log_normalizer(self) -> Values:
        from scipy.special import betaln

        return betaln(self.a, self.b)

    def _log_carrier(self, x: Floats) -> Values:
        return -np.log(x) - np.log1p(-x)
