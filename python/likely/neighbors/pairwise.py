"""All the distances within a set of points or between two: the matrix, or just its summary."""

from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from likely._native import core
from likely._types import Array, Floats, Indices
from likely.arguments import as_count
from likely.data.arrays import as_vector, first_cell, to_numpy
from likely.data.memory import require_memory
from likely.errors import InputError
from likely.neighbors.metrics import in_range, metric_name, power_of
from likely.neighbors.points import as_points, as_two_samples
from likely.results.report import Report, Result

if TYPE_CHECKING:
    import pandas as pd

_MOST_BINS = 10**6
_MOST_BINS_SHOWN = 30


def _as_sets(X: Any, Y: Any, least: int) -> tuple[Array, Array | None]:
    return (as_points(X, "X", least=least), None) if Y is None else as_two_samples(X, Y, "XY")


def pairwise_distances(
    X: Any, Y: Any = None, *, metric: str = "euclidean", p: float | None = None
) -> Floats:
    """The matrix of distances between two sets of points, or within one.

    Args:
        X: One point a row.
        Y: Other points with the same columns. By default, `X` itself.
        metric: "euclidean", "manhattan", "chebyshev" or "minkowski".
        p: The power of "minkowski", at least 1.

    Returns:
        An array with a row for each row of `X` and a column for each row of `Y`.

    Examples:
        >>> lk.pairwise_distances([[0, 0], [3, 4]])
        array([[0., 5.],
               [5., 0.]])
    """
    power = power_of(metric, p)
    x, y = _as_sets(X, Y, least=1)
    rows, columns = len(x), len(x if y is None else y)
    require_memory(
        8 * rows * columns,
        f"A matrix of {rows:,} by {columns:,} distances",
        "Pass X in batches, or use distance_summary or KDTree, which store no matrix.",
    )
    return core.spatial.distance_matrix(x, y, power)


class DistanceSummary(Result):
    """The distribution of pairwise distances, from `distance_summary`.

    Attributes:
        count: The number of pairs.
        mean: The mean distance.
        std: The standard deviation, with divisor `count`.
        min: The least distance.
        max: The greatest distance.
        histogram: The number of pairs in each bin, or None without bins.
        edges: The edges of the bins, or None.
        metric: The name of the metric.

    Examples:
        >>> lk.distance_summary([0, 1, 3], bins=2).histogram
        array([1, 2])
    """

    count: int
    mean: float
    std: float
    min: float
    max: float
    histogram: Indices | None
    edges: Floats | None
    metric: str

    def __init__(self, **members: object) -> None:
        self._set(**members)

    def table(self) -> "pd.DataFrame":
        """The histogram: the `lower` and `upper` edge of each bin, and its `count`."""
        import pandas as pd

        if self.edges is None:
            raise InputError("There is no histogram. Pass bins= to distance_summary.")
        edges = self.edges
        return pd.DataFrame({"lower": edges[:-1], "upper": edges[1:], "count": self.histogram})

    def summary(self) -> Report:
        names = ("metric", "count", "mean", "std", "min", "max")
        title, facts = "Pairwise distances", {name: getattr(self, name) for name in names}
        if self.edges is None:
            return Report(title, facts)
        if len(self.edges) - 1 > _MOST_BINS_SHOWN:
            return Report(title, facts, notes=[f"table() lists the {len(self.edges) - 1:,} bins."])
        rows = [f"{lower:.6g} to {upper:.6g}" for lower, upper in pairwise(self.edges)]
        return Report(title, facts, rows, {"count": self.histogram})


def _as_bins(bins: Any) -> int | Floats:
    if to_numpy(bins, "bins").ndim == 0:
        count = as_count(bins, "bins")
        result: int | Floats = count
    else:
        result = edges = as_vector(bins, "bins").copy()
        count = len(edges) - 1
        falls = np.isnan(edges)
        falls[1:] |= edges[1:] <= edges[:-1]
        if falls.any():
            raise InputError(
                f"The edges in bins must rise, but {first_cell('bins', edges, falls)}."
            )
    if not 1 <= count <= _MOST_BINS:
        raise InputError(
            f"bins must give 1 to {_MOST_BINS:,} bins, but it gives {max(count, 0):,}."
        )
    return result


def distance_summary(
    X: Any, Y: Any = None, bins: Any = None, *, metric: str = "euclidean", p: float | None = None
) -> DistanceSummary:
    """Summarise all pairwise distances without storing them.

    Args:
        X: One point a row. Alone, each pair of its rows counts once.
        Y: Other points. Each is then paired with each row of `X`.
        bins: Adds a histogram, as in `numpy.histogram`: a number of equal bins, or their edges.
        metric: "euclidean", "manhattan", "chebyshev" or "minkowski".
        p: The power of "minkowski", at least 1.

    Returns:
        The `count`, `mean`, `std`, `min` and `max` of the distances, and any `histogram`.

    Examples:
        >>> summary = lk.distance_summary([[0, 0], [3, 4], [6, 8]])
        >>> summary.count, round(summary.mean, 2), summary.max
        (3, 6.67, 10.0)
    """
    power = power_of(metric, p)
    x, y = _as_sets(X, Y, least=2)
    edges = None if bins is None else _as_bins(bins)
    mean, std, least, most = in_range(core.spatial.summarize, x, y, power)
    if isinstance(edges, int):
        margin = 0.5 if least == most else 0
        edges = np.linspace(least - margin, most + margin, edges + 1)
    return DistanceSummary(
        count=len(x) * (len(x) - 1) // 2 if y is None else len(x) * len(y),
        mean=mean,
        std=std,
        min=least,
        max=most,
        histogram=None if edges is None else core.spatial.histogram(x, y, power, edges),
        edges=edges,
        metric=metric_name(power),
    )
