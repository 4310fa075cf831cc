"""Array-like arguments as NumPy arrays of numbers, without a copy where the core can read them."""

from collections.abc import Collection
from contextvars import ContextVar
from numbers import Number
from typing import Any

import numpy as np

from likely._native import core
from likely._types import Array, Flags, Indices
from likely.data.containers import is_pandas, library_of
from likely.errors import InputError

_DOUBLE, _SINGLE = np.dtype(np.float64), np.dtype(np.float32)
# It leaves room for sums of weighted terms.
_MOST_WEIGHT = 1e200

#: The number, within its file, of the first row of the batch in hand.
FIRST_ROW = ContextVar("FIRST_ROW", default=0)


def row_number(row: int) -> int:
    """A row of the batch in hand, as messages count it."""
    return int(row) + FIRST_ROW.get()


def as_numbers(values: object, name: str, *, single: bool = False) -> Array:
    """`values` as aligned float64, or float32 if it is that and `single` allows. Missing is NaN."""
    array: Any = values
    if type(array) is not np.ndarray:
        if (listed := core.objects.from_listed(array, is_number)) is not None:
            return listed
        array = to_numpy(array, name)
    if (array.dtype == _DOUBLE or (single and array.dtype == _SINGLE)) and array.flags.aligned:
        return array  # type: ignore[no-any-return]
    if array.dtype.kind in "biuf":
        return np.array(array, dtype=_DOUBLE)
    if array.dtype.kind in "OUST":
        return _from_objects(array.astype(object, copy=False), name)
    raise InputError(f"{name} must hold real numbers, but its type is {array.dtype}.")


def by_label(values: Any, names: Collection[str] | None = None) -> Any:
    """A Series as a dict, or a DataFrame as a list of them, if some label is one of the names.

    Labels that are none of them, such as 0, 1, 2, leave the values to be read by position.
    Without `names`, any text is a name.
    """
    labels = values.axes[-1] if is_pandas(values) else ()
    if not any(isinstance(each, str) and (names is None or each in names) for each in labels):
        return values
    if not values.axes[-1].is_unique:
        raise InputError("The labels name a coefficient twice.")
    return values.to_dict() if values.ndim == 1 else values.to_dict("records")


def as_vector(values: object, name: str, *, single: bool = False) -> Array:
    """As `as_numbers`, for one value a row. A matrix of one column counts as a vector."""
    array = as_numbers(values, name, single=single)
    if array.ndim == 2 and array.shape[1] == 1:
        return array[:, 0]
    if array.ndim != 1:
        raise InputError(f"{name} must hold one value a row, but its shape is {array.shape}.")
    return array


def as_matrix(values: object, name: str) -> Array:
    """As `as_numbers`, keeping float32, for one row an observation. A vector is one column."""
    array = as_numbers(values, name, single=True)
    if array.ndim == 1:
        return array[:, None]
    if array.ndim != 2:
        raise InputError(f"{name} must be a matrix, but its shape is {array.shape}.")
    return array


def to_numpy(values: object, name: str) -> Array:
    """`values` as an array of whatever it holds. Masked entries become missing."""
    if isinstance(values, np.ma.MaskedArray):
        data = values.data if values.dtype.kind in "biuf" else values.data.astype(object)
        return np.where(values.mask, np.nan, data)
    # Polars cannot hand these to NumPy.
    if library_of(values) == "polars" and "Int128" in str(getattr(values, "dtype", "")):
        return np.array(values.to_list(), dtype=object)  # type: ignore[attr-defined]
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise InputError(f"{name} has rows of different lengths. Make it rectangular.") from error
    # NumPy would turn the numbers and missing values of a mixed list into text.
    if array.dtype.kind in "US" and isinstance(values, list | tuple):
        return np.array(values, dtype=object)
    return array


def _from_objects(array: Array, name: str) -> Array:
    order: Any = "F" if array.flags.f_contiguous else "C"
    if (numbers := core.objects.from_objects(array.ravel(order), is_number)) is not None:
        return numbers.reshape(array.shape, order=order)
    import pandas as pd

    missing = np.asarray(pd.isna(array))
    if not all(map(is_number, {type(value): value for value in array[~missing]}.values())):
        bad = ~(np.asarray(np.frompyfunc(is_number, 1, 1)(array), dtype=bool) | missing)
        raise InputError(f"{name} must hold numbers, but {first_cell(name, array, bad)}.")
    try:
        return np.where(missing, np.nan, array).astype(_DOUBLE)
    except OverflowError:
        raise InputError(f"{name} holds a number too large for floating point.") from None


def is_number(value: object) -> bool:
    return isinstance(value, Number | np.bool_) and not isinstance(value, complex | np.timedelta64)


def first_cell(name: str, array: Array, bad: Flags) -> str:
    """Words for the first flagged entry, such as "x[7] is -1"."""
    where = np.unravel_index(np.argmax(bad), bad.shape)
    value = array[where]
    shown = (
        f"{value:.15g}"
        if isinstance(value, float | np.floating)
        else f"{np.asarray(value).tolist()!r:.60}"
    )
    place = str([row_number(int(where[0])), *map(int, where[1:])]) if where else ""
    return f"{name}{place} is {'NaN' if shown == 'nan' else shown}"


def require_finite(array: Array, name: str, remedy: str = "Remove or fill that row.") -> None:
    """Raise at the first NaN or infinity."""
    finite = np.isfinite(array)
    if np.count_nonzero(finite) < array.size:
        raise InputError(f"{name} must be finite, but {first_cell(name, array, ~finite)}. {remedy}")


def check_weights(weights: Array, name: str) -> Array:
    if weights.size and not (weights.min() >= 0 and float(weights.max()) <= _MOST_WEIGHT):
        bad = ~((weights >= 0) & (weights <= np.float64(_MOST_WEIGHT)))
        raise InputError(
            f"{name} must be from 0 to {_MOST_WEIGHT:g}, but {first_cell(name, weights, bad)}. "
            "Give 0 to leave a row out."
        )
    return weights


def can_count(values: Array) -> bool:
    """Whether a vector holds only flags, or integers from 0 that are fewer than its length."""
    if values.ndim != 1 or values.dtype.kind not in "bi" or not len(values):
        return False
    # Without its sign, a negative integer is a huge one.
    most = min(len(values), 2 ** (8 * values.itemsize - 1))
    return values.dtype.isnative and int(values.view(f"u{values.itemsize}").max()) < most


def order_of(codes: Indices) -> Indices:
    """The stable order of codes from 0. NumPy sorts narrow integers in linear time."""
    if len(codes) > 500 and (top := codes.max()) < 2**16:
        codes = codes.astype(np.min_scalar_type(top))
    return codes.argsort(kind="stable")
