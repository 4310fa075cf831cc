"""Every pass over a stream notices if the data have changed."""

import functools
import itertools
import os

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import likely as lk
from likely.data.fingerprints import Fingerprint
from likely.data.frames import Frame

RNG = np.random.default_rng(0)
OLD = pd.DataFrame(
    {"x": RNG.normal(size=300), "g": RNG.choice(list("abc"), 300), "y": RNG.poisson(2, 300)}
)


@pytest.mark.parametrize("new", [OLD.assign(x=100 * OLD["x"]), OLD.replace({"a": "b", "b": "a"})])
def test_data_that_change_before_any_pass_are_refused(new):
    def fit(unchanged):
        calls = itertools.count()
        lk.glm("y ~ ns(x, df=3) + g", lambda: [OLD if next(calls) < unchanged else new], "poisson")
        return next(calls)

    # The first call only finds the names, and the second reads only x, for the knots.
    for unchanged in range(2 if new["g"].equals(OLD["g"]) else 3, fit(np.inf)):
        with pytest.raises(lk.InputError, match="changed between passes"):
            fit(unchanged)


def test_a_dask_partition_that_changed_after_the_fit_is_noticed():
    shift = []
    lazy = dd.from_map(lambda k: OLD[k::2].assign(x=lambda f: f["x"] + len(shift)), range(2))
    fit = lk.lm("y ~ x", lazy)
    shift.append(1)
    with pytest.raises(lk.InputError, match="changed"):
        fit.residuals().compute(scheduler="sync")


def test_a_file_is_hashed_again_only_once_it_has_been_written(tmp_path, monkeypatch):
    OLD.to_parquet(path := tmp_path / "a.parquet", compression=None)
    hashed, hash_all = [], Fingerprint.of
    monkeypatch.setattr(Fingerprint, "of", lambda *a: hashed.append(1) or hash_all(*a))
    monkeypatch.setattr("likely.data.files._CLOCK_TICK", -1)
    fit, before = lk.glm("y ~ x", path, "poisson"), path.stat()
    assert len(hashed) == 1
    OLD.to_parquet(path, compression=None)
    fit.robust()
    assert len(hashed) == 2
    OLD.assign(x=OLD["x"].to_numpy()[::-1]).to_parquet(path, compression=None)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(lk.InputError, match="changed between passes"):
        fit.robust()


def of(*frames):
    prints = [Fingerprint.of(Frame(frame), list(frame)) for frame in frames]
    return functools.reduce(Fingerprint.then, prints)


def test_a_fingerprint_ignores_batches_and_storage():
    frame = OLD.assign(y=OLD["y"].astype("Int64").mask(OLD.index == 299))
    for cut in (1, 100, 299):
        first = frame[:cut].astype({"g": "category", "y": "int8"})
        assert of(first, frame[cut:][["y", "x", "g"]]) == of(frame)
    backwards = of(frame[::-1])
    assert backwards.agrees(of(frame))
    assert backwards.order != of(frame).order


@pytest.mark.parametrize("name", OLD)
def test_a_fingerprint_sees_values_that_move_between_rows(name):
    assert not of(OLD.assign(**{name: np.roll(OLD[name], 1)})).agrees(of(OLD))


def test_a_fingerprint_sees_any_one_bit():
    for bit in range(64):
        x = OLD["x"].to_numpy(copy=True)
        x.view(np.uint64)[bit] ^= np.uint64(1 << bit)
        assert not of({"x": x}).agrees(of(OLD))
