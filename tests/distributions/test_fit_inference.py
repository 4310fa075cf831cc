"""Sandwich errors, hypothesis tests and tests of fit."""

import pickle

import numpy as np
import pytest
from distribution_oracles import PARAMETRIC, every, given
from numpy.testing import assert_allclose
from scipy import optimize, stats

import likely as lk

X = lk.LogNormal(1, 0.6).sample(120, rng=0)
GROUPS = np.arange(120) % 11


@every(list({type(dist): dist for dist in PARAMETRIC[::-1]}.values()))
def test_the_sandwich_is_made_of_the_scores(dist):
    x, weights = dist.sample(120, rng=2), np.arange(120) % 3
    fit = type(dist).fit(
        x, weights, fixed=given(dist) or ({"df": 5} if "df" in dist.params else None)
    )
    kept = [fit.dist.free_parameters.index(name) for name in fit.names]
    moves = np.array([fit.dist.score(row) for row in x])[:, kept] @ fit.cov
    robust = fit.robust()
    assert_allclose(robust.cov, moves.T * weights @ moves, rtol=1e-7)
    sums = np.array([weights[g == GROUPS] @ moves[g == GROUPS] for g in range(11)])
    clustered = robust.robust("hc1", cluster=GROUPS)
    assert_allclose(clustered.cov, sums.T @ sums * 1.1 * 119 / (120 - len(kept)), rtol=1e-7)
    assert repr(pickle.loads(pickle.dumps(clustered))) == repr(clustered)


def test_robust_errors_match_those_of_a_glm():
    z, y = np.log(X), lk.NegativeBinomial(X, 2).sample(rng=1)
    fit = lk.mle(
        lambda p: stats.poisson.logpmf(y, np.exp(p["b"][0] + p["b"][1] * z)), {"b": [0, 0]}
    )
    peer = lk.glm(z[:, None], y, "poisson")
    for options in ({}, {"kind": "hc1"}, {"kind": "hc1", "cluster": GROUPS}):
        ours, theirs = fit.robust(**options), peer.robust(**options)
        assert_allclose(ours.table(), theirs.table(), rtol=1e-4)
        assert_allclose(ours.se, theirs.se, rtol=1e-6)
    for method in ("wald", "score", "lrt"):
        ours, theirs = (each.test([[1, 2]], 2.2, method) for each in (fit, peer))
        assert ours.statistic == pytest.approx(theirs.statistic, rel=1e-5)


def test_the_sandwich_of_censored_rows():
    x, cut = np.minimum(X, 5) + 0.5, X > 5
    fit = lk.Weibull.fit(x, censored=cut, truncated=0.5)

    def loglik(p):
        dist = lk.Weibull(**p)
        return np.where(cut, dist.logsf(x), dist.logpdf(x)) - dist.logsf(0.5)

    assert_allclose(fit.robust().cov, lk.mle(loglik, fit.params).robust().cov, rtol=1e-5)


def test_a_sandwich_of_rounding_error_is_nan():
    fit = lk.mle(lambda p: stats.norm.logpdf(X, p["m"][GROUPS % 2]), {"m": [1, 1]})
    with pytest.warns(lk.DataWarning, match="cancel"):
        assert np.isnan(fit.robust(cluster=GROUPS % 2).p_values).all()


def test_tests_of_a_parameter():
    fit, null = lk.Gamma.fit(X), lk.Gamma.fit(X, fixed={"shape": 3})
    assert fit.test("shape", 3).statistic == pytest.approx(((fit.coef[0] - 3) / fit.se[0]) ** 2)
    assert fit.test("shape", 3, "lrt").p_value == pytest.approx(lk.compare(null, fit)["p_value"][1])
    score = null.dist.score(X)
    expected = score @ np.linalg.solve(120 * null.dist.fisher_information(), score)
    assert fit.test("shape", 3, "score").statistic == pytest.approx(expected, rel=1e-6)
    both = fit.test(["shape", "scale"], [3, 1], "lrt")
    assert (both.df, both.statistic) == (2, pytest.approx(2 * (fit.loglik - lk.Gamma(3).loglik(X))))
    held = optimize.minimize_scalar(lambda s: -lk.Gamma(4 * s, s).loglik(X), bounds=(0.1, 5))
    tied = fit.test({"shape": 1, "scale": -4}, method="lrt")
    assert tied.statistic == pytest.approx(2 * (fit.loglik + held.fun), rel=1e-6)
    counts = np.array([30, 18, 12])
    equal = lk.Categorical.fit([0, 1, 2], counts).test({"p[0]": 1, "p[1]": -1}, method="lrt")
    assert equal.statistic == pytest.approx(2 * counts @ np.log(counts / [24, 24, 12]))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: fit.test("shape"), "0 is not inside the parameter space"),
        (lambda fit: fit.test("scale", -1, "lrt"), "not inside the parameter space"),
        (lambda fit: fit.test("shap", 1), "Did you mean"),
        (lambda fit: fit.test(["shape", "shape"], 1), "follow from others"),
        (lambda fit: fit.robust().test("shape", 1, "lrt"), "sandwich"),
        (lambda fit: fit.robust().confint(method="profile"), "sandwich"),
        (lambda fit: fit.robust("hc3"), "leverages"),
        (lambda fit: fit.robust(cluster="g"), "no data="),
        (lambda fit: fit.robust(cluster=[1] * 120), "two clusters"),
        (lambda fit: pickle.loads(pickle.dumps(fit)).robust(), "does not keep"),
        (lambda fit: pickle.loads(pickle.dumps(fit)).goodness_of_fit(), "does not keep"),
        (
            lambda fit: lk.mle(lambda p: -(p["a"] ** 2), {"a": 1}).robust(),
            "one term an observation",
        ),
        (lambda fit: lk.Poisson.fit([1, 2]).goodness_of_fit("ks"), "'ks' does not take counts"),
        (lambda fit: lk.Gamma.fit(X, censored=X > 9).goodness_of_fit("ad"), "not take censored"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(lk.InputError, match=message):
        call(lk.Gamma.fit(X))


def test_the_boundary_has_a_likelihood_ratio_test_but_no_wald_test():
    y = lk.NegativeBinomial(4, 5).sample(100, rng=0)
    fit = lk.NegativeBinomial.fit(y)
    expected = lk.compare(lk.Poisson.fit(y), fit)["p_value"][1]
    assert fit.test("theta", np.inf, "lrt").p_value == pytest.approx(expected)
    with pytest.warns(lk.DataWarning, match="no Wald test"):
        assert np.isnan(lk.NegativeBinomial.fit([2, 3, 3, 4]).test("theta", 5).p_value)


def test_distances_match_scipy_and_p_values_the_published_tables():
    x = np.log(X)
    fit = lk.Normal.fit(x)
    ks, ad = (fit.goodness_of_fit(method, resamples=499, rng=0) for method in ("ks", "ad"))
    assert ks.statistic == pytest.approx(stats.kstest(x, fit.dist.cdf).statistic)
    u, i = fit.dist.cdf(np.sort(x)), np.arange(120)
    assert ad.statistic == pytest.approx(-120 - np.mean((2 * i + 1) * np.log(u * (1 - u[::-1]))))
    # D'Agostino and Stephens's (1986) formula for a normal with both parameters estimated.
    a = ad.statistic * (1 + 0.75 / 120 + 2.25 / 120**2)
    assert 0.34 < a < 0.6
    assert ad.p_value == pytest.approx(np.exp(0.9177 - 4.279 * a - 1.38 * a * a), abs=0.07)
    assert lk.Normal.fit(X).goodness_of_fit(resamples=99, rng=0).p_value == 0.01


def test_the_chi_squared_test_of_counts():
    fit = lk.Poisson.fit([0, 1, 2, 3, 4], weights=[109, 65, 22, 3, 1])
    masses = stats.poisson.pmf([0, 1], 0.61)
    expected = stats.chisquare([109, 65, 26], 200 * np.append(masses, 1 - masses.sum()), ddof=1)
    test = fit.goodness_of_fit()
    assert (test.statistic, test.p_value) == pytest.approx(tuple(expected))


@pytest.mark.parametrize("kind", ["truncated", "censored", "counts", "zeros"])
def test_a_true_family_is_seldom_rejected(kind):
    rng, p_values = np.random.default_rng(0), []
    for _ in range(40):
        x, limits = rng.exponential(2, (2, 200))
        if kind == "truncated":
            fit = lk.Exponential.fit(x + limits, truncated=limits)
        elif kind == "censored":
            fit = lk.Weibull.fit(np.minimum(x, 3 * limits), censored=x > 3 * limits)
        elif kind == "counts":
            fit = lk.NegativeBinomial.fit(y := rng.poisson(2 * x) + 0.0, weights=y > 0, truncated=0)
        else:
            fit = lk.Tweedie.fit(lk.Tweedie(1, 1.5, 2).sample(40, rng), fixed={"power": 1.5})
        p_values.append(fit.goodness_of_fit(resamples=9, rng=rng).p_value)
    assert np.mean(np.array(p_values) <= 0.1) <= 0.25
    assert kind == "censored" or np.mean(p_values) < 0.7
