"""The distribution of a sample, and the bootstrap."""

import math
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from likely._types import Array, Floats
from likely.arguments import as_count, takes_axis
from likely.data.arrays import as_vector, is_number, require_finite
from likely.distributions.finite import Finite
from likely.distributions.fitting.passes import Rows
from likely.distributions.fitting.result import DistributionFit
from likely.distributions.parameters import REAL, Values
from likely.errors import InputError, check_choice
from likely.randomness import Generator, Seed, generator
from likely.results.figures import plotted_by
from likely.results.wald import Estimate, critical_value

# The jackknife leaves out random groups past this many rows, which keeps its cost linear.
_MOST_GROUPS = 500
# Values in a batch of resamples, which should stay in the cache.
_BATCH = 1 << 16


class Empirical(Finite):
    """Equal mass at each value of `x`.

    Args:
        x: The sample.

    Examples:
        >>> lk.Empirical([1, 2, 2, 9]).cdf([1, 2])
        array([0.25, 0.75])
    """

    _domains: ClassVar = {"x": REAL}
    x: Floats

    plot = plotted_by("density", "tail", "mean_excess")

    def __init__(self, x: object) -> None:
        values = as_vector(x, "x")
        if not len(values):
            raise InputError("x is empty. An empirical distribution needs at least one value.")
        require_finite(values, "x")
        self._set(x=values.copy())

    @property
    def free_parameters(self) -> list[str]:
        return []

    def estimate(
        self,
        statistic: Callable[..., Any],
        level: float = 0.95,
        *,
        resamples: int = 1999,
        method: str = "bca",
        rng: Seed = None,
    ) -> Estimate:
        """The plug-in estimate `statistic(x)`, with a bootstrap standard error and interval.

        Args:
            statistic: Takes an array of values and returns one number. If it has an `axis`
                argument, as NumPy's have, it gets many resamples at once.
            level: The confidence level.
            resamples: How many samples the bootstrap draws.
            method: "bca", which corrects for bias and skew (Efron 1987), or "percentile".
            rng: A seed or a generator.

        Returns:
            An `Estimate`.

        Examples:
            >>> round(lk.Empirical(np.arange(100)).estimate(np.mean, rng=0).se)
            3
        """
        from scipy.special import ndtr, ndtri

        check_choice("method", method, ("bca", "percentile"))
        z = np.array([-1.0, 1.0]) * critical_value(level)
        resamples = as_count(resamples, "resamples", 2)
        if len(self.x) < 2:
            raise InputError("The bootstrap needs at least two values in x.")
        source = generator(rng)
        value = _value_of(statistic, self.x.copy(), "x")
        rows, replicates = max(_BATCH // len(self.x), 1), np.empty(resamples)
        batched = takes_axis(statistic)
        for done in range(0, resamples, rows):
            draws = self._sample(source, (min(rows, resamples - done), len(self.x)))
            together = np.asarray(statistic(draws, axis=-1)) if batched else np.empty(0)
            if together.shape != draws.shape[:1] or not np.isfinite(together).all():
                together = np.array([_value_of(statistic, draw, "a resample") for draw in draws])
            replicates[done : done + rows] = together
        if method == "bca":
            below = np.mean(replicates < value) + np.mean(replicates == value) / 2
            bias = ndtri(np.clip(below, 0.5 / resamples, 1 - 0.5 / resamples))
            stretch = 1 - self._acceleration(statistic, source) * (bias + z)
            z = bias + (bias + z) / np.maximum(stretch, 1e-9)
        lower, upper = np.quantile(replicates, ndtr(z))
        unit = np.ptp(replicates) or 1.0
        return Estimate(value, unit * float((replicates / unit).std(ddof=1)), lower, upper, level)

    def _acceleration(self, statistic: Callable[[Floats], Any], rng: Generator) -> float:
        count = min(len(self.x), _MOST_GROUPS)
        groups = rng.permutation(len(self.x)) % count
        parts = (self.x[groups != group] for group in range(count))
        values = np.array([_value_of(statistic, part, "x less a few values") for part in parts])
        if values.min() == values.max():
            return 0.0
        influence = (values.mean() - values) / np.ptp(values)
        return float((influence**3).sum() / (6 * (influence**2).sum() ** 1.5))

    @cached_property
    def _table(self) -> tuple[Floats, Floats]:
        values, counts = np.unique(self.x, return_counts=True)
        return values, counts.astype(float)

    @cached_property
    def _sorted(self) -> Floats:
        return np.sort(self.x)

    def _quantile(self, q: Floats, upper: bool) -> Values:
        return np.where(np.isnan(q), np.nan, self._sorted[rank_of(q, len(self.x), upper)])

    def _mean(self) -> Values:
        return self.x.mean()

    def _var(self) -> Values:
        return self.x.var()

    def _sample(self, rng: Generator, shape: tuple[int, ...]) -> Values:
        return self.x[rng.integers(len(self.x), size=shape)]

    def _in_support(self, x: Array) -> Values:
        return np.isin(x, self.x)

    @classmethod
    def _fit(cls, rows: Rows, fixed: Mapping[str, Any] | None) -> DistributionFit[Self]:
        cls._lacks("parameters to fit: Empirical(x) is itself the maximum-likelihood estimate")


def rank_of(q: Values, count: int, upper: bool = False) -> Values:
    """The place of a quantile among sorted values, where q n may be whole but for rounding."""
    below = count - np.floor(q * count * (1 + 1e-15)) if upper else np.ceil(q * count * (1 - 1e-15))
    return np.fmax(below - 1, 0).astype(np.intp)


def _value_of(statistic: Callable[[Floats], Any], values: Floats, what: str) -> float:
    if not callable(statistic):
        raise InputError(f"statistic must be a function, such as np.median, not {statistic!r}.")
    value = statistic(values)
    if not (
        (isinstance(value, float) or is_number(np.asarray(value)[()])) and math.isfinite(value)
    ):
        raise InputError(f"statistic must return one finite number, but gave {value!r} on {what}.")
    return float(value)
