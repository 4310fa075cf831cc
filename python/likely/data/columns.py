"""One column of any library as numbers or as a factor, without a copy where possible."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from likely._native import core
from likely._types import Array, Flags, Indices
from likely.data.arrays import as_matrix, as_numbers, is_number, to_numpy
from likely.data.dates import Spellings
from likely.data.factors import Factor, factorize, logical, plain_levels
from likely.data.rounded import Rounded, remembering
from likely.errors import InputError

Column: TypeAlias = Array | Factor

# More rows than `number_keys` has levels, so that reading those does not come back to it.
_LONG = 20_000
# Up to here a loop in Python is quicker than the queries of polars.
_SHORT = 2000
_READ_IN_PLACE = frozenset(map(np.dtype, ("f8", "f4", "i8", "i4", "i2", "i1", "u1")))


@dataclass(frozen=True)
class Dates(Factor):
    """Dates or durations, which a model takes only as declared categories."""


def library_of(values: object) -> str:
    return type(values).__module__.partition(".")[0]


def list_labels(data: Any) -> list[Any]:
    """The column labels of a frame, and none for anything else."""
    # The `columns` of an Arrow table are its data.
    labels: Any = getattr(data, "column_names" if library_of(data) == "pyarrow" else "columns", ())
    # pandas is slow to list those that it holds in Arrow.
    if getattr(getattr(labels, "dtype", None), "storage", "") == "pyarrow" and not labels.hasnans:
        return labels.array.__arrow_array__().to_pylist()  # type: ignore[no-any-return]
    return labels.tolist() if hasattr(labels, "tolist") else list(labels)


def _by_keys(keys: Array, read: Callable[[Indices], Column]) -> Column | None:
    """A long column of few labels, from a key of each row and a reading of one row for each key."""
    codes, firsts = core.levels.number_keys(keys)
    if not len(firsts):
        return None
    few = read(firsts)
    if isinstance(few, Factor) and np.array_equal(few.codes, np.arange(len(few))):
        return replace(few, codes=codes)
    return few[codes]


def read_column(values: Any, name: str) -> Column:
    """Numbers keep a type that the core reads. Missing numbers are NaN."""
    if type(values) is np.ndarray:
        return _from_numpy(values, name)
    if isinstance(values, Factor | Rounded):
        return values
    if library_of(values) == "polars" and hasattr(values, "dtype"):
        return _from_polars(values, name)
    if library_of(values) == "pyarrow" and hasattr(values, "type"):
        return from_arrow(values, name)
    if hasattr(values, "factorize"):
        return _from_pandas(values, name)
    # NumPy would turn True and False into numbers if a NaN stands among them.
    listed = values if isinstance(values, list | tuple) else ()
    if isinstance(next((each for each in listed if not isinstance(each, float)), None), bool):
        return _from_numpy(np.array(values, dtype=object), name)
    column = _from_numpy(to_numpy(values, name), name)
    return remembering(column, lambda: listed) if listed else column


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
    """Which rows have a gap, or None if none has."""
    if isinstance(column, Factor):
        return column.missing()
    if column.dtype.kind != "f":
        return None
    if not isinstance(column, np.ndarray):
        return missing_rows(abs(column) @ np.ones(column.shape[1]))
    gaps = np.isnan(column)
    return np.asarray(gaps.reshape(len(gaps), -1).any(axis=1)) if gaps.any() else None


def _from_numpy(array: Array, name: str) -> Column:
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise InputError(f"{name} must hold one value a row, but its shape is {array.shape}.")
    if array.dtype in _READ_IN_PLACE and array.flags.aligned:
        return array
    if array.dtype.kind == "b":
        return logical(array)
    if array.dtype.kind in "mM":
        return _dates(array)
    if array.dtype.kind in "iu":
        wide = array.astype(np.int64 if array.max(initial=0) < 2**63 else np.float64)
        return remembering(wide, array.tolist)
    if array.dtype.kind not in "OUST":
        return as_numbers(array, name)
    import pandas as pd

    # Readers of files give equal text one object, so its address will do as a key.
    if array.dtype.kind == "O" and len(array) > _LONG and array.flags.aligned:
        found = _by_keys(array, lambda rows: _from_numpy(array[rows], name))
        if found is not None:
            return found
    array = array.astype(str if array.dtype.kind == "S" else object, copy=False)
    kind = pd.api.types.infer_dtype(array)
    if kind in ("date", "datetime", "datetime64", "timedelta", "period", "time"):
        return _dates(array)
    factor = factorize(array)
    if factor.is_logical:
        return logical(factor.look_up(factor.levels, False), factor.missing())
    if kind != "string" and all(map(is_number, factor.levels)):
        floats = factor.look_up(np.array(factor.levels, dtype=float), np.nan)
        return remembering(floats, array.tolist)
    return factor


def _dates(values: Any) -> Dates:
    import pandas as pd

    codes, levels = pd.factorize(values, sort=True)
    return Dates(codes, Spellings(levels))


def _from_pandas(series: Any, name: str) -> Column:
    dtype = series.dtype
    if isinstance(dtype, np.dtype):
        return _from_numpy(series.to_numpy(), name)
    values = getattr(series, "array", series)
    if dtype.name == "category":
        levels = plain_levels(values.categories.tolist())
        return Factor(values.codes, levels, ordered=True, declared=True)
    if hasattr(dtype, "pyarrow_dtype") or getattr(dtype, "storage", "") == "pyarrow":
        return from_arrow(values.__arrow_array__(), name)
    if dtype.name.startswith("Sparse"):
        return _from_numpy(np.asarray(values), name)
    if dtype.kind == "b":
        return logical(values.to_numpy(dtype=bool, na_value=False), values.isna())
    if dtype.kind in "iu" and not values.isna().any():
        return _from_numpy(values.to_numpy(dtype=dtype.numpy_dtype), name)
    if dtype.kind in "iuf":
        floats = np.asarray(values.to_numpy(dtype=float, na_value=np.nan))
        return floats if dtype.kind == "f" else remembering(floats, values.tolist)
    if dtype.kind in "mM":
        return _dates(values)
    return _from_numpy(values.to_numpy(dtype=object), name)


def _from_polars(series: Any, name: str) -> Column:
    import polars as pl

    dtype = series.dtype
    if dtype.is_float():
        return _from_numpy(series.to_numpy(), name)
    if hasattr(dtype, "ext_name") and dtype.ext_name().startswith("pandas."):
        raise InputError(f"{name} is a {dtype.ext_name()}, which polars cannot read. Use pandas.")
    if dtype == pl.Boolean:
        return logical(series.fill_null(False).to_numpy(), series.is_null().to_numpy())
    if dtype.is_decimal() or dtype == pl.Null:
        series = series.cast(pl.Float64)
    elif dtype in (pl.String, pl.Categorical, pl.Enum):
        ordered, declared = dtype == pl.Enum, dtype != pl.String
        if not ordered and len(series) > _LONG:
            keys = series.to_physical().hash().to_numpy()
            found = _by_keys(keys, lambda rows: _from_polars(series[rows], name))
            if found is not None:
                return found
        if not ordered and len(series) <= _SHORT:
            labels = series.to_list()
            places: dict[Any, int] = {
                v: k for k, v in enumerate(dict.fromkeys([None, *labels]), -1)
            }
            found_codes = np.fromiter(map(places.__getitem__, labels), np.int32, len(labels))
            return Factor(found_codes, list(places)[1:], declared=declared)
        if not ordered:
            series = series.cast(pl.Enum(series.unique().drop_nulls().cast(pl.String)))
        levels = series.dtype.categories.to_list()
        codes = series.to_physical().cast(pl.Int8 if len(levels) < 128 else pl.Int32)
        return Factor(codes.fill_null(-1).to_numpy(), levels, ordered, declared)
    column = _from_numpy(series.to_numpy(), name)
    return remembering(column, series.to_list) if dtype.is_integer() else column


def from_arrow(array: Any, name: str, *, ordered: bool = False, plain: bool = False) -> Column:
    """A pyarrow array. A dictionary may have a declared order, or stand for plain text."""
    import pyarrow as pa

    types, kind = pa.types, array.type
    if getattr(kind, "extension_name", "").startswith("pandas."):
        return _from_pandas(array.to_pandas(), name)
    if types.is_dictionary(kind):
        return replace(_coded(array), ordered=ordered or kind.ordered, declared=not plain)
    with_offsets = types.is_string(kind) or types.is_large_string(kind)
    if with_offsets and len(array) > _LONG and not array.null_count:
        found = _by_keys(_text_keys(array), lambda rows: from_arrow(array.take(rows), name))
        if found is not None:
            return found
    if with_offsets or types.is_string_view(kind):
        return _coded(array.dictionary_encode())
    if types.is_decimal(kind) or types.is_null(kind):
        array = array.cast(pa.float64())
    column = _from_numpy(array.to_numpy(zero_copy_only=False), name)
    return remembering(column, array.to_pylist) if types.is_integer(kind) else column


def _text_keys(array: Any) -> Array:
    keys, first = np.empty(len(array), np.uint64), 0
    width = np.int32 if array.type == "string" else np.int64
    for chunk in filter(len, getattr(array, "chunks", [array])):
        _, offsets, text = chunk.buffers()
        ends = np.frombuffer(offsets, width, chunk.offset + len(chunk) + 1)[chunk.offset :]
        own = keys[first : (first := first + len(chunk))]
        core.levels.hash_text(
            np.require(ends, None, "A"), np.frombuffer(text or b"", np.uint8), own
        )
    return keys


def _coded(array: Any) -> Factor:
    if hasattr(array, "chunks"):
        array = array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
    if array.dictionary.null_count:
        array = array.dictionary_decode().dictionary_encode()
    indices = array.indices
    if indices.null_count or str(indices.type).startswith("u"):
        indices = indices.cast("int32").fill_null(-1)
    return Factor(indices.to_numpy(), plain_levels(array.dictionary.to_pylist()))
