"""Labels of groups and strata as integer codes."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from likely._types import Array, Indices
from likely.data.arrays import is_number, to_numpy
from likely.data.columns import Column, missing_rows, read_column
from likely.data.factors import Factor, level_order
from likely.data.frames import Frame, data_columns, is_frame
from likely.data.rounded import unrounded
from likely.errors import InputError


class Labels(NamedTuple):
    """`levels[codes]` gives the labels back."""

    codes: Indices
    levels: Array


def as_labels(values: object, name: str, rows: int | None = None) -> Labels:
    """One label a row. Several columns are crossed into one label, a tuple."""
    columns = columns_of(values, name)
    coded = []
    for key, column in columns.items():
        label = name if len(columns) == 1 else key
        if rows is not None and len(column) != rows:
            raise InputError(f"{label} needs {rows} labels, one a row, but it has {len(column)}.")
        if (missing := missing_rows(column)) is not None:
            raise InputError(f"{label}[{missing.argmax()}] is missing. Label or remove that row.")
        coded.append(encode(column))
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


def as_classes(y: Any) -> Labels:
    """The labels of a classifier's response: sorted, and of the type that `y` holds."""
    y = next(iter(y.values())) if isinstance(y, Mapping) and len(y) == 1 else y
    values = y if hasattr(y, "to_numpy") else to_numpy(y, "y")
    shape = getattr(values, "shape", None) or np.shape(values)
    if not shape or shape[1:] not in ((), (1,)):
        raise InputError(f"y must hold one label a row, but its shape is {shape}.")
    kind = values.dtype.kind if isinstance(values, np.ndarray) else None
    # NumPy rounds a list of integers that fit no one integer type, which would merge labels.
    if kind == "T" or (
        kind == "f" and isinstance(y, list | tuple) and (abs(values) >= 2**53).any()
    ):
        values = np.array(y, dtype=object)
    # Bytes need not spell any text.
    codes, levels = as_labels(values.astype(object) if kind == "S" else values, "y")
    rows = np.empty(len(levels), np.intp)
    rows[codes] = np.arange(len(codes))
    classes = to_numpy(values.take(rows) if hasattr(values, "take") else values[rows], "y").ravel()
    # Labels of several types keep the order that they have.
    with suppress(TypeError):
        order = np.argsort(classes)
        codes, classes = np.argsort(order)[codes], classes[order]
    return Labels(codes, classes)


def in_order(values: Any) -> Any:
    """A set as a sorted list, since its own order changes from one run of Python to the next."""
    if not isinstance(values, (set, frozenset)):
        return values
    return sorted(values, key=lambda value: level_order(value if is_number(value) else str(value)))


def columns_of(values: Any, name: str) -> dict[str, Column]:
    """The columns of a frame, a dict, a matrix or a single vector, by name."""
    if is_frame(values):
        frame = Frame(values)
        return {key: frame.column(key) for key in data_columns(frame)}
    if isinstance(values, list | tuple | np.ndarray):
        array = to_numpy(values, name)
        if array.ndim == 2:
            # NumPy rounds a list of integers that fit no one integer type.
            listed = array.dtype.kind == "f" and not isinstance(values, np.ndarray)
            columns = zip(*values, strict=True) if listed else array.T
            return {f"{name}[:, {j}]": read_column(own, name) for j, own in enumerate(columns)}
    return {str(getattr(values, "name", None) or name): read_column(values, name)}


def encode(column: Column) -> Labels:
    """The levels that occur in a complete column, sorted unless it declares an order."""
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
        levels, codes = np.unique(unrounded(column), return_inverse=True)
        return Labels(codes, levels)
    present = np.flatnonzero(column.present()).tolist()
    found = list(dict.fromkeys(column.levels[code] for code in present))
    if not column.ordered:
        found.sort(key=level_order)
    codes = column.positions("", found, None).astype(np.intp)[column.codes]
    return Labels(codes, np.array(found, dtype=bool if column.is_logical else object))
