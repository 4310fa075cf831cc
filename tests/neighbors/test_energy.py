from fractions import Fraction

import distance_oracles as oracles
import numpy as np
import pytest
from distance_oracles import SHAPES
from numpy.testing import assert_allclose

import likely as lk
from references import answers, dataset, each, hard_cases


def both_statistics(x, y, corrected=False):
    return lk.distance_covariance(x, y, corrected), lk.distance_correlation(x, y, corrected)


def padded(x, d=2):
    """The same distances, by the route for several dimensions."""
    x = np.reshape(x, (len(x), -1))
    return np.column_stack([x, np.zeros((len(x), d - x.shape[1]))])


@each(answers("tests")["energy"])
def test_reference_energy(case):
    frame = dataset(case["data"])
    x, y = (frame.loc[frame[case["group"]] == level, case["columns"]] for level in case["levels"])
    assert_allclose(lk.energy_distance(x, y), case["expect"]["energy_distance"], rtol=1e-12)
    assert_allclose(lk.energy_test(x, y, rng=0).statistic, case["expect"]["statistic"], rtol=1e-12)


@each(answers("tests")["dcor"])
def test_reference_dependence(case):
    frame, right = dataset(case["data"]), case["expect"]
    x, y = frame[case["x"]], frame[case["y"]]
    assert_allclose(both_statistics(x, y), [right["dcov"], right["dcor"]], rtol=1e-12)
    corrected = [right["dcov_u"], right["dcor_bias_corrected"]]
    assert_allclose(both_statistics(x, y, True), corrected, rtol=1e-12)
    assert_allclose(lk.independence_test(x, y, rng=0).statistic, right["dcor"], rtol=1e-12)


def test_the_case_too_large_to_store():
    case = hard_cases("distance")["distance-memory-blow-up"]
    x, y = eval(case["input"]["x_expr"]), eval(case["input"]["y_expr"])
    for statistic in (lk.energy_distance, lk.distance_correlation):
        assert_allclose(statistic(x, y), case["right"][statistic.__name__], rtol=1e-12)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_statistics_match_brute_force(shape, dtype):
    rng = np.random.default_rng(1)
    for n, m, d, e in [
        (9, 1, 1, 1),
        (333, 40, 1, 1),
        (64, 129, 1, 3),
        (200, 7, 4, 1),
        (70, 9, 30, 9),
    ]:
        both = SHAPES[shape](rng, n + m, d).astype(dtype)
        x, other = both[:n], both[n:]
        assert_allclose(lk.energy_distance(x, other), oracles.energy(x, other), rtol=1e-11)
        if np.ptp(x) == 0:
            continue
        y = (rng.normal(size=(n, e)) + (x[:, :1] > np.median(x))).astype(dtype)
        for corrected in (False, True):
            wanted = oracles.dependence(x, y, corrected)
            assert_allclose(both_statistics(x, y, corrected), wanted, rtol=1e-10)


@pytest.mark.parametrize("d", [1, 3])
def test_a_far_outlier_does_not_cancel_the_rest(d):
    x, y = np.random.default_rng(2).normal(size=(2, 150, d))
    y += x
    x[5], y[80] = 1e7, -1e7
    for corrected in (False, True):
        wanted = oracles.dependence(x, y, corrected)
        assert_allclose(both_statistics(x, y, corrected), wanted, rtol=1e-9)


@pytest.mark.parametrize("d", [1, 2])
def test_degenerate_samples_give_exact_answers(d):
    x = padded(np.random.default_rng(3).normal(size=200), d)
    assert lk.energy_distance(x, x[::-1]) == 0
    assert lk.distance_correlation(x, x) == 1
    assert lk.distance_correlation(x, np.full(200, 0.1)) == 0
    assert lk.distance_correlation(x, np.arange(200) == 7, bias_corrected=True) == 0
    assert lk.distance_correlation(x, np.eye(200), bias_corrected=True) == 0
    crossed = np.arange(210)
    assert lk.distance_correlation(padded(crossed % 7 / 10, d), crossed % 3 / 10) == 0
    assert lk.independence_test(x, np.ones(200), rng=0).p_value == 1
    assert lk.energy_test(x, x, rng=0).p_value == 1


@pytest.mark.parametrize("d", [1, 3])
@pytest.mark.parametrize("unit", [2.0**-1000, 2.0**1000])
def test_units_do_not_matter(d, unit):
    x, y = np.random.default_rng(4).integers(-99, 99, size=(2, 90, d))
    assert_allclose(lk.energy_distance(x * unit, y * unit) / unit, oracles.energy(x, y), 1e-12)
    covariance, correlation = both_statistics(x * unit, y * unit)
    assert_allclose([covariance / unit, correlation], oracles.dependence(x, y), rtol=1e-12)
    for test in (lk.energy_test, lk.independence_test):
        assert test(x * unit, y * unit, rng=0).p_value == test(x, y, rng=0).p_value


def test_a_million_decimals_on_a_line_keep_their_digits():
    rng = np.random.default_rng(5)
    n, levels = 10**6, np.arange(6) / 10
    i, j = rng.integers(0, 6, size=(2, n))
    # On six levels the statistics are short sums of fractions.
    shares = np.bincount(6 * i + j).reshape(6, 6).astype(object) * Fraction(1, n)
    differences = np.array([[abs(Fraction(a) - Fraction(b)) for a in levels] for b in levels])
    excess = shares - np.outer(shares.sum(axis=1), shares.sum(axis=0))
    squared = (excess * (differences @ excess @ differences)).sum()
    assert_allclose(lk.distance_covariance(levels[i], levels[j]) ** 2, float(squared), rtol=1e-9)
    shift = shares.sum(axis=1) - shares.sum(axis=0)
    assert_allclose(
        lk.energy_distance(levels[i], levels[j]), float(-shift @ differences @ shift), 1e-13
    )


def assert_near(result, p_value, draws=np.inf):
    error = np.sqrt(p_value * (1 - p_value) * (1 / result.resamples + 1 / draws))
    assert abs(result.p_value - p_value) < 4 * error + 1 / result.resamples


@pytest.mark.parametrize("d", [1, 2])
@pytest.mark.parametrize("shape", ["normal", "lattice"])
def test_p_values_approach_those_of_every_arrangement(d, shape):
    rng = np.random.default_rng(6)
    for n, m in [(3, 7), (6, 4), (4, 4)]:
        x, y = SHAPES[shape](rng, n, d) / 10, SHAPES[shape](rng, m, d) / 10 + 0.1
        assert_near(lk.energy_test(x, y, resamples=20_000, rng=0), oracles.exact_energy_p(x, y))
        x, y = SHAPES[shape](rng, 6, d) / 10, SHAPES[shape](rng, 6, 1) / 10
        result = lk.independence_test(x, y, resamples=20_000, rng=0)
        assert_near(result, oracles.independence_p(x, y))


def test_routes_agree_on_larger_samples():
    rng = np.random.default_rng(7)
    x, y = rng.normal(size=(2, 230))
    line = lk.energy_test(x, y[:90], resamples=3000, rng=0)
    assert 0.05 < line.p_value < 0.95
    assert_near(
        lk.energy_test(padded(x), padded(y[:90]), resamples=3000, rng=1), line.p_value, 3000
    )

    tiled, stored = (lk.independence_test(padded(x, d), padded(y, d), rng=0) for d in (2, 40))
    assert tiled.p_value == stored.p_value
    wanted = oracles.independence_p(x, y, [rng.permutation(230) for _ in range(1500)])
    assert_near(tiled, wanted, 1500)
    assert_near(lk.independence_test(x, y, rng=0), wanted, 1500)


@pytest.mark.parametrize("d", [1, 3])
def test_size_and_power(d):
    rng = np.random.default_rng(8)
    for test in (lk.energy_test, lk.independence_test):
        draws = (test(*rng.normal(size=(2, 25, d)), resamples=39, rng=rng) for _ in range(1000))
        assert 30 <= sum(result.p_value <= 0.05 for result in draws) <= 72
    x, y = rng.normal(size=(2, 300, d))
    assert lk.energy_test(x, 2 * y, rng=0).p_value == 0.001
    assert lk.independence_test(x, x**2, rng=0).p_value == 0.001
