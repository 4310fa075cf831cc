"""The upper tail of a sample of large values, and how a fitted distribution follows it."""

from typing import Any

import numpy as np

from likely._types import Floats
from likely.distributions.families.empirical import Empirical
from likely.distributions.fitting.passes import Batch
from likely.distributions.fitting.result import DistributionFit
from likely.errors import InputError
from likely.plots.canvas import Axes, axes, label, require
from likely.plots.quantiles import Survival, estimated_survival, sample_of
from likely.plots.styling import styled

_POINTS = 300
_DOTS: dict[str, Any] = {"markersize": 3.5, "markeredgewidth": 0, "color": "C0", "alpha": 0.8}


@styled
def tail(sample: DistributionFit[Any] | Empirical, *, ax: Axes | None = None) -> Axes:
    """The probability of exceeding each value, on log scales. A Pareto tail is a straight line.

    Args:
        sample: A fitted distribution, which is drawn over its data, or an `Empirical` sample.
        ax: The axes to draw on.

    Returns:
        The axes.

    Examples:
        >>> fit = lk.Lomax.fit(lk.Lomax(2, 100).sample(500, rng=0))
        >>> fit.plot("tail").get_yscale()
        'log'
    """
    curve, dist = _survival_of(sample)
    middle = (curve.after + np.hstack([1, curve.after[:-1]])) / 2
    kept = _upper_ranks(len(middle))
    if logged := curve.values[0] >= 0 < curve.values[-1]:
        kept = kept[curve.values[kept] > 0]
    ax, x = axes(ax), curve.values[kept]
    legend = [(ax.plot(x, middle[kept], "o", **_DOTS)[0], "observed")]
    if dist is not None:
        grid = (np.geomspace if logged else np.linspace)(x[0], x[-1], _POINTS)
        fitted = np.exp(dist.logsf(grid) - dist.logsf(curve.start))
        legend.append((ax.plot(grid, fitted, color="C1")[0], "fitted"))
    ax.set_xscale("log" if logged else "linear")
    ax.set_yscale("log")
    ax.set_ylim(middle[kept].min() / 5, 1.3)
    return label(
        ax,
        getattr(sample, "_column", None) or "Value",
        "Probability of exceeding",
        "Tail plot",
        legend,
    )


@styled
def mean_excess(sample: DistributionFit[Any] | Empirical, *, ax: Axes | None = None) -> Axes:
    """The mean amount by which a threshold is exceeded, against the threshold.

    It is a straight line above any threshold at which the generalised Pareto holds, and rises if
    the tail is heavy. If the largest values are censored, both curves count excesses up to there.

    Args:
        sample: A fitted distribution, which is drawn over its data, or an `Empirical` sample.
        ax: The axes to draw on.

    Returns:
        The axes.

    Examples:
        >>> lk.plots.mean_excess(lk.Empirical([1, 2, 4, 9, 25, 70])).get_xlabel()
        'Threshold'
    """
    curve, dist = _survival_of(sample)
    areas = np.diff(curve.values, append=curve.end) * curve.after
    # The last few means are of too few values to say anything.
    kept = _upper_ranks(len(areas))
    kept = kept[(kept < max(len(areas) - 4, 1)) & (curve.after[kept] > 0)]
    if not len(kept):
        raise InputError("A mean-excess plot needs two or more different values.")
    ax, x = axes(ax), curve.values[kept]
    observed = areas[::-1].cumsum()[::-1][kept] / curve.after[kept]
    legend = [(ax.plot(x, observed, "o", **_DOTS)[0], "observed")]
    if dist is not None:
        grid: Floats = np.linspace(x[0], x[-1], 40)
        whole = dist.limited_mean(curve.end) if curve.after[-1] > 0 else dist.mean()
        with np.errstate(all="ignore"):
            # Below this the difference of two means is rounding error.
            beyond = np.where(dist.sf(grid) > 1e-9, dist.sf(grid), np.nan)
            fitted = (whole - dist.limited_mean(grid)) / beyond
        name = "fitted" if np.isfinite(whole) else "fitted: infinite"
        legend.append((ax.plot(grid, fitted, color="C1")[0], name))
    ax.set_ylim(bottom=0)
    return label(ax, "Threshold", "Mean excess", "Mean-excess plot", legend)


def _survival_of(sample: DistributionFit[Any] | Empirical) -> tuple[Survival, Any]:
    require(sample, DistributionFit | Empirical, "a fitted distribution or lk.Empirical(x)")
    if isinstance(sample, Empirical):
        return estimated_survival(Batch(sample.x)), None
    return estimated_survival(sample_of(sample)), sample.dist


def _upper_ranks(count: int) -> Any:
    """Every one of the highest ranks, and an even sample of the rest."""
    steps = np.hstack([np.geomspace(1, count, 2 * _POINTS), np.linspace(1, count, _POINTS)])
    return np.unique(count - steps.round().astype(np.intp))
