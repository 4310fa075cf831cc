"""The monotone binomial curve, and the coverage of its crossing interval."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import likely as lk


@pytest.mark.parametrize("seed", range(10))
def test_the_curve_is_the_max_min_of_pooled_shares(seed):
    rng = np.random.default_rng(seed)
    trials = rng.integers(1, 9, 12)
    hits, order = rng.binomial(trials, np.linspace(0.2, 0.8, 12)), rng.permutation(12)

    def share(first, last):
        return hits[first : last + 1].sum() / trials[first : last + 1].sum()

    expected = [
        max(min(share(a, b) for b in range(i, 12)) for a in range(i + 1)) for i in range(12)
    ]
    assert_allclose(lk.monotone_binomial(order, hits[order], trials[order]).prob, expected)
    falling = lk.monotone_binomial(-np.arange(12), hits, trials, increasing=False)
    assert_allclose(falling.prob[::-1], expected)


def test_the_crossing_interpolates_and_mirrors():
    rising = lk.monotone_binomial([1, 2, 3, 4], [0, 10, 30, 40], 40)
    crossing = rising.crossing(0.4)
    assert (crossing.value, crossing.lower, crossing.upper) == (pytest.approx(2.3), 2, 3)
    falling = lk.monotone_binomial([1, 2, 3, 4], [40, 30, 10, 0], 40, increasing=False)
    assert vars(falling.crossing(0.6)) == pytest.approx(vars(crossing), nan_ok=True)
    beyond = lk.monotone_binomial([1, 2], [1, 2], 40).crossing()
    assert_allclose([beyond.value, beyond.lower, beyond.upper], [np.nan, 2, np.inf])


CURVES = {
    "logistic": lambda x: special.expit(8 * (x - 0.47)),
    "shallow": lambda x: 0.5 + 0.3 * (x - 0.47),
    "kinked": lambda x: 0.5 + np.where(x < 0.47, 1.0, 0.2) * (x - 0.47),
}


@pytest.mark.parametrize("curve", CURVES)
@pytest.mark.parametrize(("doses", "trials"), [(6, 20), (25, 8), (400, 1)])
def test_the_interval_covers_the_true_crossing(curve, doses, trials):
    rng, x, runs = np.random.default_rng(doses), np.linspace(0, 1, doses), 200
    draws = rng.binomial(trials, CURVES[curve](x), (runs, doses))
    intervals = [lk.monotone_binomial(x, hits, trials).crossing(level=0.9) for hits in draws]
    covered = np.mean([each.lower <= 0.47 <= each.upper for each in intervals])
    assert covered > 0.9 - 2.5 * np.sqrt(0.09 / runs)
    if curve == "logistic":
        assert np.median([each.upper - each.lower for each in intervals]) < 0.41


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1, 2], [3, 1], [2, 2]), r"successes\[0\] is 3"),
        (([1, np.nan], [1, 1], 2), r"x\[1\] is NaN"),
        (([1, 2], [0.5, 1], 2), "whole number"),
        (([], [], []), "no trials"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(lk.InputError, match=message):
        lk.monotone_binomial(*arguments)


def pooled_by_scipy(hits, trials):
    return optimize.isotonic_regression(hits / trials, weights=trials).x if len(hits) else hits


@pytest.mark.parametrize("increasing", [True, False])
def test_many_tied_and_unsorted_rows(increasing):
    rng = np.random.default_rng(0)
    x, trials = rng.normal(size=20_000).round(3), rng.integers(4, size=20_000)
    hits = rng.binomial(trials, special.expit(x if increasing else -x))
    curve = lk.monotone_binomial(x, hits, trials, increasing)
    values, place = np.unique(x[trials > 0], return_inverse=True)
    sums = [np.bincount(place, column[trials > 0]) for column in (hits, trials)]
    step = 1 if increasing else -1
    assert_allclose([curve.x, curve.successes, curve.trials], [values, *sums])
    assert_allclose(curve.prob[::step], pooled_by_scipy(*(each[::step] for each in sums)))


@pytest.mark.parametrize("seed", range(8))
def test_the_interval_holds_every_crossing_that_is_not_rejected(seed):
    rng, p = np.random.default_rng(seed), (0.1, 0.5, 0.9)[seed % 3]
    trials = rng.integers(1, 5, 60)
    hits = rng.binomial(trials, np.linspace(0.05, 0.95, 60))

    def height(split):
        low = np.minimum(pooled_by_scipy(hits[:split], trials[:split]), p)
        high = np.maximum(pooled_by_scipy(hits[split:], trials[split:]), p)
        return stats.binom.logpmf(hits, trials, np.hstack([low, high])).sum()

    heights = np.array([height(split) for split in range(61)])
    kept = np.flatnonzero(2 * (heights.max() - heights) <= stats.norm.ppf(0.95) ** 2)
    x = np.array([-np.inf, *range(60), np.inf])
    crossing = lk.monotone_binomial(x[1:-1], hits, trials).crossing(p)
    assert (crossing.lower, crossing.upper) == (x[kept[0]], x[kept[-1] + 1])
