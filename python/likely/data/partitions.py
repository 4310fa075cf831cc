"""Dask frames and arrays as streams. Work goes to the partitions, and only results come back."""

import copy
import functools
import operator
import uuid
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, TypeVar

import dask
import dask.array as da
import numpy as np

from likely.data.frames import Frame, require_columns
from likely.data.streams import Part, Stream
from likely.errors import InputError

T = TypeVar("T")

_FAN_IN = 8


def _run(
    work: Callable[[Frame], T], number: int, data: Any, given: dict[str, Any]
) -> tuple[int, list[T]]:
    """The rows of a partition, and a list of its result if it has any rows."""

    def attach(frame: Frame) -> list[T]:
        for name, values in given.items():
            frame.give(name, values)
        return [work(frame)] if frame.rows else []

    part = Part(Frame(data), f"partition {number}")
    results = part.run(attach)
    return part.frame.rows or 0, results


def _merge(merge: Callable[[T, T], T], *parts: tuple[int, list[T]]) -> tuple[int, list[T]]:
    # A merge may work in place, and Dask may run it again after losing a worker.
    results = copy.deepcopy([result for _, each in parts for result in each])
    return sum(rows for rows, _ in parts), [functools.reduce(merge, results)] if results else []


def _result(like: Any, part: tuple[int, list[Any]]) -> Any:
    return part[1][0] if part[1] else like


class Partitions(Stream):
    is_lazy = True

    def __init__(self, frame: Any, given: Mapping[str, Any]) -> None:
        self._frame = frame
        self.names = [] if frame is None else [str(name) for name in frame.columns]
        self.given = list(given)
        if frame is None:
            first = next(each for each in given.values() if dask.is_dask_collection(each))
            chunks = _as_array(first).chunks[0]
            self.shares = len(chunks)
        else:
            chunks, self.shares = (np.nan,), frame.npartitions
        self._given = {name: self._split(name, values, chunks) for name, values in given.items()}
        self._blocks: dict[tuple[str, ...], Sequence[Any]] = {}

    def _split(self, name: str, values: Any, chunks: tuple[Any, ...]) -> Sequence[Any]:
        if hasattr(values, "iloc") and dask.is_dask_collection(values) and values.ndim == 1:
            if values.npartitions == self.shares:
                return list(values.to_delayed())
        elif dask.is_dask_collection(values) or self._frame is None:
            array = _as_array(values)
            if not np.isnan(sum(chunks) + array.shape[0]):
                if array.shape[0] != sum(chunks):
                    raise InputError(
                        f"{name} has {array.shape[0]:,} rows, but the other arrays have "
                        f"{sum(chunks):,}. Give one value for each row."
                    )
                array = array.rechunk({0: chunks})
            if array.numblocks[0] == self.shares:
                whole_rows = array.rechunk(dict.fromkeys(range(1, array.ndim), -1))
                return list(whole_rows.to_delayed().ravel())
        raise InputError(f"{name} must be a column's name, or be partitioned like the data.")

    def _tasks(self, columns: Collection[str], work: Callable[[Frame], Any]) -> list[Any]:
        require_columns(columns, self.names)
        key = tuple(dict.fromkeys(columns))
        if key not in self._blocks:
            labels = [label for label in getattr(self._frame, "columns", ()) if str(label) in key]
            self._blocks[key] = self._frame[labels].to_delayed() if labels else [None] * self.shares
        # One copy of the work in the graph serves every partition.
        shared = dask.delayed(functools.partial(_run, work), name=f"likely-{uuid.uuid4().hex}")
        return [
            shared(k, block, {name: each[k] for name, each in self._given.items()})
            for k, block in enumerate(self._blocks[key])
        ]

    def reduce(
        self,
        columns: Collection[str],
        work: Callable[[Frame], T],
        merge: Callable[[T, T], T] = operator.add,
    ) -> T:
        tasks, join = self._tasks(columns, work), dask.delayed(functools.partial(_merge, merge))
        while len(tasks) > 1:
            tasks = [join(*tasks[k : k + _FAN_IN]) for k in range(0, len(tasks), _FAN_IN)]
        rows, results = tasks[0].compute()
        self._counted(rows)
        self.progress.rows = rows
        self.progress.whole_pass()
        if not results:
            raise InputError("The data have no rows.")
        return results[0]  # type: ignore[no-any-return]

    def map(self, columns: Collection[str], work: Callable[[Frame], T], like: Any = None) -> Any:
        unwrap = dask.delayed(functools.partial(_result, like))
        tasks = [unwrap(task) for task in self._tasks(columns, work)]
        if isinstance(like, np.ndarray):
            shape = (np.nan, *like.shape[1:])
            return da.concatenate([da.from_delayed(task, shape, like.dtype) for task in tasks])
        import dask.dataframe as dd

        return dd.from_delayed(tasks, meta=like, verify_meta=False)


def _as_array(values: Any) -> Any:
    return values.to_dask_array() if hasattr(values, "to_dask_array") else da.asarray(values)
