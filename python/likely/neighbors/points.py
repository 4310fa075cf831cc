"""Arrays and data frames as matrices of finite points, one a row."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from likely._types import Array
from likely.data.arrays import as_matrix, is_number, require_finite
from likely.data.containers import is_pandas
from likely.data.frames import Frame, data_columns, is_frame
from likely.errors import InputError, listing
from likely.pickling import stored

Columns: TypeAlias = tuple[str, ...] | None


def columns_of(data: Any, name: str) -> Columns:
    """The column names of a data frame, and None for anything else."""
    if isinstance(data, np.ndarray):
        return tuple(data.dtype.names) if data.dtype.names else None
    for method, kind in (("toarray", "sparse"), ("collect", "lazy"), ("compute", "lazy")):
        if hasattr(type(data), method):
            raise InputError(
                f"{name} is {kind}, but points must be dense and in memory. Pass {name}.{method}()."
            )
    return tuple(data_columns(Frame(data))) if is_frame(data) else None


def as_points(data: Any, name: str, columns: Columns = None, *, least: int = 1) -> Array:
    """At least `least` finite points. A data frame gives the named `columns`, or else all."""
    return read_points(data, name, columns_of(data, name), columns, least)


def read_points(
    data: Any, name: str, names: Columns, columns: Columns = None, least: int = 1
) -> Array:
    """As `as_points`, given the `names` of all the columns."""
    if names is None:
        columns, points = None, as_matrix(data, name)
    else:
        columns = names if columns is None else columns
        points = _from_frame(data, name, names, columns)
    if points.size == 0:
        raise InputError(f"{name} is empty: its shape is {points.shape}. Pass one point a row.")
    if len(points) < least:
        raise InputError(f"{name} needs at least {least} rows, but it has {len(points)}.")
    finite = np.isfinite(points)
    if np.count_nonzero(finite) < points.size:
        if columns:
            column = int(np.argmin(finite[np.argmin(finite.all(axis=1))]))
            require_finite(points[:, column], f"{name}[{columns[column]!r}]")
        require_finite(points[:, 0] if np.ndim(data) == 1 else points, name)
    return points


def _from_frame(data: Any, name: str, names: Sequence[str], wanted: Sequence[str]) -> Array:
    known = set(names)
    if missing := [column for column in wanted if column not in known]:
        raise InputError(
            f"{name} has no column {listing(missing)}. Its columns are {listing(names)}. "
            "Rename them, or pass an array to match columns by position."
        )
    frame = Frame(data)
    if not wanted or frame.rows == 0:
        return np.empty((frame.rows or 0, len(wanted)))
    frame.read(wanted)
    return np.array([frame.numbers(column) for column in wanted], dtype=np.float64).T


def _row_as_frame(data: Any, columns: tuple[str, ...]) -> Any:
    """One row of a frame, as a pandas Series or a dict of numbers, is one point and not a line."""
    if isinstance(data, Mapping):
        is_row = all(map(is_number, data.values()))
    else:
        labels = data.index if is_pandas(data) and data.ndim == 1 else None
        is_row = labels is not None and labels.inferred_type == "string" and columns[0] in labels
    return {label: [value] for label, value in data.items()} if is_row else data


def as_points_like(
    data: Any, name: str, other: str, width: int, columns: Columns, *, strict: bool = False
) -> Array:
    """Points in the space of `other`. Frames match by name, or if they share none by position."""
    if columns:
        data = _row_as_frame(data, columns)
    names = columns_of(data, name)
    if columns is not None and not strict and set(columns).isdisjoint(names or ()):
        columns = None
    points = read_points(data, name, names, columns)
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
    columns, others = columns_of(x, first), columns_of(y, second)
    points = read_points(x, first, columns)
    if columns and others and set(columns) < set(others):
        spare = [column for column in others if column not in columns]
        raise InputError(f"{first} has no column {listing(spare)}. Drop it from {second} too.")
    return points, as_points_like(y, second, first, points.shape[1], columns)


@stored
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
