"""The maximum-likelihood monotone curve through binomial counts."""

import math
from bisect import bisect_left
from numbers import Real

import numpy as np

from likely._types import Floats
from likely.data.arrays import as_numbers, as_vector, first_cell, require_finite
from likely.distributions.fitting.rows import require_aligned
from likely.distributions.laws.counts import Binomial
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
    """
    doses = as_vector(x, "x")
    require_finite(doses, "x")
    hits = COUNT.check("successes", as_vector(successes, "successes"))
    sizes = as_numbers(trials, "trials")
    sizes = as_vector(sizes, "trials") if sizes.ndim else np.broadcast_to(sizes, doses.shape)
    sizes = COUNT.check("trials", sizes)
    for name, column in (("successes", hits), ("trials", sizes)):
        if len(column) != len(doses):
            raise InputError(f"x has {len(doses)} rows, but {name} has {len(column)}.")
    require_aligned(x=x, successes=successes, trials=trials)
    if (hits > sizes).any():
        raise InputError(
            f"successes cannot exceed trials, but {first_cell('successes', hits, hits > sizes)} "
            f"and {first_cell('trials', sizes, hits > sizes)}. Check the order of the arguments."
        )
    if not isinstance(increasing, bool | np.bool_):
        raise InputError(f"increasing must be True or False, but it is {increasing!r}.")
    if not sizes.all():
        doses, hits, sizes = (column[sizes > 0] for column in (doses, hits, sizes))
    if not len(doses):
        raise InputError("There are no trials, so there is nothing to fit.")
    if not (doses[1:] > doses[:-1]).all():
        order = np.argsort(doses)
        doses, hits, sizes = doses[order], hits[order], sizes[order]
        if not (is_new := doses[1:] > doses[:-1]).all():
            starts = np.flatnonzero(np.hstack([True, is_new]))
            doses, hits, sizes = doses[starts], *(np.add.reduceat(c, starts) for c in (hits, sizes))
    return MonotoneBinomial(doses.copy(), hits, sizes, bool(increasing))


def _pooled(hits: Floats, sizes: Floats) -> Floats:
    """The rising curve, by pooling adjacent violators."""
    from scipy.optimize import isotonic_regression

    if not len(hits):
        return hits
    edges = isotonic_regression(hits / sizes, weights=sizes).blocks
    # Each level is recomputed from its counts, so that 5 in 10 is exactly a half.
    levels = np.add.reduceat(hits, edges[:-1]) / np.add.reduceat(sizes, edges[:-1])
    return np.maximum.accumulate(levels).repeat(np.diff(edges))


class MonotoneBinomial(Result):
    """A monotone curve of probabilities.

    Attributes:
        x: The distinct values, in rising order.
        prob: The fitted probability at each.
        successes: The pooled counts at each, out of `trials`.
    """

    x: Floats
    prob: Floats
    successes: Floats
    trials: Floats
    increasing: bool

    plot = plotted_by("monotone_curve")

    def __init__(self, x: Floats, successes: Floats, trials: Floats, increasing: bool) -> None:
        self._set(x=x, successes=successes, trials=trials, increasing=increasing)
        self._set(prob=_pooled(successes[self._rising], trials[self._rising])[self._rising].copy())

    @property
    def loglik(self) -> float:
        """The binomial log-likelihood of the pooled counts."""
        return float(Binomial(self.trials, self.prob).loglik(self.successes))

    def predict(self, x: object) -> Floats:
        """The curve at `x`: straight between the fitted points, and level beyond them."""
        return np.asarray(np.interp(as_numbers(x, "x"), self.x, self.prob))[()]

    def crossing(self, p: float = 0.5, level: float = 0.95) -> Estimate:
        """Where the curve reaches the probability `p`, with a likelihood-ratio interval.

        The value interpolates between neighbours, takes the middle of a stretch that is level at
        `p`, and is NaN if the curve never gets there. A limit is infinite if the crossing may lie
        beyond the data. There is no standard error, since the estimate is not near normal.
        """
        from scipy.special import ndtri

        if not (isinstance(p, Real) and 0 < p < 1):
            raise InputError(f"p must lie between 0 and 1, such as 0.5, but it is {p!r}.")
        # With few doses the test is of one proportion on one side. With many, its law is near 0.6
        # times a chi-squared (Banerjee and Wellner 2001). The larger cut-off covers both.
        cut = max(0.65 * critical_value(level) ** 2, max(float(ndtri(level)), 0.0) ** 2)
        x, prob = self.x[self._rising], self.prob[self._rising]
        below, through = (int(np.searchsorted(prob, p, side)) for side in ("left", "right"))
        if through > below:
            value = x[below] / 2 + x[through - 1] / 2
        elif 0 < below < len(x):
            value = float(np.interp(p, prob[below - 1 : below + 1], x[below - 1 : below + 1]))
        else:
            value = math.nan
        height = self.loglik

        def rejected(split: int) -> bool:
            return 2 * (height - self._loglik_crossing_after(split, p)) > cut

        # The statistic only grows as the split moves away from the estimate.
        first = bisect_left(range(below), True, key=lambda split: not rejected(split))
        last = below + bisect_left(range(below + 1, len(x) + 1), True, key=rejected)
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

    def _loglik_crossing_after(self, split: int, p: float) -> float:
        """Of the best curve that is at most `p` at `split` points, and at least `p` after."""
        hits, sizes = self.successes[self._rising], self.trials[self._rising]
        low = np.minimum(_pooled(hits[:split], sizes[:split]), p)
        high = np.maximum(_pooled(hits[split:], sizes[split:]), p)
        return float(Binomial(sizes, np.concatenate([low, high])).loglik(hits))
