"""Tests of whether a fitted distribution describes its data."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from likely._types import Array, Floats
from likely.distributions.fitting.passes import Batch, Member, Rows
from likely.errors import ConvergenceError, InputError
from likely.randomness import Generator
from likely.results.report import Report, Result

_TITLES = {"chi2": "Chi-squared", "ks": "Kolmogorov-Smirnov", "ad": "Anderson-Darling"}
#: The least expected count in a bin.
_LEAST_EXPECTED = 5
#: The most observations that the bootstrap holds and draws again.
MOST_RESAMPLED = 1_000_000


class GoodnessOfFit(Result):
    """A test of whether the data could have come from the fitted family.

    Attributes:
        method: "ad", "ks" or "chi2".
        statistic: The distance between the data and the fitted distribution.
        p_value: Small if the family fits badly. It allows for the estimated parameters.
        df: The degrees of freedom of the chi-squared test, and otherwise NaN.
        resamples: The number of bootstrap samples that could be fitted; 0 for the chi-squared test.

    Examples:
        >>> fit = lk.Poisson.fit([0, 1, 2, 3, 4], weights=[109, 65, 22, 3, 1])
        >>> test = fit.goodness_of_fit()
        >>> test.method, test.df, round(test.p_value, 2)
        ('chi2', 1, 0.8)
    """

    method: str
    statistic: float
    p_value: float
    df: float
    resamples: int

    def __init__(
        self,
        method: str,
        statistic: float,
        p_value: float,
        df: float = math.nan,
        resamples: int = 0,
    ) -> None:
        self._set(method=method, statistic=statistic, p_value=p_value, df=df, resamples=resamples)

    def summary(self) -> Report:
        size = {"resamples": self.resamples} if self.resamples else {"df": self.df}
        facts = {"statistic": self.statistic, **size, "p_value": self.p_value}
        notes = ["The data fill too few bins for a test."] * (self.df < 1)
        return Report(f"{_TITLES[self.method]} test of fit", facts, notes=notes)


def gathered(rows: Rows) -> Batch | None:
    """Exact values, each as often as its weight. None if some weight is not whole."""
    parts = rows.total(_repeated)
    if any(part is None for part in parts):
        return None
    x, limits = (np.concatenate(column) for column in zip(*parts, strict=True))
    return Batch(x, truncated=limits if (limits > -math.inf).any() else None)


def _repeated(batch: Batch) -> list[tuple[Floats, Floats] | None]:
    x, weights, _, _, limits = batch.weighted()
    if weights is not None and (weights % 1).any():
        return [None]
    counts = 1 if weights is None else weights.astype(np.intp)
    limits = np.full(len(x), -math.inf) if limits is None else limits
    return [(x.astype(float).repeat(counts), limits.astype(float).repeat(counts))]


def bootstrap(
    method: str,
    dist: Member,
    sample: Batch,
    refit: Callable[[Batch], Member],
    resamples: int,
    rng: Generator,
) -> GoodnessOfFit:
    """Each sample is drawn from `dist` above the same truncation points, and fitted afresh."""
    observed, found = _distance(method, dist, sample, rng), []
    for _ in range(resamples):
        if sample.truncated is None:
            x = dist.sample(len(sample.x), rng)
        else:
            levels = (1 - rng.random(len(sample.x))) * dist.sf(sample.truncated)
            x = np.maximum(dist.isf(levels), sample.truncated)
        try:
            drawn = sample._replace(x=x)
            found.append(_distance(method, refit(drawn), drawn, rng))
        except (InputError, ConvergenceError):
            # The test is then conditional on there being a fit, as there was to the data.
            continue
    p_value = (1 + sum(each >= observed for each in found)) / (1 + len(found))
    return GoodnessOfFit(method, observed, p_value, resamples=len(found))


@np.errstate(all="ignore")
def _distance(method: str, dist: Member, sample: Batch, rng: Generator) -> float:
    """Of the fitted probabilities from the uniform."""
    count, upper = len(sample.x), dist.logsf(sample.x)
    if sample.truncated is not None:
        upper = np.minimum(upper - dist.logsf(sample.truncated), 0)
    if np.any(tied := dist._has_mass_at(sample.x)):
        upper = np.where(tied, np.log1p(rng.random(count) * np.expm1(upper)), upper)
    upper = np.sort(upper)[::-1]
    shares, middles = -np.expm1(upper), (np.arange(count) + 0.5) / count
    if method == "ks":
        return float(np.abs(shares - middles).max() + 0.5 / count)
    # A value at an end of the support, or at its truncation point, counts as half a row inside.
    logs = np.nan_to_num([np.log(shares), upper[::-1]], neginf=-math.log(2 * count))
    return float(-count - 2 * middles @ logs.sum(axis=0))


def chi_squared(
    dist: Member, rows: Rows, weight: float, parameters: int, rounded: bool
) -> GoodnessOfFit:
    """Pearson's test, in one pass. A censored row is shared among the bins that it may lie in."""
    from scipy.special import chdtrc, ndtr, ndtri

    whole = rounded or dist.discrete
    count = 200 if whole else int(min(2 * weight**0.4, 60))
    reach = -ndtri(min(1.001 * _LEAST_EXPECTED / weight, 0.5))
    lowest = rows.total(_lowest_truncation) if rows.pilot().truncated is not None else [-math.inf]
    cuts = dist.isf(dist.sf(min(lowest)) * ndtr(np.linspace(-reach, reach, count)))
    cuts = np.unique(np.floor(cuts) + 0.5 if whole else cuts)
    observed, expected = _pooled(rows.total(partial(_binned, dist, cuts)))
    statistic, df = (
        float(((observed - expected) ** 2 / expected).sum()),
        len(observed) - 1 - parameters,
    )
    p_value = float(chdtrc(df, statistic)) if df > 0 else math.nan
    return GoodnessOfFit("chi2", statistic, p_value, max(df, 0))


def _lowest_truncation(batch: Batch) -> list[float]:
    limits = batch.weighted().truncated
    return [math.inf if limits is None else float(limits.min(initial=math.inf))]


def _binned(dist: Member, cuts: Floats, batch: Batch) -> Floats:
    """The observed and the expected weight in each bin, which is closed on the right."""
    batch = batch.weighted()
    weights = np.ones(len(batch.x)) if batch.weights is None else batch.weights.astype(float)
    lower, upper = batch.limits()
    wide = lower < upper
    exact = np.bincount(cuts.searchsorted(lower[~wide]), weights[~wide], len(cuts) + 1)
    observed = exact + _shared(dist, cuts, lower[wide], upper[wide], weights[wide])
    if batch.truncated is None:
        limits, weights = np.array([-math.inf]), weights.sum(keepdims=True)
    else:
        limits, places = np.unique(batch.truncated, return_inverse=True)
        weights = np.bincount(places, weights).astype(float)
    return np.array(
        [observed, _shared(dist, cuts, limits, np.full(len(limits), math.inf), weights)]
    )


def _shared(dist: Member, cuts: Floats, lower: Array, upper: Array, weights: Floats) -> Floats:
    """The weights spread over the bins, as the distribution is within each row's limits."""
    start, end = dist.logsf(lower), dist.logsf(upper)
    with np.errstate(all="ignore"):
        mass = np.expm1(end - start)
        below = [
            weights
            @ np.where(cut >= upper, 1, np.fmin(np.fmax(np.expm1(level - start) / mass, 0), 1))
            for cut, level in zip(cuts, dist.logsf(cuts), strict=True)
        ]
    return np.diff([0.0, *below, weights.sum()])


def _pooled(table: Floats) -> Floats:
    """Neighbouring bins, joined until each expects enough."""
    starts, expected = [0], 0.0
    for place, own in enumerate(table[1].tolist()):
        expected += own
        if expected >= _LEAST_EXPECTED:
            starts, expected = [*starts, place + 1], 0.0
    return np.add.reduceat(table, starts[:-1] or [0], axis=1)
