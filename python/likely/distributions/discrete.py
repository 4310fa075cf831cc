"""Expectations of distributions on 0, 1, 2 and so on."""

from typing import ClassVar

import numpy as np

from likely._types import Array, Floats
from likely.distributions.parameters import COUNT, Values
from likely.distributions.univariate import Univariate

_NEGLIGIBLE = 1e-30
_MOST_EXACT = 2**17


class Counts(Univariate):
    discrete = True
    _support_words: ClassVar[str] = "whole numbers of at least 0"

    def _in_support(self, x: Array) -> Values:
        return COUNT.holds(x)

    def _entropy(self) -> Values:
        def summed(member: Counts) -> float:
            x, masses = member._atoms()
            return float(0.0 - masses @ member.logpdf(x))

        return self._each(summed)

    def _rules(self) -> list[tuple[Floats, Floats]]:
        """For each member, the `summation_rule` over the counts that have any mass to speak of."""
        firsts, lasts = (end(_NEGLIGIBLE).ravel().tolist() for end in (self.ppf, self.isf))
        return list(map(summation_rule, firsts, lasts))

    def _atoms(
        self, negligible: float = _NEGLIGIBLE, near: float | None = None, shift: int = 0
    ) -> tuple[Floats, Floats]:
        """Counts and masses that give the mean of a function that is smooth away from `near`."""
        first, last = float(self.ppf(negligible)), float(self.isf(negligible))
        split = last if near is None else min(max(np.floor(near), first), last)
        sides = summation_rule(first, split, shift), summation_rule(split + 1, last, shift)
        x, weights = np.hstack(sides)
        masses = weights * self.pdf(x)
        return x[masses > 0], masses[masses > 0]


def summation_rule(first: float, last: float, shift: int = 0) -> tuple[Floats, Floats]:
    """Points and weights that sum a smooth function over the whole numbers from `first` to `last`.

    A long range is cut into panels, narrowest at its ends. In each, trapezoid sums at four strides
    are extrapolated to stride 1, since their error is a series in the square of the stride. The
    first `shift` numbers are all taken, which moves the panels.
    """
    if last - first <= _MOST_EXACT + shift:
        x = np.arange(first, last + 1, dtype=np.float64)
        return x, np.ones(len(x))
    if shift:
        parts = (np.arange(shift) + first, np.ones(shift)), summation_rule(first + shift, last)
        x, weights = np.hstack(parts)
        return x, weights
    points, shares = [np.array([first, last])], [np.array([0.5, 0.5])]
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
        shares.append(panel)
        start += stride * count
    return np.concatenate(points), np.concatenate(shares)
