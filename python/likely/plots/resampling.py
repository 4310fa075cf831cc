"""Distributions that were simulated."""

import numpy as np

from likely.errors import check_choice
from likely.learning.sampling import SamplingDistribution
from likely.plots.canvas import GUIDE, Axes, axes, label, require
from likely.plots.styling import styled
from likely.plots.thinning import histogram
from likely.results.permutation import PermutationResult


@styled
def permutation_null(test: PermutationResult, *, ax: Axes | None = None) -> Axes:
    """The statistic over random arrangements of the data, against the one observed.

    Args:
        test: From a permutation, randomisation or energy test.
        ax: The axes to draw on. By default, those of a new figure.

    Returns:
        The axes.

    Examples:
        >>> lk.permutation_test([1, 2, 4], [3, 5, 8], rng=0).plot().get_xlabel()
        'Statistic'
    """
    require(test, PermutationResult, "the result of a permutation test")
    null, ax = test.null, axes(ax)
    bars, edges = histogram(ax, null)
    legend = [(bars, f"{len(null):,} random arrangements")]
    # A statistic far from the null stands at the margin, so that the null keeps its shape.
    reach = 2 * np.ptp(edges)
    place = float(np.clip(test.statistic, edges[0] - reach, edges[-1] + reach))
    if place == test.statistic:
        mark = ax.axvline(place, color="C3")
    else:
        side = int(test.statistic > place)
        ax.set_xlim(edges[0] - reach / 4 * (1.1 - side), edges[-1] + reach / 4 * (side + 0.1))
        [mark] = ax.plot(0.02 + 0.96 * side, 0.04, "<>"[side], color="C3", transform=ax.transAxes)
    legend.append((mark, f"observed {test.statistic:.4g}, p = {test.p_value:.3g}"))
    ax.set_ylim(0, 1.2 * ax.get_ylim()[1])
    return label(ax, "Statistic", "Density", test._title, legend)


@styled
def sampling_distribution(
    result: SamplingDistribution, name: str | None = None, *, ax: Axes | None = None
) -> Axes:
    """The estimates of one target, with the normal curve that the Cramér-Rao bound allows.

    Args:
        result: From `sampling_distribution`.
        name: The target. By default, the first.
        ax: The axes to draw on. By default, those of a new figure.

    Returns:
        The axes.

    Examples:
        >>> means = lk.sampling_distribution(np.mean, lk.Normal(0, 1), 9, "loc", repeats=50, rng=0)
        >>> means.plot().get_xlabel()
        'loc'
    """
    require(result, SamplingDistribution, "the result of sampling_distribution")
    name = result.names[0] if name is None else name
    check_choice("name", name, result.names)
    j, ax = result.names.index(name), axes(ax)
    truth, bound = (np.atleast_1d(member)[j] for member in (result.truth, result.cramer_rao))
    bars, edges = histogram(ax, result.estimates.reshape(len(result.estimates), -1)[:, j])
    legend = [(bars, "estimates"), (ax.axvline(truth, **GUIDE), "truth")]
    if bound > 0:
        x = np.linspace(edges[0], edges[-1], 400)
        heights = np.exp(-((x - truth) ** 2) / (2 * bound)) / np.sqrt(2 * np.pi * bound)
        legend.append((ax.plot(x, heights, color="C1")[0], "Cramér-Rao bound"))
    return label(ax, name, "Density", "Sampling distribution", legend)
