"""Ordinal, two-part, beta and Tweedie fits against R's. See reference/likelihoods.R."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import likely as lk
from references import answers, dataset

ANSWERS = answers("likelihoods")
DATA = {
    "ordinal": "wine",
    "zeroinfl": "biochemists",
    "hurdle": "biochemists",
    "beta": "gasoline_batches",
    "tweedie": "medexp",
}


def fitted(name):
    kind, *words = name.split()
    data, weighted = dataset(f"{DATA[kind]}.csv")[:1500], "weighted" in words
    number = np.arange(1, len(data) + 1)
    data = data.assign(w=1 + number % 3, o=number % 5 / 10)
    weights = "w" if weighted else None
    if kind == "ordinal":
        formula = "rating ~ temp + contact" + " + offset(o)" * weighted
        return lk.glm(formula, data, kind, words[0], weights=weights), data
    if kind == "beta":
        formula = "`yield` ~ C(batch) + temp" + " + offset(o / 10)" * weighted
        return lk.glm(formula, data, kind, words[0], weights=weights), data
    if kind == "tweedie":
        power = 1.6 if "given" in words else None
        return lk.glm("med ~ age + health", data, kind, power=power, weights=weights), data
    count, zero = ("fem + kid5 + ment + offset(o)", "ment") if weighted else [". - w - o"] * 2
    family = "poisson" if words[0] == "poisson" else "negative_binomial"
    part = {kind.removesuffix("infl"): f"~ {zero}"}
    return lk.glm(f"art ~ {count}", data, family, weights=weights, **part), data


FIGURES = {
    "fitted": lambda fit, data: fit.predict(data[:3]),
    "drop1": lambda fit, data: fit.drop1()["statistic"],
    "pearson": lambda fit, data: fit.residuals("pearson")[
        [0, 1, 2] if fit.precision else [0, 499, 899]
    ],
    "deviance": lambda fit, data: fit.residuals("deviance")[:3],
    "hc0": lambda fit, data: fit.robust("hc0").se,
}


@pytest.mark.parametrize("name", ANSWERS)
def test_agrees_with_r(name):
    fit, data = fitted(name)
    assert fit.status == "converged"
    for figure, expected in ANSWERS[name].items():
        if expected is not None:
            found = FIGURES[figure](fit, data) if figure in FIGURES else getattr(fit, figure)
            assert_allclose(found, expected, rtol=1e-6, atol=1e-7, err_msg=figure)
