"""The core's places among distinct values, against NumPy's."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from likely._native import core

SIZES = [0, 1, 30, 5000, 200_000]


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("digits", [1, 15])
def test_numbers_have_the_places_of_their_distinct_values(size, digits):
    rng = np.random.default_rng(size)
    values = rng.standard_cauchy(size).round(digits)
    odd = rng.uniform(size=size) < 0.1
    values[odd] = rng.choice([np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0], odd.sum())
    _, firsts, places = np.unique(values, return_index=True, return_inverse=True)
    found = core.levels.rank(values, 0)
    assert_array_equal(found[0], places)
    assert_array_equal(found[1], firsts)


@pytest.mark.parametrize("size", SIZES)
def test_whole_numbers_stay_apart_past_the_digits_of_a_float(size):
    rng = np.random.default_rng(size)
    values = rng.choice([-(2**62), 0, 2**62], size) + rng.integers(-50, 50, size)
    _, firsts, places = np.unique(values, return_index=True, return_inverse=True)
    found = core.levels.rank_whole(values)
    assert_array_equal(found[0], places)
    assert_array_equal(found[1], firsts)


def test_values_within_the_tolerance_are_tied():
    values = np.array([0.1 + 0.2, 0.3, 0.3 + 1e-9, -np.inf, -1.0, np.inf, 0.0, 1e-300])
    assert core.levels.rank(values, 1e-13)[0].tolist() == [4, 4, 5, 0, 1, 6, 2, 3]
