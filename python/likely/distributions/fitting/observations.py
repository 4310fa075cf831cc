"""Observations in a column of a table, which may be on disk or on Dask."""

import contextlib
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from likely.data.arrays import as_numbers, row_number
from likely.data.columns import missing_rows
from likely.data.containers import is_dask
from likely.data.factors import Factor
from likely.data.frames import Frame, data_columns, is_frame, numbers_of, require_columns
from likely.data.labels import Labels, as_labels, encode
from likely.data.progress import Progress
from likely.data.sources import is_streamed, open_table
from likely.data.streams import BATCH_ROWS, Part, Sample, Stream
from likely.distributions.fitting.passes import PILOT_ROWS, Batch, Piece, Rows, as_batch
from likely.errors import InputError, listing

#: The arguments of a fit that follow `x`, in the order of a `Batch`.
_ROLES = Batch._fields[1:]


@dataclass(frozen=True)
class _Layout:
    """Where each argument is: in a column, one number for all rows, or else beside the frame."""

    x: tuple[str, ...] | None
    ndim: int
    named: Mapping[str, str] = field(default_factory=dict)
    constants: Mapping[str, Any] = field(default_factory=dict)
    #: Whether `x` may hold text.
    labels: bool = False

    @property
    def columns(self) -> list[str]:
        return [*(self.x or ()), *self.named.values()]

    def batch(self, frame: Frame) -> Batch:
        def read(role: str) -> Any:
            if role in self.named:
                return frame.numbers(self.named[role])
            if role in frame.given:
                return numbers_of(frame.given[role], role)
            return self.constants.get(role)

        others = [read(role) for role in _ROLES]
        if self.labels:
            column = frame.given["x"] if self.x is None else frame.column(*self.x)
            if isinstance(column, Factor) and any(isinstance(each, str) for each in column.levels):
                return as_batch(column.codes, *others)._replace(x=column)  # type: ignore[arg-type]
        if self.x is None:
            x = read("X" if self.ndim else "x")
        else:
            x = np.array([*map(frame.numbers, self.x)]).T if self.ndim else frame.numbers(*self.x)
        return as_batch(x, *others, ndim=self.ndim)

    def legend(self, message: str) -> str:
        """What the arguments that a message names stand for."""
        words = set(message.replace("[", " ").replace(",", " ").split())
        roles = {"x": self.x or ["x"], **{role: [name] for role, name in self.named.items()}}
        named = [
            f"{role} is read from {listing(columns)}"
            for role, columns in roles.items()
            if role in words and columns[0] not in (role, "0")
        ]
        return f" Here {', and '.join(named)}." if named else ""


def _on_frame(layout: _Layout, work: Callable[[Batch], Piece], frame: Frame) -> Piece:
    return work(layout.batch(frame))


def _sampled(shares: int, batch: Batch) -> Sample:
    frame, (x, *others) = Frame(), batch.weighted()
    # The frame carries these as they are: they have been read and checked.
    frame.rows = len(x)
    frame.given = {"X" if x.ndim > 1 else "x": x, **dict(zip(_ROLES, others, strict=True))}
    frame.given = {role: values for role, values in frame.given.items() if values is not None}
    return Sample.of(frame, PILOT_ROWS, PILOT_ROWS / max(len(x) * shares, 1))


class _Streamed:
    """`Rows` that are read anew on each pass."""

    def __init__(self, stream: Stream, layout: _Layout) -> None:
        self._stream, self._layout = stream, layout
        self._pilot: Batch | None = None

    def total(self, work: Callable[[Batch], Piece]) -> Piece:
        return self._stream.reduce(self._layout.columns, partial(_on_frame, self._layout, work))

    def pilot(self, spread: bool = False) -> Batch:
        stream, layout = self._stream, self._layout
        is_partial = bool({*layout.named, *layout.constants, *stream.given} & set(_ROLES[1:]))
        # Without a count of the rows, only a second pass shows an iterator being used up.
        if self._pilot is None and not (spread or is_partial or stream.is_lazy or not stream.rows):
            batches = stream.map(layout.columns, lambda frame: layout.batch(frame).weighted())
            with contextlib.closing(batches):
                for batch in batches:
                    if len(batch.x):
                        return Batch(*batch)
        if self._pilot is None:
            sample = self.total(partial(_sampled, stream.shares))
            self._pilot = _Layout(None, layout.ndim).batch(sample.frame())
        return self._pilot


class _Framed(Batch):
    """Rows in memory that remember the table they came from."""

    frame: Frame


def total_by(rows: Rows, cluster: Any, work: Callable[[Batch, Labels], Piece]) -> Piece:
    """One pass, in which each batch comes with its labels: a column's name, or one a row."""
    is_list = isinstance(cluster, list) and all(isinstance(name, str) for name in cluster)
    if is_list and not (isinstance(rows, Batch) and len(cluster) == len(rows.x)):
        if len(cluster) != 1:
            raise InputError("Only a regression takes several cluster columns. Give one.")
        cluster = cluster[0]
    if not isinstance(cluster, str):
        if not isinstance(rows, Batch):
            raise InputError("With data read in batches, cluster must name a column.")
        if isinstance(rows, _Framed):
            rows.frame.beside("cluster", cluster)
        return work(rows, as_labels(cluster, "cluster", len(rows.x)))
    if isinstance(rows, _Framed):
        require_columns([cluster], rows.frame.names)
        return work(rows, _labels_in(rows.frame, cluster))
    if not isinstance(rows, _Streamed):
        raise InputError(
            f"cluster names {cluster!r}, but the fit had no data=. Give a label a row."
        )
    columns = [*rows._layout.columns, cluster]
    return rows._stream.reduce(columns, partial(_on_labelled, rows._layout, cluster, work))


def _labels_in(frame: Frame, name: str) -> Labels:
    if (missing := missing_rows(frame.column(name))) is not None:
        raise InputError(f"{name}[{row_number(int(missing.argmax()))}] is missing. Label that row.")
    return encode(frame.column(name))


def _on_labelled(
    layout: _Layout, name: str, work: Callable[[Batch, Labels], Piece], frame: Frame
) -> Piece:
    return work(layout.batch(frame), _labels_in(frame, name))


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


def _is_mapped(x: Any, *others: Any) -> bool:
    return isinstance(x, np.memmap) and all(
        isinstance(each, np.ndarray) and each.ndim and len(each) == len(x) for each in (x, *others)
    )


def _as_frames(start: Callable[[], Any], ndim: int) -> Callable[[], Any]:
    """A function that may yield arrays, as one that yields frames."""
    widths = set()

    def frame(batch: Any) -> Any:
        if is_frame(batch):
            return batch
        values = as_batch(batch, ndim=ndim).x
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
    x: Any, roles: Mapping[str, Any], data: Any, ndim: int, labels: bool
) -> tuple[Frame | Stream, _Layout]:
    named = {role: value for role, value in roles.items() if isinstance(value, str)}
    constants = {role: value for role, value in roles.items() if isinstance(value, Real)}
    given = {role: value for role, value in roles.items() if role not in named | constants}
    is_names = isinstance(x, list | tuple) and len(x) and all(isinstance(n, str) for n in x)
    is_dask_array = is_dask(x) and not (is_frame(x) and x.ndim == 2)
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
        mapped = data is None and _is_mapped(x, *given.values())
        table = _Slices(given) if mapped else open_table(data, given)
    layout = _Layout(columns, ndim, named, constants, labels)
    if data is None and not table.names and layout.columns:
        raise InputError(f"{layout.columns[0]!r} names a column. Give its table as data=.")
    require_columns(layout.columns, table.names)
    if columns is not None and (len(columns) != 1 if ndim == 0 else not columns):
        raise InputError(
            f"x has {len(columns)} columns ({listing(columns)}). Name the one to fit, as in "
            'fit("amount", data=table).'
        )
    return table, layout


def _has_text(x: Any) -> bool:
    try:
        as_numbers(x, "x")
    except InputError:
        return True
    return False


def with_rows(
    use: Callable[[Rows], Piece],
    x: Any,
    data: Any,
    progress: bool | None,
    *,
    ndim: int = 0,
    labels: bool = False,
    **roles: Any,
) -> Piece:
    """`use` on the observations that the arguments of `fit` describe, each with `ndim` axes."""
    roles = {role: value for role, value in roles.items() if value is not None}
    in_table = data is not None or any(isinstance(value, str) for value in roles.values())
    if not (in_table or is_streamed(x) or isinstance(x, np.memmap) or (labels and _has_text(x))):
        return use(as_batch(x, **roles, ndim=ndim))
    table, layout = _open(x, roles, data, ndim, labels)
    try:
        if isinstance(table, Frame):
            batch = _Framed(*layout.batch(table))
            batch.frame = table
            return use(batch)
        table.progress = Progress(progress, table.rows)
        with contextlib.closing(table.progress):
            return use(_Streamed(table, layout))
    except InputError as error:
        error.args = (f"{error}{layout.legend(str(error))}",)
        raise
