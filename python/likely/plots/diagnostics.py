"""Whether a GLM suits its rows."""

from functools import cached_property
from typing import Any

import numpy as np

from likely._types import Floats
from likely.plots.canvas import GUIDE, Axes, axes, label, panels, require
from likely.plots.crowds import binned_means, blocks, gathered, scatter
from likely.plots.quantiles import residual_qq, roles_of
from likely.regression.fit import GLMFit


class _Rows:
    """What the panels share, each worked out once."""

    def __init__(self, fit: GLMFit) -> None:
        require(fit, GLMFit, "a fit from glm or lm with no penalty")
        self.fit = fit
        self.spread = np.sqrt(fit.dispersion) if fit.dispersion > 0 else 1.0

    @cached_property
    def _likeliest(self) -> tuple[Floats, Floats]:
        """Of a multinomial fit: the chance of each row's likeliest class, and its residual."""
        mean, y = gathered(self.fit.predict()), roles_of(self.fit)["y"]
        top, errors = np.empty(len(y)), np.empty(len(y))
        for part in blocks(len(y)):
            best = mean[part].argmax(axis=1)
            top[part] = p = mean[part][np.arange(len(best)), best]
            errors[part] = ((best == y[part]) - p) / np.sqrt(np.maximum(p * (1 - p), 1e-300))
        return top, errors

    @cached_property
    def fitted(self) -> Floats:
        if self.fit._family.classes:
            return self._likeliest[0]
        return gathered(self.fit.predict(scale="link"))

    @property
    def fitted_name(self) -> str:
        if self.fit._family.classes:
            return "Probability of the likeliest class"
        return "Fitted value" if self.fit.link == "identity" else "Linear predictor"

    @cached_property
    def residuals(self) -> Floats:
        """Pearson's have mean 0 and one variance under the model, even for counts."""
        if self.fit._family.classes:
            return self._likeliest[1]
        return gathered(self.fit.residuals("pearson"))

    @cached_property
    def leverage(self) -> Floats:
        hat, predictors = gathered(self.fit.leverage()), self.fit._family.predictors
        return hat if predictors == 1 else hat / predictors

    @cached_property
    def standardised(self) -> Floats:
        free = np.subtract(1, self.leverage)
        # A row that fits itself has no residual to judge.
        free[free < 1e-10] = np.nan
        np.sqrt(free, out=free)
        free *= self.spread
        return np.asarray(np.divide(self.residuals, free, out=free))


def diagnostics(fit: GLMFit, *, ax: Any = None) -> Any:
    """Four panels: `residuals`, `qq`, `scale_location` and `leverage`.

    `ax` is four axes, or one for the first panel alone.
    """
    rows, grid = _Rows(fit), panels(ax, 2, 2)
    for draw, own in zip((_residuals, _qq, _scale, _leverage), np.ravel(grid), strict=False):
        draw(rows, own)
    return grid


def residuals(fit: GLMFit, *, ax: Axes | None = None) -> Axes:
    """Residuals against the linear predictor, with their local mean, which should stay at 0."""
    return _residuals(_Rows(fit), axes(ax))


def scale_location(fit: GLMFit, *, ax: Axes | None = None) -> Axes:
    """The size of the residuals against the linear predictor, with their local root mean square."""
    return _scale(_Rows(fit), axes(ax))


def leverage(fit: GLMFit, *, ax: Axes | None = None) -> Axes:
    """Residuals against leverage. The three rows of greatest Cook's distance are numbered."""
    return _leverage(_Rows(fit), axes(ax))


def _local_mean(x: Floats, y: Floats) -> Floats:
    return binned_means(x, y, bins=int(np.clip(np.sqrt(len(x)) / 2, 3, 30)))[:2]


def _residuals(rows: _Rows, ax: Axes) -> Axes:
    scatter(ax, rows.fitted, rows.residuals)
    ax.axhline(0, **GUIDE)
    ax.plot(*_local_mean(rows.fitted, rows.residuals), color="C1")
    lost = np.count_nonzero(~np.isfinite(rows.fitted)) if rows.fit.status == "separated" else 0
    title = f"Residuals, without {lost:,} separated rows" if lost else "Residuals"
    return label(ax, rows.fitted_name, "Pearson residual", title)


def _qq(rows: _Rows, ax: Axes) -> Axes:
    return residual_qq(rows.fit, ax)


def _scale(rows: _Rows, ax: Axes) -> Axes:
    sizes = np.abs(rows.standardised)
    scatter(ax, rows.fitted, sizes)
    x, variance = _local_mean(rows.fitted, np.square(sizes))
    ax.axhline(1, **GUIDE)
    ax.plot(x, np.sqrt(variance), color="C1")
    return label(ax, rows.fitted_name, "Size of standardised residual", "Spread")


def _leverage(rows: _Rows, ax: Axes) -> Axes:
    hat, standardised = rows.leverage, rows.standardised
    scatter(ax, hat, standardised)
    ax.axhline(0, **GUIDE)
    distances = np.nan_to_num(gathered(rows.fit.cooks_distance()), copy=False)
    places = rows.fit.rows
    for _ in range(3):
        row = int(distances.argmax())
        if distances[row] > 0 and np.isfinite(standardised[row]):
            right = hat[row] > np.mean(ax.get_xlim())
            ax.annotate(
                str(places[row]),
                (hat[row], standardised[row]),
                (-4 if right else 4, 0),
                textcoords="offset points",
                ha="right" if right else "left",
                va="center",
                fontsize="small",
                color="C3",
            )
        distances[row] = 0
    return label(ax, "Leverage", "Standardised residual", "Influence")
