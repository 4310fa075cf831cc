"""Penalised fits with many columns, or with a minimum that is hard to reach."""

import glm_oracles as oracles
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, sparse, special

import likely as lk
from likely.sklearn import GLMClassifier

MODELS = [
    ("gaussian", "identity"),
    ("binomial", "logit"),
    ("binomial", "probit"),
    ("poisson", "log"),
    ("gamma", "log"),
    ("gamma", "inverse"),
    ("tweedie", "log"),
    ("negative_binomial", "log"),
    ("multinomial", "logit"),
]


def least_penalised(contrasts, l1):
    """A coefficient for every class: each row is shifted to where its penalty is least."""
    rows = []
    for row in contrasts:
        signs = np.arange(-len(row), len(row) + 1)
        shifts = np.r_[row, row.mean() + l1 * signs / len(row) / (1 - l1 or 1)]
        sizes = np.abs(row - shifts[:, None])
        best = np.argmin((l1 * sizes + (1 - l1) * sizes**2 / 2).sum(axis=1))
        rows.append(row - shifts[best])
    return np.array(rows)


def assert_minimum(fit, X, y, weights=1.0, share=1e-6):
    """The slope of the deviance balances the penalty, to a share of that."""
    weights = np.broadcast_to(weights, len(y))
    coef = fit.coef.reshape(-1, len(fit.coef) // (len(fit.classes or "01") - 1)).T
    free = len(coef) - X.shape[1]
    eta = X @ coef[free:] + coef[:free].sum(axis=0)
    if fit.family == "multinomial":
        mean = special.softmax(np.pad(eta, [(0, 0), (1, 0)]), axis=1)
        scores = np.eye(mean.shape[1])[y] - mean
        coef = least_penalised(np.pad(coef, [(0, 0), (1, 0)]), fit.l1_ratio)
    else:
        mean, slope = (function(eta) for function in oracles.LINKS[fit.link])
        variance = np.maximum(oracles.VARIANCES[fit.family](mean), 1e-300)
        scores = (y[:, None] - mean) * slope / variance
    scores = scores * (weights / weights.sum())[:, None]
    assert np.abs(scores.sum(axis=0)).max() * free <= share * fit.penalty
    shrunk, l1 = coef[free:], fit.l1_ratio
    pull = X.T @ scores / fit.penalty - (1 - l1) * shrunk
    assert (
        np.where(shrunk == 0, np.abs(pull) - l1, np.abs(pull - l1 * np.sign(shrunk))).max() < share
    )


def problem(family, link, n, p, seed=0):
    rng = np.random.default_rng(seed)
    X, y = oracles.simulate("binomial" if family == "multinomial" else family, link, n, 3, rng)
    X = np.column_stack([X, rng.normal(size=(n, p - 3)) + rng.normal(size=(n, 1))])
    return X, y.astype(int) + (X[:, 1] > 0) if family == "multinomial" else y


@pytest.mark.parametrize(("family", "link"), MODELS)
@pytest.mark.parametrize("l1_ratio", [0, 0.1, 1])
@pytest.mark.parametrize(("n", "p"), [(40, 700), (270, 300)])
def test_wide_fits_are_minima(family, link, l1_ratio, n, p):
    X, y = problem(family, link, n, p)
    options = {"penalty": 0.004, "l1_ratio": l1_ratio} | oracles.OPTIONS.get(family, {})
    assert_minimum(lk.glm(X, y, family, link, **options), X, y)


@pytest.mark.parametrize("l1_ratio", [0, 0.4, 1])
@pytest.mark.parametrize(("classes", "p"), [(3, 6), (4, 6), (4, 150)])
def test_a_penalised_multinomial_has_no_reference_class(l1_ratio, classes, p):
    from sklearn.linear_model import LogisticRegression

    rng = np.random.default_rng(classes)
    X = rng.normal(size=(120, p))
    y = np.argmax(X[:, :classes] + rng.gumbel(size=(120, classes)), axis=1)
    options = {"family": "multinomial", "penalty": 0.03, "l1_ratio": l1_ratio}
    fit, backwards = lk.glm(X, y, **options), lk.glm(X, -y, **options)
    assert_allclose(backwards.predict()[:, ::-1], fit.predict(), atol=1e-9)
    assert backwards.objective == pytest.approx(fit.objective)
    twin = LogisticRegression(C=1 / 3.6, solver="saga", tol=1e-9, max_iter=9999, l1_ratio=l1_ratio)
    if "penalty" in (known := twin.get_params()) and known["penalty"] == "l2":
        twin.set_params(penalty="elasticnet")
    assert_allclose(fit.predict(), twin.fit(X, y).predict_proba(X), atol=1e-5)


def repeated_entries(X):
    half = sparse.csr_array(X / 2)
    parts = half.data.repeat(2), half.indices.repeat(2), 2 * half.indptr
    return sparse.csr_array(parts, shape=X.shape)


@pytest.mark.parametrize("l1_ratio", [0, 0.5])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(("n", "filled"), [(50, 1), (50, 0.2), (400, 0.02)])
def test_the_way_that_wide_data_are_held_does_not_matter(l1_ratio, intercept, n, filled):
    rng = np.random.default_rng(1)
    X, y = problem("poisson", "log", n, 501)
    X = ((X + 20) * (rng.random(X.shape) < filled)).astype(np.float32).astype(float)
    X[1], weights = X[0], rng.integers(0, 3, n)
    options = {"penalty": 0.05, "l1_ratio": l1_ratio, "intercept": intercept, "weights": weights}
    fit = lk.glm(X, y, "poisson", **options)
    assert_minimum(fit, X, y, weights)
    missing = np.where(weights[:, None] > 0, X, np.nan)
    forms = [np.asfortranarray, np.float32, pd.DataFrame, sparse.csc_array, repeated_entries]
    for held in [
        missing,
        *(form(missing) for form in forms),
        np.repeat(missing, 2, axis=1)[:, ::2],
    ]:
        other = lk.glm(held, y, "poisson", **options)
        assert_allclose(other.coef, fit.coef, atol=1e-7)
        assert_allclose(other.predict(held)[weights > 0], fit.predict(), rtol=1e-7)


@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize("numbers", [2, 400])
def test_wide_formulas_with_factors(l1_ratio, numbers):
    X, y = problem("binomial", "logit", 150, numbers + 3)
    levels = np.arange(150) % 140
    frame = pd.DataFrame(X).add_prefix("x").assign(y=y, g=pd.Categorical(levels))
    fit = lk.glm("y ~ . + g:x0", frame, "binomial", penalty=0.002, l1_ratio=l1_ratio)
    coded = np.eye(140)[levels, 1:]
    assert_minimum(fit, np.column_stack([X, coded, coded * X[:, :1]]), y)


def test_ridge_keeps_small_columns_beside_a_huge_one():
    X, y = problem("gaussian", "identity", 30, 400)
    X[:, 5] *= 1e8
    centred, root = X - X.mean(axis=0), np.sqrt(30 * 0.1) * np.eye(400)
    scales = np.abs(centred).max(axis=0)
    want = np.linalg.lstsq(np.vstack([centred, root]) / scales, np.pad(y, (0, 400)))[0] / scales
    assert_allclose(lk.glm(X, y, penalty=0.1).coef[1:], want, rtol=1e-6)


@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize("family", ["gaussian", "negative_binomial", "multinomial"])
def test_a_wide_path_equals_that_from_the_whole_information(family, l1_ratio):
    X, y = problem(family, "identity" if family == "gaussian" else "log", 30, 160)
    y = {"gaussian": y - y.mean(), "negative_binomial": y**2}.get(family, y)
    frame = pd.DataFrame(X).add_prefix("x").assign(y=y)
    options = {"family": family, "l1_ratio": l1_ratio, "penalties": 6, "weakest": 0.1}
    path = lk.glm_path("y ~ .", frame, **options, folds=3, rng=0)
    streamed = lk.glm_path("y ~ .", lambda: [frame], **options)
    assert_allclose(path.penalties, streamed.penalties, rtol=1e-8)
    assert_allclose(path.coefs, streamed.coefs, atol=1e-5)
    assert np.isfinite(path.test_loss).all()


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_a_penalty_lifts_the_limit_on_coefficients(l1_ratio, tmp_path):
    X, y = problem("binomial", "logit", 40, 13_000)
    with pytest.raises(lk.InputError, match="A penalised fit in memory may have more"):
        lk.glm(X, y, "binomial")
    fit = GLMClassifier(penalty=0.01, l1_ratio=l1_ratio).fit(X, y).model_
    assert_minimum(fit, X, y)
    with lk.set_threads(1):
        assert_array_equal(lk.glm(X, y, "binomial", penalty=0.01, l1_ratio=l1_ratio).coef, fit.coef)
    assert fit.names[np.abs(fit.coef).argmax()] in str(fit).split()
    assert len(str(fit).splitlines()) < 70
    fit.save(tmp_path / "fit.json")
    assert (tmp_path / "fit.json").stat().st_size < 50 * 13_000
    assert_array_equal(lk.load(tmp_path / "fit.json").predict(X), fit.predict(X))
    with pytest.raises(lk.InputError, match="limit is 3,000,000"):
        lk.glm(sparse.csr_array((2, 4_000_000)), [0, 1], penalty=1)


@pytest.mark.parametrize("family", ["gamma", "inverse_gaussian", "negative_binomial"])
def test_a_weak_lasso_converges_however_badly_the_model_fits(family):
    for seed in range(10):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(100, 5))
        y = np.ceil(rng.gamma(2, 1000 * np.exp(X[:, 0] / 2)))
        options = {"penalty": 1e-6, "l1_ratio": 1} | oracles.OPTIONS.get(family, {})
        assert_minimum(lk.glm(X, y, family, "log", intercept=False, **options), X, y, share=0.01)


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_a_minimum_on_the_boundary_is_reached(l1_ratio):
    x = np.arange(12.0)
    y = np.array([0, 0, 0, 0, 1, 0, 2, 3, 5, 6, 9, 12])
    path = lk.glm_path(x, y, "poisson", "identity", penalties=[50, 0.1, 0.01], l1_ratio=l1_ratio)
    assert [fit.status for fit in path] == ["converged", "boundary", "boundary"]
    for fit in path[1:]:
        # With the first mean at zero, one equation is left.
        slope = optimize.brentq(
            lambda b, pull: x.mean() - y.mean() / b + pull * (1 if l1_ratio else b),
            0.1,
            9,
            (fit.penalty,),
        )
        assert_allclose(fit.coef, [0, slope], atol=1e-7)


@pytest.mark.parametrize(("family", "link"), [*MODELS[:5], ("tweedie", "log")])
@pytest.mark.parametrize("l1_ratio", [0.3, 1])
@pytest.mark.parametrize("intercept", [True, False])
def test_every_fit_of_a_screened_path_is_a_minimum(family, link, l1_ratio, intercept):
    X, y = problem(family, link, 60, 900)
    X[:, 10], X[:, 11] = X[:, 0], 0
    weights = np.random.default_rng(0).integers(0, 3, 60)
    options = {"l1_ratio": l1_ratio, "intercept": intercept, "weights": weights}
    options |= oracles.OPTIONS.get(family, {})
    path = lk.glm_path(X, y, family, link, penalties=35, weakest=1e-3, **options)
    for k in range(35):
        assert_minimum(path[k], X, y, weights, share=1e-3)
    single = lk.glm(X, y, family, link, penalty=path.penalties[30], **options)
    assert_allclose(path[30].predict(scale="link"), single.predict(scale="link"), atol=1e-5)
    assert path[30].objective == pytest.approx(single.objective, rel=1e-7)
    assert path[30].deviance == pytest.approx(single.deviance, rel=1e-4)
    given = lk.glm_path(X, y, family, link, penalties=path.penalties, **options)
    assert given[30].objective == pytest.approx(single.objective, rel=1e-7)


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_a_wide_path_takes_a_spline_as_its_columns(l1_ratio):
    X, y = problem("poisson", "log", 60, 700)
    data = {f"x{j}": column for j, column in enumerate(X.T)} | {"y": y}
    options = {"family": "poisson", "l1_ratio": l1_ratio, "penalties": 35, "weakest": 1e-3}
    path = lk.glm_path("y ~ bs(x0, df=6) + . - x0", data, **options)
    plain = lk.glm_path(np.asarray(path[0].model_matrix())[:, 1:], y, **options)
    assert_allclose(path[34].predict(scale="link"), plain[34].predict(scale="link"), atol=1e-5)
