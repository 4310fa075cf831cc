"""Confidence limits, p-values and comparisons say only what is valid."""

import math
import pickle

import numpy as np
import pytest
from distribution_oracles import PARAMETRIC, every, given
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import likely as lk
from likely.results.profile import profile_limit

Z = stats.norm.ppf(0.975)
X = np.random.default_rng(0).gamma(3, 2, 60)


def test_limits_of_positive_parameters_are_on_the_log_scale():
    fit = lk.Gamma.fit([1.2, 3.4, 0.5, 2.2, 7.0])
    expected = fit.coef[:, None] * np.exp(np.outer(fit.se / fit.coef, [-Z, Z]))
    assert_allclose(fit.table()[["lower", "upper"]], expected)
    assert np.isnan(fit.table()[["statistic", "p_value"]]).all(axis=None)


def test_limits_of_a_probability_are_on_the_logit_scale():
    expected = special.expit(math.log(1 / 9) + np.array([-Z, Z]) * math.sqrt(1 + 1 / 9))
    assert_allclose(lk.Bernoulli.fit([1] + [0] * 9).confint(), [expected])
    assert_allclose(lk.Categorical.fit([0] + [1] * 4 + [3] * 5).confint()[0], expected)


@every(list({type(dist): dist for dist in PARAMETRIC}.values()))
def test_default_limits_are_parameters_and_only_possible_nulls_are_tested(dist):
    fit = type(dist).fit(dist.sample(80, rng=1), fixed=given(dist))
    for name, p_value, limits in zip(fit.names, fit.p_values, fit.confint(0.9999), strict=True):
        signed = (
            name.startswith("loc")
            or name == "cov[1,0]"
            or (name == "shape" and "Generalized" in repr(dist))
        )
        assert np.isnan(p_value) != signed or fit.status == "boundary"
        assert signed or not (limits <= 0).any()
        assert not (name[0] == "p" and name != "power" and (limits >= 1).any())


def test_a_boundary_leaves_limits_only_to_estimates_that_it_cannot_distort():
    x = np.arange(12.0)
    fit = lk.StudentT.fit(x)
    assert np.isnan(fit.confint()).any(axis=1).tolist() == [True, False, True]
    assert_allclose(fit.confint()[1], lk.Normal.fit(x).confint()[0])
    y = 5 - 0.1 * x + np.sin(x)
    line = lk.mle(
        lambda p: stats.norm.logpdf(y, p["a"] + p["b"] * x), {"a": 1, "b": 1}, {"b": (0, None)}
    )
    assert line.status == "boundary"
    assert np.isnan([*line.confint().ravel(), *line.p_values]).all()
    assert np.isfinite(line.confint(method="profile")).all()


def test_limits_of_mle_respect_its_bounds():
    fit = lk.mle(lambda p: stats.bernoulli.logpmf([1] + [0] * 9, p["p"]), {"p": 0.5}, {"p": (0, 1)})
    assert_allclose(fit.confint(), [[0, 0.1 + Z * math.sqrt(0.009)]], rtol=1e-6)
    assert np.isnan(fit.p_values).all()


def test_far_profile_limit_of_a_censored_weibull():
    """Three failures and 30 survivors. The limits are mpmath's."""
    fit = lk.Weibull.fit([20, 90, 200, 365], censored=[0, 0, 0, 1], weights=[1, 1, 1, 30])
    assert_allclose(fit.confint(method="profile")[1], [1271.2144251719, 3053002709.1905], rtol=1e-8)


@pytest.mark.parametrize("power", [1, 5, 20, 90, 250])
def test_a_profile_limit_is_found_at_any_magnitude(power):
    def rise(value):
        return 4 * math.log1p(abs(math.log10(value))) / math.log1p(power)

    assert profile_limit(rise, 1.0, 0.5, 2, math.inf) == pytest.approx(10.0**power, rel=1e-7)
    assert profile_limit(rise, 1.0, 0.5, 2, 0.0) == pytest.approx(10.0**-power, rel=1e-7, abs=0)


def test_a_fit_that_misses_its_maximum_is_no_limit():
    reached = [0.0]

    def rise(value):
        """It finds the maximum only from a start that is near."""
        if min(abs(value - each) for each in reached) > 0.7:
            return 99.0
        reached.append(value)
        return value**2 / 4

    assert profile_limit(rise, 0.0, 1.0, 2, math.inf) == pytest.approx(4)


@pytest.mark.parametrize("seed", [0, 1])
def test_a_truncated_fit_that_may_be_a_pareto_has_no_lower_limit(seed):
    x = lk.LogNormal(1, 1.3).isf(0.6 * np.random.default_rng(seed).random(12))
    fit, limit = lk.LogNormal.fit(x, truncated=1.9), lk.Pareto.fit(x, fixed={"scale": 1.9})
    assert 2 * (fit.loglik - limit.loglik) < Z**2
    assert fit.confint(method="profile")[[0, 1], [0, 1]].tolist() == [-np.inf, np.inf]
    assert not lk.Weibull.fit(x, truncated=1.9).confint(method="profile")[:, 0].any()


def test_a_profile_that_levels_off_may_still_cross():
    def rise(value):
        return -math.expm1(-(value**2)) + (value / 1e9) ** 2

    assert profile_limit(rise, 0.0, 1.0, 2, math.inf) == pytest.approx(math.sqrt(3) * 1e9)
    assert profile_limit(lambda v: -math.expm1(-abs(v)), 0.0, 1.0, 2, -math.inf) == -math.inf


@pytest.mark.parametrize("seed", [3, 6])
def test_rounding_far_along_a_level_profile_is_no_limit(seed):
    """The binomial is not rejected, so the beta-binomial's precision has no upper limit."""
    k = stats.betabinom.rvs(20, 30, 60, size=25, random_state=seed)

    def loglik(p):
        return stats.betabinom.logpmf(k, 20, p["mu"] * p["size"], (1 - p["mu"]) * p["size"])

    fit = lk.mle(loglik, {"mu": 0.5, "size": 5}, {"mu": (0, 1), "size": (0, None)})
    assert 2 * (fit.loglik - stats.binom.logpmf(k, 20, k.mean() / 20).sum()) < Z**2
    lower, upper = fit.confint(method="profile")[1]
    held = optimize.minimize_scalar(
        lambda m: -loglik({"mu": m, "size": lower}).sum(), bounds=(0, 1)
    )
    assert (2 * (fit.loglik + held.fun), upper) == (pytest.approx(Z**2, abs=1e-5), np.inf)


@pytest.mark.parametrize(
    ("family", "first", "second"),
    [
        (lk.Poisson, [0, 1, 1, 4, 4, 5], [0, 2, 2, 3, 3, 5]),
        (lk.Gamma, [1, 2, 6, 7, 9], [1, 3, 4, 8, 9]),
        (lk.Multinomial, [[4, 0], [0, 4]], [[2, 2], [2, 2]]),
        (lk.Categorical, ["a", "b", "b"], ["a", "c", "c"]),
        (lk.MultivariateNormal, [[0, 0], [1, 2], [2, 1]], [[0, 2], [1, 0], [2, 1]]),
    ],
)
def test_compare_knows_different_rows_with_equal_totals(family, first, second):
    fit = pickle.loads(pickle.dumps(family.fit(first)))
    with pytest.raises(lk.InputError, match="different observations"):
        lk.compare(fit, family.fit(second))
    twice = family.fit(first[::-1] * 2, weights=[0.5] * (2 * len(first)))
    assert lk.compare(fit, twice)["loglik"].tolist() == pytest.approx([fit.loglik] * 2)


def test_compare_knows_which_rows_are_censored():
    fits = (
        lk.Weibull.fit([1, 2, 3, 4, 5, 6], censored=c)
        for c in ([1, 0, 0, 1, 1, 0], [0, 1, 1, 0, 1, 0])
    )
    with pytest.raises(lk.InputError, match="different observations"):
        lk.compare(*fits)


@pytest.mark.parametrize("reduce", [np.asarray, np.sum])
def test_shared_names_do_not_make_likelihoods_nested(reduce):
    def fit(logpdf, **start):
        return lk.mle(lambda p: reduce(logpdf(**p)), start)

    exponential = fit(lambda scale: stats.expon.logpdf(X, scale=scale), scale=1)
    gamma = fit(lambda shape, scale: stats.gamma.logpdf(X, shape, scale=scale), shape=2, scale=1)
    lognormal = fit(
        lambda shape, scale: stats.lognorm.logpdf(X, shape, scale=scale), shape=1, scale=1
    )
    other_rows = fit(lambda scale: stats.expon.logpdf(X + np.sin(X) / 9, scale=scale), scale=1)
    assert lk.compare(exponential, gamma)["df"][1] == 1
    assert np.isnan(lk.compare(exponential, lognormal)["p_value"]).all()
    assert np.isnan(lk.compare(other_rows, gamma)["p_value"]).all()


def test_nesting_is_found_under_other_names():
    small = lk.mle(lambda p: stats.expon.logpdf(X, scale=1 / p["rate"]), {"rate": 1})
    large = lk.mle(lambda p: stats.weibull_min.logpdf(X, p["k"], scale=p["s"]), {"k": 1, "s": 5})
    expected = lk.compare(lk.Exponential.fit(X), lk.Weibull.fit(X))["p_value"][1]
    assert lk.compare(small, large)["p_value"][1] == pytest.approx(expected, rel=1e-6)
