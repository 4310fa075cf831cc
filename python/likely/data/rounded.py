"""Integers beyond 2**53, such as hashed ids, which are near enough as numbers but not as labels."""

from collections.abc import Callable, Sequence
from decimal import Decimal
from numbers import Integral
from typing import Any, TypeVar

import numpy as np

from likely._types import Array

T = TypeVar("T")


class Rounded(np.ndarray[Any, np.dtype[np.float64]]):
    """Floats that remember their integers. Taking rows keeps those, and arithmetic drops them."""

    exact: Array | None = None

    def __getitem__(self, rows: Any) -> Any:
        part = super().__getitem__(rows)
        if isinstance(part, Rounded) and self.exact is not None:
            part.exact = self.exact[rows]
        return part

    # Workers send samples of their rows.
    def __reduce_ex__(self, protocol: object) -> Any:
        return _joined, (np.asarray(self), self.exact)

    def __deepcopy__(self, memo: object) -> Any:
        return _joined(np.array(self), self.exact)


def _joined(floats: Array, exact: Array | None) -> Array:
    rounded = floats.view(Rounded)
    rounded.exact = exact
    return rounded


def remembering(floats: T, given: Callable[[], Sequence[Any]]) -> T | Array:
    """A column as it was read, which keeps the `given` values if they hold such integers."""
    if (
        not isinstance(floats, np.ndarray)
        or isinstance(floats, Rounded)
        or floats.dtype.kind != "f"
    ):
        return floats
    huge = np.abs(floats) >= 2.0**53
    if not huge.any():
        return floats
    exact = np.array(given(), dtype=object).reshape(floats.shape)
    if not any(isinstance(value, Integral | Decimal) for value in exact[huge]):
        return floats
    exact[~huge] = floats[~huge]
    return _joined(floats, exact)


def unrounded(values: Array) -> Array:
    """The values to tell labels apart by."""
    exact = values.exact if isinstance(values, Rounded) else None
    return values if exact is None else exact


def concatenate(parts: Sequence[Array]) -> Array:
    joined: Array = np.concatenate(parts)
    if not any(isinstance(part, Rounded) for part in parts):
        # A column has single precision though some of its batches were stored in a wider type.
        if joined.dtype != np.float32 and any(part.dtype == np.float32 for part in parts):
            with np.errstate(over="ignore"):
                single = joined.astype(np.float32)
            return single if np.array_equal(single, joined, equal_nan=True) else joined
        return joined
    return _joined(joined, np.concatenate([unrounded(part).astype(object) for part in parts]))
