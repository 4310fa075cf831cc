"""Chooses how to read what the user gave as data: as one frame, or as a stream of them."""

import os
from collections.abc import Iterator, Mapping
from typing import Any

from likely.data.columns import library_of
from likely.data.frames import Frame
from likely.data.streams import Batches, LazyPolars, Stream
from likely.errors import InputError


def _is_dask(data: object) -> bool:
    return hasattr(type(data), "__dask_graph__")


def is_streamed(data: object) -> bool:
    """Whether `data` is one of the kinds that are not held in memory."""
    # A pandas frame would search its columns for each of these names.
    kind = type(data)
    return (
        isinstance(data, str | os.PathLike | Iterator)
        or callable(data)
        or _is_dask(data)
        or hasattr(kind, "get_fragments")
        or hasattr(kind, "read_next_batch")
        or (library_of(data) == "polars" and hasattr(data, "collect"))
    )


def open_table(data: Any, given: Mapping[str, Any] = {}) -> Frame | Stream:
    """`data`, which may be None, with the arrays that came beside it."""
    if _is_dask(data) or (data is None and any(map(_is_dask, given.values()))):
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
