"""Data on which the search for strengths and variances can go astray, with R's answers."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import likely as lk


@pytest.mark.parametrize(
    ("seed", "centre", "terms", "lmer"),
    [(15, 0, "(x | g) + (x | h)", -606.4720), (5, 3, "(x | g/k)", -569.0081)],
)
def test_maximum_likelihood_reaches_a_singular_covariance_of_two_terms(seed, centre, terms, lmer):
    rng, n = np.random.default_rng(seed), 400
    x = rng.normal(centre, 1, n)
    g, k, h = (rng.integers(count, size=n) for count in (20, 3, 10))
    y = rng.normal(0, 0.6, 20)[g] + rng.normal(0, 0.3, 20)[g] * (x - centre)
    y += rng.normal(0, 0.4, 10)[h] + rng.normal(0, 1, n)
    fit = lk.lm(f"y ~ x + {terms}", {"x": x, "g": g, "k": k, "h": h, "y": y}, method="ml")
    assert fit.status == "boundary"
    assert_allclose(fit.loglik, lmer, rtol=0, atol=1e-4)


@pytest.mark.parametrize("term", ["x", "s(x)"])
def test_counts_whose_groups_differ_a_thousandfold_give_glmmtmbs_theta(term):
    rng, n = np.random.default_rng(20), 240
    x, g, _ = rng.normal(size=n), rng.integers(80, size=n), rng.integers(6, size=n)
    effects = rng.normal(0, 3, 86)
    y = rng.poisson(np.exp(4 + 0.3 * x + effects[g]) * rng.gamma(2, 0.5, n))
    fit = lk.glm(f"y ~ {term} + (1 | g)", {"x": x, "g": g, "y": y}, "negative_binomial")
    assert_allclose(fit.theta, 2.192472, rtol=1e-5)


def waves(seed, family):
    rng = np.random.default_rng(seed)
    n = int(rng.choice([80, 200, 500]))
    x, z = rng.uniform(size=n), rng.lognormal(0, rng.choice([0.3, 1.5]), n)
    g, _ = rng.integers(10, size=n), rng.choice(list("abc"), n)
    eta = rng.choice([0, 0.3, 1, 2]) * np.sin(rng.choice([3, 8, 20]) * x)
    eta += rng.choice([0, 0.5]) * np.cos(np.log(z)) + rng.normal(0, rng.choice([0, 0.5]), 10)[g]
    rng.integers(6)
    y = eta + rng.normal(size=n) if family == "gaussian" else rng.poisson(np.exp(eta))
    return pd.DataFrame({"x": x, "z": z, "y": y})


@pytest.mark.parametrize(
    ("seed", "family", "mgcv"),
    [(72, "gaussian", 7.830), (289, "poisson", 15.467), (693, "poisson", 9.602)],
)
def test_a_rough_surface_is_found_beyond_a_smooth_one_that_is_a_lower_maximum(seed, family, mgcv):
    fit = lk.glm("y ~ te(x, z)", waves(seed, family), family)
    assert_allclose(fit.edf, mgcv, rtol=0, atol=5e-3)


def test_groups_explain_what_a_monotone_curve_cannot():
    rng, g = np.random.default_rng(0), np.arange(12).repeat(30)
    x = (g + rng.random(len(g))) / 12
    noise = rng.normal(0, 0.3, (12, 30))
    y = 2 * x + np.sin(9 * x) + (noise - noise.mean(axis=1, keepdims=True)).ravel()
    data = {"x": x, "g": g, "y": y}
    assert not lk.lm("y ~ s(x) + (1 | g)", data).group_cov("g").any()
    fit = lk.lm("y ~ s(x, monotone='increasing') + (1 | g)", data)
    # An effect is no better known than if all the coefficients were.
    least = (30 / fit.dispersion + 1 / fit.group_cov("g").item()) ** -0.5
    assert (fit.group_table("g")["se"] >= least).all()
    assert fit.edf > 8
