"""What turns a frame into the rows that the core reads: the encoder, the response and the rest."""

import functools
import itertools
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NoReturn

import numpy as np

from likely._native import core
from likely._types import Array, Flags, Floats
from likely.data.arrays import row_number
from likely.data.bases import Columns
from likely.data.blocks import Grouped
from likely.data.columns import missing_rows
from likely.data.design.groups import GroupCoding, group_column, known_levels
from likely.data.design.unseen import neutralise
from likely.data.encoding import FormulaEncoder, value_of
from likely.data.evaluation import States, in_any, is_learnt, missing
from likely.data.expressions import Variable
from likely.data.factors import Factor, Level, factorize
from likely.data.formula import GroupTerm, Term
from likely.data.frames import Frame, numbers_of
from likely.data.matrices import MatrixEncoder
from likely.errors import InputError

WEIGHTS = ("weights", "frequencies", "trials")
OFFSETS = ("offset", "exposure")
_BESIDE = (*WEIGHTS, *OFFSETS)
NO_ROWS = (
    "There are no rows to fit: the data are empty, or every row has a missing value or no weight."
)


@dataclass
class Roles:
    """Where the response, weights and offsets are: each names a column, or is None if given.

    Attributes:
        columns: All the columns that a fit reads.
        may_pair: Whether a response of two columns is the successes and failures.
        outcomes: Such a response in a formula.
        variables: Those of the formulas. A row is dropped only if one of them is missing.
        states: What their functions have learnt so far.
    """

    places: Mapping[str, str | None]
    columns: Sequence[str]
    drop: bool
    may_pair: bool = False
    outcomes: Variable | None = None
    variables: Sequence[Variable] = ()
    states: States = field(default_factory=dict)

    def label(self, role: str) -> str:
        return self.places.get(role) or role

    def read(self, role: str, frame: Frame) -> Any:
        place = self.places[role]
        return frame.given[role] if place is None else frame.column(place)

    def numbers(self, role: str, frame: Frame) -> Array:
        return numbers_of(self.read(role, frame), self.label(role))

    def missing(self, frame: Frame) -> Flags | None:
        """The rows in which a variable, a weight or an offset is missing, or None for none."""
        beside = [*map(frame.column, filter(None, self.places.values())), *frame.given.values()]
        own = (missing(variable.tree, frame, self.states) for variable in self.variables)
        return in_any(itertools.chain(own, map(missing_rows, beside)))

    def complete(self, frame: Frame) -> Flags | None:
        """The rows that are not dropped for a missing value, or None for all."""
        if not self.drop:
            return None
        if (key := f"complete {len(self.states)}") not in frame.memo:
            dropped = self.missing(frame)
            frame.memo[key] = ~dropped if dropped is not None and dropped.any() else None
        return frame.memo[key]  # type: ignore[no-any-return]

    def used(self, frame: Frame) -> Flags | None:
        """The complete rows that have any weight, or None for all."""
        if (key := f"used {len(self.states)}") not in frame.memo:
            used = self.complete(frame)
            weights = [self.numbers(role, frame) for role in WEIGHTS if role in self.places]
            for weight in weights + self._trials(frame):
                if not (weighs := weight != 0).all():
                    used = weighs if used is None else used & weighs
            frame.memo[key] = used
        return frame.memo[key]  # type: ignore[no-any-return]

    def _trials(self, frame: Frame) -> list[Array]:
        """Whether each row has any, if the response is the successes and failures."""
        y = frame.given.get("y")
        if self.outcomes and is_learnt(self.outcomes.tree, self.states):
            y = value_of(self.outcomes, frame, self.states).values
        paired = self.may_pair and isinstance(y, np.ndarray) and y.shape[1:] == (2,)
        return [np.any(y, axis=1)] if paired else []


def complete_rows(columns: Iterable[Any]) -> Flags | None:
    incomplete = in_any(map(missing_rows, columns))
    return None if incomplete is None else ~incomplete


def refuse_missing(cell: str) -> NoReturn:
    raise InputError(
        f"{cell} is missing (NaN). Fill it in, or pass missing='drop' to leave such rows out."
    )


class Batch:
    """The rows of one frame under a model.

    Attributes:
        fingerprint: Of the rows, as the last measuring pass found them.
    """

    responses: Array | None = None
    fingerprint: int | None = None

    def __init__(
        self,
        model: "Model",
        frame: Frame,
        blocks: list[Any],
        columns: dict[str, Array],
        keep: Flags | None,
        groups: Sequence[Grouped] = (),
    ) -> None:
        self.model, self.frame, self.keep = model, frame, keep
        self.blocks, self.columns, self.groups = blocks, columns, list(groups)
        self.count = frame.rows or 0
        self._keep = None if keep is None else keep.view(np.uint8)
        intercept = model.encoder.intercept
        self.rows = core.glm.Rows(
            self.count, intercept, blocks, columns, self._keep, model.in_memory, self.groups
        )

    def intercept_only(self) -> "core.glm.Rows":
        return core.glm.Rows(self.count, True, [], self.columns, self._keep)

    def describe(self, request: "core.glm.Request", quantity: str) -> Floats:
        """A column or more for every row, NaN in those that are left out."""
        values, fingerprint = core.glm.describe(self.rows, request, quantity)
        if request.measure:
            self.fingerprint = fingerprint
        return values

    def only_used(self, values: Array) -> Array:
        used = self.model.roles.used(self.frame)
        return values if used is None else values[used]

    @functools.cached_property
    def weight(self) -> float:
        """The total weight of the rows, of which none may be left out."""
        factors = [self.columns[role] for role in WEIGHTS if role in self.columns]
        return float(np.prod(factors, axis=0, dtype=float).sum() if factors else self.count)

    def without(self, rows: Any) -> "Batch":
        """The same data, with these rows left out too."""
        keep = np.ones(self.count, dtype=bool) if self.keep is None else self.keep.copy()
        keep[rows] = False
        return Batch(self.model, self.frame, self.blocks, self.columns, keep, self.groups)

    def take(self, rows: Any) -> "Batch":
        """Some rows, with their design alone."""
        return self.model.for_prediction(self.frame.take(rows), ())


@dataclass
class Model:
    """An encoder with the roles of the other columns.

    Attributes:
        classes: The levels of a categorical response.
        responses: The names of the columns of a matrix response, of which `chosen` is fitted.
        formula_offsets: False where an offset that was given stands in for those of the formula.
        unseen: What an unknown level does in prediction: "raise"; "nan", which leaves its row out;
            or "zero", which makes it add nothing. An unknown random group always adds nothing.
        groups: The random and absorbed terms, in the order of their effects: the largest first.
    """

    encoder: FormulaEncoder | MatrixEncoder
    roles: Roles
    classes: Sequence[Level] | None = None
    counts_failures: bool = False
    responses: Sequence[str] = ()
    chosen: int = 0
    in_memory: bool = True
    formula_offsets: bool = True
    unseen: str = "raise"
    groups: Sequence[GroupCoding] = ()

    @property
    def random_groups(self) -> list[GroupCoding]:
        return [each for each in self.groups if each.term.random]

    def without(self, terms: Collection[Term | GroupTerm]) -> "Model":
        """The model in which these terms add nothing, and need no data."""
        if not terms:
            return self
        assert isinstance(self.encoder, FormulaEncoder)
        return replace(self, encoder=self.encoder.without(terms))

    @property
    def response_label(self) -> str:
        response = self.encoder.formula and self.encoder.formula.response
        return response.text if response else self.roles.label("y")

    def require_one_response(self) -> None:
        if self.responses:
            raise InputError("The response has several columns. Use lm for those.")

    def response(self, frame: Frame) -> Any:
        """The response as it stands in the data."""
        if "y" in self.roles.places:
            return self.roles.read("y", frame)
        assert isinstance(self.encoder, FormulaEncoder)
        assert self.encoder.formula.response
        value = value_of(self.encoder.formula.response, frame, self.encoder.states)
        return value.values if isinstance(value, Columns) else value

    def batch(self, frame: Frame) -> Batch:
        """The rows of a fit."""
        roles, formula = self.roles, self.encoder.formula
        columns = self._beside(frame, _BESIDE)
        y, responses = self.response(frame), None
        used = roles.used(frame) if formula or self.classes else None
        if self.classes is not None:
            factor = y if isinstance(y, Factor) else factorize(y)
            _refuse_missing_levels(self.response_label, factor, used)
            places = factor.positions(self.response_label, self.classes, used)
            plain = np.array_equal(places, np.arange(len(places)))
            y = factor.codes if plain else factor.look_up(places, -1)
        elif isinstance(y, Factor):
            y = numbers_of(y, self.response_label)
        elif self.counts_failures:
            y, columns["trials"] = y[:, 0], y.sum(axis=1, dtype=float)
        elif y.ndim == 2:
            y, responses = y[:, self.chosen], y
        columns["y"] = y
        if isinstance(self.encoder, FormulaEncoder):
            for name, factor in (*self.encoder.factors(frame), *self._group_columns(frame)):
                _refuse_missing_levels(name, factor, used)
        blocks, groups = self.encoder.blocks(frame, used), self._grouped(frame, used)
        batch = Batch(self, frame, blocks, columns, roles.complete(frame), groups)
        batch.responses = responses
        return batch

    def for_prediction(self, frame: Frame, offsets: Collection[str] = OFFSETS) -> Batch:
        """Rows without a response. Those with a missing level are left out."""
        keep = known = None
        if isinstance(self.encoder, FormulaEncoder):
            if self.unseen == "raise":
                self.encoder.refuse_unseen(frame)
            elif self.unseen == "zero":
                neutralise(self.encoder, frame)
            factors = (*self.encoder.factors(frame), *self._group_columns(frame))
            keep = known = complete_rows(factor for _, factor in factors)
            if self.unseen != "raise" and (unseen := self.encoder.unseen(frame)).any():
                known = ~unseen if keep is None else keep & ~unseen
                keep = known if self.unseen == "nan" else keep
        columns = self._beside(frame, offsets) if offsets else {}
        blocks, groups = self.encoder.blocks(frame, known), self._grouped(frame, known)
        for coding, group in zip(self.groups, groups, strict=True):
            if not (coding.term.random or self.unseen == "zero" or self.excludes(coding)):
                keep = self._known_groups(coding, group, keep)
        return Batch(self, frame, blocks, columns, keep, groups)

    def _known_groups(
        self, coding: GroupCoding, group: Grouped, keep: Flags | None
    ) -> Flags | None:
        """An absorbed factor treats a new level as any other factor does."""
        unseen = ~known_levels(group) if keep is None else keep & ~known_levels(group)
        if not unseen.any():
            return keep
        if self.unseen == "nan":
            return ~unseen if keep is None else keep & ~unseen
        raise InputError(
            f"{coding.term.name}[{row_number(int(np.argmax(unseen)))}] is a level that the fit has "
            "not seen, so it has no effect to predict with. Pass unseen='nan' to allow such rows."
        )

    def _group_columns(self, frame: Frame) -> list[tuple[str, Any]]:
        if not (self.groups and isinstance(encoder := self.encoder, FormulaEncoder)):
            return []
        variables = encoder.formula.group_variables
        return [(v.label, group_column(v, frame, encoder.states)) for v in variables]

    def excludes(self, coding: GroupCoding) -> bool:
        return self.encoder.formula is not None and coding.term in self.encoder.formula.excluded

    def _grouped(self, frame: Frame, keep: Flags | None) -> list[Grouped]:
        return [
            each.absent(frame) if self.excludes(each) else each.block(frame, keep)
            for each in self.groups
        ]

    def _beside(self, frame: Frame, roles: Collection[str]) -> dict[str, Array]:
        """The columns of those roles that the model has, and the offsets of its formula."""
        columns = {}
        for role in self.roles.places:
            if role in roles:
                columns[role] = self.roles.numbers(role, frame)
        if isinstance(self.encoder, FormulaEncoder) and self.formula_offsets:
            for variable in self.encoder.formula.offsets:
                value = value_of(variable, frame, self.encoder.states)
                columns["offset"] = columns["offset"] + value if "offset" in columns else value
        return columns


def _refuse_missing_levels(name: str, factor: Factor | Array, used: Flags | None) -> None:
    absent = missing_rows(factor)
    if absent is not None and (absent := absent if used is None else absent & used).any():
        refuse_missing(f"{name}[{row_number(int(np.argmax(absent)))}]")
