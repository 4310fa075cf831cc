"""The fitted response along one predictor."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from likely._types import Array, Floats
from likely.data.design.model import OFFSETS, Batch
from likely.data.encoding import FormulaEncoder, value_of
from likely.data.factors import Factor, factorize
from likely.data.frames import Frame
from likely.distributions.monotone import MonotoneBinomial
from likely.distributions.smoothing import SmoothCounts
from likely.errors import InputError, check_choice
from likely.plots import canvas
from likely.plots.canvas import GUIDE, Axes, axes, label, require
from likely.plots.thinning import FEW, binned_means, pilot
from likely.regression.base import RegressionFit
from likely.regression.fit import GLMFit
from likely.regression.inference.dose import batch_along, check_held, inputs, observed_range
from likely.results.wald import Estimate, critical_value

_MOST_CLASSES = 10
_LOGS = ("log", "log2", "log10")


def effect(
    fit: RegressionFit,
    column: str | None = None,
    at: Mapping[str, Any] | None = None,
    *,
    level: float = 0.95,
    scale: str = "response",
    ax: Axes | None = None,
) -> Axes:
    """The fitted mean along one column of the data, in its confidence band.

    If the model has one numeric predictor, the observed means are drawn too: under the log link as
    rates, at the offset and exposure of the curve.

    Args:
        column: By default, the first predictor.
        at: Values of the other predictors. By default a number is held at its median, a category at
            its commonest level, an offset at 0 and an exposure at 1. The column of an offset in a
            formula is held at 0 or 1 if that makes the offset 0 and it is no predictor as well.
        scale: "response" or "link".
    """
    require(fit, RegressionFit, "a fit from glm or lm")
    check_choice("scale", scale, ("response", "link"))
    column, held, sample = _settle(fit, column, at)
    critical, values = critical_value(level, fit._df), sample.get(column)
    named = isinstance(values, Factor)
    grid = _levels(fit, column, sample[column]) if named else _steps(fit, column, sample)
    batch, predictor = batch_along(fit, column, grid, held), fit._predictor()
    if isinstance(fit, GLMFit):
        found = replace(predictor, covariance=fit._covariance).interval(
            batch, scale, critical, None, False
        )
        parts = [found[name] for name in ("fit", "lower", "upper")]
    else:
        parts = [predictor.predict(batch, scale, False)] * 3
    # Each class has a column.
    means, lower, upper = (part.reshape(len(grid), -1).T for part in parts)
    ax, legend = axes(ax), []
    shown = np.sort(np.argsort(-means.mean(axis=1))[:_MOST_CLASSES])
    for turn, k in enumerate(shown):
        if named:
            places = np.arange(len(grid)) + 0.5 * (turn - (len(shown) - 1) / 2) / len(shown)
            size = 6 if len(grid) < 50 else 2
            mark = canvas.intervals(ax, places, means[k], lower[k], upper[k], markersize=size)
        else:
            mark = canvas.curve(ax, grid, means[k], lower[k], upper[k])
        if fit._family.classes:
            legend.append((mark, (fit.classes or [])[k - len(means)]))
    if named:
        canvas.name_ticks(ax.xaxis, grid.tolist())
        ax.set_xlim(-0.5, len(grid) - 0.5)
    elif scale == "response" and not fit._family.classes and held.keys() <= _neutral(fit).keys():
        y, weights = sample["(y)"], sample["(weights)"]
        excess = sample["(offset)"] - np.interp(sample[column], grid, _total_offset(batch))
        if not held:
            _observed(ax, sample[column], y, weights)
        elif fit.link == "log":
            _observed(ax, sample[column], y * np.exp(-excess), weights * np.exp(excess))
        elif fit.link == "identity":
            _observed(ax, sample[column], y - excess, weights)
    if not named and _is_logged(fit, column) and grid[0] > 0:
        canvas.log_ticks(ax.xaxis)
    title = ", ".join(f"{name} = {_brief(value)}" for name, value in held.items())
    return label(ax, column, _response_name(fit, scale), title and f"At {title}", legend)


def dose_response(
    fit: GLMFit,
    column: str | None = None,
    p: float = 0.5,
    at: Mapping[str, Any] | None = None,
    *,
    level: float = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """The `effect` of a dose, with the dose that gives the probability `p` on its interval."""
    require(fit, GLMFit, "a binomial fit with no penalty")
    column, held, _ = _settle(fit, column, at)
    dose = fit.dose(column, p, held, level)
    return _mark_crossing(effect(fit, column, held, level=level, ax=ax), dose, p)


def monotone_curve(
    fit: MonotoneBinomial, p: float | None = None, *, ax: Axes | None = None
) -> Axes:
    """The monotone curve over the observed proportions, and where it crosses `p`, if given."""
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
    _observed(ax, fit.x, fit.successes / fit.trials, fit.trials)
    ax.set_ylim(-0.04, 1.04)
    label(ax, "x", "Probability", f"{'Rising' if fit.increasing else 'Falling'} curve")
    return ax if crossing is None or p is None else _mark_crossing(ax, crossing, p)


def smooth_curve(fit: SmoothCounts, *, level: float = 0.95, ax: Axes | None = None) -> Axes:
    """The curve of `smooth_counts` in its band, over the observed counts or rates."""
    require(fit, SmoothCounts, "a fit from smooth_counts")
    grid, exposure = np.linspace(fit.x.min(), fit.x.max(), 300), fit._exposure
    band, ax = fit.predict_interval(grid, level), axes(ax)
    canvas.curve(ax, grid, band["fit"], band["lower"], band["upper"])
    weights = np.ones(len(fit.x)) if exposure is None else exposure
    _means(
        ax, *binned_means(fit.x, fit.counts / weights, weights, 200 if len(fit.x) <= 200 else 60)
    )
    return label(
        ax, "x", "Count" if exposure is None else "Rate", f"Smoothed counts, df = {fit.df}"
    )


def _mark_crossing(ax: Axes, dose: Estimate, p: float) -> Axes:
    left, right = ax.get_xlim()
    ax.hlines(p, max(dose.lower, left), min(dose.upper, right), color="C3")
    ax.axhline(p, **GUIDE)
    [dot] = ax.plot(dose.value, p, "D", color="C3")
    words = f"{100 * p:g}% at {dose.value:.3g} ({dose.lower:.3g} to {dose.upper:.3g})"
    words = f"{100 * p:g}% is not crossed" if np.isnan(dose.value) else words
    return label(ax, ax.get_xlabel(), ax.get_ylabel(), ax.get_title(), [(dot, words)])


def _observed(ax: Axes, x: Array, y: Array, weights: Array) -> None:
    fractions = y.min() >= 0 and y.max() <= 1 and weights.max() <= 1
    bins = int(np.clip(len(x) // 15, 5, 40)) if fractions or len(x) > 200 else len(x)
    _means(ax, *binned_means(x, y, weights, bins))


def _means(ax: Axes, x: Floats, y: Floats, weights: Floats) -> None:
    """Each has an area that follows its weight."""
    ax.scatter(x, y, s=6 + 22 * weights / weights.max(), color="0.25", linewidths=0, zorder=3)


def _settle(
    fit: RegressionFit, column: str | None, at: Mapping[str, Any] | None
) -> tuple[str, dict[str, Any], dict[str, Any]]:
    """The column to vary, the values of the others, and a sample of the rows."""
    names = inputs(fit)
    if not names:
        raise InputError("The model has no predictor, so there is no effect to draw.")
    if not isinstance(at, Mapping | None):
        raise InputError(f"at must map columns to values, but it is {at!r:.60}.")
    column = names[0] if column is None else column
    check_choice("column", column, names)
    sample, neutral = _sample(fit, names), _neutral(fit)
    held = {n: neutral[n] if n in neutral else _typical(sample[n]) for n in names if n != column}
    held |= {name: value for name, value in (at or {}).items() if name != column}
    check_held(fit, column, held)
    return column, held, sample


def _neutral(fit: RegressionFit) -> dict[str, float]:
    """For each input that serves only an offset or the exposure, the value that adds nothing."""
    encoder, roles = fit._model.encoder, fit._model.roles
    neutral = {roles.label(r): float(r == "exposure") for r in OFFSETS if r in roles.places}
    if not isinstance(encoder, FormulaEncoder):
        return neutral
    for offset, value in product(encoder.formula.offsets, (0.0, 1.0)):
        frame = Frame({name: np.array([value]) for name in offset.columns})
        with suppress(InputError), np.errstate(all="ignore"):
            if np.all(value_of(offset, frame, encoder.states) == 0):
                neutral |= dict.fromkeys(offset.columns, value)
    predictors = {name for variable in encoder.formula.variables for name in variable.columns}
    return {name: value for name, value in neutral.items() if name not in predictors}


def _total_offset(batch: Batch, rows: Any = slice(None)) -> Floats:
    given = {role: batch.columns[role][rows] for role in OFFSETS if role in batch.columns}
    with np.errstate(divide="ignore"):
        total = given.get("offset", 0.0) + np.log(given.get("exposure", 1.0), dtype=float)
    return np.asarray(total + np.zeros(batch.count)[rows])


def _sample(fit: RegressionFit, names: list[str]) -> dict[str, Any]:
    """Random rows of each input, with the response as a mean and its weight."""
    formula, total = fit._model.encoder.formula, int(fit._maximum.rows)
    most = min(500_000, 5_000_000 // len(names))
    coded = {
        variable.columns[0]
        for variable in (formula.variables if formula else ())
        if variable.label in names and fit._model.encoder.codings[variable.key].levels  # type: ignore[union-attr]
    }

    def work(batch: Batch) -> list[Frame]:
        frame, used = batch.frame, batch.model.roles.used(batch.frame)
        rows = np.arange(batch.count) if used is None else np.flatnonzero(used)
        rows = rows[pilot(len(rows), -(-len(rows) * most // total))]
        columns: dict[str, Any] = {
            name: frame.column(name)[rows] for name in names if name in frame.names
        }
        columns |= {role: values[rows] for role, values in frame.given.items() if role in names}
        if formula is None:
            matrix = frame.given["X"][rows]
            matrix = matrix.toarray() if hasattr(matrix, "toarray") else matrix
            columns |= dict(zip(names, matrix.T, strict=False))
        own = {role: values[rows] for role, values in batch.columns.items()}
        weights = np.ones(len(rows))
        for role in ("weights", "frequencies", "trials"):
            weights *= own.get(role, 1)
        columns["(offset)"] = _total_offset(batch, rows)
        part = Frame(columns | {"(y)": own["y"] / own.get("trials", 1), "(weights)": weights})
        for name in part.names:
            part.column(name)
        return [part]

    whole = Frame.concatenate(fit._data.reduce(work))
    sample: dict[str, Any] = {name: whole.column(name) for name in whole.names}
    return sample | {n: factorize(sample[n]) for n in coded if not isinstance(sample[n], Factor)}


def _typical(values: Any) -> Any:
    if isinstance(values, Factor):
        return values.levels[int(np.bincount(values.codes[values.codes >= 0]).argmax())]
    # A value that occurs, since a formula may take the column as categories.
    return np.nanquantile(values, 0.5, method="lower").item()


def _levels(fit: RegressionFit, column: str, values: Factor) -> Array:
    encoder: Any = fit._model.encoder
    declared = (
        encoder.codings[v.key].levels for v in encoder.formula.variables if v.label == column
    )
    seen = [level for level, has in zip(values.levels, values.present(), strict=True) if has]
    return np.array(next(declared, None) or seen, dtype=object)


def _is_logged(fit: RegressionFit, column: str) -> bool:
    formula = fit._model.encoder.formula
    own = [v.text for v in formula.variables if column in v.columns] if formula else []
    return bool(own) and all(any(f"{log}(" in text for log in _LOGS) for text in own)


def _steps(fit: RegressionFit, column: str, sample: Mapping[str, Any]) -> Floats:
    encoder = fit._model.encoder
    if isinstance(encoder, FormulaEncoder) and any(
        column in v.columns and encoder.codings[v.key].levels for v in encoder.formula.variables
    ):
        # Only values that occur are sure to give a level that the fit knows.
        seen = np.unique(sample[column])
        return np.asarray(seen[np.unique(np.linspace(0, len(seen) - 1, 300).astype(int))])
    low, high = observed_range(fit, column)
    space = np.geomspace if low > 0 and _is_logged(fit, column) else np.linspace
    return np.asarray(space(low, high, 300))


def _brief(value: object) -> str:
    if not isinstance(value, float):
        return canvas.short(value)
    return f"{value:.0f}" if 1e3 <= abs(value) < 1e9 else f"{value:.4g}"


def _response_name(fit: RegressionFit, scale: str) -> str:
    name, classes = fit._model.response_label, fit._model.classes
    if scale == "link":
        return f"Linear predictor of {name}"
    if fit._family.classes:
        return f"Probability of each {name}"
    if fit._family.distribution == "binomial":
        return f"Probability that {name} is {classes[1]}" if classes else "Probability"
    return f"Mean {name}"
