"""Coefficients with their intervals, and the profile likelihood of one."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from likely._types import Floats
from likely.data.labels import in_order
from likely.distributions.fitting.likelihood import LikelihoodFit
from likely.errors import InputError, check_choice
from likely.plots.canvas import GUIDE, Axes, axes, label, log_ticks, name_ticks, require
from likely.plots.styling import styled
from likely.regression.base import RegressionFit
from likely.regression.fit import GLMFit
from likely.regression.inference import profiles
from likely.regression.linear import LinearFit
from likely.regression.penalised import PenalisedFit
from likely.results.estimates import Estimates
from likely.results.fit import Fit
from likely.results.wald import critical_value

_MOST_NAMES = 30
_OFF_SCALE = {0: ("← -∞", "left"), 0.5: ("no estimate", "center"), 1: ("∞ →", "right")}
#: How closely the drawn profile follows the signed root of the likelihood ratio.
_TOLERANCE = 0.01


@styled
def coefficients(
    fit: Fit,
    names: Sequence[str] | None = None,
    *,
    level: float = 0.95,
    method: str = "wald",
    ax: Axes | None = None,
) -> Axes:
    """Each estimate on its confidence interval. A penalised fit has no intervals.

    Args:
        fit: Any fit.
        names: Which to draw. By default all but the intercept, or of many the 30 farthest from 0 in
            standard errors.
        level: The confidence level.
        method: "wald" or "profile".
        ax: The axes to draw on. By default, those of a new figure.

    Returns:
        The axes.

    Examples:
        >>> fit = lk.lm([1, 2, 3, 4, 5], [2, 1, 4, 3, 6])
        >>> fit.plot("coefficients").get_title()
        'Estimates with 95% intervals'
    """
    require(fit, Fit, "a fit")
    shrunk, places = isinstance(fit, PenalisedFit), {name: j for j, name in enumerate(fit.names)}
    title = "Penalised estimates" if shrunk else f"Estimates with {100 * level:g}% intervals"
    if names is None:
        shown = np.array([j for name, j in places.items() if name.split(":")[-1] != "Intercept"])
        shown = shown if len(shown) else np.arange(len(places))
        if len(shown) > _MOST_NAMES:
            sizes = np.abs(np.where(np.isfinite(fit.se), fit._statistics(), fit.coef))
            title += f": the strongest {_MOST_NAMES} of {len(shown):,}"
            shown = np.sort(shown[np.argsort(-sizes[shown], kind="stable")[:_MOST_NAMES]])
    else:
        names = [names] if isinstance(names, str) else list(in_order(names))
        for name in names:
            check_choice("names", name, places)
        shown = np.array([places[name] for name in names])
    if not len(shown):
        raise InputError("There is no coefficient to draw. Name at least one that was estimated.")
    ends = (
        np.full((len(shown), 2), np.nan) if shrunk else fit._limits(level, method, shown.tolist())
    )
    ax, every = axes(ax, 1.4 + 0.22 * len(shown)), list(places)
    null = 0.0 if isinstance(fit, RegressionFit) else None
    _forest(ax, fit.coef[shown], ends, [every[j] for j in shown], null)
    return label(ax, "Estimate", "", title)


@styled
def estimates(result: Estimates, *, ax: Axes | None = None) -> Axes:
    """A forest plot: each estimate on its interval. Ratios have a logarithmic axis.

    Args:
        result: From `avg_comparisons`, `marginal_means`, `contrast` or their kin.
        ax: The axes to draw on. Several results on the same axes stand side by side.

    Returns:
        The axes.

    Examples:
        >>> fit = lk.lm("y ~ g", {"g": list("aabbcc"), "y": [1, 2, 4, 5, 9, 8]})
        >>> [tick.get_text() for tick in fit.avg_comparisons("g").plot().get_yticklabels()]
        ['b - a', 'c - a']
    """
    require(result, Estimates, "Estimates, such as those of avg_comparisons")
    labels = result._labels
    # What all rows share belongs on the axis.
    varied = [name for name, own in labels.items() if len(set(own)) > 1] or list(labels)
    shared = [str(own[0]) for name, own in labels.items() if name not in varied]
    names = [", ".join(map(str, row)) for row in zip(*map(labels.get, varied), strict=True)]
    ax = axes(ax, 1.6 + 0.25 * min(len(result), 40))
    ends = np.column_stack([result.lower, result.upper])
    _forest(ax, result.value, ends, names, result._null)
    side = ", ".join(name for name in varied if name not in ("comparison", "contrast", "slope"))
    title = result._title + "".join(f": {each}" for each in shared)
    return label(ax, result._quantity, side, title)


def _forest(
    ax: Axes, values: Floats, ends: Floats, names: Sequence[str], null: float | None
) -> None:
    """Estimates on their intervals, a row each. A `null` of 1 means that they are ratios."""
    earlier = sum(line.get_marker() == "o" for line in ax.lines)
    rows = np.arange(len(values)) + 0.15 * (earlier % 4)
    [dots] = ax.plot(values, rows, "o")
    ax.update_datalim([(end, 0) for end in ends[np.isfinite(ends)]] or [(null or 0, 0)])
    if null is not None:
        ax.axvline(null, **GUIDE)
    ax.autoscale_view()
    if null == 1:
        log_ticks(ax.xaxis)
    # An interval with no end runs to the frame.
    ax.hlines(rows, *np.where(np.isinf(ends), ax.get_xlim(), ends).T, color=dots.get_color())
    for row in np.flatnonzero(~np.isfinite(values)).tolist():
        side = 0.5 if np.isnan(values[row]) else float(values[row] > 0)
        words, align = _OFF_SCALE[side]
        ax.text(side, rows[row], words, transform=ax.get_yaxis_transform(), ha=align, va="center")
    name_ticks(ax.yaxis, names)
    ax.set_ylim(len(values) - 0.4, -0.6)


@styled
def profile(
    fit: GLMFit | LikelihoodFit,
    name: str | None = None,
    *,
    level: float = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """The log-likelihood with one parameter held and the others refitted, less its maximum.

    The interval of this `level` is where it stays above the dashed line. The parabola behind the
    Wald interval is dotted. `name` is by default the last parameter.

    Args:
        fit: A fit with a likelihood and no penalty.
        name: The parameter.
        level: The confidence level.
        ax: The axes to draw on. By default, those of a new figure.

    Returns:
        The axes.

    Examples:
        >>> fit = lk.Gamma.fit([1.2, 0.7, 3.1, 2.2, 1.9])
        >>> fit.plot("profile", "shape").get_xlabel()
        'shape'
    """
    require(fit, GLMFit | LikelihoodFit, "a fit with a likelihood and no penalty")
    name = "".join(fit.names[-1:]) if name is None else name
    check_choice("name", name, fit.names)
    df = fit.df_resid if isinstance(fit, LinearFit) else math.inf
    j, critical = fit.names.index(name), critical_value(level, df)
    estimate, se = float(fit.coef[j]), float(fit.se[j])
    rise, bounds = _rise(fit, j)
    if math.isfinite(estimate) and se > 0:
        x, height = _trace(rise, estimate, se, 1.5 * critical, bounds)
    else:
        x = _open_ended(fit.confint(level, "profile")[j], estimate, bounds, name)
        height = np.array([-rise(value) / 2 for value in x.tolist()])
    ax = axes(ax)
    legend = [(ax.plot(x, height)[0], "profile")]
    if se > 0:
        legend.append((ax.plot(x, -(((x - estimate) / se) ** 2) / 2, ":", color="C1")[0], "Wald"))
    legend.append((ax.axhline(-(critical**2) / 2, **GUIDE), f"{100 * level:g}% limit"))
    ax.set_ylim(-((1.5 * critical) ** 2) / 2, 0.06 * critical**2)
    return label(ax, name, "Log-likelihood less its maximum", "Profile likelihood", legend)


def _rise(
    fit: GLMFit | LikelihoodFit, j: int
) -> tuple[Callable[[float], float], tuple[float, float]]:
    """Twice the log-likelihood that is lost at each value, and the bounds on the values."""
    if isinstance(fit, GLMFit):
        fit._require_likelihood("A profile")
        if j in fit._maximum.dropped or not fit.dispersion > 0:
            raise InputError(
                f"{fit.names[j]!r} has no profile: it is aliased, or the fit is exact."
            )
        if fit._family.is_linear:
            return lambda value: float((value - fit.coef[j]) / fit.se[j]) ** 2, (-np.inf, np.inf)
        return profiles.profile_rise(fit, j), (-np.inf, np.inf)
    fit._check_profilable()
    return lambda value: 2 * (fit.loglik - fit._held_loglik(j, value)), fit._bounds(j)


def _open_ended(limits: Floats, estimate: float, bounds: tuple[float, float], name: str) -> Floats:
    """Values around the finite limits of an estimate that has no standard error."""
    known = [value for value in (*limits, estimate) if math.isfinite(value)]
    if not known:
        raise InputError(f"The data set no limit on {name!r}, so its profile is level.")
    width = np.ptp(known) or max(abs(known[0]), 1)
    low, high = (width * (4 if math.isinf(limit) else 0.7) for limit in limits)
    return np.linspace(max(min(known) - low, bounds[0]), min(max(known) + high, bounds[1]), 60)


def _trace(
    rise: Callable[[float], float],
    estimate: float,
    se: float,
    reach: float,
    bounds: tuple[float, float],
) -> tuple[Floats, Floats]:
    """The profile from few fits. Its signed root is nearly straight, above all with many rows."""
    from scipy.interpolate import PchipInterpolator

    roots = {0.0: 0.0}

    def root(z: float) -> float:
        roots[z] = math.copysign(math.sqrt(max(rise(estimate + z * se), 0)), z)
        return roots[z]

    def refine(a: float, b: float, depth: int) -> None:
        middle, straight = (a + b) / 2, (roots[a] + roots[b]) / 2
        if min(abs(roots[a]), abs(roots[b])) < reach and depth:
            bent = not abs(root(middle) - straight) < _TOLERANCE
            for ends in ((a, middle), (middle, b)) if bent else ():
                refine(*ends, depth - 1)

    for bound in bounds:
        edge = (bound - estimate) / se
        z = math.copysign(min(1.02 * reach, 0.999 * abs(edge)), edge)
        if abs(root(z) - z) > 2 * _TOLERANCE * reach:
            while abs(roots[z]) < reach and abs(z) < min(20, 0.999 * abs(edge)):
                root(z := math.copysign(min(1.5 * abs(z), 0.999 * abs(edge)), edge))
            refine(0.0, z, 6)
    known, values = np.array(sorted(pair for pair in roots.items() if math.isfinite(pair[1]))).T
    grid = np.union1d(np.linspace(known[0], known[-1], 300), known)
    signed = PchipInterpolator(known, values)(grid)
    seen = np.abs(signed) < 1.1 * reach
    return estimate + grid[seen] * se, -(signed[seen] ** 2) / 2
