"""Average effects, marginal means and their pairs against marginaleffects and emmeans."""

import functools
import warnings

import numpy as np
import pytest
from pytest import approx  # noqa: PT013
from scipy import stats

import likely as lk
from likely.regression.inference.multiplicity import range_quantile, range_tail
from references import answers, dataset, numbers

ANSWERS = answers("effects")
MODELS = {
    "logit": ("low ~ race * smoke + ns(age, df=3) + log(lwt) + ptl", "birthwt", "binomial"),
    "probit": ("low ~ race + poly(lwt, 2) + age:lwt", "birthwt", "binomial", "probit"),
    "cloglog": ("low ~ race + sqrt(lwt) * ht", "birthwt", "binomial", "cloglog"),
    "cauchit": ("low ~ smoke + lwt", "birthwt", "binomial", "cauchit"),
    "linear": ("bwt ~ race * smoke + age + I(age^2) + lwt", "birthwt"),
    "rates": ("Claims ~ District + Group + Age + offset(log(Holders))", "insurance", "poisson"),
    "quasi": ("Days ~ Eth * Age + Sex", "quine", "quasipoisson"),
    "gamma": ("I(Volume / 100) ~ log(Girth) + Height", "trees", "gamma"),
    "root": ("Days ~ Eth + Age", "quine", "poisson", "sqrt"),
    "inverse_gaussian": ("I(bwt / 1000) ~ smoke + log(lwt)", "birthwt", "inverse_gaussian"),
    "breaks": ("breaks ~ wool * tension", "warpbreaks"),
    "holed": ("breaks ~ wool * tension", "warpbreaks"),
}


@functools.cache
def fitted(model):
    formula, name, *family = MODELS[model]
    data = dataset(f"{name}.csv")
    if model == "holed":
        data = data.query("not (wool == 'B' and tension == 'H')")
    return lk.glm(formula, data, *family)


def name_of(case):
    return "-".join(map(str, [case["model"], case["method"], *dict(case["arguments"]).values()]))


@pytest.mark.parametrize("case", ANSWERS["cases"], ids=name_of)
def test_agreement_with_r(case):
    arguments, want = dict(case["arguments"]), {k: numbers(case[k]) for k in list(case)[3:]}
    with warnings.catch_warnings():
        if case["model"] == "holed":
            warnings.simplefilter("ignore", lk.AliasWarning)
        fit = fitted(case["model"])
        if isinstance(arguments.get("column"), list):
            # In emmeans the first factor varies fastest.
            arguments["column"] = arguments["column"][::-1]
        if case["method"] == "pairs":
            adjust = arguments.pop("adjust")
            found = fit.marginal_means(**arguments).pairs(adjust)
        else:
            found = getattr(fit, case["method"])(**arguments)
    if "kind" in arguments:
        want |= {name: np.exp(want[name]) for name in ("value", "lower", "upper")}
        want["se"] = want["se"] * want["value"]
    assert found.value == approx(want["value"], rel=1e-6, nan_ok=True)
    assert found.se == approx(want["se"], rel=1e-6, nan_ok=True)
    assert found.p_value == approx(want["p_value"], abs=1e-6, nan_ok=True)
    # R's qtukey stops at four digits.
    digits = 1e-4 if case["arguments"] and case["arguments"].get("adjust") == "tukey" else 1e-6
    margin = digits * np.nanmax(want["upper"] - want["lower"])
    assert found.lower == approx(want["lower"], abs=margin, nan_ok=True)
    assert found.upper == approx(want["upper"], abs=margin, nan_ok=True)
    assert np.sqrt(found.cov.diagonal()) == approx(found.se, nan_ok=True)


def test_terms_are_rs():
    terms = fitted("logit").predict(scale="terms")
    assert terms[:4].to_numpy() == approx(numbers(ANSWERS["terms"]), abs=1e-7)
    assert terms.attrs["constant"] == approx(ANSWERS["constant"])


@pytest.mark.parametrize(("means", "df"), [(2, 1), (3, 2.5), (5, 40), (60, 5000), (8, np.inf)])
def test_the_studentised_range(means, df):
    q = np.array([0.3, 2, 4.5, 7, range_quantile(0.95, means, df)])
    want = stats.studentized_range.sf(q, means, df)
    assert range_tail(q, means, df) == approx(want, abs=1e-9)
    assert want[-1] == approx(0.05, abs=1e-9)


def test_the_far_tail_of_the_range_of_two_is_students():
    q = np.array([10.0, 25.0])
    assert range_tail(q, 2, 30) == approx(2 * stats.t.sf(q / np.sqrt(2), 30), rel=1e-6)
