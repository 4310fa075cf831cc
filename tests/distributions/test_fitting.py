"""Censoring, weights, fixed parameters, units, profiles and rankings."""

import contextlib
import copy

import mpmath as mp
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from distribution_oracles import CONTINUOUS, MIXED, PARAMETRIC, SF, VECTOR, Twin, every, given
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, stats

import likely as lk
from references import dataset

ONE_OF_EACH = list({type(dist): dist for dist in PARAMETRIC[::-1]}.values())
CUT = stats.chi2.ppf(0.95, 1)


@every([dist for dist in ONE_OF_EACH if type(dist) in SF and dist not in MIXED])
def test_a_censored_fit_solves_the_equations_of_mpmath(dist):
    limit = dist.ppf(0.65)
    times = dist.sample(60, rng=3)
    x, censored = np.minimum(times, limit), times > limit
    fit = type(dist).fit(
        x,
        censored=censored,
        fixed=given(dist) or ({"df": 4} if type(dist) is lk.StudentT else None),
    )
    twin = Twin(fit.dist)

    def loglik(*free):
        seen = sum(twin.logpdf(value, *free) for value in x[~censored])
        return seen + int(censored.sum()) * mp.log(twin.sf(limit, *free))

    score, information = twin.derivatives(loglik)
    free = slice(-len(fit.coef), None)
    assert fit.loglik == pytest.approx(float(loglik()), rel=1e-12)
    assert_allclose(score[free] * fit.se, 0, atol=1e-9)
    assert_allclose(fit.cov, np.linalg.inv(information[free, free]), rtol=1e-7)


@pytest.mark.parametrize("family", [lk.Weibull, lk.LogNormal, lk.Gamma, lk.Exponential])
def test_three_failures_among_thousands(family):
    x, censored, weights = [12.0, 70, 95, 100], [False, False, False, True], [1, 1, 1, 50_000]
    fit = family.fit(x, weights, censored)

    def loss(logs):
        dist = family(*np.exp(logs)).to_scipy()
        return -dist.logpdf(x[:3]).sum() - 50_000 * dist.logsf(100)

    assert fit.loglik == pytest.approx(-loss(np.log(fit.coef)), rel=1e-10)
    assert optimize.minimize(loss, np.log(fit.coef) + 0.05).fun > -fit.loglik - 1e-8


@every(ONE_OF_EACH)
def test_weights_count_copies(dist):
    x, copies = dist.sample(300, rng=1).astype(float), np.arange(300) % 4
    expected = type(dist).fit(x.repeat(copies, axis=0), fixed=given(dist))
    x[0] = np.nan
    fit = type(dist).fit(x, weights=copies, fixed=given(dist))
    for name in ("coef", "se", "loglik", "bic"):
        assert_allclose(getattr(fit, name), getattr(expected, name), rtol=1e-9, err_msg=name)


@every([dist for dist in ONE_OF_EACH if dist in CONTINUOUS and not isinstance(dist, lk.Beta)])
@pytest.mark.parametrize("unit", [1e-250, 1e-9, 1e12, 1e250])
def test_units_do_not_matter(dist, unit):
    x, levels = dist.sample(1100, rng=2), [0.1, 0.9]
    for censored in (None, np.arange(1100) % 3 == 0):
        fit, expected = (type(dist).fit(v, censored=censored) for v in (x * unit, x))
        seen = 1100 if censored is None else (~censored).sum()
        assert_allclose(fit.dist.ppf(levels) / unit, expected.dist.ppf(levels), rtol=1e-9)
        assert fit.loglik + seen * np.log(unit) == pytest.approx(expected.loglik, rel=1e-9)
        assert fit.se[-1] / fit.coef[-1] == pytest.approx(expected.se[-1] / expected.coef[-1])


@pytest.mark.parametrize("family", [lk.Gamma, lk.InverseGamma, lk.Beta])
@pytest.mark.parametrize("power", [1e-3, 1, 300])
def test_logs_summed_as_a_product_equal_logs_summed_one_by_one(family, power):
    x = np.random.default_rng(0).uniform(0.1, 0.999, 5000) ** power
    fit, expected = family.fit(x), family.fit(x, weights=np.ones(len(x)))
    assert_allclose([*fit.coef, fit.loglik], [*expected.coef, expected.loglik], rtol=1e-10)
    for bad in (0.0, -1.0, np.nan, np.inf):
        with pytest.raises(lk.InputError, match=r"x\[1500\]"):
            family.fit(np.insert(x, 1500, bad))


@every(ONE_OF_EACH)
def test_profile_limits_lose_half_the_chi_squared_quantile(dist):
    x, fixed = dist.sample(150, rng=4), given(dist) or {}
    fit = type(dist).fit(x, fixed=fixed)
    limits = fit.confint(method="profile")
    for name, estimate, (lower, upper) in zip(fit.names, fit.coef, limits, strict=True):
        assert lower < estimate <= upper
        for limit in (lower, upper):
            held = type(dist).fit(x, fixed={**fixed, name: limit})
            loss = 2 * (fit.loglik - held.dist.loglik(x))
            assert loss < CUT if limit == np.inf else loss == pytest.approx(CUT, abs=1e-7)
            if (
                held.status == "converged"
                and dist not in VECTOR[:1]
                and type(dist) is not lk.Categorical
            ):
                free = [held.dist.free_parameters.index(each) for each in held.names]
                assert_allclose(held.dist.score(x)[free] * held.se, 0, atol=1e-7)


def test_profiles_from_a_boundary():
    assert_allclose(lk.Poisson.fit([0] * 8).confint(method="profile"), [[0, CUT / 16]])
    assert_allclose(lk.Bernoulli.fit([1] * 8).confint(method="profile"), [[np.exp(-CUT / 16), 1]])
    counts = [2, 3, 3, 4, 3, 2, 4]
    fit = lk.NegativeBinomial.fit(counts)
    lower, upper = fit.confint(method="profile")[1]
    assert (fit.status, upper) == ("boundary", np.inf)
    held = stats.nbinom.logpmf(counts, lower, lower / (lower + 3)).sum()
    assert 2 * (stats.poisson.logpmf(counts, 3).sum() - held) == pytest.approx(CUT)


def test_a_profile_of_more_rows_than_rounding_can_resolve():
    fit = lk.Logistic.fit([1, 2, 4, 8], weights=[1e16] * 4)
    assert_allclose(np.diff(fit.confint(method="profile"))[:, 0], 2 * CUT**0.5 * fit.se, rtol=1e-6)


def test_a_profile_notices_that_the_data_have_changed():
    x = lk.Weibull(2).sample(50, rng=0)
    fit = lk.Weibull.fit(x)
    x *= 2
    with pytest.raises(lk.InputError, match="changed"):
        fit.confint(method="profile")


def test_the_delta_method_for_a_quantile():
    fit = lk.LogNormal.fit(dataset("danish.csv").iloc[:, -1])
    (loc, scale), z = fit.coef, stats.norm.ppf(0.99)
    estimate = fit.estimate(lambda p: fit.at(p).ppf(0.99))
    assert estimate.value == pytest.approx(np.exp(loc + z * scale))
    expected = estimate.value * scale * np.sqrt((1 + z * z / 2) / fit.nobs)
    assert estimate.se == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize(("origin", "unit"), [(0, 1), (0, 1e-200), (0, 1e200), (1e8, 1)])
def test_the_delta_method_in_extreme_units_and_with_correlated_estimates(origin, unit):
    fit = lk.Gamma.fit(origin + unit * lk.Gamma(2).sample(100, rng=0))
    mean = fit.estimate(lambda p: p["shape"] * p["scale"])
    assert mean.se / mean.value == pytest.approx((100 * fit.coef[0]) ** -0.5, rel=1e-6, abs=0)


def test_pandas_columns_in_different_orders_are_refused():
    x, other = pd.Series([1, 2, 4]), pd.Series([1, 1, 0], index=[2, 1, 0])
    for call in (
        lambda: lk.Gamma.fit(x, censored=other),
        lambda: lk.Gamma(2).loglik(x, weights=other),
        lambda: lk.monotone_binomial(x, other),
        lambda: lk.smooth_counts(x, other),
        lambda: lk.conjugate(lk.Poisson, lk.Gamma(2)).update(x, exposure=other + 1),
    ):
        with pytest.raises(lk.InputError, match="index of .* differs"):
            call()


@pytest.mark.parametrize("seed", range(12))
def test_the_cauchy_fit_is_the_highest_of_many_peaks(seed):
    x = np.random.default_rng(seed).normal(0, 30, 9).round(1)
    logliks = stats.cauchy.logpdf(x[:, None], np.arange(-100, 100, 0.02), 0.5).sum(axis=0)
    assert lk.Cauchy.fit(x, fixed={"scale": 0.5}).loglik >= logliks.max() - 1e-9


@pytest.mark.parametrize(
    ("fit", "message"),
    [
        (lambda: lk.Normal.fit([3.0]), "equal"),
        (lambda: lk.Cauchy.fit([1, 1, 1, 1, 2, 5]), "no single maximum"),
        (lambda: lk.Weibull.fit([1, 2], censored=[True, True]), "Every value of x is censored"),
        (lambda: lk.Weibull.fit([1, 2, 3], censored=[1, 1, 0]), "no single maximum"),
        (lambda: lk.NegativeBinomial.fit([0, 0, 0], censored=[0, 0, 1]), "no single maximum"),
        (lambda: lk.Gamma.fit([1, 2, 0]), r"above 0, but x\[2\] is 0"),
        (lambda: lk.Poisson.fit([1, 2.5]), r"x\[1\] is 2.5"),
        (lambda: lk.Binomial.fit([1, 2]), "cannot estimate n"),
        (lambda: lk.Gamma.fit([1, 2], fixed={"shap": 1}), "Did you mean 'shape'"),
        (lambda: lk.Gamma.fit([1, 2], weights=[0, 0]), "no observations"),
        (lambda: lk.Gamma.fit(pd.array([1, None, 2], "Int64")), r"x\[1\] is NaN"),
        (lambda: lk.Gamma.fit([1, 2], censored=pd.array([True, None])), r"censored\[1\]"),
        (lambda: lk.fit_distributions([1, 2.5], [lk.Poisson, lk.Gamma]), "cannot be compared"),
        (lambda: lk.compare(lk.Gamma.fit([1, 2, 6]), lk.Gamma.fit([1, 3, 5])), "different"),
    ],
)
def test_refusals(fit, message):
    with pytest.raises(lk.InputError, match=message):
        fit()


@pytest.mark.parametrize(
    "holder",
    [
        list,
        pl.Series,
        pa.array,
        lambda v: pd.Series(v).convert_dtypes(),
        lambda v: pd.Series(v).convert_dtypes(dtype_backend="pyarrow"),
        lambda v: pd.DataFrame({"a": v}),
        lambda v: v.astype(np.float32),
        lambda v: v.astype(">f8"),
        lambda v: v[::-1].repeat(2)[::-2],
    ],
)
def test_data_as_users_hold_them(holder):
    rng = np.random.default_rng(5)
    columns = rng.integers(1, 999, 1500) / 8, rng.integers(0, 4, 1500), rng.random(1500) < 0.2
    assert_array_equal(lk.Gamma.fit(*map(holder, columns)).cov, lk.Gamma.fit(*columns).cov)
    counts = columns[1]
    assert_array_equal(lk.Poisson.fit(holder(counts)).cov, lk.Poisson.fit(counts * 1.0).cov)


@pytest.mark.parametrize(
    ("family", "shift"),
    [
        (lk.Beta, 2),
        (lk.Beta, -2),
        (lk.Gamma, -2),
        (lk.InverseGamma, -2),
        (lk.LogNormal, -2),
        (lk.Weibull, -2),
    ],
)
def test_data_wholly_outside_the_support_are_named(family, shift):
    with pytest.raises(lk.InputError, match=r"needs values .* x\[0\]"):
        family.fit(np.linspace(0.1, 0.9, 4096) + shift)


def test_categories_compare_with_counts():
    counts = lk.Poisson(2).sample(200, rng=0) + 1
    fits = lk.Poisson.fit(counts), lk.Categorical.fit(counts)
    assert lk.compare(*fits)["loglik"].tolist() == [fit.loglik for fit in fits]
    with pytest.raises(lk.InputError, match="different observations"):
        lk.compare(fits[0], lk.Categorical.fit(counts - 1))


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
def test_a_copy_keeps_its_profile(duplicate):
    fit = lk.Weibull.fit(lk.Weibull(2, 3).sample(30, rng=0))
    assert (duplicate(fit).confint(method="profile") == fit.confint(method="profile")).all()


@pytest.mark.parametrize("family", [lk.Cauchy, lk.StudentT])
@pytest.mark.parametrize("apart", [0, 40])
def test_the_scale_profile_of_many_rows_finds_the_highest_location(family, apart):
    x = lk.StudentT(1.5).sample(3000, rng=0) + apart * (np.arange(3000) % 5 < 2)
    fit = family.fit(x)
    for limit in fit.confint(method="profile")[-1]:
        held = family.fit(x, fixed={"scale": limit})
        assert 2 * (fit.loglik - held.loglik) == pytest.approx(3.841459, abs=1e-5)


def test_a_profile_limit_of_df_is_a_crossing_or_the_edge():
    rng, edges = np.random.default_rng(0), 0
    for _ in range(30):
        x, weights = lk.StudentT(3).sample(12, rng), np.exp(2 * rng.normal(size=12))
        with contextlib.suppress(lk.ConvergenceError):
            fit = lk.StudentT.fit(x, weights)
            lower = fit.confint(method="profile")[0, 0]
            # Below this the likelihood is unbounded, as the scale shrinks onto the heaviest row.
            least = weights.max() / (weights.sum() - weights.max())
            held = lk.StudentT.fit(x, weights, fixed={"df": lower or 1.01 * least})
            rise, edges = 2 * (fit.loglik - held.loglik), edges + (lower == 0)
            assert rise == pytest.approx(3.841459, abs=1e-4) if lower else rise < 3.841459
    assert edges
