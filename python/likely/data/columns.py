"""One column of any library as numbers or as a factor, according to its type."""

import functools
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from likely._types import Array, Flags
from likely.data.arrays import as_matrix, as_numbers, is_number, to_numpy
from likely.data.dates import Spellings
from likely.data.factors import Factor, UsedLevels, concatenate, factorize, logical, plain_levels
from likely.data.readers import NUMPY, Coded, NumPy, as_pandas, open_column
from likely.data.rounded import Rounded, remembering
from likely.data.schema import ColumnType, Kind, Order, type_of, type_of_objects
from likely.errors import InputError

Column: TypeAlias = Array | Factor

_READ_IN_PLACE = frozenset(map(np.dtype, ("f8", "f4", "i8", "i4", "i2", "i1", "u1")))
# A column keeps up to this many declared levels, or one a row, whether they occur or not.
_FEW_LEVELS = 1000


@dataclass(frozen=True)
class Dates(Factor):
    """Dates or durations, which a model takes only as declared categories."""


def read_column(
    values: Any, name: str, declared: ColumnType | None = None, *, batch: bool = False
) -> Column:
    """Numbers in a type that the core reads, with NaN for a missing value; or a factor.

    Args:
        values: A column of any library, or a sequence.
        name: For messages.
        declared: Its type in the table's schema, which may say more than the array's own.
        batch: It is one of several, which need all the declared levels to agree on an order.
    """
    if (declared is None and _is_ready(values)) or isinstance(values, Factor | Rounded):
        return values  # type: ignore[no-any-return]
    reader, array = open_column(values, name)
    stored = type_of(array)
    meant = declared or stored
    if meant.pandas_dtype:
        return read_column(as_pandas(array, meant.pandas_dtype), name)
    if stored.kind in (Kind.CATEGORY, Kind.TEXT):
        if meant.order is Order.IF_TEXT:
            is_text = type_of_objects(getattr(array, "categories", [""])).kind is Kind.TEXT
            meant = replace(meant, order=Order.DECLARED if is_text else Order.LOST)
        return _category(_coded(reader, array, meant, batch), meant)
    column = _plain(reader, array, stored, name)
    if meant.kind is Kind.CATEGORY:
        own = column if isinstance(column, Factor) else factorize(column)
        return _category(Factor(own.codes, own.levels), meant.without_order())
    return column


def _is_ready(values: Any) -> bool:
    """Whether it is already what reading gives, as the columns of a fold or a sample are."""
    is_vector = type(values) is np.ndarray and values.ndim == 1
    return is_vector and values.dtype in _READ_IN_PLACE and values.flags.aligned


def _plain(reader: NumPy, array: Any, of: ColumnType, name: str) -> Column:
    """A column of any type but text and categories."""
    match of.kind:
        case Kind.FLOAT:
            dtype = np.float32 if of.single else np.float64
            floats = reader.numbers(array, dtype)
            if floats.dtype == dtype and floats.flags.aligned:
                return floats
            return as_numbers(floats, name).astype(dtype, copy=False)
        case Kind.INTEGER:
            whole = reader.numbers(array, np.float64)
            if whole.dtype not in _READ_IN_PLACE or not whole.flags.aligned:
                fits = whole.dtype.kind != "f" and whole.max(initial=0) < 2**63
                whole = whole.astype(np.int64 if fits else np.float64)
            return remembering(whole, lambda: reader.listed(array))
        case Kind.DECIMAL:
            return remembering(reader.decimals(array), lambda: reader.listed(array))
        case Kind.FLAG:
            return logical(*reader.flags(array))
        case Kind.TIME:
            import pandas as pd

            codes, levels = pd.factorize(reader.times(array), sort=True)
            return Dates(codes, Spellings(levels))
        case Kind.NULL:
            return np.full(len(array), np.nan)
    return _from_objects(reader.objects(array), name)


def _from_objects(array: Array, name: str) -> Column:
    try:
        [(codes, labels)] = NUMPY.coded(array)
    except TypeError as error:
        raise InputError(f"{name} must hold single values, but one is not: {error}.") from error
    of = type_of_objects(labels)
    if of.kind in (Kind.FLAG, Kind.TIME):
        few = _plain(NUMPY, labels, of, name)
        assert isinstance(few, Factor)
        return replace(few, codes=np.append(few.codes, np.int8(-1))[codes])
    if of.kind is Kind.OBJECT and all(map(is_number, labels)):
        return remembering(np.append(as_numbers(labels, name), np.nan)[codes], array.tolist)
    return Factor(codes, plain_levels(labels))


def _coded(reader: NumPy, array: Any, of: ColumnType, batch: bool) -> Factor:
    chunks = reader.coded(array)
    # Otherwise each fit to one group of a large table would list, and keep, every level.
    trim = not batch and len(chunks) == 1 and len(chunks[0].labels) > max(len(array), _FEW_LEVELS)
    factors = [_factor(reader, chunk, of.order is Order.DECLARED, trim) for chunk in chunks]
    if of.levels is not None and not trim:
        factors = [replace(factor, ordered=False) for factor in factors]
        factors.insert(0, Factor(np.empty(0, np.int8), of.levels, ordered=True))
    return factors[0] if len(factors) == 1 else concatenate(factors)


def _factor(reader: NumPy, chunk: Coded, ordered: bool, trim: bool) -> Factor:
    codes, used = chunk.codes, None
    if trim:
        used = np.unique(codes[codes >= 0])
        codes = np.where(codes < 0, -1, np.searchsorted(used, codes))
    labels = reader.listed(chunk.labels, used)
    # An Arrow dictionary may hold a missing value.
    known = [label is not None and label == label for label in labels]
    if not all(known):
        codes = np.append(np.where(known, np.cumsum(known) - 1, -1), -1)[codes]
        labels = [label for label, is_known in zip(labels, known, strict=True) if is_known]
    levels = plain_levels(labels)
    if trim:
        levels = UsedLevels(levels)
        levels.declared = functools.partial(reader.listed, chunk.labels)
    return Factor(codes, levels, ordered)


def _category(factor: Factor, of: ColumnType) -> Factor:
    if of.kind is not Kind.CATEGORY:
        return factor
    lost = factor.order_lost or of.order in (Order.LOST, Order.IF_TEXT)
    return replace(factor, declared=True, ordinal=of.ordinal, order_lost=lost)


def read_matrix(values: Any, name: str) -> Any:
    """A matrix of numbers, or SciPy's compressed rows. A vector is one column."""
    if hasattr(values, "tocsr"):
        # Past this share of entries the dense kernels are faster, at twice the memory or less.
        if values.ndim == 2 and values.nnz < 0.33 * values.shape[0] * values.shape[1]:
            return values.tocsr()
        values = values.toarray()
    if type(values) is not np.ndarray:
        values = to_numpy(values, name)
    # Partitions that Dask has sent may lie at any address.
    readable = values.flags.aligned or (name == "X" and values.flags.forc)
    if values.ndim == 2 and values.dtype in _READ_IN_PLACE and readable:
        return values
    return (
        values.view(np.uint8)
        if values.dtype == bool and values.ndim == 2
        else as_matrix(values, name)
    )


def has_several(values: Any, name: str) -> bool:
    """Whether the values are a matrix of more than one column."""
    listed = isinstance(values, (list, tuple))
    shape = to_numpy(values, name).shape if listed else getattr(values, "shape", ())
    return len(shape) == 2 and shape[1] > 1


def missing_rows(column: Any) -> Flags | None:
    """Which rows have a missing value, or None if none has."""
    if isinstance(column, Factor):
        return column.missing()
    if column.dtype.kind != "f":
        return None
    if not isinstance(column, np.ndarray):
        return missing_rows(abs(column) @ np.ones(column.shape[1]))
    missing = np.isnan(column)
    return np.asarray(missing.reshape(len(missing), -1).any(axis=1)) if missing.any() else None
