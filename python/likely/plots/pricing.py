"""The figures of a tariff: its relativities, and how it does on rows with known responses."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from likely._types import Array, Floats
from likely.errors import InputError
from likely.plots import canvas
from likely.plots.canvas import GUIDE, LITERAL, Axes, axes, label, require
from likely.plots.styling import styled
from likely.plots.thinning import FEW
from likely.regression.inference import scoring
from likely.regression.inference.effects import EffectsFit
from likely.regression.inference.scoring import Scored

_MOST_NAMED = 25


@styled
def relativities(
    fit: EffectsFit,
    column: str,
    base: Any = "largest",
    *,
    at: Mapping[str, Any] | None = None,
    data: Any = None,
    level: float = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """The relativities of one rating factor on their intervals, over bars of each level's weight.

    The arguments are those of `fit.relativities`, and `ax`.

    Returns:
        The axes of the relativities. The bars have twin axes behind them.

    Examples:
        >>> data = {"area": ["farm", "town"], "years": [100, 400], "claims": [5, 40]}
        >>> fit = lk.glm("claims ~ area", data, "poisson", exposure="years")
        >>> fit.plot("relativities", "area").get_ylabel()
        'Relativity'
    """
    _require_one_mean(fit)
    table = fit.relativities(column, base, at=at, data=data, level=level)
    ax, (weight, value, lower, upper) = axes(ax), table.to_numpy().T
    x = _over_bars(ax, table.index.tolist(), weight, _weight_name(fit))
    if len(x) > _MOST_NAMED and not np.array_equal(x, np.arange(len(x))):
        canvas.curve(ax, x, value, lower, upper)
    else:
        # A second fit on the same axes stands beside the first.
        x += 0.12 * (sum(line.get_marker() == "o" for line in ax.lines) % 4)
        canvas.intervals(ax, x, value, lower, upper, markersize=6 if len(x) < 50 else 2)
    ax.axhline(1, **GUIDE)
    title = "Relativities" + f" with {100 * level:g}% intervals" * bool((lower < upper).any())
    return label(ax, table.index.name, "Relativity", title)


@styled
def calibration(
    fit: EffectsFit, data: Any = None, by: Any = None, *, ax: Axes | None = None, **options: Any
) -> Axes:
    """Actual against expected by the levels of any column, over bars of their weight.

    Args:
        fit: From `glm` or `lm`.
        data: The rows, as in `fit.calibration`. By default, the fit's own.
        by: The column. Without one, the figure is `lift`.
        ax: The axes to draw on.
        **options: The other keywords of `fit.calibration`.

    Returns:
        The axes of the two lines.

    Examples:
        >>> data = {"shop": list("aabb"), "x": [0, 1, 0, 1], "y": [1, 3, 1, 5]}
        >>> lk.glm("y ~ x", data, "poisson").plot("calibration", data, "shop").get_xlabel()
        'shop'
    """
    _require_one_mean(fit)
    table = fit.calibration(data, by, **options)
    ax, (weight, actual, expected) = axes(ax), table.to_numpy().T
    levels = [", ".join(map(str, v)) if isinstance(v, tuple) else v for v in table.index.tolist()]
    x = _over_bars(ax, levels, weight, _weight_name(fit))
    legend = _lines(ax, x, {"expected": expected}, actual)
    if by is None:
        return label(ax, "Tenth of the predicted rate", _rate_name(fit), "Lift", legend)
    name = ", ".join(table.index.names)
    return label(ax, name, _rate_name(fit), "Actual against expected", legend)


@styled
def lift(fit: EffectsFit, data: Any = None, *, ax: Axes | None = None, **options: Any) -> Axes:
    """Actual against expected in tenths of the weight, by rising predicted rate.

    The steeper the actual line, the better the fit tells risks apart. The arguments are those of
    `calibration`.

    Returns:
        The axes of the two lines.

    Examples:
        >>> data = {"x": [0, 1, 2, 3], "y": [1, 2, 2, 5]}
        >>> lk.glm("y ~ x", data, "poisson").plot("lift").get_title()
        'Lift'
    """
    return calibration(fit, data, ax=ax, **options)


@styled
def double_lift(
    fit: EffectsFit,
    other: EffectsFit,
    data: Any = None,
    *,
    names: Sequence[str] = ("this fit", "other fit"),
    ax: Axes | None = None,
    **options: Any,
) -> Axes:
    """Two fits against the actual response, in tenths by the ratio of their predictions.

    The fits disagree most at the ends. The better one stays nearer the actual line there.

    Args:
        fit: The fit on top of the ratio.
        other: A fit of the same response, such as the current tariff.
        data: The rows, as in `fit.evaluate`. By default, those of the fits.
        names: Of the two fits, for the legend.
        ax: The axes to draw on.
        **options: The other keywords of `fit.evaluate`.

    Returns:
        The axes of the three lines.

    Examples:
        >>> data = {"x": [0, 1, 2, 3], "y": [1, 2, 2, 5]}
        >>> new, old = lk.glm("y ~ x", data, "poisson"), lk.glm("y ~ 1", data, "poisson")
        >>> len(new.plot("double_lift", old, data).lines)
        3
    """
    first, second = _scored(fit, data, options), _scored(other, data, options)
    if len(first.y) != len(second.y) or not np.allclose(first.actual, second.actual):
        raise InputError(
            "The two fits score different rows or responses. Pass data that are complete for both."
        )
    if isinstance(names, str) or len(set(names)) != 2:
        raise InputError("names must hold two different names, one for each fit.")
    with np.errstate(all="ignore"):
        bins = scoring.tenths(first.expected[:, 0] / second.expected[:, 0], first.weight)
    amounts = first.weight, first.expected[:, 0], second.expected[:, 0], first.actual[:, 0]
    present = np.unique(bins)
    weight, *totals = (np.bincount(bins, each)[present] for each in amounts)
    *expected, actual = (total / weight for total in totals)
    ax = axes(ax)
    x = _over_bars(ax, (present + 1).tolist(), weight, _weight_name(fit))
    legend = _lines(ax, x, dict(zip(names, expected, strict=True)), actual)
    return label(ax, f"Tenth of {names[0]} / {names[1]}", _rate_name(fit), "Double lift", legend)


@styled
def lorenz(fit: EffectsFit, data: Any = None, *, ax: Axes | None = None, **options: Any) -> Axes:
    """The cumulative share of the response against that of the weight, by rising predicted rate.

    The farther the curve sags below the diagonal, the better the fit ranks the rows. The arguments
    are those of `fit.evaluate`, and `ax`.

    Returns:
        The axes.

    Examples:
        >>> data = {"x": [0, 1, 2, 3], "y": [1, 2, 2, 5]}
        >>> lk.glm("y ~ x", data, "poisson").plot("lorenz").get_legend().get_texts()[0].get_text()
        'Gini 0.300'
    """
    weight, response = scoring.lorenz(_scored(fit, data, options))
    words = f"Gini {scoring.gini(weight, response):.3f}"
    if len(weight) > FEW:
        # Even steps along both axes bound what is lost.
        steps = np.linspace(0, 1, FEW // 2)
        found = [np.searchsorted(np.maximum.accumulate(v), steps) for v in (weight, response)]
        kept = np.unique(np.minimum([*np.ravel(found), len(weight)], len(weight) - 1))
        weight, response = weight[kept], response[kept]
    ax = axes(ax)
    [line] = ax.plot(weight, response)
    ax.plot([0, 1], [0, 1], **GUIDE)
    x = f"Share of {_weight_name(fit)}, by rising predicted rate"
    return label(ax, x, f"Share of {fit._model.response_label}", "Lorenz curve", [(line, words)])


def _require_one_mean(fit: EffectsFit) -> None:
    require(fit, EffectsFit, "a fit from glm or lm")
    if fit._family.classes:
        raise InputError("This figure needs one mean a row, but the fit has one for each class.")


def _scored(fit: EffectsFit, data: Any, options: Mapping[str, Any]) -> Scored:
    _require_one_mean(fit)
    roles = {role: value for role, value in options.items() if role != "missing"}
    return scoring.gather(fit, scoring.source_of(fit, data, roles, options.get("missing")))


def _weight_name(fit: EffectsFit) -> str:
    roles = fit._model.roles
    own = [roles.label(role) for role in ("exposure", "trials", "weights") if role in roles.places]
    return scoring.exposure_of(fit._model, fit.link) or next(iter(own), "rows")


def _rate_name(fit: EffectsFit) -> str:
    name, places = fit._model.response_label, fit._model.roles.places
    exposed = "exposure" in places or scoring.exposure_of(fit._model, fit.link)
    return f"{name} per unit of {_weight_name(fit)}" if exposed else f"Mean {name}"


def _over_bars(ax: Axes, levels: Sequence[Any], weight: Array, name: str) -> Floats:
    """Names the levels and draws their weights behind the axes. Returns their places."""
    x = np.arange(len(levels), dtype=float)
    if len(levels) > _MOST_NAMED and all(type(level) in (int, float) for level in levels):
        x = np.array(levels, dtype=float)
    else:
        canvas.name_ticks(ax.xaxis, ["missing" if v != v or v is None else v for v in levels])
        ax.set_xlim(-0.6, len(levels) - 0.4)
    # A second fit on the same axes shares the first one's bars.
    if np.isnan(weight).all() or any(each.get_label() == "weights" for each in _siblings(ax)):
        return x
    bars = ax.twinx()
    if len(x) <= 200:
        bars.bar(
            x, weight, 0.8 * np.nanmin(np.diff(np.sort(x)), initial=np.ptp(x) or 1), color="0.86"
        )
    else:
        bars.vlines(x, 0, weight, color="0.8")
    bars.set(label="weights", ylim=(0, 3 * weight.max()))
    bars.set_yticks([tick for tick in bars.get_yticks() if tick <= 1.3 * weight.max()])
    bars.yaxis.set_major_formatter("{x:,.10g}")
    bars.set_ylabel(canvas.short(name), loc="bottom", color="0.4", **LITERAL)
    bars.tick_params(axis="y", colors="0.4")
    ax.set_zorder(bars.get_zorder() + 1)
    ax.patch.set_visible(False)
    return x


def _siblings(ax: Axes) -> list[Axes]:
    shared = ax.get_shared_x_axes().get_siblings(ax)
    return [each for each in shared if each.get_subplotspec() == ax.get_subplotspec()]


def _lines(ax: Axes, x: Floats, expected: Mapping[str, Floats], actual: Floats) -> list[Any]:
    size = 5 if len(x) <= _MOST_NAMED else 2
    legend = [(ax.plot(x, y, "o-", markersize=size)[0], name) for name, y in expected.items()]
    return [*legend, (ax.plot(x, actual, "s--", color="0.2", markersize=size)[0], "actual")]
