"""Distributions on a finite table of values."""

import math
from functools import cached_property
from typing import Any

import numpy as np

from likely._types import Array, Floats
from likely.distributions.parameters import Values
from likely.distributions.univariate import LOGPDF, LOGSF, PDF, SF, Univariate, from_both_tails
from likely.randomness import Generator


class Finite(Univariate):
    discrete = True
    _is_table = True

    @cached_property
    def _table(self) -> tuple[Floats, Floats]:
        """The values in rising order, and weights in proportion to their masses."""
        raise NotImplementedError

    @cached_property
    def _masses(self) -> Floats:
        weights = self._table[1]
        return np.asarray(weights / weights.sum(axis=-1, keepdims=True))

    @cached_property
    def _steps(self) -> tuple[Floats, Floats]:
        """The cdf and the survival function, by the number of values at or below a point."""
        weights = self._table[1]
        zero = np.zeros((*self._batch, 1))
        below = np.concatenate([zero, weights], axis=-1).cumsum(axis=-1)
        above = np.concatenate([zero, weights[..., ::-1]], axis=-1).cumsum(axis=-1)[..., ::-1]
        return below / below[..., -1:], above / above[..., :1]

    @cached_property
    def _reached(self) -> Floats:
        """The cdf at each value. Near 1, the other tail has less rounding."""
        below, above = (tail[..., 1:] for tail in self._steps)
        return np.where(below > 0.5, np.maximum(below, 1 - above), below)

    def _steps_up_to(self, x: Array) -> Array:
        return np.asarray(np.searchsorted(self._table[0], x, side="right"))

    def _look_up(self, table: Floats, index: Array) -> Values:
        if not self._batch:
            return table.take(index, mode="clip")
        members = np.arange(table[..., 0].size).reshape(self._batch)
        return table.reshape(-1, table.shape[-1])[members, index]

    def _evaluate(self, function: int, x: Array) -> Values:
        self._against(x.shape)
        steps = self._steps_up_to(x)
        if function in (LOGPDF, PDF):
            index = np.maximum(steps - 1, 0)
            with np.errstate(divide="ignore"):
                table, off = (self._masses, 0.0) if function == PDF else (self._log_masses, -np.inf)
            value = np.where(self._table[0][index] == x, self._look_up(table, index), off)
        else:
            tails = self._steps[::-1] if function in (LOGSF, SF) else self._steps
            value = from_both_tails(function, *(self._look_up(tail, steps) for tail in tails))
        return np.where(np.isnan(x), np.nan, value)[()]

    @cached_property
    def _log_masses(self) -> Floats:
        return np.log(self._masses)

    def _quantile(self, q: Floats, upper: bool) -> Values:
        rising = -self._steps[1][..., 1:] if upper else self._reached
        # Rounding in the masses and their running sum must not miss a step that equals the level.
        rounding = min(1e-13 + 2e-16 * rising.shape[-1], 1e-10)
        slack = 4e-16 * q + rounding * np.minimum(q, 1 - q)
        # The floor passes over leading values that have no mass.
        target = np.maximum((-q if upper else q) - slack, np.nextafter(-1.0 if upper else 0.0, 1))
        if self._batch:
            index = (rising < target[..., None]).sum(axis=-1)
        else:
            index = np.searchsorted(rising, target)
        found = self._table[0].take(index, mode="clip")
        if np.count_nonzero(inside := (q > 0) & (q < 1)) == q.size:
            return found
        ends = np.where(np.isnan(q), np.nan, np.where(q == upper, *self._ends()))
        return np.where(inside, found, ends)

    def _ends(self) -> tuple[Values, Values]:
        """The least and the greatest value that have mass, however little."""
        values, possible = self._table[0], self._table[1] > 0
        return values[possible.argmax(axis=-1)], values[::-1][possible[..., ::-1].argmax(axis=-1)]

    def _sample(self, rng: Generator, shape: tuple[int, ...]) -> Values:
        return self._quantile(np.asarray(rng.random(shape)), upper=False)

    def _mean(self) -> Values:
        return self._masses @ self._table[0]

    def _var(self) -> Values:
        return np.vecdot(self._masses, (self._table[0] - self._mean()[..., None]) ** 2)

    def _mode(self) -> Values:
        return self._table[0][self._masses.argmax(axis=-1)]

    def _entropy(self) -> Values:
        terms = np.maximum(self._masses, math.ulp(0.0))
        np.log(terms, out=terms)
        terms *= self._masses
        return 0.0 - terms.sum(axis=-1)

    def _atoms(self) -> tuple[Floats, Floats]:
        possible = slice(None) if self._masses.all() else self._masses > 0
        return self._table[0][possible], self._masses[possible]

    def _to_scipy(self, stats: Any) -> Any:
        self._require_single("to_scipy")
        return stats.rv_discrete(values=(self._table[0], self._masses))()
