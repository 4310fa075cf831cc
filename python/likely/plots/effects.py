"""The fitted response along one predictor."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from likely._types import Floats
from likely.data.design.model import WEIGHTS, Batch
from likely.data.factors import Factor
from likely.data.frames import Frame
from likely.errors import InputError, check_choice, listing
from likely.plots import canvas
from likely.plots.canvas import Axes, axes, label, require
from likely.plots.curves import mark_crossing, observed
from likely.plots.styling import styled
from likely.plots.thinning import pilot
from likely.regression.base import RegressionFit
from likely.regression.fit import GLMFit
from likely.regression.inference.delta import response_name
from likely.regression.inference.grid import Grid, neutral_values, summaries, total_offset
from likely.regression.inference.inputs import Inputs
from likely.results.wald import critical_value

_MOST_CURVES, _POINTS = 10, 300
_LOGS = ("log", "log2", "log10")


@styled
def effect(
    fit: RegressionFit,
    column: str | None = None,
    at: Mapping[str, Any] | None = None,
    *,
    by: str | None = None,
    level: float = 0.95,
    scale: str = "response",
    ax: Axes | None = None,
) -> Axes:
    """The fitted mean along one column of the data, in its confidence band.

    If the model has one numeric predictor, the observed means are drawn too: under the log link as
    rates, at the offset and exposure of the curve.

    Args:
        fit: From `glm` or `lm`. A loaded fit holds no rows, so `at` must give its numeric columns.
        column: By default, the first predictor.
        at: Values of the other predictors. By default a number is held at its median, a factor at
            its commonest level (in a loaded fit, its first), an offset at 0 and an exposure at 1.
            For `column` it may give the two ends of the axis, and for `by` the values to draw.
        by: A second column, with a curve for each of its levels, or for its three quartiles.
        level: The confidence level.
        scale: "response" or "link".
        ax: The axes to draw on. By default, those of a new figure.

    Returns:
        The axes.

    Examples:
        >>> data = {"x": [1, 2, 3, 1, 2, 3], "g": list("aaabbb"), "y": [1, 2, 4, 2, 6, 9]}
        >>> lk.lm("y ~ x * g", data).plot("effect", "x", by="g").get_xlabel()
        'x'
    """
    require(fit, RegressionFit, "a fit from glm or lm")
    check_choice("scale", scale, ("response", "link"))
    layout = _Layout(fit, column, at, by)
    inputs, column, held = layout.inputs, layout.column, layout.held
    (grid, named), groups = layout.along(), layout.groups()
    values = groups | {layout.name_of(column): grid} | {name: [v] for name, v in held.items()}
    derived = any(inputs.in_derived(name) for name in (column, *groups))
    derived |= not inputs.derived.keys().isdisjoint(values)
    batch = Grid(inputs, values).batch(unseen="nan" if derived else "raise")
    means, lower, upper = (
        part.reshape(batch.count // len(grid), len(grid), -1)
        .transpose(0, 2, 1)
        .reshape(-1, len(grid))
        for part in _band(fit, batch, scale, level)
    )
    names = [f"{layout.by} = {_brief(v)}" for own in groups.values() for v in own] or [""]
    if classes := fit._family.labels(scale, fit.classes):
        names = [f"{each}, {name}" if name else str(each) for name in names for each in classes]
    ax, legend = axes(ax), []
    shown = np.sort(np.argsort(-means.mean(axis=1))[:_MOST_CURVES])
    for turn, k in enumerate(shown):
        if named:
            places = np.arange(len(grid)) + 0.5 * (turn - (len(shown) - 1) / 2) / len(shown)
            size = 6 if len(grid) < 50 else 2
            mark = canvas.intervals(ax, places, means[k], lower[k], upper[k], markersize=size)
        else:
            steps = inputs.bands(column) is not None
            mark = canvas.curve(ax, grid, means[k], lower[k], upper[k], steps)
        if groups or classes:
            legend.append((mark, names[k]))
    if named:
        canvas.name_ticks(ax.xaxis, list(grid))
        ax.set_xlim(-0.5, len(grid) - 0.5)
    elif scale == "response" and not legend and held.keys() <= neutral_values(inputs).keys():
        _observations(ax, layout, grid, batch)
    if not named and _is_logged(inputs, column) and grid[0] > 0:
        canvas.log_ticks(ax.xaxis)
    title = ", ".join(f"{_column_of(inputs, name)} = {_brief(v)}" for name, v in held.items())
    return label(ax, column, response_name(fit, scale), title and f"At {title}", legend)


@styled
def dose_response(
    fit: GLMFit,
    column: str | None = None,
    p: float = 0.5,
    at: Mapping[str, Any] | None = None,
    *,
    level: float = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """The `effect` of a dose, with the dose that gives the probability `p` on its interval.

    Args:
        fit: A binomial fit with no penalty.
        column: The dose. By default, the first predictor.
        p: The probability to mark.
        at: As in `effect`.
        level: The confidence level.
        ax: The axes to draw on.

    Returns:
        The axes.

    Examples:
        >>> assay = {"dose": [1, 2, 4, 8], "dead": [2, 6, 13, 19], "n": [20] * 4}
        >>> fit = lk.glm("dead ~ log(dose)", assay, "binomial", trials="n")
        >>> fit.plot("dose_response").get_xscale()
        'log'
    """
    require(fit, GLMFit, "a binomial fit with no penalty")
    layout = _Layout(fit, column, at, None)
    dose = fit.dose(layout.column, p, layout.held, level)
    return mark_crossing(effect(fit, layout.column, at, level=level, ax=ax), dose, p)


def _band(fit: RegressionFit, batch: Batch, scale: str, level: float) -> list[Floats]:
    predictor, critical = fit._predictor(), critical_value(level, fit._df)
    if not isinstance(fit, GLMFit):
        return [predictor.predict(batch, scale, False)] * 3
    predictor = replace(predictor, covariance=fit._covariance)
    found = predictor.interval(batch, scale, critical, None, False)
    return [found[name] for name in ("fit", "lower", "upper")]


def _observations(ax: Axes, layout: "_Layout", grid: Floats, batch: Batch) -> None:
    if layout.fit._rows is None:
        return
    x, y, weights, offset = (
        layout.sample[n] for n in (layout.column, "(y)", "(weights)", "(offset)")
    )
    excess = offset - np.interp(x, grid, total_offset(batch))
    if not layout.held:
        observed(ax, x, y, weights)
    elif layout.fit.link == "log":
        observed(ax, x, y * np.exp(-excess), weights * np.exp(excess))
    elif layout.fit.link == "identity":
        observed(ax, x, y - excess, weights)


class _Layout:
    """Which input varies along the axis, which makes the curves, and where the others are held."""

    def __init__(self, fit: RegressionFit, column: str | None, at: Any, by: str | None) -> None:
        named = [column, by, *(at if isinstance(at, Mapping) else ())]
        self.fit, self.inputs = fit, Inputs.typical(fit._model, named)
        inputs = self.inputs
        if not inputs.columns:
            raise InputError("The model has no predictor, so there is no effect to draw.")
        self.column = inputs.resolve(inputs.columns[0] if column is None else column)
        self.by, self.at = None if by is None else inputs.resolve(by), inputs.chosen(at)
        if self.by == self.column:
            raise InputError(f"by= must name another column than {self.column!r}.")
        varied = {name for n in (self.column, self.by) if n for name in (n, inputs.bands(n))}
        self.held = {name: values[0] for name, values in self.at.items() if name not in varied}
        if several := [name for name in self.held if len(self.at[name]) > 1]:
            raise InputError(f"at= must give one value for {several[0]!r}, unless by= names it.")
        known, neutral = {*varied, *self.held} - {None}, neutral_values(inputs)
        rest = [n for n in inputs.columns if n not in known and inputs.bands(n) not in known]
        if fit._rows is None:
            rest = [self.name_of(name) for name in rest]
            self._require([n for n in rest if n not in neutral and not inputs.levels(n)], "a value")
        typical = {n: neutral[n] if n in neutral else self._typical(n) for n in rest}
        self.held = typical | self.held

    def name_of(self, name: str) -> str:
        """The bands of a column stand for it where `at` names them, or no rows show its values."""
        band = self.inputs.bands(name)
        unknown = self.fit._rows is None and name not in self.at
        return band if band and (band in self.at or unknown) else name

    def _require(self, names: Sequence[str], what: str) -> None:
        if names and self.fit._rows is None:
            raise InputError(
                "This needs the rows of the fit, which a loaded or unpickled fit does not hold. "
                f"Give at= {what} for {listing(names)}."
            )

    def _typical(self, name: str) -> Any:
        if self.fit._rows is None:
            return (self.inputs.levels(name) or ())[0]
        values = self.sample[name]
        if isinstance(values, Factor):
            return values.levels[int(np.bincount(values.codes[values.codes >= 0]).argmax())]
        if self.inputs.levels(name) is not None:
            distinct, counts = np.unique(values, return_counts=True)
            return distinct[counts.argmax()].item()
        # A value that occurs, since a formula may make a factor of the column.
        return np.nanquantile(values, 0.5, method="lower").item()

    def _levels(self, name: str) -> Sequence[Any] | None:
        """Those to draw, or None for a number."""
        chosen, known = self.at.get(name, []), self.inputs.levels(name)
        if known is None and self.fit._rows is not None and isinstance(self.sample[name], Factor):
            known = summaries(self.fit, [name])[name].categories(name, self.inputs)
        return chosen if known and (len(chosen) > 1 or (chosen and name != self.column)) else known

    def along(self) -> tuple[Any, bool]:
        """The values on the axis, and whether they are levels."""
        name = self.name_of(self.column)
        if (levels := self._levels(name)) is not None:
            return levels, True
        if len(chosen := self.at.get(name, [])) > 1 and isinstance(chosen[0], str):
            return chosen, True
        if len(chosen) > 2:
            return np.sort(np.array(chosen, dtype=float)), False
        if len(chosen) < 2:
            self._require([name], "the two ends of the axis")
            if self.inputs.in_derived(name):
                # Only values that occur are sure to give a level that the fit knows.
                seen = self._distinct(name)
                return seen[np.unique(np.linspace(0, len(seen) - 1, _POINTS).astype(int))], False
            summary = summaries(self.fit, [name])[name]
            chosen = [summary.low, summary.high]
        low, high = sorted(chosen)
        space = np.geomspace if low > 0 and _is_logged(self.inputs, name) else np.linspace
        return space(low, high, _POINTS), False

    def groups(self) -> dict[str, Any]:
        """The values of `by`, under the name of its input."""
        if self.by is None:
            return {}
        name = self.by if self.by in self.at else self.inputs.bands(self.by) or self.by
        if values := self.at.get(name) or self._levels(name):
            if len(values) > _MOST_CURVES:
                raise InputError(
                    f"{self.by!r} has {len(values):,} levels, too many to read. Choose up to "
                    f"{_MOST_CURVES} with at=."
                )
            return {name: values}
        self._require([name], "the values to draw")
        if len(seen := self._distinct(name)) > 5:
            seen = np.unique(np.nanquantile(self.sample[name], [0.25, 0.5, 0.75], method="lower"))
        return {name: seen.tolist()}

    def _distinct(self, name: str) -> Any:
        return (values := np.unique(self.sample[name]))[~np.isnan(values)]

    @cached_property
    def sample(self) -> dict[str, Any]:
        """Random rows of each input, with the response as a mean and its weight."""
        inputs, total = self.inputs, int(self.fit._maximum.rows)
        most = min(500_000, 5_000_000 // len(inputs.columns))

        def work(batch: Batch) -> list[Frame]:
            frame, used = batch.frame, batch.model.roles.used(batch.frame)
            rows = np.arange(batch.count) if used is None else np.flatnonzero(used)
            rows = rows[pilot(len(rows), -(-len(rows) * most // total))]
            some = frame.take(rows)
            own = {role: values[rows] for role, values in batch.columns.items()}
            columns = {name: inputs.read(some, name) for name in inputs.columns} | {
                "(y)": own["y"] / own.get("trials", 1),
                "(weights)": np.prod(
                    [np.ones(len(rows)), *(own[r] for r in WEIGHTS if r in own)], 0
                ),
                "(offset)": total_offset(batch)[rows],
            }
            part = Frame(columns)
            part.read(part.names)
            return [part]

        whole = Frame.concatenate(self.fit._data.reduce(work))
        return {name: whole.column(name) for name in whole.names}


def _column_of(inputs: Inputs, name: str) -> str:
    columns = inputs.derived[name].columns if name in inputs.derived else ()
    return columns[0] if len(columns) == 1 else name


def _is_logged(inputs: Inputs, column: str) -> bool:
    own = [variable.text for variable in inputs.holders(column) if not variable.is_offset]
    return bool(own) and all(any(f"{log}(" in text for log in _LOGS) for text in own)


def _brief(value: object) -> str:
    if not isinstance(value, float):
        return canvas.short(value)
    return f"{value:.0f}" if 1e3 <= abs(value) < 1e9 else f"{value:.4g}"
