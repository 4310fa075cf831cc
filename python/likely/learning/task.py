"""Learners of each kind, and the rows that they learn from."""

import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from likely._types import Array, Flags, Floats, Indices
from likely.data.alignment import require_aligned, require_same_length
from likely.data.arrays import as_numbers, check_weights, require_finite, to_numpy
from likely.data.bases import Columns
from likely.data.columns import read_column
from likely.data.design.model import OFFSETS, WEIGHTS, Roles
from likely.data.design.parts import together
from likely.data.design.states import learn_states
from likely.data.encoding import value_of
from likely.data.factors import Factor
from likely.data.formula import Formula, read_formula
from likely.data.frames import Frame, data_columns, is_frame, numbers_of, require_columns
from likely.data.labels import Labels, as_labels
from likely.errors import InputError, suggestion
from likely.learning.observations import Part, copies_of
from likely.learning.subsets import count_rows, indexable, take, without
from likely.regression.api import glm
from likely.regression.base import RegressionFit

#: A formula, a function `(X, y) -> model`, or a scikit-learn estimator.
Learner: TypeAlias = Any

# Each fit gets its own share of the frequencies, which a formula's terms must not see.
_FREQUENCIES = "(frequencies)"


class Task:
    """Data that learners can be fitted to, on any of its rows.

    Attributes:
        kept: The positions in the user's data of the rows, which leave out those that were dropped.
        copies: How many observations each row stands for, or None without frequencies.
        weights: Of each observation in a mean loss, or None if all are equal.
        response_name: The name of the response's column, if it has one.
    """

    def __init__(
        self,
        learners: Sequence[Learner],
        X: Any,
        y: Any,
        options: Mapping[str, Any],
        reserved: Mapping[str, str] = {},
    ) -> None:
        """`options` go to `glm`, and the columns that `reserved` arguments name are no features."""
        for learner in learners:
            _check_learner(learner)
        formulas = [learner for learner in learners if isinstance(learner, str)]
        _check_options(options, bool(formulas))
        self.source = indexable(X, "X")
        self.given_rows = count_rows(self.source, "X")
        columns = X.items() if isinstance(X, Mapping) else ()
        self._paired = {"X": X} | {f"X[{key!r}]": column for key, column in columns}
        require_aligned(**self._paired)
        self._options, self._columns = dict(options), dict[str, Any]()
        self._formulas: dict[str, Formula] = {}
        self.weights: Floats | None = None
        self.copies: Indices | None = None
        name = y if isinstance(y, str) else getattr(y, "name", None)
        self.response_name = name if isinstance(name, str) else ""
        self.kept = np.arange(self.given_rows)
        self.n_dropped = 0
        if y is not None and not isinstance(y, str):
            y = self.beside(y, "y")
        frequencies = self._options.pop("frequencies", None)
        if isinstance(frequencies, str):
            reserved = {**reserved, "frequencies": frequencies}
        hidden = list(reserved.values())
        for name, column in reserved.items():
            self.beside(column, name)
        if frequencies is not None:
            self._columns[_FREQUENCIES] = read_column(
                self.beside(frequencies, "frequencies"), "frequencies"
            )
            self._options["frequencies"] = _FREQUENCIES
        if formulas:
            hidden += self._read_formulas(formulas, y, reserved.values())
        elif y is None:
            raise InputError("y is needed: the response, or the name of its column in X.")
        else:
            self._y = self._response = self.beside(y, "y")
            hidden += [y] if isinstance(y, str) else []
            if frequencies is not None:
                self.kept = np.flatnonzero(self._weights_in("frequencies", True))
        self._X = without(self.source, hidden) if len(formulas) < len(learners) else {}
        if len(self.kept) < self.given_rows:
            self._X, self._y, self._response, self._columns = (
                take(part, self.kept) for part in (self._X, self._y, self._response, self._columns)
            )
            self.weights = None if self.weights is None else self.weights[self.kept]
        if frequencies is not None:
            if isinstance(frequencies, str) and frequencies not in self._columns:
                self._options["frequencies"] = frequencies
                self._columns[frequencies] = self._columns.pop(_FREQUENCIES)
            self.copies, self._each = copies_of(self._weights_in("frequencies", True))
            self.weights = self._each if self.weights is None else self.weights * self._each

    def __len__(self) -> int:
        return len(self.kept)

    def weights_of(self, part: Part) -> Floats | None:
        """Of each of its rows in a mean loss, with all its copies."""
        if self.weights is None:
            return None
        return self.weights[part.rows] * (1 if part.copies is None else part.copies)

    def average(self, values: Floats, part: Part) -> float:
        return float(np.average(values, weights=self.weights_of(part)))

    def beside(self, values: Any, name: str) -> Any:
        """A column of X by its name, or an array with a value for each row that the user gave."""
        if isinstance(values, str):
            if not is_frame(self.source):
                raise InputError(f"{name}={values!r} names a column, but X is not a data frame.")
            require_columns([values], Frame(self.source).names)
            return self.source[values]
        values = indexable(values, name)
        require_same_length("X", self.given_rows, name, count_rows(values, name))
        self._paired[name] = values
        require_aligned(**self._paired)
        return values

    def _read_formulas(self, texts: list[str], y: Any, reserved: Collection[str]) -> list[str]:
        """Reads each column once, for all folds. Returns those that the response uses."""
        if not is_frame(self.source):
            raise InputError("A formula needs X to be a data frame or a dict of columns.")
        frame = Frame(self.source)
        for role in (*WEIGHTS, *OFFSETS):
            if role != "frequencies" and (value := self._options.get(role)) is not None:
                name = self._options[role] = value if isinstance(value, str) else f"({role})"
                self._columns[name] = read_column(self.beside(value, role), name)
        others = tuple(
            n for n in data_columns(frame) if n not in self._columns and n not in reserved
        )
        self._formulas = {t: read_formula(t, frame.names, others) for t in texts}
        if isinstance(zeros := self._options.get("zero") or self._options.get("hurdle"), str):
            # The columns of the second part are read, and must be complete, like the first's.
            for text, first in self._formulas.items():
                unused = [n for n in others if first.response and n not in first.response.columns]
                second = read_formula(f"`(zeros)` {zeros.strip()}", frame.names, tuple(unused))
                self._formulas[text] = together([first, second])
        response, *rest = {formula.response for formula in self._formulas.values()}
        assert response is not None
        if rest or (isinstance(y, str) and y != response.text):
            raise InputError(
                "The formulas and y need one response, or their losses do not compare."
            )
        if response.learns_numbers:
            raise InputError(f"{response.text} would differ from fold to fold. Make it a column.")
        if y is not None and not isinstance(y, str):
            if response.tree.kind != "column":
                raise InputError(f"y= cannot stand for {response.text}. Name a column there.")
            self._columns[response.text] = read_column(y, "y")
        for formula in self._formulas.values():
            for name in (*response.columns, *formula.predictors):
                if name not in self._columns:
                    self._columns[name] = frame.column(name)
        self.response_name = response.label
        self._read_response(value_of(response, Frame(self._columns), {}))
        return list(response.columns)

    def _weights_in(self, role: str, used: Flags | bool) -> Floats:
        # No fit sees the rows that are held out, so no fit would refuse them.
        values = numbers_of(self._columns[self._options[role]], role).astype(float)
        check_weights(np.where(used, values, 0), role)
        return values

    def _complete(self) -> Flags | None:
        """The rows in which no formula has a missing term."""
        places = {role: self._options.get(role) for role in (*WEIGHTS, *OFFSETS)}
        variables = [v for formula in self._formulas.values() for v in formula.all_variables]
        named = {role: name for role, name in places.items() if name is not None}
        roles, frame = Roles(named, (), True, variables=variables), Frame(self._columns)
        frame.read(self._columns)
        return learn_states(roles, frame).complete(frame)

    def _read_response(self, value: Any) -> None:
        used = np.ones(self.given_rows, dtype=bool)
        if self._options.get("missing") == "drop":
            complete = self._complete()
            used = used if complete is None else complete
            self.n_dropped = int((~used).sum())
        given = {
            role: self._weights_in(role, used)
            for role in WEIGHTS
            if self._options.get(role) is not None
        }
        used = used & (given.pop("frequencies", 1) != 0)
        factors, trials = list(given.values()), given.get("trials")
        value = value.values if isinstance(value, Columns) else value
        if not isinstance(value, Factor) and value.shape[1:] == (2,):
            value, trials = value[:, 0], value.sum(axis=1)
            factors.append(trials)
        if trials is not None:
            value = numbers_of(value, "y") / np.where(trials == 0, 1, trials)
        self._response = value
        self._y = value.look_up(np.array(value.levels), 0) if isinstance(value, Factor) else value
        if factors:
            self.weights = np.prod(factors, axis=0)
            used &= self.weights != 0
        self.kept = np.flatnonzero(used)

    @cached_property
    def is_categorical(self) -> bool:
        return np.ndim(self.values) == 1 and isinstance(read_column(self._response, "y"), Factor)

    @cached_property
    def values(self) -> Array:
        """The response as it stands."""
        values = to_numpy(self._y, "y")
        return values[:, 0] if values.shape[1:] == (1,) else values

    @cached_property
    def numbers(self) -> Floats:
        numbers = as_numbers(self.values, "y")
        require_finite(numbers, "y")
        return numbers

    @cached_property
    def is_binary(self) -> bool:
        return bool(((self.numbers == 0) | (self.numbers == 1)).all())

    def numbers_for(self, model: Any) -> Floats:
        """What the model's predictions estimate. For a binomial fit of labels, it is 0 or 1."""
        classes = model._model.classes if isinstance(model, RegressionFit) else None
        if classes is None or model.family == "multinomial":
            return self.numbers
        codes, levels = self.labels
        return np.array([level == classes[1] for level in levels.tolist()], float)[codes]

    @cached_property
    def labels(self) -> Labels:
        return as_labels(self._response, "y")

    def inputs(self, learner: Learner) -> Any:
        """All rows of what the learner is fitted to and predicts from."""
        if not isinstance(learner, str):
            return self._X
        formula = self._formulas[learner]
        assert formula.response is not None
        roles = [self._options.get(role) for role in (*WEIGHTS, *OFFSETS)]
        wanted = {*formula.response.columns, *formula.predictors, *roles}
        return {name: column for name, column in self._columns.items() if name in wanted}

    def fit(self, learner: Learner, part: Part | None = None) -> Any:
        """The learner's model of these observations, or of all."""
        rows, copies = part = part or Part(np.arange(len(self)), self.copies)
        if isinstance(learner, str):
            X = take(self.inputs(learner), rows)
            if copies is not None:
                X[self._options["frequencies"]] = copies * self._each[rows]
            return glm(learner, X, **{"progress": False, **self._options})
        rows = self.repeated(part, "for a learner that is not a formula")
        X = take(self.inputs(learner), rows)
        if _is_estimator(learner):
            from sklearn.base import clone

            model = clone(learner, safe=False)
            model.fit(X, take(self._y, rows))
        else:
            model = learner(X, take(self._y, rows))
        if not (hasattr(model, "predict") or callable(model)):
            raise InputError(
                f"learner must return a model with a predict method, but it gave {model!r:.60}."
            )
        return model

    def repeated(self, part: Part, why: str) -> Indices:
        if part.copies is not None and (fractions := self._each != 1).any():
            raise InputError(
                f"frequencies must be whole numbers {why}, but that of row "
                f"{self.kept[fractions.argmax()]} is not."
            )
        return part.repeated(why)

    def blame(self, learner: Learner, error: Exception, where: str) -> Exception:
        """What to raise for an error on some rows.

        A fault of the data also stops a fit to all rows, whose message has the user's row numbers.
        """
        if isinstance(error, ValueError):
            try:
                self.fit(learner)
            except ValueError as whole:
                return whole
        error.add_note(f"This arose {where}. Row numbers count within that part of the data.")
        return error


def predictor_of(model: Any) -> Callable[[Any], Any]:
    return getattr(model, "predict", model)  # type: ignore[no-any-return]


def _is_estimator(learner: Learner) -> bool:
    return hasattr(learner, "fit") and not isinstance(learner, type)


def _check_learner(learner: Learner) -> None:
    if isinstance(learner, type) and hasattr(learner, "fit"):
        raise InputError(f"learner is the class {learner.__name__}. Pass {learner.__name__}().")
    if not (isinstance(learner, str) or _is_estimator(learner) or callable(learner)):
        raise InputError(
            "learner must be a formula, a function (X, y) -> model or a scikit-learn estimator, "
            f"but it is a {type(learner).__name__}. It is refitted, so a finished fit will not do."
        )


_NOT_VALIDATED = {
    "strata": "A conditional fit predicts no probability for a new row. Use lk.compare.",
    "by": "Write the group as an interaction, or validate each group on its own.",
}


def _check_options(options: Mapping[str, Any], formulas: bool) -> None:
    for name in options:
        if not formulas and name != "frequencies":
            raise InputError(
                f"{name}= is not known here. The options of glm apply only to a learner that is "
                "a formula; give any other learner its own."
            )
        if name in _NOT_VALIDATED and options[name] is not None:
            raise InputError(f"Validation does not go with {name}=. {_NOT_VALIDATED[name]}")
        if name not in (known := list(inspect.signature(glm).parameters)[2:]):
            raise InputError(f"{name}= is not known. {suggestion(name, known)}")
