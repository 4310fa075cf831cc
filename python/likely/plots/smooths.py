"""The curves and surfaces of a fit's smooths."""

import math
from typing import Any

import numpy as np

from likely._types import Floats
from likely.data.blocks import Banded
from likely.data.design.model import Batch
from likely.data.smooths import Smooth
from likely.errors import InputError
from likely.plots import canvas
from likely.plots.canvas import GUIDE, Axes, label, require
from likely.plots.styling import styled
from likely.plots.thinning import pilot
from likely.regression.smooths import SmoothsFit

_MOST_PANELS, _MOST_LEVELS, _MARKS, _SIDE = 12, 10, 1000, 60


@styled
def smooths(
    fit: SmoothsFit, smooth: str | None = None, *, level: float = 0.95, ax: Axes | None = None
) -> Axes:
    """Each smooth on the scale of the link: a curve in its band, or the contours of a surface.

    The curves of a `by` factor share a panel. Marks show where the rows lie, if they are in memory.
    A third argument is held at its middle knot.

    Args:
        fit: From `glm` or `lm`, with smooths in its formula.
        smooth: A row label of `fit.smooths()`, or a term as written. By default, all.
        level: The confidence level.
        ax: One axes for each panel, or a single one for the first. By default, a new figure.

    Returns:
        The axes, as an array if there are several panels.

    Examples:
        >>> x = np.linspace(0, 1, 60)
        >>> data = {"x": x, "y": np.sin(6 * x) + np.cos(999 * x**2) / 2}
        >>> lk.lm("y ~ s(x)", data).plot("smooths").get_xlabel()
        'x'
    """
    require(fit, SmoothsFit, "a fit with smooths")
    groups: dict[str, list[Smooth]] = {}
    for each in fit._smooths_named(smooth):
        groups.setdefault(each.term if each.penalties.shape[1] == 1 else each.label, []).append(
            each
        )
    panels = list(groups.values())[: 1 if ax is not None and np.ndim(ax) == 0 else None]
    if len(panels) > _MOST_PANELS or max(map(len, panels)) > _MOST_LEVELS:
        raise InputError(
            f"The fit has {len(fit._smooths)} smooths, too many to read. Name one, such as "
            f"{fit._smooths[0].label!r}."
        )
    if len(panels) == 1:
        places = np.array(
            [canvas.axes(np.ravel(ax)[0] if ax is not None and np.size(ax) == 1 else ax)]
        )
    elif ax is not None:
        places = np.ravel(canvas.panels(ax, 1, len(panels)))
    else:
        columns = 2 if len(panels) in (2, 4) else 3
        places = np.ravel(canvas.panels(None, math.ceil(len(panels) / columns), columns))
        for spare in places[len(panels) :]:
            spare.remove()
    for place, own in zip(places, panels, strict=False):
        (_curves if own[0].penalties.shape[1] == 1 else _surface)(place, fit, own, level)
    return places[0] if len(panels) == 1 else places[: len(panels)]


def _name(fit: SmoothsFit, smooth: Smooth) -> str:
    return f"{smooth.label}, edf {fit._column_edf[smooth.columns].sum():.1f}"


def _interval(fit: SmoothsFit, smooth: Smooth, at: Any, level: float) -> Any:
    return fit._smooth_interval(smooth, at, level).to_numpy().T


def _curves(ax: Axes, fit: SmoothsFit, own: list[Smooth], level: float) -> None:
    legend = []
    for each in own:
        x, y, _, lower, upper = _interval(fit, each, None, level)
        legend.append((line := canvas.curve(ax, x, y, lower, upper), _name(fit, each)))
        for rows in _marks(fit, each):
            style = {"color": line.get_color(), "alpha": 0.3, "transform": ax.get_xaxis_transform()}
            ax.plot(rows, np.full(len(rows), 0.015), "|", markersize=6, **style)
    ax.axhline(0, **GUIDE)
    name = legend[0][1] if len(own) == 1 else own[0].term
    label(ax, fit._curve(own[0]).names[0], name, legend=legend if len(own) > 1 else None)


def _surface(ax: Axes, fit: SmoothsFit, own: list[Smooth], level: float) -> None:
    curve, title = fit._curve(own[0]), _name(fit, own[0])
    x, y = np.meshgrid(*(np.linspace(knots[0], knots[-1], _SIDE) for knots in curve.knots[:2]))
    held = [float(np.median(knots)) for knots in curve.knots[2:]]
    at = dict(zip(curve.names, [x.ravel(), y.ravel(), *held], strict=True))
    heights = _interval(fit, own[0], at, level)[-4].reshape(x.shape)
    if np.isfinite(heights).all() and (most := np.abs(heights).max()) > 0:
        filled = ax.contourf(x, y, heights, 12, cmap="RdBu_r", vmin=-most, vmax=most)
        ax.figure.colorbar(filled, ax=ax)
    if rows := _marks(fit, own[0]):
        ax.plot(*rows[:2], ".", color="0.2", alpha=0.4, markersize=2, scalex=False, scaley=False)
    title += "".join(f", at {curve.names[2]} = {value:.4g}" for value in held)
    label(ax, curve.names[0], curve.names[1], title)


def _marks(fit: SmoothsFit, smooth: Smooth) -> list[Floats]:
    """Each argument in some of the rows."""

    def work(batch: Batch) -> list[Floats]:
        [block] = batch.model.encoder.blocks(
            batch.frame, batch.model.roles.used(batch.frame), [smooth.term]
        )
        assert isinstance(block, Banded)
        rows = batch.only_used(np.arange(batch.count))
        if block.by is not None:
            rows = rows[block.by.shifts[block.by.codes[rows]] == smooth.level]
        return [margin.x[rows[pilot(len(rows), _MARKS)]] for margin in block.margins]

    return fit._rows.reduce(work) if fit._rows is not None and fit._model.in_memory else []
