"""Whether a GLM suits its rows."""

from collections.abc import Callable
from typing import Any

import numpy as np

from likely._types import Floats, Indices
from likely.plots.canvas import GUIDE, Axes, axes, label, panels
from likely.plots.fitted import FittedRows
from likely.plots.quantiles import residual_qq
from likely.plots.thinning import binned_means, blocks, pilot, scatter
from likely.regression.fit import GLMFit


def diagnostics(fit: GLMFit, *, ax: Any = None) -> Any:
    """Four panels: `residuals`, `qq`, `scale_location` and `leverage`.

    `ax` is four axes, or one for the first panel alone.
    """
    rows, grid = FittedRows(fit), panels(ax, 2, 2)
    if np.size(grid) > 1:
        # Its temporaries are the largest, so it goes before anything else is held.
        _ = rows.leverage
    for draw, own in zip(
        (_residuals, residual_qq, _scale, _leverage), np.ravel(grid), strict=False
    ):
        draw(rows, own)
    return grid


def residuals(fit: GLMFit, *, ax: Axes | None = None) -> Axes:
    """Residuals against the linear predictor, with their local mean, which should stay at 0."""
    return _residuals(FittedRows(fit), axes(ax))


def scale_location(fit: GLMFit, *, ax: Axes | None = None) -> Axes:
    """The size of the residuals against the linear predictor, with their local root mean square."""
    return _scale(FittedRows(fit), axes(ax))


def leverage(fit: GLMFit, *, ax: Axes | None = None) -> Axes:
    """Residuals against leverage. The three rows of greatest Cook's distance are numbered."""
    return _leverage(FittedRows(fit), axes(ax))


def _local_mean(x: Floats, y_of: Callable[[Any], Floats]) -> Floats:
    rows, bins = pilot(len(x), 200_000), int(np.clip(np.sqrt(len(x)) / 2, 3, 30))
    return binned_means(x[rows], y_of(rows), bins=bins)[:2]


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
