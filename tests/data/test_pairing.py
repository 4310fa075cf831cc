"""Arguments, and results with a value for each row, line up with their rows."""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import likely as lk


def rows(n=400):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=n), "k": rng.integers(0, 20, n), "w": rng.random(n)})
    return frame.assign(y=frame["x"] + rng.normal(size=n))


SHUFFLES = {
    "set_index": lambda f: f.set_index("k"),
    "shuffle": lambda f: f.shuffle("k").reset_index(drop=True),
    "merge": lambda f: f.merge(dd.from_dict({"k": range(20)}, 4), on="k", broadcast=False),
}


@pytest.fixture(autouse=True)
def _one_thread():
    with dask.config.set(scheduler="sync"):
        yield


@pytest.mark.parametrize("shuffle", SHUFFLES)
def test_dask_arguments_of_one_shuffled_frame_stay_paired(shuffle):
    frame = rows()
    lazy, wanted = SHUFFLES[shuffle](dd.from_pandas(frame, 4)), lk.lm("y ~ x", frame, weights="w")
    fit = lk.lm(lazy[["x"]], lazy["y"], weights=2 * lazy["w"])
    assert_allclose(fit.coef, wanted.coef)
    for own in (fit, lk.lm("y ~ x", lazy)):
        y = own.predict().compute() + own.residuals("response").compute()
        assert_allclose(np.sort(y), np.sort(frame["y"]))


def test_dask_arguments_that_are_shuffled_apart():
    frame = rows().assign(id=np.arange(400)[::-1])
    lazy = dd.from_pandas(frame, 4)
    tied = lazy.set_index("k")
    x, y = (lazy[[name, "k"]].set_index("k", divisions=[0, 9, 19]) for name in "xy")
    for arguments in [(tied[["x"]].values, tied["y"].values), (x, y["y"])]:
        with pytest.raises(lk.InputError, match="shuffles these arguments apart.*persist"):
            lk.lm(*arguments)
    x, y = (lazy[[name, "id"]].set_index("id", divisions=[0, 99, 399]) for name in "xy")
    assert_allclose(lk.lm(x, y["y"]).coef, lk.lm("y ~ x", frame).coef)


def test_dask_x_and_y_from_one_read_parquet(tmp_path):
    """Dask's optimiser would join the files, in a way that depends on the columns read."""
    frame = rows()
    for k in range(4):
        frame[100 * k : 100 * k + 100].to_parquet(tmp_path / f"{k}.parquet")
    lazy, wanted = dd.read_parquet(tmp_path), lk.lm("y ~ x", frame)
    for x in (lazy[["x"]], lazy["x"]):
        assert_allclose(lk.lm(x, lazy["y"]).coef, wanted.coef)
    assert_allclose(lazy.assign(p=wanted.predict(lazy)).compute()["p"], wanted.predict())


@pytest.mark.parametrize(
    "step", [lambda q: q.join(pl.LazyFrame({"k": range(20)}), on="k"), pl.LazyFrame.unique]
)
def test_values_for_each_row_of_a_lazy_join_line_up(step):
    frame = pl.from_pandas(rows(300_000))
    fit = lk.lm("y ~ x", step(frame.lazy()))
    y = sum(np.concatenate(list(each)) for each in (fit.predict(), fit.residuals()))
    assert_allclose(np.sort(y), frame["y"].sort().to_numpy(), atol=1e-9)


def test_new_rows_in_no_fixed_order_draw_a_warning():
    frame = rows()
    fit, lazy = lk.lm("y ~ x", frame), dd.from_pandas(frame, 2)
    for predict in (
        lambda: fit.predict(pl.from_pandas(frame).lazy().unique()),
        lambda: fit.predict(lazy.shuffle("k")),
        lambda: fit.predict(lazy.set_index("k")).compute(),
    ):
        with pytest.warns(lk.DataWarning, match="no fixed order"):
            predict()
    by_x = fit.predict(lazy.assign(id=lazy["x"]).set_index("id")).compute()
    assert_allclose(by_x, fit.predict(frame.sort_values("x")))


def test_batches_that_come_in_another_order_draw_a_warning():
    frame, rng = rows(), np.random.default_rng(1)
    fit = lk.lm("y ~ x", lambda: [frame.sample(frac=1, random_state=rng)])
    with pytest.warns(lk.DataWarning, match="no fixed order"):
        list(fit.residuals())


def test_the_same_labels_in_a_nullable_index_are_the_same_index():
    frame = rows()
    X = frame[["x"]].set_axis(frame.index.astype("Int64"))
    assert_allclose(lk.lm(X, frame["y"]).coef, lk.lm("y ~ x", frame).coef)
    with pytest.raises(lk.InputError, match="first at row 7"):
        lk.lm(X.set_axis(X.index.where(X.index != 7)), frame["y"])


def test_a_dask_series_beside_a_pandas_frame_must_share_its_index():
    frame = rows()
    weights = dd.from_pandas(frame["w"], 2)
    assert_allclose(*(lk.lm("y ~ x", frame, weights=w).coef for w in (weights, "w")))
    with pytest.raises(lk.InputError, match="index of weights differs"):
        lk.lm("y ~ x", frame[::-1], weights=weights)
