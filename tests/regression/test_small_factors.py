"""Factors of few levels share one code in the information. Written-out columns are the twin."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import likely as lk


@pytest.mark.parametrize("seed", range(24))
def test_joined_factors_give_the_information_of_their_columns(seed):
    rng = np.random.default_rng(seed)
    rows = int(rng.choice([1001, 4099, 30_003]))
    levels = rng.choice([2, 2, 3, 4, 5, 9, 30], rng.integers(2, 9))
    data = pd.DataFrame(rng.normal(size=(rows, seed % 20)))
    data.columns = numbers = [f"x{j}" for j in data.columns]
    for k, count in enumerate(levels):
        data[f"f{k}"] = pd.Categorical(rng.integers(0, count, rows))
    data = data.assign(y=rng.poisson(3, rows), w=rng.choice([0, 0.5, 2], rows))
    data = data.assign(age=rng.uniform(size=rows), flag=rng.uniform(size=rows) < 0.5)
    data.loc[::37, "f0"] = np.nan
    more = ["", "+ flag * f1", "+ ns(age, 12)", "+ age:f0"][seed % 4]
    terms = " + ".join([*numbers, *(f"f{k}" for k in range(len(levels)))])
    fit = lk.glm(f"y ~ {terms} {more}", data, "poisson", weights="w", missing="drop")

    used = data.dropna().query("w > 0")
    x = np.asarray(fit.model_matrix(used))
    mean, w = np.exp(x @ fit.coef), used.w.to_numpy()
    assert_allclose(x.T @ (w * (used.y - mean)), 0, atol=1e-8)
    assert_allclose(fit.cov, np.linalg.inv(x.T * (w * mean) @ x), 1e-8, 1e-12)
