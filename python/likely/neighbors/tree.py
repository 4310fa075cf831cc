"""Exact nearest-neighbour and radius queries."""

from contextlib import suppress
from typing import Any

import numpy as np

from likely._native import core
from likely._types import Array, Floats, Indices
from likely.arguments import as_count
from likely.data.arrays import as_numbers, first_cell
from likely.data.memory import SMALL, recently_available_bytes, require_memory
from likely.errors import InputError, check_choice
from likely.neighbors.metrics import metric_name, power_of
from likely.neighbors.points import Columns, as_points_like, columns_of, read_points
from likely.results.report import Report, Result

_ROUTES = ("auto", "tree", "exhaustive")
_MOST_POINTS = 2**31 - 1
# A distance and an index.
_NEIGHBOUR_BYTES = 16
_FEW_NEIGHBOURS = SMALL // _NEIGHBOUR_BYTES


def as_k(k: object, points: int, name: str = "k") -> int:
    count = as_count(k, name)
    if count > points:
        raise InputError(
            f"{name}={count} is more than the number of points, {points}. "
            f"Choose {name} from 1 to {points}."
        )
    return count


def _require_room(points: Array) -> None:
    size = 11 * points.size + 27 * len(points)
    require_memory(size, "The tree's copy of the points", "Use fewer points or columns.")


class KDTree(Result):
    """An index of points for exact nearest-neighbour and radius queries.

    It keeps its own copy of the points.

    Args:
        points: One point a row, as an array or a data frame. A vector is points on a line.
        metric: "euclidean", "manhattan", "chebyshev" or "minkowski".
        p: The power of "minkowski", at least 1.
        leaf_size: The most points in a leaf. It affects only the speed.
        search: "auto" switches to a blocked exhaustive search wherever that is faster. "tree" and
            "exhaustive" fix the method. The answers are the same.

    Attributes:
        shape: The numbers of points and of columns.
        columns: The names of the columns, if the points came in a data frame.

    Examples:
        >>> tree = lk.KDTree([[0, 0], [3, 4], [6, 8]])
        >>> tree.query([[3, 3]], k=1)
        (array([[1.]]), array([[1]]))
    """

    shape: tuple[int, int]
    columns: Columns
    _tree: "core.spatial.Tree"
    _power: float
    _leaf_size: int
    _route: int

    def __init__(
        self,
        points: Any,
        metric: str = "euclidean",
        *,
        p: float | None = None,
        leaf_size: int | None = None,
        search: str = "auto",
    ) -> None:
        power = power_of(metric, p)
        leaf = 0 if leaf_size is None else min(as_count(leaf_size, "leaf_size"), _MOST_POINTS)
        check_choice("search", search, _ROUTES)
        tree, array, columns = None, points, columns_of(points, "points")
        if type(points) is np.ndarray and points.ndim:
            _require_room(points)
            # The core checks as it copies, on all threads. Python looks only to name the fault.
            with suppress(TypeError, ValueError):
                tree = core.spatial.build(points, power, leaf)
        if tree is None:
            array = read_points(points, "points", columns)
            if len(array) > _MOST_POINTS:
                raise InputError(f"A tree holds at most {_MOST_POINTS:,} points. Split them up.")
            _require_room(array)
            tree = core.spatial.build(array, power, leaf)
        self._set(
            shape=array.shape if array.ndim == 2 else (len(array), 1),
            columns=columns,
            _tree=tree,
            _power=power,
            _leaf_size=leaf,
            _route=_ROUTES.index(search),
        )

    def query(self, queries: Any, k: int = 5) -> tuple[Floats, Indices]:
        """Find the `k` nearest points to each query. Ties go to the lowest row.

        Args:
            queries: One point a row.
            k: The number of neighbours.

        Returns:
            The distances and the row numbers, each of shape (queries, k), nearest first.

        Examples:
            >>> distances, rows = lk.KDTree([[0, 0], [3, 4], [6, 8]]).query([[6, 8]], k=2)
            >>> distances.tolist(), rows.tolist()
            ([[0.0, 5.0]], [[2, 1]])
        """
        k = as_k(k, len(self))
        if type(queries) is np.ndarray:
            with suppress(TypeError, ValueError):
                return self._nearest(queries, k)
        return self._nearest(self._as_queries(queries), k)

    def _nearest(self, points: Array, k: int) -> tuple[Floats, Indices]:
        if k * len(points) > _FEW_NEIGHBOURS:
            require_memory(
                _NEIGHBOUR_BYTES * k * len(points),
                f"{k:,} neighbours of {len(points):,} queries",
                "Lower k, or pass the queries in batches.",
            )
        return core.spatial.query(self._tree, points, k, self._route)

    def query_radius(self, queries: Any, r: Any) -> tuple[list[Floats], list[Indices]]:
        """Find all points within distance `r` of each query, the boundary included.

        Args:
            queries: One point a row.
            r: One radius, or one for each query.

        Returns:
            The distances and the row numbers. Each is a list of one array a query, nearest first.

        Examples:
            >>> lk.KDTree([[0, 0], [3, 4], [6, 8]]).query_radius([[0, 0]], r=5)
            ([array([0., 5.])], [array([0, 1])])
        """
        points = self._as_queries(queries)
        radii = _as_radii(r, len(points))
        most = len(points) * len(self)
        if most > _FEW_NEIGHBOURS:
            most = recently_available_bytes() * 3 // 4 // _NEIGHBOUR_BYTES
        found = core.spatial.query_radius(self._tree, points, radii, self._route, most)
        if found is None:
            raise InputError(
                f"The {len(points):,} queries have more than {most:,} neighbours within r, which "
                "would not fit in memory. Lower r, or pass the queries in batches."
            )
        return found

    @property
    def points(self) -> Floats:
        """A copy of the points, in their original order."""
        return core.spatial.points(self._tree)

    def summary(self) -> Report:
        facts = {"points": len(self), "columns": self.shape[1], "metric": metric_name(self._power)}
        return Report("KD-tree", facts)

    def _as_queries(self, queries: Any) -> Array:
        return as_points_like(queries, "queries", "the tree", self.shape[1], self.columns)

    def __len__(self) -> int:
        return self.shape[0]

    # Building is about as quick as reading a stored tree, and the points suit any processor.
    def __getstate__(self) -> dict[str, object]:
        return {**self.__dict__, "_tree": self.points}

    def __setstate__(self, members: dict[str, Any]) -> None:
        super().__setstate__(members)
        points = np.require(vars(self)["_tree"], requirements="A")
        self._set(_tree=core.spatial.build(points, self._power, self._leaf_size))


def _as_radii(r: Any, queries: int) -> Floats:
    radii = as_numbers(r, "r")
    if radii.shape not in ((), (queries,)):
        raise InputError(
            f"r must be one radius, or one for each of the {queries:,} queries, "
            f"but its shape is {radii.shape}."
        )
    if (bad := ~(radii >= 0)).any():
        raise InputError(f"r must be at least 0, but {first_cell('r', radii, np.asarray(bad))}.")
    return np.full(queries, radii)
