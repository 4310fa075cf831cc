"""The beta distribution."""

import math
from typing import Any, ClassVar, Self

import numpy as np

from likely._types import Array, Floats
from likely.distributions.compiled import Compiled
from likely.distributions.exponential_family import (
    Anchor,
    ExponentialFamily,
    mean_log_gap,
    trigamma,
)
from likely.distributions.families.positive import cumulative_hazard
from likely.distributions.parameters import POSITIVE, Values
from likely.distributions.shapes import stacked, symmetric
from likely.distributions.univariate import CDF
from likely.randomness import Generator


def _is(shape: Values, value: float) -> bool:
    return bool(shape.ndim == 0 and shape == value)


class Beta(Compiled, ExponentialFamily):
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

    def _evaluate(self, function: int, x: Array) -> Values:
        # Where a shape is 1, these have closed forms that are quicker.
        if function != CDF or not (_is(self.a, 1) or _is(self.b, 1)):
            return super()._evaluate(function, x)
        self._against(x.shape)
        x = np.minimum(np.maximum(x, 0.0, dtype=float), 1.0)
        with np.errstate(all="ignore"):
            return x**self.a if _is(self.b, 1) else 0.0 - np.expm1(self.b * np.log1p(-x))

    def _quantile(self, q: Floats, upper: bool) -> Values:
        if _is(self.b, 1):
            return np.exp(np.log1p(-q) / self.a) if upper else q ** (1 / self.a)
        if _is(self.a, 1):
            return -np.expm1(-cumulative_hazard(q, upper) / self.b)
        if _is(self.a, 0.5) and _is(self.b, 0.5):
            return np.sin(math.pi / 2 * (1 - q if upper else q)) ** 2
        return super()._quantile(q, upper)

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
