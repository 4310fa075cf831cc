import math
from functools import partial

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from pytest import approx  # noqa: PT013
from scipy import special
from sklearn.datasets import load_wine

import likely as lk

X = np.sort(np.random.default_rng(0).uniform(0, 3, 60))
AT = np.linspace(0.2, 2.8, 25)


def check_parts(result, **want):
    for part, value in want.items():
        assert getattr(result, part) == approx(value, abs=4 * result.mc_error[part], rel=1e-12)
        assert result.mc_error[part] < 0.1 * result.total


@pytest.mark.parametrize("k", [1, 5, 25])
def test_neighbours_match_their_closed_form(k):
    result = lk.bias_variance(
        lambda X, y: lk.knn_regressor(X, y, k),
        X,
        truth=np.sin,
        noise=0.5,
        at=AT,
        repeats=400,
        rng=k,
    )
    near = np.argsort(np.abs(AT[:, None] - X))[:, :k]
    bias = np.mean((np.sin(X)[near].mean(axis=1) - np.sin(AT)) ** 2)
    check_parts(result, squared_bias=bias, variance=0.25 / k, noise=0.25)
    assert result.total == approx(result.squared_bias + result.variance + result.noise)
    assert result.table()["variance"].tolist() == approx([0.25 / k] * 25, rel=0.3)


@pytest.mark.parametrize("degree", [1, 5])
def test_least_squares_matches_its_closed_form(degree):
    formula, frame = f"y ~ poly(x, {degree})", pd.DataFrame({"x": X})
    result = lk.bias_variance(
        formula, frame, truth=lambda d: np.sin(d["x"]), noise=0.5, repeats=400, rng=0
    )
    bias = np.mean((np.polyval(np.polyfit(X, np.sin(X), degree), X) - np.sin(X)) ** 2)
    check_parts(result, squared_bias=bias, variance=0.25 * (degree + 1) / 60, noise=0.25)


def test_a_random_design_and_noise_that_follows_the_mean():
    result = lk.bias_variance(
        lambda X, y: lk.lm(X, y, intercept=False),
        lambda rng: rng.normal(size=(20, 3)),
        truth=lambda X: X.sum(axis=1),
        noise=lk.Normal(0, 2),
        at=np.eye(3),
        repeats=1000,
        rng=0,
    )
    check_parts(result, squared_bias=0, variance=4 / (20 - 3 - 1), noise=4)
    counts = lk.bias_variance(
        lambda X, y: lk.knn_regressor(X, y, 1), X, truth=np.exp, noise=lk.Poisson, rng=0
    )
    check_parts(counts, squared_bias=0, variance=np.exp(X).mean(), noise=np.exp(X).mean())


def test_the_bootstrap_says_what_it_can_identify():
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, 2000)
    data = {"x": x, "y": 3 * x**2 + rng.normal(size=2000)}
    result = lk.bias_variance("y ~ x", data, rng=0)
    assert result.identifiable == ("variance", "total", "bias_and_noise")
    assert math.isnan(result.squared_bias)
    assert "identifiable" in repr(result)
    # The variance of 3x² is 4/5, and the sandwich gives that of the line's predictions.
    fit = lk.lm("y ~ x", data)
    assert result.bias_and_noise == approx(1.8, rel=0.08)
    assert result.variance == approx((fit.robust().predict_interval()["se"] ** 2).mean(), rel=0.25)
    told = lk.bias_variance("y ~ x", data, noise=1, rng=0)
    assert told.squared_bias == approx(result.bias_and_noise - 1)


def test_the_mean_attains_the_bound_and_the_median_does_not():
    mean = lk.sampling_distribution(np.mean, lk.Poisson(3), 25, rng=0)
    assert (mean.truth, mean.cramer_rao) == approx((3, 3 / 25))
    assert mean.bias == approx(0, abs=4 * mean.bias_se)
    assert mean.efficiency == approx(1, rel=0.05)
    median = lk.sampling_distribution(np.median, lk.Normal(1, 2), 201, "loc", rng=0)
    assert median.efficiency == approx(2 / math.pi, rel=0.05)
    assert median.estimates.shape == (10_000,)


def test_a_biased_estimator_of_a_function_of_the_parameters():
    result = lk.sampling_distribution(np.var, lk.Normal(1, 2), 10, lambda p: p["scale"] ** 2, rng=0)
    assert result.bias == approx(-4 / 10, abs=4 * result.bias_se)
    assert result.cramer_rao == approx(2 * 16 / 10)
    assert result.mse == approx(16 * 19 / 100, rel=0.06)
    assert "is biased" in repr(result)


def test_unknown_parameters_raise_the_bound():
    dist, trigamma = lk.Gamma(3, 2), special.polygamma(1, 3)
    both = lk.sampling_distribution(lk.Gamma.fit, dist, 400, repeats=600, rng=0)
    assert both.names == ("shape", "scale")
    assert both.cramer_rao == approx(np.array([3, 4 * trigamma]) / (3 * trigamma - 1) / 400)
    assert both.efficiency == approx(1, rel=0.2)
    for estimator, options in [
        (lambda x: x.mean() / 3, {"known": ["shape"]}),
        (lambda x: lk.Gamma.fit(x, fixed={"shape": 3}), {}),
    ]:
        told = lk.sampling_distribution(estimator, dist, 50, repeats=10, **options)
        assert (told.truth, told.cramer_rao) == approx((2, 4 / 3 / 50))


def test_vectors_and_distributions_with_no_information():
    dist = lk.MultivariateNormal([1, 2], [[2, 1], [1, 3]])
    second = dist.free_parameters[1]
    result = lk.sampling_distribution(lambda x: x[:, 1].mean(), dist, 10, second, repeats=50)
    assert (result.truth, result.cramer_rao) == approx((2, 0.3))
    assert len(lk.sampling_distribution(type(dist).fit, dist, 10, repeats=5).table()) == 5
    resampled = lk.sampling_distribution(np.mean, lk.Empirical(X), 60, X.mean(), rng=0)
    assert resampled.variance == approx(X.var() / 60, rel=0.05)
    assert math.isnan(resampled.cramer_rao)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: lk.bias_variance(lk.lm, X, X, truth=np.sin, noise=1), "not both"),
        (lambda: lk.bias_variance(lk.lm, X, truth=np.sin), "noise must be"),
        (lambda: lk.bias_variance(lk.lm, X, truth=lambda x: x[:3], noise=1), r"truth\(X\) needs"),
        (lambda: lk.bias_variance(lk.lm, X, X, at=AT), "need truth="),
        (lambda: lk.sampling_distribution(np.mean, lk.Normal(0, 1), 5), "target="),
        (lambda: lk.sampling_distribution(np.mean, lk.Normal(0, 1), 5, "mu"), "no parameter 'mu'"),
        (lambda: lk.sampling_distribution(lambda x: np.nan, lk.Poisson(1), 5), "gave NaN"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(lk.InputError, match=message):
        call()


def test_another_family_shares_no_truth_by_name():
    dist, runs = lk.Gamma(2, 3), {"repeats": 20, "rng": 0}
    result = lk.sampling_distribution(lk.LogNormal.fit, dist, 20, **runs)
    assert np.isnan([result.truth, result.bias, result.cramer_rao]).all()
    with pytest.raises(lk.InputError, match="No parameter is named 'shape'"):
        lk.sampling_distribution(lk.LogNormal.fit, dist, 20, "shape", **runs)
    with pytest.raises(lk.InputError, match="No parameter is named 'shape'"):
        lk.sampling_distribution(lk.LogNormal.fit, dist, 20, lambda p: p["shape"], **runs)
    nested = lk.sampling_distribution(lk.Exponential.fit, lk.Gamma(1, 2), 20, "scale", **runs)
    assert nested.truth == 2


def test_a_target_sees_the_values_that_the_fit_fixed():
    def run(estimator):
        mean = lambda p: p["shape"] * p["scale"]  # noqa: E731
        return lk.sampling_distribution(estimator, lk.Gamma(2, 3), 9, mean, repeats=9, rng=0)

    held = run(lambda x: lk.Gamma.fit(x, fixed={"shape": 5}))
    assert held.estimates == pytest.approx(run(np.mean).estimates)


def test_samples_may_lack_the_last_categories():
    dist = lk.Categorical([0.6, 0.3, 0.1])
    result = lk.sampling_distribution(lk.Categorical.fit, dist, 4, repeats=200, rng=0)
    shares = (dist.sample((200, 4), rng=0)[..., None] == [0, 1]).mean(axis=1)
    assert result.estimates == pytest.approx(shares)
    assert result.cramer_rao == pytest.approx([0.06, 0.0525])


def test_the_error_of_a_classifier_is_its_misclassification_whatever_the_labels():
    X, y = load_wine(return_X_y=True)
    learner = partial(lk.knn_classifier, k=5)
    results = [
        lk.bias_variance(learner, X, np.array(labels)[y], repeats=30, rng=0)
        for labels in ([0, 1, 2], [0, 1, 100], ["a", "b", "c"])
    ]
    for other in results[1:]:
        assert (other.total, other.variance) == approx((results[0].total, results[0].variance))
    rng, wrong, tested = np.random.default_rng(0), np.zeros(len(y)), np.zeros(len(y))
    for _ in range(30):
        drawn = np.sort(rng.integers(len(y), size=len(y)))
        out = np.setdiff1d(np.arange(len(y)), drawn)
        wrong[out] += learner(X[drawn], y[drawn]).predict(X[out]) != y[out]
        tested[out] += 1
    assert results[0].total == approx(np.mean(wrong / tested))


def test_the_error_of_predicted_probabilities_is_half_the_brier_score():
    data = {"y": np.repeat(["a", "b", "c"], [200, 100, 100])}
    parts = lk.bias_variance("y ~ 1", data, family="multinomial", repeats=30, rng=0)
    assert parts.total == approx((1 - 1 / 4 - 2 / 16) / 2, rel=0.02)


def test_the_plot_shows_the_underfit_learners():
    frame = {"x": np.linspace(-2, 2, 80)}
    options = {"truth": lambda rows: rows["x"] ** 3 - 2 * rows["x"], "noise": 0.6, "repeats": 10}
    parts = {
        degree: lk.bias_variance(f"y ~ poly(x, {degree})", frame, rng=0, **options)
        for degree in (1, 2, 3, 8, 14)
    }
    assert lk.plots.bias_variance(parts, ax=Figure().subplots()).get_ylim()[1] >= parts[1].total


def test_the_risk_of_james_and_stein():
    """At mean 0 in 10 dimensions it is 2, against 10 for the mean (Stein 1981)."""

    def shrunk(x):
        return (1 - 8 / (x[0] @ x[0])) * x[0]

    normal = lk.MultivariateNormal(np.zeros(10), np.eye(10))
    result = lk.sampling_distribution(shrunk, normal, 1, "loc", known="cov", repeats=4000, rng=0)
    assert result.mse.sum() == approx(2, rel=0.15)
    assert result.cramer_rao == approx(np.ones(10))


def test_a_whole_vector_or_matrix_can_be_the_target():
    p = np.array([0.5, 0.4, 0.1])
    shares = lk.sampling_distribution(
        lk.Categorical.fit, lk.Categorical(p), 30, "p", repeats=100, rng=0
    )
    assert (shares.truth, shares.cramer_rao) == (approx(p), approx(p * (1 - p) / 30))
    cov = np.array([[2.0, 1], [1, 3]])
    result = lk.sampling_distribution(
        lambda x: np.cov(x.T), lk.MultivariateNormal([0, 0], cov), 20, "cov", repeats=9, rng=0
    )
    assert result.cramer_rao == approx((cov**2 + np.outer([2, 3], [2, 3])).ravel() / 20)
