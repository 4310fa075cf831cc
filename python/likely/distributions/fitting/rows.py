"""How a fit reaches its data: by passes that add one piece from each batch of rows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, Self, TypeVar

import numpy as np

from likely._types import Array, Flags
from likely.data.arrays import as_numbers, as_vector, first_cell
from likely.distributions.parameters import NON_NEGATIVE
from likely.errors import InputError

Piece = TypeVar("Piece")

_PILOT_ROWS = 2**16
_DOUBLE, _new = np.dtype(float), tuple.__new__


class Rows(Protocol):
    """Observations in any number of batches."""

    def total(self, work: Callable[["Batch"], Piece]) -> Piece:
        """One pass: `work(batch)` for every batch, added with `+`. `work` can be pickled."""


class Batch(NamedTuple):
    """Observations in memory, one a row. They are also the simplest `Rows`."""

    x: Array
    weights: Array | None
    censored: Flags | None

    def total(self, work: Callable[["Batch"], Piece]) -> Piece:
        return work(self)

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
        weights = np.ones(len(values)) if self.weights is None else self.weights
        return np.einsum("i,i...->...", weights, values, dtype=float)


def as_rows(x: Any, weights: object, censored: object, ndim: int) -> Rows:
    """The arguments of `fit`, where each observation has `ndim` axes."""
    if type(x) is np.ndarray:
        if weights is None and censored is None and x.ndim == ndim + 1:
            ready = x.dtype is _DOUBLE and x.flags.aligned
            return _new(Batch, (x if ready else as_numbers(x, "x", single=True), None, None))
    elif isinstance(x, Batch | Source):
        return x
    return as_batch(x, weights, censored, ndim)


class Source:
    """The base of `Rows` that `fit` takes in place of `x`. They carry their own weights."""

    def total(self, work: Callable[[Batch], Piece]) -> Piece:
        raise NotImplementedError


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
    return Batch(values, *columns.values())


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


def check_weights(weights: Array, name: str) -> Array:
    bad = ~(np.isfinite(weights) & (weights >= 0))
    if bad.any():
        raise InputError(
            f"{name} must be {NON_NEGATIVE.words}, but {first_cell(name, weights, bad)}. "
            "Give 0 to leave a row out."
        )
    return weights


@dataclass(frozen=True)
class Pilot:
    """The piece that gathers a starting sample: every `stride`th row that has weight."""

    batch: Batch
    stride: int

    @classmethod
    def of(cls, batch: Batch) -> Self:
        return cls(batch.weighted(), 1).thinned(1)

    def thinned(self, stride: int) -> Self:
        """At this stride or a longer one. The copy lets go of the batch that the rows came from."""
        while len(self.batch.x) * self.stride > _PILOT_ROWS * stride:
            stride *= 2
        kept = np.arange(0, len(self.batch.x), stride // self.stride)
        return type(self)(self.batch.rows(kept), stride)

    def __add__(self, other: Self) -> Self:
        stride = max(self.stride, other.stride)
        pairs = zip(self.thinned(stride).batch, other.thinned(stride).batch, strict=True)
        columns: list[Any] = [None if pair[0] is None else np.concatenate(pair) for pair in pairs]  # type: ignore[arg-type]
        return type(self)(Batch(*columns), stride).thinned(stride)
