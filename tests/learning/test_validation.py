import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from matplotlib.figure import Figure
from pytest import approx  # noqa: PT013
from scipy import sparse
from sklearn import metrics
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import PredefinedSplit, cross_val_predict, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import likely as lk
from references import dataset

FRAMES = [pd.DataFrame, pl.DataFrame, pa.table, pa.record_batch, dict]


def cubic(n=150, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.uniform(-2, 2, n)
    return {"x": x, "y": x**3 - 2 * x + rng.normal(0, 0.5, n)}


def nearest(k):
    return lambda X, y: lk.knn_regressor(X, y, k)


def test_leave_one_out_gives_the_press_residuals():
    trees = dataset("trees.csv")
    fit = lk.lm("Volume ~ Girth + Height", trees)
    press = (fit.residuals("response") / (1 - fit.leverage())) ** 2
    result = lk.validate("Volume ~ Girth + Height", trees, folds=len(trees))
    assert result.losses == approx(press)
    assert (result.test_loss, result.test_se) == approx((press.mean(), pd.Series(press).sem()))


def test_every_kind_of_learner_and_data_agrees_with_scikit_learn():
    data = cubic()
    X, y = data["x"][:, None], data["y"]
    result = lk.validate(lk.lm, X, y, folds=5, rng=0)
    theirs = cross_validate(
        LinearRegression(),
        X,
        y,
        cv=PredefinedSplit(result.folds),
        scoring="neg_mean_squared_error",
        return_train_score=True,
    )
    assert result.table()["test_loss"].tolist() == approx(-theirs["test_score"])
    assert result.train_loss == approx(-theirs["train_score"].mean())
    calls = [(LinearRegression(), X.tolist(), list(y)), (lk.lm, sparse.coo_array(X), y)]
    for frame in FRAMES:
        calls += [("y ~ .", frame(data)), (lk.lm, frame(data), "y"), ("y ~ x", frame(data), "y")]
    for call in calls:
        assert lk.validate(*call, folds=5, rng=0).losses == approx(result.losses)


def test_bases_are_learnt_on_the_training_rows():
    data, formula = pd.DataFrame(cubic()), "y ~ ns(x, df=4)"
    result = lk.validate(formula, data, holdout=0.3, rng=0)
    test = result.folds == 0
    assert test.sum() == 45
    honest = (lk.lm(formula, data[~test]).predict(data[test]) - data["y"][test]) ** 2
    assert result.losses[test] == approx(honest.to_numpy(), rel=1e-12)
    assert np.isnan(result.losses[~test]).all()


@pytest.mark.filterwarnings("ignore::likely.SeparationWarning")
@pytest.mark.parametrize("classes", [2, 3])
def test_classifiers_are_scored_by_label_and_by_probability(classes):
    rng = np.random.default_rng(classes)
    X = rng.normal(size=(300, 2))
    y = np.array(["c", "a", "b"])[
        (X @ [[1, 0, -1], [0, 1, 0]] + rng.gumbel(size=(300, 3))).argmax(1) % classes
    ]
    folds, theirs = np.arange(300) % 4, LogisticRegression(C=np.inf, tol=1e-12)
    p = cross_val_predict(theirs, X, y, cv=PredefinedSplit(folds), method="predict_proba")
    codes, cost = np.unique(y, return_inverse=True)[1], rng.random((classes, classes + 1))
    family = "binomial" if classes == 2 else "multinomial"
    frame = {"u": X[:, 0], "v": X[:, 1], "y": y}
    for loss, want in [
        ("log", metrics.log_loss(y, p)),
        ("accuracy", np.mean(p.argmax(1) != codes)),
        (cost, cost[codes, (p @ cost).argmin(1)].mean()),
        (lk.Loss("deviance", family=family), 2 * metrics.log_loss(y, p)),
    ]:
        for result in [
            lk.validate(theirs, X, y, loss, folds=folds),
            lk.validate("y ~ u + v", frame, loss=loss, folds=folds, family=family),
            lk.validate(lambda X, y: lk.glm(X, y, family), X, codes, loss, folds=folds),
        ]:
            assert result.test_loss == approx(want, rel=1e-6)
    memoriser = lk.validate(lambda X, y: lk.knn_classifier(X, y, 1), X, y, rng=0)
    assert (memoriser.train_accuracy, memoriser.verdict) == (1, "overfit")
    assert "accuracy" in repr(memoriser)


def test_trials_and_exposure_reach_the_fit_and_the_loss():
    worms, folds = dataset("budworm.csv"), np.arange(12) % 3
    dead, total = "numdead", "total"
    rows = worms.loc[worms.index.repeat(worms[total])]
    rows = rows.assign(died=rows.groupby(level=0).cumcount() < rows[dead])
    for loss in ("log", "zero_one"):
        options = {"family": "binomial", "loss": loss}
        want = lk.validate("died ~ ldose", rows, folds=folds[rows.index], **options).test_loss
        counted = lk.validate(f"{dead} ~ ldose", worms, trials=total, folds=folds, **options)
        paired = lk.validate(
            f"cbind({dead}, {total} - {dead}) ~ ldose", worms, folds=folds, **options
        )
        assert [counted.test_loss, paired.test_loss] == approx([want, want])

    claims, test = dataset("insurance.csv"), np.arange(64) % 3 == 0
    fit = lk.glm("Claims ~ Age", claims[~test], "poisson", exposure="Holders")
    want = metrics.mean_poisson_deviance(claims["Claims"][test], fit.predict(claims[test]))
    for exposure in ("Holders", claims["Holders"].to_numpy()):
        result = lk.validate(
            "Claims ~ Age", claims, family="poisson", exposure=exposure, folds=test
        )
        assert result.losses[test].mean() == approx(want)


@pytest.mark.parametrize("frame", FRAMES)
def test_a_level_seen_only_in_a_test_fold_is_handled_and_reported(frame):
    data = cubic(60) | {"town": np.array(["a"] * 35 + ["b"] * 24 + ["lone"])}
    data["code"] = np.unique(data["town"], return_inverse=True)[1]
    folds = np.arange(60) % 3
    result = lk.validate("y ~ x + town", frame(data), folds=folds)
    assert result.unseen_levels == {"town": ["lone"]}
    assert "'lone'" in repr(result)
    fit = lk.lm("y ~ x + town", pd.DataFrame(data)[folds != 2])
    fallback = fit.predict({"x": data["x"][-1:], "town": ["a"]})
    assert result.losses[-1] == approx((fallback[0] - data["y"][-1]) ** 2)

    coded = lk.validate(
        lambda X, y: lk.lm("y ~ x + C(code)", X), frame(data), data["y"], folds=folds
    )
    assert coded.unseen_levels == {"code": [2]}
    assert coded.losses == approx(result.losses)
    if frame is pd.DataFrame:
        columns = make_column_transformer((OneHotEncoder(), ["town"]), ("passthrough", ["x"]))
        piped = lk.validate(
            make_pipeline(columns, LinearRegression()), frame(data), "y", folds=folds
        )
        assert piped.losses == approx(result.losses)


def test_a_bad_weight_in_a_held_out_row_is_refused():
    row = lk.validate("y ~ x", cubic(), holdout=0.3, rng=0).folds.argmax()
    weights = np.where(np.arange(150) == row, -5, 1)
    with pytest.raises(lk.InputError, match=rf"weights\[{row}\]"):
        lk.validate("y ~ x", cubic(), holdout=0.3, rng=0, weights=weights)


def test_missing_values_are_named_by_the_users_row_or_dropped():
    data = pd.DataFrame(cubic()).assign(z=np.cos(np.arange(150)))
    data.loc[140, "z"] = np.nan
    with pytest.raises(lk.InputError, match=r"z\[140\]"):
        lk.validate("y ~ z", data)
    with pytest.raises(lk.InputError, match=r"140"):
        lk.validate(nearest(3), data, "y")
    chosen = lk.select(["y ~ x", "y ~ z"], data, missing="drop", groups=np.arange(150) // 2)
    for formula in chosen.ranking:
        assert chosen[formula].n_dropped == 1
        assert 140 not in chosen[formula].rows


@pytest.mark.parametrize("split", [{"folds": 5}, {"holdout": 0.2}])
def test_folds_are_stratified_and_keep_groups_whole(split):
    rng = np.random.default_rng(0)
    X, groups = rng.normal(size=(1000, 1)), rng.integers(0, 150, 1000)
    y = np.arange(1000) < 50

    def folds(**options):
        return lk.validate(nearest(1), X, y, "squared", rng=1, **split, **options).folds

    plain = folds(stratify=True)
    assert (np.bincount(plain[y & (plain >= 0)]) == 10).all()
    assert (np.bincount(plain[plain >= 0]) == 200).all()
    for stratify in (False, True):
        whole = folds(groups=groups, stratify=stratify)
        assert (pd.Series(whole).groupby(groups).nunique() == 1).all()
        assert np.bincount(whole[whole >= 0]) == approx(200, abs=12)
    assert np.bincount(whole[y & (whole >= 0)]) == approx(10, abs=2)


def test_groups_stop_a_leak_and_set_the_error():
    data = pd.DataFrame(cubic(40)).assign(patient=range(40))
    copies = pd.concat([data] * 5, ignore_index=True)
    assert lk.validate(nearest(1), copies[["x", "y"]], "y", rng=0).test_loss == approx(0)
    grouped = lk.validate(nearest(1), copies, "y", groups="patient", folds=40)
    single = lk.validate(nearest(1), data[["x", "y"]], "y", folds=40)
    assert (grouped.test_loss, grouped.test_se) == approx((single.test_loss, single.test_se))


def test_the_standard_error_is_the_spread_of_the_estimate():
    results = [lk.validate("y ~ poly(x, 3)", cubic(200, seed), folds=3) for seed in range(150)]
    spread = np.std([result.test_loss for result in results])
    assert np.mean([result.test_se for result in results]) == approx(spread, rel=0.2)
    assert {result.verdict for result in results} == {"not overfit"}


def test_verdicts():
    assert lk.validate("y ~ poly(x, 18)", cubic(40), rng=0).overfit
    assert lk.validate(nearest(1), cubic(), "y", holdout=0.3, rng=0).overfit
    line = {"x": np.arange(20.0), "y": 0.1 * np.arange(20.0) + 0.3}
    assert pickle.loads(pickle.dumps(lk.validate("y ~ x", line))).verdict == "not overfit"


def test_selection_marks_each_side_of_the_best():
    learners = {degree: f"y ~ poly(x, {degree})" for degree in (14, 1, 3, 2, 9)}
    chosen = lk.select(learners, cubic(60), rng=0)
    assert chosen.best == chosen.ranking[0] == 3
    assert chosen.verdicts == {1: "underfit", 2: "underfit", 3: "best", 9: "tied", 14: "overfit"}
    assert chosen.table()["test_loss"].is_monotonic_increasing
    assert chosen[9].losses == approx(lk.validate(learners[9], cubic(60), rng=0).losses)
    assert chosen.model.nobs == 60

    data = cubic(300)
    neighbours = {k: nearest(k) for k in (1, 8, 12, 16, 22, 150)}
    lowest, simplest = (lk.select(neighbours, data, "y", rule=r, rng=0) for r in ("min", "one_se"))
    assert (lowest.verdicts[1], lowest.verdicts[150]) == ("overfit", "underfit")
    assert simplest.best > lowest.best
    mixed = lk.select(["y ~ x", nearest(10)], pd.DataFrame(data), rng=0)
    assert (mixed.best, mixed.model.columns) == (1, ("x",))


def test_the_default_loss_does_not_depend_on_the_order_of_the_learners():
    data = cubic()
    data["y"] = np.where(data["y"] > 0, "high", "low")
    learners = [("glm", "y ~ x"), ("knn", lambda X, y: lk.knn_classifier(X, y, 9))]
    one, other = (lk.select(dict(learners[::s]), data, family="binomial", rng=0) for s in (1, -1))
    assert one["glm"].loss == "zero_one"
    assert one.table().equals(other.table())
    families = [lambda X, y, f=f: lk.glm(X, y, f) for f in ("poisson", "gaussian")]
    assert lk.select(families, data["x"], np.arange(150) % 4)[0].loss == "squared"
    with pytest.raises(lk.InputError, match="different deviances"):
        lk.select(families, data["x"], np.arange(150) % 4, "deviance")


def test_the_axis_of_a_loss_names_the_response():
    frame = pd.DataFrame(cubic()).rename(columns={"y": "price $a$"})
    for result in (
        lk.validate("`price $a$` ~ x", frame),
        lk.select([lk.lm], frame, "price $a$"),
        lk.learning_curve(lk.lm, frame[["x"]], frame["price $a$"]),
    ):
        label = result.plot(ax=Figure().subplots()).yaxis.label
        assert label.get_text().replace("\\", "") == "Mean loss on price $a$ (squared)"


def test_a_beta_regression_is_judged_by_squared_error():
    data = cubic()
    data["y"] = 1 / (1 + np.exp(-data["y"]))
    test = np.arange(150) < 50
    result = lk.validate("y ~ x", data, family="beta", folds=test)
    frame = pd.DataFrame(data)
    errors = lk.glm("y ~ x", frame[~test], "beta").predict(frame[test]) - data["y"][test]
    assert result.test_loss == approx(np.mean(errors**2))
    with pytest.raises(lk.InputError, match="fitted precision"):
        lk.validate("y ~ x", data, loss="deviance", family="beta")


def test_a_binomial_response_may_be_text():
    data = cubic()
    text, flags = ({**data, "y": np.where(data["y"] > 0, *y)} for y in (("yes", "no"), (1, 0)))
    options = {"family": "binomial", "repeats": 10, "rng": 0}
    one, other = (lk.bias_variance("y ~ x", frame, **options) for frame in (text, flags))
    assert one.total == approx(other.total)


def test_the_learning_curve_of_least_squares_has_its_closed_form():
    rng = np.random.default_rng(0)
    X, y, sizes = rng.normal(size=(6000, 4)), rng.normal(size=6000), np.array([15, 30, 300])
    curve = lk.learning_curve(lk.lm, X, y, sizes=sizes, folds=400, rng=0)
    assert curve.train_loss == approx(1 - 5 / sizes, rel=0.08)
    assert curve.test_loss == approx((1 + 1 / sizes) * (sizes - 2) / (sizes - 6), rel=0.08)
    full = lk.learning_curve("y ~ x", cubic(), sizes=[0.5, 1], rng=0).table()
    assert list(full.index) == [68, 135]
    assert full["test_loss"][135] == approx(lk.validate("y ~ x", cubic(), rng=0).test_loss)


def test_small_samples_of_a_stratified_curve_hold_every_class():
    def learner(X, y):
        assert set(y) == {0, 1}
        return lk.knn_classifier(X, y, 1)

    y = (np.arange(200) < 10).astype(int)
    assert len(lk.learning_curve(learner, np.arange(200), y, stratify=True).sizes) == 6


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"learner": LinearRegression}, r"Pass LinearRegression\(\)"),
        ({"learner": lambda X, y: None}, "predict method"),
        ({"learner": "y ~ z"}, "no column 'z'"),
        ({"learner": "scale(y) ~ x", "y": None}, "fold to fold"),
        ({"learner": "y ~ x", "famly": "poisson"}, "Did you mean 'family'"),
        ({"family": "poisson"}, "only to a learner that is a formula"),
        ({"y": None}, "y is needed"),
        ({"y": np.zeros(3)}, "y has 3 rows"),
        ({"y": pd.Series(np.zeros(150), index=np.arange(150)[::-1])}, "index of y differs"),
        ({"folds": 151}, "more than the 150 rows"),
        ({"folds": 3, "holdout": 0.2}, "not both"),
        ({"holdout": 20}, "between 0 and 1"),
        ({"groups": np.zeros(150)}, "two groups"),
        ({"groups": np.arange(150) // 2, "folds": np.arange(150) % 2}, "splits the group"),
        ({"loss": "log"}, "needs classes"),
        ({"loss": metrics.mean_squared_error}, "Leave the mean out"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(lk.InputError, match=message):
        lk.validate(**{"learner": lk.lm, "X": pd.DataFrame(cubic()), "y": "y", **options})


@pytest.mark.parametrize("folds", [3, 40])
def test_each_sample_of_a_curve_holds_the_smaller_ones(folds):
    samples = []

    def learner(X, y):
        samples.append(set(np.ravel(X)))
        return lk.lm(X, y)

    x = np.arange(80.0)
    lk.learning_curve(learner, x, np.sin(x), sizes=[5, 20, 50], folds=folds, rng=0)
    assert list(map(len, samples)) == np.repeat([5, 20, 50], folds).tolist()
    assert all(small < large for small, large in zip(samples, samples[folds:], strict=False))
