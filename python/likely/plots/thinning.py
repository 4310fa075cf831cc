"""Any number of rows as a bounded number of marks, with the outliers kept."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from likely._types import Array, Floats, Indices
from likely.plots.canvas import Axes
from likely.randomness import Generator

#: Up to so many points are drawn as they are.
FEW = 2000
_COLUMNS, _ROWS = 120, 90
_BLOCK = 1 << 15
_PILOT = 50_000


def gathered(values: Any) -> Floats:
    """One array from a result that may come in batches or on Dask."""
    return np.asarray(joined(list(values)) if isinstance(values, Iterator) else values)


def joined(parts: Sequence[Any]) -> Any:
    return parts[0] if len(parts) == 1 or parts[0] is None else np.concatenate(parts)


def chance() -> Generator:
    """The same numbers each time, from a seed that did not also make the user's data."""
    return np.random.default_rng(0x9E3779B97F4A7C15)


def pilot(count: int, size: int = _PILOT) -> Indices:
    """A random row from each of `size` runs. A plain stride could fall in step with the data."""
    if count <= 2 * size:
        return np.arange(count)
    edges = np.arange(size + 1) * count // size
    return np.asarray(edges[:-1] + (chance().random(size) * np.diff(edges)).astype(np.intp))


def blocks(count: int) -> Iterator[slice]:
    """Runs of rows whose temporaries stay in the cache."""
    return (slice(first, first + _BLOCK) for first in range(0, count, _BLOCK))


def span(values: Array) -> tuple[float, float]:
    """The least and the greatest finite value."""
    low, high = float(values.min(initial=np.inf)), float(values.max(initial=-np.inf))
    if not np.isfinite([low, high]).all():
        finite = values[np.isfinite(values)]
        return span(finite) if len(finite) else (0.0, 0.0)
    return low, high


def cells(values: Array, limits: tuple[float, float], count: int) -> Array:
    """Which of `count` equal steps between the limits each value is in."""
    low, high = limits
    places = np.subtract(values, low, dtype=float)
    places /= (high - low) / count or 1.0
    # Processors convert to narrow integers several at a time.
    return np.minimum(places.astype(np.int32), count - 1)


def scatter(ax: Axes, x: Floats, y_of: Callable[[Any], Floats]) -> None:
    """Past a few points, one from each cell of a fine grid, darker where the cell holds more.

    `y_of(rows)` works out y as it is needed, since fresh memory costs more than arithmetic.
    """
    if len(x) <= FEW:
        size = 18 if len(x) < 300 else 7
        ax.scatter(x, y_of(slice(None)), s=size, color="C0", alpha=0.7, linewidths=0)
        return
    from matplotlib.colors import LinearSegmentedColormap, LogNorm

    across, size = span(x), _COLUMNS * _ROWS
    up = span(np.array([span(y_of(part)) for part in blocks(len(x))]))
    counts, chosen = np.zeros(size + 1, np.intp), np.zeros(size + 1, np.intp)
    for part in blocks(len(x)):
        y = y_of(part)
        with np.errstate(invalid="ignore"):
            cell = cells(x[part], across, _COLUMNS) * _ROWS + cells(y, up, _ROWS)
        if not (finite := np.isfinite(x[part]) & np.isfinite(y)).all():
            cell[~finite] = size
        own = np.bincount(cell, minlength=size + 1)
        if own[counts == 0].any():
            chosen[cell] = np.arange(part.start, part.start + len(cell))
        counts += own
    order = np.argsort(counts[:size], kind="stable")
    order = order[counts[order] > 0]
    shades = LinearSegmentedColormap.from_list("rows", ["#7fb2d8", "#1f77b4", "#081d3a"])
    norm, rows = LogNorm(1, max(counts[:size].max(), 10)), chosen[order]
    ax.scatter(x[rows], y_of(rows), s=9, c=counts[order], cmap=shades, norm=norm, linewidths=0)


def binned_means(x: Array, y: Array, weights: Any = None, bins: int = 30) -> Floats:
    """Rows of the mean x, the mean y and the weight: at each x if few, or else in quantiles."""
    sample = x[pilot(len(x))]
    edges = np.unique(sample[np.isfinite(sample)])
    if len(edges) > bins:
        edges = np.unique(np.quantile(sample[np.isfinite(sample)], np.arange(bins) / bins))
    # Fitted values that differ by rounding alone belong together.
    edges = edges[np.diff(edges, prepend=-np.inf) > 1e-13 * np.abs(edges)]
    # A binary search for each row would cost more than all else, so a large sample stands in.
    rows = pilot(len(x), 8 * _PILOT)
    x, y, weights = x[rows], y[rows], np.ones(len(rows)) if weights is None else weights[rows]
    good = np.isfinite(x) & np.isfinite(y)
    group, weights = np.searchsorted(edges[1:], x[good], "right"), weights[good]
    totals = np.array([np.bincount(group, weights * column) for column in (x[good], y[good], 1)])
    totals = totals[:, totals[2] > 0].astype(float)
    totals[:2] /= totals[2]
    return totals


def bulk(values: Array) -> tuple[float, float]:
    """The range of the values, less any that lie so far out as to squash the rest."""
    low, high = span(values)
    sample = values[pilot(len(values))]
    sample = sample[np.isfinite(sample)].astype(float)
    if not len(sample):
        return low, high
    inner = np.quantile(sample, [0.05, 0.95])
    reach = 1.5 * np.ptp(inner) or np.inf
    return max(low, inner[0] - reach), min(high, inner[1] + reach)


def histogram(
    ax: Axes,
    values: Array,
    weights: Any = None,
    whole: bool = False,
    peak: bool = False,
    **style: Any,
) -> tuple[Any, Floats]:
    """Draws a density. Values beyond its edges, which it returns, are counted at the margins.

    Args:
        whole: The values are whole numbers.
        peak: Scale the highest bar to 1 instead, to stand beside another. The counts then become
            the label of the bars, since a margin may belong to the other.
    """
    low, high = bulk(values)
    count = int(np.clip(2.5 * len(values) ** (1 / 3), 5, 80))
    distinct = np.unique(values[pilot(len(values))])
    # Values on a lattice need whole steps of it in each bar, or the bars would comb.
    spacings = np.diff(distinct[np.isfinite(distinct)])
    spacings = spacings[spacings > 1e-9 * (high - low)]
    step = 1.0 if whole else spacings.min(initial=np.inf)
    if whole or (
        len(spacings) > 1 and np.allclose(spacings / step, np.rint(spacings / step), atol=1e-3)
    ):
        low = distinct[distinct >= low][0] - step / 2 if not whole else np.floor(low) - 0.5
        width = step * np.ceil((high - low) / step / max(count, 40 * whole))
        count = int((high - low) // width) + 1
        high = low + count * width
    elif high - low < 1e-12 * abs(high) or high == low:
        low, high, count = low - (abs(low) / 20 or 0.5), high + (abs(low) / 20 or 0.5), 5
    totals, outside = np.zeros(count), np.zeros(2, np.intp)
    for part in blocks(len(values)):
        own, shares = values[part], None if weights is None else weights[part]
        inside = (own >= low) & (own <= high)
        if not inside.all():
            outside += np.count_nonzero(own < low), np.count_nonzero(own > high)
            own, shares = own[inside], None if shares is None else shares[inside]
        totals += np.bincount(cells(own, (low, high), count), shares, count)
    edges = np.linspace(low, high, count + 1)
    total = len(values) if weights is None else weights.sum(dtype=float)
    heights = totals / (totals.max() if peak else total * (high - low) / count)
    bars = ax.stairs(heights, edges, fill=True, **{"color": "C0", "alpha": 0.45, **style})
    notes = {
        side: f"{outside[side]:,} more, to {values.max() if side else values.min():.4g}"
        for side in np.flatnonzero(outside).tolist()
    }
    if peak:
        bars.set_label("; ".join(notes.values()))
        return bars, edges
    for side, words in notes.items():
        ax.annotate(
            f"{words} →" if side else f"← {words}",
            (0.01 + 0.98 * side, 0.12 + 0.06 * len(ax.texts)),
            xycoords="axes fraction",
            ha="right" if side else "left",
            fontsize="small",
        )
    return bars, edges
