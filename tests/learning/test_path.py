import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special

import likely as lk

MEANS = {"gaussian": lambda eta: eta, "binomial": special.expit, "poisson": np.exp}


def problem(family, n=400, p=8, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, p)) + rng.normal(size=(n, 1)) + 3
    mean = MEANS[family](0.6 * (x[:, 0] - x[:, 1]))
    draws = {
        "gaussian": rng.normal,
        "binomial": lambda m: rng.binomial(1, m),
        "poisson": rng.poisson,
    }
    return x, draws[family](mean).astype(float)


@pytest.mark.parametrize("family", MEANS)
@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
@pytest.mark.parametrize(("n", "p"), [(400, 8), (30, 60), (9000, 40)])
def test_every_fit_meets_the_conditions_for_a_minimum(family, l1_ratio, n, p):
    x, y = problem(family, n, p)
    path = lk.glm_path(x, y, family, l1_ratio=l1_ratio, penalties=25)
    for penalty, (intercept, *rest) in zip(path.penalties, path.coefs, strict=True):
        coef = np.array(rest)
        residual = y - MEANS[family](intercept + x @ coef)
        pull = (x - x.mean(axis=0)).T @ residual / n - penalty * (1 - l1_ratio) * coef
        assert abs(residual.mean()) < 1e-6
        assert_allclose(pull[coef != 0], penalty * l1_ratio * np.sign(coef[coef != 0]), atol=2e-6)
        assert np.all(np.abs(pull[coef == 0]) <= penalty * l1_ratio + 2e-6)


def test_the_path_starts_where_the_first_coefficient_is_about_to_enter():
    x, y = problem("poisson")
    path = lk.glm_path(x, y, "poisson", l1_ratio=0.5)
    assert path.penalties[0] == pytest.approx(np.abs(x.T @ (y - y.mean())).max() / len(y) / 0.5)
    assert path.penalties[-1] == pytest.approx(1e-4 * path.penalties[0])
    assert path.table()["nonzero"].tolist()[:2] == [1, 2]


@pytest.mark.parametrize(
    "options",
    [
        {"family": "gamma", "link": "log"},
        {"family": "tweedie", "power": 1.5},
        {"family": "negative_binomial"},
        {"family": "multinomial"},
    ],
    ids=lambda options: options["family"],
)
def test_each_fit_is_that_of_glm(options):
    x, y = problem("poisson")
    y = np.minimum(y, 2) if options["family"] == "multinomial" else y**2 + ("link" in options)
    path = lk.glm_path(x, y, **options, l1_ratio=0.7, penalties=[0.001, 0.1, 0.01], folds=3, rng=0)
    assert_array_equal(path.penalties, [0.1, 0.01, 0.001])
    assert np.isfinite(path.test_loss).all()
    for fit in path:
        alone = lk.glm(x, y, **options, l1_ratio=0.7, penalty=fit.penalty)
        assert_allclose(fit.coef, alone.coef, atol=1e-5)
        assert fit.objective == pytest.approx(alone.objective, rel=1e-5)


def test_the_default_link_of_the_gamma_family_has_a_path():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(20_000, 1))
    y = rng.gamma(1.5, 1000 * np.exp(0.2 * x[:, 0]))
    path = lk.glm_path(x, y, "gamma", folds=5, rng=0)
    assert_allclose(path.coefs[-1], lk.glm(x, y, "gamma").coef, rtol=1e-3)


def test_cross_validation_equals_a_plain_loop():
    x, y = problem("poisson", p=3)
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(x, columns=list("abc")).assign(
        y=y, w=rng.integers(0, 4, len(y)), fold=rng.choice(list("pqrs"), len(y))
    )
    frame.loc[5, "a"] = np.nan
    options = {"family": "poisson", "weights": "w", "l1_ratio": 1, "missing": "drop"}
    path = lk.glm_path("y ~ .", frame, **options, penalties=6, folds="fold")
    assert path.names == ["Intercept", "a", "b", "c"]
    frame = frame.dropna()
    for penalty, loss, se in zip(path.penalties, path.test_loss, path.test_se, strict=True):
        means, weights = [], []
        for name, test in frame.groupby("fold"):
            train = frame[frame["fold"] != name]
            mean = lk.glm("y ~ a + b + c", train, **options, penalty=penalty).predict(test)
            means.append(np.average(2 * special.kl_div(test["y"], mean), weights=test["w"]))
            weights.append(test["w"].sum())
        assert loss == pytest.approx(np.average(means, weights=weights), rel=1e-4)
        spread = np.average((np.array(means) - loss) ** 2, weights=weights)
        assert se == pytest.approx(np.sqrt(spread / 3), rel=1e-3)
    assert path.best is path[path.test_loss.argmin()]


def test_the_choice_keeps_the_signal_and_drops_most_noise():
    x, y = problem("binomial", 1500, 40)
    path = lk.glm_path(x, y, "binomial", folds=5, rule="one_se", stratify=True, rng=0)
    kept = np.flatnonzero(path.best.coef[1:])
    assert {0, 1} <= set(kept)
    assert len(kept) < 10
    assert path.best.penalty > path.penalties[path.test_loss.argmin()]
    assert_array_equal(pickle.loads(pickle.dumps(path)).predict(x), path.best.predict(x))
    assert "5 folds, stratified" in path.summary()


def test_a_level_that_only_a_test_fold_has_is_not_fatal():
    x, y = problem("gaussian", 60, 2)
    frame = {
        "y": y,
        "x": x[:, 0],
        "g": ["rare"] + ["a", "b"] * 29 + ["a"],
        "id": np.arange(60) // 3,
    }
    assert np.isfinite(lk.glm_path("y ~ x + g", frame, folds=4, groups="id", rng=0).test_loss).all()


def test_sparse_and_streamed_data_give_the_same_path():
    x, y = problem("poisson")
    x[x < 4] = 0
    path = lk.glm_path(x, y, "poisson", penalties=10, folds=3, rng=0)
    thin = lk.glm_path(sparse.csr_array(x), y, "poisson", penalties=10, folds=3, rng=0)
    assert_allclose(thin.test_loss, path.test_loss, rtol=1e-4)
    frame = pd.DataFrame(x).add_prefix("x").assign(y=y)
    streamed = lk.glm_path("y ~ .", lambda: [frame[:90], frame[90:]], "poisson", penalties=10)
    assert_allclose(streamed.coefs, path.coefs, atol=1e-5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"penalties": 0}, "from 1 to"),
        ({"penalties": [1, -1]}, "positive and finite"),
        ({"weakest": 2}, "weakest must"),
        ({"l1_ratio": 2}, "l1_ratio"),
        ({"folds": 1}, "folds must"),
        ({"folds": [0, 1]}, "folds has 2 rows"),
        ({"stratify": True}, "need folds"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(lk.InputError, match=message):
        lk.glm_path(*problem("gaussian"), **options)


def test_no_penalty_is_chosen_without_folds():
    with pytest.raises(lk.InputError, match="folds=10"):
        _ = lk.glm_path(*problem("gaussian")).best
