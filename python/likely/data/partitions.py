"""Dask frames and arrays as streams. Work goes to the partitions, and only results come back."""

import copy
import functools
import operator
import uuid
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeVar

import dask
import dask.array as da
import dask.threaded
import numpy as np
from dask.base import get_scheduler
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Task, TaskRef

from likely.data import schema
from likely.data.containers import is_dask
from likely.data.fingerprints import Fingerprint
from likely.data.frames import Frame, require_columns
from likely.data.schema import ColumnType, Kind
from likely.data.streams import CHANGED, MOST_HELD, Part, Stream, warn_of_order
from likely.errors import InputError

T = TypeVar("T")

_FAN_IN = 8
# The shuffles that leave the rows of a partition in the order in which their tasks finished.
_SHUFFLES = ("diskshuffle-", "shuffle-barrier-")
_SHUFFLED_APART = (
    "Dask shuffles these arguments apart from each other and keeps no order of rows, so they "
    "cannot be paired. Pass one frame and name its columns, or persist() it before you split it."
)


class _Outcome(NamedTuple):
    """Of some partitions. Those without rows have no fingerprint and no result."""

    rows: int
    prints: dict[int, Fingerprint]
    results: list[Any]


@dataclass(frozen=True)
class _Job:
    """What a worker does with one partition.

    Attributes:
        hashed: The columns to fingerprint, or None to take no fingerprint.
        if_tied: Called if the index repeats a label, and so does not fix the order of the rows.
    """

    work: Callable[[Frame], Any]
    given: Collection[str]
    types: Mapping[str, ColumnType]
    hashed: Collection[str] | None = None
    if_tied: Callable[[], None] | None = None

    def __call__(self, number: int, data: Any, *given: Any) -> _Outcome:
        def run(frame: Frame) -> _Outcome:
            for name, values in zip(self.given, given, strict=True):
                frame.give(name, values)
            if not frame.rows:
                return _Outcome(0, {}, [])
            if self.if_tied and not frame.index.is_unique:
                self.if_tied()
            prints = {} if self.hashed is None else {number: Fingerprint.of(frame, self.hashed)}
            return _Outcome(frame.rows, prints, [self.work(frame)])

        return Part(Frame(data, self.types, batch=True), f"partition {number}").run(run)


def _merge(merge: Callable[[T, T], T], *parts: _Outcome) -> _Outcome:
    # A merge may work in place, and Dask may run it again after losing a worker.
    results = copy.deepcopy([result for part in parts for result in part.results])
    return _Outcome(
        sum(part.rows for part in parts),
        {number: own for part in parts for number, own in part.prints.items()},
        [functools.reduce(merge, results)] if results else [],
    )


def _result(like: Any, known: Fingerprint | None, part: _Outcome) -> Any:
    if not all(known and known.agrees(own) for own in part.prints.values()):
        raise InputError(f"{CHANGED}. {Stream.remedy}")
    return part.results[0] if part.results else like


def _refuse_pairing() -> None:
    raise InputError(_SHUFFLED_APART)


def _is_table(values: Any) -> bool:
    """Whether it is a Dask DataFrame or Series."""
    return hasattr(type(values), "known_divisions")


def _steps(collection: Any) -> set[str]:
    """The names of the layers of its graph."""
    return {str(key[0] if isinstance(key, tuple) else key) for key in collection.__dask_graph__()}


def _is_persisted(block: Any) -> bool:
    """Whether a cluster holds the values, which then cannot change."""
    return all(isinstance(task, TaskRef) for task in block.dask.values())


class Partitions(Stream):
    is_lazy = True
    order_remedy = "A shuffle is the cause: persist() the data first."

    def __init__(self, frame: Any, given: Mapping[str, Any]) -> None:
        self._frame = frame = frame.to_frame() if frame is not None and frame.ndim == 1 else frame
        self.given = list(given)
        dtypes = {} if frame is None else dict(frame.dtypes)
        self.names = [str(name) for name in getattr(frame, "columns", ())]
        lazy = [each for each in (frame, *given.values()) if is_dask(each)]
        steps = list(map(_steps, lazy))
        from_parquet = any(step.startswith("read_parquet") for step in steps[0])
        types = {str(name): schema.of_dask(of, from_parquet) for name, of in dtypes.items()}
        types |= {
            f"{role}=": schema.of_dask(each.dtype, from_parquet)
            for role, each in given.items()
            if _is_table(each) and each.ndim == 1
        }
        self._types = {name: of for name, of in types.items() if of.kind is Kind.CATEGORY}
        shuffles = {frozenset(s for s in own if s.startswith(_SHUFFLES)) for own in steps}
        self._shuffled, self._apart = any(shuffles), len(shuffles) > 1
        self._sorted = all(_is_table(each) and each.known_divisions for each in lazy)
        if self._apart and not self._sorted:
            _refuse_pairing()
        # Dask would push each choice of columns below the shuffle, and so shuffle each apart.
        self._as_written = self._shuffled and len(lazy) > 1
        by_table = _is_table(lazy[0])
        chunks = (np.nan,) if by_table else da.asarray(lazy[0]).chunks[0]
        self.shares = lazy[0].npartitions if by_table else len(chunks)
        self._width = sum(np.prod(each.shape[1:]) for each in lazy)
        self._given = [self._split(name, values, chunks) for name, values in given.items()]
        self._blocks: dict[frozenset[str], Sequence[Any]] = {}
        self._held: Sequence[Any] | None = None
        self._prints: dict[frozenset[str], dict[int, Fingerprint]] = {}

    def _partitions(self, table: Any) -> list[Any]:
        # Full optimisation would join files, in a way that depends on the columns chosen.
        return list((table if self._as_written else table.simplify()).to_delayed(False))

    def _split(self, name: str, values: Any, chunks: tuple[Any, ...]) -> Sequence[Any]:
        if _is_table(values):
            return self._partitions(values)
        if not is_dask(values) and np.isnan(sum(chunks)):
            raise InputError(f"{name} must be a column's name, or be partitioned like the data.")
        array = da.asarray(values)
        if not np.isnan(sum(chunks) + array.shape[0]):
            if array.shape[0] != sum(chunks):
                raise InputError(
                    f"{name} has {array.shape[0]:,} rows, but the other arrays have "
                    f"{sum(chunks):,}. Give one value for each row."
                )
            array = array.rechunk({0: chunks})
        return list(array.rechunk(dict.fromkeys(range(1, array.ndim), -1)).to_delayed().ravel())

    def _inputs(self, columns: Collection[str]) -> list[Sequence[Any]]:
        """The blocks of the frame, which are None if it is not read, and of each given array."""
        require_columns(columns, self.names)
        if (key := frozenset(columns)) not in self._blocks:
            labels = [label for label in getattr(self._frame, "columns", ()) if str(label) in key]
            self._blocks[key] = self._partitions(self._frame[labels]) if labels else []
        own = self._held or self._blocks[key]
        count = len(own or self._given[0]) if own or self._given else self.shares
        for name, blocks in zip(self.given, self._given, strict=True):
            if len(blocks) != count:
                raise InputError(
                    f"{name} must be a column's name, or be partitioned like the data."
                )
        return [own or [None] * count, *self._given]

    def _job(self, columns: Collection[str], work: Callable[[Frame], Any]) -> _Job:
        blocks = [each[0] for each in self._inputs(columns) if each[0] is not None]
        hashed = None if all(map(_is_persisted, blocks)) else list(dict.fromkeys(columns))
        return _Job(work, self.given, self._types, hashed, _refuse_pairing if self._apart else None)

    def _graph(
        self, columns: Collection[str], job: _Job, merge: Any = None
    ) -> tuple[HighLevelGraph, list[Any]]:
        """A graph and the keys of its results: one a partition, or with `merge` only a few.

        It is written out, since a call of `dask.delayed` for each task would take a millisecond.
        """
        inputs, name = self._inputs(columns), f"likely-{uuid.uuid4().hex}"
        tasks: dict[Any, Any] = {}

        def add(label: str, function: Any, *arguments: Any) -> tuple[str, int]:
            key = label, len(tasks)
            tasks[key] = Task(key, function, *arguments)
            return key

        keys = [
            add(name, job, k, *(None if each is None else TaskRef(each.key) for each in blocks))
            for k, blocks in enumerate(zip(*inputs, strict=True))
        ]
        while merge and len(keys) > _FAN_IN:
            groups = [keys[k : k + _FAN_IN] for k in range(0, len(keys), _FAN_IN)]
            keys = [add(f"merge-{name}", merge, *map(TaskRef, group)) for group in groups]
        # The blocks of one collection share its graph.
        needed = {id(each.dask): each for blocks in inputs for each in blocks if each is not None}
        return HighLevelGraph.from_collections(name, tasks, list(needed.values())), keys

    def reduce(
        self,
        columns: Collection[str],
        work: Callable[[Frame], T],
        merge: Callable[[T, T], T] = operator.add,
    ) -> T:
        join = functools.partial(_merge, merge)
        graph, keys = self._graph(columns, self._job(columns, work), join)
        # The last few are merged here, which saves a trip between workers.
        rows, prints, results = join(*(get_scheduler() or dask.threaded.get)(graph, keys))
        self._counted(rows)
        self.progress.rows = rows
        self.progress.whole_pass()
        if not results:
            raise InputError("The data have no rows.")
        if prints:
            self._verify(functools.reduce(Fingerprint.then, prints.values()))
        self._prints[frozenset(columns)] = prints
        return results[0]  # type: ignore[no-any-return]

    def fix_order(self) -> bool:
        if self._shuffled and self.rows and 8 * self.rows * self._width <= MOST_HELD:
            whole = [] if self._frame is None else self._partitions(self._frame)
            self._held, *self._given = dask.persist(whole, *self._given, optimize_graph=False)
            self._shuffled, self._prints = False, {}
        return not self._shuffled or self._sorted

    def map(self, columns: Collection[str], work: Callable[[Frame], T], like: Any = None) -> Any:
        if not self.fix_order():
            warn_of_order(self.order_remedy)
        job = self._job(columns, work)
        if self._shuffled and self._sorted and not self._apart:
            job = replace(job, if_tied=functools.partial(warn_of_order, self.order_remedy))
        # Each partition is checked alone, as the caller may compute only some.
        if not self._passes:
            job = replace(job, hashed=None)
        elif frozenset(columns) not in self._prints:
            self.reduce(columns, lambda frame: 0)
        known = self._prints.get(frozenset(columns), {})
        graph, keys = self._graph(columns, job)
        tasks = [
            dask.delayed(functools.partial(_result, like, known.get(number)))(
                Delayed(key, graph, layer=key[0])
            )
            for number, key in enumerate(keys)
        ]
        if isinstance(like, np.ndarray):
            shape = (np.nan, *like.shape[1:])
            return da.concatenate([da.from_delayed(task, shape, like.dtype) for task in tasks])
        import dask.dataframe as dd

        return dd.from_delayed(tasks, meta=like, verify_meta=False)
