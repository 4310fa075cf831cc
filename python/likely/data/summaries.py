"""Exact summaries of a column that may come in batches, in memory that does not grow with it."""

import functools
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, TypeAlias, TypeVar

import numpy as np

from likely._native import core
from likely._types import Array, Floats

T = TypeVar("T")

_SAMPLE = 40_000


class Counted(NamedTuple):
    """Values, and how often each occurs. Without `counts`, once."""

    x: Floats
    counts: Floats | None = None

    def take(self, rows: Any) -> "Counted":
        """A copy, since the batch may be a buffer that is filled again."""
        return Counted(
            self.x[rows].copy(), None if self.counts is None else self.counts[rows].copy()
        )

    def times(self, scale: float) -> "Counted":
        return self if self.counts is None else Counted(self.x, scale * self.counts)

    @property
    def size(self) -> float:
        return len(self.x) if self.counts is None else float(self.counts.sum())

    def total(self, terms: Array) -> float:
        return float(terms.sum() if self.counts is None else self.counts @ terms)

    @staticmethod
    def joined(parts: Sequence["Counted"]) -> "Counted":
        if len(parts) == 1:
            return parts[0]
        counts = [part.counts for part in parts if part.counts is not None]
        return Counted(
            np.concatenate([p.x for p in parts]), np.concatenate(counts) if counts else None
        )


#: For each bracket, the count below it and the values in it.
_Brackets: TypeAlias = list[tuple[float, list[Counted]]]


class Reducer(Protocol):
    def __call__(self, work: Callable[[Counted], T], merge: Callable[[T, T], T], /) -> T: ...


@dataclass
class Seen:
    """The extent of some values, with the values themselves while there are at most `most`."""

    rows: int
    count: float
    low: float
    high: float
    pieces: list[Counted] | None
    most: int

    @classmethod
    def of(cls, part: Counted, most: int, shares: int = 1) -> "Seen":
        """`shares` is how many such batches to expect."""
        x = part.x
        pieces = [part.take(slice(None))] if len(x) * shares <= most else None
        return cls(len(x), part.size, *core.bases.extremes(x), pieces, most)

    def __add__(self, other: "Seen") -> "Seen":
        rows, pieces = self.rows + other.rows, None
        if self.pieces is not None and other.pieces is not None and rows <= self.most:
            pieces = self.pieces + other.pieces
        ends = min(self.low, other.low), max(self.high, other.high)
        return Seen(rows, self.count + other.count, *ends, pieces, self.most)


class Values:
    """Finite numbers, visited batch by batch."""

    def __init__(self, reducer: Reducer, seen: "Seen | None" = None) -> None:
        """`seen` is from an earlier pass. If it kept the values, they are not read again."""
        if seen is not None and seen.pieces is not None:
            whole = Counted.joined(seen.pieces)
            reducer, seen.pieces = lambda work, merge: work(whole), None
        self._reducer, self._first = reducer, seen

    @functools.cached_property
    def _seen(self) -> Seen:
        return self._first or self._reducer(lambda part: Seen.of(part, -1), operator.add)

    @property
    def extent(self) -> tuple[float, float, float]:
        """The count, the least and the greatest."""
        return max(self._seen.count, self._seen.rows), self._seen.low, self._seen.high

    def reduce(self, work: Callable[[Counted], T], merge: Callable[[T, T], T] = operator.add) -> T:
        if self._seen.count >= self._seen.rows:
            return self._reducer(work, merge)
        # Counts that are shares of a whole still leave as many values as there are rows.
        scale = self._seen.rows / self._seen.count
        return self._reducer(lambda part: work(part.times(scale)), merge)

    def total(self, term: Callable[[Floats], Array]) -> float:
        return self.reduce(lambda part: part.total(term(part.x)))

    def within(self, low: float, high: float) -> "Values":
        def inside(part: Counted) -> Counted:
            return part.take((part.x >= low) & (part.x <= high))

        return Values(lambda work, merge: self.reduce(lambda part: work(inside(part)), merge))

    def mapped(self, function: Callable[[Floats], Floats]) -> "Values":
        return Values(
            lambda work, merge: self.reduce(lambda p: work(Counted(function(p.x), p.counts)), merge)
        )

    def distinct_sample(self, most: int) -> Floats:
        """The sorted distinct values, halved by their hashes until at most `most` are left.

        The result does not depend on how the rows are ordered or split.
        """

        def thinned(values: Floats, halvings: int) -> tuple[Floats, int]:
            # If values seldom repeat, most of them need no sorting.
            guess = max(halvings, (len(values) // (2 * most)).bit_length() - 1)
            kept = _distinct(values, guess)
            if guess == halvings or len(kept) > most:
                halvings = guess
            else:
                kept = _distinct(values, halvings)
            while len(kept) > most:
                kept = core.bases.hashed_below(kept, halvings := halvings + 1)
            return kept, halvings

        return self.reduce(
            lambda part: thinned(part.x, 0),
            lambda a, b: thinned(np.concatenate([a[0], b[0]]), max(a[1], b[1])),
        )[0]

    def distinct(self, most: int) -> Floats | None:
        """The sorted distinct values, or None if there are more than `most`."""

        def work(part: Counted) -> Floats:
            x = part.x
            head = np.unique(x[: 2 * most])
            return (head if len(head) > most or len(x) <= 2 * most else np.unique(x))[: most + 1]

        found = self.reduce(work, lambda a, b: np.union1d(a, b)[: most + 1])
        return found if len(found) <= most else None

    def quantiles(self, shares: Sequence[float] | Floats) -> Floats:
        """R's default quantiles. A sample brackets each, and a second pass sorts what is inside."""
        if len(shares) == 0:
            return np.empty(0)
        step, ranks = max(self._seen.rows // _SAMPLE, 1), np.asarray(shares) * (self.extent[0] - 1)
        sample = Counted.joined(self.reduce(lambda part: [part.take(slice(None, None, step))]))
        if step == 1:
            return _at_ranks(sample, ranks)
        # The first margin is four standard errors of a share of the sample.
        for margin in (2 / len(sample.x) ** 0.5, 0.1, 1.0):
            edges = np.clip(np.add.outer(shares, [-margin, margin]), 0, 1)
            brackets = _at_ranks(sample, np.floor(edges * max(sample.size - 1, 0)))
            brackets[edges == 0], brackets[edges == 1] = -np.inf, np.inf
            work = functools.partial(_bracketed, brackets=brackets.tolist())
            found = [
                _at_ranks(Counted.joined(parts), np.array(rank - below))
                for rank, (below, parts) in zip(ranks, self.reduce(work, _merged), strict=True)
            ]
            if not np.isnan(found).any():
                break
        return np.array(found)


def _distinct(values: Floats, halvings: int) -> Floats:
    kept = core.bases.hashed_below(values, halvings) if halvings else values
    values = core.bases.sorted_copy(kept)
    repeats = np.flatnonzero(values[1:] == values[:-1])
    return np.delete(values, repeats) if len(repeats) else values


def _bracketed(part: Counted, brackets: list[list[float]]) -> _Brackets:
    x = part.x
    if part.counts is None:
        return [(below, [Counted(own)]) for below, own in core.bases.bracketed(x, brackets)]
    return [(part.total(x < a), [_tally(part.take((x >= a) & (x <= b)))]) for a, b in brackets]


def _merged(one: _Brackets, other: _Brackets) -> _Brackets:
    """Ties are counted, for they may be most of the rows."""
    return [
        (a + b, [_tally(part) if part.counts is None else part for part in these + those])
        for (a, these), (b, those) in zip(one, other, strict=True)
    ]


def _tally(part: Counted) -> Counted:
    """The distinct values in order, with their counts."""
    if part.counts is None:
        values = core.bases.sorted_copy(part.x)
        ends = np.flatnonzero(np.append(values[1:] != values[:-1], len(values) > 0))
        return Counted(values[ends], np.diff(ends, prepend=-1.0))
    places, rows = core.levels.rank(part.x, 0)
    return Counted(part.x[rows], np.bincount(places, part.counts).astype(float))


def _at_ranks(part: Counted, ranks: Floats) -> Floats:
    """The values at fractional ranks, or NaN for a rank beyond them."""
    places = np.array([np.floor(ranks), np.ceil(ranks)])
    if part.counts is None:
        values = core.bases.sorted_copy(part.x)
    else:
        values, counts = _tally(part)
        assert counts is not None
        places = np.searchsorted(np.cumsum(counts), places, "right")
    if ranks.min() < 0 or places.max() >= len(values):
        return np.full(ranks.shape, np.nan)
    low, high = values[places.astype(np.intp)]
    return np.asarray(low + (high - low) * (ranks % 1))
