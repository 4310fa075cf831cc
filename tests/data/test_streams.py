"""Files, batches and Dask give the fit that memory gives."""

import itertools

import dask.array as da
import dask.dataframe as dd
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest
from dask.distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal

import likely as lk
from likely.data.streams import Sample
from regression.glm_oracles import policies

FORMULA = "claims ~ bs(age, df=5) + poly(log(value), 2) + region * cover"
CUTS = [0, 1, 1, 700, 701, 1900, 3000]


@pytest.fixture(scope="module")
def frame():
    """Sorted, so that a level first appears in the last file, and with missing values."""
    whole = policies(CUTS[-1], np.random.default_rng(1)).sort_values(
        ["region", "claims"], ignore_index=True
    )
    whole.loc[[0, 5, 2500], "value"] = np.nan
    whole.loc[[700, 2999], "cover"] = None
    return whole


def pieces(frame):
    return [frame.iloc[a:b] for a, b in itertools.pairwise(CUTS)]


def write(frame, folder):
    for number, piece in enumerate(pieces(frame)):
        piece.to_parquet(folder / f"part-{number}.parquet", row_group_size=500)
    return folder


def csv_dataset(frame, folder):
    frame.to_csv(folder / "all.csv", index=False)
    return ds.dataset(folder, format="csv")


def partitioned(frame, folder):
    frame.to_parquet(folder, partition_cols=["region"], index=False)
    return str(folder)


SOURCES = {
    "folder": write,
    "hive": partitioned,
    "dataset": lambda frame, folder: ds.dataset(write(frame, folder)),
    "filtered": lambda frame, folder: ds.dataset(write(frame, folder)).filter(ds.field("age") > 0),
    "csv": csv_dataset,
    "filtered csv": lambda frame, folder: csv_dataset(frame, folder).filter(ds.field("age") > 0),
    "lazy": lambda frame, folder: pl.scan_parquet(write(frame, folder)),
    "function": lambda frame, _: lambda: iter(pieces(frame)),
    "own categories": lambda frame, _: (
        lambda: (p.astype({"region": "category"}) for p in pieces(frame))
    ),
    "dask": lambda frame, folder: dd.read_parquet(write(frame, folder)),
}


def gathered(result):
    if hasattr(result, "compute"):
        return np.asarray(result.compute())
    return np.concatenate([np.asarray(each) for each in result])


def assert_same(fit, want):
    assert (fit.names, fit.status, fit.nobs, fit.n_dropped) == (
        want.names,
        want.status,
        want.nobs,
        want.n_dropped,
    )
    for key in ("coef", "se", "deviance", "null_deviance", "loglik"):
        assert_allclose(getattr(fit, key), getattr(want, key), rtol=1e-9, err_msg=key)


@pytest.mark.parametrize("source", SOURCES)
def test_every_source_gives_the_fit_in_memory(source, frame, tmp_path):
    data = SOURCES[source](frame, tmp_path)
    fit, want = (
        lk.glm(FORMULA, each, "poisson", exposure="years", missing="drop") for each in (data, frame)
    )
    assert_same(fit, want)
    assert_array_equal(fit.rows, want.rows)
    assert_allclose(fit.robust(cluster="broker").se, want.robust(cluster="broker").se, rtol=1e-9)
    assert_allclose(gathered(fit.cooks_distance()), want.cooks_distance(), rtol=1e-8)
    assert_allclose(gathered(want.predict(data)), want.predict(frame), rtol=1e-12)
    assert_allclose(gathered(fit.predict_interval()), want.predict_interval(), rtol=1e-8)


@pytest.mark.filterwarnings("ignore::likely.SeparationWarning", "ignore::likely.AliasWarning")
@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("cost ~ cr(age, df=4) + scale(value) + I(2 * value)", {"weights": "years"}),
        ("cost ~ ns(age, 3) + region", {"family": "gamma"}),
        ("claims ~ age + region", {"family": "negative_binomial"}),
        ("claims ~ age", {"family": "tweedie", "power": 1.5, "offset": "years"}),
        ("plan ~ age + region", {"family": "multinomial"}),
        ("cover ~ age + C(broker)", {"family": "binomial", "link": "probit", "firth": True}),
        ("I(claims * (region != 'east')) ~ age + region", {"family": "poisson"}),
        ("I(claims * (age > 30)) ~ age", {"family": "poisson", "link": "identity"}),
        ("lapsed ~ age + region", {"family": "binomial", "penalty": 0.01, "l1_ratio": 0.5}),
    ],
)
def test_every_kind_of_fit_streams(formula, options, frame):
    fit, want = (
        lk.glm(formula, each, missing="drop", **options) for each in (lambda: pieces(frame), frame)
    )
    if want.status == "boundary":
        assert_allclose([*fit.coef, fit.deviance], [*want.coef, want.deviance], rtol=1e-9)
    else:
        assert_same(fit, want)


@pytest.mark.parametrize("index", [None, "broker", ["broker", None]])
def test_a_stored_index_is_no_predictor(index, frame, tmp_path):
    path, own = tmp_path / "rows.parquet", frame[["cost", "age", "broker"]].iloc[::-1].iloc[1::2]
    own = own.sample(frac=1, random_state=0)
    own = own.set_index("broker", append=isinstance(index, list)) if index else own
    own.to_parquet(path)
    want = lk.lm("cost ~ .", own)
    sources = [path, ds.dataset(path), pq.read_table(path), pq.ParquetFile(path).iter_batches]
    for data in sources + ([] if index else [pl.read_parquet(path), pl.scan_parquet(path)]):
        assert_same(lk.lm("cost ~ .", data), want)
    assert_same(lk.lm(pq.read_table(path).drop_columns("cost"), own["cost"].to_numpy()), want)
    assert lk.lm("cost ~ broker", path).names == ["Intercept", "broker"]


def test_inference_streams(frame, tmp_path):
    data = write(frame, tmp_path)
    fit, want = (
        lk.glm("lapsed ~ age + I(region == 'west')", each, "binomial") for each in (data, frame)
    )
    assert_allclose(fit.anova(), want.anova(), rtol=1e-7)
    assert_allclose(fit.confint(method="profile"), want.confint(method="profile"), rtol=1e-8)
    assert_allclose(fit.robust("hc3").se, want.robust("hc3").se, rtol=1e-9)
    several, want = (lk.lm("cbind(cost, claims) ~ age", each) for each in (data, frame))
    assert_allclose([several.coef, several.se], [want.coef, want.se], rtol=1e-9)


def test_bases_share_one_pass(frame):
    def passes(formula):
        calls = []
        fit = lk.lm(formula, lambda: calls.append(0) or pieces(frame))
        assert_same(fit, lk.lm(formula, frame))
        return len(calls) - fit._maximum.passes

    plain = passes("cost ~ age")
    assert passes("cost ~ bs(age, df=5) + poly(years, 3) + ns(broker, 3)") == plain + 1
    assert passes("cost ~ poly(scale(age), 2) + cr(years, df=4)") == plain + 2


@pytest.mark.parametrize("held", [100_000, 500_000])
def test_knots_are_exact_quantiles_of_a_long_stream(held, monkeypatch):
    monkeypatch.setattr("likely.data.design.states._MOST_HELD", held)
    rng = np.random.default_rng(2)
    long = {"x": np.sort(rng.lognormal(size=450_000)).round(4), "y": rng.normal(size=450_000)}
    fit = lk.lm(
        "y ~ bs(x, df=6)",
        lambda: (
            {k: v[a : a + 70_000] for k, v in long.items()} for a in range(0, 450_000, 70_000)
        ),
    )
    knots = np.quantile(long["x"], [0.25, 0.5, 0.75]).tolist()
    assert_allclose(fit.coef, lk.lm(f"y ~ bs(x, knots={knots})", long).coef, rtol=1e-9)


def test_dask_arrays_and_memmaps(tmp_path):
    rng = np.random.default_rng(3)
    X, y, w = rng.normal(size=(5000, 4)), rng.poisson(2, 5000), rng.random(5000)
    want = lk.glm(X, y, "poisson", weights=w)
    lazy = da.from_array(X, chunks=(1300, 3))
    fit = lk.glm(lazy, da.from_array(y, chunks=999), "poisson", weights=w)
    assert_same(fit, want)
    assert_allclose(fit.predict(lazy).compute(), want.predict(), rtol=1e-9)
    np.save(tmp_path / "X.npy", X)
    assert_same(lk.glm(np.load(tmp_path / "X.npy", mmap_mode="r"), y, "poisson", weights=w), want)


def test_many_partitions_send_a_small_sample_and_need_three_passes(monkeypatch):
    rng, sizes, join = np.random.default_rng(5), [], Sample.frame
    X = rng.normal(size=(600_000, 3))
    y = rng.poisson(np.exp(X @ [0.1, 0.2, -0.3]))
    monkeypatch.setattr(Sample, "frame", lambda self: sizes.append(join(self).rows) or join(self))
    fit = lk.glm(da.from_array(X, chunks=(8000, 3)), y, "poisson")
    assert_same(fit, lk.glm(X, y, "poisson"))
    assert sizes[0] < len(y) / 16
    assert fit._maximum.passes <= 3


def test_rare_events_get_a_larger_sample():
    rng = np.random.default_rng(7)
    x = rng.normal(size=2_000_000)
    y = rng.random(len(x)) < 2e-4 * np.exp(0.4 * x)
    fit, want = (lk.glm(X, y, "binomial") for X in (da.from_array(x, 500_000, name=False), x))
    assert_same(fit, want)
    assert fit._maximum.passes <= want._maximum.passes


def test_a_cluster_that_loses_a_worker_gives_the_same_fit(frame, tmp_path):
    def die_once(partition, tally):
        import os

        with tally.open("a") as file:
            file.write(".")
            file.flush()
            if file.tell() == 15:
                os._exit(1)
        return partition

    (tmp_path / "data").mkdir()
    data = dd.read_parquet(write(frame, tmp_path / "data"))
    data = data.map_partitions(die_once, tmp_path / "tally", meta=data._meta)
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
    }
    with LocalCluster(**options) as cluster, Client(cluster):
        fit = lk.glm("claims ~ age + region", data, "poisson")
    assert (tmp_path / "tally").stat().st_size > 20
    assert_same(fit, lk.glm("claims ~ age + region", frame, "poisson"))


def test_a_bad_value_is_told_by_file_and_row(frame, tmp_path):
    bad = frame.copy()
    bad.loc[1500, "claims"] = -1
    with pytest.raises(lk.InputError, match=r"part-4.parquet: .*claims\[799\] is -1"):
        lk.glm("claims ~ age", write(bad, tmp_path), "poisson")
    with pytest.raises(lk.InputError, match=r"part-3.parquet: cover\[0\] is missing"):
        lk.glm("cost ~ cover", tmp_path)


@pytest.mark.parametrize("wrap", [str, ds.dataset])
def test_a_bad_file_is_named(wrap, frame, tmp_path):
    last = write(frame, tmp_path) / "part-5.parquet"
    pq.write_table(pa.Table.from_pandas(frame.astype({"age": str})), last)
    with pytest.raises(lk.InputError, match="'age' holds text in .*part-5.parquet"):
        lk.glm("cost ~ age", wrap(tmp_path))
    last.write_bytes(last.read_bytes()[:-100])
    with pytest.raises(lk.InputError, match="Cannot read .*part-5.parquet"):
        lk.glm("cost ~ age", wrap(tmp_path))


def test_data_that_do_not_repeat_are_refused(frame):
    once, rng = iter(pieces(frame)), np.random.default_rng(4)
    for data in (once, lambda: once, lambda: (piece for piece in once)):
        with pytest.raises(lk.InputError, match="one-shot iterator"):
            lk.glm("claims ~ age", data, "poisson")
    with pytest.raises(lk.InputError, match="changed between passes"):
        lk.glm("claims ~ age", lambda: [frame.assign(age=rng.normal(size=len(frame)))], "poisson")
    shuffled = lk.glm(
        "claims ~ age", lambda: pieces(frame.sample(frac=1, random_state=rng)), "poisson"
    )
    assert_same(shuffled, lk.glm("claims ~ age", frame, "poisson"))


def test_a_query_that_does_not_repeat_its_sums_is_held(frame, monkeypatch):
    rng = np.random.default_rng(6)

    def last_bits(column):
        return column * (1 + 1e-15 * rng.random(len(column)))

    cells = pl.from_pandas(frame).lazy().group_by("region", "broker")
    cells = cells.agg(pl.col("claims").sum(), pl.col("years").sum())
    cells = cells.with_columns(pl.col("years").map_batches(last_bits, pl.Float64))
    summed = frame.groupby(["region", "broker"], as_index=False)[["claims", "years"]].sum()
    fit, want = (
        lk.glm("claims ~ region", each, "poisson", exposure="years") for each in (cells, summed)
    )
    assert_same(fit, want)
    assert_allclose(fit.robust(cluster="broker").se, want.robust(cluster="broker").se, rtol=1e-9)
    monkeypatch.setattr("likely.data.queries.MOST_HELD", 100)
    with pytest.raises(lk.InputError, match=r"changed between passes.*collect\(\)"):
        lk.glm("claims ~ region", cells, "poisson", exposure="years")


def test_a_file_that_changed_after_the_fit_is_noticed(frame, tmp_path):
    fit = lk.glm("claims ~ age", write(frame, tmp_path), "poisson")
    write(frame.assign(age=frame["age"] + 1), tmp_path)
    for later in (fit.robust, lambda: list(fit.residuals())):
        with pytest.raises(lk.InputError, match="changed"):
            later()


def test_progress_shows_the_pass_and_the_rows(frame, capsys):
    lk.glm("claims ~ age", lambda: pieces(frame), "poisson")
    assert capsys.readouterr().err == ""
    for data in (lambda: pieces(frame), frame):
        lk.glm("claims ~ age", data, "poisson", progress=True)
        shown = capsys.readouterr().err
        assert "pass 2" in shown
        assert "3.00k" in shown
