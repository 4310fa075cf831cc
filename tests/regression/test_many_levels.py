"""Factors with a few rows a level, whose sums go to tables that the threads share."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import likely as lk

GROUPS, SIZE = 15_000, 4


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(5)
    g = rng.permutation(np.arange(GROUPS).repeat(SIZE))
    x, h = rng.normal(size=len(g)), rng.integers(0, 30, len(g))
    effects = rng.normal(size=(GROUPS, 2))[g]
    eta = 1 + 0.3 * x + 0.6 * effects[:, 0] + 0.3 * effects[:, 1] * x + 0.2 * np.sin(h)
    return pd.DataFrame({"g": g, "h": h, "parent": g // 50, "x": x}).assign(
        y=eta + np.cos(g // 50) + rng.normal(size=len(g)),
        count=rng.poisson(np.exp(eta) * rng.gamma(3, 1 / 3, len(g))),
        w=rng.uniform(0.5, 2, len(g)),
        gappy=np.where(rng.random(len(g)) < 0.02, np.nan, x),
    )


def test_balanced_groups_have_the_estimates_of_the_analysis_of_variance(data):
    fit, groups = lk.lm("y ~ (1 | g)", data), data.groupby("g")["y"]
    within, between = groups.var().mean(), SIZE * groups.mean().var()
    assert_allclose([fit.dispersion, fit.se[0] ** 2], [within, between / len(data)], rtol=1e-5)
    expected = (1 - within / between) * (groups.mean() - data["y"].mean())
    assert_allclose(fit.group_effects("g")[:, 0], expected, rtol=1e-5, atol=1e-8)


@pytest.mark.parametrize("other", ["h", "parent"])
def test_slopes_and_a_second_factor_solve_the_mixed_model_equations(data, other):
    fit = lk.glm(f"y ~ x + (x | g) + (1 | {other})", data, weights="w")
    left = data["w"] * (data["y"] - fit.predict()) / fit.dispersion
    for name, columns in {"g": [1, data["x"]], other: [1]}.items():
        sums = np.column_stack([np.bincount(data[name], left * each) for each in columns])
        assert_allclose(sums @ fit.group_cov(name), fit.group_effects(name), atol=1e-7)
    assert_allclose([left.sum(), left @ data["x"]], 0, atol=1e-5)


@pytest.mark.parametrize(
    ("formula", "family"),
    [("count ~ gappy + (1 | g)", "negative_binomial"), ("y ~ s(gappy, k=5) | g", "gaussian")],
)
def test_small_batches_give_the_same_fit(data, formula, family):
    def batches():
        return (data[start : start + 7500] for start in range(0, len(data), 7500))

    whole, streamed = (
        lk.glm(formula, each, family, weights="w", missing="drop") for each in (data, batches)
    )
    for name in ("coef", "se", "loglik"):
        assert_allclose(getattr(whole, name), getattr(streamed, name), rtol=1e-5)


def test_very_many_balanced_groups_give_the_analysis_of_variance():
    rng, groups = np.random.default_rng(0), 40_001
    y = rng.normal(size=(groups, 1)) + 2 * rng.normal(size=(groups, 3))
    data = {"y": y.ravel(), "g": np.arange(groups).repeat(3)}
    means, within = y.mean(axis=1), y.var(axis=1, ddof=1).mean()
    share = 1 - within / 3 / means.var(ddof=1)
    fit = lk.lm("y ~ (1 | g)", data)
    assert_allclose(fit.se, means.std(ddof=1) / groups**0.5, 1e-6)
    assert_allclose(fit.predict()[::3], y.mean() + share * (means - y.mean()), 0, 1e-5)
    with lk.set_threads(1):
        assert_array_equal(lk.lm("y ~ (1 | g)", data).predict(), fit.predict())


def test_threads_change_no_digit(data):
    fit = lk.glm("count ~ x + (1 | g) + (1 | h)", data, "poisson")
    with lk.set_threads(1):
        alone = lk.glm("count ~ x + (1 | g) + (1 | h)", data, "poisson")
    assert_array_equal(fit.group_effects("g"), alone.group_effects("g"))
    assert_array_equal(fit.cov, alone.cov)


def test_a_long_column_of_sparse_identifiers_names_the_same_groups(data, monkeypatch):
    wanted = lk.lm("y ~ x + (1 | g)", data)
    monkeypatch.setattr("likely.data.design.groups._RUN_ROWS", 7000)
    found = lk.lm("y ~ x + (1 | g)", data.assign(g=data["g"] * 1_000_003 - 17))
    assert_array_equal(found.group_effects("g"), wanted.group_effects("g"))
