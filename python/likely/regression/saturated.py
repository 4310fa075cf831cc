"""The saturated log-likelihood as a function of the log dispersion, which REML maximises over.

A prior weight divides the dispersion, as in mgcv. Quasi families use the normal form, which makes
the criterion Nelder and Pregibon's (1987) extended quasi-likelihood.
"""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

import numpy as np

from likely._types import Floats
from likely.data.design.model import Batch
from likely.distributions.families.dispersion import Tweedie
from likely.regression.families import Family
from likely.regression.rows import Rows

#: Gives a value with its first two derivatives.
Curve: TypeAlias = Callable[[float], tuple[float, float, float]]

# Weights are spread over a grid of their logs, by a rule whose error is its spacing cubed.
_GRID = 256
_STEP = 1e-4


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


def _tweedie(log_weights: Floats, counts: Floats, power: float) -> Curve:
    steps = np.array([[-_STEP], [0], [_STEP]])

    def curve(at: float) -> tuple[float, float, float]:
        dispersions = np.exp(np.clip(at + steps - log_weights, -600, 600))
        below, value, above = Tweedie(1.0, power, dispersions).logpdf(1.0) @ counts
        return value, (above - below) / (2 * _STEP), (above - 2 * value + below) / _STEP**2

    return curve


def _sums(power: float, batch: Batch) -> Counter[int | str]:
    """The count at each point of the grid, and the sums of the logs of responses and weights.

    The density of y about itself is 1 / y times that of 1 with a weight of y^(2 - power). A zero
    that is fitted exactly is certain, and adds nothing.
    """
    columns = (batch.columns.get(role, 1) for role in ("y", "weights", "frequencies"))
    y, weights, counts = map(batch.only_used, np.broadcast_arrays(*columns))
    valid = (y > 0) & (weights > 0) & np.isfinite(y + weights)
    log_y, logs = (np.log(each[valid], dtype=float) for each in (y, weights))
    counts = counts[valid].astype(float)
    sums: Counter[int | str] = Counter({"y": counts @ log_y, "w": counts @ logs})
    places = (logs + (2 - power) * log_y) * _GRID
    nearest = np.rint(places).astype(np.intp)
    first, t = int(nearest.min(initial=0)), places - nearest
    for step, share in ((-1, t * (t - 1) / 2), (0, 1 - t * t), (1, t * (t + 1) / 2)):
        totals = np.bincount(nearest - first, counts * share)
        sums.update({k + first + step: totals[k] for k in np.flatnonzero(totals).tolist()})
    return sums


def _added(first: Counter[int | str], second: Counter[int | str]) -> Counter[int | str]:
    first.update(second)
    return first


def has_likelihood(family: Family) -> bool:
    return family.kind.dispersion != "quasi" or (family.name == "tweedie" and 1 < family.shape < 2)


def saturated(family: Family, rows: Rows) -> Saturated | None:
    """None where it is the normal one, with the constant that the core sums."""
    kind, weighted = family.distribution, "weights" in rows.model.roles.places
    is_compound = kind == "tweedie" and has_likelihood(family)
    if not (kind == "gamma" or is_compound or (kind == "inverse_gaussian" and weighted)):
        return None
    sums = rows.reduce(partial(_sums, family.shape if is_compound else 2), _added)
    log_y, log_w = sums.pop("y"), sums.pop("w")
    points, counts = np.array(list(sums), float) / _GRID, np.array(list(sums.values()), float)
    if kind == "inverse_gaussian":
        return Saturated(normal_curve(counts.sum()), log_w / 2 - 1.5 * log_y)
    curve = _tweedie(points, counts, family.shape) if is_compound else _gamma(points, counts)
    return Saturated(curve, -log_y)
