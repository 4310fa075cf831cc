"""Every entry point of the tests, designs and validation gives an answer or an InputError."""

import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest

import likely as lk
from likely.sklearn import GLMClassifier, GLMRegressor, KNNClassifier, KNNRegressor

RNG = np.random.default_rng(0)
N = 12
X, Y, LABELS = RNG.integers(-9, 9, (2, N)) / 4 + 0.125, RNG.integers(0, 9, N), np.arange(N) % 2
X, Z = X
MATRIX, COST = np.c_[X, Z], np.array([[0.0, 1], [5, 0]])
DESIGN = lk.randomize(N, rng=0)
SEEDED = {"resamples": 20, "rng": 0}
SPLIT = {"folds": 3, "stratify": False, "groups": None, "holdout": None, "loss": None, "rng": 0}


def nearest(X, y):
    return lk.knn_regressor(X, y, 1)


def by_formula(x, y, **options):
    return lk.validate("y ~ x", {"x": x, "y": y}, **options).test_loss


def in_strata(x, y, first, second, **options):
    return lk.permutation_test(x, y, strata=(first, second), **options).p_value


def member(function, name):
    return lambda **arguments: getattr(function(**arguments), name)


def p_value(function):
    return member(function, "p_value")


def losses(kind, **options):
    return lk.Loss(kind, **options).__call__, {"y": LABELS, "prediction": np.abs(X) / 3}


TWO = {"x": X, "y": Y, "alternative": "less", "paired": False, "strata": None, **SEEDED}
LEARNING = {"X": MATRIX, "y": Y, **SPLIT}
CALLS = {
    **{
        name: (p_value(lk.permutation_test), TWO | {"statistic": name, "paired": "signed" in name})
        for name in ("mean_difference", "median_difference", "welch_t", "rank_sum", "signed_rank")
    },
    "exact": (p_value(lk.permutation_test), {"x": X, "y": Y[:7], "resamples": "exact"}),
    "function": (p_value(lk.permutation_test), TWO | {"statistic": lambda x, y: x.max()}),
    "strata": (in_strata, {"x": X, "y": Y, "first": LABELS, "second": LABELS, **SEEDED}),
    "k_sample": (
        p_value(lk.k_sample_test),
        {"values": X, "groups": Y % 3, "strata": LABELS, **SEEDED},
    ),
    "correlation": (p_value(lk.correlation_test), {"x": X, "y": Y, "strata": LABELS, **SEEDED}),
    "fourfold": (
        lambda table, level: lk.fisher_exact(table).confint(level),
        {"table": Y[:4].reshape(2, 2), "level": 0.9},
    ),
    "fisher": (p_value(lk.fisher_exact), {"table": Y.reshape(3, 4) // 2, "resamples": "exact"}),
    "random_tables": (p_value(lk.fisher_exact), {"table": Y.reshape(3, 4), **SEEDED}),
    "randomize": (
        member(lk.randomize, "blocks"),
        {"n": N, "arms": 2, "strata": LABELS, "block_size": 2, "rng": 0},
    ),
    "balance": (lambda covariates: DESIGN.balance(covariates).to_numpy(), {"covariates": MATRIX}),
    "design_test": (
        p_value(DESIGN.test),
        {"outcome": X, "arms": None, "alternative": None, **SEEDED},
    ),
    **{name: losses(name) for name in ("squared", "absolute", "log")},
    "zero_one": (lk.Loss("zero_one").__call__, {"y": LABELS, "prediction": Y % 2}),
    "deviance": losses("deviance", family="poisson"),
    "cost": (lk.Loss(COST).__call__, {"y": LABELS, "prediction": Y % 2}),
    "loss": (
        lambda **arguments: lk.Loss(**arguments)(1, 2),
        {"kind": "quantile", "q": 0.3, "family": None},
    ),
    "decide": (lk.decide, {"probabilities": np.c_[Y / 8, 1 - Y / 8], "cost": COST}),
    "bayes_estimate": (lk.bayes_estimate, {"distribution": X, "loss": "absolute"}),
    "expected_loss": (lk.expected_loss, {"distribution": X, "action": Z[:2], "loss": "absolute"}),
    "validate": (member(lk.validate, "test_loss"), {"learner": nearest, **LEARNING}),
    "formula": (by_formula, {"x": X, "y": Y, "weights": Y + 1, **SPLIT}),
    "select": (
        member(lk.select, "best"),
        {"learners": [nearest, lk.lm], "rule": "min", **LEARNING},
    ),
    "learning_curve": (
        member(lk.learning_curve, "test_loss"),
        {"learner": nearest, "sizes": np.array([4, 6]), **LEARNING},
    ),
    "bootstrap": (
        member(lk.bias_variance, "total"),
        {"learner": nearest, "X": MATRIX, "y": Y, "noise": 1, "repeats": 6, "rng": 0},
    ),
    "simulation": (
        member(lk.bias_variance, "total"),
        {
            "learner": nearest,
            "X": X,
            "truth": lambda X: 0,
            "at": Z,
            "noise": 1,
            "repeats": 3,
            "rng": 0,
        },
    ),
    "sampling": (
        member(lk.sampling_distribution, "mean"),
        {
            "estimator": np.mean,
            "distribution": lk.Normal(0, 1),
            "n": 3,
            "target": "loc",
            "known": (),
            "repeats": 5,
            "rng": 0,
        },
    ),
    **{
        kind.__name__: (
            lambda X, y, new, kind=kind: kind().fit(X, y).predict(new),
            {"X": MATRIX, "y": LABELS, "new": MATRIX},
        )
        for kind in (GLMClassifier, GLMRegressor, KNNClassifier, KNNRegressor)
    },
}
ODD = [
    None,
    "",
    "text",
    -1,
    0,
    0.5,
    True,
    np.nan,
    np.inf,
    1e300,
    10**30,
    1j,
    [],
    {},
    [[]],
    [None],
    object(),
]


def same_values(array):
    """The array as users may hold it. Its values are exact in single precision."""
    wide = np.repeat(array, 2, axis=-1)
    frozen = array.copy()
    frozen.setflags(write=False)
    yield from (array.tolist(), wide[..., ::2], array[::-1].copy()[::-1], np.asfortranarray(array))
    yield from (frozen, array.astype(array.dtype.newbyteorder()), np.ma.masked_array(array))
    if (array == array.astype(np.float32)).all():
        yield array.astype(np.float32)
    if array.ndim == 1:
        yield from (pd.Series(array), pd.Series(array).convert_dtypes(), pl.Series(array))


def spoilt(array, rng):
    yield from (array[:0], array[:1], array[:-1], array[None], array[..., None, None], array.T)
    yield from (array[..., :0], array * 0, array * 1e-310, array * 1e307, array + 1e17, array > 0)
    yield from (array.astype(str), array.astype(complex), array.astype("M8[D]"), array.astype("u8"))
    yield [*array.tolist()[1:], [1, [2]]]
    for value in (np.nan, np.inf, -1e308, 5e-324, None, "a"):
        changed = array.astype(float if isinstance(value, float) else object)
        changed.flat[rng.integers(array.size)] = value
        yield changed


@pytest.fixture(autouse=True)
def _allow_our_own_warnings():
    with warnings.catch_warnings():
        for kind in (lk.AliasWarning, lk.DataWarning, lk.SeparationWarning):
            warnings.simplefilter("ignore", kind)
        # scikit-learn's remarks on the form of the input.
        warnings.simplefilter("ignore", UserWarning)
        yield


@pytest.mark.parametrize("name", CALLS)
def test_the_form_of_the_data_does_not_change_the_answer(name):
    call, good = CALLS[name]
    want = call(**good)
    for key, value in good.items():
        for form in same_values(value) if isinstance(value, np.ndarray) else ():
            assert call(**good | {key: form}) == pytest.approx(want), (key, form)


@pytest.mark.parametrize("name", CALLS)
def test_bad_input_is_refused_or_answered(name):
    (call, good), rng, faults = CALLS[name], np.random.default_rng(0), []
    # The estimators raise what scikit-learn's checks of input raise.
    refusals = (ValueError, TypeError) if name[0].isupper() else lk.InputError
    for key, value in good.items():
        with np.errstate(all="ignore"):
            arrays = list(spoilt(value, rng)) if isinstance(value, np.ndarray) else [X]
        for bad in [*ODD, *arrays]:
            try:
                answer = call(**good | {key: bad})
            except refusals:
                continue
            except Exception as error:
                faults.append(f"{key}={bad!r:.50}: {error!r:.150}")
                continue
            if isinstance(answer, float) and np.isnan(answer):
                faults.append(f"{key}={bad!r:.50}: NaN")
    assert not faults, "\n".join(faults)


@pytest.mark.parametrize(
    "call",
    [
        lambda: lk.randomize(10**13),
        lambda: lk.randomize(4, 10**13),
        lambda: lk.randomize(4, block_size=10**13),
        lambda: lk.sampling_distribution(np.mean, lk.Poisson(1), 10**13),
    ],
)
def test_a_job_past_the_memory_is_refused(call):
    with pytest.raises(lk.InputError, match="memory"):
        call()
