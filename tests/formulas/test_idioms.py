"""Idioms of R and pandas give the column that pandas computes for them."""

import math

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import likely as lk

DATA = pd.DataFrame(
    {
        "code": ["ab1", "ab2", "B3 ", "cc", "ab1", "cc", "B3 ", "ab2"] * 3,
        "k": [4, 6, 8] * 8,
        "x": np.linspace(0.25, 6, 24),
        "y": np.random.default_rng(0).normal(size=24),
    }
)
code, k, x = DATA["code"], DATA["k"], DATA["x"]

IDIOMS = {
    "x > 3": x > 3,
    "x > -1 & k != 6": k != 6,
    "code == 'cc'": code == "cc",
    "x.gt(3)": x > 3,
    "paste(substr(code, 1, 1), k > 4, sep='_')": code.str[0] + "_" + (k > 4).astype(str),
    "paste0('k', k)": "k" + k.astype(str),
    "toupper(trimws(code))": code.str.strip().str.upper(),
    "code.str.len()": code.str.len(),
    "code.str.lower().str.startswith('b')": code == "B3 ",
    "endsWith(code, '1')": code == "ab1",
    "code.replace({'ab1': 'a', 'ab2': 'a'})": code.replace({"ab1": "a", "ab2": "a"}),
    "k.map({4: -1, 6: 0.5, 8: 7})": k.map({4: -1, 6: 0.5, 8: 7}),
    "k.replace({4: 6, 6: 4})": k.replace({4: 6, 6: 4}),
    "findInterval(x, c(1, 3))": np.digitize(x, [1, 3]),
    "np.digitize(x, [1, 3], right=True)": np.digitize(x, [1, 3], right=True),
    "pd.Categorical(k, categories=[8, 4, 6])": pd.Categorical(k, [8, 4, 6]),
    "factor(k, levels=rev(c(4, 6, 8)))": pd.Categorical(k, [8, 6, 4]),
    "pd.cut(x, [0, 2, float('inf')])": pd.cut(x, [0, 2, np.inf]),
    "interaction(k, code, lex.order=TRUE)": k.astype(str) + code,
    "I(x - weighted.mean(x, k))": x - np.average(x, weights=k),
    "I(x / mad(x))": x / (1.4826 * (x - x.median()).abs().median()),
    "I(x / diff(range(x)))": x / 5.75,
    "scale(x)[, 1]": (x - x.mean()) / x.std(),
    "signif(x * 111, 2)": [float(f"{value:.2g}") for value in x * 111],
    "factorial(k)": k.map(math.factorial),
    "is.finite(1 / (k - 4))": k != 4,
    "numpy.arctan2(x, k)": np.arctan2(x, k),
}


@pytest.mark.parametrize("idiom", IDIOMS)
def test_an_idiom_is_its_column(idiom):
    fit, wanted = lk.lm(f"y ~ {idiom}", DATA), lk.lm("y ~ z", DATA.assign(z=IDIOMS[idiom]))
    assert_allclose(fit.coef, wanted.coef, rtol=1e-9)
    assert_allclose(fit.predict(DATA.iloc[5]), wanted.predict()[5])
    assert_allclose(fit.update(". ~ .").coef, fit.coef)


def test_missing_values_are_pasted_and_unmapped_ones_are_dropped():
    holes = DATA.assign(k=k.mask(k == 4))
    assert lk.lm("y ~ paste0(k)", holes).levels == {"paste0(k)": ["6", "8", "NA"]}
    assert lk.lm("y ~ k.map({4: 1, 6: 2})", DATA, missing="drop").nobs == 16


def test_a_bare_comparison_beside_other_terms_is_refused():
    with pytest.raises(lk.InputError, match="comparisons inside I"):
        lk.lm("y ~ k + x > 3", DATA)


@pytest.mark.parametrize("call", ["digamma(x)", "np.log3(x)", "x.where(x > 1)", "diff2(x)"])
def test_another_function_is_not_offered_as_a_guess(call):
    with pytest.raises(lk.InputError, match="cannot call") as refusal:
        lk.lm(f"y ~ {call}", DATA)
    assert "Did you mean" not in str(refusal.value)
