"""Telling true differences from those of rounding.

Whole numbers and short decimals become whole numbers, whose sums are exact. Other values keep a
bound on their rounding error, and sums that differ by less count as tied.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from likely._types import Floats, Indices

EPSILON = float(np.finfo(np.float64).eps)
_EXACT = 2.0**53


class Scaled(NamedTuple):
    """Data times `scale`. `noise` is their relative rounding error, and 0 if they are whole."""

    values: Floats
    scale: float
    noise: float


def rescale(values: Floats, noise: float = EPSILON) -> Scaled:
    """The values as whole numbers if possible, and else at a size that cannot overflow."""
    largest = float(np.abs(values).max())
    if largest < _EXACT and (values == np.rint(values)).all():
        return Scaled(values, 1.0, 0.0)
    if 1e-280 < largest < 1e280:
        # With more digits than this, any number would pass for a decimal.
        finest = math.floor(math.log10(1 / (32 * noise * largest)))
        scales = 10.0 ** np.arange(finest - 14, finest + 1)
        spread = float(np.ptp(values))
        sample = values[:: max(len(values) // 16, 1)]
        for scale in scales[_whole(sample, scales[:, None], spread, noise)]:
            if _whole(values, scale, spread, noise):
                return Scaled(np.rint(values * scale), float(scale), 0.0)
    scale = 2.0 ** min(-math.frexp(largest)[1], 1000)
    return Scaled(values * scale, scale, noise)


def _whole(values: Floats, scale: Any, spread: float, noise: float) -> Any:
    scaled = values * scale
    size = np.abs(scaled)
    # The second term is for differences of decimals, which carry the error of larger numbers.
    slack = 2 * noise * size + 1e-10 * np.minimum(size, np.minimum(spread * scale, 1e4))
    return (np.abs(scaled - np.rint(scaled)) <= slack).all(axis=-1)


def norm(values: Floats) -> float:
    return math.sqrt(np.square(values).sum())


def addition_error(terms: Floats) -> float:
    """How far sums of some of the terms can differ through the order of addition."""
    return (4 + math.sqrt(len(terms))) * EPSILON * float(np.abs(terms).sum())


def sum_error(data: Scaled, centred: Floats) -> float:
    """How far two sums of the centred data can differ by rounding alone."""
    if data.noise == 0 and np.abs(centred).sum() < _EXACT:
        return 0.0
    return 2 * data.noise * norm(data.values) + addition_error(centred)


def doubled_ranks(values: Floats, error: Floats | float) -> Floats:
    """Twice the mid-ranks, which is whole. Values within `error` of each other are tied."""
    order = np.argsort(values)
    ordered = values[order]
    slack = error[order] if isinstance(error, np.ndarray) else np.full(len(values), error)

    def edges(allowed: Floats | float) -> Indices:
        return np.flatnonzero(np.concatenate([[True], np.diff(ordered) > allowed, [True]]))

    bounds = edges(np.maximum(slack[1:], slack[:-1]))
    first, last = bounds[:-1], bounds[1:] - 1
    # Values as close as their rounding errors would chain into one long tie.
    if (ordered[last] - ordered[first] > 2 * np.maximum(slack[first], slack[last])).any():
        bounds = edges(0.0)
    ranks = np.empty(len(values))
    ranks[order] = np.repeat(bounds[:-1] + bounds[1:] + 1, np.diff(bounds))
    return ranks


def ranked(data: Scaled) -> Scaled:
    """The mid-ranks of the data."""
    error = 4 * EPSILON * np.abs(data.values) if data.noise else 0.0
    return Scaled(doubled_ranks(data.values, error), 2.0, 0.0)
