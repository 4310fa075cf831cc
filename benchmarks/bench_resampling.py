"""Permutation tests and Fisher's test, against SciPy and R."""

import math
import shutil
import subprocess
import tracemalloc

import numpy as np
import pytest
from scipy import stats

import likely as lk

RESAMPLES = 9999


def mean_difference(x, y, axis):
    return x.mean(axis) - y.mean(axis)


def median_difference(x, y, axis):
    return np.median(x, axis) - np.median(y, axis)


def welch_t(x, y, axis):
    variance = x.var(axis, ddof=1) / x.shape[axis] + y.var(axis, ddof=1) / y.shape[axis]
    return mean_difference(x, y, axis) / np.sqrt(variance)


def first_sum(x, y, axis):
    return x.sum(axis)


def between_groups(*samples, axis):
    return sum(sample.sum(axis) ** 2 / sample.shape[axis] for sample in samples)


def samples(n, m):
    rng = np.random.default_rng(n + m)
    return rng.normal(size=n), rng.normal(size=m)


def scipy_at_each_batch(data, statistic, resamples=RESAMPLES, **options):
    """SciPy with batches that fit in each level of the cache."""
    size = sum(map(len, data))

    def job(batch):
        return lambda: stats.permutation_test(
            data, statistic, n_resamples=resamples, batch=batch, vectorized=True, rng=0, **options
        )

    batches = {max(values // size, 1) for values in (50_000, 400_000)}
    return {f"SciPy (batch {batch})": job(batch) for batch in batches}


def agree(ours, theirs):
    return theirs.pvalue == pytest.approx(ours.p_value, rel=1e-7, abs=6 * ours.mc_error)


@pytest.mark.parametrize(
    ("statistic", "sizes", "resamples", "floor"),
    [
        (mean_difference, (1000, 1000), RESAMPLES, 10),
        (mean_difference, (12, 15), RESAMPLES, None),
        (mean_difference, (50, 3000), RESAMPLES, None),
        (mean_difference, (70_000, 30_000), 199, None),
        (median_difference, (1000, 1000), RESAMPLES, 5),
        (welch_t, (1000, 1000), RESAMPLES, 5),
        (welch_t, (11, 10), "exact", None),
    ],
)
def test_two_samples(race, statistic, sizes, resamples, floor):
    x, y = samples(*sizes)
    race(
        f"Permuting {statistic.__name__}, {sizes[0]:,} + {sizes[1]:,}, resamples {resamples}",
        lambda: lk.permutation_test(x, y, statistic.__name__, resamples=resamples, rng=0),
        scipy_at_each_batch((x, y), statistic, math.inf if resamples == "exact" else resamples),
        agree,
        floor,
        headline=floor == 10,
    )


def test_rank_sum(race):
    x, y = samples(1000, 1000)
    ranks = np.split(stats.rankdata([x, y]), 2)
    race(
        "rank_sum, 1,000 + 1,000, resamples 9999",
        lambda: lk.permutation_test(x, y, "rank_sum", rng=0),
        scipy_at_each_batch(ranks, first_sum),
        agree,
        floor=5,
    )


@pytest.mark.parametrize("n", [30, 150])
def test_exact_rank_sum(race, n):
    x, y = samples(n, n)
    race(
        f"rank_sum, {n} + {n}, exact",
        lambda: lk.permutation_test(x, y, "rank_sum", resamples="exact"),
        # SciPy caches its table for the last sizes, so each job asks for other sizes first.
        {
            "SciPy mannwhitneyu": lambda: [
                stats.mannwhitneyu(x[:size], y[:size], method="exact") for size in (2, n)
            ][1]
        },
        agree,
    )


def test_pairs(race):
    x, y = samples(1000, 1000)
    race(
        "mean_difference, 1,000 pairs, resamples 9999",
        lambda: lk.permutation_test(x, y, paired=True, rng=0),
        scipy_at_each_batch((x - y,), np.mean, permutation_type="samples"),
        agree,
        floor=5,
    )


def test_correlation(race):
    x, y = samples(1000, 1000)
    race(
        "pearson, 1,000 pairs, resamples 9999",
        lambda: lk.correlation_test(x, y, rng=0),
        scipy_at_each_batch((x,), lambda x, axis: x @ y, permutation_type="pairings"),
        agree,
        floor=5,
    )


def test_k_samples(race):
    values, groups = samples(2000, 1)[0], np.arange(2000) // 500
    race(
        "f, 4 x 500, resamples 9999",
        lambda: lk.k_sample_test(values, groups, rng=0),
        scipy_at_each_batch(np.split(values, 4), between_groups, alternative="greater"),
        agree,
        floor=5,
    )


def test_a_function(race):
    x, y = samples(1000, 1000)
    race(
        "a function with axis, 1,000 + 1,000, resamples 9999",
        lambda: lk.permutation_test(x, y, mean_difference, rng=0),
        scipy_at_each_batch((x, y), mean_difference),
        agree,
    )


@pytest.mark.parametrize("mean", [20, 200_000])
def test_fisher_two_by_two(race, mean):
    table = np.random.default_rng(0).poisson(mean, (2, 2))
    race(
        f"Fisher, 2 x 2 of {table.sum():,}",
        lambda: lk.fisher_exact(table),
        {"SciPy": lambda: stats.fisher_exact(table)},
        agree,
    )


def test_fisher_interval(race):
    table = np.random.default_rng(0).poisson(500, (2, 2))
    race(
        f"Fisher, exact interval, 2 x 2 of {table.sum():,}",
        lambda: lk.fisher_exact(table).confint(),
        {"SciPy": lambda: stats.contingency.odds_ratio(table).confidence_interval()},
        lambda ours, theirs: np.allclose(ours, theirs),
    )


def test_fisher_monte_carlo(race):
    table = np.random.default_rng(0).poisson(40, (5, 6))
    method = stats.MonteCarloMethod(n_resamples=RESAMPLES, rng=0)
    race(
        f"Fisher, 5 x 6 of {table.sum():,}, resamples 9999",
        lambda: lk.fisher_exact(table, resamples=RESAMPLES, rng=0),
        {"SciPy": lambda: stats.fisher_exact(table, method=method)},
        agree,
    )


@pytest.mark.skipif(not shutil.which("Rscript"), reason="needs R")
@pytest.mark.parametrize(("shape", "mean"), [((3, 5), 10), ((2, 10), 15), ((5, 5), 2.4)])
def test_fisher_network(benchmark, record, shape, mean):
    table = np.random.default_rng(0).poisson(mean, shape)
    # R times itself, so that starting it does not count.
    script = (
        f"x <- matrix(c({','.join(map(str, table.T.flat))}), {shape[0]});"
        "t <- system.time(p <- fisher.test(x, workspace = 2e7)$p.value)[3];"
        "cat(format(p, digits = 15), t)"
    )
    p_value, seconds = map(float, subprocess.check_output(["Rscript", "-e", script]).split())
    assert benchmark.pedantic(lk.fisher_exact, (table,), rounds=9).p_value == pytest.approx(p_value)
    ours = benchmark.stats.stats.min
    record(
        f"Fisher, {shape[0]} x {shape[1]} of {table.sum()}, exact: {ours * 1e3:.3g} ms, which is "
        f"{seconds / ours:.1f}x R's {seconds * 1e3:.0f} ms"
    )


def test_memory_does_not_grow_with_resamples():
    x, y = samples(100, 100)

    def peak(resamples):
        tracemalloc.start()
        lk.permutation_test(x, y, mean_difference, resamples=resamples)
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    assert peak(300_000) < 1.1 * peak(3000)
