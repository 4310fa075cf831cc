"""Absorbed effects whose rows differ vastly in weight, or have negative curvature."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import likely as lk

pytestmark = pytest.mark.filterwarnings(
    "ignore::likely.SeparationWarning", "ignore::likely.AliasWarning"
)


def shares(seed):
    rng = np.random.default_rng(seed)
    a, x = rng.integers(100, size=500), rng.normal(size=500)
    mean = expit(rng.normal(0, 2, 100)[a] + 0.5 * x)
    y = rng.beta(10 * mean, 10 - 10 * mean).clip(1e-6, 1 - 1e-6)
    return pd.DataFrame({"a": a, "x": x, "y": y})


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("term", ["x", "1", "s(x)"])
def test_a_level_of_negative_curvature_still_reaches_its_maximum(seed, term):
    data = shares(seed)
    wanted = lk.glm(f"y ~ {term} + C(a)", data, "beta")
    found = lk.glm(f"y ~ {term} | a", lambda: iter([data[:200], data[200:]]), "beta")
    assert_allclose([found.loglik, found.precision], [wanted.loglik, wanted.precision], rtol=1e-6)


@pytest.mark.parametrize(("kind", "power"), [("hc0", 0), ("hc2", 0.5), ("hc3", 1)])
@pytest.mark.parametrize("intercept", ["1", "0"])
def test_robust_errors_of_many_levels_that_differ_in_weight(kind, power, intercept):
    rng, a = np.random.default_rng(1), np.arange(600).repeat(4)
    x = rng.normal(size=len(a))
    y = rng.gamma(5, np.exp(rng.normal(0, 2.5, 600)[a] + 0.3 * x) / 5)
    fit = lk.glm(f"y ~ {intercept} + C(a) + x", {"a": a, "x": x, "y": y}, link="log")
    mean = fit.predict()
    q, r = np.linalg.qr(np.asarray(fit.model_matrix()) * mean[:, None])
    pulls = np.linalg.solve(r, q.T * (y - mean) / (1 - (q**2).sum(axis=1)) ** power)
    assert_allclose(fit.robust(kind).cov, pulls @ pulls.T, rtol=1e-5, atol=1e-8)


def counts(seed, rows, levels):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({name: rng.integers(k, size=rows) for name, k in levels.items()})
    data["x"] = rng.normal(size=rows)
    eta = data["x"] / 2 + sum(rng.normal(0, 2, k)[data[name]] for name, k in levels.items())
    return rng, data.assign(y=rng.poisson(np.exp(eta - 1)))


@pytest.mark.parametrize("seed", [11, 58, 66])
def test_a_third_factor_may_take_all_the_rows_that_two_separate(seed):
    _, data = counts(seed, 24, {"a": 8, "b": 6, "c": 4})
    found, wanted = (
        lk.glm(f"I(y > 0) ~ x {terms}", data, "binomial")
        for terms in ("| a + b + c", "+ C(a) + C(b) + C(c)")
    )
    assert_allclose(
        [found.deviance, found.params["x"]], [wanted.deviance, wanted.params["x"]], atol=1e-7
    )


@pytest.mark.parametrize("seed", [12, 14])
def test_a_coefficient_that_can_go_either_way_has_no_limit_among_many(seed):
    rng, data = counts(seed, 200, {"a": 60, "b": 10})
    names = [f"v{j}" for j in range(55)]
    data[names] = rng.normal(size=(200, 55))
    found, wanted = (
        lk.glm(f"y ~ {terms}".replace("X", " + ".join(names)), data, "poisson")
        for terms in ("X | a + b", "C(a) + C(b) + X")
    )
    assert_allclose(found.coef, wanted.coef[-55:], rtol=1e-6)


@pytest.mark.parametrize("terms", ["| a + b", "+ C(a) + C(b)"])
def test_separated_levels_count_as_much_beside_a_smooth_as_beside_a_line(terms):
    _, data = counts(1, 300, {"a": 40, "b": 8})
    line, curve = (lk.glm(f"y ~ {x} {terms}", data, "poisson") for x in ("x", "s(x)"))
    assert curve.status == "separated"
    assert_allclose(curve.df_resid + curve.smooths()["edf"].sum(), line.df_resid + 1)


def test_weak_links_among_three_factors_leave_every_row_its_prediction():
    rng, rows = np.random.default_rng(14), 20_000
    a = rng.integers(2000, size=rows)
    b = a * 3 // 4 + (rng.random(rows) < 0.03) * rng.integers(1, 4, rows)
    c = a * 7 // 20 + rng.integers(2, size=rows)
    y = rng.gamma(2, np.exp(rng.normal(0, 3, 2000)[a] + rng.normal(0, 1.5, 1503)[b]))
    data = {"a": a, "b": b, "c": c, "x": rng.normal(size=rows), "y": y}
    fit = lk.glm("y ~ x | a + b + c", data, "gamma")
    assert_allclose(fit.predict(), y - fit.residuals("response"), rtol=1e-6)
