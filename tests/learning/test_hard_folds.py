"""Folds that are hard to make, and models that a fold leaves with no sound prediction."""

import itertools

import numpy as np
import pandas as pd
import pytest
from pytest import approx  # noqa: PT013
from sklearn.pipeline import make_pipeline

import likely as lk
from likely.sklearn import GLMClassifier
from references import dataset

pytestmark = pytest.mark.filterwarnings("ignore::likely.SeparationWarning")

# Without the first two rows the probability doubles with x, from a quarter.
DOUBLING = pd.DataFrame(
    {
        "x": np.r_[4, 4, np.tile([0, 0, 0, 0, 1, 1, 1, 1], 4)],
        "y": np.r_[0, 1, np.tile([0, 0, 0, 1, 0, 0, 1, 1], 4)],
    }
)
HALVES = np.r_[0, 0, np.repeat([0, 1], 16)]


def text(result):
    return " ".join(repr(result).split())


@pytest.mark.parametrize("link", ["log", "identity"])
@pytest.mark.parametrize("loss", [None, "log", "deviance"])
@pytest.mark.parametrize("labels", [[0, 1], ["no", "yes"]])
def test_a_probability_above_one_costs_infinity(link, loss, labels):
    data = DOUBLING.assign(y=np.array(labels)[DOUBLING["y"]])
    result = lk.validate("y ~ x", data, loss=loss, family="binomial", link=link, folds=HALVES)
    sound = -np.log([0.75, 0.75, 0.75, 0.25]) * (2 if loss == "deviance" else 1)
    assert result.losses[:6] == approx([np.inf, np.inf, *sound])
    assert f"The {link} link" in text(result)


def test_an_impossible_probability_cannot_win_but_still_names_a_class():
    learners = {"log": make_pipeline(GLMClassifier("log")), "logit": GLMClassifier()}
    chosen = lk.select(learners, DOUBLING, "y", "log", folds=HALVES)
    assert (chosen.best, chosen["log"].test_loss) == ("logit", np.inf)
    options = {"family": "binomial", "link": "log", "folds": HALVES}
    assert lk.validate("y ~ x", DOUBLING, loss="accuracy", **options).losses[:2].tolist() == [1, 0]
    deviance = lk.Loss("deviance", family="binomial")
    assert deviance([1, 0, 1, 0, 1], [1.2, 1.2, -0.2, -0.2, 1]).tolist() == [np.inf] * 4 + [0]
    assert np.isnan(deviance([np.nan, 1], [0.3, np.nan])).all()


@pytest.mark.parametrize("family", ["gamma", "inverse_gaussian"])
def test_a_linear_predictor_with_no_mean_costs_infinity(family):
    data = {"x": np.r_[9, np.tile([0, 0, 1, 1], 2)], "y": np.r_[1, np.tile([1, 2, 5, 7], 2)]}
    result = lk.validate("y ~ x", data, family=family, folds=np.r_[0, np.repeat([0, 1], 4)])
    assert np.isinf(result.losses).tolist() == [True] + [False] * 8


@pytest.mark.parametrize(("family", "link"), [("binomial", "log"), ("poisson", "identity")])
def test_rounding_does_not_take_a_mean_off_the_edge_of_its_range(family, link):
    for scale in np.linspace(0.1, 3, 12):
        y = [0, 0, 1, 0, 1, 1, 1, 1] if family == "binomial" else [5, 6, 1, 2, 0, 0, 0, 0]
        data = {"x": np.tile(np.arange(8) // 2 * scale + 0.7, 2), "y": np.tile(y, 2)}
        result = lk.validate("y ~ x", data, family=family, link=link, folds=np.arange(16) // 8)
        assert np.isfinite(result.test_loss)


def test_many_whole_classes_are_stratified():
    y = np.repeat(np.arange(40), 5)
    options = {"folds": 5, "stratify": True, "rng": 0}
    assert (pd.crosstab(y, lk.validate("y ~ 1", {"y": y}, **options).folds) == 1).all(axis=None)
    # Small samples of many strata still span the response, and groups still fill even folds.
    y = np.repeat(np.arange(400), 2)
    curve = lk.learning_curve("y ~ 1", {"y": y}, sizes=[40], **options)
    assert curve.test_loss == approx(y.var(), rel=0.1)
    grouped = lk.validate("y ~ 1", {"y": y}, groups=np.arange(800) // 4, **options)
    assert np.bincount(grouped.folds).tolist() == [160] * 5


@pytest.mark.parametrize("stratify", [False, True])
@pytest.mark.parametrize("share", [0.1, 0.3, 0.9])
def test_a_large_group_does_not_swell_a_holdout(share, stratify):
    groups, data = np.r_[np.zeros(400), np.arange(600) // 10 + 1], {"y": np.arange(1000) % 2}
    for seed in range(8):
        result = lk.validate(
            "y ~ 1", data, holdout=share, groups=groups, stratify=stratify, rng=seed
        )
        assert (result.folds == 0).mean() == approx(share, abs=0.011)
    coarse = lk.validate("y ~ 1", data, holdout=0.1, groups=groups > 0, stratify=stratify)
    assert "40% held out" in text(coarse)


def test_a_stratified_holdout_of_groups_has_its_size_and_its_mix():
    groups, y = np.arange(100).repeat(4), np.random.default_rng(0).normal(size=400)

    def tested(strata, seed):
        options = {"groups": groups, "holdout": 0.2, "stratify": strata, "rng": seed}
        return lk.validate("y ~ 1", {"y": y}, **options).folds == 0

    for seed in range(5):
        assert tested(groups // 2, seed).sum() == 80
        assert np.bincount(groups[tested(groups % 4, seed)] % 4).tolist() == [20] * 4
    for seed, (count, share) in itertools.product(range(20), [(8, 0.2), (10, 0.24), (6, 0.25)]):
        few = np.arange(count).repeat(10)
        options = {"groups": few, "holdout": share, "stratify": few % 2, "rng": seed}
        held = lk.validate("y ~ 1", {"y": y[: len(few)]}, **options).folds == 0
        assert np.bincount(few[held] % 2).tolist() == [10, 10]
    # A class of two groups is due two fifths of one.
    assert 8 <= sum(tested(groups < 2, seed)[:8].any() for seed in range(40)) <= 24


@pytest.mark.parametrize("family", ["binomial", "quasibinomial"])
@pytest.mark.parametrize("formula", [True, False])
def test_only_rows_with_no_limit_take_firths_fit(family, formula):
    data = pd.DataFrame({"x": [0, 1, 2, 5, 6, 7, -1, 3, 4, 9], "y": [0, 0, 0, 1, 1, 1, 0, 1, 0, 1]})
    folds = np.arange(10) >= 6
    learner = "y ~ x" if formula else lambda X, y: lk.glm(X, y, family)
    result = lk.validate(learner, data, "y", folds=folds, **({"family": family} if formula else {}))
    p = lk.glm("y ~ x", data[:6], "binomial", firth=True).predict(data[7:9])
    assert result.losses[6:] == approx([0, -np.log(p[0]), -np.log1p(-p[1]), 0])
    assert "2 test rows had no limiting prediction" in text(result)


def test_separated_folds_stop_nothing():
    iris = dataset("iris.csv")
    result = lk.validate("Species ~ .", iris, family="multinomial", loss="accuracy", rng=0)
    assert 0.95 < result.test_accuracy < 1
    assert "Firth" in text(result)
    two = iris[50:].assign(Species=iris["Species"] == "virginica")
    assert "Firth" in text(
        lk.bias_variance("Species ~ .", two, family="binomial", repeats=9, rng=0)
    )
    curve = lk.learning_curve("Species ~ .", two, family="binomial", rng=0)
    assert np.isinf(curve.test_loss[0])
    assert "separated" in text(curve)


def test_advice_names_the_cause_of_an_infinite_loss():
    data = {"g": list("aaaabbbb"), "y": [1, 2, 3, 1, 0, 0, 0, 2]}
    advice = text(lk.validate("y ~ g", data, family="poisson", folds=np.arange(8) % 2))
    assert "a level with no events" in advice
    assert "stratify" not in advice
    rare = lk.validate("y ~ 1", {"y": list("aabbabac")}, family="multinomial", folds=4, rng=0)
    assert "lacked a class" in text(rare)


def test_a_lasso_of_a_scaled_rare_indicator_is_validated():
    """One training fold has only zeros, where the indicator's coefficient is 0."""
    data, folds = DOUBLING.assign(rare=1.0 * (DOUBLING.index == 0)), np.arange(34) % 3
    options = {"penalty": 0.01, "l1_ratio": 1, "folds": folds}
    result = lk.validate("y ~ scale(x) + scale(rare)", data, **options)
    without = lk.validate("y ~ scale(x)", data, **options)
    assert result.losses[folds == 0] == approx(without.losses[folds == 0])


def test_an_error_in_a_selection_names_the_learner():
    with pytest.raises(lk.InputError, match=r"Learner 'wide': .*predict method"):
        lk.select({"plain": lk.lm, "wide": lambda X, y: None}, DOUBLING, "y")


def test_what_is_paired_by_position_shares_an_index():
    y, backwards = DOUBLING["y"], DOUBLING["x"][::-1]
    for call in (
        lambda: lk.Loss("squared")(y, backwards),
        lambda: lk.validate(lk.lm, np.arange(34), y, groups=backwards),
        lambda: lk.validate(lk.lm, {"x": backwards}, y),
    ):
        with pytest.raises(lk.InputError, match="index of"):
            call()
