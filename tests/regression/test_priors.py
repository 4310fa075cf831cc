"""Normal priors, penalties by term and empirical Bayes, against their definitions."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import likely as lk
from references import dataset


@pytest.fixture(scope="module")
def data():
    return dataset("mixed.csv")[:120]


def hessian(f, at, h=1e-3):
    steps = h * np.eye(len(at))
    change = [
        [f(at + a + b) - f(at + a - b) - f(at - a + b) + f(at - a - b) for a in steps]
        for b in steps
    ]
    return np.array(change) / (4 * h * h)


@pytest.mark.parametrize(("link", "cdf"), [("logit", special.expit), ("probit", special.ndtr)])
def test_the_posterior_is_laplaces_at_the_mode(data, link, cdf):
    prior = {"x": lk.Normal(1, 0.2), "f": lk.Normal([0, 0.5], 2)}
    fit = lk.glm("binomial ~ x + z + f", data, "binomial", link, prior=prior)
    x = fit.model_matrix().to_numpy()

    def loss(b):
        own = stats.norm([1, 0, 0.5], [0.2, 2, 2]).logpdf(b[[1, 3, 4]]).sum()
        return -own - stats.bernoulli(cdf(x @ b)).logpmf(data["binomial"]).sum()

    assert_allclose(fit.coef, optimize.minimize(loss, np.zeros(5)).x, atol=1e-5)
    cov = np.linalg.inv(hessian(loss, fit.coef))
    assert_allclose(fit.cov, cov, atol=1e-6)
    assert_allclose(
        fit.posterior.logpdf(fit.coef), -np.linalg.slogdet(2 * np.pi * cov)[1] / 2, 1e-5
    )
    evidence = np.linalg.slogdet(2 * np.pi * cov)[1] / 2 - loss(fit.coef)
    assert fit.log_evidence == pytest.approx(evidence, abs=1e-5)


@pytest.mark.parametrize("unit", [1, 1e6, 1e-6])
@pytest.mark.parametrize("random", ["", " + (1 | b)"])
def test_the_dispersion_maximises_the_evidence_of_a_linear_model(data, unit, random):
    data = data[:60]
    scaled = data.assign(gaussian=unit * data["gaussian"])
    prior = lk.Normal(0.1 * unit, 0.2 * unit)
    fit = lk.lm(f"gaussian ~ x + z{random}", scaled, weights="w", prior=prior)
    x, y = data[["x", "z"]].to_numpy(), data["gaussian"].to_numpy()
    same = np.equal.outer(*[data["b"].to_numpy()] * 2) * bool(random)

    def loss(logs):
        cov = np.diag(np.exp(logs[0]) / data["w"]) + 0.04 * x @ x.T + np.exp(logs[1]) * same
        weights = np.linalg.solve(cov, np.ones(60))
        errors = y - 0.1 * x.sum(axis=1)
        errors -= weights @ errors / weights.sum()
        volume = np.linalg.slogdet(2 * np.pi * cov)[1] + np.log(weights.sum() / (2 * np.pi))
        return (volume + errors @ np.linalg.solve(cov, errors)) / 2

    best = optimize.minimize(loss, [0, -1])
    assert fit.dispersion / unit**2 == pytest.approx(np.exp(best.x[0]), rel=1e-4)
    assert fit.log_evidence + 59 * np.log(unit) == pytest.approx(-best.fun, abs=1e-5)


def test_a_prior_gives_separated_and_aliased_columns_finite_estimates(tmp_path):
    data = {"x": [-2, -1, 1, 2], "copy": [-2, -1, 1, 2], "y": [0, 0, 1, 1]}
    fit = lk.glm("y ~ x + copy", data, "binomial", prior=lk.Normal(0, 2.5))
    single = lk.glm(np.c_[data["x"]], data["y"], "binomial", prior=lk.Normal(0, 2.5 * 2**0.5))
    assert_allclose(fit.coef[1:], single.coef[1] / 2)
    assert fit.log_evidence == pytest.approx(single.log_evidence)
    fit.save(tmp_path / "fit.json")
    assert repr(lk.load(tmp_path / "fit.json")) == repr(fit)


@pytest.mark.parametrize("l1_ratio", [0, 0.4, 1])
def test_each_term_has_its_own_penalty_and_the_others_none(data, l1_ratio):
    penalty = {"a": 0.01, "z:x": 0.2}
    fit = lk.glm("poisson ~ x * z + a", data, "poisson", penalty=penalty, l1_ratio=l1_ratio)
    strengths = np.array([0.01 * (n[0] == "a") + 0.2 * (n == "x:z") for n in fit.names])
    pull = fit.model_matrix().to_numpy().T @ (data["poisson"] - fit.predict()) / 120
    pull -= strengths * (1 - l1_ratio) * fit.coef
    moved = fit.coef != 0
    assert_allclose(pull[moved], (strengths * l1_ratio * np.sign(fit.coef))[moved], atol=1e-8)
    assert (np.abs(pull) <= strengths * l1_ratio + 1e-8).all()
    size = strengths @ (l1_ratio * np.abs(fit.coef) + (1 - l1_ratio) * fit.coef**2 / 2)
    assert fit.objective == pytest.approx(fit.deviance / 240 + size)
    assert fit.penalty == penalty


def test_equal_penalties_by_term_are_one_penalty(data, tmp_path):
    one, each = (
        lk.glm("f ~ x + c", data, "multinomial", penalty=penalty, l1_ratio=0.5)
        for penalty in (0.02, {"x": 0.02, "c": 0.02})
    )
    assert_allclose(each.coef, one.coef, atol=1e-7)
    each.save(tmp_path / "fit.json")
    assert repr(lk.load(tmp_path / "fit.json")) == repr(each)


def test_free_terms_beside_a_penalty_may_be_aliased_but_not_separated(data):
    data = data.assign(twice=2 * data["x"], cured=data["binomial"] * (data["b"] == "b1"))
    plain = lk.glm("binomial ~ x + a", data, "binomial", penalty={"a": 0.01})
    with pytest.warns(lk.AliasWarning, match="twice"):
        fit = plain.update(". ~ . + twice")
    assert_allclose(fit.predict(), plain.predict(), atol=1e-7)
    with pytest.raises(lk.InputError, match="cured.*no finite estimate"):
        plain.update(". ~ . + cured")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"prior": 2.5}, "takes lk.Normal"),
        ({"prior": lk.Normal([0, 0], 1)}, "there are 3 coefficients"),
        ({"prior": {"Intercept": lk.Normal()}}, "always free"),
        ({"prior": lk.Normal(), "penalty": 1}, "penalty=.*prior="),
        ({"penalty": {"g": 1}}, "'g', which is no term"),
        ({"penalty": {"x": -1}}, "must be a number >= 0"),
        ({"penalty": {"f": 1, "f[q]": 2}}, "two values"),
    ],
)
def test_bad_priors_and_penalties_are_named(data, options, words):
    with pytest.raises(lk.InputError, match=words):
        lk.glm("gaussian ~ x + f", data, **options)


@pytest.mark.parametrize("seed", range(5))
def test_shrink_is_the_posterior_of_a_model_fitted_by_reml(seed):
    rng = np.random.default_rng(seed)
    se = rng.lognormal(0, 1, 15)
    y = rng.normal(rng.normal(3, 2, 15), se)
    found, contrasts = lk.shrink(y, se), np.diff(np.eye(15), axis=0)

    def restricted(sd):
        cov = contrasts * (se**2 + sd**2) @ contrasts.T
        return stats.multivariate_normal(cov=cov).logpdf(contrasts @ y)

    sd = found.prior.scale
    assert restricted(sd) > max(map(restricted, [*np.linspace(0, 9, 30), 0.999 * sd, 1.001 * sd]))
    cov = np.linalg.inv(np.diag(se**-2) + (np.eye(15) - 1 / 15) / sd**2)
    assert_allclose(found.value, cov @ (y / se**2))
    assert_allclose(found.cov, cov)
    assert found.prior.loc == pytest.approx(found.value.mean())


def test_estimates_that_differ_by_chance_are_pooled():
    found = lk.shrink(pd.Series([1.0, 2.0, 3.0], ["u", "v", "w"]), 5)
    assert_allclose([found.value, found.se], [[2] * 3, [5 / 3**0.5] * 3])
    assert (found.names, found.prior.scale < 1e-100) == (["u", "v", "w"], True)


@pytest.mark.parametrize(
    ("estimates", "se", "words"),
    [([1], [1], "two or more"), ([1, 2], [1, 0], "above 0"), ([1, np.nan], 1, "estimates")],
)
def test_shrink_names_bad_input(estimates, se, words):
    with pytest.raises(lk.InputError, match=words):
        lk.shrink(estimates, se)
