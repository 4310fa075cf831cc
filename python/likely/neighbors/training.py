"""Training rows as the core wants them: each distinct point once, with its responses summed."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from likely._native import core
from likely._types import Array, Floats, Indices
from likely.data.arrays import first_cell, to_numpy
from likely.errors import InputError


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


def encode_labels(y: Any) -> tuple[Array, Indices]:
    """The sorted distinct labels, and the place of each row's among them."""
    labels = to_numpy(next(iter(y.values())) if isinstance(y, Mapping) and len(y) == 1 else y, "y")
    if isinstance(y, list | tuple) and labels.dtype.kind == "f" and (abs(labels) >= 2**53).any():
        # NumPy rounds a list of integers that fit no one integer type, which would merge labels.
        labels = np.array(y, dtype=object)
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    if labels.ndim != 1:
        raise InputError(f"y must hold one label a row, but its shape is {labels.shape}.")
    if labels.dtype.kind in "OT":
        classes, codes = _encode_objects(labels.astype(object, copy=False))
        missing = codes < 0
    else:
        classes, codes = np.unique(labels, return_inverse=True)
        missing = labels != labels
    if missing.any():
        cell = first_cell("y", labels, missing)
        raise InputError(f"y must label every row, but {cell}. Remove or fill that row.")
    return classes, codes


def _encode_objects(labels: Array) -> tuple[Array, Indices]:
    import pandas as pd

    try:
        codes, found = pd.factorize(labels)
    except TypeError as error:
        raise InputError(f"y must hold labels such as text or numbers, but has {error}.") from None
    try:
        order = np.argsort(found)
    except TypeError:
        order = np.argsort([f"{type(label).__name__} {label}" for label in found])
    return found[order], np.hstack([np.argsort(order), -1])[codes]
