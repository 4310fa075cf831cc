"""A row with a frequency is validated as that many repeated rows."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx  # noqa: PT013
from scipy import special
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import KFold

import likely as lk

CELLS = np.array([[i >> k & 1 for k in range(3)] for i in range(8)] * 2, float)
CHANCES = special.expit(CELLS[:8] @ [1, -1, 0.5])
TABLE = pd.DataFrame(CELLS, columns=list("abc")).assign(
    y=np.repeat([0.0, 1.0], 8), n=np.round(1000 * np.r_[1 - CHANCES, CHANCES]).astype(int)
)
ROWS = TABLE.loc[TABLE.index.repeat(TABLE["n"])].drop(columns="n").reset_index(drop=True)


@pytest.mark.parametrize(
    "split", [{"folds": 4}, {"folds": 4, "stratify": True}, {"holdout": 0.3, "stratify": True}]
)
def test_validation_equals_that_of_the_repeated_rows_in_the_same_folds(split):
    table = TABLE.assign(w=np.arange(16) % 3, x=np.where(np.arange(16) == 4, np.nan, TABLE["a"]))
    options = {"family": "binomial", "weights": "w", "missing": "drop"}
    result = lk.validate("y ~ x + b", table, frequencies="n", rng=0, **split, **options)
    used = table[(table["w"] > 0) & table["x"].notna()]
    assert np.bincount(result.rows, result.frequencies)[used.index] == approx(used["n"])
    sizes = result.table()["test_rows"]
    assert sizes.to_numpy() == approx(used["n"].sum() * split.get("holdout", 0.25), abs=1)

    each = np.arange(len(result.rows)).repeat(result.frequencies)
    rows, folds = table.iloc[result.rows[each]], result.folds[each]
    want = lk.validate("y ~ x + b", rows, folds=folds, **options)
    assert result.losses[each] == approx(want.losses, nan_ok=True)
    for member in ("train_loss", "test_loss", "test_se"):
        assert getattr(result, member) == approx(getattr(want, member))
    assert result.train_se == approx(want.train_se, rel=0.01)
    if "stratify" in split:
        share = used["n"] @ used["y"] / used["n"].sum()
        assert rows["y"][folds == 0].sum() == approx(share * sizes[0], abs=1)


def test_selection_finds_the_true_model_in_a_table():
    learners = ["y ~ 1", "y ~ a + b", "y ~ ."]
    chosen = lk.select(learners, TABLE, family="binomial", frequencies="n", rng=0)
    assert chosen.verdicts == {"y ~ .": "best", "y ~ a + b": "underfit", "y ~ 1": "underfit"}
    assert chosen.model.coef == approx(lk.glm("y ~ .", ROWS, "binomial").coef)
    assert chosen.model.nobs == 8000


def test_frequencies_of_one_change_nothing():
    ones = lk.validate("y ~ a", TABLE, frequencies=np.ones(16), rng=0)
    assert ones.losses == approx(lk.validate("y ~ a", TABLE, rng=0).losses)


def test_a_term_sees_the_whole_frequency():
    options = {"frequencies": "n", "rng": 0}
    want = lk.validate("y ~ m", TABLE.assign(m=TABLE["n"]), **options).losses
    assert lk.validate("y ~ n", TABLE, **options).losses == approx(want)


def test_any_learner_takes_frequencies():
    options = {"frequencies": "n", "folds": 3, "rng": 0}
    want = lk.validate("y ~ .", TABLE, **options).losses
    assert lk.validate(LinearRegression(), TABLE, "y", **options).losses == approx(want)
    assert lk.select(["y ~ a", lk.lm], TABLE, **options)[1].losses == approx(want)
    with pytest.raises(lk.InputError, match="whole numbers"):
        lk.validate(lk.lm, CELLS, TABLE["y"], frequencies=TABLE["n"] / 7)


@pytest.mark.parametrize("scale", [1 / 7, 1e9])
def test_fractions_and_billions_are_split_too(scale):
    result = lk.validate("y ~ a + b + c", TABLE, frequencies=TABLE["n"] * scale, rng=0)
    assert result.test_loss == approx(np.mean(lk.lm("y ~ .", ROWS).residuals() ** 2), rel=0.02)


def test_groups_keep_the_copies_of_a_row_together_and_count_them():
    groups = np.arange(16) % 8
    result = lk.validate("y ~ a", TABLE, frequencies="n", groups=groups, folds=8, rng=0)
    want = lk.validate("y ~ a", ROWS, groups=groups.repeat(TABLE["n"]), folds=8, rng=0)
    assert (result.test_loss, result.test_se) == approx((want.test_loss, want.test_se))


def test_a_splitter_sees_the_repeated_rows():
    folds = KFold(3, shuffle=True, random_state=0)
    table = lk.validate("y ~ .", TABLE, frequencies="n", folds=folds)
    rows = lk.validate("y ~ .", ROWS, folds=folds)
    assert (table.test_loss, table.test_se) == approx((rows.test_loss, rows.test_se))
    paths = [
        lk.glm_path("y ~ .", data, "binomial", penalties=5, folds=folds, frequencies=n)
        for data, n in ((TABLE, "n"), (ROWS, None))
    ]
    assert paths[0].test_loss == approx(paths[1].test_loss, rel=1e-4)
    assert paths[0].test_se == approx(paths[1].test_se, rel=1e-2)


def test_a_path_chooses_as_on_the_repeated_rows():
    path = lk.glm_path(CELLS, TABLE["y"], "binomial", frequencies=TABLE["n"], folds=5, rng=0)
    assert path.best.coef == approx([0, 1, -1, 0.5], abs=0.05)


@pytest.mark.parametrize("options", [{}, {"stratify": True}, {"groups": np.arange(16) % 8}])
def test_a_learning_curve_counts_observations(options):
    sizes = []

    def learner(X, y):
        sizes.append(len(y))
        return lambda X: np.zeros(len(X))

    curve = lk.learning_curve(
        learner, TABLE, "y", sizes=[20, 3000], folds=2, frequencies="n", rng=0, **options
    )
    assert sizes == [20, 20, 3000, 3000]
    assert curve.test_loss == approx(ROWS["y"].mean())


def test_the_bootstrap_draws_observations():
    options = {"repeats": 150, "rng": 0}
    parts = lk.bias_variance("y ~ .", TABLE, frequencies="n", **options)
    residual = np.mean(lk.lm("y ~ .", ROWS).residuals() ** 2)
    assert parts.total == approx(residual, rel=0.01)
    # The mean variance of the fitted values of least squares is p sigma² / n.
    assert parts.variance == approx(4 * residual / 8000, rel=0.25)


def test_each_copy_draws_its_own_noise():
    table = {"x": np.arange(4.0), "n": np.array([5, 10, 20, 65])}
    parts = lk.bias_variance(
        "y ~ x", table, truth=lambda rows: rows["x"], noise=1, frequencies="n", rng=0
    )
    assert parts.variance == approx(2 / 100, rel=0.25)
