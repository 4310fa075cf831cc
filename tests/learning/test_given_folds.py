"""Folds that the user chooses, and the scores that go with a loss."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx  # noqa: PT013
from sklearn import metrics
from sklearn import model_selection as ms
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.svm import LinearSVC

import likely as lk

RNG = np.random.default_rng(0)
X = RNG.normal(size=(120, 2))
Y = X[:, 0] + RNG.normal(size=120)
FRAME = pd.DataFrame({"u": X[:, 0], "v": X[:, 1], "y": Y})
TEST = np.arange(120) >= 80
GROUPS = np.arange(120) // 6


@pytest.mark.parametrize(
    "folds",
    [
        TEST,
        pd.Series(TEST, dtype="boolean"),
        np.where(TEST, 3, -1),
        np.where(TEST, 0.0, -1),
        ms.PredefinedSplit(np.where(TEST, 0, -1)),
        [(np.arange(80), np.arange(80, 120))],
    ],
)
def test_a_mask_or_fold_minus_one_is_a_single_split(folds):
    result = lk.validate("y ~ u + v", FRAME, folds=folds)
    predicted = LinearRegression().fit(X[~TEST], Y[~TEST]).predict(X[TEST])
    assert result.folds.tolist() == [-1] * 80 + [0] * 40
    assert result.losses[TEST] == approx((predicted - Y[TEST]) ** 2)
    assert result.test_r2 == approx(metrics.r2_score(Y[TEST], predicted))
    assert result.train_r2 == approx(LinearRegression().fit(X[:80], Y[:80]).score(X[:80], Y[:80]))
    path = lk.glm_path(X, Y, penalties=[10, 1e-9], folds=folds, rule="one_se", rng=0)
    assert path.test_loss[1] == approx(result.test_loss, rel=1e-4)
    assert path.test_se[1] == approx(result.test_se, rel=0.4)


def test_the_folds_of_a_result_can_be_passed_again():
    first = lk.validate("y ~ u", FRAME, holdout=0.25, rng=0)
    again = lk.validate("y ~ .", FRAME.drop(columns="v").assign(k=first.folds), folds="k")
    assert (again.train_loss, again.test_loss) == approx((first.train_loss, first.test_loss))


@pytest.mark.parametrize(
    "splitter",
    [
        ms.KFold(4),
        ms.TimeSeriesSplit(3, gap=5),
        ms.ShuffleSplit(5, train_size=0.5, test_size=0.3, random_state=0),
        ms.RepeatedKFold(n_splits=3, n_repeats=2, random_state=0),
        ms.GroupKFold(4),
    ],
    ids=lambda splitter: type(splitter).__name__,
)
def test_splitters_give_scikit_learns_scores(splitter):
    groups = GROUPS if isinstance(splitter, ms.GroupKFold) else None
    want = -ms.cross_val_score(
        LinearRegression(), X, Y, groups=groups, cv=splitter, scoring="neg_mean_squared_error"
    )
    for folds in (splitter, splitter.split(X, Y, groups)):
        result = lk.validate("y ~ u + v", FRAME, folds=folds, groups=groups)
        assert result.table()["test_loss"].tolist() == approx(want)
        assert result.test_loss == approx(want.mean())
    path = lk.glm_path(X, Y, penalties=[1e-9], folds=splitter, groups=groups)
    assert path.test_loss == approx(want.mean(), rel=1e-4)
    curve = lk.learning_curve(lk.lm, X, Y, folds=splitter, groups=groups, rng=0)
    assert curve.sizes[-1] == result.table()["train_rows"].min()


def test_repeating_the_folds_does_not_shrink_the_standard_error():
    once = list(ms.KFold(4).split(X))
    single, triple = (lk.validate(lk.lm, X, Y, folds=once * times) for times in (1, 3))
    assert (triple.test_se, triple.train_se) == approx((single.test_se, single.train_se))


def test_splits_count_the_rows_that_are_dropped():
    frame = FRAME.assign(y=np.where(np.arange(120) == 3, np.nan, Y > 0))
    options = {"missing": "drop", "family": "binomial"}
    result = lk.validate("y ~ u", frame, folds=ms.KFold(2), **options)
    assert result.folds.tolist() == [0] * 59 + [1] * 60
    assert len(lk.validate("y ~ u", frame, folds=ms.StratifiedKFold(3), **options).rows) == 119


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"folds": np.zeros(120, bool)}, "both True and False"),
        ({"folds": ms.KFold}, r"Pass KFold\(\)"),
        ({"folds": [([0, 1, 2], [2, 3])]}, "row 2 twice"),
        ({"folds": [([0, 1, 2], [500])]}, "from 0 to 119"),
        ({"folds": ms.PredefinedSplit([0, 1, 0, 1])}, "folds has 4 rows"),
        ({"holdout": TEST}, "goes in folds="),
        ({"folds": iter([])}, "no splits"),
        ({"folds": ms.KFold(3).split(X), "groups": np.arange(120) % 2}, "splits the group"),
        ({"loss": "roc_auc"}, "'auc'"),
        ({"loss": "auc"}, "two classes"),
    ],
)
def test_bad_folds_and_scores_are_named(options, message):
    with pytest.raises(lk.InputError, match=message):
        lk.validate(lk.lm, X, Y, **options)


@pytest.mark.parametrize("labels", [[0, 1], ["yes", "no"]])
def test_the_auc_is_scikit_learns(labels):
    y, folds = np.array(labels)[(Y > 0.5).astype(int)], ms.StratifiedKFold(4)
    logistic = LogisticRegression(C=np.inf, tol=1e-10)
    for ours, theirs in [
        (logistic, logistic),
        (LinearSVC(), LinearSVC()),
        (lambda X, y: lk.glm(X, y, "binomial"), logistic),
    ]:
        want = ms.cross_validate(
            theirs, X.round(), y, cv=folds, scoring="roc_auc", return_train_score=True
        )
        result = lk.validate(ours, X.round(), y, "auc", folds=folds)
        assert result.test_auc == approx(want["test_score"].mean())
        assert result.train_auc == approx(want["train_score"].mean())
    with pytest.raises(AttributeError, match="loss='accuracy'"):
        _ = result.test_accuracy


def test_the_error_of_the_auc_is_delongs_and_weights_count():
    frame, options = FRAME.assign(y=Y > 0), {"loss": "auc", "family": "binomial", "folds": TEST}
    result = lk.validate("y ~ u", frame, **options)
    wins = X[TEST & (Y > 0), :1] > X[TEST & (Y <= 0), 0]
    delong = sum(each.var() / len(each) for each in (wins.mean(axis=0), wins.mean(axis=1)))
    assert (result.test_auc, result.test_se) == approx((wins.mean(), (delong * 40 / 39) ** 0.5))
    weights = 1 + np.arange(120) % 4
    want = metrics.roc_auc_score(Y[TEST] > 0, X[TEST, 0], sample_weight=weights[TEST])
    assert lk.validate("y ~ u", frame, weights=weights, **options).test_auc == approx(want)
    assert lk.select(["y ~ v", "y ~ u"], frame, **options).best == "y ~ u"


def test_a_duckdb_relation_is_validated_as_its_rows():
    relation = pytest.importorskip("duckdb").connect().from_df(FRAME)
    want = lk.validate("y ~ u", FRAME, rng=0).losses
    assert lk.validate("y ~ u", relation, rng=0).losses == approx(want)
