"""Predictions for test rows that a model of the training rows cannot give."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from likely._types import Indices
from likely.data.columns import missing_rows
from likely.data.design.groups import group_column
from likely.data.encoding import FormulaEncoder, value_of
from likely.data.evaluation import evaluate
from likely.data.expressions import Variable, column_variable
from likely.data.factors import Factor, Level
from likely.data.frames import Frame, is_frame
from likely.data.functions.base import doubles
from likely.data.functions.levels import as_factor
from likely.errors import listing
from likely.learning.observations import Part
from likely.learning.subsets import take, take_apart
from likely.learning.task import predictor_of
from likely.regression.base import RegressionFit
from likely.regression.fit import GLMFit
from likely.regression.maximum import Problem, require_found
from likely.regression.separation import maximise

T = TypeVar("T")
_BANDS = ("cut", "pd.cut", "pd.qcut")


class Fallbacks:
    """Predicts rows with an unseen level or with no limit under separation, and keeps the record.

    Leaving the rows out instead would flatter the models that use the variable.
    """

    def __init__(self) -> None:
        self._levels: dict[str, dict[Level, None]] = {}
        self._rows: set[int] = set()
        self._by_firth: set[int] = set()
        self._beyond: set[int] = set()

    @property
    def levels(self) -> dict[str, list[Level]]:
        return {name: list(levels) for name, levels in self._levels.items()}

    def notes(self) -> list[str]:
        notes = []
        if self._rows:
            named = "; ".join(f"{name}: {listing(own, 5)}" for name, own in self._levels.items())
            notes.append(
                f"{_counted(self._rows)} had a level that the training rows lacked ({named}). The "
                "commonest training level was used in its place."
            )
        if self._beyond:
            notes.append(
                f"{_counted(self._beyond)} lay beyond the bands that were learnt from the training "
                "rows. The nearest band was used."
            )
        if self._by_firth:
            notes.append(
                f"{_counted(self._by_firth)} had no limiting prediction, as the training rows were "
                "separated. Firth's fit to the same rows was used there."
            )
        return notes

    def predict(self, model: Any, X: Any, rows: Indices) -> Any:
        """The model's predictions for X, which holds these rows of the task."""
        prediction = predictor_of(model)(X)
        if isinstance(model, GLMFit) and model.status == "separated":
            undecided = np.isnan(prediction).reshape(len(rows), -1).any(axis=1)
            if undecided.any() and (finite := _firths_fit(model)) is not None:
                prediction[undecided] = finite.predict(X)[undecided]
                self._by_firth.update(rows[undecided].tolist())
        return prediction

    def apply(self, work: Callable[[Any], T], model: Any, X: Any, train: Part, test: Indices) -> T:
        """`work` on the test rows of X. They are changed only if the model refuses them."""
        nearest = self._nearest(model, X, train, test)
        try:
            return work(take_apart(X, test, nearest) if nearest else take(X, test))
        except ValueError:
            if not (is_frame(X) and (sources := self._donors(model, X, train, test))):
                raise
        return work(take_apart(X, test, nearest | sources))

    def _nearest(self, model: Any, X: Any, train: Part, test: Indices) -> dict[str, Indices]:
        """As `_donors`, for values that bands learnt from the training rows leave out."""
        sources: dict[str, Indices] = {}
        if not (isinstance(model, RegressionFit) and is_frame(X)):
            return sources
        if not isinstance(encoder := model._model.encoder, FormulaEncoder):
            return sources
        calls = (n for v in encoder.formula.variables if v.tree.learnt for n in v.tree.walk())
        for band in (n for n in calls if n.learnt and n.kind == "call" and n.head in _BANDS):
            frame, argument = Frame(X), band.arguments[0]
            if (outside := missing_rows(evaluate(band, frame, encoder.states))) is None:
                continue
            x = doubles(evaluate(argument, frame, encoder.states), argument.text)
            inside, beyond = train.rows[~outside[train.rows]], outside[test] & np.isfinite(x[test])
            low, high = inside[x[inside].argmin()], inside[x[inside].argmax()]
            for name in argument.columns if beyond.any() else ():
                ends = np.where(x[test] < x[low], low, high)
                sources[name] = np.where(beyond, ends, sources.get(name, test))
            self._beyond.update(test[beyond].tolist())
        return sources

    def _donors(self, model: Any, X: Any, train: Part, test: Indices) -> dict[str, Indices]:
        """For the columns that need it, the row that each test row should take its value from."""
        sources: dict[str, Indices] = {}
        for variable, factor in _factors(model, Frame(X)):
            # Missing values are counted in the last place.
            codes = np.where(factor.codes < 0, len(factor.levels), factor.codes.astype(np.intp))
            counts = np.bincount(codes[train.rows], train.copies, len(factor.levels) + 1)
            unseen = (counts[codes[test]] == 0) & (factor.codes[test] >= 0)
            if not unseen.any():
                continue
            typical = train.rows[np.argmax(codes[train.rows] == counts[:-1].argmax())]
            for name in variable.columns:
                sources[name] = np.where(unseen, typical, sources.get(name, test))
            found = [factor.levels[code] for code in np.unique(codes[test][unseen])]
            self._levels.setdefault(variable.label, {}).update(dict.fromkeys(found))
            self._rows.update(test[unseen].tolist())
        return sources


def _counted(rows: set[int]) -> str:
    return "1 test row" if len(rows) == 1 else f"{len(rows):,} test rows"


def _firths_fit(fit: GLMFit) -> GLMFit | None:
    """From the fit's own rows, since a learner that is a function takes no `firth`."""
    family = replace(fit._family, name=fit._family.distribution, estimates_extras=False)
    if not family.fixed_dispersion or family.parts or fit._rows is None:
        return None
    if fit._maximum.penalised is not None or fit._model.groups:
        # Firth's method does not go with groups, smooths or priors.
        return None
    maximum = require_found(maximise(Problem(fit._rows, family, True)), family)
    return GLMFit(family, fit._model, maximum, fit._rows, fit.n_dropped, firth=True)


def _factors(model: Any, frame: Frame) -> list[tuple[Variable, Factor]]:
    """The categorical variables of a formula's fit, or else the categorical columns."""
    if isinstance(model, RegressionFit) and isinstance(model._model.encoder, FormulaEncoder):
        encoder = model._model.encoder
        values = [(v, value_of(v, frame, encoder.states)) for v in encoder.formula.variables]
        for variable in (v for group in encoder.formula.absorbed for v in group.factors):
            values.append((variable, as_factor(group_column(variable, frame, encoder.states))))
        for node, _ in encoder.learnt_levels:
            argument = Variable(node.key, node.text, node, node.columns)
            values.append((argument, as_factor(evaluate(node, frame, encoder.states))))
    else:
        values = [(column_variable(name), frame.column(name)) for name in frame.names]
    return [(variable, value) for variable, value in values if isinstance(value, Factor)]
