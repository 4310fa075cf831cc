"""Labels of groups and strata as integer codes."""

from collections.abc import Callable
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from likely._types import Array, Indices
from likely.data.arrays import to_numpy
from likely.data.columns import Column, missing_rows, read_column
from likely.data.factors import Factor, level_order
from likely.data.frames import Frame, data_columns, is_frame
from likely.errors import InputError


class Labels(NamedTuple):
    """`levels[codes]` gives the labels back."""

    codes: Indices
    levels: Array


def as_labels(values: object, name: str, rows: int | None = None) -> Labels:
    """One label a row. Several columns are crossed into one label, a tuple."""
    columns = _read(values, name)
    coded = []
    for key, (column, source) in columns.items():
        label = name if len(columns) == 1 else key
        if rows is not None and len(column) != rows:
            raise InputError(f"{label} needs {rows} labels, one a row, but it has {len(column)}.")
        if (gaps := missing_rows(column)) is not None:
            raise InputError(f"{label}[{gaps.argmax()}] is missing. Label or remove that row.")
        coded.append(_encode_huge(column, source) or encode(column))
    if not coded:
        raise InputError(f"{name} has no columns. Pass one label a row.")
    if len(coded) == 1:
        return coded[0]
    codes = coded[0].codes
    for labels in coded[1:]:
        crossed = codes * len(labels.levels) + labels.codes
        _, first, codes = np.unique(crossed, return_index=True, return_inverse=True)
    cells = zip(*(labels.levels[labels.codes[first]].tolist() for labels in coded), strict=True)
    return Labels(codes, np.fromiter(cells, dtype=object, count=len(first)))


def columns_of(values: Any, name: str) -> dict[str, Column]:
    """The columns of a frame, a dict, a matrix or a single vector, by name."""
    return {key: column for key, (column, _) in _read(values, name).items()}


def _read(values: Any, name: str) -> dict[str, tuple[Column, Callable[[], Any]]]:
    """Each column, and a way to get it as it was given."""
    if is_frame(values):
        frame = Frame(values)
        return {
            key: (frame.column(key), partial(_source_in, frame, key)) for key in data_columns(frame)
        }
    array = values
    if isinstance(values, list | tuple | np.ndarray):
        array = to_numpy(values, name)
        if array.ndim == 2:
            return {
                f"{name}[:, {j}]": (read_column(own, name), partial(_column_at, values, j))
                for j, own in enumerate(array.T)
            }
    return {str(getattr(array, "name", None) or name): (read_column(array, name), lambda: values)}


def _source_in(frame: Frame, key: str) -> Any:
    return frame._data[frame._labels[key]]


def _column_at(matrix: Any, place: int) -> Array:
    return np.array(matrix, dtype=object)[:, place]


def _encode_huge(column: Column, source: Callable[[], Any]) -> Labels | None:
    """For integers, such as hashes, that were read as floats and may so have become equal."""
    if isinstance(column, Factor) or column.dtype.kind != "f":
        return None
    if np.abs(column).max(initial=0) < 2**53:
        return None
    given = source()
    exact = np.array(given if isinstance(given, list | tuple) else np.asarray(given), dtype=object)
    if not isinstance(exact.flat[np.abs(column).argmax()], Integral):
        return None
    levels, codes = np.unique(exact.ravel(), return_inverse=True)
    return Labels(codes, levels)


def encode(column: Column) -> Labels:
    """The levels that occur in a column with no gaps, sorted unless it declares an order."""
    if not isinstance(column, Factor):
        if column.dtype.kind in "iu" and len(column):
            low = int(column.min())
            if int(column.max()) - low < len(column):
                # Counting is quicker than sorting.
                codes = np.subtract(column, low, dtype=np.intp)
                seen = np.bincount(codes) > 0
                levels = (seen.nonzero()[0] + low).astype(column.dtype)
                return Labels(
                    codes if len(levels) == len(seen) else (seen.cumsum() - 1)[codes], levels
                )
        levels, codes = np.unique(column, return_inverse=True)
        return Labels(codes, levels)
    present = np.flatnonzero(column.present()).tolist()
    found = list(dict.fromkeys(column.levels[code] for code in present))
    if not column.ordered:
        found.sort(key=level_order)
    codes = column.positions("", found, None).astype(np.intp)[column.codes]
    return Labels(codes, np.array(found, dtype=bool if column.is_logical else object))
