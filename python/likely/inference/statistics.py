"""The built-in statistics: their observed values, and what the core compares in their place."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from likely._native import core
from likely._types import Floats, Indices
from likely.errors import InputError
from likely.inference.arrangements import Arrangements
from likely.inference.rounding import (
    EPSILON,
    Scaled,
    addition_error,
    doubled_ranks,
    norm,
    ranked,
    sum_error,
)

_FIRST_GROUP = np.array([1.0, 0.0])


class Comparison(NamedTuple):
    """A quantity that rises with the statistic. Between `lower` and `upper` it is a tie."""

    observed: float
    kind: int
    values: Floats
    lower: float
    upper: float
    #: Turns values of the quantity into those of the statistic.
    statistic_of: Callable[[Floats], Floats]
    scores: Floats = _FIRST_GROUP
    ranks: Indices = np.empty(0, dtype=np.intp)
    #: Whether it is the sum of `values` over the first group, and they are whole.
    whole_sum: bool = False


#: The data come in the order of the units.
Builder = Callable[[Scaled, Arrangements], Comparison]


def _centred(data: Scaled) -> Floats:
    """The values less their mean. Whole numbers stay whole."""
    mean = data.values.mean()
    return np.asarray(data.values - (mean if data.noise else np.rint(mean)))


def _two_samples(values: Floats, units: Arrangements) -> tuple[Floats, Floats]:
    first = units.groups == 0
    return values[first], values[~first]


def _line(statistic: float, quantity: float, slope: float) -> Callable[[Floats], Floats]:
    return lambda values: statistic + (values - quantity) * slope


def _first_sum(statistic: float, slope: float, data: Scaled, units: Arrangements) -> Comparison:
    """`slope` is the rise in the statistic for each unit of the sum."""
    # Each stratum gives the first group a fixed count, so its own level drops out of every sum.
    means = units.stratum_sums(data.values) / units.sizes
    values = data.values - (means if data.noise else np.rint(means))[units.strata]
    total, error = float(values[units.groups == 0].sum()), sum_error(data, values)
    kind, line = core.resampling.LINEAR, _line(statistic, total, slope)
    return Comparison(
        statistic, kind, values, total - error, total + error, line, whole_sum=error == 0
    )


def mean_difference(data: Scaled, units: Arrangements) -> Comparison:
    x, y = _two_samples(_centred(data), units)
    slope = (1 / len(x) + 1 / len(y)) / data.scale
    return _first_sum((x.sum() / len(x) - y.sum() / len(y)) / data.scale, slope, data, units)


def rank_sum(data: Scaled, units: Arrangements) -> Comparison:
    ranks = ranked(data)
    return _first_sum(
        units.group_sums(ranks.values)[0] / ranks.scale, 1 / ranks.scale, ranks, units
    )


def signed_rank(data: Scaled, units: Arrangements) -> Comparison:
    """The sum of the ranks of the positive differences. Differences of 0 are left out."""
    if not units.paired:
        raise InputError(
            "statistic='signed_rank' needs pairs. Pass paired=True, or use 'rank_sum'."
        )
    x, y = _two_samples(data.values, units)
    error = 2 * min(data.noise, EPSILON) * (np.abs(x) + np.abs(y))
    moving = np.flatnonzero(np.abs(x - y) > error)
    scores = np.zeros(len(data.values))
    if len(moving):
        difference = (x - y)[moving]
        scores[2 * moving + (difference < 0)] = doubled_ranks(np.abs(difference), error[moving])
    return _first_sum(scores[::2].sum() / 2, 0.5, Scaled(scores, 2.0, 0.0), units)


def median_difference(data: Scaled, units: Arrangements) -> Comparison:
    def middle(ordered: Floats) -> Floats:
        return ordered[[(len(ordered) - 1) // 2, len(ordered) // 2]]

    pooled = np.sort(data.values)
    x, y = (middle(np.sort(sample)) for sample in _two_samples(data.values, units))
    twice = float((x - y).sum())
    error = 4 * data.noise * float(np.abs([x, y, middle(pooled)]).max())
    kind, halved = core.resampling.MEDIANS, _line(0, 0, 0.5 / data.scale)
    compared = Comparison(
        twice / 2 / data.scale, kind, pooled, twice - error, twice + error, halved
    )
    if not units.stratified:
        return compared
    ranks = np.empty(len(pooled), dtype=np.intp)
    ranks[np.argsort(data.values, kind="stable")] = np.arange(len(pooled))
    return compared._replace(ranks=ranks)


def _ratio(top: float, bottom: float) -> float:
    """A signal over its noise, where no signal is 0 however little the noise."""
    return top / bottom if bottom > 0 else math.copysign(math.inf, top) if top else 0.0


def _within(data: Scaled, units: Arrangements) -> Floats:
    """The sum of squares in each group, which is exactly 0 if the group is constant."""
    member = np.empty(len(units.group_sizes))
    member[units.groups] = data.values
    shifted = data.values - member[units.groups]
    means = units.group_sums(shifted) / units.group_sizes
    return units.group_sums(np.square(shifted - means[units.groups]))


def welch_t(data: Scaled, units: Arrangements) -> Comparison:
    sizes = units.group_sizes.astype(float)
    if sizes.min() < 2:
        raise InputError(
            "statistic='welch_t' needs two values in each sample. Use 'mean_difference'."
        )
    values = _centred(data)
    means = units.group_sums(values) / sizes
    difference = float(means[0] - means[1])
    weights = 1 / (sizes * (sizes - 1))
    variance = float(_within(data, units) @ weights)

    # The core finds the variance from sums of squares, which can cancel.
    squares, in_sum = values * values, sum_error(data, values)
    in_squares = 2 * addition_error(squares) + 4 * data.noise * norm(data.values * values)
    in_variance = float((in_squares + 2 * in_sum * np.sqrt(squares.sum() / sizes)) @ weights)
    in_difference = in_sum * float((1 / sizes).sum()) + 4 * EPSILON * float(np.abs(means).sum())
    corners = [
        _ratio(top * abs(top), bottom)
        for top in (difference - in_difference, difference + in_difference)
        for bottom in (variance - in_variance, variance + in_variance)
    ]
    t = _ratio(difference, math.sqrt(variance))
    return Comparison(t, core.resampling.WELCH, values, min(corners), max(corners), _signed_root)


def _signed_root(squares: Floats) -> Any:
    """The core divides by the least float where the variance is 0."""
    return np.copysign(np.where(np.abs(squares) < 1e250, np.sqrt(np.abs(squares)), np.inf), squares)


def _between_groups(data: Scaled, units: Arrangements) -> Comparison:
    """With the sum of squares between groups as the statistic."""
    values, sizes = _centred(data), units.group_sizes
    sums, in_sum = units.group_sums(values), sum_error(data, values)
    total = float((sums * sums / sizes).sum())
    error = float(((2 * np.abs(sums) + in_sum) * in_sum / sizes).sum())
    error += 4 * len(sizes) * EPSILON * total
    between = float(sizes @ np.square(sums / sizes - sums.sum() / len(values)))
    kind = core.resampling.BETWEEN_GROUPS
    return Comparison(between, kind, values, total - error, total + error, _line(between, total, 1))


def f_ratio(data: Scaled, units: Arrangements) -> Comparison:
    rows, groups = len(data.values), len(units.group_sizes)
    if rows == groups:
        raise InputError("The F ratio needs a group with two values, but each has only one.")
    compared = _between_groups(data, units)
    within = float(_within(data, units).sum()) / (rows - groups)
    squares = compared.observed + within * (rows - groups)

    def ratios(values: Floats) -> Any:
        between = np.clip(compared.statistic_of(values), 0, squares)
        return (
            np.where(between > 0, between / (squares - between), 0) * (rows - groups) / (groups - 1)
        )

    observed = _ratio(compared.observed / (groups - 1), within)
    return compared._replace(observed=observed, statistic_of=ratios)


def kruskal_wallis(data: Scaled, units: Arrangements) -> Comparison:
    ranks = ranked(data)
    compared, variance = _between_groups(ranks, units), ranks.values.var(ddof=1)
    return compared._replace(
        observed=_ratio(compared.observed, variance),
        statistic_of=lambda values: compared.statistic_of(values) / (variance or np.inf),
    )


def correlation(fixed: Scaled, data: Scaled, units: Arrangements) -> Comparison:
    """The groups are the distinct values of `fixed`, from the highest down."""
    scores, values = _centred(fixed), _centred(data)
    x, y = scores - scores.mean(), values - values.mean()
    size = norm(x) * norm(y)
    r = min(max(float((x * y).sum()) / size, -1.0), 1.0)
    if len(units.group_sizes) == 2:
        return _first_sum(r, float(np.ptp(scores)) / size, data, units)
    by_group = np.empty(len(units.group_sizes))
    by_group[units.groups] = scores
    total, rows = float((scores * values).sum()), len(values)
    # The data's own rounding errors are independent, and so add in squares.
    spread = data.noise * norm(data.values) * norm(x) + fixed.noise * norm(fixed.values) * norm(y)
    error = 4 * spread / math.sqrt(rows)
    error += 2 * float(np.abs(scores).max()) * addition_error(values)
    kind, line = core.resampling.LINEAR, _line(r, total, 1 / size)
    return Comparison(r, kind, values, total - error, total + error, line, by_group)


TWO_SAMPLE: dict[str, Builder] = {
    "mean_difference": mean_difference,
    "median_difference": median_difference,
    "welch_t": welch_t,
    "rank_sum": rank_sum,
    "signed_rank": signed_rank,
}
K_SAMPLE: dict[str, Builder] = {"f": f_ratio, "kruskal_wallis": kruskal_wallis}
