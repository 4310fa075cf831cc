"""Inputs on which other libraries go wrong."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import likely as lk
from references import each, hard_cases, numbers

GLM, FRAME = hard_cases("glm"), hard_cases("frame")
STATUS = {"fit": "converged", "aliased": "converged", "boundary": "boundary", "no_mle": "separated"}


def fit_case(case, **extra):
    given = case["input"]
    frame = pd.DataFrame(given["data"]).astype(given.get("dtypes") or {})
    options = {key: given[key] for key in ("family", "link", "weights") if given.get(key)}
    return lk.glm(given["formula"], frame, **options, **extra)


def check(fit, right):
    for key in ("coef", "se", "deviance", "loglik", "dispersion", "df_resid", "nobs"):
        if right.get(key) is not None:
            assert_allclose(getattr(fit, key), numbers(right[key]), rtol=right["rtol"], err_msg=key)


@each(GLM.values())
def test_hard_fits(case):
    right = case["right"]
    warning = {"no_mle": lk.SeparationWarning, "aliased": lk.AliasWarning}.get(right["outcome"])
    if warning:
        with pytest.warns(warning, match=repr(right["terms"][-1])):
            fit = fit_case(case)
    else:
        fit = fit_case(case)
    assert fit.status == STATUS[right["outcome"]]
    assert fit.status in fit.summary()
    check(fit, right)


def test_complete_separation_names_every_term():
    with pytest.warns(lk.SeparationWarning, match="Separation.*'a', 'b'"):
        fit = fit_case(GLM["complete-separation"])
    assert fit.coef.tolist() == [-np.inf, np.inf, np.inf]
    assert fit.predict().tolist() == GLM["complete-separation"]["input"]["data"]["y"]
    assert fit.deviance == 0


def test_boundary_fits_stay_in_range():
    fit = fit_case(GLM["log-binomial-boundary"])
    assert 1 - 1e-9 < fit.predict().max() <= 1
    assert fit_case(GLM["negbin-underdispersed"]).theta == np.inf


def test_zero_weights_equal_leaving_the_rows_out():
    fit = fit_case(GLM["zero-weights"])
    frame = pd.DataFrame(GLM["zero-weights"]["input"]["data"]).query("w > 0")
    without = lk.glm("y ~ x", frame, weights="w")
    assert fit.rows.tolist() == frame.index.tolist()
    assert_allclose([fit.loglik, fit.bic], [without.loglik, without.bic], rtol=1e-13)
    assert_allclose(fit.cooks_distance(), without.cooks_distance(), rtol=1e-10)


@each(FRAME.values())
def test_hard_frames(case):
    fit, right = fit_case(case, missing="drop"), case["right"]
    check(fit, right)
    if right.get("predictions"):
        predicted = fit.predict(pd.DataFrame(case["input"]["newdata"]))
        assert_allclose(predicted, numbers(right["predictions"]), rtol=right["rtol"])


def test_an_unseen_level_is_named():
    with pytest.raises(lk.InputError, match=r"shop\[1\] is 'west'"):
        fit_case(FRAME["unseen-level"]).predict(FRAME["unseen-level"]["input"]["newdata"])


def test_gaps_are_named_or_counted():
    case = FRAME["missing-in-different-rows"]
    with pytest.raises(lk.InputError, match=r"w\[5\] is missing.*missing='drop'"):
        fit_case(case)
    fit = fit_case(case, missing="drop")
    assert fit.n_dropped == 3
    assert "3 dropped" in fit.summary()


def test_a_frame_of_predictors_is_matched_by_name():
    case = FRAME["reordered-columns"]
    frame = pd.DataFrame(case["input"]["data"])
    fit = lk.glm(frame[["a", "b"]], frame["y"], family="poisson")
    assert_allclose(
        fit.predict(pd.DataFrame(case["input"]["newdata"])), case["right"]["predictions"]
    )
