"""Generated formulas give the designs of R's model.matrix and of patsy."""

import functools
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import likely as lk
from references import answers, dataset, each, numbers

pytestmark = pytest.mark.filterwarnings("ignore::likely.AliasWarning")


@functools.cache
def table(holes):
    frame = dataset("formula_corpus.csv").astype(
        {
            "flag": "boolean",
            "h": pd.CategoricalDtype(["w", "u", "v"]),
            "o": pd.CategoricalDtype(["low", "mid", "high"], ordered=True),
        }
    )
    return frame.apply(lambda column: column.mask(frame["lost"] == column.name)) if holes else frame


@each(answers("formulas_r"))
def test_the_design_and_the_rows_are_those_of_r(case):
    fit = lk.lm(case["id"], table(case["holes"]), missing="drop")
    assert fit.nobs == case["rows"]
    assert_allclose(fit.coef, numbers(case["coef"]), rtol=1e-7, atol=1e-9)


@each(answers("formulas_patsy"))
def test_the_design_is_that_of_patsy(case):
    fit = lk.lm(case["id"], table(0))
    assert_allclose(np.sort(fit.coef), case["coef"], rtol=1e-7, atol=1e-9)


EVERYDAY = Path(__file__).with_name("everyday.txt").read_text().splitlines()


@pytest.mark.filterwarnings("ignore:.*has only the level")
@pytest.mark.parametrize("formula", [line for line in EVERYDAY if "~" in line])
def test_an_everyday_formula_predicts_a_few_rows_as_it_fitted_them(formula):
    births, rest = dataset("birthwt.csv"), table(0)[:189]
    births = births.assign(g=rest["g"], h=rest["h"], ord=rest["o"], flag=births["smoke"] == 1)
    births["race"] = births["race"].map({"white": 1, "black": 2, "other": 3})
    births[["a b", "Birth.Weight"]] = births[["lwt", "bwt"]]
    fit = lk.lm(formula, births)
    assert_allclose(fit.predict(births[:3].to_dict("list")), fit.predict()[:3])
