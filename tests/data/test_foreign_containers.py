"""Containers that are known only by a protocol: Arrow's C stream, DuckDB and xarray."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import likely as lk

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame({"x": RNG.normal(size=60), "y": RNG.normal(size=60)})
WANTED = lk.lm("y ~ x", FRAME)


class Stream:
    def __init__(self, frame):
        self.table = pa.table(frame)

    def __arrow_c_stream__(self, requested_schema=None):
        return self.table.__arrow_c_stream__(requested_schema)


@pytest.mark.parametrize("held", [Stream, lambda f: pytest.importorskip("duckdb").from_df(f)])
def test_what_exports_an_arrow_stream_is_a_frame(held):
    data, X = held(FRAME), held(FRAME[["x"]])
    assert_allclose(lk.lm("y ~ x", data).predict(data), WANTED.predict())
    assert_allclose(lk.lm(X, FRAME["y"].to_numpy()).coef, WANTED.coef)
    assert_allclose(lk.Normal.fit("x", data=data).coef, lk.Normal.fit(FRAME["x"]).coef)
    assert_allclose(lk.pairwise_distances(data), lk.pairwise_distances(FRAME))
    assert_allclose(*(lk.validate("y ~ x", each, rng=0).test_loss for each in (data, FRAME)))


@pytest.mark.parametrize("chunks", [None, 25])
def test_an_xarray_is_an_array_and_its_dataset_a_frame(chunks):
    xr = pytest.importorskip("xarray")
    X, y, data = xr.DataArray(FRAME[["x"]]), xr.DataArray(FRAME["y"]), xr.Dataset(FRAME)
    if chunks:
        X, y, data = (each.chunk(chunks) for each in (X, y, data))
    assert_allclose(lk.lm(X, y).predict(X), WANTED.predict())
    assert_allclose(lk.lm("y ~ x", data).coef, WANTED.coef)
    assert_allclose(lk.Normal.fit(y).coef, lk.Normal.fit(FRAME["y"]).coef)
