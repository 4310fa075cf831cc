"""Permutation tests of two samples, of several, and of a correlation."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from likely._types import Array, ArrayLike, Floats, Indices
from likely.data.alignment import require_aligned, require_aligned_or_apart
from likely.data.arrays import as_numbers, as_vector, require_finite
from likely.data.containers import is_pandas
from likely.data.labels import as_labels
from likely.errors import InputError, check_choice, listing
from likely.inference.arrangements import Arrangements
from likely.inference.callables import UserStatistic
from likely.inference.rounding import Scaled, ranked, rescale
from likely.inference.statistics import K_SAMPLE, TWO_SAMPLE, Builder, Comparison, correlation
from likely.inference.tails import Method, Resamples
from likely.randomness import Seed
from likely.results.permutation import PermutationResult

Statistic: TypeAlias = str | Callable[..., Any]


class Sample(NamedTuple):
    """Finite values, and the relative rounding error of the type that held them."""

    values: Floats
    noise: float


def permutation_test(
    x: ArrayLike,
    y: ArrayLike,
    statistic: Statistic = "mean_difference",
    alternative: str = "two-sided",
    paired: bool = False,
    strata: tuple[ArrayLike, ArrayLike] | None = None,
    resamples: Resamples = 9999,
    rng: Seed = None,
) -> PermutationResult:
    """Test that `x` and `y` come from one distribution, by moving values between them.

    Args:
        x: The first sample.
        y: The second sample.
        statistic: "mean_difference", "median_difference" or "welch_t", each of x minus y;
            "rank_sum", of x; "signed_rank", for pairs; or a function `(x, y) -> number`. A function
            that takes `axis` is called on many arrangements at once.
        alternative: "greater" or "less" for the tail of the statistic. "two-sided" doubles the
            smaller tail.
        paired: Swap values only within the pairs `(x[i], y[i])`.
        strata: The labels of `x` and those of `y`. Values move only within a label.
        resamples: The number of random arrangements, or "exact" for all of them.
        rng: A seed or a NumPy generator.

    Returns:
        The test, with `statistic`, `p_value` and `mc_error`.

    Examples:
        >>> test = lk.permutation_test([5, 6, 7], [1, 2, 3], resamples="exact")
        >>> test.statistic, round(test.p_value, 3)
        (4.0, 0.1)
    """
    method = Method(alternative, resamples, rng)
    if not isinstance(paired, bool | np.bool_):
        raise InputError(f"paired must be True or False, but it is {paired!r:.60}.")
    first, second = read_sample(x, "x", statistic), read_sample(y, "y", statistic)
    if first.values.shape[1:] != second.values.shape[1:]:
        raise InputError(
            f"x and y need the same columns, but their shapes are {first.values.shape} and "
            f"{second.values.shape}."
        )
    sizes = len(first.values), len(second.values)
    codes = None if strata is None else _pooled_strata(strata, sizes)
    if strata is not None:
        require_aligned(**{"x": x, "strata[0]": strata[0]})
        require_aligned(**{"y": y, "strata[1]": strata[1]})
    if paired:
        _require_pairs(*sizes)
        require_aligned_or_apart(x, y)
        if codes is not None and (apart := codes[: sizes[0]] != codes[sizes[0] :]).any():
            raise InputError(
                f"With paired=True each pair must lie in one stratum, but pair {apart.argmax()} "
                "does not. Pairs need no strata, so leave them out."
            )
        codes = np.tile(np.arange(sizes[0]), 2)
    units = Arrangements(np.arange(2).repeat(sizes), codes)
    pooled = Sample(np.concatenate([first.values, second.values]), max(first.noise, second.noise))
    title = f"{'Paired permutation' if paired else 'Permutation'} test: {name_of(statistic)}"
    facts = {"sizes": f"{sizes[0]:,} and {sizes[1]:,}"}
    return method.run(title, compare_groups(statistic, TWO_SAMPLE, pooled, units), units, facts)


def k_sample_test(
    values: ArrayLike,
    groups: ArrayLike,
    statistic: Statistic = "f",
    strata: ArrayLike | None = None,
    resamples: Resamples = 9999,
    rng: Seed = None,
) -> PermutationResult:
    """Test that the `values` have one distribution in all `groups`. Large statistics reject.

    Args:
        values: One number a row.
        groups: A label for each value.
        statistic: "f", the ratio of the analysis of variance; "kruskal_wallis"; or a function of
            the samples, one argument a group in sorted order.
        strata: A label for each value. Values move only within a label.
        resamples: The number of random arrangements, or "exact" for all of them.
        rng: A seed or a NumPy generator.

    Returns:
        The test, with `statistic`, `p_value` and `mc_error`.

    Examples:
        >>> test = lk.k_sample_test([1, 2, 4, 5, 8, 9], list("aabbcc"), resamples="exact")
        >>> round(test.p_value, 3)
        0.067
    """
    method = Method("greater", resamples, rng)
    sample = read_sample(values, "values", statistic)
    rows = len(sample.values)
    codes, levels = as_labels(groups, "groups", rows)
    require_aligned(values=values, groups=groups, strata=strata)
    if len(levels) < 2:
        raise InputError(
            f"groups needs two labels at least, but all are {listing(levels.tolist())}."
        )
    units = Arrangements(codes, None if strata is None else as_labels(strata, "strata", rows).codes)
    compared = compare_groups(statistic, K_SAMPLE, sample, units)
    facts = {"rows": rows, "groups": len(levels)}
    return method.run(f"Permutation test: {name_of(statistic)}", compared, units, facts)


def correlation_test(
    x: ArrayLike,
    y: ArrayLike,
    statistic: Statistic = "pearson",
    alternative: str = "two-sided",
    strata: ArrayLike | None = None,
    resamples: Resamples = 9999,
    rng: Seed = None,
) -> PermutationResult:
    """Test that `x` and `y` are independent, by permuting one against the other.

    Args:
        x: One number a row.
        y: The same number of rows.
        statistic: "pearson", "spearman", or a function `(x, y) -> number`.
        alternative: "greater" for a positive association, "less" or "two-sided".
        strata: A label for each pair. Values move only within a label.
        resamples: The number of random arrangements, or "exact" for all of them.
        rng: A seed or a NumPy generator.

    Returns:
        The test, with `statistic`, `p_value` and `mc_error`.

    Examples:
        >>> test = lk.correlation_test([1, 2, 3, 4, 5], [2, 1, 3, 4, 5], resamples="exact")
        >>> round(test.statistic, 2), round(test.p_value, 3)
        (0.9, 0.083)
    """
    method = Method(alternative, resamples, rng)
    samples = read_sample(x, "x", statistic), read_sample(y, "y", statistic)
    rows = len(samples[0].values)
    _require_pairs(rows, len(samples[1].values))
    require_aligned_or_apart(x, y)
    require_aligned(**({"x": x} if is_pandas(x) else {"y": y}), strata=strata)
    codes = None if strata is None else as_labels(strata, "strata", rows).codes
    compared: Comparison | UserStatistic
    if callable(statistic):
        units = Arrangements(_falling_codes(samples[0].values, "x"), codes)
        compared = _paired_anew(statistic, *samples, units)
    else:
        check_choice("statistic", statistic, ("pearson", "spearman"))
        data = [rescale(*sample) for sample in samples]
        data = [ranked(one) for one in data] if statistic == "spearman" else data
        groups = [_falling_codes(one.values, name) for one, name in zip(data, "xy", strict=True)]
        # The variable with more ties has fewer distinct arrangements.
        held = int(groups[1].max() < groups[0].max())
        units = Arrangements(groups[held], codes)
        fixed, moving = (one._replace(values=one.values[units.order]) for one in data)
        compared = correlation(*((moving, fixed) if held else (fixed, moving)), units)
    title = f"Permutation test of association: {name_of(statistic)}"
    return method.run(title, compared, units, {"pairs": rows})


def read_sample(values: object, name: str, statistic: Statistic) -> Sample:
    """One number a row, or for a function as the statistic, any array a row."""
    array = as_numbers(values, name, single=True)
    if not (callable(statistic) and array.ndim > 1 and array.size > len(array)):
        array = as_vector(array, name, single=True)
    if array.size == 0:
        raise InputError(f"{name} is empty. A test needs at least one value in it.")
    require_finite(array, name)
    return Sample(array.astype(np.float64, copy=False), float(np.finfo(array.dtype).eps))


def name_of(statistic: Statistic) -> str:
    return statistic if isinstance(statistic, str) else getattr(statistic, "__name__", "function")


def compare_groups(
    statistic: Statistic, built_in: Mapping[str, Builder], sample: Sample, units: Arrangements
) -> Comparison | UserStatistic:
    values = sample.values[units.order]
    if not callable(statistic):
        check_choice("statistic", statistic, built_in)
        return built_in[statistic](rescale(values, sample.noise), units)
    slots = units.places()

    def samples_of(places: Indices) -> list[Array]:
        dealt = values.take(places, axis=0)
        if not units.stratified:
            return np.split(dealt, units.group_sizes.cumsum()[:-1], axis=1)
        return [dealt.take(own, axis=1) for own in slots]

    return UserStatistic(statistic, samples_of, units, _unrounded(sample))


def _unrounded(sample: Sample) -> Scaled:
    """The data as a function sees them, with their rounding errors."""
    return rescale(sample.values.ravel())._replace(noise=sample.noise)


def _paired_anew(
    function: Callable[..., Any], x: Sample, y: Sample, units: Arrangements
) -> UserStatistic:
    values, unit_of_row = y.values[units.order], np.argsort(units.order)

    def samples_of(places: Indices) -> list[Array]:
        fixed = x.values[None].repeat(len(places), axis=0)
        return [fixed, values.take(places.take(unit_of_row, axis=1), axis=0)]

    widest = max(y, x, key=lambda sample: sample.values.ndim)
    return UserStatistic(function, samples_of, units, _unrounded(widest))


def _falling_codes(values: Floats, name: str) -> Indices:
    levels, codes = np.unique(values, axis=0 if values.ndim > 1 else None, return_inverse=True)
    if len(levels) < 2:
        raise InputError(f"{name} is constant, so it has no association to test.")
    return len(levels) - 1 - codes.ravel()


def _require_pairs(first: int, second: int) -> None:
    if first != second:
        raise InputError(
            f"Pairs need x and y of one length, but x has {first} values and y has {second}."
        )


def _pooled_strata(strata: Any, sizes: tuple[int, int]) -> Indices:
    if not (isinstance(strata, tuple | list | np.ndarray) and len(strata) == 2):
        raise InputError("strata must be a pair: the labels of x, and the labels of y.")
    first, second = (as_labels(strata[i], f"strata[{i}]", sizes[i]) for i in range(2))
    known: dict[object, int] = {}
    pooled = [
        np.array([known.setdefault(level, len(known)) for level in levels.tolist()])[codes]
        for codes, levels in (first, second)
    ]
    return np.concatenate(pooled)
