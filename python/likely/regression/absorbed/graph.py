"""What the effects of two factors separate by themselves, as a directed graph.

Levels whose difference is finite form a strongly connected component. A separated row is an arrow
from a component that must rise to one that must sink.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from likely._native import core
from likely._types import Array, Floats
from likely.data.design.model import Batch
from likely.regression.absorbed.limits import end_signs
from likely.regression.absorbed.projection import firsts_of, fitted_rows
from likely.regression.families import Family

_LEFT_OUT = 2


class Graph(NamedTuple):
    #: The component of each level of both factors in turn, and the height of each component.
    labels: Array
    heights: Array
    sources: Array
    targets: Array

    @classmethod
    def of(
        cls, batch: Batch, family: Family, separating: Floats | None, pair: Sequence[int] = (0, 1)
    ) -> "Graph":
        """Of the rows that the directions leave."""
        ways = end_signs(batch, family)
        ways[~fitted_rows(batch, family, separating)] = _LEFT_OUT
        return cls(*core.absorbed.strong_components(batch.rows, ways, pair[0], pair[1]))

    def direction(self, batch: Batch, pair: Sequence[int] = (0, 1)) -> Floats | None:
        """One that separates the rows of all arrows, if there are any."""
        if not len(self.sources):
            return None
        (f, g), firsts = pair, np.add(firsts_of(batch.model), batch.rows.columns)
        found, front = np.zeros((firsts[-1], 1)), batch.groups[f].levels
        found[firsts[f] : firsts[f + 1], 0] = self.heights[self.labels[:front]]
        found[firsts[g] : firsts[g + 1], 0] = -self.heights[self.labels[front:]]
        return found

    def limits(self, first: Array, second: Array) -> Floats:
        """Where the sums of the effects at these places in `labels` go; NaN without a path."""
        ones, others = self.labels[first], self.labels[second]
        found, apart = np.zeros(len(ones)), np.flatnonzero(ones != others)
        ones, others = ones[apart], others[apart]
        ends = np.maximum(ones, others), np.minimum(ones, others)
        joined = core.absorbed.leads(len(self.heights), self.sources, self.targets, *ends)
        found[apart] = np.where(joined, np.copysign(np.inf, ones - others), np.nan)
        return found
