"""What scikit-learn's tools take for granted in an estimator."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from pytest import approx  # noqa: PT013
from sklearn import config_context
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score

import likely as lk
from likely.sklearn import GLMClassifier, GLMRegressor

RNG = np.random.default_rng(0)
X = RNG.normal(size=(90, 2))
Y = X[:, 0] + RNG.normal(size=90)
LEVELS = np.tile([30, 10, 20], 30)
IRIS = load_iris(return_X_y=True)
separated = pytest.mark.filterwarnings("ignore::likely.SeparationWarning")


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_rare_dummy_is_zeros_and_ones(frame):
    flags = frame({"x": X[:, 0], "rare": np.arange(90) == 0})
    numbers = np.column_stack([X[:, 0], np.arange(90) == 0])
    ours, want = (
        cross_val_score(GLMRegressor(penalty=0.1), each, Y, error_score="raise")
        for each in (flags, numbers)
    )
    assert ours == approx(want)
    assert GLMRegressor(penalty=0.1).fit(flags[1:], Y[1:]).coef_.shape == (2,)


@pytest.mark.parametrize(
    "column", [pd.Categorical(LEVELS), LEVELS.astype(str).astype(object) + "a"]
)
def test_columns_named_by_integers_keep_their_types_and_count_by_position(column):
    named = pd.DataFrame({"x": X[:, 0], "g": column})
    model = GLMRegressor().fit(named.set_axis([7, 3], axis=1), Y)
    assert not hasattr(model, "feature_names_in_")
    want = GLMRegressor().fit(named, Y).predict(named)
    assert model.predict(named.set_axis([3, 7], axis=1)) == approx(want)


def test_a_search_survives_a_declared_level_that_a_fold_lacks():
    """y is 3x and small noise, so the weakest ridge wins."""
    x = np.tile(np.arange(6.0), 3)
    frame = pd.DataFrame({"x": x, "g": pd.Categorical(["rare"] + ["a", "b"] * 8 + ["a"])})
    search = GridSearchCV(GLMRegressor(), {"penalty": [100, 1, 0.01]}, cv=3)
    assert search.fit(frame, 3 * x + 0.1 * np.cos(np.arange(18))).best_params_ == {"penalty": 0.01}


def test_new_text_has_no_effect_and_gives_a_warning():
    frame = pd.DataFrame({"x": X[:, 0], "the town": np.array(list("abc"))[LEVELS // 10 - 1]})
    model = GLMClassifier().fit(frame, Y > 0)
    with pytest.warns(lk.DataWarning, match="'z' in 'the town'"):
        found = model.predict_proba(frame.assign(**{"the town": "z"}))
    assert found == approx(model.predict_proba(frame.assign(**{"the town": "a"})))


@separated
@pytest.mark.parametrize("scale", [1 / 150, 1e-12, 2.5])
def test_the_scale_of_fractional_weights_does_not_matter(scale):
    want = GLMClassifier().fit(*IRIS).predict_proba(IRIS[0])
    model = GLMClassifier().fit(*IRIS, sample_weight=np.full(150, scale))
    assert model.predict_proba(IRIS[0]) == approx(want, abs=1e-6)


@separated
@pytest.mark.parametrize("class_weight", [None, "balanced", {0: 0.2}])
def test_whole_weights_are_repeated_rows_under_separation(class_weight):
    x, y, counts = X[:30], X[:30, 0] > 0.3, np.arange(30) % 4
    weighted = GLMClassifier(class_weight=class_weight).fit(x, y, sample_weight=counts)
    repeated = GLMClassifier(class_weight=class_weight).fit(x.repeat(counts, 0), y.repeat(counts))
    assert weighted.coef_ == approx(repeated.coef_)


@pytest.mark.parametrize("link", ["cloglog", "log", "identity", "inverse", "probit"])
def test_the_decision_function_is_positive_for_the_second_class(link):
    x = np.repeat([[0.0], [1.0]], 20, axis=0)
    model = GLMClassifier(link=link).fit(x, [1] * 4 + [0] * 16 + [1] * 11 + [0] * 9)
    new = np.linspace(0, 1.1, 50)[:, None]
    assert ((model.decision_function(new) > 0) == model.predict(new)).all()
    assert model.predict([[0.0], [1.0]]).tolist() == [0, 1]
    assert 0 <= model.predict_proba([[9.0]]).min() <= 0.5


@pytest.mark.parametrize("class_weight", ["balanced", {"low": 3}, {"low": 0.1, "high": 0.7}])
def test_class_weights_are_scikit_learns(class_weight):
    y = np.where(Y > 0.8, "high", "low")
    want = LogisticRegression(C=np.inf, tol=1e-12, class_weight=class_weight).fit(X, y)
    assert GLMClassifier(class_weight=class_weight).fit(X, y).coef_ == approx(want.coef_, abs=1e-6)


@pytest.mark.parametrize("class_weight", ["even", {"typo": 2}, {True: -1}])
def test_bad_class_weights_are_named(class_weight):
    with pytest.raises(lk.InputError, match="class_weight"):
        GLMClassifier(class_weight=class_weight).fit(X, Y > 0)


@pytest.mark.parametrize(("routed", "scoring"), [(False, None), (False, "r2"), (True, "r2")])
def test_a_search_that_could_only_score_nan_stops(routed, scoring):
    search = GridSearchCV(GLMRegressor("poisson"), {"penalty": [9, 0.1]}, scoring=scoring)
    with (
        config_context(enable_metadata_routing=routed),
        pytest.raises(ValueError, match="every score would be NaN"),
    ):
        search.fit(X, LEVELS, exposure=np.ones(90))


def test_a_scorer_of_ones_own_may_supply_the_exposure():
    def scorer(model, x, y):
        return model.score(x, y, exposure=np.ones(len(y)))

    model, params = GLMRegressor("poisson"), {"exposure": np.ones(90)}
    scores = cross_val_score(model, X, LEVELS, scoring=scorer, params=params)
    assert scores == approx(cross_val_score(model, X, LEVELS))
