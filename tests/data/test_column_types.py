"""Every type of column in every container and source: one design, or a message with the cause."""

import datetime as dt
from decimal import Decimal
from typing import NamedTuple

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pytest
from numpy.testing import assert_allclose

import likely as lk

# Sorted, so that no batch has every level. The last row is the one that may be missing.
CODES = np.repeat([0, 1, 2], [4, 3, 5])
Y = np.arange(12.0) ** 2
ORDER = ["well", "ill", "dead"]
HUGE = [2**63 + k for k in (1, 2, 3)]
DAYS = [dt.date(2024, 1, day) for day in (1, 2, 3)]
NINE = [pd.Timestamp(f"{day} 09:00", tz="Europe/Berlin") for day in DAYS]


class Case(NamedTuple):
    """Three values, their types in pandas and polars, and the levels that `term` must have."""

    values: list
    pandas: object
    polars: object
    term: str = "v"
    levels: list | None = None


CASES = {
    "float64": Case([0.1, 0.7, 2.5], "float64", pl.Float64),
    "float32": Case([0.25, 0.75, 2.5], "Float32", pl.Float32),
    "int8": Case([-3, 0, 100], "Int8", pl.Int8),
    "uint32": Case(
        [1, 2**24 + 1, 2**32 - 1], "UInt32", pl.UInt32, "C(v)", [1, 2**24 + 1, 2**32 - 1]
    ),
    "uint64": Case(HUGE, "UInt64", pl.UInt64, "C(v)", HUGE),
    "decimal": Case(
        list(map(Decimal, ["0.35", "0.70", "0.95"])),
        object,
        pl.Decimal(9, 2),
        "C(v)",
        [0.35, 0.7, 0.95],
    ),
    "decimal ids": Case(list(map(Decimal, HUGE)), object, pl.Decimal(38, 0), "C(v)", HUGE),
    "flag": Case([True, False, True], "boolean", pl.Boolean, "v", [False, True]),
    "text": Case(["b", "c/d", "a é"], "string", pl.String, "v", ["a é", "b", "c/d"]),
    "category": Case(
        ORDER[::-1], pd.CategoricalDtype(["no", *ORDER]), pl.Enum(["no", *ORDER]), "v", ORDER
    ),
    "ranks": Case(ORDER[::-1], pd.CategoricalDtype(ORDER, True), pl.Enum(ORDER), "v", ORDER),
    "numeric category": Case(
        [30, 10, 20], pd.CategoricalDtype([10, 20, 30]), None, "v", [10, 20, 30]
    ),
    "numeric ranks": Case([1, 2, 3], pd.CategoricalDtype([3, 1, 2], True), None, "v", [3, 1, 2]),
    "date": Case(DAYS, object, pl.Date, "C(v)", DAYS),
    "zoned": Case(
        NINE, "datetime64[us, Europe/Berlin]", pl.Datetime("us", "Europe/Berlin"), "C(v)", NINE
    ),
}


class Stream:
    """All that the Arrow PyCapsule interface asks for."""

    def __init__(self, table):
        self.table = table

    def __arrow_c_stream__(self, requested_schema=None):
        return self.table.__arrow_c_stream__(requested_schema)


def halves(frame):
    return [frame[:6], frame[6:]]


def files(frame, folder):
    for number, half in enumerate(halves(frame)):
        write = half.write_parquet if isinstance(half, pl.DataFrame) else half.to_parquet
        write(folder / f"{number}.parquet")
    return folder


def feather(frame, folder):
    frame.to_feather(folder / "all.arrow")
    return ds.dataset(folder, format="arrow")


def relation(frame, folder):
    return pytest.importorskip("duckdb").from_df(frame)


FROM_PANDAS = {
    "pandas": lambda f, _: f,
    "dict": lambda f, _: {name: column.array for name, column in f.items()},
    "arrow": lambda f, _: pa.table(f),
    "arrow chunks": lambda f, _: pa.concat_tables(map(pa.table, halves(f))),
    "bare arrow": lambda f, _: pa.table(f).replace_schema_metadata(),
    "arrow in pandas": lambda f, _: pa.table(f).to_pandas(types_mapper=pd.ArrowDtype),
    "c stream": lambda f, _: Stream(pa.table(f)),
    "batches": lambda f, _: lambda: halves(f),
    "feather": feather,
    "parquet": files,
    "dataset": lambda f, folder: ds.dataset(files(f, folder)),
    "filtered": lambda f, folder: ds.dataset(files(f, folder)).filter(ds.field("y") >= 0),
    "folder keys": lambda f, folder: f.to_parquet(folder, partition_cols="v") or folder,
    "dask": lambda f, _: dd.from_pandas(f, 2),
    "dask parquet": lambda f, folder: dd.read_parquet(files(f, folder)),
    "duckdb": relation,
}
FROM_POLARS = {
    "polars": lambda f, _: f,
    "polars arrow": lambda f, _: f.to_arrow(),
    "lazy": lambda f, folder: pl.scan_parquet(files(f, folder)),
    "polars parquet": files,
    "polars dataset": lambda f, folder: ds.dataset(files(f, folder)),
    "polars folders": lambda f, folder: f.write_parquet(folder, partition_by="v") or folder,
}
PARQUET = ("parquet", "dataset", "filtered", "folder keys")
# Where the file no longer holds the order, so that a warning must say so.
ORDER_LOST = {("ranks", "folder keys"), *(("numeric ranks", source) for source in PARQUET)}
# Where the names show the other reference level, or the other library has changed the column.
CHANGED = {
    ("category", "folder keys"): {"levels": sorted(ORDER)},
    ("numeric ranks", "dask parquet"): {"levels": [1, 2, 3]},
    ("numeric category", "duckdb"): {"term": "C(v)"},
    ("numeric ranks", "duckdb"): {"term": "C(v)", "levels": [1, 2, 3]},
}
PAIRS = [
    (kind, source)
    for kind, case in CASES.items()
    for source in (*FROM_PANDAS, *(FROM_POLARS if case.polars else ()))
    # DuckDB shows every time in the session's zone.
    if (kind, source) != ("zoned", "duckdb")
]


@pytest.mark.parametrize(("kind", "source"), PAIRS)
def test_every_type_in_every_container_gives_one_design(kind, source, tmp_path):
    case = CASES[kind]._replace(**CHANGED.get((kind, source), {}))
    values = [case.values[code] for code in CODES[:-1]]
    if source in FROM_PANDAS:
        frame = pd.DataFrame({"v": pd.Series([*values, None], dtype=case.pandas), "y": Y})
    else:
        frame = pl.DataFrame({"v": pl.Series([*values, None], dtype=case.polars), "y": Y})
    # Otherwise Dask itself turns decimals and dates into text.
    with dask.config.set({"dataframe.convert-string": False}):
        data = (FROM_PANDAS | FROM_POLARS)[source](frame, tmp_path)

    term, levels = case.term, case.levels
    if (kind, source) in ORDER_LOST:
        with pytest.warns(lk.DataWarning, match="declared order of 'v' is not known.*Parquet"):
            lk.lm("y ~ v", data, missing="drop")
        term = f"C(v, levels={levels})"
    fit = lk.lm(f"y ~ {term}", data, missing="drop")

    if levels is None:
        names, columns = ["v"], [values]
    else:
        names = [f"v[{level}]" for level in levels[1:]]
        spelt = [float(v) if kind == "decimal" else v for v in values]
        columns = [[value == level for value in spelt] for level in levels[1:]]
    design = np.column_stack([np.ones(len(values)), *columns]).astype(float)
    assert (fit.names, fit.n_dropped) == (["Intercept", *names], 1)
    assert_allclose(fit.coef, np.linalg.lstsq(design, Y[:-1])[0], rtol=1e-9)
