"""Wide fits whose penalty is faint beside the columns, so that they all but interpolate."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize

import likely as lk


def ridge_by_svd(X, y, penalty, weights):
    means = weights @ X / weights.sum(), weights @ y / weights.sum()
    roots = np.sqrt(weights)
    left, values, right = np.linalg.svd(roots[:, None] * (X - means[0]), full_matrices=False)
    # Centring leaves one direction that is only rounding.
    factors = (values / (values**2 + weights.sum() * penalty))[:-1]
    slopes = right[:-1].T @ (factors * (left[:, :-1].T @ (roots * (y - means[1]))))
    return np.r_[means[1] - means[0] @ slopes, slopes]


def counts(rng, n, p):
    return rng.poisson(np.exp(0.6 * rng.normal(size=(n, p)) + rng.normal(3, 2.5, p))).astype(float)


@pytest.mark.parametrize("penalty", [10, 1e-3, 1e-12])
@pytest.mark.parametrize(("n", "p"), [(4, 8100), (40, 600), (100, 9000)])
def test_ridge_on_raw_counts(n, p, penalty):
    rng = np.random.default_rng(p)
    X, y, weights = counts(rng, n, p), rng.normal(size=n), rng.uniform(0.1, 3, n)
    wanted = ridge_by_svd(X, y, penalty, weights)
    found = lk.glm(X, y, penalty=penalty, weights=weights).coef
    assert_allclose(found[0], wanted[0], rtol=1e-9)
    assert np.linalg.norm(found[1:] - wanted[1:]) < 1e-9 * np.linalg.norm(wanted[1:])


@pytest.mark.parametrize("penalty", [1, 1e-8])
def test_ridge_on_repeated_and_unweighted_rows(penalty):
    rng = np.random.default_rng(0)
    X, y = 1e4 * rng.normal(size=(15, 900)), rng.normal(size=(3, 15))
    wanted = ridge_by_svd(X, y[:2].mean(axis=0), penalty, np.full(15, 2.0))
    weights = np.repeat([1, 1, 0], 15)
    found = lk.glm(np.vstack([X, X, X[::-1] + 1]), y.ravel(), penalty=penalty, weights=weights).coef
    assert np.linalg.norm(found[1:] - wanted[1:]) < 1e-9 * np.linalg.norm(wanted[1:])


@pytest.mark.parametrize(("family", "link"), [("gamma", "log"), ("poisson", "sqrt")])
def test_a_faint_ridge_tends_to_the_shortest_interpolant(family, link):
    rng = np.random.default_rng(1)
    X, y = counts(rng, 8, 1000), rng.integers(1, 9, 8)
    wanted = ridge_by_svd(X, getattr(np, link)(y), 0, np.ones(8))
    found = lk.glm(X, y, family=family, link=link, penalty=1e-6).coef
    assert np.linalg.norm(found[1:] - wanted[1:]) < 1e-8 * np.linalg.norm(wanted[1:])


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
@pytest.mark.parametrize("penalty", [1e-11, 1e-14, 1e-20])
def test_a_faint_lasso_tends_to_the_interpolant_of_least_sum(family, penalty):
    rng = np.random.default_rng(2)
    X, y = rng.lognormal(size=(30, 400)), rng.integers(1, 9, 30)
    target = np.log(y) if family == "poisson" else y
    steps = X[1:] - X[0]
    least = optimize.linprog(np.ones(800), A_eq=np.c_[steps, -steps], b_eq=target[1:] - target[0]).x
    fit = lk.glm(X, y, family=family, penalty=penalty, l1_ratio=1)
    assert_allclose(fit.coef[1:], least[:400] - least[400:], atol=1e-7)
