"""The distribution of a sample, and the bootstrap."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import likely as lk

X = np.random.default_rng(0).lognormal(0, 1, 60).round(1)


def test_steps_and_quantiles_are_those_of_the_sample():
    dist, levels = lk.Empirical(X), np.linspace(0, 1, 17)
    assert_allclose(dist.cdf(X), [(value >= X).mean() for value in X], rtol=1e-15)
    assert_array_equal(dist.ppf(levels), np.quantile(X, levels, method="inverted_cdf"))


@pytest.mark.parametrize("method", ["bca", "percentile"])
def test_intervals_match_scipy(method):
    estimate = lk.Empirical(X).estimate(np.mean, 0.9, resamples=20_000, method=method, rng=1)
    options = {"n_resamples": 50_000, "confidence_level": 0.9, "method": method, "rng": 2}
    expected = stats.bootstrap([X], np.mean, **options).confidence_interval
    assert estimate.value == X.mean()
    assert estimate.se == pytest.approx(X.std() / np.sqrt(60), rel=0.02)
    assert_allclose([estimate.lower, estimate.upper], expected, atol=0.06 * estimate.se)


def test_a_seed_fixes_the_interval_and_a_statistic_cannot_spoil_the_sample():
    def largest(values):
        values.sort()
        return values[-1]

    dist = lk.Empirical(X)
    first, second = (dist.estimate(largest, resamples=99, rng=3) for _ in range(2))
    assert vars(first) == vars(second)
    assert_array_equal(dist.x, X)


def test_a_statistic_with_an_axis_gives_the_same_interval():
    first, second = (lk.Empirical(X).estimate(f, rng=4) for f in (np.std, lambda v: np.std(v)))
    for name in ("value", "se", "lower", "upper"):
        assert getattr(first, name) == pytest.approx(getattr(second, name), rel=1e-12)


def test_constant_data_have_an_interval_of_no_width():
    estimate = lk.Empirical([2, 2, 2]).estimate(np.median, resamples=20, rng=0)
    assert (estimate.lower, estimate.upper, estimate.se) == (2, 2, 0)
    with pytest.raises(lk.InputError, match="one finite number"):
        lk.Empirical(X).estimate(np.sort)
