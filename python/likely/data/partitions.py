"""Dask frames and arrays as streams. Work goes to the partitions, and only results come back."""

import copy
import functools
import operator
import uuid
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, TypeVar

import dask
import dask.array as da
import dask.threaded
import numpy as np
from dask.base import get_scheduler
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Task, TaskRef

from likely.data.frames import Frame, require_columns
from likely.data.streams import Part, Stream
from likely.errors import InputError

T = TypeVar("T")

_FAN_IN = 8


def _run(
    work: Callable[[Frame], T], names: Collection[str], number: int, data: Any, *given: Any
) -> tuple[int, list[T]]:
    """The rows of a partition, and a list of its result if it has any rows."""

    def attach(frame: Frame) -> list[T]:
        for name, values in zip(names, given, strict=True):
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

    def _graph(
        self, columns: Collection[str], work: Callable[[Frame], Any], merge: Any = None
    ) -> tuple[HighLevelGraph, list[Any]]:
        """A graph and the keys of its results: one a partition, or with `merge` only a few.

        It is written out, since a call of `dask.delayed` for each task would take a millisecond.
        """
        require_columns(columns, self.names)
        key = tuple(dict.fromkeys(columns))
        if key not in self._blocks:
            labels = [label for label in getattr(self._frame, "columns", ()) if str(label) in key]
            self._blocks[key] = self._frame[labels].to_delayed() if labels else [None] * self.shares
        inputs = [self._blocks[key], *self._given.values()]
        name, run = f"likely-{uuid.uuid4().hex}", functools.partial(_run, work, self.given)
        tasks: dict[Any, Any] = {}

        def add(label: str, function: Any, *arguments: Any) -> tuple[str, int]:
            key = label, len(tasks)
            tasks[key] = Task(key, function, *arguments)
            return key

        keys = [
            add(name, run, k, *(None if each is None else TaskRef(each.key) for each in blocks))
            for k, blocks in enumerate(zip(*inputs, strict=True))
        ]
        while merge and len(keys) > _FAN_IN:
            groups = [keys[k : k + _FAN_IN] for k in range(0, len(keys), _FAN_IN)]
            keys = [add(f"merge-{name}", merge, *map(TaskRef, group)) for group in groups]
        # The blocks of one collection share its graph.
        needed = [blocks[0] for blocks in inputs if blocks[0] is not None]
        return HighLevelGraph.from_collections(name, tasks, needed), keys

    def reduce(
        self,
        columns: Collection[str],
        work: Callable[[Frame], T],
        merge: Callable[[T, T], T] = operator.add,
    ) -> T:
        join = functools.partial(_merge, merge)
        graph, keys = self._graph(columns, work, join)
        # The last few are merged here, which saves a trip between workers.
        rows, results = join(*(get_scheduler() or dask.threaded.get)(graph, keys))
        self._counted(rows)
        self.progress.rows = rows
        self.progress.whole_pass()
        if not results:
            raise InputError("The data have no rows.")
        return results[0]

    def map(self, columns: Collection[str], work: Callable[[Frame], T], like: Any = None) -> Any:
        graph, keys = self._graph(columns, work)
        unwrap = dask.delayed(functools.partial(_result, like))
        tasks = [unwrap(Delayed(key, graph, layer=key[0])) for key in keys]
        if isinstance(like, np.ndarray):
            shape = (np.nan, *like.shape[1:])
            return da.concatenate([da.from_delayed(task, shape, like.dtype) for task in tasks])
        import dask.dataframe as dd

        return dd.from_delayed(tasks, meta=like, verify_meta=False)


def _as_array(values: Any) -> Any:
    return values.to_dask_array() if hasattr(values, "to_dask_array") else da.asarray(values)
