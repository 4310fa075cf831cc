"""The buffers of each library's arrays, without a copy where possible. `schema` has the meaning."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from likely._native import core
from likely._types import Array, Flags, Indices
from likely.data.arrays import to_numpy
from likely.data.containers import library_of
from likely.data.schema import type_of
from likely.errors import InputError

# More rows than `number_keys` has levels, so that reading those does not come back to it.
_LONG = 20_000


class Coded(NamedTuple):
    """Codes, negative where a value is missing, and their labels in an array of the library."""

    codes: Array
    labels: Any


def _by_keys(keys: Array, read: Callable[[Indices], list[Coded]]) -> list[Coded] | None:
    """A long column of few labels, from a key of each row and a reading of one row for each key."""
    codes, firsts = core.levels.number_keys(keys)
    if not len(firsts):
        return None
    [few] = read(firsts)
    same = np.array_equal(few.codes, np.arange(len(few.codes)))
    return [Coded(codes if same else few.codes[codes], few.labels)]


class NumPy:
    """The methods of a reader. The others override those that differ."""

    def numbers(self, values: Any, dtype: type) -> Array:
        """In their own type, or else as floats of `dtype` with NaN for a missing value."""
        return values  # type: ignore[no-any-return]

    def decimals(self, values: Any) -> Array:
        """The nearest floats."""
        return self.numbers(values, np.float64)

    def flags(self, values: Any) -> tuple[Array, Flags | None]:
        """The values, and which are missing."""
        if values.dtype == bool:
            return values, None
        import pandas as pd

        missing = pd.isna(values)
        return np.where(missing, False, values).astype(bool), missing

    def coded(self, values: Any) -> list[Coded]:
        """One for each chunk that has labels of its own."""
        import pandas as pd

        # Readers of files give equal text one object, so its address will do as a key.
        by_address = values.dtype.kind == "O" and len(values) > _LONG and values.flags.aligned
        if by_address and (found := _by_keys(values, lambda rows: self.coded(values[rows]))):
            return found
        if values.dtype.kind == "S":
            values = np.strings.decode(values, errors="backslashreplace")
        return [Coded(*pd.factorize(values.astype(object, copy=False)))]

    def times(self, values: Any) -> Any:
        """An array that pandas can factorize, with its time zone."""
        return values

    def objects(self, values: Any) -> Array:
        return values  # type: ignore[no-any-return]

    def listed(self, values: Any, rows: Indices | None = None) -> list[Any]:
        """Exact Python values."""
        return (values if rows is None else values.take(rows)).tolist()  # type: ignore[no-any-return]


class Pandas(NumPy):
    """Its extension arrays, apart from those that wrap Arrow."""

    def numbers(self, values: Any, dtype: type) -> Array:
        if values.dtype.kind in "iu" and not values.isna().any():
            return np.asarray(values.to_numpy(dtype=values.dtype.numpy_dtype))
        return np.asarray(values.to_numpy(dtype=dtype, na_value=np.nan))

    def flags(self, values: Any) -> tuple[Array, Flags | None]:
        return values.to_numpy(dtype=bool, na_value=False), values.isna()

    def coded(self, values: Any) -> list[Coded]:
        return [Coded(values.codes, values.categories)]

    def objects(self, values: Any) -> Array:
        return np.asarray(values.to_numpy(dtype=object))


class Polars(NumPy):
    def numbers(self, values: Any, dtype: type) -> Array:
        import polars as pl

        # NumPy has no 128-bit integers, and polars would fill narrow ones out as float32.
        exact = not values.dtype.is_float() and (values.null_count() or "128" in str(values.dtype))
        return np.asarray((values.cast(pl.Float64) if exact else values).to_numpy())

    def decimals(self, values: Any) -> Array:
        import polars as pl

        return np.asarray(values.cast(pl.String).cast(pl.Float64).to_numpy())

    def flags(self, values: Any) -> tuple[Array, Flags | None]:
        return values.fill_null(False).to_numpy(), values.is_null().to_numpy()

    def coded(self, values: Any) -> list[Coded]:
        import polars as pl

        if values.dtype != pl.Enum:
            if len(values) <= _LONG:
                [(codes, labels)] = super().coded(values.to_numpy())
                return [Coded(codes, pl.Series(labels.tolist(), dtype=pl.String))]
            keys = values.to_physical().hash().to_numpy()
            if found := _by_keys(keys, lambda rows: self.coded(values[rows])):
                return found
            if not values.null_count():
                import pandas as pd

                # Among so many labels two may share a hash, so the match is checked.
                codes, distinct = pd.factorize(keys)
                examples = np.empty(len(distinct), np.intp)
                examples[codes] = np.arange(len(codes))
                if (labels := values[examples].cast(pl.String))[codes].equals(
                    values.cast(pl.String)
                ):
                    return [Coded(codes, labels)]
            values = values.cast(pl.Enum(values.unique().drop_nulls().cast(pl.String)))
        labels = values.dtype.categories
        codes = values.to_physical().cast(pl.Int8 if len(labels) < 128 else pl.Int32)
        return [Coded(codes.fill_null(-1).to_numpy(), labels)]

    def times(self, values: Any) -> Any:
        return _zoned(values.to_numpy(), getattr(values.dtype, "time_zone", None))

    def objects(self, values: Any) -> Array:
        return np.fromiter(values.to_list(), object, len(values))

    def listed(self, values: Any, rows: Indices | None = None) -> list[Any]:
        return (values if rows is None else values[rows]).to_list()  # type: ignore[no-any-return]


class Arrow(NumPy):
    def numbers(self, values: Any, dtype: type) -> Array:
        return np.asarray(values.to_numpy(zero_copy_only=False))

    def decimals(self, values: Any) -> Array:
        # Arrow's direct cast is not correctly rounded: it reads 0.70 as 0.7000000000000001.
        return self.numbers(values.cast("large_string").cast("float64"), np.float64)

    def flags(self, values: Any) -> tuple[Array, Flags | None]:
        values = values.cast(getattr(values.type, "storage_type", "bool")).cast("bool")
        missing = self.numbers(values.is_null(), bool) if values.null_count else None
        return self.numbers(values.fill_null(False), bool), missing

    def coded(self, values: Any) -> list[Coded]:
        import pyarrow as pa

        if not pa.types.is_dictionary(values.type):
            has_offsets = not pa.types.is_string_view(values.type)
            if has_offsets and len(values) > _LONG and not values.null_count:
                found = _by_keys(_text_keys(values), lambda rows: self.coded(values.take(rows)))
                if found:
                    return found
            values = values.dictionary_encode()
        # Arrow cannot unify dictionaries that hold a null, or that together outgrow their codes.
        runs: list[tuple[list[Array], Any]] = []
        for chunk in getattr(values, "chunks", [values]) or [pa.array([], values.type)]:
            codes = chunk.indices
            if codes.null_count or pa.types.is_unsigned_integer(codes.type):
                codes = codes.cast("int32").fill_null(-1)
            if not (runs and runs[-1][1].equals(chunk.dictionary)):
                runs.append(([], chunk.dictionary))
            runs[-1][0].append(codes.to_numpy())
        return [Coded(np.hstack(run) if len(run) > 1 else run[0], labels) for run, labels in runs]

    def times(self, values: Any) -> Any:
        return _zoned(self.objects(values), getattr(values.type, "tz", None))

    def objects(self, values: Any) -> Array:
        if hasattr(values.type, "extension_name"):
            return np.fromiter(values.to_pylist(), object, len(values))
        return np.asarray(values.to_numpy(zero_copy_only=False))

    def listed(self, values: Any, rows: Indices | None = None) -> list[Any]:
        values = values if rows is None else values.take(rows)
        # Arrow would list the storage of intervals, such as those of `pandas.cut`, and of periods.
        if dtype := type_of(values).pandas_dtype:
            return list(as_pandas(values, dtype))
        return values.to_pylist()  # type: ignore[no-any-return]


def as_pandas(storage: Any, dtype: str) -> Any:
    """The pandas array that an Arrow array stores."""
    import pandas as pd

    return pd.api.types.pandas_dtype(dtype).__from_arrow__(storage)


def _zoned(utc: Array, zone: str | None) -> Any:
    import pandas as pd

    return utc if zone is None else pd.DatetimeIndex(utc, tz="UTC").tz_convert(zone)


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


NUMPY, _PANDAS, _POLARS, _ARROW = NumPy(), Pandas(), Polars(), Arrow()


def open_column(values: Any, name: str) -> tuple[NumPy, Any]:
    """The reader of a column, and the array that it reads."""
    library = library_of(values)
    if library == "polars" and hasattr(values, "dtype"):
        if (extension := getattr(values.dtype, "ext_name", str)()).startswith("pandas."):
            raise InputError(f"{name} is a {extension}, which polars cannot read. Use pandas.")
        return _POLARS, values
    if library == "pyarrow" and hasattr(values, "type"):
        if hasattr(values.type, "run_end_type"):
            import pyarrow.compute as pc

            values = pc.run_end_decode(values)
        return _ARROW, values
    if hasattr(type(values), "factorize"):
        dtype = values.dtype
        if hasattr(dtype, "pyarrow_dtype") or getattr(dtype, "storage", "") == "pyarrow":
            return open_column(getattr(values, "array", values).__arrow_array__(), name)
        if not (isinstance(dtype, np.dtype) or dtype.name.startswith("Sparse")):
            return _PANDAS, getattr(values, "array", values)
        values = np.asarray(values, dtype.subtype) if _is_sparse_float(dtype) else values.to_numpy()
    array = _as_array(values, name)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise InputError(f"{name} must hold one value a row, but its shape is {array.shape}.")
    return NUMPY, array


def _is_sparse_float(dtype: Any) -> bool:
    """Pandas would widen these to hold their fill value."""
    return hasattr(dtype, "subtype") and dtype.kind == "f"


def _as_array(values: Any, name: str) -> Array:
    # With a NaN among them, NumPy would turn True and False into numbers, and round large integers.
    if isinstance(values, np.ma.MaskedArray) and values.dtype.kind in "biu":
        return np.array(values.tolist(), dtype=object).reshape(values.shape)
    array = to_numpy(values, name)
    if isinstance(values, list | tuple) and array.dtype.kind == "f":
        first = next((each for each in values if not isinstance(each, float)), None)
        if isinstance(first, bool | np.bool_) or (
            first is not None and (abs(array) >= 2**53).any()
        ):
            return np.array(values, dtype=object)
    return array
