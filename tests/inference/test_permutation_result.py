import math
import pickle
from functools import partial

import numpy as np
import pytest
from scipy import stats

import likely as lk
from likely.arguments import as_count
from likely.randomness import core_seed
from likely.results.permutation import PermutationResult


def drawn(alternative, at_least=4, at_most=996):
    return PermutationResult.from_draws(
        "Test", 1.5, resamples=999, at_least=at_least, at_most=at_most, alternative=alternative
    )


def test_the_observed_arrangement_counts_as_a_draw():
    assert drawn("greater").p_value == 5 / 1000
    assert drawn("less").p_value == 997 / 1000
    assert drawn("two-sided").p_value == 10 / 1000
    assert drawn("two-sided", 999, 999).p_value == 1


def test_doubling_a_tail_doubles_its_error():
    assert drawn("greater").mc_error == pytest.approx(math.sqrt(0.005 * 0.995 / 999))
    assert drawn("two-sided").mc_error == 2 * drawn("greater").mc_error


def test_the_result_is_immutable_and_prints():
    result = pickle.loads(pickle.dumps(drawn("greater")))
    with pytest.raises(AttributeError):
        result.p_value = 0
    assert "0.005" in repr(result)


def test_a_seed_repeats_and_a_generator_advances():
    rng = np.random.default_rng(3)
    assert core_seed(3) == core_seed(rng) != core_seed(rng)
    with pytest.raises(lk.InputError, match="rng"):
        core_seed(-1)


@pytest.mark.parametrize("value", [0, 2.5, True, "many", None, math.inf, math.nan])
def test_a_count_is_a_positive_whole_number(value):
    assert as_count(1e5, "resamples") == 100_000
    with pytest.raises(lk.InputError, match="resamples"):
        as_count(value, "resamples")


RNG = np.random.default_rng(0)
X, Y, GROUPS = RNG.normal(size=14).round(2), RNG.normal(size=14) * 1e3, np.arange(14) % 3


@pytest.mark.parametrize(
    ("test", "data", "name", "function"),
    [
        (lk.permutation_test, (X, Y[:9]), "mean_difference", lambda x, y: x.mean() - y.mean()),
        (lk.permutation_test, (X, Y[:9]), "welch_t", partial(stats.ttest_ind, equal_var=False)),
        (
            lk.permutation_test,
            (X, Y[:9]),
            "rank_sum",
            lambda x, y: stats.rankdata([*x, *y])[:14].sum(),
        ),
        (lk.k_sample_test, (X, GROUPS), "f", stats.f_oneway),
        (lk.k_sample_test, (X, GROUPS), "kruskal_wallis", stats.kruskal),
        (lk.correlation_test, (X, Y), "pearson", stats.pearsonr),
        (lk.correlation_test, (GROUPS == 1, Y), "pearson", stats.pearsonr),
    ],
)
def test_the_null_is_in_the_units_of_the_statistic(test, data, name, function):
    built_in, called = (test(*data, each, resamples=99, rng=0) for each in (name, function))
    assert built_in.null == pytest.approx(called.null)


def test_an_exact_test_draws_its_null_on_demand():
    test = lk.permutation_test(X, X[:9] + 1, "median_difference", "less", resamples="exact")
    assert not hasattr(pickle.loads(pickle.dumps(test)), "null")
    assert np.mean(test.null <= test.statistic + 1e-9) == pytest.approx(
        test.p_value, abs=3 * np.sqrt(test.p_value / 2000)
    )
    assert len(lk.permutation_test(X, Y, resamples=50_000).null) == 2000
