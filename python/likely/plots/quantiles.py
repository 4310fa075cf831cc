"""Observed quantiles against those that a model expects."""

from typing import Any

import numpy as np

from likely._types import Array, Floats, Indices
from likely.distributions.families.location import Normal
from likely.distributions.fitting.passes import Batch
from likely.distributions.fitting.result import DistributionFit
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
    x, weights, censored = sample_of(fit)[:3]
    ax = _draw(axes(ax), fit.dist, *ranked(x, weights, censored))
    return label(ax, "Fitted quantile", f"Observed {fit._column or 'quantile'}", "QQ plot")


def sample_of(fit: DistributionFit[Any]) -> Batch:
    """The rows of the fit that have weight."""
    if not isinstance(fit.dist, Univariate):
        raise InputError(
            f"This figure needs a distribution of one number, but {type(fit.dist).__name__} is of "
            "several. Draw fit.dist.marginal(j).plot(), or fit.plot('coefficients')."
        )
    rows = vars(fit).get("_rows")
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
