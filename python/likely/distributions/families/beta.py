"""The beta distribution."""

import math
from typing import Any, ClassVar, Self

import numpy as np

from likely._types import Array, Floats
from likely.distributions.compiled import Compiled
from likely.distributions.exponential_family import Anchor, ExponentialFamily
from likely.distributions.parameters import POSITIVE, Values
from likely.distributions.shapes import stacked, symmetric
from likely.distributions.special import digamma_minus_log, trigamma
from likely.randomness import Generator


class Beta(Compiled, ExponentialFamily):
    """The beta distribution, with density proportional to x^(a - 1) (1 - x)^(b - 1).

    Args:
        a: The first shape.
        b: The second shape.

    Examples:
        >>> float(lk.Beta(2, 6).mean())
        0.25
    """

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
        logs = digamma_minus_log(self._natural()) - digamma_minus_log(stacked(self.a + self.b))
        return Anchor(self._mean(), logs, -logs.sum(axis=-1))

    def _log_normalizer(self) -> Values:
        from scipy.special import betaln

        return betaln(self.a, self.b)

    def _log_carrier(self, x: Floats) -> Values:
        return -np.log(x) - np.log1p(-x)
