"""Shortcuts may cost time, but never decide the answer."""

import gc
import weakref

import campaign
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

import likely as lk


@pytest.mark.parametrize(("count", "large"), [(250, False), (6, True)])
def test_a_campaign_of_awkward_models(count, large):
    verdicts = campaign.run(range(count), large)
    assert verdicts.keys() <= {"right", "no maximum"}
    assert verdicts["right"] > 4 * count > 20 * verdicts["no maximum"]


def test_firth_finds_the_best_maximum_beside_a_far_out_row():
    """By brglm2::brglmFit, and by direct maximisation."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=300)
    y = rng.random(300) < special.expit(1.5 * x)
    x[0], y[0] = 999, True
    fit = lk.glm(x[:, None], y, "binomial", firth=True)
    assert fit.coef == pytest.approx([-0.0551809, 1.553249], abs=1e-4)


@pytest.mark.parametrize("slope", [0.2, 0.6, 1.5, 50])
@pytest.mark.parametrize("far", [30, 999, 1e8])
def test_firths_maximum_is_the_best_on_a_grid(slope, far):
    rng = np.random.default_rng(1)
    x = np.append(rng.normal(size=60), far)
    y = rng.random(61) < special.expit(slope * x)
    fit = lk.glm(x[:, None], y, "binomial", firth=True)
    grid = np.meshgrid(np.linspace(-1, 1, 21), np.geomspace(0.01 / far, 100, 300))
    eta = grid[0][..., None] + grid[1][..., None] * x
    w = special.expit(eta) * special.expit(-eta)
    spread = (w * (x - (w @ x / w.sum(-1))[..., None]) ** 2).sum(-1)
    values = special.log_expit((2 * y - 1) * eta).sum(-1) + np.log(w.sum(-1) * spread) / 2
    assert fit.penalized_loglik >= values.max() - 1e-9


def test_cloglog_with_a_skewed_predictor():
    """By R's glm."""
    rng = np.random.default_rng(3)
    x = rng.lognormal(0, rng.choice([1.5, 2]), 20_000)
    odds = np.exp(rng.choice([-1, 1]) * 0.5 * np.log1p(x) - 0.5)
    fit = lk.glm(x[:, None], rng.random(20_000) < odds / (1 + odds), "binomial", "cloglog")
    assert fit.coef == pytest.approx([-0.9780751, -0.04452268], rel=1e-5)


@pytest.mark.parametrize("shift", np.linspace(0, 3, 12))
def test_a_separation_beside_a_row_that_hardly_moves(shift):
    """R's glm, with epsilon = 1e-14, creeps up to the same deviance."""
    x = [-2.15, -1.57, -1.18, -0.96, -0.83, -0.79, -0.58, -0.51, -0.48, -0.26, -0.01, 0.14, 0.62]
    data = {"x": [*x, 0.74, 0.76, 0.77, 0.89, 1.17, 1.57, 2.52], "y": [0, 1, 0, 0, 1, 0] + [1] * 14}
    with pytest.warns(lk.SeparationWarning):
        fit = lk.glm(f"y ~ ns(x + {shift}, df=4)", data, "binomial")
    assert fit.deviance == pytest.approx(7.358413, rel=1e-6)


def test_ridge_without_an_intercept_on_columns_far_from_zero():
    for seed in range(30):
        rng = np.random.default_rng(seed)
        data = {"t": 1e6 + rng.normal(size=1000), "u": 5e5 + rng.normal(size=1000)}
        data |= {"g": rng.choice(list("abc"), 1000), "y": rng.poisson(2, 1000)}
        plain = lk.glm("y ~ 0 + g + t + u", data, "poisson")
        ridge = lk.glm("y ~ 0 + g + t + u", data, "poisson", penalty=0.1)
        assert ridge.objective <= plain.deviance / 2000 + 0.05 * plain.coef @ plain.coef


@pytest.mark.parametrize(
    ("family", "link"), [("gamma", "inverse"), ("gamma", "identity"), ("binomial", "log")]
)
def test_the_coding_does_not_decide_whether_a_bounded_link_fits(family, link):
    for seed in range(20):
        rng = np.random.default_rng(seed)
        data = {"g": np.arange(60) % 3, "x": rng.normal(size=60), "o": 3 * rng.normal(size=60)}
        data["y"] = rng.gamma(5, size=60) if family == "gamma" else rng.random(60) < 0.3
        one, other = (lk.glm(f"y ~ {k} + C(g) + x + offset(o)", data, family, link) for k in "01")
        assert one.deviance == pytest.approx(other.deviance, rel=1e-7)


def test_sentinel_values_cost_few_passes():
    rng = np.random.default_rng(1)
    X = rng.normal(size=(40_000, 3))
    y = rng.poisson(np.exp(X @ [0.3, -0.3, 0.2]))
    X[rng.choice(40_000, 3), 1] = 99_999_999
    passes = []

    def batches():
        passes.append(1)
        return [{"a": X[:, 0], "b": X[:, 1], "c": X[:, 2], "y": y}]

    fit = lk.glm("y ~ a + b + c", batches, "poisson")
    assert_allclose(lk.glm(X, y, "poisson").coef, fit.coef, rtol=1e-7)
    assert max(len(passes), lk.glm(X, y, "poisson")._maximum.passes) < 25


def test_a_profile_of_a_likelihood_that_is_not_concave():
    """By brute force: a grid and Brent's method over the other coefficient."""
    data = {"x": [-0.5, -0.3, -0.1, 0, 0, 0.1, 0.5, 0.6, 1.2, 1.6, 1.8, 1.8]}
    fit = lk.glm("y ~ x", data | {"y": [0, 1, 1, 0, 0] + [1] * 7}, "binomial", "cauchit")
    right = [[-1.7328374973, 6.9992509467], [0.0137515657, 27.6471311684]]
    assert_allclose(fit.confint(method="profile"), right, rtol=1e-5)


def test_an_object_that_holds_a_fit_to_its_own_batches_is_freed():
    class Job:
        def __init__(self):
            self.fit = lk.glm("y ~ x", self.batches, "poisson")

        def batches(self):
            yield {"x": np.arange(10.0), "y": np.arange(10) % 3}

    job = weakref.ref(Job())
    gc.collect()
    assert job() is None
