"""Training rows as the core wants them: each distinct point once, with its responses summed."""

from typing import NamedTuple

import numpy as np

from likely._native import core
from likely._types import Array, Floats, Indices
from likely.pickling import stored


@stored
class Tallies(NamedTuple):
    """The rows at each point, and the sums of their responses as a compressed sparse matrix."""

    rows: Indices
    offsets: Indices
    columns: Indices
    sums: Floats
    width: int
    by_distance: bool


class Groups:
    """Identical rows together, in an order that shuffling the rows does not change."""

    def __init__(self, points: Array, responses: Floats) -> None:
        order, self.starts = core.spatial.group_rows(points, responses)
        self.points = np.take(points, order[self.starts[:-1]], axis=0)
        self.responses = np.take(responses, order, axis=0)
        self.rows = np.diff(self.starts)

    def _sum(self, values: Floats) -> Floats:
        if len(self.rows) == len(values):
            return values
        return np.add.reduceat(values, self.starts[:-1])

    def tally_outputs(self, by_distance: bool) -> tuple[Tallies, Floats]:
        """With the squared deviations of the responses at each point from their mean."""
        sums = self._sum(self.responses)
        points, width = sums.shape
        deviations = self.responses - np.repeat(sums / self.rows[:, None], self.rows, axis=0)
        offsets, columns = np.arange(points + 1) * width, np.tile(np.arange(width), points)
        tallies = Tallies(self.rows, offsets, columns, sums.ravel(), width, by_distance)
        return tallies, self._sum(np.square(deviations).sum(axis=1))

    def tally_classes(self, classes: int, by_distance: bool) -> tuple[Tallies, Floats]:
        """As `tally_outputs`, for responses that number classes and stand for their indicators."""
        codes = self.responses.astype(np.intp)
        opens_run = np.concatenate([[True], codes[1:] != codes[:-1], [True]])
        opens_run[self.starts] = True
        runs = np.flatnonzero(opens_run)
        offsets, counts = np.cumsum(opens_run)[self.starts] - 1, np.diff(runs).astype(np.float64)
        tallies = Tallies(self.rows, offsets, codes[runs[:-1]], counts, classes, by_distance)
        return tallies, self.rows - np.add.reduceat(counts**2, offsets[:-1]) / self.rows
