"""Distributions of one number: tails and quantiles."""

from functools import partial
from typing import Any, ClassVar

import numpy as np

from likely._types import Array, Floats
from likely.data.arrays import as_numbers, first_cell
from likely.distributions.base import Distribution
from likely.distributions.expectation import expectation
from likely.distributions.parameters import Values
from likely.distributions.shapes import expanded
from likely.errors import InputError
from likely.results.figures import plotted_by

# The functions of x, numbered as in the core: each is followed by its exponential.
LOGPDF, PDF, LOGCDF, CDF, LOGSF, SF = range(6)
PPF, ISF = 6, 7


class Univariate(Distribution):
    """A distribution of one number, which has tails and quantiles."""

    #: Whether it is held as a table of its values.
    _is_table: ClassVar[bool] = False

    plot = plotted_by("density")

    def logpdf(self, x: object) -> Values:
        return self._evaluate(LOGPDF, as_numbers(x, "x", single=True))

    def pdf(self, x: object) -> Values:
        return self._evaluate(PDF, as_numbers(x, "x", single=True))

    def cdf(self, x: object) -> Values:
        """P(X <= x).

        Args:
            x: Values, which broadcast with the parameters.

        Returns:
            The probabilities.

        Examples:
            >>> lk.Normal().cdf([0, 1.96]).round(3)
            array([0.5  , 0.975])
        """
        return self._evaluate(CDF, as_numbers(x, "x", single=True))

    def sf(self, x: object) -> Values:
        """P(X > x).

        Args:
            x: Values, which broadcast with the parameters.

        Returns:
            The probabilities, with all their digits however small they are.

        Examples:
            >>> lk.Poisson(3).sf([2, 5]).round(3)
            array([0.577, 0.084])
        """
        return self._evaluate(SF, as_numbers(x, "x", single=True))

    def logcdf(self, x: object) -> Values:
        """log P(X <= x), which stays finite where `cdf` underflows."""
        return self._evaluate(LOGCDF, as_numbers(x, "x", single=True))

    def logsf(self, x: object) -> Values:
        """log P(X > x), which stays finite where `sf` underflows.

        Args:
            x: Values, which broadcast with the parameters.

        Returns:
            The logs of the probabilities.

        Examples:
            >>> float(lk.Exponential(1).logsf(5000))
            -5000.0
        """
        return self._evaluate(LOGSF, as_numbers(x, "x", single=True))

    def ppf(self, q: object) -> Values:
        """The quantile: the least x in the support with `cdf(x) >= q`.

        Args:
            q: Probabilities, from 0 to 1.

        Returns:
            The quantiles.

        Examples:
            >>> lk.Poisson(3).ppf([0.5, 0.99])
            array([3., 8.])
        """
        return self._checked_quantile(q, upper=False)

    def isf(self, q: object) -> Values:
        """The quantile from above: the least x in the support with `sf(x) <= q`.

        Args:
            q: Probabilities of being exceeded, from 0 to 1.

        Returns:
            The quantiles.

        Examples:
            >>> lk.Normal().isf([0.025, 1e-20]).round(2)
            array([1.96, 9.26])
        """
        return self._checked_quantile(q, upper=True)

    def median(self) -> Values:
        """`ppf(0.5)`."""
        return self.ppf(0.5)

    def support(self) -> tuple[Values, Values]:
        """The lowest and highest possible values, or the limits that they approach."""
        ends = np.array([0.0, 1.0]).reshape(2, *[1] * len(self._batch))
        with np.errstate(all="ignore"):
            low, high = self._quantile(expanded(ends, (2, *self._batch)), False)
        return low, high

    def limited_mean(self, limit: object) -> Values:
        """The mean of min(X, limit): the expected payment under a policy limit.

        The expected cost of a layer is the difference of the limited means at its two ends.

        Args:
            limit: One limit, or an array of them.

        Returns:
            The limited means. They are finite even where the mean is infinite.

        Examples:
            >>> lk.Lomax(2, 1000).limited_mean([1000, 9000, np.inf]).round()
            array([ 500.,  900., 1000.])
        """
        limits = as_numbers(limit, "limit")
        limits = expanded(limits, self._against(limits.shape, "limit"))
        low, high = self.support()
        inside = (limits > low) & (limits < high)
        found = np.nan
        if inside.any():
            with np.errstate(all="ignore"):
                found = self._limited_mean(np.where(inside, limits, self.median()))
        return np.where(inside, found, np.where(limits >= high, self.mean(), limits))[()]

    def _limited_mean(self, limit: Floats) -> Values:
        """For limits inside the support."""
        means = np.empty(limit.shape)
        for index in np.ndindex(limit.shape):
            member, cap = self._take(limit.shape, index), float(limit[index])
            means[index] = expectation(member, partial(np.minimum, cap), near=cap)
        return means

    def _checked_quantile(self, q: object, upper: bool) -> Values:
        levels = as_numbers(q, "q")
        outside = (levels < 0) | (levels > 1)
        if np.count_nonzero(outside):
            raise InputError(
                f"q must lie between 0 and 1, but {first_cell('q', levels, outside)}. "
                "Give a probability, not a percentage."
            )
        if self._batch:
            levels = expanded(levels, self._against(levels.shape, "q"))
        with np.errstate(all="ignore"):
            return np.asarray(self._quantile(levels, upper))[()]

    def _can_lie_between(self, lower: Array, upper: Array) -> Values:
        low, high = self.support()
        first, last = np.maximum(lower, low), np.minimum(upper, high)
        if self.discrete:
            return np.maximum(np.floor(lower) + 1, low) <= last
        return (first < last) | ((upper == low) & self._has_mass_at(upper))

    def _evaluate(self, function: int, x: Array) -> Values:
        raise NotImplementedError

    def _quantile(self, q: Floats, upper: bool) -> Values:
        raise NotImplementedError


def from_both_tails(function: int, wanted: Values, other: Values) -> Any:
    """The function's value, from the probability of its own tail and of the other."""
    if function in (CDF, SF):
        return np.asarray(wanted)[()]
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(wanted < 0.5, np.log(wanted), np.log1p(-other) + 0.0)[()]
