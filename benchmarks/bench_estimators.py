"""Estimators against the direct calls, validation against scikit-learn, decisions against NumPy."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats
from sklearn import linear_model, model_selection

import likely as lk
from likely.sklearn import GLMClassifier, GLMRegressor, KNNClassifier, KNNRegressor

#: An estimator may take a fifth longer than the call that it wraps.
WITHIN_A_FIFTH = 0.834


def problem(rows, columns):
    rng = np.random.default_rng(rows)
    X = rng.normal(size=(rows, columns))
    eta = X @ rng.normal(size=columns) / columns
    return X, rng.poisson(np.exp(eta)), (eta > rng.logistic(size=rows)).astype(int)


@pytest.mark.parametrize("kind", ["array", "pandas"])
@pytest.mark.parametrize("family", ["poisson", "binomial"])
def test_glm(race, family, kind):
    rows, columns = 500_000, 20
    X, counts, labels = problem(rows, columns)
    X = pd.DataFrame(X).add_prefix("x") if kind == "pandas" else X
    y = counts if family == "poisson" else labels
    y = pd.Series(y) if kind == "pandas" else y
    estimator = GLMRegressor(family) if family == "poisson" else GLMClassifier()
    predict = (
        estimator.predict if family == "poisson" else lambda X: estimator.predict_proba(X)[:, 1]
    )
    race(
        f"{type(estimator).__name__}, fit and predict, {rows:,} x {columns}, {kind}",
        lambda: (estimator.fit(X, y), predict(X))[1],
        {"direct call": lambda: lk.glm(X, y, family).predict(X)},
        np.allclose,
        WITHIN_A_FIFTH,
    )


@pytest.mark.parametrize("kind", ["array", "pandas"])
@pytest.mark.parametrize(
    ("estimator", "direct"),
    [(KNNRegressor(5), lk.knn_regressor), (KNNClassifier(5), lk.knn_classifier)],
)
def test_neighbours(race, estimator, direct, kind):
    rows = 200_000
    X, _, y = problem(rows, 3)
    X = pd.DataFrame(X).add_prefix("x") if kind == "pandas" else X
    race(
        f"{type(estimator).__name__}, fit and predict, {rows:,} x 3, {kind}",
        lambda: estimator.fit(X, y).predict(X),
        {"direct call": lambda: direct(X, y, 5).predict(X)},
        np.allclose,
        WITHIN_A_FIFTH,
    )


@pytest.mark.parametrize(("rows", "columns"), [(100, 4), (100_000, 15), (2_000_000, 4)])
def test_cross_validation(race, rows, columns):
    X, _, y = problem(rows, columns)

    def theirs(solver):
        scores = model_selection.cross_validate(
            linear_model.LogisticRegression(C=np.inf, solver=solver),
            X,
            y,
            cv=model_selection.PredefinedSplit(folds),
            scoring="neg_log_loss",
            return_train_score=True,
        )
        return -scores["test_score"].mean()

    folds = np.random.default_rng(0).permutation(rows) % 5
    race(
        f"Validation of a logistic model, 5 folds, {rows:,} x {columns}",
        lambda: lk.validate(lambda X, y: lk.glm(X, y, "binomial"), X, y, folds=folds).test_loss,
        {f"scikit-learn ({s})": lambda s=s: theirs(s) for s in ("lbfgs", "newton-cholesky")},
        lambda ours, theirs: ours == pytest.approx(theirs, rel=1e-3),
    )


def test_decide(race):
    rows = 1_000_000
    rng = np.random.default_rng(0)
    p, cost = rng.dirichlet(np.ones(4), rows), rng.random((4, 3))
    race(
        f"decide, {rows:,} cases of 4 states",
        lambda: lk.decide(p, cost),
        {"NumPy, unchecked": lambda: (p @ cost).argmin(axis=1)},
        np.array_equal,
    )


def test_expected_loss(race):
    rows = 1_000_000
    draws = np.random.default_rng(0).normal(size=rows)
    race(
        f"expected_loss, {rows:,} draws",
        lambda: lk.expected_loss(draws, 0.3, "absolute"),
        {"NumPy, unchecked": lambda: np.abs(draws - 0.3).mean()},
        np.allclose,
    )


def test_bayes_estimate(race):
    def loss(y, action):
        return np.maximum(4 * (y - action), action - y)

    def theirs():
        counts = np.arange(1_000_000.0)
        masses = stats.nbinom.pmf(counts, 2, 2 / 50_002)
        return optimize.minimize_scalar(lambda a: masses @ loss(counts, a), bounds=(0, 1e6)).x

    race(
        "bayes_estimate of a function, negative binomial with mean 50,000",
        lambda: lk.bayes_estimate(lk.NegativeBinomial(50_000, 2), loss),
        {"SciPy, sum and search": theirs},
        lambda ours, theirs: abs(ours - theirs) < 1,
    )


def test_learning_curve(race):
    X, y, _ = problem(100_000, 5)
    ridge, sizes = linear_model.Ridge(), [0.2, 0.5, 1.0]
    folds = model_selection.KFold(5, shuffle=True, random_state=0)
    options = {"cv": folds, "shuffle": True, "scoring": "neg_mean_squared_error"}
    race(
        "learning_curve of a ridge regression, 100,000 x 5",
        lambda: lk.learning_curve(ridge, X, y, sizes=sizes, folds=5, rng=0).test_loss,
        {
            "scikit-learn": lambda: model_selection.learning_curve(
                ridge, X, y, train_sizes=sizes, **options
            )
        },
        lambda ours, theirs: np.allclose(ours, -theirs[2].mean(axis=1), rtol=0.01),
    )
