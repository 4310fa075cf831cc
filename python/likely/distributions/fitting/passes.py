"""How a fit reaches its data: by passes that add one piece from each batch of rows."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, TypeAlias, TypeVar

import numpy as np

from likely._types import Array, Flags
from likely.data.alignment import require_aligned
from likely.data.arrays import as_numbers, as_vector, check_weights, first_cell
from likely.errors import InputError

Piece = TypeVar("Piece")
#: A subclass of `Distribution`, and an instance of one. They import the fitting code, which is
#: handed them and does not import them.
Family: TypeAlias = Any
Member: TypeAlias = Any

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
    weights: Array | None = None
    censored: Flags | None = None
    #: A value lies above `x` and at most here, unless the two are equal.
    upper: Array | None = None
    #: A value could only have been observed above this.
    truncated: Array | None = None

    def total(self, work: Callable[["Batch"], Piece]) -> Piece:
        return work(self)

    def pilot(self, spread: bool = False) -> "Batch":
        kept = self.weighted()
        stride = len(kept.x) // PILOT_ROWS
        return kept.rows(slice(None, None, stride)) if stride > 1 else kept

    def rows(self, index: Any) -> "Batch":
        x, weights, censored, *limits = (None if each is None else each[index] for each in self)
        assert x is not None
        flags = None if censored is None else np.ascontiguousarray(censored)
        return Batch(x, weights, flags, *limits)

    def limits(self) -> tuple[Array, Array]:
        """Each value lies above the first and at most at the second, unless the two are equal."""
        if self.censored is not None:
            return self.x, np.where(self.censored, np.inf, self.x)
        if self.upper is None:
            return self.x, self.x
        if self.truncated is None:
            return self.x, self.upper
        return np.where(self.x < self.upper, np.maximum(self.x, self.truncated), self.x), self.upper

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


def as_batch(
    x: object,
    weights: object = None,
    censored: object = None,
    upper: object = None,
    truncated: object = None,
    *,
    ndim: int = 0,
) -> Batch:
    values = (as_numbers if ndim else as_vector)(x, "x", single=True)
    if values.ndim != ndim + 1:
        raise InputError(
            f"x must be a matrix with one observation a row, but its shape is {values.shape}."
        )
    if weights is None and censored is None and upper is None and truncated is None:
        return Batch(values)
    if censored is not None and upper is not None:
        raise InputError(
            "Give censored or upper, not both. With upper, a censored row has an upper of infinity."
        )
    columns = {
        "weights": None if weights is None else as_vector(weights, "weights", single=True),
        "censored": None if censored is None else _as_flags(censored),
        "upper": _as_limits(upper, "upper", values),
        "truncated": _as_limits(truncated, "truncated", values),
    }
    for name, column in columns.items():
        if column is not None and len(column) != len(values):
            raise InputError(f"x has {len(values)} rows, but {name} has {len(column)}.")
    require_aligned(x=x, weights=weights, censored=censored, upper=upper, truncated=truncated)
    return Batch(values, *columns.values())


def _as_limits(limits: object, name: str, x: Array) -> Array | None:
    """One number stands for every row."""
    if limits is None:
        return None
    numbers = as_numbers(limits, name, single=True)
    if x.dtype == np.float32:
        # A limit of 0.1 must not exceed the single-precision 0.1 that was meant to equal it.
        with np.errstate(over="ignore"):
            numbers = numbers.astype(np.float32, copy=False)
    return (
        as_vector(numbers, name, single=True) if numbers.ndim else np.broadcast_to(numbers, len(x))
    )


def require_ordered_limits(batch: Batch, used: Flags) -> None:
    """Raise at the first used row whose `x`, `upper` and `truncated` contradict each other."""
    x, upper, truncated = batch.x, batch.upper, batch.truncated
    for name, column in (("x", x), ("upper", upper), ("truncated", truncated)):
        if column is not None and (bad := np.isnan(column) & used).any():
            raise InputError(
                f"{name} must not be missing, but {first_cell(name, column, bad)}. Remove or fill "
                "that row. An open end is an infinity."
            )
    if upper is not None and (bad := (upper < x) & used).any():
        raise InputError(
            f"upper must be at least x, but {first_cell('upper', upper, bad)} and "
            f"{first_cell('x', x, bad)}."
        )
    if truncated is not None:
        name, top = ("x", x) if upper is None else ("upper", upper)
        if (bad := np.where(x < top, top <= truncated, top < truncated) & used).any():
            raise InputError(
                f"A value can only be observed above truncated, but {first_cell(name, top, bad)} "
                f"and {first_cell('truncated', truncated, bad)}. Leave that row out."
            )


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
