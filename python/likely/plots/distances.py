"""The concentration of distances in high dimensions."""

from likely.neighbors.concentration import Concentration, ConcentrationCurve
from likely.plots.canvas import Axes, axes, label, log_ticks, require
from likely.plots.styling import styled
from likely.plots.thinning import histogram


@styled
def concentration(result: Concentration, *, ax: Axes | None = None) -> Axes:
    """Each point's distance to its nearest and its farthest. In high dimension the two meet.

    Args:
        result: From `distance_concentration`.
        ax: The axes to draw on. By default, those of a new figure.

    Returns:
        The axes.

    Examples:
        >>> points = np.random.default_rng(0).random((50, 20))
        >>> lk.distance_concentration(points).plot().get_xlabel()
        'Distance (euclidean)'
    """
    require(result, Concentration, "the result of distance_concentration")
    ax, legend = axes(ax), []
    for name, color in (("nearest", "C0"), ("farthest", "C1")):
        bars, _ = histogram(ax, getattr(result, name), color=color, alpha=0.6, peak=True)
        # An outline keeps a very narrow histogram in sight.
        bars.set(edgecolor=color, linewidth=1)
        legend.append((bars, f"{name} ({bars.get_label()})" if bars.get_label() else name))
    ax.set_xlim(left=-0.01 * ax.get_xlim()[1])
    ax.set_ylim(0, 1.3)
    return label(
        ax,
        f"Distance ({result.metric})",
        "Points, relative to the peak",
        "Distance concentration",
        legend,
    )


@styled
def concentration_curve(curve: ConcentrationCurve, *, ax: Axes | None = None) -> Axes:
    """The mean ratio of the nearest to the farthest distance, against dimension.

    Args:
        curve: From `curse_of_dimensionality`.
        ax: The axes to draw on. By default, those of a new figure.

    Returns:
        The axes.

    Examples:
        >>> lk.curse_of_dimensionality(n=20, dimensions=[2, 10], rng=0).plot().get_xlabel()
        'Dimension'
    """
    require(curve, ConcentrationCurve, "the result of curse_of_dimensionality")
    ax, order = axes(ax), curve.dimensions.argsort()
    legend = [
        (ax.plot(curve.dimensions[order], ratios[order], "o-", markersize=4)[0], metric)
        for metric, ratios in curve.ratios.items()
    ]
    log_ticks(ax.xaxis)
    ax.set_ylim(-0.02, 1.02)
    return label(
        ax, "Dimension", "Nearest over farthest distance", "Distance concentration", legend
    )
