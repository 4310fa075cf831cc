"""The values that a parameter may take, and the checks on other arguments."""

import math
import sys
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from likely._types import Array, Floats
from likely.data.arrays import as_numbers, first_cell, to_numpy
from likely.errors import InputError

#: A NumPy number, or an array of them.
Values: TypeAlias = Any
Size: TypeAlias = int | tuple[int, ...] | None
#: A score, and what gives the observed information, which can be far larger.
Derivatives: TypeAlias = tuple[Floats, Callable[[], Floats]]

_LARGEST = sys.float_info.max


class Domain(NamedTuple):
    """The numbers from `low` to `high`, both included."""

    words: str
    low: float
    high: float
    whole: bool = False

    def holds(self, values: Values) -> Values:
        # NumPy would round plain floats to the precision of the array.
        low, high = self[1:3] if type(values) is float else map(np.float64, self[1:3])
        inside = (values >= low) & (values <= high)
        return inside & (np.floor(values) == values) if self.whole else inside

    def check(self, name: str, value: object) -> Values:
        """`value` as a NumPy number, or as an array of its own."""
        if isinstance(value, float | int) and abs(value) <= _LARGEST and self.holds(float(value)):
            return np.float64(value)
        array = as_numbers(value, name)
        valid = self.holds(array)
        if np.count_nonzero(valid) < array.size:
            raise InputError(f"{name} must be {self.words}, but {first_cell(name, array, ~valid)}.")
        return array.copy() if array.ndim else array[()]

    def number(self, name: str, value: object) -> float:
        checked = self.check(name, value)
        if checked.ndim:
            raise InputError(f"{name} must be one number, but its shape is {checked.shape}.")
        return float(checked)

    @property
    def limits(self) -> tuple[float, float]:
        """The ends of the interval, whether or not they belong to it."""
        low = -math.inf if self.low == -_LARGEST else float(round(self.low))
        return low, math.inf if self.high >= _LARGEST else float(round(self.high))


REAL = Domain("finite", -_LARGEST, _LARGEST)
POSITIVE = Domain("positive and finite", sys.float_info.min, _LARGEST)
POSITIVE_OR_INFINITE = Domain("positive", sys.float_info.min, math.inf)
NON_NEGATIVE = Domain("finite and at least 0", 0.0, _LARGEST)
PROBABILITY = Domain("between 0 and 1", 0.0, 1.0)
COUNT = Domain("a whole number, at least 0", 0.0, _LARGEST, whole=True)


def as_probabilities(p: object, name: str = "p") -> Floats:
    """Probabilities along the last axis, which must sum to 1 to within rounding."""
    array: Floats = PROBABILITY.check(name, p)
    if array.ndim == 0 or array.shape[-1] == 0:
        raise InputError(f"{name} must list the probability of each category, as in [0.2, 0.8].")
    totals = array.sum(axis=-1, keepdims=True)
    off = np.abs(totals - 1)
    if (worst := off.max(initial=0)) > 1e-6:
        raise InputError(
            f"{name} must sum to 1, but it sums to {totals.flat[off.argmax()]:.9g}. "
            "Divide it by its sum."
        )
    return np.divide(array, totals, out=array, where=off > 1e-15) if worst > 1e-15 else array


def as_indices(index: object, size: int, name: str) -> Array:
    """Distinct positions below `size`. Negative ones count from the end. A mask will do."""
    chosen = np.arange(size)[index] if isinstance(index, slice) else to_numpy(index, name)
    if chosen.dtype == bool and chosen.shape == (size,):
        return np.flatnonzero(chosen)
    if chosen.size == 0:
        return np.empty(0, dtype=np.intp)
    if chosen.dtype.kind in "iu" and chosen.ndim < 2:
        places = [each % size for each in chosen.ravel().tolist() if -size <= each < size]
        if len(set(places)) == chosen.size:
            return np.array(places if chosen.ndim else places[0], dtype=np.intp)
    raise InputError(f"{name} must hold distinct positions from 0 to {size - 1}, not {index!r}.")


def indexed(name: str, count: int) -> tuple[str, ...]:
    return tuple(f"{name}[{j}]" for j in range(count))
