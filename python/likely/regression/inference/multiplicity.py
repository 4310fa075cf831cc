"""P-values and limits that hold for a whole family of pairwise comparisons."""

import functools
import math
from collections.abc import Callable

import numpy as np

from likely._types import Floats
from likely.results.wald import critical_value, two_sided_p

METHODS = ("tukey", "holm", "bonferroni", "none")
# Past this, the tail of the range of normal variables is below 1e-190.
_WIDEST = 42.0


def adjusted(
    method: str, statistic: Floats, df: Floats, means: int, level: float
) -> tuple[Floats, Floats]:
    """The p-values and the critical values of one family, the pairs of so many `means`."""
    p, count = two_sided_p(statistic, df), len(statistic)
    if method == "none" or count == 1:
        return p, np.asarray(critical_value(level, df))
    bonferroni, widest = np.minimum(count * p, 1), critical_value(1 - (1 - level) / count, df)
    if method == "bonferroni":
        return bonferroni, np.asarray(widest)
    if method == "holm":
        order = np.argsort(p)
        p[order] = np.minimum(np.maximum.accumulate(p[order] * np.arange(count, 0, -1)), 1)
        # A stepwise method has no limits of its own.
        return p, np.asarray(widest)
    tails, critical = np.empty((2, count))
    for each in np.unique(df).tolist():
        rows = df == each
        tails[rows] = range_tail(math.sqrt(2) * np.abs(statistic[rows]), means, each)
        critical[rows] = range_quantile(level, means, each) / math.sqrt(2)
    return np.clip(tails, p, np.minimum(means * (means - 1) / 2 * p, 1)), critical


@functools.lru_cache(maxsize=8)
def _log_tail(means: int) -> Callable[[Floats], Floats]:
    """Of the range of standard normal variables, by summing over the place of the largest."""
    from scipy.interpolate import make_interp_spline
    from scipy.special import ndtr

    widths = np.hstack([np.arange(0, 10, 0.025), np.arange(10, _WIDEST + 0.1, 0.25)])[:, None]
    step = 0.1
    top = widths / 2 + np.arange(-9, 9, step)
    below = ndtr(top)
    with np.errstate(divide="ignore"):
        some_far = -np.expm1((means - 1) * np.log1p(-ndtr(top - widths) / below))
    density = means * below ** (means - 1) * np.exp(-top * top / 2) / math.sqrt(2 * math.pi)
    spline = make_interp_spline(widths[:, 0], np.log(step * (density * some_far).sum(axis=1)), k=5)
    return lambda width: spline(np.minimum(width, _WIDEST))


def range_tail(q: Floats, means: int, df: float) -> Floats:
    """The upper tail of the studentised range.

    SciPy's takes a double integral for each value, which is too slow for the pairs of many means.
    """
    from scipy.special import chdtri, gammaincinv

    log_tail = _log_tail(means)
    if math.isinf(df):
        return np.exp(log_tail(q))
    # The trapezoid rule in the log of the estimated standard deviation.
    low, high = np.log(np.array([2 * gammaincinv(df / 2, 1e-30), chdtri(df, 1e-16)]) / df) / 2
    logs = np.linspace(low, high, max(100, int((high - low) / 0.04)))
    weights = np.exp(df * (logs - np.expm1(2 * logs) / 2))
    runs = np.array_split(q, len(q) // 1000 + 1)
    tails = [np.exp(log_tail(np.outer(run, np.exp(logs)))) @ weights for run in runs]
    return np.asarray(np.concatenate(tails) / weights.sum())


def range_quantile(level: float, means: int, df: float) -> float:
    from scipy.optimize import brentq

    most = 1.5 * critical_value(1 - (1 - level) / means**2, df)
    return float(brentq(lambda q: range_tail(np.array([q]), means, df)[0] - (1 - level), 0, most))
