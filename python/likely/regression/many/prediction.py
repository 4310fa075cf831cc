"""Predicts each row by the fit of its own group."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from likely._native import core
from likely._types import Flags, Floats, Indices
from likely.data.design.model import Batch
from likely.data.factors import Factor, Level, factorize
from likely.errors import InputError
from likely.regression.base import RegressionFit
from likely.regression.many.subsets import part_of
from likely.regression.predictor import Design, Predictor

_RUN_CELLS = 10_000_000


def group_numbers(
    batch: Batch, by: Any, labels: Sequence[Level], own: bool, unseen: str
) -> Indices:
    """-1 for a row whose label is missing, or with `unseen="nan"` has no group."""
    if isinstance(by, str):
        name, values = by, batch.frame.column(by)
    elif by is None and not own:
        raise InputError("The fit had by= as an array, so prediction needs it too.")
    else:
        name, values = "by", batch.frame.given["by"] if by is None else batch.frame.beside("by", by)
    factor = values if isinstance(values, Factor) else factorize(values)
    if unseen == "nan":
        return factor.look_up(factor.find(labels), -1)
    return factor.look_up(factor.positions(name, labels, None, "a group that has no fit"), -1)


@dataclass
class ByGroup:
    """Attributes:
    fit_at: A group's fit, or None if it has failed.
    simple: The groups whose predictor is just the centred columns times `centred`.
    """

    template: RegressionFit
    fit_at: Callable[[int], RegressionFit | None]
    simple: Flags
    centred: Floats
    centre: Floats

    def parts(
        self, batch: Batch, numbers: Indices
    ) -> Iterator[tuple[Indices, RegressionFit, Batch]]:
        """The rows of each group that has some and has a fit."""
        partition = core.glm.Partition(numbers, len(self.simple))
        order, starts = partition.order, partition.starts
        for k in np.flatnonzero(np.diff(starts)).tolist():
            if (fit := self.fit_at(k)) is not None:
                rows = order[starts[k] : starts[k + 1]]
                yield rows, fit, part_of(batch, rows)

    def predict(
        self, batch: Batch, numbers: Indices, scale: str, own: bool, like: Floats
    ) -> Floats:
        values = np.full((batch.count, *like.shape[1:]), np.nan)
        together = np.append(self.simple, False)[numbers]
        if together.any():
            eta = self._linear(batch, numbers, own)
            eta[~together] = np.nan
            values = eta if scale == "link" else self.template._family.native.inverse_link(eta)
        for rows, fit, part in self.parts(batch, np.where(together, -1, numbers)):
            values[rows] = fit._predictor().predict(part, scale, False, check=not own)
        return values

    def _linear(self, batch: Batch, numbers: Indices, own: bool) -> Floats:
        width = self.centred.shape[1]
        # Coefficients of zero bring the offsets, the missing rows and the checks.
        zero = Predictor(self.template._family, ([0.0] * width, [], np.empty(0)), np.zeros(width))
        eta = zero.predict(batch, "link", False, check=not own)
        design, run = Design.of(batch), _RUN_CELLS // (batch.count + 1) + 1
        for first in range(0, width, run):
            columns = design.times(np.eye(width)[:, first : first + run])
            for j, column in enumerate(columns.T, first):
                if self.centre[:, j].any():
                    column -= self.centre[:, j][numbers]
                eta += column * self.centred[:, j][numbers]
        return eta
