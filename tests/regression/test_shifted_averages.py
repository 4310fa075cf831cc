"""Averages in which a scenario shifts the predictor equal those summed row by row."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import likely as lk
from likely.regression.inference import shifts

TERMS = "g * h + C(k, Sum) + cut(z, 3) + x + log(v) + b + offset(o)"
CALLS = [
    lambda fit, **k: fit.avg_predictions(**k),
    lambda fit, **k: fit.avg_predictions(at={"v": [1, 2], "g": ["b", "a"], "h": "u"}, **k),
    lambda fit, **k: fit.avg_comparisons("k", kind="ratio", **k),
    lambda fit, **k: fit.avg_comparisons("cut(z, 3)", **k),
    lambda fit, **k: fit.avg_comparisons("x", at={"k": [4, 8]}, **k),
    lambda fit, **k: fit.avg_slopes("x", at={"v": [1, 3]}, **k),
    lambda fit, **k: fit.avg_slopes("b", **k),
]


@pytest.fixture
def data():
    rng, n = np.random.default_rng(0), 700
    columns = {name: rng.uniform(0.5, 1.5, n) for name in "zxvw"}
    choices = {"g": ["a", "b"], "h": ["u", "w"], "k": [4, 6, 8], "b": [0, 1], "f": [0, 1, 3]}
    frame = pd.DataFrame(columns | {name: rng.choice(each, n) for name, each in choices.items()})
    frame["o"], frame["y"] = rng.uniform(0, 0.02, n), rng.uniform(0.3, 0.7, n)
    frame.loc[::50, ["x", "f"]], frame.loc[1::90, "w"] = np.nan, 0
    return frame


@pytest.fixture
def taken(monkeypatch):
    """Whether each call was summed by shifts."""
    record, totals = [], shifts.totals

    def spy(*arguments):
        found = totals(*arguments)
        record.append(found is not None)
        return found

    monkeypatch.setattr(shifts, "totals", spy)
    return record


@pytest.mark.parametrize(
    "link", ["identity", "log", "logit", "probit", "cloglog", "inverse", "sqrt"]
)
def test_they_equal_the_sums_of_one_group(link, data, taken):
    family = "quasibinomial" if link in ("logit", "probit", "cloglog") else "gamma"
    options = {"link": link, "weights": "w", "frequencies": "f", "missing": "drop"}
    fit = lk.glm(f"y ~ {TERMS}", data, family, **options)
    for call in CALLS:
        found, wanted = call(fit), call(fit, by=np.zeros(len(data)))
        assert_allclose(found.value, wanted.value, rtol=1e-9)
        assert_allclose(found.cov, wanted.cov, rtol=1e-8)
    assert taken == [True] * len(CALLS)


def test_a_linear_mean_needs_only_the_average_columns(data, taken):
    terms = "g * ns(x, 3) + h:log(v):x + C(k, Sum) * z + b:z"
    fit = lk.lm(f"y ~ {terms}", data, weights="w", frequencies="f", missing="drop")
    calls = [
        lambda **k: fit.avg_predictions(at={"g": ["b", "a"], "v": 2}, **k),
        lambda **k: fit.avg_comparisons("k", kind="ratio", **k),
        lambda **k: fit.avg_comparisons("x", at={"h": "w"}, **k),
        lambda **k: fit.avg_comparisons("z", at={"z": [1, 2]}, **k),
        lambda **k: fit.avg_slopes("x", at={"g": ["a", "b"]}, **k),
        lambda **k: fit.avg_slopes("v", at={"v": 1.5}, **k),
        lambda **k: fit.avg_slopes("b", **k),
    ]
    for call in calls:
        found, wanted = call(), call(by=np.zeros(len(data)))
        assert_allclose(found.value, wanted.value, rtol=1e-9)
        assert_allclose(found.cov, wanted.cov, rtol=1e-8)
    assert taken == [True] * len(calls)


def test_a_matrix_and_a_penalty(data, taken):
    x = data[["z", "v", "b"]].to_numpy()
    for options in ({}, {"penalty": 0.01}, {"intercept": False}):
        fit = lk.glm(x, data["y"] > 0.5, "binomial", **options)
        for name in ("x0", "x2"):
            found, wanted = fit.avg_slopes(name), fit.avg_slopes(name, data=x)
            assert_allclose([found.value, found.se], [wanted.value, wanted.se], rtol=1e-9)
    assert taken == [True, False] * 6


def test_changed_rows_are_noticed(data):
    x = data[["z", "v"]].to_numpy(copy=True)
    fit = lk.lm(x, data["y"])
    x[5, 1] += 1
    with pytest.raises(lk.InputError, match="changed since the fit"):
        fit.avg_slopes("x0")


@pytest.mark.parametrize("kind", ["difference", "ratio"])
def test_a_difference_that_is_zero_by_construction_has_no_test(kind, data):
    fit = lk.lm("y ~ center(z):h", data)
    for by in (None, np.zeros(len(data))):
        found = fit.avg_comparisons("h", kind=kind, by=by)
        assert found.se == 0
        assert np.isnan(found.p_value)


def test_a_difference_beside_absorbed_effects_is_the_coefficient(data):
    fit = lk.lm("y ~ g + z | k", data)
    found = fit.avg_comparisons("g")
    assert_allclose([*found.value, *found.se], [fit.coef[0], fit.se[0]])
