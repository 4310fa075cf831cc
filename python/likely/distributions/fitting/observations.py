"""Observations in a column of a table, which may be on disk or on Dask."""

import contextlib
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from likely.data.columns import library_of
from likely.data.frames import Frame, data_columns, is_frame, numbers_of, require_columns
from likely.data.progress import Progress
from likely.data.sources import is_streamed, open_table
from likely.data.streams import BATCH_ROWS, CHANGED, Part, Sample, Stream
from likely.distributions.fitting.passes import PILOT_ROWS, Batch, Piece, Rows, as_batch
from likely.errors import InputError, listing


@dataclass(frozen=True)
class _Layout:
    """The column that holds each argument, or None where it comes as an array or not at all."""

    x: tuple[str, ...] | None
    weights: str | None
    censored: str | None
    ndim: int

    @property
    def columns(self) -> list[str]:
        return [name for name in (*(self.x or ()), self.weights, self.censored) if name is not None]

    def batch(self, frame: Frame) -> Batch:
        def read(role: str, column: str | None) -> Any:
            if column is not None:
                return frame.numbers(column)
            return numbers_of(frame.given[role], role) if role in frame.given else None

        if self.x is None:
            x = read("X" if self.ndim else "x", None)
        else:
            x = np.array([*map(frame.numbers, self.x)]).T if self.ndim else frame.numbers(*self.x)
        weights, censored = read("weights", self.weights), read("censored", self.censored)
        return as_batch(x, weights, censored, self.ndim)

    def legend(self, message: str) -> str:
        """What the arguments that a message names stand for."""
        words = set(message.replace("[", " ").replace(",", " ").split())
        roles = {"x": self.x or [None], "weights": [self.weights], "censored": [self.censored]}
        named = [
            f"{role} is read from {listing(columns)}"
            for role, columns in roles.items()
            if role in words and columns[0] not in (None, role, "0")
        ]
        return f" Here {', and '.join(named)}." if named else ""


def _fingerprint(batch: Batch) -> int:
    """It adds over batches to one total, whatever the order of the rows."""
    bits = (column.view(f"u{column.itemsize}") for column in batch if column is not None)
    return sum(int(each.sum(dtype=np.uint64)) for each in bits)


def _measured(layout: _Layout, work: Callable[[Batch], Piece], frame: Frame) -> tuple[Piece, int]:
    batch = layout.batch(frame)
    return work(batch), _fingerprint(batch)


def _add_both(first: tuple[Any, int], second: tuple[Any, int]) -> tuple[Any, int]:
    return first[0] + second[0], first[1] + second[1]


def _sampled(shares: int, batch: Batch) -> Sample:
    frame, (x, weights, censored) = Frame(), batch.weighted()
    # The frame carries these as they are: they have been read and checked.
    frame.rows = len(x)
    frame.given = {"X" if x.ndim > 1 else "x": x, "weights": weights, "censored": censored}
    frame.given = {role: values for role, values in frame.given.items() if values is not None}
    return Sample.of(frame, PILOT_ROWS, PILOT_ROWS / max(len(x) * shares, 1))


class _Streamed:
    """`Rows` that are read anew on each pass."""

    def __init__(self, stream: Stream, layout: _Layout) -> None:
        self._stream, self._layout = stream, layout
        self._fingerprint: int | None = None
        self._pilot: Batch | None = None

    def total(self, work: Callable[[Batch], Piece]) -> Piece:
        measured = partial(_measured, self._layout, work)
        piece, fingerprint = self._stream.reduce(self._layout.columns, measured, _add_both)
        if self._fingerprint not in (None, fingerprint % 2**64):
            raise InputError(f"{CHANGED}. {self._stream.remedy}")
        self._fingerprint = fingerprint % 2**64
        return piece

    def pilot(self, spread: bool = False) -> Batch:
        stream, layout = self._stream, self._layout
        is_censored = layout.censored is not None or "censored" in stream.given
        # Without a count of the rows, only a second pass shows an iterator being used up.
        if self._pilot is None and not (spread or is_censored or stream.is_lazy or not stream.rows):
            batches = stream.map(layout.columns, lambda frame: layout.batch(frame).weighted())
            with contextlib.closing(batches):
                for batch in batches:
                    if len(batch.x):
                        return Batch(*batch)
        if self._pilot is None:
            sample = self.total(partial(_sampled, stream.shares))
            self._pilot = _Layout(None, None, None, layout.ndim).batch(sample.frame())
        return self._pilot


class _Slices(Stream):
    """Arrays mapped from a file, in slices so that no conversion or check copies them whole."""

    names = ()

    def __init__(self, given: dict[str, Any]) -> None:
        self.given, self._arrays = list(given), given
        self.rows = len(next(iter(given.values())))

    def parts(self, columns: Sequence[str]) -> Iterator[Part]:
        for first in range(0, self.rows or 0, 4 * BATCH_ROWS):
            given = {role: a[first : first + 4 * BATCH_ROWS] for role, a in self._arrays.items()}
            yield Part(open_table(None, given), "the memory map", first)  # type: ignore[arg-type]


def is_plain(x: object) -> bool:
    """Whether `x` is a common column or table in memory. It is quicker than `is_streamed`."""
    kind = type(x).__name__
    return kind == "list" or (
        kind in ("Series", "DataFrame") and library_of(x) in ("pandas", "polars")
    )


def _is_mapped(x: Any, *others: Any) -> bool:
    arrays = [each for each in (x, *others) if each is not None]
    return isinstance(x, np.memmap) and all(
        isinstance(each, np.ndarray) and each.ndim and len(each) == len(x) for each in arrays
    )


def _as_frames(start: Callable[[], Any], ndim: int) -> Callable[[], Any]:
    """A function that may yield arrays, as one that yields frames."""
    widths = set()

    def frame(batch: Any) -> Any:
        if is_frame(batch):
            return batch
        values = as_batch(batch, None, None, ndim).x
        widths.add(values.shape[1:])
        if len(widths) > 1:
            raise InputError("The batches of x differ in their number of columns.")
        return {str(j): column for j, column in enumerate(values.T)} if ndim else {"x": values}

    def frames() -> Any:
        batches = start()
        if not isinstance(batches, Iterable) or is_frame(batches) or hasattr(batches, "ndim"):
            raise InputError(f"x must yield batches, but it returned a {type(batches).__name__}.")
        return map(frame, batches)

    return frames


def _open(
    x: Any, weights: Any, censored: Any, data: Any, ndim: int
) -> tuple[Frame | Stream, _Layout]:
    roles = {"weights": weights, "censored": censored}
    named = {role: value if isinstance(value, str) else None for role, value in roles.items()}
    given = {role: v for role, v in roles.items() if v is not None and not isinstance(v, str)}
    is_names = isinstance(x, list | tuple) and len(x) and all(isinstance(n, str) for n in x)
    is_dask_array = hasattr(x, "__dask_graph__") and not (is_frame(x) and x.ndim == 2)
    columns: tuple[str, ...] | None = None
    table: Frame | Stream
    if data is not None and (isinstance(x, str) or is_names):
        table, columns = open_table(data, given), (x,) if isinstance(x, str) else tuple(x)
    elif data is None and not is_dask_array and (is_streamed(x) or is_frame(x)):
        if isinstance(x, str) and not (set(x) & set("./\\") or os.path.exists(x)):
            raise InputError(f"x is the name {x!r}. Give the table that holds it as data=.")
        table = open_table(_as_frames(x, ndim) if callable(x) else x, given)
        columns = tuple(name for name in data_columns(table) if name not in named.values())
    else:
        given = {"X" if ndim else "x": x, **given}
        mapped = data is None and _is_mapped(x, weights, censored)
        table = _Slices(given) if mapped else open_table(data, given)
    layout = _Layout(columns, named["weights"], named["censored"], ndim)
    if data is None and not table.names and layout.columns:
        raise InputError(f"{layout.columns[0]!r} names a column. Give its table as data=.")
    require_columns(layout.columns, table.names)
    if columns is not None and (len(columns) != 1 if ndim == 0 else not columns):
        raise InputError(
            f"x has {len(columns)} columns ({listing(columns)}). Name the one to fit, as in "
            'fit("amount", data=table).'
        )
    return table, layout


def with_rows(
    use: Callable[[Rows], Piece],
    x: Any,
    weights: Any,
    censored: Any,
    data: Any,
    ndim: int,
    progress: bool | None,
) -> Piece:
    """`use` on the observations that the arguments of `fit` describe, each with `ndim` axes."""
    names_columns = data is not None or isinstance(weights, str) or isinstance(censored, str)
    if not (
        names_columns or (not is_plain(x) and is_streamed(x)) or _is_mapped(x, weights, censored)
    ):
        return use(as_batch(x, weights, censored, ndim))
    table, layout = _open(x, weights, censored, data, ndim)
    try:
        if isinstance(table, Frame):
            return use(layout.batch(table))
        table.progress = Progress(progress, table.rows)
        with contextlib.closing(table.progress):
            return use(_Streamed(table, layout))
    except InputError as error:
        error.args = (f"{error}{layout.legend(str(error))}",)
        raise
