"""Exact conditional inference on the odds ratio of one 2 x 2 table, or of several that share it."""

import math

import numpy as np

from likely._native import core
from likely._types import Floats, Indices
from likely.data.arrays import first_cell
from likely.errors import InputError
from likely.results.permutation import tail_p_value
from likely.results.wald import check_level

MOST_COUNTS = 10**14


def whole_counts(numbers: Floats, name: str) -> Indices:
    good = (numbers >= 0) & (numbers == np.floor(numbers)) & (numbers < math.inf)
    if not good.all():
        raise InputError(
            f"{name} needs whole counts >= 0, but {first_cell(name, numbers, ~good)}. "
            "Pass counts, not proportions or weights."
        )
    if numbers.max() > MOST_COUNTS or numbers.sum() > MOST_COUNTS:
        raise InputError(
            f"{name} may hold {MOST_COUNTS:.0e} counts in all, but it holds more. "
            "At that size a chi-squared test is as good."
        )
    return numbers.astype(np.intp)


def smallest_margins(strata: Indices) -> Indices:
    a, b, c, d = strata.T
    return np.asarray(np.minimum(np.minimum(a + b, c + d), np.minimum(a + c, b + d)))


def informative(tables: Indices) -> Indices:
    """A row a, b, c, d for each table with no empty margin. The margins fix the others."""
    strata = tables.reshape(-1, 4)
    return strata[smallest_margins(strata) > 0]


def exact_p_value(strata: Indices, alternative: str) -> float:
    """Two-sided, it is the chance of a total no more probable than the observed one."""
    if not len(strata):
        return 1.0
    less, greater, both = core.resampling.fourfold_tails(strata)
    return (
        min(both, 1.0) if alternative == "two-sided" else tail_p_value(less, greater, alternative)
    )


def conditional_odds_ratio(strata: Indices) -> float:
    return core.resampling.conditional_odds_ratio(strata) if len(strata) else math.nan


def exact_limits(strata: Indices, level: float, alternative: str) -> Floats:
    check_level(level)
    tail = (1 - level) / (2 if alternative == "two-sided" else 1)
    limit = core.resampling.lower_odds_limit
    lower = 0.0 if alternative == "less" else limit(strata, tail)
    # Swapping the columns inverts the odds ratio.
    inverse = 0.0 if alternative == "greater" else limit(strata[:, [1, 0, 3, 2]], tail)
    return np.array([lower, 1 / inverse if inverse else math.inf])
