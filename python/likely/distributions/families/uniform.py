"""The uniform distribution."""

import math
from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np

from likely._types import Array, Floats
from likely.distributions.compiled import MovingSupport
from likely.distributions.parameters import REAL, Values
from likely.distributions.shapes import symmetric
from likely.errors import InputError
from likely.randomness import Generator


class Uniform(MovingSupport):
    """Equal density from `low` to `high`.

    A fit puts the ends at the extreme values, where they have profile intervals but no standard
    errors.

    Args:
        low: The least possible value.
        high: The greatest.

    Examples:
        >>> lk.Uniform(2, 6).cdf([1, 3, 7])
        array([0.  , 0.25, 1.  ])
    """

    _family = "uniform"
    _domains: ClassVar = {"low": REAL, "high": REAL}
    _support_ends = ("low", "high")
    _support_words = "finite values from low to high"
    low: Values
    high: Values

    def __init__(self, low: object = 0.0, high: object = 1.0) -> None:
        super().__init__(low, high)
        with np.errstate(over="ignore"):
            if not np.all((self._width > 0) & (self._width < math.inf)):
                raise InputError(f"high must be a finite way above low, unlike in {self!r}.")

    @classmethod
    def _widest(cls, fixed: Mapping[str, float]) -> Self:
        return cls(**{"low": REAL.low / 2, "high": REAL.high / 2, **fixed})

    @property
    def _width(self) -> Values:
        return self.high - self.low

    def _can_censor(self, x: Array) -> Values:
        return np.isfinite(x) & (x < self.high)

    def _quantile(self, q: Floats, upper: bool) -> Values:
        start, end = (self.high, self.low) if upper else (self.low, self.high)
        return np.where(q < 1, start + q * (end - start), end + 0 * q)

    def _mean(self) -> Values:
        return self.low + self._width / 2

    def _var(self) -> Values:
        return self._width**2 / 12

    def _mode(self) -> Values:
        return math.nan

    def _entropy(self) -> Values:
        return np.log(self._width)

    def _sample(self, rng: Generator, shape: tuple[int, ...]) -> Values:
        return rng.uniform(self.low, self.high, shape)

    def _information(self) -> Values:
        size = self._width**-2
        return symmetric((size,), (-size, size))

    def _to_scipy(self, stats: Any) -> Any:
        return stats.uniform(self.low, self._width)
