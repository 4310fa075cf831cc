"""Files, batches and Dask give the fit that memory gives."""

import itertools
import tracemalloc

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pytest
from dask.distributed import Client, LocalCluster
from distribution_oracles import PARAMETRIC, every, given
from numpy.testing import assert_allclose

import likely as lk

CUTS = [0, 1, 1, 40, 700, 701, 1900, 3000]
ROLES = {"weights": "copies", "censored": "open"}


@pytest.fixture(scope="module")
def frame():
    """Sorted, so that no batch is like the rest, and with first batches that have no weight."""
    rng = np.random.default_rng(0)
    amount = np.sort(rng.weibull(0.8, CUTS[-1])) * 1e4
    copies = rng.integers(0, 4, CUTS[-1]) * (np.arange(CUTS[-1]) >= 40)
    return pd.DataFrame(
        {"note": "text", "amount": amount, "copies": copies, "open": rng.random(CUTS[-1]) < 0.3}
    )


def pieces(rows):
    return [rows[a:b] for a, b in itertools.pairwise(CUTS)]


def write(frame, folder):
    for number, piece in enumerate(pieces(frame)):
        piece.to_parquet(folder / f"part-{number}.parquet", row_group_size=500)
    return folder


def assert_same(fit, expected):
    assert (fit.names, fit.status) == (expected.names, expected.status)
    for name in ("coef", "se", "loglik", "nobs"):
        assert_allclose(getattr(fit, name), getattr(expected, name), rtol=1e-9, err_msg=name)


SOURCES = {
    "pandas": lambda frame, _: frame.convert_dtypes(),
    "polars": lambda frame, _: pl.from_pandas(frame),
    "pyarrow": lambda frame, _: pa.table(frame),
    "dict": lambda frame, _: frame.to_dict("list"),
    "folder": write,
    "dataset": lambda frame, folder: ds.dataset(write(frame, folder)),
    "lazy": lambda frame, folder: pl.scan_parquet(write(frame, folder)),
    "function": lambda frame, _: lambda: iter(pieces(frame)),
    "dask": lambda frame, folder: dd.read_parquet(write(frame, folder)),
}


@pytest.mark.parametrize("source", SOURCES)
def test_every_source_gives_the_fit_in_memory(source, frame, tmp_path):
    data = SOURCES[source](frame, tmp_path)
    expected = lk.Weibull.fit(frame["amount"], frame["copies"], frame["open"])
    assert_same(lk.Weibull.fit("amount", data=data, **ROLES), expected)
    expected = lk.Gamma.fit(frame["amount"], frame["copies"])
    fit = lk.Gamma.fit("amount", "copies", data=data)
    assert_same(fit, expected)
    assert_allclose(fit.confint(method="profile"), expected.confint(method="profile"), rtol=1e-9)
    assert len(lk.compare(fit, expected)) == 2


@every(PARAMETRIC)
def test_every_distribution_fits_from_batches(dist):
    x = dist.sample(CUTS[-1], rng=1)
    x = x[np.argsort(x if x.ndim == 1 else x[:, 0])]
    expected = type(dist).fit(x, fixed=given(dist))
    assert_same(type(dist).fit(lambda: pieces(x), fixed=given(dist)), expected)


def test_a_fit_starts_from_a_sample_when_rows_are_many():
    x = np.sort(lk.StudentT(1.5, 1e6, 3).sample(200_000, rng=2))
    for family, fixed in [(lk.StudentT, None), (lk.Cauchy, {"scale": 2})]:
        streamed = family.fit(lambda: np.array_split(x, 23), fixed=fixed)
        assert_same(streamed, family.fit(x, fixed=fixed))


def test_profiles_and_rankings_read_the_source_again(frame):
    roles = {role: frame[name] for role, name in ROLES.items()}
    expected = lk.fit_distributions(frame["amount"], **roles)
    ranking = lk.fit_distributions("amount", data=lambda: [frame[:99], frame[99:]], **ROLES)
    pd.testing.assert_frame_equal(ranking.table(), expected.table(), rtol=1e-9)
    limits = [each["Exponential"].confint(method="profile") for each in (ranking, expected)]
    assert_allclose(*limits, rtol=1e-9)


def test_a_table_of_nothing_else_needs_no_name(frame, tmp_path):
    expected = lk.Gamma.fit(frame["amount"], frame["copies"])
    assert_same(lk.Gamma.fit(write(frame[["copies", "amount"]], tmp_path), "copies"), expected)
    with pytest.raises(lk.InputError, match="x has 2 columns.*Name the one"):
        lk.Gamma.fit(str(tmp_path))
    expected = lk.MultivariateNormal.fit(frame[["amount", "copies"]])
    assert_same(lk.MultivariateNormal.fit(["amount", "copies"], data=tmp_path), expected)


def test_dask_series_and_arrays(frame):
    lazy, x = dd.from_pandas(frame, npartitions=3), frame["amount"].to_numpy()
    expected = lk.LogNormal.fit(x, censored=x > 2e4)
    assert_same(lk.LogNormal.fit(lazy["amount"], censored=lazy["amount"] > 2e4), expected)
    assert_same(lk.LogNormal.fit(da.from_array(x, 900), censored=x > 2e4), expected)
    shares = lk.Dirichlet([1, 2, 3]).sample(500, rng=3)
    assert_same(lk.Dirichlet.fit(da.from_array(shares, (200, 2))), lk.Dirichlet.fit(shares))


def test_a_cluster(frame):
    options = {"threads_per_worker": 1, "dashboard_address": "127.0.0.1:0", "host": "127.0.0.1"}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster):
        fit = lk.Weibull.fit("amount", data=dd.from_pandas(frame, npartitions=4), **ROLES)
    assert_same(fit, lk.Weibull.fit("amount", data=frame, **ROLES))


def test_a_memory_map_is_not_copied(tmp_path):
    counts = np.tile(lk.Poisson(3).sample(1_000_000, rng=4).astype(np.int16), 12)
    np.save(tmp_path / "counts.npy", counts)
    mapped = np.load(tmp_path / "counts.npy", mmap_mode="r")
    tracemalloc.start()
    fit = lk.Poisson.fit(mapped)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * len(counts)
    assert_same(fit, lk.Poisson.fit(counts))


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("amount", -1.0, r"part-5.parquet.*x\[799\] is -1.*read from 'amount'"),
        ("amount", np.nan, r"part-5.parquet.*x\[799\] is NaN"),
        ("copies", -2, r"part-5.parquet.*weights\[799\] is -2.*read from 'copies'"),
    ],
)
def test_a_bad_value_is_told_by_file_and_row(frame, tmp_path, column, value, message):
    spoilt = frame.copy()
    spoilt.loc[1500, "copies"] = 1
    spoilt.loc[1500, column] = value
    for family in (lk.Gamma, lk.Weibull):
        with pytest.raises(lk.InputError, match=message):
            family.fit("amount", "copies", data=write(spoilt, tmp_path))


def test_sources_that_cannot_be_read_again_are_refused(frame):
    rng, once = np.random.default_rng(5), iter(pieces(frame)[2:] * 2)
    for x, data, message in [
        (iter([[1.0, 2.0]]), None, "one-shot"),
        ("amount", lambda: (piece for piece in once), "one-shot"),
        (lambda: once, None, "one-shot|no batches"),
        (lambda: [rng.random(50)], None, "changed between passes"),
        ("amount", None, "Give the table"),
        ("amounts", frame, "Did you mean 'amount'"),
        ("note", frame, "note must hold numbers"),
    ]:
        with pytest.raises(lk.InputError, match=message):
            lk.Gamma.fit(x, data=data)
    with pytest.raises(lk.InputError, match="differ in their number of columns"):
        lk.MultivariateNormal.fit(lambda: [rng.random((9, 2)), rng.random((9, 3))])
    with pytest.raises(lk.InputError, match="must yield batches"):
        lk.MultivariateNormal.fit(lambda: rng.random((9, 2)))
    with pytest.raises(lk.InputError, match="'copies' names a column"):
        lk.Gamma.fit([1, 2], weights="copies")


def test_progress_shows_the_pass(frame, capsys):
    lk.Weibull.fit("amount", data=lambda: pieces(frame), progress=True)
    assert "pass 1" in capsys.readouterr().err
