"""Exact tails of a sum of whole numbers, and what it would take to find them."""

import numpy as np

from likely._native import core
from likely._types import Floats
from likely.inference.arrangements import Arrangements

#: The core keeps the probabilities within about this many standard deviations, on both sides.
_KEPT = 23.0


class WholeSum:
    """The sum of whole `values` over the first of two groups.

    Attributes:
        steps, cells: Estimates of the multiplications that it takes, and of the numbers held.
    """

    def __init__(self, values: Floats, units: Arrangements) -> None:
        first = units.groups == 0
        self._chosen = units.stratum_sums(first.astype(np.intp))
        expected = (units.stratum_sums(values) * self._chosen / units.sizes).sum()
        # The core sums the lower tail, which should be the small one.
        self._mirrored = bool(values[first].sum() > expected)
        whole = (-values if self._mirrored else values).astype(np.intp)
        ordered = whole[np.lexsort((whole, units.strata))] if units.stratified else np.sort(whole)
        # The first group has the first places of each stratum, so these are its least values.
        least = ordered[first].sum()
        ordered -= ordered[units.starts].repeat(units.sizes)
        divisor = max(int(np.gcd.reduce(ordered)), 1)
        self._values = np.floor_divide(ordered, divisor, out=ordered)
        self._excess = int(whole[first].sum() - least) // divisor
        self._units = units
        self.steps, self.cells = self._cost()

    def tails(self) -> tuple[float, float]:
        """P(sum <= observed) and P(sum >= observed)."""
        units = self._units
        # Narrow strata go first, so that the running total keeps a short range for longest.
        order = np.argsort(self._values[units.starts + units.sizes - 1], kind="stable")
        below, equal = core.resampling.sum_tail(units.runs, self._values, order, self._excess)
        return (1 - below, below + equal) if self._mirrored else (below + equal, 1 - below)

    def _cost(self) -> tuple[float, float]:
        """Each distinct value of a stratum updates a table of counts chosen by sums reached."""
        units = self._units
        distinct = np.hstack([True, self._values[1:] != self._values[:-1]])
        distinct[units.starts] = True
        starts = np.flatnonzero(distinct)
        ends, values = np.hstack([starts[1:], len(distinct)]), self._values[starts].astype(float)
        stratum = units.strata[starts]
        size, origin = units.sizes[stratum], units.starts[stratum]
        fewer = np.minimum(self._chosen, units.sizes - self._chosen)[stratum]
        share = fewer / size

        def counts(seen: Floats) -> Floats:
            deviation = np.sqrt(share * (1 - share) * seen * (size - seen) / size)
            possible = np.minimum(np.minimum(seen, size - seen), fewer)
            return np.asarray(1 + np.minimum(possible, _KEPT * deviation))

        seen = (ends - origin).astype(float)
        opening = np.searchsorted(starts, origin)
        totals = ((ends - starts) * np.array([values, values * values])).cumsum(axis=1)
        # A stratum opens with the value 0, which adds nothing.
        mean, mean_square = (totals - totals[:, opening]) / seen
        variance = np.maximum(mean_square - mean * mean, 0)
        free = seen * share * (1 - share)
        width = np.sqrt(variance) * np.minimum(_KEPT * np.sqrt(free), 3.5 * free)
        width = 1 + np.minimum(np.maximum(width, values), self._excess)
        rows, opens = counts(seen), starts == origin
        rows_before, width_before = (np.where(opens, 1, np.roll(a, 1)) for a in (rows, width))
        terms = rows_before * np.minimum(counts((ends - starts).astype(float)), rows)
        tabled = self._chosen[stratum] > 1
        steps = ((terms * (width_before + 100) + rows * width) * tabled).sum()
        cells = ((rows * width + 3 * terms) * tabled).max()

        # The distributions of the strata are then convolved, one into the total of those before it.
        closes = seen == size
        total = np.sqrt((variance * free)[closes].sum()) * _KEPT + width.max()
        total = min(total, self._excess + 1)
        sums_each = np.minimum(width, np.exp(np.minimum(fewer * np.log(size), 50)))[closes]
        if units.stratified or not tabled.any():
            steps += (sums_each.sum() - sums_each.max() + 1) * (total + 100)
        return float(steps), float(max(cells, total))
