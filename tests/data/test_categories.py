"""The order of levels, which decides the sign of every coefficient of a response."""

import itertools
import tracemalloc

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose

import likely as lk
from likely.data.factors import merged_order

ILL = np.array([0, 0, 1, 0, 0, 1, 0, 1, 1, 1])
# R's glm(ill ~ x, binomial).
COEF = [-2.99033192565, 0.54369671375]


def patients(levels=("well", "ill")):
    return pd.DataFrame({"x": range(1, 11), "state": pd.Categorical.from_codes(ILL, levels)})


@pytest.mark.parametrize("reader", [str, ds.dataset, pq.read_table, dd.read_parquet])
@pytest.mark.parametrize("writer", ["pandas", "polars", "dask"])
def test_a_response_keeps_its_order_in_parquet(writer, reader, tmp_path):
    # The first row is "ill", so that neither sorting nor first appearance gives the order.
    frame = patients()[::-1].reset_index(drop=True)
    if writer == "pandas":
        frame.to_parquet(tmp_path / "a.parquet", row_group_size=2)
    elif writer == "dask":
        dd.from_pandas(frame, 5).to_parquet(tmp_path)
    else:
        enum = pl.from_pandas(frame).cast({"state": pl.Enum(["well", "ill"])})
        enum.write_parquet(tmp_path / "a.parquet", row_group_size=2)
    assert_allclose(lk.glm("state ~ x", reader(tmp_path), "binomial").coef, COEF, rtol=1e-7)


def test_batches_that_declare_only_their_own_levels():
    frame = patients()
    pieces = [frame[:2], frame[7:], frame[2:7]]
    pieces = [p.assign(state=p["state"].cat.remove_unused_categories()) for p in pieces]
    for order in itertools.permutations(pieces):
        fit = lk.glm("state ~ x", lambda order=order: order, "binomial")
        assert_allclose(fit.coef, COEF, rtol=1e-7)


def test_dask_x_and_a_categorical_y():
    lazy = dd.from_pandas(patients(), 3)
    assert_allclose(lk.glm(lazy[["x"]], lazy["state"], "binomial").coef, COEF, rtol=1e-7)


@pytest.mark.parametrize(
    ("levels", "options"),
    [
        ([1, 0], {}),
        ([True, False], {}),
        (["well", "ill"], {"partition_cols": "state"}),
        (["well", "ill"], {"use_dictionary": False}),
    ],
)
def test_a_response_whose_order_was_not_stored_draws_a_warning(levels, options, tmp_path):
    patients(levels).to_parquet(path := tmp_path / "rows", **options)
    with pytest.warns(lk.DataWarning, match=r"order of 'state' is not known.*levels=\["):
        assert lk.glm("state ~ x", path, "binomial").classes == sorted(levels)
    assert_allclose(lk.glm(f"C(state, levels={levels}) ~ x", path, "binomial").coef, COEF, 1e-7)


def test_batches_that_declare_conflicting_orders_draw_a_warning():
    frame = patients()
    other = frame.assign(state=frame["state"].cat.reorder_categories(["ill", "well"]))
    with pytest.warns(lk.DataWarning, match="batches declare different orders"):
        lk.glm("state ~ x", lambda: [frame, other], "binomial")


def test_a_merged_order_agrees_with_every_part():
    rng = np.random.default_rng(0)
    for _ in range(200):
        whole = rng.permutation(8).tolist()
        parts = [[v for v in whole if rng.random() < 0.5] for _ in range(3)]
        merged = merged_order(parts)
        assert all([v for v in merged if v in part] == part for part in parts)
        assert merged_order(list(map(sorted, parts))) == sorted(merged)
    assert merged_order([[1, 2], [2, 3], [3, 1]]) is None


@pytest.mark.parametrize("case", ["narrow indices", "null in the dictionary"])
def test_chunks_with_their_own_dictionaries(case):
    """Arrow unifies dictionaries only if they have no nulls and fit the type of the indices."""
    if case == "narrow indices":
        chunks = [pa.array(pd.Categorical([f"{p}{k}" for k in range(100)] * 2)) for p in "ab"]
    else:
        labels = [["a", "b", None] * 2, ["c", "a", None] * 2]
        chunks = [pa.array(each).dictionary_encode(null_encoding="encode") for each in labels]
    g = pa.chunked_array(chunks)
    y = np.arange(len(g)) % 7
    fit = lk.lm("y ~ g", pa.table({"g": g, "y": y}), missing="drop")
    assert_allclose(fit.coef, lk.lm("y ~ g", {"g": g.to_pylist(), "y": y}, missing="drop").coef)


@pytest.mark.parametrize("stored", [False, True])
@pytest.mark.parametrize(
    ("column", "names"),
    [
        (pa.array(np.arange(10.0) % 3), ["state"]),
        (pa.array(list("cbacbacbac")), ["state[b]", "state[c]"]),
        (pa.array(list("cbacbacbac")).dictionary_encode(), ["state[b]", "state[c]"]),
    ],
)
def test_metadata_of_a_column_that_was_replaced_is_ignored(column, names, stored, tmp_path):
    data = pa.table(patients()).set_column(1, "state", column)
    if stored:
        pq.write_table(data, data := tmp_path / "a.parquet")
    assert lk.lm("x ~ state", data).names[1:] == names


@pytest.mark.parametrize("library", ["pandas", "arrow", "polars"])
def test_fits_by_group_do_not_keep_all_declared_levels(library):
    labels = [f"school{i}" for i in range(20_000)]
    codes, y = np.arange(300) // 30 * 2 + np.arange(300) % 2, np.arange(300.0) % 7
    data = pd.DataFrame({"school": pd.Categorical.from_codes(codes, labels[::-1]), "y": y})
    if library == "arrow":
        data = pa.table(data)
    elif library == "polars":
        data = pl.from_pandas(data).cast({"school": pl.Enum(labels[::-1])})
    parts = [data[first : first + 30] for first in range(0, 300, 30)]
    assert lk.lm("y ~ school", parts[1]).names == ["Intercept", "school[school19996]"]
    tracemalloc.start()
    fits = [lk.lm("y ~ school", part) for part in parts]
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held / len(fits) < 50e3


def test_very_many_unused_levels_still_give_ranks_and_codes():
    codes, y = np.array([1400, 1100, 1300, 1100, 1400]), [1.0, 4, 2, 8, 5]
    levels = [f"s{k}" for k in range(1500)][::-1]
    frame = pd.DataFrame({"g": pd.Categorical.from_codes(codes, levels, ordered=True), "y": y})
    for term, column in [("as.numeric(g)", codes + 1), (f"I(g > '{levels[1200]}')", codes > 1200)]:
        fit, wanted = lk.lm(f"y ~ {term}", frame), lk.lm(column.astype(float), y)
        assert_allclose(fit.coef, wanted.coef)
        assert_allclose(fit.predict(frame[:1]), wanted.predict()[:1])


@pytest.mark.parametrize("kind", [pl.String, pl.Categorical])
@pytest.mark.parametrize("gaps", [0, 50])
def test_a_long_polars_column_of_many_labels(kind, gaps):
    rng = np.random.default_rng(0)
    ids, x = rng.integers(40_000, size=150_000), rng.normal(size=150_000)
    y = x + np.sin(ids) + rng.normal(size=len(x))
    labels = [None] * gaps + [f"id{k}" for k in ids[gaps:]]
    data = pl.DataFrame({"y": y, "x": x, "g": pl.Series(labels, dtype=kind)})
    fit = lk.lm("y ~ x | g", data, missing="drop")
    frame = pd.DataFrame({"y": y, "x": x})[gaps:]
    within = frame - frame.groupby(ids[gaps:]).transform("mean")
    slope = within["x"] @ within["y"] / (within["x"] @ within["x"])
    assert_allclose(fit.coef, [slope], rtol=1e-10)
    last = pl.DataFrame({"x": x[-5:], "g": labels[-5:]})
    assert_allclose(fit.predict(last), (frame["y"] - within["y"] + slope * within["x"])[-5:])
