"""What a column means to a model. It is decided here alone, from the column's type and metadata."""

import base64
import enum
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from likely.data.containers import library_of


class Kind(enum.Enum):
    """The values are words for messages."""

    FLOAT = "floats"
    INTEGER = "integers"
    DECIMAL = "decimals"
    FLAG = "Booleans"
    CATEGORY = "categories"
    TEXT = "text"
    TIME = "dates or times"
    #: Only the values can tell: see `type_of_objects`.
    OBJECT = "objects"
    #: Nothing but missing values, which may stand for any kind.
    NULL = "missing values"


NUMBERS = frozenset({Kind.FLOAT, Kind.INTEGER, Kind.DECIMAL})


class Order(enum.Enum):
    """Where the order of a category's levels comes from."""

    SORTED = enum.auto()
    DECLARED = enum.auto()
    #: One was declared, but the container did not keep it. The levels are sorted.
    LOST = enum.auto()
    #: Declared if the levels turn out to be text, and otherwise lost.
    IF_TEXT = enum.auto()


@dataclass(frozen=True)
class ColumnType:
    """Attributes:
    single: Floats that have single precision at most.
    ordinal: The levels of a category are ranks, which may be compared.
    levels: The declared levels, where the schema lists them apart from the values.
    pandas_dtype: The pandas type of which an Arrow column is only the storage.
    """

    kind: Kind
    single: bool = False
    order: Order = Order.SORTED
    ordinal: bool = False
    levels: tuple[str, ...] | None = None
    pandas_dtype: str | None = None

    def without_order(self) -> "ColumnType":
        """The same category in a container that cannot hold a declared order."""
        lost = self.order is Order.DECLARED and self.levels is None
        return replace(self, order=Order.LOST) if lost else self


_PLAIN = {kind: ColumnType(kind) for kind in Kind}
_SINGLE = ColumnType(Kind.FLOAT, single=True)
_NUMPY = {
    **dict.fromkeys("iu", Kind.INTEGER),
    **dict.fromkeys("fc", Kind.FLOAT),
    **dict.fromkeys("mM", Kind.TIME),
    **dict.fromkeys("UST", Kind.TEXT),
    "b": Kind.FLAG,
}
# The words of `infer_dtype`, and of the metadata that pandas writes to Arrow and Parquet.
_PANDAS = {
    **dict.fromkeys(("string", "unicode"), Kind.TEXT),
    **dict.fromkeys(("boolean", "bool"), Kind.FLAG),
    **dict.fromkeys(("date", "datetime", "datetime64", "datetimetz", "time"), Kind.TIME),
    **dict.fromkeys(("timedelta", "timedelta64", "period"), Kind.TIME),
}
_STORAGE = {"period": "int64", "interval": "struct"}


def type_of(values: Any) -> ColumnType:
    """The type of an array of NumPy, pandas, polars or pyarrow."""
    library = library_of(values)
    if library == "pyarrow":
        return of_arrow(values.type)
    return _of_polars(values.dtype) if library == "polars" else of_dtype(values.dtype)


def type_of_objects(values: Any) -> ColumnType:
    """Python objects have no schema. Numbers and mixtures stay `OBJECT`."""
    import pandas as pd

    return _PLAIN[_PANDAS.get(pd.api.types.infer_dtype(values), Kind.OBJECT)]


def of_dtype(dtype: Any) -> ColumnType:
    """A type of NumPy or pandas."""
    if not isinstance(dtype, np.dtype) and dtype.name == "category":
        return ColumnType(Kind.CATEGORY, order=Order.DECLARED, ordinal=bool(dtype.ordered))
    if dtype.kind == "f" and dtype.itemsize <= 4:
        return _SINGLE
    return _PLAIN[_NUMPY.get(dtype.kind, Kind.OBJECT)]


def of_dask(dtype: Any, from_parquet: bool) -> ColumnType:
    """A column of a Dask frame. From Parquet, it numbers categories of numbers as they appear."""
    own = of_dtype(dtype)
    if own.kind is Kind.CATEGORY and from_parquet and "__UNKNOWN_CATEGORIES__" in dtype.categories:
        return replace(own, order=Order.IF_TEXT)
    return own


def _of_polars(dtype: Any) -> ColumnType:
    import polars as pl

    if dtype.is_float():
        return _PLAIN[Kind.FLOAT] if dtype == pl.Float64 else _SINGLE
    if dtype == pl.Enum:
        return ColumnType(Kind.CATEGORY, order=Order.DECLARED, ordinal=True)
    tests = {
        Kind.INTEGER: dtype.is_integer(),
        Kind.DECIMAL: dtype.is_decimal(),
        Kind.FLAG: dtype == pl.Boolean,
        Kind.CATEGORY: dtype == pl.Categorical,
        Kind.TEXT: dtype == pl.String,
        Kind.TIME: dtype.is_temporal(),
        Kind.NULL: dtype == pl.Null,
    }
    return _PLAIN[next((kind for kind, holds in tests.items() if holds), Kind.OBJECT)]


def of_arrow(of: Any) -> ColumnType:
    from pyarrow import types

    if types.is_floating(of):
        return _SINGLE if of.bit_width <= 32 else _PLAIN[Kind.FLOAT]
    if types.is_dictionary(of):
        # Encoders number the values as they appear, in 32 bits. Narrower codes come from a list of
        # levels that was known beforehand, as those of pandas and of DuckDB's ENUM do.
        order = Order.DECLARED if of.ordered or of.index_type.bit_width < 32 else Order.SORTED
        return ColumnType(Kind.CATEGORY, order=order, ordinal=of.ordered)
    if types.is_run_end_encoded(of):
        return of_arrow(of.value_type)
    extension = getattr(of, "extension_name", "")
    if extension.startswith("pandas."):
        return ColumnType(Kind.OBJECT, pandas_dtype=str(of.to_pandas_dtype()))
    tests = {
        Kind.INTEGER: types.is_integer(of),
        Kind.DECIMAL: types.is_decimal(of),
        Kind.FLAG: types.is_boolean(of) or extension == "arrow.bool8",
        Kind.TEXT: types.is_string(of) or types.is_large_string(of) or types.is_string_view(of),
        Kind.TIME: types.is_temporal(of),
        Kind.NULL: types.is_null(of),
    }
    return _PLAIN[next((kind for kind, holds in tests.items() if holds), Kind.OBJECT)]


def pandas_columns(schema: Any) -> dict[str, dict[str, Any]]:
    """What pandas said of each column. It outlives a column that was replaced or moved."""
    described = (schema.pandas_metadata or {}).get("columns", [])
    return {str(column.get("field_name", column["name"])): column for column in described}


def pandas_index(schema: Any) -> list[str]:
    """The columns of an Arrow schema that were the index in pandas."""
    described = (schema.pandas_metadata or {}).get("index_columns", [])
    return [name for name in described if isinstance(name, str)]


def of_description(column: Mapping[str, Any]) -> ColumnType:
    """A column as pandas described it. Numbers and unknown types are `OBJECT`."""
    if column["pandas_type"] == "categorical":
        ordinal = bool((column.get("metadata") or {}).get("ordered"))
        return ColumnType(Kind.CATEGORY, order=Order.DECLARED, ordinal=ordinal)
    is_text = str(column["numpy_type"]).startswith(("str", "large_string"))
    return _PLAIN[Kind.TEXT if is_text else _PANDAS.get(column["pandas_type"], Kind.OBJECT)]


def of_field(field: Any, described: Mapping[str, Any] | None) -> ColumnType:
    """An Arrow field. What pandas `described` counts only where it agrees with the field's type."""
    own, notes = of_arrow(field.type), field.metadata or {}
    if own.kind is Kind.CATEGORY:
        if listed := notes.get(b"_PL_ENUM_VALUES2") or notes.get(b"_PL_ENUM_VALUES"):
            return replace(own, order=Order.DECLARED, ordinal=True, levels=_enum_levels(listed))
        if any(key.startswith(b"_PL_CATEGORICAL") for key in notes):
            return _PLAIN[Kind.CATEGORY]
    if described is None:
        return own
    dtype = str(described["numpy_type"])
    if own == _PLAIN[Kind.CATEGORY] and described["pandas_type"] == "categorical":
        # Codes of another width were made anew, for instance from the names of folders.
        was = of_description(described)
        return was if dtype == str(field.type.index_type) else was.without_order()
    storage = _STORAGE.get(dtype.partition("[")[0])
    if storage and str(field.type).startswith(storage):
        return ColumnType(Kind.OBJECT, pandas_dtype=dtype)
    return own


def _enum_levels(listed: bytes) -> tuple[str, ...]:
    """Polars writes each level as its length in bytes, a semicolon and its text."""
    levels, start = [], 0
    while start < len(listed):
        first = listed.index(b";", start) + 1
        start = first + int(listed[start : first - 1])
        levels.append(listed[first:start].decode())
    return tuple(levels)


def of_parquet(metadata: Any) -> dict[str, ColumnType]:
    """The columns of a Parquet file as they were written.

    Parquet has no categories. The writer's Arrow schema says which columns were, and only those
    of text have a dictionary page that keeps their order.
    """
    import pyarrow as pa

    notes, read = metadata.metadata or {}, metadata.schema.to_arrow_schema()
    described, written = pandas_columns(read), None
    if b"ARROW:schema" in notes:
        schema = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(notes[b"ARROW:schema"])))
        written = {field.name: field for field in schema}
    plain = set()
    if metadata.num_rows:
        group = metadata.row_group(0)
        chunks = map(group.column, range(group.num_columns))
        plain = {chunk.path_in_schema for chunk in chunks if not chunk.has_dictionary_page}
    types = {}
    for field in read:
        name, said = field.name, described.get(field.name)
        stored = was = of_field(field, said)
        if written and name in written:
            was = of_field(written[name], said)
        elif said:
            was = of_description(said)
        if was.kind is not Kind.CATEGORY:
            types[name] = stored
        else:
            keeps_order = stored.kind in (Kind.TEXT, Kind.CATEGORY) and name not in plain
            types[name] = was if keeps_order else was.without_order()
    return types
