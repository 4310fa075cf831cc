"""Every family and link against plain Fisher scoring, and what the answer must not depend on."""

import numpy as np
import pytest
from glm_oracles import (
    LINKS,
    OPTIONS,
    VARIANCES,
    deviance,
    policies,
    scoring,
    simulate,
    with_intercept,
)
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, sparse, special, stats

import likely as lk

USUAL = [
    ("gaussian", "identity"),
    ("binomial", "logit"),
    ("binomial", "probit"),
    ("poisson", "log"),
    ("gamma", "inverse"),
    ("tweedie", "log"),
]


def fit_of(X, y, family, link, **options):
    return lk.glm(X, y, family, link, **OPTIONS.get(family, {}), **options)


@pytest.mark.parametrize("link", LINKS)
@pytest.mark.parametrize("family", VARIANCES)
def test_each_family_and_link_solves_its_score_equations(family, link):
    rng = np.random.default_rng(1)
    X, y = simulate(family, link, 1500, 3, rng)
    weights, offset = rng.uniform(0.5, 2, len(y)), rng.uniform(0, 0.02, len(y))
    fit = fit_of(X, y, family, link, weights=weights, offset=offset)
    coef, se, mean = scoring(with_intercept(X), y, family, link, fit.coef * 1.01, weights, offset)
    assert_allclose(fit.coef, coef, rtol=1e-9)
    assert_allclose(fit.se, se, rtol=1e-9)
    assert_allclose(fit.predict(), mean, rtol=1e-9)
    assert_allclose(fit.deviance, deviance(y, mean, family, weights), rtol=1e-8)
    null = scoring(np.ones((len(y), 1)), y, family, link, fit.coef[:1], weights, offset)[2]
    assert_allclose(fit.null_deviance, deviance(y, null, family, weights), rtol=1e-8)


@pytest.mark.parametrize(("family", "link"), USUAL)
@pytest.mark.parametrize("shape", [(70_001, 3), (20_011, 37)])
def test_fits_that_start_from_a_sample_are_as_exact(family, link, shape):
    X, y = simulate(family, link, *shape, np.random.default_rng(2))
    order = np.argsort(y, kind="stable")
    for rows in (slice(None), order):
        fit = fit_of(X[rows], y[rows], family, link)
        coef, se, _ = scoring(with_intercept(X), y, family, link, fit.coef, steps=3)
        assert_allclose(fit.coef, coef, rtol=0, atol=1e-7 * se.min())
        assert_allclose(fit.se, se, rtol=1e-9)
        assert_allclose(fit.null_deviance, fit_of(X[:, :0], y, family, link).deviance, rtol=1e-12)


@pytest.mark.parametrize("width", [1, 7, 8, 9, 20, 140])
def test_every_layout_of_a_matrix_gives_the_same_fit(width):
    rng = np.random.default_rng(width)
    X = rng.integers(0, 4, (1003, width)) * (rng.random((1003, width)) < 0.3)
    y = rng.poisson(2, len(X))
    want = scoring(with_intercept(X), y, "poisson", "log", np.eye(width + 1)[0], steps=8)
    wide = np.repeat(np.repeat(X.astype(float), 2, axis=0), 3, axis=1)
    layouts = [
        X.astype(kind, order=order)
        for kind in ("f8", "f4", "i1", "u2", "f2", ">f8")
        for order in "CF"
    ]
    layouts += [
        wide[::2, ::3],
        X[::-1, ::-1].astype(float)[::-1, ::-1],
        X[::-1].astype(float)[::-1],
        X.tolist(),
    ]
    layouts += [kind(X) for kind in (sparse.csr_array, sparse.csc_matrix, sparse.coo_array)]
    for layout in layouts:
        fit = lk.glm(layout, y, "poisson")
        assert_allclose([fit.coef, fit.se], want[:2], rtol=1e-9, atol=1e-13)
        assert_allclose(fit.predict(layout), want[2], rtol=1e-10)
        assert_allclose(fit.leverage().sum(), width + 1)


@pytest.mark.parametrize(("family", "link"), USUAL)
def test_order_origin_and_units_change_nothing(family, link):
    rng = np.random.default_rng(3)
    X, y = simulate(family, link, 400, 3, rng)
    X = np.round(X * 1024) / 1024
    fit = fit_of(X, y, family, link)
    order, shifts, scales = (
        rng.permutation(len(y)),
        np.array([1.7e9, -3e4, 0]),
        np.array([1, 2.0**-200, 2.0**150]),
    )
    moved = fit_of(((X + shifts) * scales)[order], y[order], family, link)
    assert_allclose(moved.coef[1:] * scales, fit.coef[1:], rtol=1e-9)
    assert_allclose(moved.se[1:] * scales, fit.se[1:], rtol=1e-9)
    assert_allclose(moved.predict_interval(), fit.predict_interval().iloc[order], rtol=1e-8)
    assert_allclose(moved.robust("hc3").se[1:] * scales, fit.robust("hc3").se[1:], rtol=1e-8)


def test_nearly_dependent_columns_keep_their_digits():
    X, y = simulate("poisson", "log", 3000, 3, np.random.default_rng(4))
    X = np.round(X * 256) / 256
    fit = lk.glm(X, y, "poisson")
    close = lk.glm(np.column_stack([X[:, :2], X[:, 0] + 2.0**-24 * X[:, 2]]), y, "poisson")
    assert_allclose(
        [close.coef[3], close.se[3]], np.array([fit.coef[3], fit.se[3]]) * 2**24, rtol=1e-8
    )
    assert_allclose(close.leverage(), fit.leverage(), rtol=1e-7)
    assert_allclose(
        close.confint(method="profile")[3], fit.confint(method="profile")[3] * 2**24, rtol=1e-6
    )


def test_a_large_offset_only_moves_the_intercept():
    X, y = simulate("poisson", "log", 500, 2, np.random.default_rng(5))
    fit, moved = (lk.glm(X, y, "poisson", offset=np.full(500, c)) for c in (0, 5000))
    assert_allclose(moved.coef + np.eye(3)[0] * 5000, fit.coef, rtol=1e-9)
    assert_allclose(moved.null_deviance, fit.null_deviance, rtol=1e-10)


@pytest.mark.parametrize("scale", [1e-30, 1e30])
@pytest.mark.parametrize(
    ("family", "link", "power"),
    [
        ("gamma", "inverse", -1),
        ("gamma", "identity", 1),
        ("gaussian", "sqrt", 0.5),
        ("inverse_gaussian", "inverse_squared", -2),
    ],
)
def test_the_units_of_the_response_change_nothing(family, link, power, scale):
    X, y = simulate(family, link, 300, 2, np.random.default_rng(6))
    fit, scaled = fit_of(X, y, family, link), fit_of(X, y * scale, family, link)
    assert_allclose(
        [scaled.coef, scaled.se], np.array([fit.coef, fit.se]) * scale**power, rtol=1e-9
    )


@pytest.mark.parametrize(
    ("response", "family"),
    [
        ("cost", "gaussian"),
        ("cost", "gamma"),
        ("lapsed", "binomial"),
        ("claims", "quasipoisson"),
        ("claims", "negative_binomial"),
        ("plan", "multinomial"),
    ],
)
def test_frequencies_equal_repeated_rows(response, family):
    rng = np.random.default_rng(7)
    frame = policies(200, rng).assign(count=rng.integers(0, 4, 200), w=rng.uniform(1, 2, 200))
    formula, options = f"{response} ~ bs(age, df=4) + region", {"family": family, "weights": "w"}
    fit = lk.glm(formula, frame, frequencies="count", **options)
    repeated = lk.glm(formula, frame.loc[frame.index.repeat(frame["count"])], **options)
    for key in ("coef", "se", "deviance", "null_deviance", "loglik", "bic", "nobs", "df_resid"):
        assert_allclose(getattr(fit, key), getattr(repeated, key), rtol=1e-9, err_msg=key)
    for options in ({"kind": "hc1"}, {"kind": "hc3"}, {"cluster": "broker"}):
        assert_allclose(fit.robust(**options).se, repeated.robust(**options).se, rtol=1e-8)
    counts = frame["count"].to_numpy()[fit.rows]
    assert_allclose(np.repeat(fit.cooks_distance(), counts), repeated.cooks_distance(), rtol=1e-7)


def test_results_are_the_same_bits_on_any_thread_count():
    frame = policies(60_000, np.random.default_rng(8))
    fits = []
    for threads in (1, 2, 5):
        with lk.set_threads(threads):
            fit = lk.glm(
                "claims ~ age * region + cover", frame, "negative_binomial", exposure="years"
            )
            fits.append([*fit.coef, *fit.se, fit.loglik, *fit.robust(cluster="broker").se])
    assert_array_equal(fits, [fits[0]] * 3)


@pytest.mark.parametrize("theta", [0.05, 3, 400])
@pytest.mark.parametrize("n", [300, 30_000])
def test_theta_maximises_the_likelihood(theta, n):
    rng = np.random.default_rng(9)
    x = rng.normal(size=n)
    y = rng.poisson(rng.gamma(theta, np.exp(5 + 0.3 * x) / theta))
    fit = lk.glm(x, y, "negative_binomial")

    def loglik(t):
        return stats.nbinom.logpmf(y, t, t / (t + fit.predict())).sum()

    best = optimize.minimize_scalar(
        lambda s: -loglik(np.exp(s)), bracket=np.log([theta, 1.1 * theta])
    )
    assert_allclose([fit.theta, fit.loglik], [np.exp(best.x), -best.fun], rtol=1e-5)
    assert_allclose(fit.loglik, loglik(fit.theta), rtol=1e-10)
    assert_allclose(fit.coef, lk.glm(x, y, "negative_binomial", theta=fit.theta).coef, rtol=1e-9)


def test_a_misfit_far_in_the_tail_keeps_its_likelihood():
    rng = np.random.default_rng(10)
    x = np.hstack([rng.normal(size=100_000), -60])
    y = np.hstack([rng.normal(size=100_000) < x[:-1], True])
    fit = lk.glm(x, y, "binomial", "probit")
    eta = fit.predict(scale="link")
    assert eta[-1] < -40
    assert_allclose(fit.loglik, special.log_ndtr(np.where(y, eta, -eta)).sum(), rtol=1e-12)


@pytest.mark.parametrize(
    ("family", "link"),
    [("binomial", "log"), ("binomial", "identity"), ("poisson", "identity"), ("poisson", "sqrt")],
)
def test_maxima_on_the_boundary_are_reached(family, link):
    rng, statuses = np.random.default_rng(11), set()
    for _ in range(25):
        X = rng.integers(0, 6, (30, 2)).astype(float)
        mean = X.mean(axis=1) ** 2 / 25
        y = rng.poisson(4 * mean) if family == "poisson" else rng.random(30) < 1.3 * mean + 0.05
        fit, design = lk.glm(X, y, family, link), with_intercept(X)
        statuses.add(fit.status)
        eta = design @ fit.coef
        low, high = (-np.inf, 0) if link == "log" else (0, 1 if family == "binomial" else np.inf)
        assert low - 1e-12 <= eta.min() <= eta.max() <= high + 1e-12
        # At a maximum the score is a sum of outward pushes on the rows at the edge.
        mean, slope = (f(np.clip(eta, low + 1e-14, high - 1e-14)) for f in LINKS[link])
        score = design.T @ ((y - mean) * slope / VARIANCES[family](mean))
        pushes = np.vstack([-design[eta < low + 1e-6], design[eta > high - 1e-6]])
        assert (fit.status == "boundary") == (len(pushes) > 0)
        assert optimize.nnls(np.vstack([pushes, np.zeros(3)]).T, score)[1] < 1e-5
    assert "boundary" in statuses


def test_a_likelihood_with_no_maximum_raises():
    with pytest.raises(lk.ConvergenceError, match="no maximum"):
        lk.glm([0, 0, 0, 1, 1, 1], [-1, -2, -1, 3, 4, 5], "gaussian", "log")
    with pytest.raises(lk.ConvergenceError, match="valid mean"):
        lk.glm([-1, 1, 2], [1, 2, 3], "gamma", "identity", intercept=False)


def test_a_huge_predictor_in_some_rows_does_not_stop_the_fit_early():
    y, offset = np.array([0.8, 0.3, 0.2, 0.4, 0.6]), np.array([1e30, 1e30, 0, 0, 0])
    # The first two rows carry no information, so the rest give their mean.
    fit = lk.glm(np.empty((5, 0)), y, "gamma", "identity", offset=offset)
    assert fit.coef[0] == pytest.approx(0.4, rel=1e-9)


def test_tweedie_quantile_residuals_are_normal_when_claims_are_many():
    rng = np.random.default_rng(0)
    y = rng.gamma(rng.poisson(1e7, 2000), 1.0)
    fit = lk.glm(np.empty((2000, 0)), y, "tweedie", power=1.5)
    assert_allclose(fit.residuals("quantile"), (y - y.mean()) / y.std(ddof=1), atol=5e-3)


@pytest.mark.parametrize("family", ["poisson", "binomial", "negative_binomial"])
def test_identity_links_reach_the_edge_among_many_rows(family):
    for seed in range(25):
        rng = np.random.default_rng(seed)
        X = np.column_stack([rng.normal(size=2000), rng.random((2000, 4)) < 0.3])
        y = rng.poisson(np.exp(X[:, 0] / 2 + X[:, 1] - 1) * rng.gamma(0.7, 1 / 0.7, 2000))
        y = y > 0 if family == "binomial" else y
        fit = lk.glm(X, y, family, "identity")
        mean, design = with_intercept(X) @ fit.coef, with_intercept(X)
        variance = {"poisson": mean, "binomial": mean * (1 - mean)}.get(family)
        variance = mean + mean**2 / fit.theta if variance is None else variance
        pushes = np.vstack([-design[mean < 1e-6], design[1 - mean < 1e-6], np.zeros(6)])
        pushes = pushes if family == "binomial" else np.vstack([-design[mean < 1e-6], np.zeros(6)])
        assert optimize.nnls(pushes.T, design.T @ ((y - mean) / variance))[1] < 1e-3


@pytest.mark.parametrize(("origin", "shared"), [(0, 0), (3, 0), (0, 1)])
def test_many_columns_steered_by_their_variances_or_by_a_sample(origin, shared):
    rng = np.random.default_rng(0)
    X, y = simulate("poisson", "log", 32_000, 140, rng)
    X = X + origin + shared * rng.normal(size=(len(X), 1))
    fit = lk.glm(X, y, "poisson")
    coef, se, _ = scoring(with_intercept(X), y, "poisson", "log", fit.coef, steps=1)
    assert_allclose(fit.coef, coef, atol=1e-9)
    assert_allclose(fit.se, se, rtol=1e-8)
