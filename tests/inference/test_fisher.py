import math

import exact_oracles as oracles
import mpmath
import numpy as np
import pandas as pd
import pytest
from pytest import approx  # noqa: PT013
from scipy import stats

import likely as lk
from references import answers, each, hard_cases, numbers

REFERENCE = answers("tests")


@each(REFERENCE["fisher_2x2"])
def test_two_by_two_matches_r(case):
    expect = case["expect"]
    for alternative, key in {"less": "p_less", "greater": "p_greater"}.items():
        assert lk.fisher_exact(expect["table"], alternative).p_value == approx(expect[key], 1e-12)
    result = lk.fisher_exact(expect["table"])
    assert result.p_value == approx(expect["p_value"], rel=1e-12, abs=0)
    assert result.odds_ratio == approx(float(expect["odds_ratio"]), rel=1e-11)
    assert result.confint() == approx(numbers(expect["ci"]), rel=1e-11)


@each(REFERENCE["fisher_rxc"])
def test_larger_tables_match_r(case):
    table, want = np.array(case["expect"]["table"]), case["expect"]["p_value"]
    for form in (table, table.T, pd.DataFrame(table), np.pad(table, 1)):
        assert lk.fisher_exact(form).p_value == approx(want, rel=1e-10, abs=0)
    drawn = lk.fisher_exact(table, resamples=99_999, rng=0)
    assert not drawn.exact
    assert drawn.p_value == approx(want, abs=4 * drawn.mc_error)


def test_counts_in_the_billions():
    case = hard_cases("resampling")["fisher-huge-counts"]
    table = np.array(case["input"]["table"])
    result = lk.fisher_exact(table)
    assert result.p_value == approx(case["right"]["pvalue"], rel=1e-10)
    # At this size the limits are Woolf's, to the order of one count.
    log_ratio = 2 * math.log(table[0, 0] / table[0, 1])
    margin = stats.norm.isf(0.025) * math.sqrt((1 / table).sum())
    assert math.log(result.odds_ratio) == approx(log_ratio, abs=1e-12)
    assert np.log(result.confint()) == approx([log_ratio - margin, log_ratio + margin], abs=2e-9)


def test_neighbours_of_the_mode_are_not_ties_at_large_counts():
    n = 2_000_000_000
    with mpmath.workdps(40):
        top = mpmath.binomial(2 * n, n) ** 2 / mpmath.binomial(4 * n, 2 * n)
    assert lk.fisher_exact([[n + 1, n - 1], [n - 1, n + 1]]).p_value == approx(1 - top, rel=1e-11)


@pytest.mark.parametrize(
    "table",
    [[[1, 0], [0, 1]], [[1, 10**9], [3, 7]], [[40, 1], [1, 10**12]], [[3, 10**10], [9, 10**10]]],
)
@pytest.mark.parametrize("level", [0.2, 0.95, 1 - 1e-9])
def test_limits_solve_their_equations(table, level):
    (a, b), (c, d) = table
    support = range(max(0, a - d), min(a + b, a + c) + 1)

    def expectation(function, odds):
        with mpmath.workdps(50):
            choose, odds = mpmath.binomial, mpmath.mpf(odds)
            weights = [choose(a + b, x) * choose(c + d, a + c - x) * odds**x for x in support]
            return float(mpmath.fdot(weights, map(function, support)) / sum(weights))

    result = lk.fisher_exact(table)
    lower, upper = result.confint(level)
    assert expectation(lambda x: int(x >= a), lower) == approx((1 - level) / 2, rel=1e-10, abs=0)
    if b * c:
        assert expectation(lambda x: int(x <= a), upper) == approx(
            (1 - level) / 2, rel=1e-10, abs=0
        )
        assert expectation(lambda x: x, result.odds_ratio) == approx(a, rel=1e-10)
    one_sided = lk.fisher_exact(table, "greater").confint((1 + level) / 2)
    assert one_sided == approx([lower, math.inf], rel=1e-6)


@pytest.mark.parametrize(
    ("shape", "mean"),
    [
        ((2, 2), 9),
        ((2, 3), 25),
        ((2, 6), 3),
        ((3, 3), 4),
        ((3, 4), 1.5),
        ((4, 4), 0.7),
        ((9, 2), 1),
    ],
)
def test_every_table_is_counted(shape, mean):
    rng = np.random.default_rng(shape)
    for trial in range(8):
        table = rng.poisson(mean * rng.gamma(1 + trial, 1 / (1 + trial), shape))
        assert lk.fisher_exact(table).p_value == approx(
            oracles.fisher(table.tolist()), rel=1e-10, abs=0
        )


@pytest.mark.parametrize(("shape", "mean"), [((2, 9), 15), ((3, 5), 8), ((6, 6), 1), ((2, 3), 1e4)])
def test_random_tables_agree_with_the_network_on_any_thread_count(shape, mean):
    table = np.random.default_rng(1).poisson(mean, shape)
    results = []
    for threads in (1, 3):
        with lk.set_threads(threads):
            exact, drawn = lk.fisher_exact(table), lk.fisher_exact(table, resamples=50_000, rng=0)
        results.append((exact.p_value, drawn.p_value))
    assert results[0] == results[1]
    assert drawn.p_value == approx(exact.p_value, abs=4 * drawn.mc_error)


@pytest.mark.parametrize("shape", [(2, 2), (3, 4)])
def test_the_test_holds_its_size(shape):
    rng = np.random.default_rng(0)
    rejected = np.mean(
        [lk.fisher_exact(rng.poisson(4, shape)).p_value <= 0.05 for _ in range(1500)]
    )
    assert 0.01 < rejected < 0.05 + 3 * math.sqrt(0.0475 / 1500)


def test_a_table_past_the_limit_is_offered_monte_carlo():
    table = np.random.default_rng(0).poisson(3000, (6, 7))
    with pytest.raises(lk.InputError, match="resamples="):
        lk.fisher_exact(table)
    drawn = lk.fisher_exact(table, resamples=9999, rng=0)
    assert drawn.p_value == approx(stats.chi2_contingency(table).pvalue, abs=4 * drawn.mc_error)


def test_degenerate_tables():
    empty = lk.fisher_exact([[0, 0], [3, 4]])
    assert (empty.p_value, *empty.confint()) == (1, 0, math.inf)
    assert math.isnan(empty.odds_ratio)
    assert lk.fisher_exact([[0, 0, 0], [3, 4, 5]]).p_value == 1
    assert lk.fisher_exact(10**6 * np.eye(2)).p_value == 0
    assert lk.fisher_exact(10**6 * np.eye(2), "less").p_value == 1
    assert lk.fisher_exact(10**4 * np.eye(3)).p_value == 0
    assert "odds_ratio" in lk.fisher_exact([[0, 5], [3, 4]]).summary()


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ([1, 2, 3], "two rows and two columns"),
        ([[1, -2], [3, 4]], r"table\[0, 1\] is -2"),
        ([[1, 2], [0.5, 4]], r"table\[1, 0\] is 0.5"),
        ([[1, 2], [3, None]], r"table\[1, 1\] is NaN"),
        ([[1, 2], [3, 1e18]], "may hold"),
    ],
)
def test_bad_tables_are_named(table, message):
    with pytest.raises(lk.InputError, match=message):
        lk.fisher_exact(table)


def test_only_two_by_two_has_a_direction():
    table = [[1, 2, 3], [4, 5, 6]]
    with pytest.raises(lk.InputError, match="needs a 2 x 2"):
        lk.fisher_exact(table, "less")
    with pytest.raises(lk.InputError, match="Only a 2 x 2"):
        lk.fisher_exact(table).confint()
