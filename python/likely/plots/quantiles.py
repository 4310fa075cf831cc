"""Observed quantiles against those that a model expects."""

from typing import Any, NamedTuple

import numpy as np

from likely._types import Array, Floats, Indices
from likely.distributions.families.location import Normal
from likely.distributions.fitting.passes import Batch
from likely.distributions.fitting.result import DistributionFit
from likely.distributions.fitting.scalar import ScalarFit
from likely.distributions.univariate import Univariate
from likely.errors import InputError
from likely.plots.canvas import GUIDE, Axes, axes, label, require
from likely.plots.fitted import FittedRows
from likely.plots.styling import styled
from likely.plots.thinning import FEW, gathered, joined, pilot
from likely.regression.fit import GLMFit

#: The most extreme rows at each end, all of which are drawn.
_TAIL = 200


@styled
def qq(fit: GLMFit | DistributionFit[Any], *, ax: Axes | None = None) -> Axes:
    """A QQ plot: of a distribution's sample, or of a GLM's quantile residuals.

    Censored values give Kaplan-Meier positions. A GLM with no distribution to take quantiles of
    shows its deviance residuals.

    Args:
        fit: A fitted distribution, or a fit from `glm` or `lm`.
        ax: The axes to draw on. By default, those of a new figure.

    Returns:
        The axes.

    Examples:
        >>> fit = lk.Gamma.fit([1.2, 0.7, 3.1, 2.2, 1.9])
        >>> fit.plot("qq").get_xlabel()
        'Fitted quantile'
    """
    require(fit, GLMFit | DistributionFit, "a fitted distribution or a GLM with no penalty")
    if isinstance(fit, GLMFit):
        return residual_qq(FittedRows(fit), axes(ax))
    batch, dist = sample_of(fit), fit.dist
    if batch.upper is None and batch.truncated is None:
        values, shares = ranked(*batch[:3])
    else:
        curve = estimated_survival(batch)
        # An interval's probability is known at its end, and a value's at the middle of its step.
        before = np.hstack([1, curve.after[:-1]]) if batch.upper is None else curve.after
        kept = _spread(len(before))
        values = curve.values[kept]
        shares = 1 - dist.sf(curve.start) * (curve.after + before)[kept] / 2
    ax = _draw(axes(ax), dist, values, shares)
    return label(ax, "Fitted quantile", f"Observed {fit._column or 'quantile'}", "QQ plot")


def sample_of(fit: DistributionFit[Any]) -> Batch:
    """The rows of the fit that have weight."""
    if not isinstance(fit.dist, Univariate):
        raise InputError(
            f"This figure needs a distribution of one number, but {type(fit.dist).__name__} is of "
            "several. Draw fit.dist.marginal(j).plot(), or fit.plot('coefficients')."
        )
    rows = vars(fit).get("_rows") if isinstance(fit, ScalarFit) else None
    if rows is None:
        raise InputError(
            "This figure needs the rows of the fit, which this one does not keep. Draw "
            "fit.dist.plot(), or fit.plot('coefficients')."
        )
    x, *others = map(joined, zip(*rows.total(_listed), strict=True))
    return Batch(x.astype(float, copy=False), *others)


def _listed(batch: Batch) -> list[Batch]:
    return [batch.weighted()]


def ranked(x: Array, weights: Any = None, censored: Any = None) -> tuple[Array, Floats]:
    """Some of the uncensored values in order, with the probability below each."""
    if weights is None and censored is None:
        ordered = np.sort(x)
        kept = _spread(len(x))
        return ordered[kept], (kept + 0.5) / len(x)
    values, seen, lost = tallied(x, weights, censored)
    after = survival(seen, lost)
    middle = 1 - (after + np.hstack([1, after[:-1]])) / 2
    kept = np.flatnonzero(seen)
    # Rows differ in weight, so even steps in the odds fill what even ranks leave out.
    steps = np.searchsorted(middle[kept], 1 / (1 + np.exp(np.linspace(-15, 15, 600))))
    kept = kept[np.union1d(_spread(len(kept)), np.minimum(steps, len(kept) - 1))]
    return values[kept], middle[kept]


def tallied(x: Array, weights: Any, censored: Any) -> tuple[Array, Array, Array]:
    """Values in order, with the weight that was observed at each and the weight censored there."""
    rows, shares = _with_ends(x, 500_000)
    shares = np.ones(len(rows)) if shares is None else shares
    shares = shares if weights is None else shares * weights[rows]
    values, place = np.unique(x[rows], return_inverse=True)
    lost = np.zeros(len(rows)) if censored is None else shares * censored[rows]
    return values, np.bincount(place, shares - lost), np.bincount(place, lost)


def survival(seen: Floats, lost: Floats) -> Floats:
    """Kaplan and Meier's share beyond each value."""
    return np.cumprod(1 - seen / (seen + lost)[::-1].cumsum()[::-1])


class Survival(NamedTuple):
    """The estimated probability beyond each value, given that of being beyond `start`."""

    values: Floats
    after: Floats
    start: float
    #: The last point at which any row is known to be at risk.
    end: float


def estimated_survival(batch: Batch) -> Survival:
    """Kaplan and Meier's estimate with late entry, or for intervals Turnbull's."""
    rows, shares = _with_ends(batch.x, 500_000)
    lower, upper = (limit[rows].astype(float) for limit in batch.limits())
    weights = np.ones(len(rows)) if shares is None else shares
    weights = weights if batch.weights is None else weights * batch.weights[rows]
    entry = np.full(len(rows), -np.inf) if batch.truncated is None else batch.truncated[rows]
    values, exact = np.unique(upper[upper < np.inf]), lower == upper
    size = len(values) + 1
    # Each row lies in the cells from `first` up to `last`, and was seen because it is in those
    # from `entered`. The last cell is beyond every value.
    first = np.where(exact, values.searchsorted(lower), values.searchsorted(lower, "right"))
    last = values.searchsorted(upper) + 1
    entered = np.minimum(values.searchsorted(entry, "right"), first)

    def spread(starts: Array, ends: Array, amounts: Floats) -> Floats:
        changes = np.bincount(starts, amounts, size + 1) - np.bincount(ends, amounts, size + 1)
        return changes.cumsum()[:size].astype(float)

    if (exact | (upper == np.inf)).all():
        events = np.bincount(first[exact], weights[exact], size)
        at_risk = spread(entered, first + exact, weights)
        after = np.cumprod(1 - events / np.maximum(at_risk, np.maximum(events, 1e-300)))[:-1]
    else:
        masses, top = np.full(size, 1 / size), np.full(len(first), size)
        for _ in range(int(np.clip(3e7 / len(first), 20, 500))):
            beyond = np.append(masses[::-1].cumsum()[::-1], 0)
            seen = spread(first, last, weights / np.maximum(beyond[first] - beyond[last], 1e-12))
            masses *= np.maximum(seen, 0) / spread(entered, top, weights / beyond[entered])
            masses /= masses.sum()
        after = masses[::-1].cumsum()[::-1][1:]
    beyond = np.where(after < 1e-12, 0.0, after)
    return Survival(
        values, beyond.astype(float), float(entry.min()), max(float(lower.max()), values[-1])
    )


def _spread(count: int) -> Array:
    """Ranks that are dense in the tails, where the points stand apart."""
    if count <= FEW:
        return np.arange(count)
    lower = np.hstack([np.arange(_TAIL), np.geomspace(_TAIL, count / 2, 400)]).astype(np.intp)
    return np.union1d(lower, count - 1 - lower)


def _draw(ax: Axes, dist: Any, values: Array, shares: Floats) -> Axes:
    expected = dist.ppf(shares)
    ax.plot(expected, values, "o", markersize=3.5, markeredgewidth=0, color="C0", alpha=0.8)
    ends = expected[np.isfinite(expected)]
    ax.plot(*[[ends.min(), ends.max()] if len(ends) else []] * 2, **GUIDE)
    return ax


def residual_qq(rows: FittedRows, ax: Axes) -> Axes:
    # Quantile residuals are too dear to work out for millions of rows.
    some, weights = _with_ends(rows.residuals, 100_000)
    values, kind = rows.quantile_residuals(some) if rows.fit.dispersion > 0 else None, "Quantile"
    if values is None:
        values, kind = gathered(rows.fit.residuals("deviance"))[some] / rows.spread, "Deviance"
    # A tail below the least float still belongs in the picture.
    values = np.nan_to_num(values, posinf=40, neginf=-40)
    _draw(ax, Normal(0, 1), *ranked(values, weights))
    return label(ax, "Normal quantile", f"{kind} residual", "QQ plot")


def _with_ends(x: Array, size: int) -> tuple[Indices, Floats | None]:
    """Some of many rows, and how many each stands for: the ends whole, and a sample of the rest."""
    rows = pilot(len(x), size)
    if len(rows) == len(x):
        return rows, None
    tail = max(size / 10 / len(x), 10 / size)
    low, high = np.quantile(x[rows], [tail, 1 - tail], method="nearest")
    ends, rest = np.flatnonzero((x < low) | (x > high)), rows[(x[rows] >= low) & (x[rows] <= high)]
    shares = np.repeat([(len(x) - len(ends)) / len(rest), 1], [len(rest), len(ends)])
    return np.hstack([rest, ends]), shares
