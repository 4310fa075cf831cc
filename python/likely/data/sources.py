"""Chooses how to read what the user gave as data: as one frame, or as a stream of them."""

import functools
import os
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from likely.data.columns import library_of
from likely.data.frames import Frame
from likely.data.streams import Batches, LazyPolars, Stream
from likely.errors import InputError


# A pandas frame would search its columns for each name, and a class is slow to deny one.
@functools.lru_cache(maxsize=64)
def _is_dask(kind: type) -> bool:
    return hasattr(kind, "__dask_graph__")


@functools.lru_cache(maxsize=64)
def _streams(kind: type) -> bool:
    return (
        issubclass(kind, str | os.PathLike | Iterator | Callable)
        or _is_dask(kind)
        or hasattr(kind, "get_fragments")
        or hasattr(kind, "read_next_batch")
        or (kind.__module__.startswith("polars") and hasattr(kind, "collect"))
    )


def is_streamed(data: object) -> bool:
    """Whether `data` is one of the kinds that are not held in memory."""
    kind: type = type(data)
    return _streams(kind)


def open_table(data: Any, given: Mapping[str, Any] = {}) -> Frame | Stream:
    """`data`, which may be None, with the arrays that came beside it."""
    if any(map(_is_dask, map(type, given.values() if data is None else [data]))):
        from likely.data.partitions import Partitions

        return Partitions(data, given)
    if data is None or not is_streamed(data):
        frame = Frame(data)
        for name, values in given.items():
            frame.give(name, values)
        return frame
    if given:
        raise InputError(f"With data read in batches, {next(iter(given))} must name a column.")
    if isinstance(data, Iterator) or hasattr(data, "read_next_batch"):
        raise InputError(
            "data is a one-shot iterator, but a fit makes several passes. Pass a function that "
            "returns a new iterator at each call."
        )
    if callable(data):
        return Batches(data)
    if library_of(data) == "polars":
        return LazyPolars(data)
    from likely.data.files import ArrowDataset, ParquetFiles

    return ParquetFiles(data) if isinstance(data, str | os.PathLike) else ArrowDataset(data)
