"""The maximum-likelihood monotone curve through binomial counts."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Callable
from numbers import Real
from typing import NoReturn

import numpy as np

from likely._native import core
from likely._types import Floats
from likely.data.alignment import require_aligned
from likely.data.arrays import as_numbers, as_vector, first_cell, require_finite
from likely.data.containers import name_of
from likely.distributions.families.counts import Binomial
from likely.distributions.parameters import COUNT
from likely.errors import InputError
from likely.results.figures import plotted_by
from likely.results.report import Report, Result
from likely.results.wald import Estimate, critical_value

_ROWS_SHOWN = 30


def monotone_binomial(
    x: object, successes: object, trials: object = 1, increasing: bool = True
) -> "MonotoneBinomial":
    """Fit the probability of success as a monotone function of `x`, and assume nothing else.

    Args:
        x: The dose or age of each row. Rows at one value are pooled.
        successes: The count in each row.
        trials: Out of how many: one number, or one a row. Rows of no trials are left out.
        increasing: False for a falling curve, such as the share that survives.

    Returns:
        A `MonotoneBinomial`.

    Examples:
        >>> lk.monotone_binomial([1, 2, 3, 4], [1, 4, 2, 9], trials=10).prob
        array([0.1, 0.3, 0.3, 0.9])
    """
    doses = as_vector(x, "x")
    hits, sizes = as_vector(successes, "successes"), as_numbers(trials, "trials")
    sizes = as_vector(sizes, "trials") if sizes.ndim else sizes
    for name, column in (("successes", hits), ("trials", sizes)):
        if column.ndim and len(column) != len(doses):
            raise InputError(f"x has {len(doses)} rows, but {name} has {len(column)}.")
    require_aligned(x=x, successes=successes, trials=trials)
    if not isinstance(increasing, bool | np.bool_):
        raise InputError(f"increasing must be True or False, but it is {increasing!r}.")
    table = core.likelihood.monotone_curve(doses, hits, sizes, bool(increasing))
    if table is None:
        _refuse(doses, hits, sizes)
    return MonotoneBinomial(table, bool(increasing), name_of(x))


def _refuse(doses: Floats, hits: Floats, sizes: Floats) -> NoReturn:
    require_finite(doses, "x")
    COUNT.check("successes", hits)
    sizes = np.broadcast_to(COUNT.check("trials", sizes), hits.shape)
    if (hits > sizes).any():
        raise InputError(
            f"successes cannot exceed trials, but {first_cell('successes', hits, hits > sizes)} "
            f"and {first_cell('trials', sizes, hits > sizes)}. Check the order of the arguments."
        )
    raise InputError("There are no trials, so there is nothing to fit.")


class MonotoneBinomial(Result):
    """A monotone curve of probabilities.

    Attributes:
        x: The distinct values, in rising order.
        prob: The fitted probability at each.
        successes: The pooled counts at each, out of `trials`.

    Examples:
        >>> lk.monotone_binomial([1, 1, 2], [0, 1, 1]).trials
        array([2., 1.])
    """

    x: Floats
    prob: Floats
    successes: Floats
    trials: Floats
    increasing: bool
    #: Of the column, for an axis.
    _name: str | None = None

    plot = plotted_by("monotone_curve")

    def __init__(self, table: Floats, increasing: bool, name: str | None = None) -> None:
        self._set(_name=name)
        self._set(
            x=table[0], successes=table[1], trials=table[2], prob=table[3], increasing=increasing
        )

    @property
    def loglik(self) -> float:
        """The binomial log-likelihood of the pooled counts."""
        return float(Binomial(self.trials, self.prob).loglik(self.successes))

    def predict(self, x: object) -> Floats:
        """The curve at `x`: straight between the fitted points, and level beyond them.

        Args:
            x: Values of any shape.

        Returns:
            The probabilities.

        Examples:
            >>> lk.monotone_binomial([1, 3], [2, 6], trials=10).predict([0, 2])
            array([0.2, 0.4])
        """
        return np.asarray(np.interp(as_numbers(x, "x"), self.x, self.prob))[()]

    def crossing(self, p: float = 0.5, level: float = 0.95) -> Estimate:
        """Where the curve reaches the probability `p`, with a likelihood-ratio interval.

        The value interpolates between neighbours, takes the middle of a stretch that is level at
        `p`, and is NaN if the curve never gets there. A limit is infinite if the crossing may lie
        beyond the data. There is no standard error, since the estimate is not near normal.

        Args:
            p: The probability to reach.
            level: The confidence level.

        Returns:
            An `Estimate`.

        Examples:
            >>> found = lk.monotone_binomial([1, 2, 3, 4], [1, 8, 12, 19], trials=20).crossing(0.5)
            >>> found.value, found.lower, found.upper
            (2.5, 1.0, 4.0)
        """
        from scipy.special import ndtri

        if not (isinstance(p, Real) and 0 < p < 1):
            raise InputError(f"p must lie between 0 and 1, such as 0.5, but it is {p!r}.")
        # With few doses the test is of one proportion on one side. With many, its distribution is
        # near 0.6 times a chi-squared (Banerjee and Wellner 2001). The larger cut-off covers both.
        cut = max(0.65 * critical_value(level) ** 2, max(float(ndtri(level)), 0.0) ** 2)
        x, prob = self.x[self._rising], self.prob[self._rising]
        below, beyond = (find(prob, p) for find in (bisect_left, bisect_right))
        if beyond > below:
            value = x[below] / 2 + x[beyond - 1] / 2
        elif 0 < below < len(x):
            value = float(np.interp(p, prob[below - 1 : below + 1], x[below - 1 : below + 1]))
        else:
            value = math.nan
        first = below - _reach(lambda steps: self._cost(below, below - steps, p) > cut, below)
        last = below + _reach(
            lambda steps: self._cost(below, below + steps, p) > cut, len(x) - below
        )
        outer = math.inf if self.increasing else -math.inf
        ends = x[first - 1] if first else -outer, x[last] if last < len(x) else outer
        return Estimate(value, math.nan, min(ends), max(ends), level)

    def summary(self) -> Report:
        step = -(-len(self.x) // _ROWS_SHOWN)
        columns = {name: getattr(self, name)[::step] for name in ("successes", "trials", "prob")}
        return Report(
            f"{'Rising' if self.increasing else 'Falling'} binomial curve",
            {"values of x": len(self.x), "trials": int(self.trials.sum())},
            self.x[::step].tolist(),
            columns,
            [f"One value of x in {step} is shown."] if step > 1 else [],
        )

    @property
    def _rising(self) -> slice:
        return slice(None, None, 1 if self.increasing else -1)

    def _cost(self, best: int, split: int, p: float) -> float:
        """Twice the log-likelihood lost by crossing `p` after `split` points, not `best`."""
        prob, hits, sizes = (
            each[self._rising] for each in (self.prob, self.successes, self.trials)
        )
        # Only the levels from one crossing to the other can change.
        start = bisect_left(prob, prob[min(best, split)])
        end = bisect_right(prob, prob[max(best, split) - 1])
        pool = core.likelihood.pool_violators
        low = np.minimum(pool(hits[start:split], sizes[start:split]), p)
        high = np.maximum(pool(hits[split:end], sizes[split:end]), p)
        curves = Binomial(
            sizes[start:end], np.array([prob[start:end], np.concatenate([low, high])])
        )
        free, held = curves.logpdf(hits[start:end])
        return 2 * float((free - held).sum())


def _reach(rejected: Callable[[int], bool], most: int) -> int:
    """The most steps that are not rejected. Far steps are dear, so near ones are tried first."""
    low, high = 0, 1
    while high <= most and not rejected(high):
        low, high = high, 4 * high
    return low + bisect_left(range(low + 1, min(high, most + 1)), True, key=rejected)
