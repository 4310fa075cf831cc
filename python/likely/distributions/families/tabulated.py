"""A density whose log is given at many points, and is straight between them."""

import math
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import ClassVar

import numpy as np

from likely._types import Array, Floats
from likely.distributions.parameters import REAL, Values
from likely.distributions.univariate import LOGPDF, LOGSF, PDF, SF, Univariate, from_both_tails
from likely.randomness import Generator


def _area(width: Values, first: Values, second: Values) -> Values:
    """Under the exponential of a line from `first` to `second`."""
    from scipy.special import exprel

    return np.exp(np.maximum(first, second)) * width * exprel(-np.abs(first - second))


class Tabulated(Univariate):
    """`points` rise, and `logs` are the log-densities there, up to a constant.

    `atoms` gives the probabilities of some of the points. Each becomes a cell of no width.
    """

    _domains: ClassVar = {"points": REAL, "logs": REAL}
    points: Floats
    logs: Floats
    #: The probability below and above each point.
    _below: Floats
    _above: Floats

    def __init__(self, points: Floats, logs: Floats, atoms: Mapping[float, float] = {}) -> None:
        logs = logs - logs.max()
        masses = _area(np.diff(points), logs[:-1], logs[1:])
        places, total = points.searchsorted(list(atoms)), masses.sum() / (1 - sum(atoms.values()))
        points, logs = (np.insert(each, places, each[places]) for each in (points, logs))
        masses = np.insert(masses, places, np.multiply(list(atoms.values()), total))
        below, above = (np.hstack([0.0, each.cumsum()]) for each in (masses, masses[::-1]))
        self._set(points=points, logs=logs - math.log(below[-1]))
        self._set(_below=below / below[-1], _above=above[::-1] / above[-1])

    @property
    def atoms(self) -> dict[float, float]:
        cells = np.diff(self.points) == 0
        masses = np.diff(self._below)[cells]
        return dict(zip(self.points[1:][cells].tolist(), masses.tolist(), strict=True))

    @property
    def free_parameters(self) -> list[str]:
        return []

    def _evaluate(self, function: int, x: Array) -> Values:
        points, logs = self.points, self.logs
        x = x.astype(float, copy=False)
        inside = np.clip(x, points[0], points[-1])
        cell = np.searchsorted(points[1:-1], inside, side="right")
        left, right = inside - points[cell], points[cell + 1] - inside
        log = logs[cell] + left / np.maximum(left + right, 5e-324) * np.diff(logs)[cell]
        if function in (LOGPDF, PDF):
            log = np.where(np.abs(x - inside) > 0, -np.inf, log)[()]
            return np.exp(log) if function == PDF else log
        below = self._below[cell] + _area(left, logs[cell], log)
        above = self._above[cell + 1] + _area(right, log, logs[cell + 1])
        # A point mass may sit on either end.
        ends = [x < points[0], x >= points[-1]]
        below, above = np.select(ends, [0, 1], below), np.select(ends, [1, 0], above)
        tails = np.where(below > above, 1 - above, below), np.where(below > above, above, 1 - below)
        return from_both_tails(function, *(tails[::-1] if function in (LOGSF, SF) else tails))

    def _quantile(self, q: Floats, upper: bool) -> Values:
        order = slice(None, None, -1 if upper else 1)
        points, logs = self.points[order], self.logs[order]
        reached = self._above[order] if upper else self._below
        cell = np.searchsorted(reached[1:-1], q)
        share, rise = (q - reached[cell]) / np.diff(reached)[cell], np.diff(logs)[cell]
        along = np.log1p(share * np.expm1(np.minimum(rise, 700))) / rise
        along = np.clip(np.where(np.abs(rise) > 1e-15, along, share), 0, 1)
        x = points[cell] + along * np.diff(points)[cell]
        return np.where(q == 0, points[0], np.where(q == 1, points[-1], x))

    @cached_property
    def _rule(self) -> tuple[Floats, Floats]:
        """Gauss's points in each cell, and their masses."""
        nodes, weights = np.polynomial.legendre.leggauss(8)
        halves = np.diff(self.points)[:, None] / 2
        x = self.points[:-1, None] + halves * (1 + nodes)
        atoms = np.diff(self._below)[:, None] * weights / 2
        return x.ravel(), np.where(halves > 0, halves * weights * self.pdf(x), atoms).ravel()

    def _expect(self, function: Callable[[Floats], Values]) -> float:
        x, masses = self._rule
        return float(masses @ function(x) / masses.sum())

    def _mean(self) -> Values:
        return self._expect(np.asarray)

    def _var(self) -> Values:
        mean = self._mean()
        return self._expect(lambda x: (x - mean) ** 2)

    def _mode(self) -> Values:
        if atoms := self.atoms:
            return np.float64(max(atoms, key=atoms.__getitem__))
        return self.points[self.logs.argmax()]

    def _entropy(self) -> Values:
        return -self._expect(self.logpdf)

    def _sample(self, rng: Generator, shape: tuple[int, ...]) -> Values:
        return self._quantile(np.asarray(rng.random(shape)), upper=False)

    def _in_support(self, x: Array) -> Values:
        return (x >= self.points[0]) & (x <= self.points[-1])
