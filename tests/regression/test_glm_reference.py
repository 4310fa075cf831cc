"""Agreement with R on public data, and with NIST's certified values."""

import re
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import likely as lk
from references import FOLDER, answers, dataset, each, numbers

SPECIAL = answers("special")


def in_r(name):
    """A coefficient's name as R spells it."""
    return re.sub(r"[\[\]]", "", name).replace("Intercept", "(Intercept)")


def fit_case(case, **extra):
    keys = ("family", "link", "power", "weights", "offset", "trials")
    options = {key: case[key] for key in keys if case.get(key) is not None} | extra
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", lk.AliasWarning)
        return lk.glm(case["formula"], dataset(case["data"]), missing="drop", **options)


def close(got, want, rtol=1e-8):
    assert_allclose(got, numbers(want), rtol=rtol, atol=1e-13)


@each(answers("glm"))
def test_the_fit_agrees_with_r(case):
    fit, want = fit_case(case), case["expect"]
    assert [in_r(name) for name in fit.names] == want["names"]
    assert fit.status == "converged"
    for key in (
        "coef",
        "se",
        "deviance",
        "null_deviance",
        "nobs",
        "df_resid",
        "dispersion",
        "loglik",
        "aic",
    ):
        # R's glm has no Tweedie likelihood. test_likelihoods_reference.py checks glmmTMB's.
        if not (key in ("loglik", "aic") and 1 < (fit.power or 0) < 2):
            close(getattr(fit, key), want[key], 1e-9)
    assert_allclose(fit.p_values, numbers(want["p_values"]), rtol=1e-7)
    if "theta" in want:
        close([fit.theta, fit.theta_se], [want["theta"], want["theta_se"]])


@each(answers("glm"))
def test_the_rows_agree_with_r(case):
    fit, want = fit_case(case), case["expect"]
    close(fit.predict()[:5], want["fitted_head"])
    close(fit.leverage()[:5], want["hat_head"])
    close(fit.cooks_distance()[:5], want["cooks_head"])
    close(fit.residuals()[:5], want["resid_deviance_head"])
    close(fit.residuals("pearson")[:5], want["resid_pearson_head"])
    close(fit.predict_interval(scale="link")["se"][:5], want["predict_se_link_head"])


@each(answers("glm"))
def test_the_inference_agrees_with_r(case):
    fit, want = fit_case(case), case["expect"]
    for kind in ("hc0", "hc1", "hc3"):
        close(fit.robust(kind).se, want[f"se_{kind}"])
    if "cluster" in case:
        close(fit.robust(cluster=case["cluster"]).se, want["se_cluster"])
    anova, drop1 = fit.anova(), fit.drop1()
    for table, column, key in [
        (anova, "deviance", "anova_deviance"),
        (anova, "df", "anova_df"),
        (drop1, "deviance", "drop1_deviance"),
        (drop1, "df", "drop1_df"),
        (drop1, "statistic", "drop1_lrt"),
    ]:
        assert list(table.index) == list(want[key])
        close(table[column], list(want[key].values()))
    if "profile_ci" in want:
        close(fit.confint(method="profile"), [pair or [None, None] for pair in want["profile_ci"]])


@each(SPECIAL["multinomial"])
def test_multinomial_fits_agree_with_r(case):
    fit, want = fit_case(case, family="multinomial"), case["expect"]
    assert fit.classes == want["classes"]
    assert [in_r(n) for n in fit.names] == [
        f"{c}:{n}" for c in want["classes"][1:] for n in want["names"]
    ]
    close(fit.coef, np.ravel(want["coef"]))
    close(fit.se, np.ravel(want["se"]))
    close(fit.loglik, want["loglik"])


@each(SPECIAL["firth"])
def test_firth_fits_agree_with_r(case):
    fit, want = fit_case(case, family="binomial", firth=True), case["expect"]
    for key in ("coef", "se", "loglik", "penalized_loglik"):
        close(getattr(fit, key), want[key])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", lk.SeparationWarning)
        plain = fit_case(case, family="binomial").coef
    assert np.where(np.isinf(plain), np.sign(plain), 0).tolist() == want["ml_infinite"]


# R's lm, less one; and all eleven terms of Filip, where R drops one.
DIGITS = {"Norris": 11.5, "Pontius": 11.7, "Longley": 12.0, "Filip": 7, "NoInt1": 13, "NoInt2": 13}
DIGITS |= {f"Wampler{k + 1}": digits for k, digits in enumerate([8.8, 12.6, 8.3, 6.5, 4.5])}


@pytest.mark.parametrize("name", DIGITS)
def test_least_squares_keeps_the_certified_digits(name):
    [case] = [case for case in answers("nist") if case["id"] == name]
    frame, want = pd.read_csv(FOLDER / "nist" / case["data"]), case["expect"]
    powers = range(1, case["degree"] + 1)
    X = np.column_stack([frame[x].astype(float) ** k for x in case["predictors"] for k in powers])
    fit = lk.lm(X, frame["y"], intercept=case["intercept"])
    assert_allclose(fit.coef, want["coef"], rtol=10 ** -DIGITS[name])
    assert_allclose(
        fit.se, want["se"], rtol=10 ** -DIGITS[name], atol=0 if any(want["se"]) else 1e-14
    )
    assert_allclose(fit.r_squared, want["r_squared"], rtol=1e-10)


@each(SPECIAL["dose"])
def test_doses_agree_with_r(case):
    fit, want = fit_case(case), case["expect"]
    at = {"sex": "F"} if case["intercept"] == "sexF" else None
    doses = [fit.dose(case["slope"], p, at) for p in case["p"]]
    close([dose.value for dose in doses], want["dose"])
    close([dose.se for dose in doses], want["se"])


@each(SPECIAL["penalized"])
def test_penalised_fits_agree_with_r(case):
    fit, want = fit_case(case, penalty=case["lambda"], l1_ratio=case["alpha"]), case["expect"]
    assert_allclose(fit.coef, want["coef"], rtol=1e-8)
    close(fit.objective, want["objective"], 1e-12)
    assert np.isnan(fit.p_values).all()
