"""R's answers, and the cases on which other libraries have failed."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import likely as lk
from references import answers, dataset, each, hard_cases

FAMILIES = {
    "normal": lk.Normal,
    "lognormal": lk.LogNormal,
    "logistic": lk.Logistic,
    "cauchy": lk.Cauchy,
    "student_t": lk.StudentT,
    "t": lk.StudentT,
    "exponential": lk.Exponential,
    "gamma": lk.Gamma,
    "chi2": lk.ChiSquared,
    "inverse_gamma": lk.InverseGamma,
    "weibull": lk.Weibull,
    "beta": lk.Beta,
    "poisson": lk.Poisson,
    "binomial": lk.Binomial,
    "negative_binomial": lk.NegativeBinomial,
}
HARD = hard_cases("mle")


@each(answers("mle"))
def test_fits_match_r(case):
    frame, expect = dataset(case["data"]), case["expect"]
    censored = frame[case["event"]] == 0 if "event" in case else None
    fit = FAMILIES[case["distribution"]].fit(frame[case["column"]], censored=censored)
    assert fit.names == [name.replace("mean", "mu") for name in expect["estimates"]]
    assert_allclose(fit.coef, list(expect["estimates"].values()), rtol=1e-11)
    assert_allclose(fit.se, list(expect["se"].values()), rtol=1e-9)
    assert fit.loglik == pytest.approx(expect["loglik"], rel=1e-12)
    assert (fit.nobs, fit.status) == (expect["n"], "converged")


@each(case for case in answers("mle") if "event" not in case)
def test_a_likelihood_of_ones_own_matches_r(case):
    family, expect = FAMILIES[case["distribution"]], case["expect"]
    x = dataset(case["data"])[case["column"]].to_numpy(float)
    start = {name.replace("mean", "mu"): 1.0 for name in expect["estimates"]}
    fit = lk.mle(lambda p: family(**p).loglik(x), start)
    assert_allclose(fit.coef, list(expect["estimates"].values()), rtol=1e-8)
    assert_allclose(fit.se, list(expect["se"].values()), rtol=1e-7)


@each(case for case in answers("mle") if case["distribution"] == "student_t")
def test_noise_in_a_likelihood_does_not_cost_the_last_step(case):
    x, expected = dataset(case["data"])[case["column"]].to_numpy(float), case["expect"]["estimates"]
    for start in np.random.default_rng(0).uniform(0.7, 1.5, (20, 3)):
        fit = lk.mle(lambda p: lk.StudentT(**p).loglik(x), dict(zip(expected, start, strict=True)))
        assert_allclose(fit.coef, list(expected.values()), rtol=1e-8)


@each(answers("special")["isotonic"])
def test_monotone_curves_match_r(case):
    frame = dataset(case["data"])
    trials = frame[case["trials"]] if "trials" in case else 1
    curve = lk.monotone_binomial(
        frame[case["x"]], frame[case["successes"]], trials, increasing=case["increasing"]
    )
    assert_array_equal(curve.x, case["expect"]["x"])
    assert_array_equal(curve.trials, case["expect"]["trials"])
    assert_allclose(curve.prob, case["expect"]["fitted"], rtol=1e-13)


@each(case for case in HARD.values() if case["right"]["params"])
def test_hard_fits(case):
    given, right = case["input"], case["right"]
    fit = FAMILIES[given["distribution"]].fit(given["x"], fixed=given["fixed"])
    assert fit.status == {"fit": "converged", "boundary": "boundary"}[right["outcome"]]
    assert set(fit.names) == set(right["params"])
    assert fit.loglik == pytest.approx(right["loglik"], rel=1e-9)
    for name, coef, se in zip(fit.names, fit.coef, fit.se, strict=True):
        assert_allclose(coef, float(right["params"][name]), rtol=right["rtol"].get(name, 1e-9))
        assert_allclose(se, float(right["se"][name] or "nan"), rtol=1e-8)


def test_constant_data_are_refused():
    with pytest.raises(lk.InputError, match="All the values of x are equal"):
        lk.Gamma.fit(HARD["gamma-constant-data"]["input"]["x"])


def test_tiny_doses_stay_apart_and_equal_ones_pool():
    case = HARD["isotonic-tiny-and-tied-x"]
    given = case["input"]
    curve = lk.monotone_binomial(given["x"], given["successes"], given["trials"])
    assert_allclose(curve.predict(given["x"]), case["right"]["fitted"], rtol=1e-15)


@each(hard_cases("distribution").values())
def test_hard_values(case):
    for query, value in zip(case["input"]["queries"], case["right"]["values"], strict=True):
        params = list(query["params"].values())
        if query["distribution"] == "negative_binomial":
            size, p = params
            params = [size * (1 - p) / p, size]
        dist = FAMILIES[query["distribution"]](*params)
        assert getattr(dist, query["function"])(query["x"]) == pytest.approx(value, rel=1e-13), dist
