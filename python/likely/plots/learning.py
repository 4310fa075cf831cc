"""Losses against a learner's flexibility, and against its rows."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np

from likely.errors import InputError
from likely.learning.curves import LearningCurve
from likely.learning.decomposition import BiasVariance
from likely.learning.selection import Selection
from likely.learning.validation import Validation
from likely.neighbors.knn import NeighborClassifier, NeighborRegressor
from likely.plots import canvas
from likely.plots.canvas import GUIDE, Axes, axes, label, require
from likely.plots.styling import styled

_PARTS = {
    "squared_bias": "squared bias",
    "bias_and_noise": "squared bias and noise",
    "variance": "variance",
    "noise": "noise",
    "total": "total",
}


@styled
def validation_curve(selection: Selection, *, ax: Axes | None = None) -> Axes:
    """The training and test loss of each learner, within a standard error.

    Learners named by numbers stand at those, and others in order of falling training loss.

    Args:
        selection: From `select`.
        ax: The axes to draw on. By default, those of a new figure.

    Returns:
        The axes.

    Examples:
        >>> x = np.arange(30.0)
        >>> data = {"x": x, "y": np.sqrt(x) + np.cos(7 * x)}
        >>> lk.select({1: "y ~ x", 2: "y ~ poly(x, 2)"}, data, rng=0).plot().get_title()
        'Model selection'
    """
    require(selection, Selection, "the result of select")
    names = sorted(selection.ranking, key=lambda name: -selection[name].train_loss)
    ax = axes(ax)
    names, x = _along(ax, names)
    members = ("train_loss", "train_se", "test_loss", "test_se")
    columns = np.array([[getattr(selection[name], m) for m in members] for name in names]).T
    legend = _losses(ax, x, *columns)
    legend.append((ax.axvline(x[names.index(selection.best)], **GUIDE), "best"))
    _finish(ax, x, columns[::2])
    return label(ax, "Learner", _loss_name(selection[selection.best]), "Model selection", legend)


@styled
def learning_curve(curve: LearningCurve, *, ax: Axes | None = None) -> Axes:
    """The training and test loss against the training rows, within a standard error.

    Args:
        curve: From `learning_curve`.
        ax: The axes to draw on. By default, those of a new figure.

    Returns:
        The axes.

    Examples:
        >>> x = np.arange(30.0)
        >>> data = {"x": x, "y": np.sqrt(x) + np.cos(7 * x)}
        >>> lk.learning_curve("y ~ x", data, sizes=[10, 20], rng=0).plot().get_xlabel()
        'Training rows'
    """
    require(curve, LearningCurve, "the result of learning_curve")
    ax = axes(ax)
    legend = _losses(ax, curve.sizes, *curve._columns().values())
    _finish(ax, curve.sizes, np.array([curve.train_loss, curve.test_loss]))
    return label(ax, "Training rows", _loss_name(curve), "Learning curve", legend)


@styled
def fold_losses(validation: Validation, *, ax: Axes | None = None) -> Axes:
    """The training and test loss of each fold, about their means.

    Args:
        validation: From `validate`.
        ax: The axes to draw on. By default, those of a new figure.

    Returns:
        The axes.

    Examples:
        >>> x = np.arange(30.0)
        >>> data = {"x": x, "y": np.sqrt(x) + np.cos(7 * x)}
        >>> lk.validate("y ~ x", data, rng=0).plot().get_xlabel()
        'Fold'
    """
    require(validation, Validation, "the result of validate")
    ax, legend = axes(ax), []
    _, _, train, test = np.array(validation._by_fold).T
    for name, color, losses, mean in (
        ("training", "C0", train, validation.train_loss),
        ("test", "C1", test, validation.test_loss),
    ):
        [dots] = ax.plot(losses, "o", color=color, markersize=6 if len(losses) < 100 else 2)
        ax.axhline(mean, **GUIDE | {"color": color})
        legend.append((dots, name))
    canvas.whole_ticks(ax.xaxis)
    title = f"Validation: {validation.verdict}"
    return label(ax, "Fold", _loss_name(validation), title, legend)


@styled
def neighbor_curve(
    model: NeighborRegressor | NeighborClassifier, *, ax: Axes | None = None
) -> Axes:
    """The leave-one-out loss of each number of neighbours.

    Args:
        model: From `knn_regressor` or `knn_classifier`, with k chosen by leave-one-out.
        ax: The axes to draw on. By default, those of a new figure.

    Returns:
        The axes.

    Examples:
        >>> x = np.arange(30.0)
        >>> lk.knn_regressor(x, np.sqrt(x)).plot().get_xlabel()
        'k'
    """
    require(model, NeighborRegressor | NeighborClassifier, "a nearest-neighbour model")
    losses, ax = model.table()["loss"], axes(ax)
    ax.plot(losses.index, losses.to_numpy(), ".-")
    canvas.whole_ticks(ax.xaxis)
    legend = [(ax.axvline(model.k, **GUIDE), f"k = {model.k}")]
    return label(ax, "k", f"Mean loss ({model.loss})", "Leave-one-out", legend)


@styled
def bias_variance(
    parts: BiasVariance | Mapping[Any, BiasVariance], *, ax: Axes | None = None
) -> Axes:
    """The parts of the squared error: bars for one result, or curves for a dict of them by name.

    Args:
        parts: From `bias_variance`, or a dict of such results.
        ax: The axes to draw on. By default, those of a new figure.

    Returns:
        The axes.

    Examples:
        >>> x = np.arange(30.0)
        >>> data = {"x": x, "y": np.sqrt(x) + np.cos(7 * x)}
        >>> lk.bias_variance("y ~ x", data, repeats=10, rng=0).plot().get_ylabel()
        'Squared error'
    """
    results = list(parts.values()) if isinstance(parts, Mapping) else [parts]
    if not results:
        raise InputError("parts is empty. Pass at least one result of bias_variance.")
    for result in results:
        require(result, BiasVariance, "a result of bias_variance, or a dict of them")
    split = all("noise" in result.identifiable for result in results)
    hidden = ("bias_and_noise",) if split else ("squared_bias", "noise")
    shown, ax = {part: words for part, words in _PARTS.items() if part not in hidden}, axes(ax)
    if not isinstance(parts, Mapping):
        heights, errors = ([getattr(parts, p) for p in shown], [parts.mc_error[p] for p in shown])
        ax.bar(range(len(shown)), heights, yerr=errors, color=["C0"] * (len(shown) - 1) + ["0.4"])
        canvas.name_ticks(ax.xaxis, list(shown.values()))
        return label(ax, "", "Squared error", parts._title)
    names, x = _along(ax, list(parts))
    legend = []
    for part, words in shown.items():
        style = {"color": "0.2"} if part == "total" else {}
        legend.append(
            (ax.plot(x, [getattr(parts[n], part) for n in names], "o-", **style)[0], words)
        )
    _finish(ax, x, np.array([]))
    totals = np.array([result.total for result in results])
    # One learner of wild variance must not flatten the rest, but the biased ones all show.
    biased = [result.total for result in results if result.variance <= result.total / 2]
    top = max(3 * np.median(totals), 1.05 * max(biased, default=0))
    ax.set_ylim(0, min(ax.get_ylim()[1], top or np.inf))
    return label(ax, "Learner", "Squared error", "Bias and variance", legend)


def _along(ax: Axes, names: Sequence[Any]) -> tuple[list[Any], Any]:
    """The names in the order of the axis, and their places on it."""
    if all(isinstance(name, Real) and np.isfinite(float(name)) for name in names):
        return sorted(names), np.array(sorted(names))
    canvas.name_ticks(ax.xaxis, names)
    return list(names), np.arange(len(names))


def _losses(ax: Axes, x: Any, train: Any, train_se: Any, test: Any, test_se: Any) -> list[Any]:
    with np.errstate(invalid="ignore"):
        legend = [
            (canvas.curve(ax, x, y, y - se, y + se, marker="o", markersize=4), name)
            for name, y, se in (("training", train, train_se), ("test", test, test_se))
        ]
    if (lost := np.isinf(test)).any():
        top, place = np.full(lost.sum(), 0.97), ax.get_xaxis_transform()
        legend.append((ax.plot(x[lost], top, "^", color="C1", transform=place)[0], "infinite"))
    return legend


def _finish(ax: Axes, x: Any, losses: Any) -> None:
    """Takes logs on an axis whose values differ by orders."""
    from matplotlib.ticker import FixedLocator

    if x[0] > 0 and x[-1] > 8 * x[0] and np.median(x) < 0.35 * x[-1]:
        canvas.log_ticks(ax.xaxis)
    elif x.dtype.kind in "iu" and not isinstance(ax.xaxis.get_major_locator(), FixedLocator):
        canvas.whole_ticks(ax.xaxis)
    finite = losses[np.isfinite(losses)]
    positive = finite[finite > 1e-9 * np.median(finite)] if len(finite) else finite
    if len(positive) and finite.min() >= 0 and positive.max() > 20 * positive.min():
        ax.set_ylim(positive.min() / 1.5, positive.max() * 1.5)
        canvas.log_ticks(ax.yaxis)


def _loss_name(result: Validation | LearningCurve) -> str:
    of = f" on {result._response}" if result._response else ""
    return f"Mean loss{of} ({result._facts['loss']})"
