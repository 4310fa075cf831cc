"""Arrays and data frames as matrices of finite points, one a row."""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from likely._types import Array
from likely.data.arrays import as_matrix, as_vector, require_finite
from likely.errors import InputError, listing

Columns: TypeAlias = tuple[Hashable, ...] | None


def columns_of(data: Any) -> Columns:
    """The column names of a data frame, and None for anything else."""
    if type(data) is np.ndarray:
        return None
    if isinstance(data, Mapping):
        return tuple(data)
    for attribute in ("column_names", "columns"):
        if hasattr(type(data), attribute) and hasattr(type(data), "shape"):
            return tuple(getattr(data, attribute))
    return None


def as_points(data: Any, name: str, columns: Columns = None, *, least: int = 1) -> Array:
    """At least `least` finite points. A data frame gives the named `columns`, or else all."""
    if type(data) is not np.ndarray:
        _require_in_memory(data, name)
    present = columns_of(data)
    if present is not None:
        columns = present if columns is None else columns
        points = _from_frame(data, name, present, columns)
    else:
        points = as_matrix(data, name)
    if points.size == 0:
        raise InputError(f"{name} is empty: its shape is {points.shape}. Pass one point a row.")
    if len(points) < least:
        raise InputError(f"{name} needs at least {least} rows, but it has {len(points)}.")
    finite = np.isfinite(points)
    if not finite.all():
        column = int(np.argmin(finite[np.argmin(finite.all(axis=1))]))
        if present is not None and columns is not None:
            require_finite(points[:, column], f"{name}[{columns[column]!r}]")
        require_finite(points[:, 0] if np.ndim(data) == 1 else points, name)
    return points


def _require_in_memory(data: Any, name: str) -> None:
    for method, kind in (("toarray", "sparse"), ("collect", "lazy"), ("compute", "lazy")):
        if hasattr(type(data), method):
            raise InputError(
                f"{name} is {kind}, but points must be dense and in memory. Pass {name}.{method}()."
            )


def _from_frame(
    frame: Any, name: str, present: Sequence[Hashable], wanted: Sequence[Hashable]
) -> Array:
    counts = Counter(present)
    if missing := [column for column in wanted if column not in counts]:
        raise InputError(
            f"{name} has no column {listing(missing)}. Its columns are {listing(present)}. "
            "Rename them, or pass an array to match columns by position."
        )
    if repeated := {column: None for column in wanted if counts[column] > 1}:
        raise InputError(f"{name} has several columns named {listing(repeated)}. Rename them.")
    if not wanted:
        return np.empty((0, 0))
    if hasattr(frame, "iloc"):
        # pandas holds columns of one type as a matrix, and is slow to hand them out one by one.
        frame = frame if wanted == present else frame[list(wanted)]
        types = set(frame.dtypes.array)
        if len(types) == 1 and isinstance(only := types.pop(), np.dtype) and only.kind in "biuf":
            return as_matrix(frame.to_numpy(), name)
    vectors = [as_vector(frame[column], f"{name}[{column!r}]") for column in wanted]
    for column, vector in zip(wanted, vectors, strict=True):
        if len(vector) != len(vectors[0]):
            raise InputError(
                f"The columns of {name} must be equally long, but {wanted[0]!r} has "
                f"{len(vectors[0])} rows and {column!r} has {len(vector)}."
            )
    return np.array(vectors).T


def as_points_like(
    data: Any, name: str, other: str, width: int, columns: Columns, *, strict: bool = False
) -> Array:
    """Points in the space of `other`. Frames match by name, or if they share none by position."""
    if columns is not None and not strict and set(columns).isdisjoint(columns_of(data) or ()):
        columns = None
    points = as_points(data, name, columns)
    if points.shape[1] != width:
        remedy = "Give both the same columns."
        if points.shape == (width, 1):
            remedy = f"A 1-D input is points on a line: give one point the shape (1, {width})."
        raise InputError(
            f"{name} must have the {width} columns of {other}, "
            f"but it has {points.shape[1]}. {remedy}"
        )
    return points


def as_two_samples(x: Any, y: Any, names: Sequence[str]) -> tuple[Array, Array]:
    """Two sets of points in one space. Neither frame may have columns to spare."""
    first, second = names
    points, columns, others = as_points(x, first), columns_of(x), columns_of(y)
    if columns and others and set(columns) < set(others):
        spare = [column for column in others if column not in columns]
        raise InputError(f"{first} has no column {listing(spare)}. Drop it from {second} too.")
    return points, as_points_like(y, second, first, points.shape[1], columns)


def require_same_rows(x: Array, y: Array, names: Sequence[str]) -> None:
    if len(x) != len(y):
        raise InputError(
            f"{names[0]} has {len(x):,} rows but {names[1]} has {len(y):,}. "
            "They must describe the same observations, row by row."
        )


class Standardizer:
    """Gives each column a standard deviation of 1, and leaves a constant one at its scale."""

    def __init__(self, points: Array) -> None:
        # Sorted columns give the same bits in any order of the rows.
        columns = np.array(points.T, dtype=np.float64, order="C")
        for column in columns:
            column.sort()
        self.centre = columns[:, len(points) // 2].copy()
        size = np.maximum(np.abs(columns[:, 0]), np.abs(columns[:, -1]))
        unit = np.ldexp(0.5, np.frexp(size)[1])
        columns /= unit[:, None]
        varies = columns[:, -1] - columns[:, 0] > 4 * np.finfo(np.float64).eps
        self.scale = np.where(varies, columns.std(axis=1) * unit, 1.0)

    def __call__(self, points: Array) -> Array:
        with np.errstate(over="ignore"):
            scores: Array = points - self.centre
            scores /= self.scale
        require_finite(scores, "standardized X", "That value lies too far from the others.")
        return scores
