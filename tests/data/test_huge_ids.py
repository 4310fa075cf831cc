"""Integers that floats cannot tell apart stay apart as categories, and still serve as numbers."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import likely as lk

RNG = np.random.default_rng(0)
CODES, Y = np.arange(600) % 6, RNG.normal(size=600)
HOLDERS = {
    "list": lambda ids: {"g": ids, "y": Y},
    "objects": lambda ids: pd.DataFrame({"g": pd.Series(ids, dtype=object), "y": Y}),
    "nullable": lambda ids: pd.DataFrame({"g": pd.array(ids, dtype="UInt64"), "y": Y}),
    "polars": lambda ids: pl.DataFrame({"g": pl.Series(ids, dtype=pl.UInt64), "y": Y}),
    "arrow": lambda ids: pa.table({"g": pa.array(ids, pa.uint64()), "y": Y}),
}


@pytest.mark.parametrize("held", HOLDERS.values(), ids=HOLDERS)
@pytest.mark.parametrize("low", [2**60, 2**63 + 5])
@pytest.mark.parametrize("missing", [False, True])
def test_levels_and_clusters(held, low, missing):
    ids = [low + code if code else 7 for code in CODES.tolist()]
    ids[0] = None if missing else ids[0]
    plain = {"g": CODES[missing:], "y": Y[missing:]}
    fit, wanted = lk.lm("y ~ C(g)", held(ids), missing="drop"), lk.lm("y ~ C(g)", plain)
    assert fit.names[1:] == [f"g[{low + code}]" for code in range(1, 6)]
    assert_allclose(fit.predict(held(ids))[missing:], wanted.predict())

    as_numbers = {"g": [float(each) for each in ids[missing:]], "y": Y[missing:]}
    slope, wanted = lk.lm("y ~ 0 + g", held(ids), missing="drop"), lk.lm("y ~ 0 + g", as_numbers)
    assert_allclose(slope.coef, wanted.coef)
    assert_allclose(slope.robust(cluster="g").se, wanted.robust(cluster=plain["g"]).se)


def test_batches_agree_on_the_levels(tmp_path):
    import pyarrow.parquet as pq

    ids = np.sort(np.where(CODES, np.uint64(2**63), np.uint64(0)) + CODES.astype(np.uint64))
    pq.write_table(pa.table({"g": ids, "y": Y}), tmp_path / "ids.parquet", row_group_size=100)
    fit = lk.glm("I(y > 0) ~ C(g)", tmp_path / "ids.parquet", "binomial")
    assert_allclose(
        fit.coef, lk.glm("I(y > 0) ~ C(g)", {"g": np.sort(CODES), "y": Y}, "binomial").coef
    )


def test_a_version_1_fit_of_rounded_ids_still_predicts(tmp_path):
    ids = {"g": np.uint64(2**63 + 1) + np.arange(3, dtype=np.uint64) * np.uint64(10**9)}
    old = lk.load(Path(__file__).parent / "rounded_ids_version_1.json")
    old.save(tmp_path / "again.json")
    for fit in (old, lk.load(tmp_path / "again.json")):
        assert_allclose(fit.predict(ids), [0, 2, 4], atol=1e-12)


def test_an_unseen_id_is_not_taken_for_its_neighbour():
    fit = lk.lm("y ~ C(g)", {"g": 2**60 + 2**20 * CODES, "y": Y})
    for each in (fit, pickle.loads(pickle.dumps(fit))):
        with pytest.raises(lk.InputError, match="has not seen"):
            each.predict({"g": [2**60 + 1]})


@pytest.mark.parametrize("held", [list, lambda values: np.array(list(values), dtype=object)])
def test_durations_are_not_numbers(held):
    days = np.array([1, 2, 3], "m8[D]").astype("m8[ns]")
    with pytest.raises(lk.InputError, match="numbers"):
        lk.Exponential.fit(held(days))
