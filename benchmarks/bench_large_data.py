"""Fits from Parquet against a plain scan, and on a Dask cluster against dask-glm.

The Parquet files take about 9 GB of the temporary folder.
"""

import os
import pickle
import shutil
import subprocess
import sys

import dask.array as da
import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest
from dask.distributed import Client, LocalCluster, wait

import glm_problems as problems
import likely as lk
from conftest import THREADS, best_time
from likely._native import core

NUMBERS, LEVELS = [f"x{j}" for j in range(10)], {"f0": 5, "f1": 20, "f2": 100}
FORMULA = "y ~ " + " + ".join([*NUMBERS, *LEVELS])
FILE_ROWS = 5_000_000


def write_file(path, seed):
    rng = np.random.default_rng(seed)
    x = 0.55 * rng.standard_normal((10, FILE_ROWS)) + 0.84 * rng.standard_normal(FILE_ROWS)
    columns, eta = dict(zip(NUMBERS, x, strict=True)), np.linspace(-0.1, 0.15, 10) @ x - 0.5
    for name, count in LEVELS.items():
        codes = rng.integers(0, count, FILE_ROWS)
        columns[name] = pa.array([f"{name}_{k}" for k in range(count)]).take(codes)
        eta += 0.2 * np.sin(np.arange(count))[codes]
    pq.write_table(pa.table(columns | {"y": rng.poisson(np.exp(eta))}), path)


@pytest.fixture
def folder(tmp_path):
    for k in range(20):
        part = tmp_path / ("20M/10M" if k < 2 else "20M" if k < 4 else "")
        part.mkdir(parents=True, exist_ok=True)
        write_file(part / f"{k}.parquet", k)
    # Writing in the background would slow the scan, and flatter the ratio.
    os.sync()
    yield tmp_path
    shutil.rmtree(tmp_path)


def fit_apart(path):
    """The seconds of a fit, and the peak megabytes of its whole process."""
    script = f"""
import time, pyarrow, pyarrow.dataset, likely as lk
lk.set_threads({THREADS}); pyarrow.set_cpu_count({THREADS})
start = time.perf_counter()
lk.glm({FORMULA!r}, {str(path)!r}, "poisson")
print(time.perf_counter() - start, open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""
    seconds, kilobytes = map(float, subprocess.check_output([sys.executable, "-c", script]).split())
    return seconds, kilobytes / 1000


def bytes_moved(path):
    """What a pass sends to a worker, and what one partition sends back."""
    fit = lk.glm(FORMULA, path, "poisson")
    maximum = fit._maximum
    request = core.glm.Request(fit._family.native, maximum.basis, "basis", maximum.coef, "expected")
    return len(pickle.dumps((request, fit._model))), len(pickle.dumps(fit._data.sums(request)))


def race_scan(record, path, rows):
    """The seconds of a fit, the same in plain scans, and its peak megabytes."""

    def read():
        return sum(len(batch) for batch in ds.dataset(path).to_batches())

    scan = best_time(read)
    seconds, peak = min(fit_apart(path) for _ in range(3))
    scan = min(scan, best_time(read))
    record(
        f"Poisson {rows} from Parquet, 133 coefficients: {seconds:.1f} s, which is "
        f"{seconds / scan:.1f} plain pyarrow scans of {scan:.2f} s (limit 4)"
    )
    return seconds, seconds / scan, peak


def test_parquet(record, folder):
    pa.set_cpu_count(THREADS)
    fewer_scans = race_scan(record, folder / "20M", "20M")[1]
    seconds, scans, peak = race_scan(record, folder, "100M")
    small_peak = fit_apart(folder / "20M" / "10M")[1]
    record(
        f"Peak memory of that process: {peak:.0f} MB (limit 1,000), against {small_peak:.0f} MB "
        "at 10M rows (limit 20% more)"
    )
    sent, returned = bytes_moved(folder / "19.parquet")
    record(
        f"A pass of that model on Dask sends {sent / 1000:.1f} kB to each worker, and brings back "
        f"{returned / 1000:.0f} kB from each partition"
    )
    record(
        f"An estimate, not a measurement: 10 billion such rows in 2,000 files on 100 such machines "
        f"would move {(100 * sent + 2000 * returned) / 1e6:.0f} MB a pass and take about "
        f"{4 * (seconds / 3 + 2000 * 1e-3):.0f} s. That is four passes like the three above, plus "
        "a millisecond of scheduling for each file in each, if storage is as fast as cached files"
    )
    assert peak < min(1000, 1.2 * small_peak)
    assert max(scans, fewer_scans) < 4


def test_dask(race):
    from dask_glm import algorithms, families

    x = problems.design(10_000_000, 20)
    y = problems.response(x, "poisson", "log")
    with (
        LocalCluster(
            n_workers=THREADS, threads_per_worker=1, dashboard_address="127.0.0.1:0"
        ) as cluster,
        Client(cluster) as client,
    ):

        def spread(values):
            parts = np.array_split(values, 8)
            futures = client.scatter(parts)
            arrays = map(da.from_delayed, futures, [part.shape for part in parts], [float] * 8)
            wait(whole := da.concatenate(list(arrays)).persist())
            return whole

        full, x, y = spread(problems.with_ones(x)), spread(x), spread(y)
        options = {"family": families.Poisson, "max_iter": 200}
        peers = {
            "dask-glm newton": problems.by_tolerance(
                lambda tol: algorithms.newton(full, y, tol=tol, **options)
            ),
            "dask-glm lbfgs": lambda: algorithms.lbfgs(full, y, tol=1e-8, **options),
        }
        title = f"Poisson 10M x 20 on {THREADS} Dask workers"
        race(title, lambda: lk.glm(x, y, "poisson"), peers, problems.agree, 10)
