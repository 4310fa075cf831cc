"""Whole numbers taken as rounded measurements, so that a density gives each a probability."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from likely.distributions.fitting.passes import Batch, Piece, Rows


def rounded(rows: Rows) -> Rows:
    """The rows as intervals, each of the values that round to it."""
    return _merged_intervals(rows) if isinstance(rows, Batch) else _Rounded(rows)


@dataclass(frozen=True)
class _Rounded:
    rows: Rows

    def total(self, work: Callable[[Batch], Piece]) -> Piece:
        return self.rows.total(partial(_on_intervals, work))

    def pilot(self, spread: bool = False) -> Batch:
        return _merged_intervals(self.rows.pilot(spread=True))


def _on_intervals(work: Callable[[Batch], Piece], batch: Batch) -> Piece:
    return work(_merged_intervals(batch))


def intervals_of(batch: Batch) -> Batch:
    lower, upper = (end.astype(float) for end in batch.limits())
    limits = None if batch.truncated is None else np.floor(batch.truncated.astype(float)) + 0.5
    x = np.floor(lower) + np.where(lower < upper, 0.5, -0.5)
    return Batch(x, batch.weights, None, np.floor(upper) + 0.5, limits)


def _merged_intervals(batch: Batch) -> Batch:
    """Equal rows are merged, since they are many and the probability of an interval is dear."""
    batch = batch.weighted()
    lower, _, _, *ends = intervals_of(batch)
    columns = [lower, *(each for each in ends if each is not None)]
    exact = all(column is None for column in batch[2:])
    order = np.argsort(lower) if exact else np.lexsort(columns)
    table = np.array(columns)[:, order]
    first = np.ones(len(order), dtype=bool)
    first[1:] = (table[:, 1:] != table[:, :-1]).any(axis=0)
    weights = np.bincount(
        first.cumsum() - 1, None if batch.weights is None else batch.weights[order]
    )
    x, *limits = table[:, first]
    return Batch(x, weights.astype(float), None, *limits)
