"""Energy distance, distance correlation and their permutation tests (Székely and Rizzo)."""

from collections.abc import Callable
from typing import Any

import numpy as np

from likely._native import core
from likely._types import Array, Floats, Indices
from likely.arguments import as_count
from likely.data.alignment import require_same_rows
from likely.neighbors.metrics import in_range
from likely.neighbors.points import as_points, as_two_samples
from likely.randomness import Seed, core_seed, generator
from likely.results.permutation import Null, PermutationResult, null_size


def energy_distance(x: Any, y: Any) -> float:
    """The energy distance between two samples: 2 E|X - Y| - E|X - X'| - E|Y - Y'|.

    The means run over all ordered pairs (the V-statistic), and no square root is taken.

    Args:
        x: The first sample, one observation a row.
        y: The second sample, with the same columns.

    Returns:
        The distance, which is 0 if the samples have the same empirical distribution.

    Examples:
        >>> round(lk.energy_distance([0, 1], [2, 3]), 2)
        3.0
    """
    return in_range(core.spatial.energy_distance, *as_two_samples(x, y, "xy"))


def energy_test(x: Any, y: Any, *, resamples: int = 999, rng: Seed = None) -> PermutationResult:
    """Test whether two samples come from one distribution, against any difference.

    Args:
        x: The first sample, one observation a row.
        y: The second sample, with the same columns.
        resamples: The number of random permutations.
        rng: A seed or a NumPy generator.

    Returns:
        The test. For n and m rows, its statistic is the energy distance times nm / (n + m).

    Examples:
        >>> x = np.linspace(-1, 1, 50)
        >>> lk.energy_test(x, 4 * x, rng=0).p_value
        0.001
    """
    first, second = as_two_samples(x, y, "xy")
    draws, seed = as_count(resamples, "resamples"), core_seed(rng)
    n, m = len(first), len(second)
    distance = in_range(core.spatial.energy_distance, first, second)
    pooled = np.concatenate([first, second])

    def divided(order: Indices) -> float:
        return energy_distance(pooled[order[:n]], pooled[order[n:]]) * (n * m / (n + m))

    return PermutationResult.from_draws(
        "Energy test of equal distributions",
        distance * (n * m / (n + m)),
        resamples=draws,
        at_least=core.spatial.energy_exceedances(pooled, n, draws, seed),
        facts={"rows": f"{n:,} and {m:,}", "energy distance": distance},
        null=_null_on_demand(divided, n + m, pooled.shape[1], seed),
    )


def _null_on_demand(
    statistic: Callable[[Indices], float], rows: int, width: int, seed: int
) -> Null:
    """The core only counts, so a figure has the statistic worked out for shuffles of its own."""

    def draw() -> Floats:
        rng, steps = generator(seed), rows * (100 if width == 1 else rows * (width + 8) / 16)
        return np.array([statistic(rng.permutation(rows)) for _ in range(null_size(steps + 2e5))])

    return draw


def _as_paired(x: Any, y: Any, least: int) -> tuple[Array, Array]:
    first, second = as_points(x, "x", least=least), as_points(y, "y", least=least)
    require_same_rows(x=(first, x), y=(second, y))
    return first, second


def _dependence(x: Any, y: Any, bias_corrected: bool) -> tuple[float, float]:
    paired = _as_paired(x, y, least=4 if bias_corrected else 1)
    return in_range(core.spatial.dependence, *paired, bool(bias_corrected))


def distance_covariance(x: Any, y: Any, bias_corrected: bool = False) -> float:
    """The distance covariance of paired rows.

    Args:
        x: One observation a row.
        y: The same number of rows, with any number of columns.
        bias_corrected: Whether to use the unbiased estimate, which needs 4 rows.

    Returns:
        The square root of the V-statistic. The unbiased estimate is of the squared covariance, and
        can be negative.

    Examples:
        >>> round(lk.distance_covariance([0, 1], [0, 4]), 2)
        1.0
    """
    return _dependence(x, y, bias_corrected)[0]


def distance_correlation(x: Any, y: Any, bias_corrected: bool = False) -> float:
    """The distance correlation of paired rows, which measures dependence of any form.

    Args:
        x: One observation a row.
        y: The same number of rows, with any number of columns.
        bias_corrected: Whether to use unbiased covariances, which need 4 rows.

    Returns:
        A number from 0 to 1, and 0 if `x` or `y` is constant. The bias-corrected version stays on
        the squared scale and can be negative.

    Examples:
        >>> x = np.linspace(-1, 1, 200)
        >>> round(lk.distance_correlation(x, x**2), 2)
        0.49
    """
    return _dependence(x, y, bias_corrected)[1]


def independence_test(
    x: Any, y: Any, *, resamples: int = 999, rng: Seed = None
) -> PermutationResult:
    """Test whether paired rows are independent, against any form of dependence.

    Args:
        x: One observation a row.
        y: The same number of rows, with any number of columns.
        resamples: The number of random permutations.
        rng: A seed or a NumPy generator.

    Returns:
        The test. Its statistic is the distance correlation.

    Examples:
        >>> x = np.linspace(-1, 1, 200)
        >>> lk.independence_test(x, x**2, rng=0).p_value
        0.001
    """
    first, second = _as_paired(x, y, least=2)
    draws, seed = as_count(resamples, "resamples"), core_seed(rng)
    covariance, correlation = in_range(core.spatial.dependence, first, second, False)
    a, b = first.copy(), second.copy()
    width = a.shape[1] + b.shape[1] - 1
    return PermutationResult.from_draws(
        "Distance correlation test of independence",
        correlation,
        resamples=draws,
        at_least=core.spatial.dependence_exceedances(first, second, draws, seed),
        facts={"rows": len(first), "distance covariance": covariance},
        null=_null_on_demand(lambda order: distance_correlation(a, b[order]), len(a), width, seed),
    )
