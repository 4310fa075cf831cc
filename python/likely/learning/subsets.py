"""Some rows or columns of the user's data, in the type that they came in."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from likely._types import Indices
from likely.data.arrays import to_numpy
from likely.data.containers import in_memory, is_pandas, library_of
from likely.data.factors import Factor
from likely.data.frames import Frame
from likely.data.sources import is_streamed
from likely.errors import InputError


def indexable(data: Any, name: str) -> Any:
    """The data in a form whose rows can be taken."""
    if isinstance(data, Mapping):
        return {key: indexable(column, f"{name}[{key!r}]") for key, column in data.items()}
    if hasattr(data, "tocsr"):
        return data.tocsr()
    data = data if is_streamed(data) else in_memory(data)
    own = isinstance(data, Factor) or library_of(data) in ("pandas", "polars", "pyarrow")
    if hasattr(data, "__len__") and (own or is_pandas(data)):
        return data
    array = to_numpy(data, name) if hasattr(data, "__len__") else np.empty(())
    if array.ndim == 0:
        raise InputError(
            f"{name} must be an array or a frame in memory, but it is a {type(data).__name__}."
        )
    return array


def count_rows(data: Any, name: str) -> int:
    if not isinstance(data, Mapping):
        return int(data.shape[0] if hasattr(data, "shape") else len(data))
    counts = {count_rows(column, name) for column in data.values()}
    if len(counts) != 1:
        raise InputError(f"The columns of {name} need one length, but have {sorted(counts)}.")
    return counts.pop()


def take(data: Any, rows: Indices) -> Any:
    if isinstance(data, Mapping):
        return {key: take(column, rows) for key, column in data.items()}
    if isinstance(data, np.ndarray):
        return data.take(rows, axis=0) if data.flags.c_contiguous else data[rows]
    return data.take(rows) if hasattr(data, "take") else data[rows]


def without(frame: Any, names: Collection[str]) -> Any:
    if not names:
        return frame
    if isinstance(frame, Mapping):
        return {key: column for key, column in frame.items() if key not in names}
    kept = [place for place, name in enumerate(Frame(frame).names) if name not in names]
    if library_of(frame) == "pyarrow":
        return frame.select(kept)
    return getattr(frame, "iloc", frame)[:, kept]


def take_apart(frame: Any, rows: Indices, exceptions: Mapping[str, Indices]) -> Any:
    """As `take`, but some columns come from other rows."""
    if isinstance(frame, Mapping):
        return {key: take(column, exceptions.get(key, rows)) for key, column in frame.items()}
    part, names = take(frame, rows), Frame(frame).names
    for name, own in exceptions.items():
        place = names.index(name)
        if library_of(frame) == "pyarrow":
            part = part.set_column(place, part.field(place), frame.column(place).take(own))
        elif library_of(frame) == "polars":
            part = part.with_columns(frame.to_series(place)[own])
        else:
            part.isetitem(place, frame.iloc[own, place].array)
    return part
