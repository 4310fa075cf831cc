"""Exact summaries of a column that may come in batches, in memory that does not grow with it."""

import functools
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

import numpy as np

from likely._types import Floats

T = TypeVar("T")

_SAMPLE = 100_000


class Reducer(Protocol):
    def __call__(self, work: Callable[[Floats], T], merge: Callable[[T, T], T], /) -> T: ...


@dataclass
class Seen:
    """The extent of some values, with the values themselves while there are at most `most`."""

    count: int
    low: float
    high: float
    pieces: list[Floats] | None
    most: int

    @classmethod
    def of(cls, x: Floats, most: int, shares: int = 1) -> "Seen":
        """`shares` is how many such batches to expect."""
        # The batch may be a buffer that is filled again.
        pieces = [x.copy()] if len(x) * shares <= most else None
        return cls(
            len(x), float(x.min(initial=np.inf)), float(x.max(initial=-np.inf)), pieces, most
        )

    def __add__(self, other: "Seen") -> "Seen":
        count, pieces = self.count + other.count, None
        if self.pieces is not None and other.pieces is not None and count <= self.most:
            pieces = self.pieces + other.pieces
        return Seen(count, min(self.low, other.low), max(self.high, other.high), pieces, self.most)


class Values:
    """Finite numbers, visited batch by batch."""

    def __init__(self, reducer: Reducer, seen: "Seen | None" = None) -> None:
        """`seen` is from an earlier pass. If it kept the values, they are not read again."""
        self._reducer, self._seen = reducer, seen
        if seen is not None and seen.pieces is not None:
            whole = seen.pieces[0] if len(seen.pieces) == 1 else np.concatenate(seen.pieces)
            self._reducer, seen.pieces = lambda work, merge: work(whole), None

    def reduce(self, work: Callable[[Floats], T], merge: Callable[[T, T], T] = operator.add) -> T:
        return self._reducer(work, merge)

    @functools.cached_property
    def extent(self) -> tuple[int, float, float]:
        """The count, the least and the greatest."""
        seen = self._seen or self.reduce(lambda x: Seen.of(x, -1))
        return seen.count, seen.low, seen.high

    def within(self, low: float, high: float) -> "Values":
        return Values(
            lambda work, merge: self.reduce(lambda x: work(x[(x >= low) & (x <= high)]), merge)
        )

    def distinct(self, most: int) -> Floats | None:
        """The sorted distinct values, or None if there are more than `most`."""

        def work(x: Floats) -> Floats:
            head = np.unique(x[: 2 * most])
            return (head if len(head) > most or len(x) <= 2 * most else np.unique(x))[: most + 1]

        found = self.reduce(work, lambda a, b: np.union1d(a, b)[: most + 1])
        return found if len(found) <= most else None

    def quantiles(self, shares: Sequence[float] | Floats) -> Floats:
        """R's default quantiles. A sample brackets each, and a second pass sorts what is inside."""
        count = self.extent[0]
        if len(shares) == 0:
            return np.empty(0)
        step = max(count // _SAMPLE, 1)
        sample = self.reduce(lambda x: [x[::step].copy()])
        ranks = np.asarray(shares) * (count - 1)
        if step == 1:
            return np.asarray(np.quantile(np.concatenate(sample), shares))
        for margin in (0.008, 0.1, 1.0):
            edges = np.clip(np.add.outer(shares, [-margin, margin]), 0, 1)
            brackets = np.asarray(np.quantile(np.concatenate(sample), edges), dtype=float)
            brackets[edges == 0], brackets[edges == 1] = -np.inf, np.inf
            parts = self.reduce(functools.partial(_bracketed, brackets=brackets))
            found = [_select([part[k] for part in parts], rank) for k, rank in enumerate(ranks)]
            if not np.isnan(found).any():
                break
        return np.array(found)


def _bracketed(x: Floats, brackets: Floats) -> list[list[Any]]:
    def tally(low: float, high: float) -> Any:
        reached = x >= low
        inside = np.unique(x[reached & (x <= high)], return_counts=True)
        return len(x) - np.count_nonzero(reached), *inside

    return [[tally(low, high) for low, high in brackets]]


def _select(parts: list[Any], rank: float) -> float:
    """The value at a fractional rank, or NaN if the bracket missed it."""
    below, values, counts = zip(*parts, strict=True)
    inside = np.concatenate(values)
    order = np.argsort(inside)
    reached = np.cumsum(np.concatenate(counts)[order])
    wanted = np.array([np.floor(rank), np.ceil(rank)]) - sum(below)
    if len(reached) == 0 or wanted[0] < 0 or wanted[1] >= reached[-1]:
        return np.nan
    low, high = inside[order[np.searchsorted(reached, wanted, side="right")]]
    return float(low + (high - low) * (rank % 1))
