"""Decimals, wide integers and single precision mean the same in every container."""

from decimal import Decimal

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import likely as lk
from likely.data.columns import read_column


@pytest.mark.parametrize("held", [pa.array, pl.Series, pd.Series, list])
@pytest.mark.parametrize("scale", [2, 9, 20])
def test_decimals_are_read_as_their_nearest_floats(held, scale):
    digits = np.random.default_rng(0).integers(-(10**18), 10**18, 300) // 10 ** (
        np.arange(300) % 18
    )
    values = [Decimal(each).scaleb(-scale) for each in digits.tolist()]
    assert_array_equal(read_column(held(values), "v"), list(map(float, values)))


@pytest.mark.parametrize(
    "held",
    [
        lambda ids: pa.array(map(Decimal, ids)),
        lambda ids: pl.Series(map(Decimal, ids)),
        lambda ids: pd.Series(map(Decimal, ids)),
        lambda ids: pl.Series(ids, dtype=pl.Int128),
        list,
    ],
)
def test_ids_of_128_bits_stay_apart(held):
    codes, y = np.arange(60) % 7, np.arange(60.0) ** 2 % 11
    ids = held([2**100 + code for code in codes.tolist()])
    fit = lk.lm("y ~ x", {"x": np.arange(60), "y": y, "id": ids})
    assert_allclose(fit.robust(cluster="id").se, fit.robust(cluster=codes).se)


def test_integers_of_128_bits_are_numbers_everywhere():
    values = pl.Series([1, 2, 6], dtype=pl.Int128)
    assert_allclose(lk.Poisson.fit(values).coef, [3])
    assert_allclose(lk.lm("y ~ x", pl.DataFrame({"x": values, "y": [3, 5, 13]})).coef, [1, 2])


SINGLE = {
    "nullable": lambda f, _: f.astype("Float32"),
    "sparse columns": lambda f, _: f.astype(pd.SparseDtype("float32", 0)),
    "arrow": lambda f, _: pa.table(f),
    "polars": lambda f, _: pl.from_pandas(f),
    "batches": lambda f, _: lambda: [f[:1000], f[1000:]],
    "one batch widened": lambda f, _: lambda: [f[:1000].astype(float), f[1000:]],
    "parquet": lambda f, folder: f.to_parquet(folder / "a.parquet") or folder,
}


def parts_and_their_sum():
    rng = np.random.default_rng(0)
    parts = (rng.normal([0, 50], size=(3000, 2)) * (rng.random((3000, 1)) < 0.2)).astype("f4")
    y = rng.normal(size=3000).astype("f4")
    return np.column_stack([parts, parts.sum(axis=1)]), y, [*lk.lm(parts, y).coef, np.nan]


@pytest.mark.parametrize("held", SINGLE)
def test_a_sum_in_single_precision_is_aliased_in_any_frame(held, tmp_path):
    X, y, wanted = parts_and_their_sum()
    data = SINGLE[held](pd.DataFrame(X, columns=list("abc")).assign(y=y), tmp_path)
    with pytest.warns(lk.AliasWarning):
        assert_allclose(lk.lm("y ~ a + b + c", data).coef, wanted, rtol=1e-6)


@pytest.mark.parametrize(
    "held", [sparse.csr_array, sparse.csc_matrix, lambda X: da.from_array(X, (1000, 3))]
)
def test_a_sum_in_single_precision_is_aliased_in_any_matrix(held):
    X, y, wanted = parts_and_their_sum()
    with pytest.warns(lk.AliasWarning):
        assert_allclose(lk.lm(held(X), y).coef, wanted, rtol=1e-6)


@pytest.mark.parametrize(
    "flags",
    [
        [True, False, np.nan, True],
        [np.True_, np.False_, None, np.True_],
        np.ma.array([True, False, True, True], mask=[0, 0, 1, 0]),
        pd.Series([True, False, None, True], dtype=object),
    ],
)
def test_flags_with_a_missing_value_stay_flags(flags):
    fit = lk.lm("y ~ b", {"b": flags, "y": [4, 1, 9, 6]}, missing="drop")
    assert fit.names == ["Intercept", "b[True]"]
    assert_allclose(fit.coef, [1, 4])
