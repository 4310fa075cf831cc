import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn
from pytest import approx  # noqa: PT013
from sklearn import config_context, linear_model, metrics, neighbors
from sklearn.compose import make_column_transformer
from sklearn.feature_selection import SelectFromModel
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    check_estimator,
)

import likely as lk
from likely.sklearn import GLMClassifier, GLMRegressor, KNNClassifier, KNNRegressor
from references import dataset

RNG = np.random.default_rng(0)
X = RNG.normal(size=(200, 3))
COUNTS = RNG.poisson(np.exp(X @ [0.5, -0.3, 0]))


# The checks fit separated classes and more columns than rows, which rightly warn.
@pytest.mark.filterwarnings(
    "ignore::likely.AliasWarning",
    "ignore::likely.SeparationWarning",
    "ignore::sklearn.exceptions.SkipTestWarning",
)
@pytest.mark.parametrize(
    "estimator",
    [
        GLMRegressor(),
        GLMRegressor("poisson", penalty=0.01, l1_ratio=0.5),
        GLMClassifier(),
        GLMClassifier(penalty=0.01),
        GLMClassifier(class_weight="balanced"),
        KNNRegressor(),
        KNNClassifier(),
    ],
    ids=repr,
)
def test_scikit_learns_own_checks_pass(estimator):
    results = check_estimator(estimator, on_fail=None)
    assert len(results) > 40
    failed = {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}
    assert not failed
    check_dataframe_column_names_consistency(type(estimator).__name__, estimator)


def test_answers_match_scikit_learns_estimators():
    weights, labels = RNG.uniform(0.5, 2, 200), np.array(["x", "b", "k"])[np.minimum(COUNTS, 2)]
    logistic = linear_model.LogisticRegression(C=np.inf, tol=1e-12)
    for ours, theirs, y in [
        (GLMRegressor(), linear_model.LinearRegression(), COUNTS),
        (
            GLMRegressor("poisson", penalty=0.1),
            linear_model.PoissonRegressor(alpha=0.1, tol=1e-12),
            COUNTS,
        ),
        (GLMRegressor(penalty=0.1, l1_ratio=0.5), linear_model.ElasticNet(0.1, tol=1e-12), COUNTS),
        (GLMClassifier(), logistic, COUNTS > 0),
    ]:
        ours.fit(X, y, sample_weight=weights)
        theirs.fit(X, y, sample_weight=weights)
        assert ours.coef_ == approx(theirs.coef_, abs=1e-6)
        assert ours.intercept_ == approx(theirs.intercept_, abs=1e-6)
    for ours, theirs in [
        (GLMClassifier(), logistic),
        (KNNClassifier(7), neighbors.KNeighborsClassifier(7)),
    ]:
        want = theirs.fit(X, labels).predict_proba(X + 0.1)
        assert ours.fit(X, labels).predict_proba(X + 0.1) == approx(want, abs=1e-6)
        assert (ours.predict(X + 0.1) == theirs.predict(X + 0.1)).all()


@pytest.mark.parametrize(
    ("estimator", "grid", "best"),
    [
        (GLMRegressor("poisson"), {"glmregressor__penalty": [100, 0.01]}, 0.01),
        (GLMClassifier(), {"glmclassifier__penalty": [100, 0.01]}, 0.01),
        (KNNRegressor(), {"knnregressor__k": [130, 15]}, 15),
        (KNNClassifier(), {"knnclassifier__k": [130, 15]}, 15),
    ],
)
def test_a_pipeline_in_a_grid_search(estimator, grid, best):
    search = GridSearchCV(make_pipeline(StandardScaler(), estimator), grid, cv=3)
    assert list(search.fit(X, (COUNTS > 0).astype(int)).best_params_.values()) == [best]


def test_frames_may_hold_categories():
    claims = dataset("insurance.csv")
    features, holders = claims[["Group", "Age"]], claims["Holders"]
    estimator = GLMRegressor("poisson").fit(features, claims["Claims"], exposure=holders)
    direct = lk.glm("Claims ~ Group + Age", claims, "poisson", exposure="Holders")
    assert estimator.predict(features, exposure=holders) == approx(direct.predict())
    assert estimator.model_.names == direct.names


@pytest.mark.parametrize("kind", [GLMClassifier, KNNClassifier])
def test_frames_and_labels_of_any_library(kind):
    labels = np.array(["x", "b", "k"])[np.minimum(COUNTS, 2)]
    want, columns = kind().fit(X, labels).predict_proba(X), dict(zip("uvw", X.T, strict=True))
    for frame, y in [
        (pd.DataFrame(columns), pd.Series(pd.Categorical(labels, ["x", "unused", "k", "b"]))),
        (pd.DataFrame(columns).convert_dtypes(), pd.Series(labels, dtype="string")),
        (pl.DataFrame(columns), pl.Series(labels)),
        (pa.table(columns), pa.chunked_array([labels])),
    ]:
        estimator = kind().fit(frame, y)
        assert estimator.classes_.tolist() == ["b", "k", "x"]
        assert estimator.predict_proba(frame) == approx(want)
    with pytest.raises(lk.InputError, match=r"y\[199\]"):
        kind().fit(X, pd.Series([*labels[1:], None]))


def test_separated_classes_still_get_a_prediction_for_every_row():
    x, y = pd.DataFrame({"x": [0.0, 1, 2, 5, 6, 7]}), [0, 0, 0, 1, 1, 1]
    with pytest.warns(lk.SeparationWarning) as caught:
        estimator = GLMClassifier().fit(x, y)
    assert "Firth" in str(caught[-1].message)
    assert estimator.predict(pd.DataFrame({"x": [3.0, 4.0]})).tolist() == [0, 1]


@pytest.mark.parametrize("role", ["exposure", "offset"])
@pytest.mark.parametrize("piped", [False, True])
def test_a_search_scores_with_the_exposure(role, piped):
    rng = np.random.default_rng(1)
    years = rng.uniform(1, 9, 200)
    y, given = (
        rng.poisson(years * np.exp(X[:, 0] / 2)),
        years if role == "exposure" else np.log(years),
    )

    def score(train, test):
        peer = linear_model.PoissonRegressor(alpha=0.1 / years[train].mean(), tol=1e-12)
        rate = peer.fit(X[train], (y / years)[train], years[train]).predict(X[test])
        return metrics.r2_score(y[test], rate * years[test])

    want = np.mean([score(*fold) for fold in KFold().split(X)])
    model, prefix = GLMRegressor("poisson"), "glmregressor__" * piped
    if piped:
        first = make_column_transformer(
            (StandardScaler(with_std=False), [0]),
            remainder="passthrough",
            verbose_feature_names_out=False,
        )
        model = make_pipeline(first.set_output(transform="pandas"), model)
    search = GridSearchCV(model, {f"{prefix}penalty": [10, 0.1]})
    frame = pd.DataFrame(X, columns=list("uvw"))
    search.fit(frame.assign(t=given), y, **{prefix + role: "t"})
    assert search.best_score_ == approx(want)
    if piped and tuple(map(int, sklearn.__version__.split(".")[:2])) < (1, 8):
        pytest.skip("The default scorer of this scikit-learn routes nothing through a pipeline.")
    with config_context(enable_metadata_routing=True):
        assert search.fit(frame, y, **{role: given}).best_score_ == approx(want)
    with pytest.raises(lk.InputError, match="column of X"):
        search.best_estimator_.score(frame, y)


def test_a_lasso_selects_as_scikit_learns_does_at_its_threshold():
    y = X @ [5, 0.5, 0]
    ours = SelectFromModel(GLMRegressor(penalty=0.1, l1_ratio=1), threshold=1e-5).fit(X, y)
    assert ours.get_support().tolist() == [True, True, False]


@pytest.mark.parametrize(
    "y",
    [
        np.array(["x", "b"]),
        np.array([b"\xff", b"a"]),
        np.array([7, 3], "u2"),
        np.array([7, 3], "f4"),
        np.array([True, False]),
        np.array(["2021-03-01", "2020-01-01"], "M8[D]"),
    ],
)
def test_classes_keep_the_type_of_the_labels(y):
    classes = lk.knn_classifier([0, 1], y, 1).classes
    assert (classes.dtype, classes.tolist()) == (y.dtype, y[::-1].tolist())
