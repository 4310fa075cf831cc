"""Exact summaries of a column that may come in batches, in memory that does not grow with it."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeVar

import numpy as np

from likely._types import Floats

T = TypeVar("T")

_SAMPLE = 100_000


class Reducer(Protocol):
    def __call__(self, work: Callable[[Floats], T], merge: Callable[[T, T], T], /) -> T: ...


class Values:
    """Finite numbers, visited batch by batch."""

    def __init__(self, reducer: Reducer) -> None:
        self._reducer = reducer

    def reduce(self, work: Callable[[Floats], T], merge: Callable[[T, T], T] = operator.add) -> T:
        return self._reducer(work, merge)

    @functools.cached_property
    def extent(self) -> tuple[int, float, float]:
        """The count, the least and the greatest."""
        return self.reduce(
            lambda x: (len(x), float(x.min(initial=np.inf)), float(x.max(initial=-np.inf))),
            lambda a, b: (a[0] + b[0], min(a[1], b[1]), max(a[2], b[2])),
        )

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
