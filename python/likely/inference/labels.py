"""Labels of groups and strata as integer codes."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from likely._types import Array, Indices
from likely.data.arrays import to_numpy
from likely.errors import InputError


class Labels(NamedTuple):
    """`levels[codes]` gives the labels back."""

    codes: Indices
    levels: Array


def as_labels(values: object, name: str, rows: int | None = None) -> Labels:
    """One label a row. Several columns are crossed into one label, a tuple.

    Levels are sorted, unless the values are categorical and declare an order.
    """
    columns = columns_of(values, name)
    coded = [
        _encode(column, name if len(columns) == 1 else str(key), rows)
        for key, column in columns.items()
    ]
    if len(coded) == 1:
        return coded[0]
    if len({len(labels.codes) for labels in coded}) != 1:
        raise InputError(f"{name} needs at least one column, and all of the same length.")
    codes = coded[0].codes
    for labels in coded[1:]:
        crossed = codes * len(labels.levels) + labels.codes
        _, first, codes = np.unique(crossed, return_index=True, return_inverse=True)
    cells = zip(*(labels.levels[labels.codes[first]].tolist() for labels in coded), strict=True)
    return Labels(codes, np.fromiter(cells, dtype=object, count=len(first)))


def columns_of(values: Any, name: str) -> dict[str, object]:
    """The columns of a frame, a dict, a matrix or a single vector, by name."""
    if isinstance(values, Mapping):
        return dict(values)
    if hasattr(values, "column_names"):
        return {key: values[key] for key in values.column_names}
    if hasattr(values, "columns"):
        return {key: values[key] for key in values.columns}
    if hasattr(values, "dtype") and not isinstance(values, np.ndarray):
        return {getattr(values, "name", None) or name: values}
    array = to_numpy(values, name)
    if array.ndim == 2:
        return {f"{name}[:, {j}]": column for j, column in enumerate(array.T)}
    return {name: array}


def _encode(values: object, name: str, rows: int | None) -> Labels:
    array = to_numpy(values, name)
    if array.ndim != 1:
        raise InputError(f"{name} must hold one label a row, but its shape is {array.shape}.")
    if rows is not None and len(array) != rows:
        raise InputError(f"{name} needs {rows} labels, one a row, but it has {len(array)}.")
    declared = str(getattr(values, "dtype", "")) == "category"
    if array.dtype.kind in "biu" and not declared:
        levels, codes = np.unique(array, return_inverse=True)
        return Labels(codes, levels)

    import pandas as pd

    codes, levels = pd.factorize(values if declared else array, sort=True)
    if (codes < 0).any():
        raise InputError(f"{name}[{np.argmax(codes < 0)}] is missing. Label or remove that row.")
    return Labels(codes.astype(np.intp), np.asarray(levels))
