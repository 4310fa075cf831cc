import math
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import likely as lk
from references import answers, each, numbers


def log_masses(tables, odds=1.0):
    """The distribution of the total of the top left cells, and the place of the observed total."""
    total, place = np.zeros(1), 0
    for (a, b), (c, d) in tables:
        moves = np.arange(-min(a, d), min(b, c) + 1)
        cells = np.array([a + moves, b - moves, c - moves, d + moves])
        own = moves * math.log(odds) - special.gammaln(cells + 1).sum(axis=0)
        longer = np.full(len(total) + len(own) - 1, -np.inf)
        for shift, term in enumerate(own):
            part = slice(shift, shift + len(total))
            longer[part] = np.logaddexp(longer[part], total + term)
        total, place = longer, place + min(a, d)
    return total - special.logsumexp(total), place


@each(answers("mantel_haenszel"))
def test_equal_to_r(case):
    tables = np.reshape(case["cells"], (-1, 2, 2))
    result = lk.mantel_haenszel(tables, case["exact"], alternative=case["alternative"])
    assert result.statistic == pytest.approx(case["statistic"], rel=1e-12)
    assert result.p_value == pytest.approx(case["p_value"], rel=1e-10, abs=0)
    found = np.array([result.odds_ratio, *result.confint(0.9)])
    wanted = numbers([case["odds_ratio"], *case["limits"]])
    if not case["exact"]:
        return assert_allclose(found, wanted, rtol=1e-12)
    # R finds the ratio or its reciprocal, whichever is below 1, to within 1.2e-4.
    with np.errstate(divide="ignore"):
        assert_allclose(*(np.where(wanted > 1, 1 / x, x) for x in (found, wanted)), atol=1.2e-4)


@pytest.mark.parametrize("seed", range(40))
def test_exact_answers_meet_their_definitions(seed):
    rng = np.random.default_rng(seed)
    means = rng.choice([0.4, 3, 150], size=(2, 2))
    tables = rng.poisson(means, size=(rng.integers(2, 9), 2, 2))
    tables[0] += 1
    result = lk.mantel_haenszel(tables, exact=True)
    null, place = log_masses(tables)
    p_value = np.exp(null[null <= null[place] + 1e-7]).sum()
    assert result.p_value == pytest.approx(p_value, rel=1e-9, abs=1e-290)
    fitted = np.exp(log_masses(tables, result.odds_ratio)[0])
    assert fitted @ np.arange(len(fitted)) == pytest.approx(place, rel=1e-9)
    level = rng.choice([0.1, 0.95, 1 - 1e-9])
    lower, upper = result.confint(level)
    tails = log_masses(tables, lower)[0][place:], log_masses(tables, upper)[0][: place + 1]
    assert_allclose([np.exp(tail).sum() for tail in tails], (1 - level) / 2, rtol=1e-8)


@pytest.mark.parametrize(("b", "c"), [(9, 3), (10_300, 10_000), (20_000, 1)])
def test_matched_pairs_give_the_binomial_test(b, c):
    kinds = np.array([[[1, 0], [0, 1]], [[0, 1], [1, 0]], [[1, 1], [0, 0]]])
    tables = kinds.repeat([b, c, 5], axis=0)
    exact, twin = lk.mantel_haenszel(tables, exact=True), stats.binomtest(b, b + c)
    assert exact.p_value == pytest.approx(twin.pvalue, rel=1e-9, abs=0)
    assert exact.odds_ratio == pytest.approx(b / c)
    limits = np.array(twin.proportion_ci())
    assert_allclose(exact.confint(), limits / (1 - limits), rtol=1e-6)
    assert lk.mantel_haenszel(tables).statistic == pytest.approx((b - c) ** 2 / (b + c))


def test_large_counts_approach_the_chi_squared_test():
    tables = np.random.default_rng(0).poisson([[300_900, 3e5], [3e5, 3e5]], size=(3, 2, 2))
    exact, asymptotic = lk.mantel_haenszel(tables, exact=True), lk.mantel_haenszel(tables)
    assert exact.p_value == pytest.approx(asymptotic.p_value, rel=0.01)
    assert_allclose(
        [exact.odds_ratio, *exact.confint()], [asymptotic.odds_ratio, *asymptotic.confint()], 1e-5
    )


@pytest.mark.parametrize("table", [[[7, 2], [3, 9]], [[4, 0], [1, 6]], [[10**9, 10**9]] * 2])
def test_one_informative_stratum_is_fishers_test(table):
    tables = [np.zeros((2, 2)), table, [[1, 0], [0, 0]], [[3, 0], [5, 0]]]
    result, fisher = lk.mantel_haenszel(tables, exact=True), lk.fisher_exact(table)
    assert (result.p_value, result.odds_ratio) == (fisher.p_value, fisher.odds_ratio)
    assert_array_equal(result.confint(), fisher.confint())
    assert "add nothing: 3" in result.summary()


def test_without_information_there_is_no_estimate():
    tables = [[[2, 3], [0, 0]], [[0, 0], [0, 0]]]
    exact, asymptotic = lk.mantel_haenszel(tables, exact=True), lk.mantel_haenszel(tables)
    assert (exact.p_value, *exact.confint()) == (1, 0, math.inf)
    undefined = exact.odds_ratio, asymptotic.odds_ratio, asymptotic.p_value, *asymptotic.confint()
    assert np.isnan(undefined).all()


def test_an_infinite_estimate_points_to_the_exact_limits():
    result = lk.mantel_haenszel([[[3, 0], [1, 4]], [[2, 2], [0, 5]]])
    assert result.odds_ratio == math.inf
    assert "exact=True" in result.summary()
    assert repr(pickle.loads(pickle.dumps(result))) == repr(result)


@pytest.mark.parametrize(
    ("tables", "exact", "message"),
    [
        (np.ones((2, 2)), False, r"shape \(k, 2, 2\)"),
        (np.ones((0, 2, 2)), False, "shape"),
        (np.ones((2, 2, 5)), False, "moveaxis"),
        ([[[1, 2], [3, -4]]], False, r"tables\[0, 1, 1\]"),
        ([[[1, 2.5], [3, 4]]], False, "whole counts"),
        ([[[1, np.nan], [3, 4]]], False, "whole counts"),
        (np.ones((2, 2, 2)), "less", "True or False"),
        (np.full((2, 2, 2), 10**9), True, "too large for an exact test"),
    ],
)
def test_bad_input(tables, exact, message):
    with pytest.raises(lk.InputError, match=message):
        lk.mantel_haenszel(tables, exact)
