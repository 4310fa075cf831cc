"""How a fit reaches its data: by passes that add one piece from each batch of rows."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from likely._types import Array, Flags
from likely.data.alignment import require_aligned
from likely.data.arrays import as_numbers, as_vector, check_weights, first_cell
from likely.errors import InputError

Piece = TypeVar("Piece")

PILOT_ROWS = 2**16


class Rows(Protocol):
    """Observations in any number of batches."""

    def total(self, work: Callable[["Batch"], Piece]) -> Piece:
        """One pass: `work(batch)` for every batch, added with `+`. `work` can be pickled."""

    def pilot(self, spread: bool = False) -> "Batch":
        """Some rows of positive weight to start from. `spread` asks for them from all over."""


class Batch(NamedTuple):
    """Observations in memory, one a row. They are also the simplest `Rows`."""

    x: Array
    weights: Array | None
    censored: Flags | None

    def total(self, work: Callable[["Batch"], Piece]) -> Piece:
        return work(self)

    def pilot(self, spread: bool = False) -> "Batch":
        kept = self.weighted()
        stride = len(kept.x) // PILOT_ROWS
        return kept.rows(slice(None, None, stride)) if stride > 1 else kept

    def rows(self, index: Any) -> "Batch":
        x, weights, censored = (None if column is None else column[index] for column in self)
        assert x is not None
        return Batch(x, weights, None if censored is None else np.ascontiguousarray(censored))

    def weighted(self) -> "Batch":
        """The rows whose weight is not 0."""
        if self.weights is None or (check_weights(self.weights, "weights") > 0).all():
            return self
        return self.rows(self.weights > 0)

    @property
    def weight(self) -> float:
        return len(self.x) if self.weights is None else float(self.weights.sum(dtype=float))

    def sum(self, values: Array) -> Any:
        """The weighted sum over the first axis."""
        if self.weights is None and values.ndim == 1:
            return values.sum(dtype=float)
        weights = np.ones(len(values)) if self.weights is None else self.weights
        return np.einsum("i,i...->...", weights, values, dtype=float)


def as_batch(x: object, weights: object, censored: object, ndim: int) -> Batch:
    values = (as_numbers if ndim else as_vector)(x, "x", single=True)
    if values.ndim != ndim + 1:
        raise InputError(
            f"x must be a matrix with one observation a row, but its shape is {values.shape}."
        )
    columns = {
        "weights": None if weights is None else as_vector(weights, "weights", single=True),
        "censored": None if censored is None else _as_flags(censored),
    }
    for name, column in columns.items():
        if column is not None and len(column) != len(values):
            raise InputError(f"x has {len(values)} rows, but {name} has {len(column)}.")
    if weights is not None or censored is not None:
        require_aligned(x=x, weights=weights, censored=censored)
    return Batch(values, *columns.values())


def counted(values: Array) -> Batch:
    """A vector of flags, or of small integers from 0, as its distinct values with weights."""
    if values.dtype == np.bool_:
        ones = np.count_nonzero(values)
        return Batch(np.arange(2.0), np.array([len(values) - ones, ones], dtype=float), None)
    counts = np.bincount(values)
    return Batch(np.flatnonzero(counts).astype(float), counts[counts > 0].astype(float), None)


def _as_flags(censored: Any) -> Flags:
    if getattr(censored, "dtype", None) == np.bool_ and not hasattr(censored, "compressed"):
        flags: Flags = np.ascontiguousarray(censored)
        if flags.ndim == 1:
            return flags
    numbers = as_vector(censored, "censored")
    bad = (numbers != 1) & (numbers != 0)
    if bad.any():
        raise InputError(
            f"censored must be True or False, but {first_cell('censored', numbers, bad)}. "
            "Give True where the value is only a lower limit."
        )
    return numbers.astype(bool)
