"""When a learner is called overfit, and how learners are ranked."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx  # noqa: PT013
from scipy import stats

import likely as lk
from references import dataset

pytestmark = pytest.mark.filterwarnings("ignore::likely.SeparationWarning")


def line(n, seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(n, 3)), columns=["x", "u", "v"])
    return frame.assign(y=frame["x"] + rng.normal(size=n))


def test_a_model_of_pure_noise_is_overfit_whatever_the_ratio():
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(rng.normal(size=(2000, 100))).add_prefix("x")
    frame["y"] = rng.integers(0, 2, 2000)
    result = lk.validate("y ~ .", frame, family="binomial", loss="accuracy", rng=0)
    assert result.train_loss > 0.75 * result.test_loss
    assert result.verdict == "overfit"


@pytest.mark.parametrize("n", [40, 3000])
def test_a_true_small_model_is_not_overfit(n):
    for seed in range(10):
        assert lk.validate("y ~ x", line(n, seed), folds=5, rng=0).verdict == "not overfit"


def test_learners_within_two_paired_errors_are_tied():
    formulas = ["y ~ x", "y ~ I(3 * x + 1)", "y ~ x + u", "y ~ v"]
    chosen = lk.select(formulas, line(300, 1), rng=0)
    assert sorted(chosen.verdicts[name] for name in formulas[:3]) == ["best", "tied", "tied"]
    assert chosen.verdicts["y ~ v"] == "underfit"
    difference = chosen["y ~ v"].losses - chosen[chosen.best].losses
    assert chosen.table()["excess_se"]["y ~ v"] == approx(stats.sem(difference))


def test_exact_fits_are_tied():
    data = {"x": np.arange(20.0), "u": np.cos(np.arange(20)), "y": 0.1 * np.arange(20) + 0.3}
    assert {*lk.select(["y ~ x", "y ~ x + u"], data, rng=0).verdicts.values()} == {"best", "tied"}


def test_a_few_infinite_losses_do_not_choose_a_far_worse_classifier():
    """All four measurements classify 95% of held-out irises, and sepal width alone 55%."""
    iris = dataset("iris.csv")
    chosen = lk.select(["Species ~ Sepal_Width", "Species ~ ."], iris, family="multinomial", rng=0)
    assert chosen["Species ~ ."].test_loss == np.inf
    assert chosen.verdicts == {"Species ~ .": "best", "Species ~ Sepal_Width": "underfit"}
    assert "capped" in repr(chosen)


def test_many_infinite_losses_still_lose():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(200, 1)), rng.integers(0, 2, 200)
    learners = {k: lambda X, y, k=k: lk.knn_classifier(X, y, k) for k in (1, 3, 150)}
    assert lk.select(learners, X, y, "log", rng=0).verdicts[1] == "overfit"
    assert lk.select(learners, X, y, "log", rng=0).ranking == [150, 3, 1]
    del learners[150]
    assert lk.select(learners, X, y, "log", rng=0).best == 3
