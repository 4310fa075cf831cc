"""Coefficients and losses along a path of penalties."""

import numpy as np

from likely.errors import InputError
from likely.learning.path import PenaltyPath
from likely.plots.canvas import GUIDE, Axes, axes, curve, label, log_ticks, require
from likely.plots.styling import styled

_NAMED, _DRAWN = 8, 300


@styled
def penalty_path(path: PenaltyPath, *, ax: Axes | None = None) -> Axes:
    """Each coefficient against the penalty. The eight that grow largest are named.

    Args:
        path: From `glm_path`.
        ax: The axes to draw on. By default, those of a new figure.

    Returns:
        The axes.

    Examples:
        >>> x = np.arange(30.0)
        >>> data = {"x": x, "y": np.sqrt(x) + np.cos(7 * x)}
        >>> lk.glm_path("y ~ x", data).plot().get_xlabel()
        'Penalty'
    """
    require(path, PenaltyPath, "the result of glm_path")
    names, ax = path.names, axes(ax)
    sizes = np.abs(path.coefs).max(axis=0)
    order = [j for j in np.argsort(-sizes, kind="stable") if names[j].split(":")[-1] != "Intercept"]
    marker = "o" if len(path) < 3 else ""
    # Of thousands, the smaller ones would only darken the middle.
    rest = order[_NAMED:_DRAWN]
    ax.plot(path.penalties, path.coefs[:, rest], marker=marker, color="0.75", linewidth=0.7)
    legend = [
        (ax.plot(path.penalties, path.coefs[:, j], marker=marker)[0], names[j])
        for j in order[:_NAMED]
    ]
    title = "Penalty path" + f": the largest {_DRAWN} of {len(order):,}" * (len(order) > _DRAWN)
    return label(ax, "Penalty", "Coefficient", title, [*legend, *_chosen(ax, path)])


@styled
def penalty_loss(path: PenaltyPath, *, ax: Axes | None = None) -> Axes:
    """The cross-validated deviance against the penalty, within a standard error.

    Args:
        path: From `glm_path` with `folds`.
        ax: The axes to draw on. By default, those of a new figure.

    Returns:
        The axes.

    Examples:
        >>> x = np.arange(30.0)
        >>> data = {"x": x, "y": np.sqrt(x) + np.cos(7 * x)}
        >>> lk.glm_path("y ~ x", data, folds=3, rng=0).plot("penalty_loss").get_title()
        'Choice of penalty'
    """
    require(path, PenaltyPath, "the result of glm_path")
    loss, se = path.test_loss, path.test_se
    if loss is None or se is None:
        raise InputError("The path was not cross-validated. Pass folds=10 to glm_path.")
    ax = axes(ax)
    with np.errstate(invalid="ignore"):
        curve(ax, path.penalties, loss, loss - se, loss + se, marker=".", markersize=3)
    return label(ax, "Penalty", "Mean test deviance", "Choice of penalty", _chosen(ax, path))


def _chosen(ax: Axes, path: PenaltyPath) -> list[tuple[object, str]]:
    log_ticks(ax.xaxis)
    if path.test_loss is None:
        return []
    return [(ax.axvline(path.best.penalty, **GUIDE), f"chosen: {path.best.penalty:.3g}")]
