"""Chooses how to read what the user gave as data: as one frame, or as a stream of them."""

import os
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from likely.data.containers import is_dask, library_of
from likely.data.frames import Frame
from likely.data.queries import LazyPolars
from likely.data.streams import Batches, Stream
from likely.errors import InputError


def is_streamed(data: object) -> bool:
    """Whether `data` is one of the kinds that are not held in memory."""
    kind = type(data)
    return kind is not np.ndarray and (
        isinstance(data, str | os.PathLike | Iterator)
        or callable(data)
        or (is_dask(data) and not isinstance(data, Mapping))
        or hasattr(kind, "get_fragments")
        or hasattr(kind, "read_next_batch")
        or (library_of(data) == "polars" and hasattr(kind, "collect"))
    )


def open_table(data: Any, given: Mapping[str, Any] = {}) -> Frame | Stream:
    """`data`, which may be None, with the arrays that came beside it."""
    streamed = data is not None and is_streamed(data)
    if any(map(is_dask, given.values())) if data is None else streamed and is_dask(data):
        from likely.data.partitions import Partitions

        return Partitions(data, given)
    if not streamed:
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
