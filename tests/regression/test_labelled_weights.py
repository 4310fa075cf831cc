"""Weights and coefficients in a Series or a DataFrame are read by their labels."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import likely as lk


@pytest.fixture
def fit():
    x, z, y = np.random.default_rng(0).normal(size=(3, 40))
    return lk.glm("y ~ x + z", pd.DataFrame({"x": x, "z": z, "y": y > 0}), "binomial")


def test_the_order_of_labels_does_not_matter(fit):
    weights = pd.Series({"z": 2.0, "x": -1.0, "Intercept": 0.0})
    wanted = 2 * fit.coef[2] - fit.coef[1]
    for given in (weights, weights[:2], weights.to_frame().T):
        assert_allclose(fit.contrast(given).value, wanted)
        assert fit.test(given).statistic == pytest.approx(fit.test([0, -1, 2]).statistic)
    assert_allclose(fit.score(pd.Series(fit.params)[::-1]), 0, atol=1e-8)


def test_other_labels_leave_the_positions(fit):
    assert_allclose(fit.contrast(pd.Series([0, 1, 0])).value, fit.coef[1])


def test_a_coefficient_without_a_value_is_named(fit):
    with pytest.raises(lk.InputError, match="no value for 'z'"):
        fit.score(pd.Series(fit.params)[:2])


def test_a_distribution_reads_labels_too():
    fit = lk.Normal.fit([1.0, 2, 4, 7])
    found = fit.test(pd.Series({"scale": 0, "loc": 1}))
    assert found.statistic == pytest.approx(fit.test("loc").statistic)
