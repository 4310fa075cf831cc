"""Quantiles and expectations of distributions on 0, 1, 2 and so on."""

from functools import cached_property
from typing import ClassVar

import numpy as np

from likely._types import Array, Floats
from likely.distributions.parameters import COUNT, Values
from likely.distributions.univariate import CDF, SF, Univariate

# A level this close to a step of the cdf, relative to its tail, counts as on it.
_SLACK = 2e-14
_NEGLIGIBLE = 1e-30
_MOST_EXACT = 2**17


class Counts(Univariate):
    discrete = True
    _support_words: ClassVar[str] = "whole numbers of at least 0"

    def _ends(self) -> tuple[Values, Values]:
        """The least and greatest possible counts."""
        raise NotImplementedError

    def _in_support(self, x: Array) -> Values:
        return COUNT.holds(x)

    def _entropy(self) -> Values:
        def summed(member: Counts) -> float:
            x, masses = member._atoms()
            return float(0.0 - masses @ member.logpdf(x))

        return self._each(summed)

    def _rising(self, x: Floats, upper: bool) -> Floats:
        """The cdf, or minus the survival function."""
        return np.asarray(-self._tail(SF, x) if upper else self._tail(CDF, x))

    def _quantile(self, q: Floats, upper: bool) -> Values:
        shape, q = q.shape, q.reshape(-1)
        target = (-q if upper else q) - _SLACK * np.minimum(q, 1 - q)
        unknown = (q > 0) & (q < 1)
        first, size = self._central_range
        if size <= max(4 * len(q), 2048):
            if upper not in self._tables:
                central = np.arange(first - 1, first + size, dtype=np.float64)
                self._tables[upper] = self._rising(central, upper)
            found = np.searchsorted(self._tables[upper], target)
            counts = found + (first - 1.0)
            settled = unknown & (found > 0) & (found <= size)
            if settled.all():
                return counts.reshape(shape)
            unknown &= ~settled
        else:
            counts, settled = np.empty(len(q)), np.zeros(len(q), dtype=bool)
        low, high = (np.broadcast_to(end, shape).reshape(-1) for end in self._ends())
        ends = np.where(np.isnan(q), np.nan, np.where(q == upper, low, high))
        counts = np.where(settled, counts, ends)
        if unknown.any():
            members = self._take(shape, unknown.reshape(shape))
            counts[unknown] = members._search(q[unknown], target[unknown], upper)
        return counts.reshape(shape)

    @cached_property
    def _tables(self) -> dict[bool, Floats]:
        """`_rising` over the central range, for each tail that has been asked for."""
        return {}

    @cached_property
    def _central_range(self) -> tuple[float, float]:
        """The first of the counts that hold nearly all the mass, and how many they are."""
        if self._batch:
            return 0.0, np.inf
        mean, spread = self._mean(), np.sqrt(self._var())
        first = max(np.floor(mean - 8 * spread), 0.0)
        size = (
            np.ceil(min(mean + 8 * spread + 8 * abs(self._skew_shift()) + 4, self._ends()[1]))
            - first
            + 1
        )
        return first, size if mean < 2**52 else np.inf

    def _guess(self, q: Floats, upper: bool) -> Values:
        """Each quantile, roughly, by the Cornish-Fisher expansion."""
        from scipy.special import ndtri

        z = -ndtri(q) if upper else ndtri(q)
        return self._mean() + np.sqrt(self._var()) * z + self._skew_shift() * (z * z - 1) / 6

    def _search(self, q: Floats, target: Floats, upper: bool) -> Floats:
        """Try a guess and the count before it. Where that fails, bracket and bisect."""
        lowest, highest = self._ends()
        guess = np.fmin(
            np.fmax(np.round(self._guess(q, upper)), lowest), np.minimum(highest, 1e308)
        )
        before, reached = self._rising(np.array([guess - 1, guess]), upper) >= target
        before &= guess > lowest
        if (reached & ~before & (guess < 2**53)).all():
            return np.asarray(guess)
        low = np.where(reached, np.where(before | (guess >= 2**53), lowest - 1, guess - 1), guess)
        high = np.where(reached, guess - before, highest)
        active, step = np.arange(len(q)), 1.0
        probe = np.where(reached, high, low)
        while True:
            below, above = low[active], high[active]
            reach = np.maximum(step, np.spacing(probe))
            middle = np.floor(below / 2 + above / 2)
            probe = np.where(
                reached, np.maximum(probe - reach, middle), np.minimum(probe + reach, middle)
            )
            going = (probe > below) & (probe < above)
            if not going.any():
                return np.asarray(high)
            active, probe, step = active[going], probe[going], 3 * step
            reached = self._take(q.shape, active)._rising(probe, upper) >= target[active]
            low[active[~reached]], high[active[reached]] = probe[~reached], probe[reached]

    def _skew_shift(self) -> Values:
        """The third cumulant over the second."""
        return 0.0

    def _atoms(self) -> tuple[Floats, Floats]:
        """Counts and masses that give the expectation of any smooth function."""
        first, last = float(self.ppf(_NEGLIGIBLE)), float(self.isf(_NEGLIGIBLE))
        x, weights = summation_rule(first, last)
        masses = weights * self.pdf(x)
        return x[masses > 0], masses[masses > 0]


def summation_rule(first: float, last: float) -> tuple[Floats, Floats]:
    """Points and weights that sum a smooth function over the whole numbers from `first` to `last`.

    A long range is cut into panels, narrowest at its ends. In each, trapezoid sums at four strides
    are extrapolated to stride 1, since their error is a series in the square of the stride.
    """
    if last - first <= _MOST_EXACT:
        x = np.arange(first, last + 1, dtype=np.float64)
        return x, np.ones(len(x))
    points, weights = [np.array([first, last])], [np.array([0.5, 0.5])]
    start, offsets = first, np.arange(65)
    while start < last:
        room = min(start - first, last - start, (last - first) / 32)
        stride = 2.0 ** np.floor(np.log2(max(room / 512, 1, np.spacing(start))))
        count = int(min(64, np.ceil((last - start) / stride)))
        strides = stride * np.array([1.0, 2, 4, 8] if stride > 1 and count == 64 else [1.0])
        panel = np.zeros(count + 1)
        for step in strides:
            others = strides[strides != step] ** 2
            panel[:: int(step / stride)] += step * np.prod((1 - others) / (step**2 - others))
        panel[[0, -1]] /= 2
        points.append(start + stride * offsets[: count + 1])
        weights.append(panel)
        start += stride * count
    return np.concatenate(points), np.concatenate(weights)
