"""Densities and masses: alone, over their sample, and before and after the data."""

from typing import Any

import numpy as np

from likely._types import Floats
from likely.distributions.bayes import ConjugateModel
from likely.distributions.families.empirical import Empirical
from likely.distributions.fitting.result import DistributionFit
from likely.distributions.univariate import Univariate
from likely.errors import check_choice
from likely.plots.canvas import Axes, axes, label, panels, require, whole_ticks
from likely.plots.quantiles import estimated_survival, qq, sample_of
from likely.plots.styling import styled
from likely.plots.thinning import bulk, histogram

_POINTS = 400


@styled
def density(distribution: Univariate | DistributionFit[Any], *, ax: Axes | None = None) -> Axes:
    """The density or mass of a distribution, or that of a fit over the histogram of its sample.

    A histogram would misplace censored or truncated values, or a mass at 0, so such a fit shows
    its survival curve instead, over Kaplan and Meier's or Turnbull's.

    Args:
        distribution: A distribution of one number, or its fit.
        ax: The axes to draw on. By default, those of a new figure.

    Returns:
        The axes.

    Examples:
        >>> lk.Poisson(3).plot().get_ylabel()
        'Probability'
    """
    require(distribution, Univariate | DistributionFit, "a distribution of one number, or its fit")
    if isinstance(distribution, DistributionFit):
        return _fitted(distribution, ax)
    distribution._require_single("A figure")
    ax = axes(ax)
    if isinstance(distribution, Empirical):
        histogram(ax, distribution.x)
        return label(ax, "Value", "Density", "Empirical distribution")
    _draw(ax, distribution, _bulk(distribution))
    ax.set_ylim(bottom=0)
    return label(ax, "Value", _height_name(distribution), repr(distribution))


@styled
def distribution_fit(fit: DistributionFit[Any], *, ax: Any = None) -> Any:
    """Two panels: `density` and `qq`.

    Args:
        fit: A fitted distribution of one number.
        ax: Two axes, or one for the density alone.

    Returns:
        The axes.

    Examples:
        >>> fit = lk.Gamma.fit("wait", data={"wait": [1.2, 0.7, 3.1, 2.2]})
        >>> fit.plot()[0].get_xlabel()
        'wait'
    """
    require(fit, DistributionFit, "a fitted distribution")
    sample_of(fit)
    grid = panels(ax, 1, 2)
    for draw, own in zip((density, qq), np.ravel(grid), strict=False):
        draw(fit, ax=own)
    return grid


@styled
def prior_posterior(
    model: ConjugateModel[Any],
    name: str | None = None,
    *,
    level: float = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """The prior and the posterior of one parameter, with its credible interval shaded.

    Args:
        model: From `conjugate`.
        name: The parameter. By default, the first.
        level: The probability of the interval.
        ax: The axes to draw on. By default, those of a new figure.

    Returns:
        The axes.

    Examples:
        >>> lk.conjugate(lk.Bernoulli, lk.Beta(2, 2)).update([1, 1, 0]).plot().get_title()
        'After 3 observations'
    """
    require(model, ConjugateModel, "a model from conjugate")
    name = model.names[0] if name is None else name
    check_choice("name", name, model.names)
    j = model.names.index(name)
    prior, posterior = (
        dist.marginal(j) if dist._event_ndim else dist for dist in (model.prior, model.posterior)
    )
    limits = model.credible_interval(level).reshape(-1, 2)[j]
    (low, high), (first, last) = _bulk(posterior), _bulk(prior)
    # A vague prior is cut, or the posterior would be one line.
    reach = 2 * (high - low)
    low, high = min(low, max(first, low - reach)), max(high, min(last, high + reach))
    ax = axes(ax)
    before = _draw(ax, prior, (low, high), color="0.45", linestyle="--")
    after = _draw(ax, posterior, (low, high), color="C0")
    inside = np.linspace(limits[0], limits[1], _POINTS)
    shaded = ax.fill_between(inside, posterior.pdf(inside), color="C0", alpha=0.2, linewidth=0)
    # The pole of a prior must not flatten the posterior.
    heights = np.asarray(after.get_ydata())
    ax.set_ylim(0, min(ax.get_ylim()[1], 2 * heights[np.isfinite(heights)].max()))
    legend = [(before, "prior"), (after, "posterior"), (shaded, f"{100 * level:g}% interval")]
    return label(ax, name, "Density", f"After {model.nobs:,} observations", legend)


def _height_name(dist: Univariate) -> str:
    return "Probability" if dist.discrete else "Density"


def _bulk(dist: Univariate) -> tuple[float, float]:
    low, inner_low, inner_high, high = dist.ppf([0.0005, 0.1, 0.9, 0.9995])
    reach = 2 * (inner_high - inner_low) or np.inf
    return max(low, inner_low - reach), min(high, inner_high + reach)


def _grid(dist: Univariate, limits: tuple[float, float]) -> Floats:
    low, high = limits
    if dist.discrete:
        return np.unique(np.linspace(np.ceil(low), np.floor(high), _POINTS).round())
    return low + (np.arange(_POINTS) + 0.5) * (high - low) / _POINTS


def _draw(ax: Axes, dist: Univariate, limits: tuple[float, float], **style: Any) -> Any:
    x = _grid(dist, limits)
    if dist.discrete:
        whole_ticks(ax.xaxis)
    if dist.discrete and len(x) <= 60:
        [line] = ax.plot(x, dist.pdf(x), "o", markersize=4, **style)
        ax.vlines(x, 0, dist.pdf(x), color=line.get_color(), linewidth=1)
        return line
    return ax.plot(x, dist.pdf(x), **style)[0]


def _fitted(fit: DistributionFit[Any], ax: Axes | None) -> Axes:
    batch, dist = sample_of(fit), fit.dist
    ax, (x, weights), name = axes(ax), batch[:2], fit._column or "Value"
    has_atom = not dist.discrete and np.any(dist._has_mass_at(x))
    if has_atom or batch.truncated is not None or np.less(*batch.limits()).any():
        values, after, start, last = estimated_survival(batch)
        # The QQ plot shows the far tail, which here would squash the rest.
        first, end = values[0], min(bulk(np.append(x[np.isfinite(x)], last))[1], last)
        end = max(end, first) if batch.upper is None else last
        kept = np.unique(np.searchsorted(values, np.linspace(first, end, 2000), "right") - 1)
        corners = np.append(values[kept], end), after[np.append(kept, kept[-1])]
        [steps] = ax.step(*corners, where="post", color="C0")
        grid = _grid(dist, (first, end))
        style = "steps-post" if dist.discrete else "default"
        fitted = np.exp(dist.logsf(grid) - dist.logsf(start))
        [line] = ax.plot(grid, fitted, color="C1", drawstyle=style)
        legend = [(steps, "Kaplan-Meier" if batch.upper is None else "Turnbull"), (line, "fitted")]
        return label(ax, name, "Share beyond", repr(dist), legend)
    bars, edges = histogram(ax, x, weights, whole=dist.discrete)
    line = _draw(ax, dist, (edges[0], edges[-1]), color="C1")
    ax.set_ylim(0, min(ax.get_ylim()[1], 2 * bars.get_data().values.max()))
    return label(ax, name, _height_name(dist), repr(dist), [(bars, "observed"), (line, "fitted")])
