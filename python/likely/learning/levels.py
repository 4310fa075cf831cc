"""Prediction for rows with a level that the training rows lack."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from likely._types import Indices
from likely.data.encoding import FormulaEncoder, value_of
from likely.data.expressions import Variable, column_variable
from likely.data.factors import Factor, Level
from likely.data.frames import Frame, is_frame
from likely.errors import listing
from likely.learning.rows import take, take_apart
from likely.regression.base import RegressionFit

T = TypeVar("T")


class UnseenLevels:
    """Gives such rows the commonest level of the training rows, and keeps the record.

    Leaving the rows out instead would flatter the models that use the variable.
    """

    def __init__(self) -> None:
        self._levels: dict[str, dict[Level, None]] = {}
        self._rows: set[int] = set()

    @property
    def levels(self) -> dict[str, list[Level]]:
        return {name: list(levels) for name, levels in self._levels.items()}

    def notes(self) -> list[str]:
        if not self._rows:
            return []
        named = "; ".join(f"{name}: {listing(found, 5)}" for name, found in self._levels.items())
        rows = "1 test row" if len(self._rows) == 1 else f"{len(self._rows):,} test rows"
        return [
            f"{rows} had a level that the training rows lacked ({named}). The commonest training "
            "level stood in for it."
        ]

    def apply(
        self, work: Callable[[Any], T], model: Any, X: Any, train: Indices, test: Indices
    ) -> T:
        """`work` on the test rows of X. They are changed only if the model refuses them."""
        try:
            return work(take(X, test))
        except ValueError:
            if not (is_frame(X) and (sources := self._stand_ins(model, X, train, test))):
                raise
        return work(take_apart(X, test, sources))

    def _stand_ins(self, model: Any, X: Any, train: Indices, test: Indices) -> dict[str, Indices]:
        """For the columns that need it, the row that each test row should take its value from."""
        sources: dict[str, Indices] = {}
        for variable, factor in _factors(model, Frame(X)):
            # Missing values are counted in the last place.
            codes = np.where(factor.codes < 0, len(factor.levels), factor.codes.astype(np.intp))
            counts = np.bincount(codes[train], minlength=len(factor.levels) + 1)
            unseen = (counts[codes[test]] == 0) & (factor.codes[test] >= 0)
            if not unseen.any():
                continue
            typical = train[np.argmax(codes[train] == counts[:-1].argmax())]
            for name in variable.columns:
                sources[name] = np.where(unseen, typical, sources.get(name, test))
            found = [factor.levels[code] for code in np.unique(codes[test][unseen])]
            self._levels.setdefault(variable.label, {}).update(dict.fromkeys(found))
            self._rows.update(test[unseen].tolist())
        return sources


def _factors(model: Any, frame: Frame) -> list[tuple[Variable, Factor]]:
    """The categorical variables of a formula's fit, or else the categorical columns."""
    if isinstance(model, RegressionFit) and isinstance(model._model.encoder, FormulaEncoder):
        encoder = model._model.encoder
        values = [(v, value_of(v, frame, encoder.states)) for v in encoder.formula.variables]
    else:
        values = [(column_variable(name), frame.column(name)) for name in frame.names]
    return [(variable, value) for variable, value in values if isinstance(value, Factor)]
