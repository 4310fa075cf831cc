"""Lets the pass that finds the levels of a long stream serve as the solver's first as well.

A model is fitted to an excerpt, and the pass sums its score over all the rows. Those sums only give
a start, and are dropped if the rest of the stream shows the model to be another.
"""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass

from likely._native import core
from likely.data.design.learn import Scan
from likely.data.design.model import Model
from likely.data.frames import Frame
from likely.data.streams import Excerpt, Stream
from likely.errors import InputError
from likely.regression.families import Family
from likely.regression.maximum import FirstPass, Problem
from likely.regression.rows import MemoryRows

# With fewer rows, the pass that is saved takes little longer than to read and fit an excerpt.
_LEAST_ROWS = 8_000_000
_SHARE, _MOST_ROWS = 1 / 64, 700_000
# With more, the sums cost far more than the reading, and a large factor may be absorbed.
_MOST_COEFFICIENTS = 400
# The error in the predictors from which two passes finish.
_NEAR = 4e-5


@dataclass
class Trial:
    """The fit to an excerpt, as work on each frame of the whole."""

    model: Model
    request: "core.glm.Request"
    centre: list[float]
    holds: bool = True

    @classmethod
    def of(
        cls,
        table: Frame | Stream,
        learn: Callable[[Stream], tuple[Model, Scan]],
        family_of: Callable[[Model], Family],
    ) -> "Trial | None":
        rows = table.rows or 0
        if rows < _LEAST_ROWS or not isinstance(table, Stream):
            return None
        # What is wrong with an excerpt may not be with the whole, whose own pass will say.
        try:
            with warnings.catch_warnings(action="ignore"):
                model, scan = learn(Excerpt(table, min(int(_SHARE * rows), _MOST_ROWS)))
            assert scan.sample is not None
            family, frame = family_of(model), scan.sample.frame()
            size = len(model.encoder.names) * family.predictors
            # The excerpt's estimates are off by about this, and the start by at least its cube.
            error = math.sqrt(size / (frame.rows or 1))
            if size > _MOST_COEFFICIENTS or error**3 > _NEAR:
                return None
            found = Problem(MemoryRows(model.batch(frame)), family, complete=False).solve()
        except InputError:
            return None
        if found.status != "converged":
            return None
        centre = found.basis.parts()[0]
        request = core.glm.Request(
            family.at(found.parameters).native,
            core.glm.Basis(centre, [], None),
            "basis",
            found.coef,
            "observed",
            extras=family.estimates_extras,
        )
        # The start is also off by that error times the one of the information.
        needed = size * (error / _NEAR) ** 2
        request.gram_stride = int(min(max(rows / needed, 1), 8))
        return cls(model, request, centre)

    def __call__(self, frame: Frame) -> "core.glm.Sums | None":
        if self.holds:
            try:
                return core.glm.evaluate(self.model.batch(frame).rows, self.request)
            except InputError:
                self.holds = False
        return None

    def first_pass(self, model: Model, sums: "core.glm.Sums | None") -> FirstPass | None:
        """For the model of all the rows."""
        own = self.model
        same = model.encoder.names == own.encoder.names and model.classes == own.classes
        return FirstPass(self.request, sums, self.centre) if same and sums else None
