"""How near the nearest point is beside the farthest, and how that changes with dimension."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import numpy as np

from likely._native import core
from likely._types import Array, Floats, Indices
from likely.arguments import as_count
from likely.data.arrays import to_numpy
from likely.data.labels import in_order
from likely.data.memory import require_memory
from likely.errors import InputError, check_choice
from likely.neighbors.metrics import metric_name, power_of
from likely.neighbors.points import Standardizer, as_points
from likely.randomness import Seed, generator
from likely.results.figures import plotted_by
from likely.results.report import Report, Result

if TYPE_CHECKING:
    import pandas as pd

_DIMENSIONS = (1, 2, 3, 5, 10, 20, 50, 100, 200, 500, 1000)
_READING = "Near 1, the nearest point is hardly nearer than the farthest."


class Concentration(Result):
    """Each point's distance to the nearest and to the farthest of the others.

    Attributes:
        nearest: The distance to the nearest other point.
        farthest: The distance to the farthest point.
        ratio: nearest / farthest, and NaN if all the points coincide.
        metric: The name of the metric.

    Examples:
        >>> lk.distance_concentration([0, 1, 5]).farthest
        array([5., 4., 5.])
    """

    nearest: Floats
    farthest: Floats
    ratio: Floats
    metric: str

    plot = plotted_by("concentration")

    def __init__(self, points: Array, power: float) -> None:
        nearest, farthest = core.spatial.extremes(points, power)
        with np.errstate(invalid="ignore", under="ignore"):
            ratio = nearest / farthest
        self._set(nearest=nearest, farthest=farthest, ratio=ratio, metric=metric_name(power))

    def _columns(self) -> dict[str, Floats]:
        return {"nearest": self.nearest, "farthest": self.farthest, "ratio": self.ratio}

    def table(self) -> "pd.DataFrame":
        """One row a point."""
        import pandas as pd

        return pd.DataFrame(self._columns())

    def summary(self) -> Report:
        columns = self._columns()
        return Report(
            "Distance concentration",
            {"points": len(self.ratio), "metric": self.metric},
            list(columns),
            {
                statistic.__name__: [statistic(values) for values in columns.values()]
                for statistic in (np.min, np.median, np.mean, np.max)
            },
            [_READING],
        )


def distance_concentration(
    X: Any, *, metric: str = "euclidean", p: float | None = None
) -> Concentration:
    """Compare each point's nearest neighbour with its farthest.

    Args:
        X: One point a row.
        metric: "euclidean", "manhattan", "chebyshev" or "minkowski".
        p: The power of "minkowski", at least 1.

    Returns:
        The `nearest` and `farthest` distance of each row, and their `ratio`.

    Examples:
        >>> lk.distance_concentration([0, 1, 5]).ratio
        array([0.2 , 0.25, 0.8 ])
    """
    power = power_of(metric, p)
    return Concentration(as_points(X, "X", least=2), power)


class ConcentrationCurve(Result):
    """The mean ratio of nearest to farthest distance, from `curse_of_dimensionality`.

    Attributes:
        dimensions: The numbers of columns that were tried.

    Examples:
        >>> list(lk.curse_of_dimensionality(dimensions=[2, 10], rng=0).ratios)
        ['euclidean', 'manhattan']
    """

    dimensions: Indices
    _metrics: list[str]
    _ratios: Floats
    _source: str

    plot = plotted_by("concentration_curve")

    def __init__(self, dimensions: Indices, ratios: Mapping[str, list[float]], source: str) -> None:
        values = np.array(list(ratios.values()))
        self._set(dimensions=dimensions, _metrics=list(ratios), _ratios=values, _source=source)

    @property
    def ratios(self) -> Mapping[str, Floats]:
        """For each metric, the ratio at each of `dimensions`."""
        return MappingProxyType(dict(zip(self._metrics, self._ratios, strict=True)))

    def table(self) -> "pd.DataFrame":
        """One row a dimension, and one column a metric."""
        import pandas as pd

        return pd.DataFrame(dict(self.ratios), index=pd.Index(self.dimensions, name="dimension"))

    def summary(self) -> Report:
        title = "Mean ratio of nearest to farthest distance, by dimension"
        rows = self.dimensions.tolist()
        return Report(title, {"points": self._source}, rows, self.ratios, [_READING])


def _as_dimensions(dimensions: Any, width: int | None) -> list[int]:
    if dimensions is None:
        return [*_DIMENSIONS] if width is None else [*(d for d in _DIMENSIONS if d < width), width]
    counts = [
        as_count(d, "Each of dimensions")
        for d in to_numpy(in_order(dimensions), "dimensions").ravel().tolist()
    ]
    if not counts:
        raise InputError("dimensions is empty. Pass numbers of columns, such as [2, 10, 100].")
    if width is not None and max(counts) > width:
        raise InputError(f"dimensions asks for {max(counts)} columns, but X has {width}.")
    return counts


def curse_of_dimensionality(
    X: Any = None,
    *,
    dimensions: Sequence[int] | None = None,
    metrics: Sequence[str] = ("euclidean", "manhattan"),
    p: float | None = None,
    standardize: bool = False,
    n: int = 500,
    distribution: str = "uniform",
    rng: Seed = None,
) -> ConcentrationCurve:
    """Follow the mean ratio of nearest to farthest distance as columns are added.

    Args:
        X: Your points. Dimension d takes the first d columns. None simulates points.
        dimensions: The numbers of columns to try. By default 1, 2, 3, 5, 10, 20, 50 and so on.
        metrics: The metrics to compare.
        p: The power of "minkowski", at least 1.
        standardize: Whether to divide each column by its standard deviation.
        n: How many points to simulate.
        distribution: Of the simulated coordinates: "uniform" or "normal".
        rng: A seed or a NumPy generator.

    Returns:
        The `ratios` of each metric. Near 1, the nearest point is hardly nearer than the farthest.

    Examples:
        >>> curve = lk.curse_of_dimensionality(dimensions=[2, 1000], rng=0)
        >>> curve.ratios["euclidean"].round(1)
        array([0. , 0.9])
    """
    names = (
        list(in_order(metrics))
        if np.iterable(metrics) and not isinstance(metrics, str)
        else [metrics]
    )
    if not names:
        raise InputError("metrics is empty. Pass names such as ['euclidean', 'manhattan'].")
    # Without "minkowski" among the names, a stray p reaches a metric that refuses it.
    spare = None if "minkowski" in names else p
    powers = {name: power_of(name, p if name == "minkowski" else spare) for name in names}
    if X is None:
        check_choice("distribution", distribution, ("uniform", "normal"))
        counts, random = _as_dimensions(dimensions, None), generator(rng)
        shape = (as_count(n, "n", least=2), max(counts))
        require_memory(16 * shape[0] * shape[1], "The simulated points", "Lower n or dimensions.")
        points = random.random(shape) if distribution == "uniform" else random.normal(size=shape)
    else:
        points = as_points(X, "X", least=2)
        counts = _as_dimensions(dimensions, points.shape[1])
    if standardize:
        points = Standardizer(points)(points)
    ratios = {
        name: [float(Concentration(points[:, :d], power).ratio.mean()) for d in counts]
        for name, power in powers.items()
    }
    source = f"{len(points):,}" + (f", simulated {distribution}" if X is None else "")
    return ConcentrationCurve(np.array(counts), ratios, source)
