"""Lindsey's method."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats

import likely as lk

AGES = np.arange(20.0, 90)
YEARS = 4000 - 40 * AGES
HAZARD = 5e-4 + 3e-5 * np.exp(0.095 * AGES)
DEATHS = np.random.default_rng(0).poisson(YEARS * HAZARD)


@pytest.mark.parametrize(("basis", "term"), [("spline", "ns(x, df=4)"), ("poly", "poly(x, 4)")])
def test_smoothed_counts_are_a_poisson_regression(basis, term):
    data, new = {"x": AGES, "y": DEATHS, "years": YEARS}, np.array([15, 33.3, 95])
    expected = lk.glm(f"y ~ {term}", data, "poisson", exposure="years")
    smooth = lk.smooth_counts(AGES, DEATHS, 4, basis, exposure=YEARS)
    assert_allclose(smooth.fitted, expected.predict(), rtol=1e-8)
    intervals = expected.predict_interval({"x": new, "years": np.ones(3)})
    assert_allclose(smooth.predict_interval(new), intervals, rtol=1e-7)
    assert_allclose(pickle.loads(pickle.dumps(smooth)).predict(new), intervals["fit"], rtol=1e-8)


def test_a_polynomial_keeps_the_moments_of_the_counts():
    smooth = lk.smooth_counts(AGES, DEATHS / 3, 3, "poly")
    assert_allclose(smooth.fitted @ np.vander(AGES, 4), DEATHS / 3 @ np.vander(AGES, 4), rtol=1e-9)


def test_the_chosen_curve_is_nearer_the_truth_than_the_counts_are():
    smooth = lk.smooth_counts(AGES, DEATHS, exposure=YEARS)
    errors = [np.mean(np.abs(rate / HAZARD - 1)) for rate in (smooth.predict(), DEATHS / YEARS)]
    assert errors[0] < errors[1] / 3


def test_a_quadratic_is_the_normal_fit():
    x = lk.Normal(5, 2).sample(5000, rng=1)
    density = lk.smooth_density(x, 2, "poly", support=(-10, 20))
    assert_allclose([density.mean(), density.std()], [x.mean(), x.std()], rtol=1e-3)
    assert_allclose(density.pdf([1, 5, 8]), stats.norm.pdf([1, 5, 8], x.mean(), x.std()), rtol=3e-3)


@pytest.mark.parametrize(
    "dist",
    [lk.Normal(1e9, 1), lk.Cauchy(), lk.Exponential(1e-9), lk.LogNormal(8, 1.5), lk.Beta(1, 1)],
    ids=repr,
)
def test_the_estimate_is_near_the_truth_whatever_the_tails(dist):
    density, levels = lk.smooth_density(dist.sample(20_000, rng=2)), np.linspace(0.01, 0.99, 50)
    assert_allclose(density.cdf(dist.ppf(levels)), levels, atol=0.012)
    assert np.mean(np.abs(density.logpdf(dist.ppf(levels)) - dist.logpdf(dist.ppf(levels)))) < 0.04


def test_rounding_leaves_no_ripples():
    x = lk.Normal().sample(100_000, rng=4).round(1)
    density, grid = lk.smooth_density(x), np.linspace(-2.5, 2.5, 99)
    assert density.mean() == pytest.approx(x.mean(), abs=1e-3)
    assert_allclose(density.pdf(grid), stats.norm.pdf(grid), rtol=0.04)


@pytest.fixture(scope="module")
def two_peaks():
    rng = np.random.default_rng(3)
    return np.concatenate([rng.normal(0, 1, 700), rng.normal(6, 0.5, 300)])


def test_the_estimate_is_a_distribution(two_peaks):
    density, levels = lk.smooth_density(two_peaks), np.array([1e-6, 0.2, 0.7, 0.95])
    x = np.linspace(*density.support(), 200_001)
    pdf = density.pdf(x)
    assert_allclose(density.cdf(x), integrate.cumulative_trapezoid(pdf, x, initial=0), atol=1e-8)
    assert density.mean() == pytest.approx(integrate.trapezoid(x * pdf, x))
    assert density.var() == pytest.approx(integrate.trapezoid((x - density.mean()) ** 2 * pdf, x))
    assert_allclose(density.cdf(density.ppf(levels)), levels, rtol=1e-9)
    assert_allclose(density.sf(density.isf(levels)), levels, rtol=1e-9)
    assert_allclose(density.pdf([-99, np.nan, np.inf]), [0, np.nan, 0])
    assert stats.kstest(density.sample(5000, rng=0), density.cdf).pvalue > 1e-3
    assert density.pdf(3.5) < 0.1 * min(density.pdf(0), density.pdf(6))
    expected = integrate.trapezoid(pdf * (np.log(pdf) - stats.norm.logpdf(x, 2, 3)), x)
    assert lk.kl_divergence(density, lk.Normal(2, 3)) == pytest.approx(expected, rel=1e-5)


def test_weights_count_copies(two_peaks):
    copies = np.arange(1000) % 3
    weighted = lk.smooth_density(two_peaks, weights=copies)
    assert_allclose(
        weighted.pdf(two_peaks), lk.smooth_density(two_peaks.repeat(copies)).pdf(two_peaks)
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: lk.smooth_counts([1, 2, 3], [4, 5, 6], 3), "3 distinct values"),
        (lambda: lk.smooth_counts([1, 2, 3], [4, -5, 6]), r"counts\[1\] is -5"),
        (lambda: lk.smooth_counts([1, 2, 3], [0, 0, 6]), "too few values"),
        (lambda: lk.smooth_density([2, 2, 2]), "equal"),
        (lambda: lk.smooth_density([1, 2, np.nan]), r"x\[2\] is NaN"),
        (lambda: lk.smooth_density([1, 2, 5], support=(0, 4)), "hold all of x"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(lk.InputError, match=message):
        call()


def test_the_search_for_df_goes_on_until_it_can_follow_a_cycle():
    months, rng = np.arange(72.0), np.random.default_rng(0)
    means = 50 * np.exp(np.cos(months * np.pi / 6) / 2)
    assert np.corrcoef(lk.smooth_counts(months, rng.poisson(means)).fitted, means)[0, 1] > 0.95


def test_a_few_events_are_not_chased():
    counts = np.random.default_rng(3).poisson(0.1, 96)
    assert lk.smooth_counts(np.arange(96.0), counts).fitted.min() > 1e-3


@pytest.mark.parametrize("options", [{}, {"df": 3}, {"basis": "poly"}], ids=str)
@pytest.mark.parametrize("swing", [0, 0.7])
def test_the_band_of_overdispersed_counts_holds_the_truth(options, swing):
    x, covered = np.arange(200), []
    means = 40 * np.exp(swing * np.sin(x / 60))
    for seed in range(12):
        counts = np.random.default_rng(seed).negative_binomial(2, 2 / (2 + means))
        smooth = lk.smooth_counts(x, counts, **options)
        assert smooth.df < 8
        assert smooth.fitted.sum() == pytest.approx(counts.sum())
        band = smooth.predict_interval()
        covered.append(np.mean((band["lower"] < means) & (means < band["upper"])))
    assert np.mean(covered) > 0.8


def test_the_default_is_the_penalised_smooth():
    smooth = pickle.loads(pickle.dumps(lk.smooth_counts(AGES, DEATHS, exposure=YEARS)))
    fit = lk.glm("y ~ s(x, k=46)", {"x": AGES, "y": DEATHS}, "poisson", exposure=YEARS)
    assert_allclose(smooth.predict() * YEARS, fit.predict(), rtol=1e-5)


@pytest.mark.parametrize("df", [None, 4])
@pytest.mark.parametrize(("low", "high"), [(0, 10), (2, np.inf), (2, 10)])
def test_a_cap_is_a_point_mass(low, high, df):
    x = np.clip(np.random.default_rng(0).gamma(2, 3, 5000), low, high)
    density, levels = lk.smooth_density(x, df), np.linspace(0.05, 0.95, 19)
    assert density.atoms == pytest.approx({v: np.mean(x == v) for v in (low, high) if v in x})
    assert_allclose(density.ppf(levels), np.quantile(x, levels), rtol=0.05)
    assert_allclose(density.isf(1 - levels), density.ppf(levels))
    at = np.array([1.99, 2, 5, 9.99, 10, 11])
    assert_allclose(density.cdf(at), (x[:, None] <= at).mean(axis=0), atol=0.01)
    assert_allclose(density.sf(at), 1 - density.cdf(at), atol=1e-12)
    assert_allclose([density.mean(), density.std()], [x.mean(), x.std()], rtol=0.01)
