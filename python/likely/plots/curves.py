"""Curves along one number, over the means of the observations."""

import numpy as np

from likely._types import Array, Floats
from likely.distributions.monotone import MonotoneBinomial
from likely.distributions.smoothing import SmoothCounts
from likely.plots import canvas
from likely.plots.canvas import GUIDE, Axes, axes, label, require
from likely.plots.styling import styled
from likely.plots.thinning import FEW, binned_means
from likely.results.wald import Estimate


@styled
def monotone_curve(
    fit: MonotoneBinomial, p: float | None = None, *, ax: Axes | None = None
) -> Axes:
    """The monotone curve over the observed proportions, and where it crosses `p`, if given.

    Args:
        fit: From `monotone_binomial`.
        p: A probability whose crossing is marked.
        ax: The axes to draw on. By default, those of a new figure.

    Returns:
        The axes.

    Examples:
        >>> lk.monotone_binomial([1, 2, 3], [1, 4, 9], 10).plot().get_title()
        'Rising curve'
    """
    require(fit, MonotoneBinomial, "a fit from monotone_binomial")
    crossing, ax = None if p is None else fit.crossing(p), axes(ax)
    turns = np.flatnonzero(fit.prob[1:] != fit.prob[:-1])
    corners = np.unique(np.concatenate([[0, len(fit.x) - 1], turns, turns + 1]))
    if len(corners) > FEW:
        # The curve is monotone, so even steps along both axes bound what is lost.
        x, height = fit.x[corners], fit.prob[corners] * (1 if fit.increasing else -1)
        steps = [np.searchsorted(v, np.linspace(v[0], v[-1], FEW // 4)) for v in (x, height)]
        corners = corners[np.unique(np.clip([*steps, *(s - 1 for s in steps)], 0, len(x) - 1))]
    ax.plot(fit.x[corners], fit.prob[corners])
    observed(ax, fit.x, fit.successes / fit.trials, fit.trials)
    ax.set_ylim(-0.04, 1.04)
    label(ax, fit._name or "x", "Probability", f"{'Rising' if fit.increasing else 'Falling'} curve")
    return ax if crossing is None or p is None else mark_crossing(ax, crossing, p)


@styled
def smooth_curve(fit: SmoothCounts, *, level: float = 0.95, ax: Axes | None = None) -> Axes:
    """The curve of `smooth_counts` in its band, over the observed counts or rates.

    Args:
        fit: From `smooth_counts`.
        level: The confidence level.
        ax: The axes to draw on. By default, those of a new figure.

    Returns:
        The axes.

    Examples:
        >>> lk.smooth_counts(np.arange(8), [3, 4, 6, 9, 8, 7, 4, 3], df=2).plot().get_ylabel()
        'Count'
    """
    require(fit, SmoothCounts, "a fit from smooth_counts")
    grid, exposure = np.linspace(fit.x.min(), fit.x.max(), 300), fit._exposure
    band, ax = fit.predict_interval(grid, level), axes(ax)
    canvas.curve(ax, grid, band["fit"], band["lower"], band["upper"])
    weights = np.ones(len(fit.x)) if exposure is None else exposure
    means(ax, *binned_means(fit.x, fit.counts / weights, weights, 200 if len(fit.x) <= 200 else 60))
    x, counts = fit._names
    y = counts or "Count" if exposure is None else f"Rate of {counts}" if counts else "Rate"
    return label(ax, x or "x", y, f"Smoothed counts, df = {fit.df}")


def mark_crossing(ax: Axes, dose: Estimate, p: float) -> Axes:
    left, right = ax.get_xlim()
    ax.hlines(p, max(dose.lower, left), min(dose.upper, right), color="C3")
    ax.axhline(p, **GUIDE)
    [dot] = ax.plot(dose.value, p, "D", color="C3")
    words = f"{100 * p:g}% at {dose.value:.3g} ({dose.lower:.3g} to {dose.upper:.3g})"
    words = f"{100 * p:g}% is not crossed" if np.isnan(dose.value) else words
    return label(ax, ax.get_xlabel(), ax.get_ylabel(), ax.get_title(), [(dot, words)])


def observed(ax: Axes, x: Array, y: Array, weights: Array) -> None:
    fractions = y.min() >= 0 and y.max() <= 1 and weights.max() <= 1
    bins = int(np.clip(len(x) // 15, 5, 40)) if fractions or len(x) > 200 else len(x)
    means(ax, *binned_means(x, y, weights, bins))


def means(ax: Axes, x: Floats, y: Floats, weights: Floats) -> None:
    """Each has an area that follows its weight."""
    ax.scatter(x, y, s=6 + 22 * weights / weights.max(), color="0.25", linewidths=0, zorder=3)
