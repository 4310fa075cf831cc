"""The mean of any function under a distribution of one number.

A density is integrated over the log odds of its cdf, as far out as floating point can follow the
quantiles and the function. The rest of each tail is extrapolated, and the result is refused if two
extrapolations disagree.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
from numpy.polynomial.chebyshev import chebpts2, chebvander

from likely._types import Floats
from likely.distributions.parameters import Values
from likely.errors import InputError

Function = Callable[[Floats], Values]

#: The relative error past which there is no answer.
_ACCEPTABLE = 1e-6
#: The most counts that are summed one by one.
_MOST_SUMMED = 10_000_000
#: The log odds at which tail probabilities are about to underflow.
_DEEPEST = 690.0
_FIRST_EDGES = np.sinh(np.linspace(-1, 1, 33) * math.asinh(_DEEPEST))
#: With these, no band that holds a thousandth of the probability lies between two nodes.
_FINE_EDGES = np.log(np.arange(1, 100) / np.arange(99, 0, -1))
_CLOSE_EDGES = np.outer([-1, 1], 8.0 ** -np.arange(10)).ravel()

# The rule of Clenshaw and Curtis on [0, 1]. It has nodes at the ends, so no jump can hide there.
_NODES = (chebpts2(17) + 1) / 2
_TO_SERIES = np.linalg.inv(chebvander(2 * _NODES - 1, 16)).T
_WEIGHTS = _TO_SERIES[:, ::2] @ (1 / (1 - np.arange(0, 17, 2) ** 2))


class UnresolvedError(InputError):
    """Floating point cannot give this mean."""


def expectation(
    dist: Any,
    function: Function,
    tolerance: float = 1e-12,
    near: float | None = None,
    trusted: Function | None = None,
) -> float:
    """The mean of `function`: infinite if it diverges, and NaN if it is undefined.

    Args:
        near: A value about which the function may have narrow features.
        trusted: False at far values where rounding has spoilt the function.
    """
    with np.errstate(all="ignore"):
        if dist.discrete:
            return _summed(dist, function, tolerance, near)
        return _Integral(dist, function, tolerance, trusted).value(near)


def _refuse(dist: Any) -> NoReturn:
    raise UnresolvedError(
        f"The mean of this function under {dist!r} cannot be found: it is infinite, depends on "
        "values that floating point cannot hold or tell apart, or the function jumps too often. "
        "Rescale the problem, or pass draws from the distribution."
    )


def _summed(dist: Any, function: Function, tolerance: float, near: float | None) -> float:
    if dist._is_table:
        x, masses = dist._atoms()
        return float((masses * function(x)).sum())
    for negligible in 10.0 ** -np.arange(30, 301, 90):
        x, masses = dist._atoms(negligible, near)
        terms = masses * function(x)
        if not math.isfinite(total := float(terms.sum())):
            if _overflows(function, x[~np.isfinite(terms)]):
                break
            return total
        ends, size = [x.argmin(), x.argmax()], np.abs(terms).sum()
        left_out = np.array([dist.cdf(x.min() - 1), dist.sf(x.max())]) @ np.abs(function(x[ends]))
        if not left_out <= tolerance * size:
            continue
        if near is None or tolerance > _ACCEPTABLE or np.ptp(x) < len(x):
            return total
        # The rule skips counts. If the function is smooth, rules that skip others agree with it.
        rules = (dist._atoms(negligible, near, shift=shift) for shift in (1, 1237))
        differences = (abs((own * function(at)).sum() - total) for at, own in rules)
        if np.ptp(x) > _MOST_SUMMED / 10 and max(differences) <= _ACCEPTABLE / 100 * size:
            return total
        if np.ptp(x) > _MOST_SUMMED:
            break
        x, masses = dist._atoms(negligible, shift=_MOST_SUMMED)
        return float((masses * function(x)).sum())
    _refuse(dist)


def _overflows(function: Function, x: Floats) -> bool:
    """Whether it is floating point that makes the function infinite or NaN there."""
    try:
        with np.errstate(over="raise", under="raise"):
            function(x)
    except FloatingPointError:
        return True
    return False


@dataclass(frozen=True)
class _Integral:
    dist: Any
    function: Function
    tolerance: float
    trusted: Function | None

    def value(self, near: float | None) -> float:
        ends = np.array(self.dist.support())
        # The last 4,096 numbers before an end are too coarse a grid for a function with a pole.
        margins = np.maximum(4096 * np.abs(np.spacing(ends)), 2.0**-1000) * [1, -1]
        inside = np.where(np.isinf(ends), np.sign(ends) * 2.0**1000, ends + margins)
        low, high = limits = np.clip(self.odds(inside), -_DEEPEST, _DEEPEST)
        if not low < high:
            _refuse(self.dist)
        edges = np.union1d(np.clip(_FIRST_EDGES, low, high), np.linspace(low, high, 9))
        x = self.quantiles(edges)
        if len(bulk := x[np.abs(edges) < 20]) and np.ptp(bulk) < 1e5 * np.spacing(abs(bulk[0])):
            _refuse(self.dist)
        if not len(usable := np.flatnonzero(self.usable(x))):
            return self.beyond_use(x[len(x) // 2 :][:1])

        total = error = size = 0.0
        for j, (last, side) in enumerate(((usable[0], -1), (usable[-1], 1))):
            if side < 0 and self.dist._has_mass_at(ends[0]):
                tail = float(self.dist.cdf(inside[0]) * self.at(ends[:1])[0])
                total, size = total + tail, size + abs(tail)
                continue
            if 0 <= last + side < len(edges):
                limits[j], fault = self.last_usable(edges[last], edges[last + side])
                if fault is not None:
                    total += fault
                    continue
            exact = math.isfinite(ends[j]) and ends[j] != 0 and self.usable(inside[j : j + 1])[0]
            tail, doubt = self.tail(limits[j], side, (ends[j], margins[j]) if exact else None)
            total, error, size = total + tail, error + doubt, size + abs(tail)
        if not math.isfinite(total):
            return total
        if near is not None:
            close = self.odds(np.array(near)) + np.append(_CLOSE_EDGES, 0)
            edges = np.hstack([edges, close, _FINE_EDGES if self.tolerance < _ACCEPTABLE else []])
        body, doubt, size = self.body(np.unique(np.clip(edges, *limits)), size)
        if (
            math.isfinite(body)
            and not error + doubt <= max(_ACCEPTABLE, 100 * self.tolerance) * size
        ):
            _refuse(self.dist)
        return total + body

    def odds(self, x: Floats) -> Values:
        return self.dist.logcdf(x) - self.dist.logsf(x)

    def quantiles(self, odds: Floats) -> Floats:
        tails, upper, x = 1 / (1 + np.exp(np.abs(odds))), odds > 0, np.empty(len(odds))
        x[upper] = self.dist._quantile(tails[upper], True)
        x[~upper] = self.dist._quantile(tails[~upper], False)
        return x

    def at(self, x: Floats) -> Floats:
        return np.asarray(self.function(x) + np.zeros(len(x)))

    def usable(self, x: Floats) -> Values:
        return np.isfinite(self.at(x)) & (self.trusted(x) if self.trusted else True)

    def beyond_use(self, x: Floats) -> float:
        """The value of a function that is nowhere finite."""
        if _overflows(self.function, x) or math.isfinite(value := self.at(x).item()):
            _refuse(self.dist)
        return value

    def last_usable(self, good: float, bad: float) -> tuple[float, float | None]:
        """Where the function gives out; and its value beyond, unless floating point is to blame."""
        for _ in range(2):
            x = self.quantiles(odds := np.linspace(good, bad, 33))
            first = int(np.append(self.usable(x)[1:-1], False).argmin()) + 1
            good, bad = odds[first - 1 : first + 1]
        before, after = self.at(x[first - 1 : first + 1]).tolist()
        spoilt = math.isfinite(after) or abs(before) > 1e100
        return good, None if spoilt or _overflows(self.function, x[first : first + 1]) else after

    def tail(self, cut: float, side: int, end: tuple[float, float] | None) -> tuple[float, float]:
        """The integral beyond `cut`, and its error. `end` is a finite one, with its margin."""
        depth = np.logaddexp(0, side * cut)
        if end is None or depth > _DEEPEST - 1:
            depths = depth * np.linspace(0.875, 1, 5)
            x = self.quantiles(side * (depths + np.log(-np.expm1(-depths))))
        else:
            # Near such an end these are exact, as quantiles are not.
            x = end[0] + end[1] * 2.0 ** np.arange(4, -1, -1)
            depths = np.logaddexp(0, side * self.odds(x))
        mean, doubt = _extrapolated(depths, self.at(x))
        return mean * math.exp(-depth), doubt * math.exp(-depth)

    def body(self, edges: Floats, size: float) -> tuple[float, float, float]:
        """The integral, its error, and `size` plus that of the absolute value."""
        starts, widths, total, error = edges[:-1], np.diff(edges), 0.0, 0.0
        for _ in range(20):
            odds = (starts[:, None] + widths[:, None] * _NODES).ravel()
            values = self.at(self.quantiles(odds)) / (2 + 2 * np.cosh(odds))
            values = values.reshape(len(starts), -1)
            broken = ~np.isfinite(values)
            if (whole := broken.all(axis=1) & (widths > 1e-9)).any():
                return float(values[whole].sum()), 0.0, size
            # A pole at one point may have a finite integral, which narrower panels will show.
            values[broken] = 0
            sums, sizes = widths * (values @ _WEIGHTS), widths * (np.abs(values) @ _WEIGHTS)
            errors = widths * np.abs(values @ _TO_SERIES[:, -3:]).sum(axis=1)
            scale = size + sizes.sum()
            unresolved = (errors > self.tolerance * scale) | broken.any(axis=1) & (widths > 1e-9)
            # Many unresolved panels mean rounding noise, or else many jumps.
            enough = errors.sum() < max(_ACCEPTABLE / 10, 10 * self.tolerance) * scale
            if not 0 < unresolved.sum() < (200 if enough else 20_000):
                break
            done = ~unresolved
            total, error = total + sums[done].sum(), error + errors[done].sum()
            size, sums, errors = size + sizes[done].sum(), sums[unresolved], errors[unresolved]
            starts = (
                starts[unresolved, None] + widths[unresolved, None] * (np.arange(8) / 8)
            ).ravel()
            widths = widths[unresolved].repeat(8) / 8
        return float(total + sums.sum()), float(error + errors.sum()), float(scale)


def _extrapolated(depths: Floats, values: Floats) -> tuple[float, float]:
    """The mean of a function beyond the last of five even depths, and the error of that.

    A depth is minus the log of a tail probability. In it, a log of x or its square is a polynomial,
    and a power of x is exponential.
    """
    rises = np.diff(values)
    growth = np.log(np.abs(rises[1:] / rises[:-1])) / np.diff(depths)[1:]
    steady = (
        np.isfinite(growth).all()
        and not np.ptp(np.sign(rises))
        and growth[-1] > growth[0] * (1 - 1e-6)
    )
    if steady and growth.min() > 1 - 1e-6:
        return math.copysign(math.inf, rises[-1]), 0.0
    # However small the tail is so far, a function that has begun to outgrow it may have no mean.
    if 1 < growth[-1] < math.inf and abs(rises[-1]) > max(100 * abs(rises[-2]), abs(values[3])):
        return 0.0, math.inf

    def guesses(stride: int) -> Floats:
        far, near = np.diff(values[4 - 2 * stride :: stride])
        step = depths[4] - depths[4 - stride]
        rate = np.log(near / far) / step
        power = near / (1 - far / near) * rate / (1 - rate) if rate < 1 else math.nan
        return np.array([near / step, (near + (near - far) * (0.5 + 1 / step)) / step, power])

    close = guesses(1)
    doubts = np.nan_to_num(np.abs(close - guesses(2)), nan=math.inf, posinf=math.inf)
    mean = float(values[4] + close[doubts.argmin()])
    return (mean, float(doubts.min())) if math.isfinite(mean) else (0.0, math.inf)
