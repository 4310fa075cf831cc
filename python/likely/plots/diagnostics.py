"""Whether a GLM suits its rows."""

from collections.abc import Callable
from numbers import Integral
from typing import Any

import numpy as np

from likely._types import Floats, Indices
from likely.errors import InputError
from likely.plots.canvas import GUIDE, Axes, axes, label, panels
from likely.plots.fitted import FittedRows
from likely.plots.quantiles import residual_qq
from likely.plots.styling import styled
from likely.plots.thinning import binned_means, blocks, pilot, scatter
from likely.regression.fit import GLMFit


@styled
def diagnostics(fit: GLMFit, *, ax: Any = None) -> Any:
    """Four panels: `residuals`, `qq`, `scale_location` and `leverage`.

    Where 500 or more responses are binary or mostly 0, the first is `binned_residuals`.

    Args:
        fit: From `glm` or `lm`, with no penalty.
        ax: Four axes, or one for the first panel alone.

    Returns:
        The axes.

    Examples:
        >>> lk.lm([1, 2, 3, 4, 5], [2, 1, 4, 3, 6]).plot().shape
        (2, 2)
    """
    rows, grid = FittedRows(fit), panels(ax, 2, 2)
    if np.size(grid) > 1:
        # Its temporaries are the largest, so it goes before anything else is held.
        _ = rows.leverage
    for draw, own in zip(
        (_first_panel, residual_qq, _scale, _leverage), np.ravel(grid), strict=False
    ):
        draw(rows, own)
    return grid


@styled
def residuals(fit: GLMFit, *, ax: Axes | None = None) -> Axes:
    """Residuals against the linear predictor, with their local mean, which should stay at 0.

    Args:
        fit: From `glm` or `lm`, with no penalty.
        ax: The axes to draw on. By default, those of a new figure.

    Returns:
        The axes.

    Examples:
        >>> fit = lk.lm([1, 2, 3, 4, 5], [2, 1, 4, 3, 6])
        >>> fit.plot("residuals").get_ylabel()
        'Pearson residual'
    """
    return _residuals(FittedRows(fit), axes(ax))


@styled
def binned_residuals(
    fit: GLMFit, column: str | None = None, *, bins: int | None = None, ax: Axes | None = None
) -> Axes:
    """The mean of the response less the fitted mean, in bins of equal size.

    Single residuals say little where counts are rare or the response is binary. If the model is
    right, about 95% of these means lie inside the grey band.

    Args:
        fit: From `glm` or `lm`, with no penalty.
        column: A numeric column of the data to bin by. By default, the fitted mean.
        bins: How many. By default about the square root of the rows, and at most 50.
        ax: The axes to draw on.

    Returns:
        The axes.

    Examples:
        >>> rng = np.random.default_rng(0)
        >>> x = rng.normal(size=900)
        >>> fit = lk.glm(x, rng.poisson(np.exp(x - 3)), "poisson")
        >>> len(fit.plot("binned_residuals").lines[0].get_xdata())
        30
    """
    rows = FittedRows(fit)
    if not (bins is None or (isinstance(bins, Integral) and bins > 0)):
        raise InputError(f"bins must be a whole number above 0, but it is {bins!r:.60}.")
    x = None if column is None else rows.column(column)
    return _binned(rows, axes(ax), x, column, bins)


def _binned(
    rows: FittedRows,
    ax: Axes,
    x: Floats | None = None,
    name: str | None = None,
    bins: int | None = None,
) -> Axes:
    mean, errors, variances = rows.raw
    x, counts = mean if x is None else x, rows.counts
    known = np.isfinite(x)
    some = x[known][pilot(int(known.sum()))]
    bins = bins or int(np.clip(np.sqrt(len(x)), 2, 50))
    edges = np.unique(some)
    if len(edges) > bins:
        edges = np.unique(np.quantile(some, np.arange(bins) / bins))
    group, counts = np.searchsorted(edges[1:], x[known], "right"), counts[known]
    sizes, *sums = (
        np.bincount(group, counts * v) for v in (1, x[known], errors[known], variances[known])
    )
    centre, error, variance = (each[sizes > 0] / sizes[sizes > 0] for each in sums)
    margin = 1.96 * rows.spread * np.sqrt(variance / sizes[sizes > 0])
    ax.plot(centre, error, "o", markersize=4)
    ax.fill_between(centre, -margin, margin, color="0.88", linewidth=0, zorder=0)
    ax.axhline(0, **GUIDE)
    return label(ax, name or rows.mean_name, "Mean residual", "Binned residuals")


@styled
def scale_location(fit: GLMFit, *, ax: Axes | None = None) -> Axes:
    """The size of the residuals against the linear predictor, with their local root mean square.

    Args:
        fit: From `glm` or `lm`, with no penalty.
        ax: The axes to draw on. By default, those of a new figure.

    Returns:
        The axes.

    Examples:
        >>> fit = lk.lm([1, 2, 3, 4, 5], [2, 1, 4, 3, 6])
        >>> fit.plot("scale_location").get_title()
        'Spread'
    """
    return _scale(FittedRows(fit), axes(ax))


@styled
def leverage(fit: GLMFit, *, ax: Axes | None = None) -> Axes:
    """Residuals against leverage. The three rows of greatest Cook's distance are numbered.

    Args:
        fit: From `glm` or `lm`, with no penalty.
        ax: The axes to draw on. By default, those of a new figure.

    Returns:
        The axes.

    Examples:
        >>> fit = lk.lm([1, 2, 3, 4, 5], [2, 1, 4, 3, 6])
        >>> fit.plot("leverage").get_xlabel()
        'Leverage'
    """
    return _leverage(FittedRows(fit), axes(ax))


def _local_mean(x: Floats, y_of: Callable[[Any], Floats]) -> Floats:
    rows, bins = pilot(len(x), 200_000), int(np.clip(np.sqrt(len(x)) / 2, 3, 30))
    return binned_means(x[rows], y_of(rows), bins=bins)[:2]


def _first_panel(rows: FittedRows, ax: Axes) -> Axes:
    return (_binned if rows.are_rare else _residuals)(rows, ax)


def _residuals(rows: FittedRows, ax: Axes) -> Axes:
    scatter(ax, rows.fitted, rows.residuals.__getitem__)
    ax.axhline(0, **GUIDE)
    ax.plot(*_local_mean(rows.fitted, rows.residuals.__getitem__), color="C1")
    lost = np.count_nonzero(~np.isfinite(rows.fitted)) if rows.fit.status == "separated" else 0
    title = f"Residuals, without {lost:,} separated rows" if lost else "Residuals"
    return label(ax, rows.fitted_name, "Pearson residual", title)


def _scale(rows: FittedRows, ax: Axes) -> Axes:
    scatter(ax, rows.fitted, lambda some: np.abs(rows.standardised[some]))
    x, variance = _local_mean(rows.fitted, lambda some: np.square(rows.standardised[some]))
    ax.axhline(1, **GUIDE)
    ax.plot(x, np.sqrt(variance), color="C1")
    return label(ax, rows.fitted_name, "Size of standardised residual", "Spread")


def _leverage(rows: FittedRows, ax: Axes) -> Axes:
    hat = rows.leverage
    scatter(ax, hat, rows.standardised.__getitem__)
    ax.axhline(0, **GUIDE)
    top = _most_influential(rows)
    top = top[np.argsort(rows.standardised[top])]
    ax.margins(y=0.1)
    # Among many rows leverages have many zeros, which need room.
    ax.locator_params(axis="x", nbins=4)
    (left, right), (low, high), above = ax.get_xlim(), ax.get_ylim(), -np.inf
    for place, x, y in zip(rows.positions(top), hat[top], rows.standardised[top], strict=True):
        ax.plot(x, y, "o", markersize=4, color="C3")
        # Each number stands clear of the one below it.
        above, side = max(y, above + 0.05 * (high - low)), -1 if 2 * x > left + right else 1
        ax.annotate(
            str(place),
            (x + 0.015 * side * (right - left), above),
            ha="right" if side < 0 else "left",
            va="center",
            fontsize="small",
            color="C3",
            bbox={"facecolor": "white", "alpha": 0.7, "linewidth": 0, "pad": 0},
        )
    return label(ax, "Leverage", "Standardised residual", "Influence")


def _most_influential(rows: FittedRows) -> Indices:
    """The three rows of greatest Cook's distance, from the passes that the panel has made."""
    best, sizes = np.empty(0, np.intp), np.zeros(0)
    for part in blocks(len(rows.leverage)):
        hat = rows.leverage[part]
        with np.errstate(all="ignore"):
            own = np.square(rows.standardised[part]) * hat / (1 - hat)
        rising = np.flatnonzero(own > (sizes.min() if len(sizes) == 3 else 0))
        best, sizes = np.hstack([best, part.start + rising]), np.hstack([sizes, own[rising]])
        kept = np.argsort(sizes)[-3:]
        best, sizes = best[kept], sizes[kept]
    return best
