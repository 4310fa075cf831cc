"""Which library an argument comes from, and whether it is a frame."""

from collections.abc import Mapping
from typing import Any

from likely.errors import InputError


def library_of(values: object) -> str:
    return type(values).__module__.partition(".")[0]


def is_dask(data: Any) -> bool:
    """Whether Dask computes it. An xarray in memory has the method too, but no graph."""
    return hasattr(type(data), "__dask_graph__") and (
        library_of(data).startswith("dask") or data.__dask_graph__() is not None
    )


def is_pandas(data: object) -> bool:
    """Whether it is a Series or a DataFrame, and so has an index."""
    return hasattr(type(data), "iloc") and not is_dask(data)


def has_columns(data: object) -> bool:
    """Whether it is a dict of columns, or a frame of any library."""
    if isinstance(data, Mapping) or hasattr(type(data), "columns"):
        return True
    # A single column may export an Arrow stream too, but then it has one type.
    return hasattr(type(data), "__arrow_c_stream__") and not (
        hasattr(data, "dtype") or hasattr(data, "type")
    )


def in_memory(data: Any) -> Any:
    """A frame that is known only by its Arrow stream as a pyarrow table. Others are unchanged."""
    known = is_pandas(data) or library_of(data) == "polars"
    if known or not (hasattr(type(data), "__arrow_c_stream__") and has_columns(data)):
        return data
    import pyarrow as pa

    if isinstance(data, pa.Table | pa.RecordBatch):
        return data
    try:
        return pa.table(data)
    except pa.ArrowException as error:
        raise InputError(f"Cannot read the {type(data).__name__} as a table: {error}") from error


def list_labels(data: Any) -> list[Any]:
    """The column labels of a frame, and none for anything else."""
    # The `columns` of an Arrow table are its data.
    labels: Any = getattr(data, "column_names" if library_of(data) == "pyarrow" else "columns", ())
    return labels.tolist() if hasattr(labels, "tolist") else list(labels)


def name_of(values: object) -> str | None:
    """The name of a column that is given by its name, or as a named series."""
    name = values if isinstance(values, str) else getattr(values, "name", None)
    return name if isinstance(name, str) and name else None
