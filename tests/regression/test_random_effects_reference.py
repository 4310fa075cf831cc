"""Random effects against lme4, glmmTMB and mgcv, on public data and on random models."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal

import likely as lk
from references import answers, dataset, each

REFERENCE = answers("mixed")
OPTIONS = {
    "probit": {"family": "binomial", "link": "probit"},
    "cloglog": {"family": "binomial", "link": "cloglog"},
    "gamma": {"family": "gamma", "link": "log"},
    "tweedie": {"family": "tweedie", "power": 1.5},
}


def fitted(case, data):
    options = OPTIONS.get(case["family"], {"family": case["family"]})
    return lk.glm(case["formula"], data, method=case["method"], weights=case["weights"], **options)


def dense_loglik(fit):
    """That of a linear mixed model at its estimates, from the covariance of all the rows."""
    batch, x = fit._rows.batch, fit.model_matrix().to_numpy()
    cov = np.diag(fit.dispersion / batch.columns.get("weights", np.ones(batch.count)))
    for k, group in enumerate(batch.groups):
        z = np.column_stack([np.ones(batch.count) if v is None else v for v in group.values])
        cov += np.equal.outer(group.codes, group.codes) * (z @ fit._group_cov(k) @ z.T)
    value = multivariate_normal(x @ fit.coef, cov).logpdf(batch.columns["y"])
    information = x.T @ np.linalg.solve(cov, x) / (2 * np.pi)
    return value - (fit.method == "reml") * np.linalg.slogdet(information)[1] / 2


@each(REFERENCE["cases"])
def test_estimates_are_those_of_lme4_and_glmmtmb_or_have_a_higher_likelihood(case):
    data = dataset(case["data"])
    fit = fitted(case, data)
    assert fit.aic == pytest.approx(2 * case["parameters"] - 2 * fit.loglik)
    assert fit.loglik > case["loglik"] - 1e-5
    if fit.loglik > case["loglik"] + 2e-5:
        # R's optimisers may stop short where a covariance matrix is nearly singular.
        assert max(len(each.names) for each in fit._model.groups) > 1
        if case["family"] == "gaussian":
            assert fit.loglik == pytest.approx(dense_loglik(fit), abs=1e-6)
        else:
            assert fit.loglik < case["loglik"] + 0.01
            assert_allclose((fit.coef - case["coef"]) / fit.se, 0, atol=0.01)
        return
    assert_allclose((fit.coef - case["coef"]) / fit.se, 0, atol=0.003)
    names = dict.fromkeys(each.term.name for each in fit._model.groups)
    variances = np.sort(np.concatenate([fit.group_cov(name).diagonal() for name in names]))
    assert_allclose(variances, case["variances"], rtol=5e-3, atol=2e-4)
    assert_allclose(fit.predict()[:5], case["fitted"], rtol=1e-3, atol=1e-3)
    if case["family"] == "gaussian":
        assert_allclose([*fit.se, fit.sigma], [*case["se"], case["sigma"]], rtol=1e-3)
    if case["family"] in ("negative_binomial", "beta"):
        assert (fit.theta or fit.precision) == pytest.approx(case["sigma"], rel=1e-3)
    for name, effects in (case["effects"] or {}).items():
        assert_allclose(fit.group_effects(name), effects, rtol=1e-3, atol=1e-3)


@each(REFERENCE["gams"])
def test_errors_and_dispersions_with_weights_are_those_of_mgcv(case):
    data, power = dataset("mixed.csv"), 1.5 if case["family"] == "tweedie" else None
    weights = None if power else "w"
    fit = lk.glm(case["formula"], data, case["family"], case["link"], weights=weights, power=power)
    assert_allclose((fit.coef - case["coef"]) / fit.se, 0, atol=1e-3)
    assert_allclose(fit.se, case["se"], rtol=5e-4)
    assert_allclose([fit.edf, fit.dispersion], [case["edf"], case["dispersion"]], rtol=5e-4)
    assert_allclose(fit.group_table("a")["se"][:5], case["effect_se"], rtol=5e-4)
    rows = fit.predict_interval(data[:5], scale="link")
    assert_allclose(rows["fit"], case["link_fit"], atol=2e-4)
    assert_allclose(rows["se"], case["link_se"], rtol=5e-4)
    if "quasi" in case["family"]:
        assert np.isnan(fit.loglik)
    else:
        assert fit.loglik == pytest.approx(case["criterion"], abs=1e-4)
