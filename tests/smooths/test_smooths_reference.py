"""Smooths agree with mgcv to a hundredth of a standard error."""

import numpy as np
from numpy.testing import assert_allclose

import likely as lk
from references import answers, dataset, each, numbers

CASES = [case | {"id": f"{case['formula']} {case['options']}"} for case in answers("smooths")]


@each(CASES)
def test_agrees_with_mgcv(case):
    data = dataset(f"{case['data']}.csv").dropna()
    fit = lk.glm(case["formula"], data, **case["options"])
    link, se = fit.predict_interval(data.iloc[case["rows"]], scale="link").T.to_numpy()[:2]
    assert np.abs((link - case["link"]) / case["link_se"]).max() < 0.01
    assert_allclose(se, case["link_se"], rtol=0.01)
    assert np.abs((fit.coef - case["coef"]) / case["se"]).max() < 0.01
    assert_allclose(fit.se, case["se"], rtol=0.01)
    assert_allclose(fit.edf, case["total_edf"], atol=0.02)
    assert_allclose(fit.dispersion, case["dispersion"], rtol=1e-3)
    table = fit.smooths()
    assert_allclose(table["edf"], case["edf"][: len(table)], atol=0.02)
    if "|" in case["formula"]:
        return
    # mgcv's p-values have an absolute error of about 1e-5.
    assert_allclose(table["p_value"], case["p_value"], rtol=0.02, atol=2e-5)
    if fit.family != "tweedie":
        aic = numbers(case["aic"]) + 2 * (fit.family == "negative_binomial")
        assert_allclose([fit.loglik, fit.aic], numbers([case["loglik"], aic]), atol=0.05)
