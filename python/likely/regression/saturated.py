"""The saturated log-likelihood as a function of the log dispersion, which REML maximises over.

A prior weight divides the dispersion, as in mgcv. Quasi families use the normal form, which makes
the criterion Nelder and Pregibon's (1987) extended quasi-likelihood.
"""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from likely._types import Floats
from likely.data.design.model import Batch
from likely.regression.families import Family
from likely.regression.rows import Rows

#: Gives a value with its first two derivatives.
Curve: TypeAlias = Callable[[float], tuple[float, float, float]]

# Weights are spread over a grid of their logs, by a rule whose error is its spacing cubed.
_GRID = 256


@dataclass
class Saturated:
    """Attributes:
    curve: The part that depends on the dispersion.
    constant: The rest, which replaces the constant that the core sums.
    """

    curve: Curve
    constant: float


def normal_curve(nobs: float) -> Curve:
    return lambda at: (-nobs / 2 * (math.log(2 * math.pi) + at), -nobs / 2, 0.0)


def _gamma(log_weights: Floats, counts: Floats) -> Curve:
    from scipy.special import digamma, gammaln, polygamma

    def curve(at: float) -> tuple[float, float, float]:
        log_shape = log_weights - at
        shape = np.exp(log_shape)
        # Stirling's series, where the differences below would cancel.
        large, r = shape > 1e3, 1 / np.maximum(shape, 1e3)
        value = np.where(
            large,
            (log_shape - math.log(2 * math.pi)) / 2 - r / 12 + r**3 / 360,
            shape * (log_shape - 1) - gammaln(shape),
        )
        first = np.where(large, 0.5 + r / 12 - r**3 / 120, shape * (log_shape - digamma(shape)))
        second = np.where(large, -r / 12, first + shape * (1 - shape * polygamma(1, shape)))
        return float(counts @ value), -float(counts @ first), float(counts @ second)

    return curve


def _rows_of(batch: Batch) -> tuple[Floats, Floats, Floats]:
    """The responses, prior weights and frequencies of the rows that are used."""
    y, weights, counts = (
        batch.only_used(np.asarray(batch.columns.get(role, np.ones(batch.count)), dtype=float))
        for role in ("y", "weights", "frequencies")
    )
    return y, weights, counts


def _weight_sums(batch: Batch) -> Counter[int | str]:
    """The count at each point of the grid, and the sums of the logs of responses and weights."""
    y, weights, counts = _rows_of(batch)
    with np.errstate(all="ignore"):
        logs = np.nan_to_num(np.log(weights), posinf=0, neginf=0)
        sums: Counter[int | str] = Counter({"y": counts @ np.log(y), "w": counts @ logs})
    nearest = np.rint(logs * _GRID)
    points, codes = np.unique(nearest, return_inverse=True)
    t = logs * _GRID - nearest
    for step, share in ((-1, t * (t - 1) / 2), (0, 1 - t * t), (1, t * (t + 1) / 2)):
        totals = np.bincount(codes, counts * share, len(points))
        sums.update({int(k) + step: own for k, own in zip(points, totals, strict=True) if own})
    return sums


def _added(first: Counter[int | str], second: Counter[int | str]) -> Counter[int | str]:
    first.update(second)
    return first


def saturated(family: Family, rows: Rows) -> Saturated | None:
    """None where it is the normal one, which the core has."""
    weighted = "weights" in rows.model.roles.places
    if family.distribution != "gamma" and not (
        family.distribution == "inverse_gaussian" and weighted
    ):
        return None
    sums = rows.reduce(_weight_sums, _added)
    log_y, log_w = sums.pop("y"), sums.pop("w")
    points, counts = np.array(list(sums), dtype=float), np.array(list(sums.values()), dtype=float)
    if family.distribution == "gamma":
        return Saturated(_gamma(points / _GRID, counts), -log_y)
    return Saturated(normal_curve(counts.sum()), log_w / 2 - 1.5 * log_y)
