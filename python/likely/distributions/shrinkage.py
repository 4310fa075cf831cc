"""Empirical Bayes for many estimates with known errors, under a normal prior."""

import functools
import math
from dataclasses import replace
from typing import Any

import numpy as np

from likely._types import Floats
from likely.data.alignment import require_same_rows
from likely.data.arrays import as_vector, first_cell, require_finite
from likely.data.containers import is_pandas
from likely.distributions.families.location import Normal
from likely.errors import InputError
from likely.results.estimates import Estimates, Labels
from likely.results.report import Report
from likely.results.wald import check_level, critical_value, two_sided_p

# A normal distribution needs some spread, so this stands for none.
_NO_SPREAD = 1e-150


class Shrinkage(Estimates):
    """The result of `shrink`: `Estimates` that are posterior means.

    Attributes:
        prior: The fitted distribution of the true values. Its `scale` is 1e-150 where they seem not
            to vary at all.
        weight: The share of each estimate that is kept, from 0 to 1: its credibility.

    Examples:
        >>> lk.shrink([1, 4, 10], [1, 1, 4]).weight.round(2)
        array([0.88, 0.88, 0.32])
    """

    prior: Normal
    weight: Floats
    _mean_variance: float

    @functools.cached_property
    def cov(self) -> Floats:
        """The covariance matrix of `value`, whose errors share that of the prior's mean."""
        cov = self._mean_variance * np.outer(1 - self.weight, 1 - self.weight)
        np.fill_diagonal(cov, self.se**2)
        cov.setflags(write=False)
        return cov

    def summary(self) -> Report:
        """The printable report."""
        sd = float(self.prior.scale) if self.weight.any() else 0.0
        return replace(super().summary(), facts={"Prior mean": self.prior.loc, "Prior sd": sd})


def _criterion(y: Floats, v: Floats, variance: float) -> float:
    """Twice the restricted log-likelihood, less a constant."""
    w = 1 / (v + variance)
    return float(np.log(w).sum() - np.log(w.sum()) - w @ np.square(y - w @ y / w.sum()))


def _slope(y: Floats, v: Floats, variance: float) -> float:
    w = 1 / (v + variance)
    total = w.sum()
    return float(np.square(w * (y - w @ y / total)).sum() - total + w @ w / total)


def _prior_variance(y: Floats, v: Floats) -> float:
    """With unequal errors there may be several maxima, so each is found and the best is kept."""
    from scipy.optimize import brentq

    slope = functools.partial(_slope, y, v)
    high = 4 * max(float(np.ptp(y)) ** 2, v.max())
    low = max(v.min() / 16, high * 1e-60)
    grid = np.hstack([0, np.geomspace(low, high, math.ceil(math.log2(high / low)) + 1)])
    slopes = np.array(list(map(slope, grid)))
    peaks = np.flatnonzero((slopes[:-1] > 0) & (slopes[1:] <= 0))
    found = [brentq(slope, grid[k], grid[k + 1], xtol=1e-14 * grid[k + 1]) for k in peaks]
    return float(max([0.0, *found], key=functools.partial(_criterion, y, v)))


def _labels(estimates: Any, count: int) -> Labels:
    if isinstance(estimates, Estimates):
        return estimates._labels
    if is_pandas(estimates):
        return {str(estimates.index.name or ""): estimates.index.tolist()}
    return {"": range(count)}


def shrink(estimates: Any, se: Any = None, *, level: float = 0.95) -> Shrinkage:
    """Pull many noisy estimates towards their common mean, by empirical Bayes.

    The true values are taken to be normal, with a mean and a variance that REML estimates. This is
    the random-effects model of meta-analysis. The estimates must be independent.

    Args:
        estimates: Two or more numbers, or `Estimates`, which bring their errors and labels.
        se: The standard error of each, or one for all.
        level: The probability of each interval.

    Returns:
        A `Shrinkage`, with the posterior means as `value` and the fitted `prior`. Its `se` includes
        the error of the prior's mean, but not that of the prior's variance.

    Examples:
        >>> shrunk = lk.shrink([1, 4, 10], [1, 1, 4])
        >>> shrunk.value.round(2), shrunk.se.round(2)
        (array([1.31, 3.96, 5.68]), array([0.97, 0.97, 2.6 ]))
    """
    check_level(level)
    values = estimates
    if isinstance(estimates, Estimates):
        values, se = estimates.value, estimates.se if se is None else se
    if se is None:
        raise InputError("shrink needs the standard errors too: shrink(estimates, se).")
    y = as_vector(values, "estimates")
    errors = as_vector(np.full(len(y), se) if np.ndim(se) == 0 else se, "se")
    require_same_rows(estimates=(y, values), se=(errors, se))
    if len(y) < 2:
        raise InputError(f"shrink needs two or more estimates, but it has {len(y)}.")
    require_finite(y, "estimates", "Leave it out.")
    require_finite(errors, "se", "Leave that estimate out.")
    if (bad := errors <= 0).any():
        raise InputError(f"Standard errors must be above 0, but {first_cell('se', errors, bad)}.")

    centre, unit = float(np.median(y)), float(np.median(errors))
    y, v = (y - centre) / unit, np.square(errors / unit)
    if not (v.min() > 1e-120 and max(v.max(), np.abs(y).max() ** 2) < 1e120):
        raise InputError("The estimates and their errors are over 1e60 times apart in size.")
    variance = _prior_variance(y, v)
    w = 1 / (v + variance)
    mean, weight = w @ y / w.sum(), variance * w
    value = centre + unit * (mean + weight * (y - mean))
    errors = unit * np.sqrt(weight * v + np.square(v * w) / w.sum())
    margin = critical_value(level, math.inf) * errors
    alike = "The estimates differ no more than their errors explain, so all become their mean."
    return Shrinkage(
        value=value,
        se=errors,
        statistic=value / errors,
        df=np.full(len(y), math.inf),
        p_value=two_sided_p(value / errors, math.inf),
        lower=value - margin,
        upper=value + margin,
        level=level,
        notes=() if variance else (alike,),
        prior=Normal(centre + unit * mean, unit * math.sqrt(variance) or _NO_SPREAD),
        weight=weight,
        _mean_variance=unit * unit / w.sum(),
        _title="Shrunken estimates",
        _labels=_labels(estimates, len(y)),
        _quantity="Posterior mean",
        _null=None,
    )
