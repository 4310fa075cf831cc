"""Tables that are read batch by batch, on every pass anew, and must not change in between."""

import copy
import functools
import itertools
import operator
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np

from likely._native import core
from likely.data.arrays import FIRST_ROW
from likely.data.containers import has_columns
from likely.data.fingerprints import Fingerprint
from likely.data.frames import Frame, require_columns
from likely.data.progress import Progress
from likely.errors import DataWarning, InputError, warn
from likely.parallel import overlapped

T = TypeVar("T")

BATCH_ROWS = 1 << 17
CHANGED = "The data changed between passes"
#: The bytes of a result that may be kept in memory, where running its query again would change it.
MOST_HELD = 1 << 27
# Each thread that reads needs the interpreter for about a tenth of its time.
_MOST_READERS = 8
# In the batches of all those threads, which take about 30 bytes for each.
_MOST_VALUES = 20_000_000
_EXCERPT_PLACES = 8


class Part(NamedTuple):
    frame: Frame
    #: Words for where it came from, and the number there of its first row.
    place: str
    first: int = 0
    #: Proves that it holds the same rows as a part of the same version in an earlier pass.
    version: Hashable = None

    def run(self, work: Callable[[Frame], T]) -> T:
        """`work` on the frame, with errors told by place and row."""
        token = FIRST_ROW.set(self.first)
        try:
            return work(self.frame)
        except InputError as error:
            raise InputError(f"In {self.place}: {error}") from None
        finally:
            FIRST_ROW.reset(token)


class Stream:
    """A `Table` of many frames. Subclasses give `names` and `parts`."""

    names: Sequence[str]
    stored_index: Collection[str] = ()
    #: The arrays that come with each frame.
    given: Collection[str] = ()
    #: How many frames are worked on apart from each other, and so must share a sample.
    shares = 1
    #: Known after the first pass, if not before.
    rows: int | None = None
    #: In each frame of the shards.
    batch_rows = BATCH_ROWS
    #: Whether `map` gives a Dask collection, and not an iterator.
    is_lazy = False
    #: Whether a batch stays valid after the next has been read.
    keeps_batches = True
    #: What to do if the values change between passes.
    remedy = "Each pass must read the same values."
    #: What to do if the order of the rows changes.
    order_remedy = "Read them in the same order each time."
    progress = Progress(False)
    #: The first pass over each set of columns, and the order of the rows in the last.
    _passes: Mapping[frozenset[str], Fingerprint] = {}
    _orders: Mapping[frozenset[str], int] = {}

    def parts(self, columns: Sequence[str]) -> Iterator[Part]:
        raise NotImplementedError

    def shards(self, columns: Sequence[str]) -> Sequence[Iterator[Part]]:
        """The same parts in short runs, if other threads may read those side by side."""
        return ()

    def fix_order(self) -> bool:
        """Makes the rows come in one order if that is possible, and says whether they will."""
        return True

    def reduce(
        self,
        columns: Collection[str],
        work: Callable[[Frame], T],
        merge: Callable[[T, T], T] = operator.add,
    ) -> T:
        """`work` on each frame, merged in order. Raises if an earlier pass saw other values."""
        require_columns(columns, self.names)
        results = self._fingerprinted(list(dict.fromkeys(columns)), work, by_row=False)
        for first in results:
            return functools.reduce(merge, results, first)
        raise InputError("The data have no rows, or a one-shot iterator has been used up.")

    def map(self, columns: Collection[str], work: Callable[[Frame], T], like: Any = None) -> Any:
        """`work` on each frame, lazily, for results by row. `like` is an empty result."""
        require_columns(columns, self.names)
        if not self.fix_order():
            warn_of_order(self.order_remedy)
        # New rows to predict are read once, so there is nothing to compare them with.
        if not self._passes:
            return self._results(list(dict.fromkeys(columns)), lambda part: part.run(work))
        return self._fingerprinted(list(dict.fromkeys(columns)), work, by_row=True)

    def _fingerprinted(
        self, columns: list[str], work: Callable[[Frame], T], by_row: bool
    ) -> Iterator[T]:
        known, total = self._versions.setdefault(frozenset(columns), {}), None

        def run(part: Part) -> tuple[Fingerprint, T]:
            own = known.get(part.version) or part.run(lambda frame: Fingerprint.of(frame, columns))
            if part.version is not None:
                known[part.version] = own
            return own, part.run(work)

        for own, result in self._results(columns, run):
            total = own if total is None else total.then(own)
            yield result
        if total is not None:
            self._verify(total, by_row)

    @functools.cached_property
    def _versions(self) -> dict[frozenset[str], dict[Hashable, Fingerprint]]:
        """Hashing reads every value once more, so it is not repeated for a known version."""
        return {}

    def _verify(self, found: Fingerprint, by_row: bool = False) -> None:
        if not all(map(found.agrees, self._passes.values())):
            raise InputError(f"{CHANGED}. {self.remedy}")
        key = frozenset(found.columns)
        if by_row and self._orders.get(key, found.order) != found.order:
            warn_of_order(self.order_remedy)
        self._passes = {key: found, **self._passes}
        self._orders = {**self._orders, key: found.order}

    def _results(self, columns: list[str], work: Callable[[Part], T]) -> Iterator[T]:
        self.progress.rows = self.rows
        self.progress.start_pass()
        rows = 0
        for count, found in self._by_part(columns, work):
            rows += count
            self.progress.advance(count)
            yield from found
        self._counted(rows)

    def _by_part(
        self, columns: list[str], work: Callable[[Part], T]
    ) -> Iterator[tuple[int, list[T]]]:
        def run(parts: Iterable[Part]) -> tuple[int, list[T]]:
            found = [(part.frame.rows or 0, work(part)) for part in parts if part.frame.rows != 0]
            return sum(rows for rows, _ in found), [result for _, result in found]

        threads, shards = core.thread_limit(), self.shards(columns)
        room = max(_MOST_VALUES // (self.batch_rows * max(len(columns), 1)), 2)
        if len(shards) >= (readers := min(threads, _MOST_READERS, room)) > 1:
            tasks = (functools.partial(run, shard) for shard in shards)
            return overlapped(tasks, readers, alone=readers == threads)
        tasks = (functools.partial(run, [part]) for part in self.parts(columns))
        # A second batch fills the time that the first spends in Python.
        return overlapped(tasks, min(threads, 2) if self.keeps_batches else 0)

    def _counted(self, rows: int) -> None:
        if self.rows is not None and rows != self.rows:
            raise InputError(
                f"{CHANGED}: they had {self.rows:,} rows, and now have {rows:,}. Each pass must "
                "read the same rows, so a one-shot iterator will not do."
            )
        self.rows = rows


class Excerpt(Stream):
    """Up to so many rows, from the starts of a few shards that are spread evenly over a stream."""

    def __init__(self, whole: Stream, rows: int) -> None:
        self._whole = copy.copy(whole)
        self._whole.batch_rows = min(rows // _EXCERPT_PLACES, whole.batch_rows)
        self.names, self.stored_index = whole.names, whole.stored_index

    def shards(self, columns: Sequence[str]) -> Sequence[Iterator[Part]]:
        shards, count = self._whole.shards(columns), _EXCERPT_PLACES
        places = {(len(shards) - 1) * k // (count - 1) for k in range(count)}
        return [itertools.islice(shard, 1) for k, shard in enumerate(shards) if k in places]

    def parts(self, columns: Sequence[str]) -> Iterator[Part]:
        return itertools.chain.from_iterable(self.shards(columns))


def warn_of_order(remedy: str) -> None:
    warn(
        DataWarning(
            "The rows of these data come in no fixed order, so values for each row do not line up "
            f"with the rows of another reading. {remedy}"
        )
    )


class Batches(Stream):
    """A function that starts the same frames again at each call.

    It runs on the caller's thread, one batch at a time, since it may hold a database connection or
    refill one buffer.
    """

    keeps_batches = False

    def __init__(self, start: Callable[[], Iterable[Any]]) -> None:
        self._start = start
        batches = self._batches()
        if iter(batches) is batches and batches is self._batches():
            raise InputError(
                "The function returns the same one-shot iterator at each call, but a fit makes "
                "several passes. Make the iterator inside the function."
            )
        first = next(iter(batches), None)
        if first is None:
            raise InputError("The function yields no batches, so the data have no rows.")
        frame = Frame(first)
        self.names, self.stored_index = frame.names, frame.stored_index

    def _batches(self) -> Iterable[Any]:
        batches = self._start()
        if not isinstance(batches, Iterable) or has_columns(batches):
            raise InputError(
                f"The function must yield frames, but gave a {type(batches).__name__}."
            )
        return batches

    def parts(self, columns: Sequence[str]) -> Iterator[Part]:
        for number, batch in enumerate(self._batches()):
            part = Part(Frame(batch, batch=True), f"batch {number}")
            part.run(lambda frame: [frame.column(name) for name in columns])
            yield part


@dataclass
class Sample:
    """A random share of the rows, at most `most`, of the columns that were read. Samples add.

    Attributes:
        rows: How many rows it was drawn from.
    """

    pieces: list[Frame]
    share: float
    rows: int
    most: int

    @classmethod
    def of(cls, frame: Frame, most: int, share: float = 1.0) -> "Sample":
        """`share` is a guess at what the whole table will allow."""
        rows = frame.rows or 0
        share = min(share, most / max(rows, 1), 1.0)
        return cls([_thin(frame, share, 0)], share, rows, most)

    def __add__(self, other: "Sample") -> "Sample":
        rows, share = self.rows + other.rows, min(self.share, other.share)
        self.most = max(self.most, other.most)
        if rows * share > 1.05 * self.most:
            share = 0.85 * self.most / rows
        self.pieces = self._thinned(share, rows)
        self.pieces += [piece for piece in other._thinned(share, rows) if piece.rows]
        self.share, self.rows = share, rows
        return self

    def _thinned(self, share: float, seed: int) -> list[Frame]:
        if share == self.share:
            return self.pieces
        return [_thin(piece, share / self.share, seed + k) for k, piece in enumerate(self.pieces)]

    def frame(self) -> Frame:
        return Frame.concatenate(self.pieces)


def _thin(frame: Frame, share: float, seed: int) -> Frame:
    rng, rows = np.random.default_rng(seed), frame.rows or 0
    count = min(int(rows * share + rng.random()), rows)
    # One row from each of `count` equal stretches.
    chosen = (np.arange(count) + rng.random(count)) * (rows / max(count, 1))
    return frame.take(np.minimum(chosen.astype(np.intp), rows - 1))
