"""The sums behind average effects, for one run of rows under each of some scenarios."""

import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from likely._types import Flags, Floats
from likely.data.arrays import row_number
from likely.data.columns import Column, missing_rows
from likely.data.design.groups import split_effects
from likely.data.design.model import Batch
from likely.data.factors import Factor
from likely.data.frames import Frame, numbers_of
from likely.errors import InputError
from likely.regression.bad_values import check_prediction
from likely.regression.inference.inputs import Inputs, as_column
from likely.regression.inference.row_sums import Groups, Totals, counts_of, refuse_if_large
from likely.regression.predictor import Design, Predictor

#: Designs, each with the derivatives of some values in its linear predictors.
_Parts: TypeAlias = list[tuple[Design, Floats]]
_TOGETHER = 8


class IsCategorical(Exception):
    """An input that was taken for a number is not one."""


@dataclass(frozen=True)
class Scenario:
    """A change to every row, and what to average after it.

    Attributes:
        values: The inputs that are set.
        raised: An input that then rises by 1.
        slope: The input in which the mean is differentiated; None for the mean itself.
        if_binary: Runs in which this input is anything but 0 and 1 are skipped.
    """

    values: Mapping[str, Any] = field(default_factory=dict)
    raised: str | None = None
    slope: str | None = None
    if_binary: str | None = None

    @functools.cached_property
    def columns(self) -> dict[str, Column]:
        """Each of the values as a column of one row."""
        return {name: as_column([value], name) for name, value in self.values.items()}


class Sums(NamedTuple):
    """Weighted sums or averages, each of shape (groups, scenarios, means).

    Attributes:
        alias_move: How fast the value changes along a direction that the data do not determine.
        alias_size: The same without cancellation, against which rounding is judged.
        undefined: Above 0 if some row has no prediction.
        diverging: Above 0 if separation leaves the value without an error.
        skipped: Above 0 if the scenario was skipped in some run.
        gradient: With one more axis, for the coefficients.
    """

    value: Floats
    alias_move: Floats
    alias_size: Floats
    undefined: Floats
    diverging: Floats
    skipped: Floats
    gradient: Floats

    @classmethod
    def within(cls, table: Floats) -> "Sums":
        """Views of a table whose last axis holds each of the members in turn."""
        count = len(cls._fields) - 1
        return cls._make([*(table[..., j] for j in range(count)), table[..., count:]])

    def scenarios(self, which: slice) -> "Sums":
        return Sums(*(member[:, which] for member in self))

    def transformed(self, value: Floats, slope: Floats) -> "Sums":
        """For a function of each value, which has this slope."""
        return self._replace(
            value=value,
            alias_move=slope * self.alias_move,
            alias_size=np.abs(slope) * self.alias_size,
            gradient=slope[..., None] * self.gradient,
        )

    def combined(self, weights: Floats) -> "Sums":
        """Combinations of the scenarios, one for each row of `weights`."""

        def combine(member: Floats, signed: bool) -> Floats:
            # A scenario with no weight must not spread its NaN.
            parts = [
                sum((w[k] if signed else abs(w[k])) * member[:, k] for k in np.flatnonzero(w))
                for w in weights
            ]
            return np.stack(parts, axis=1)

        signed = ("value", "alias_move", "gradient")
        with np.errstate(invalid="ignore"):
            return Sums(*(combine(getattr(self, name), name in signed) for name in self._fields))


class _Run(NamedTuple):
    frame: Frame
    groups: Groups
    weights: Floats | None

    def weighted(self, terms: Floats) -> Floats:
        """As a matrix. A row with no weight adds nothing, even if it is NaN."""
        terms = terms.reshape(len(terms), -1)
        if self.weights is None:
            return terms
        return np.where(self.weights[:, None] > 0, self.weights[:, None] * terms, 0)

    def total(self, terms: Floats) -> Floats:
        return self.groups.add(self.weighted(terms))


class _Rows(NamedTuple):
    """A run under one scenario. The design is `whole`, but for the columns that `changed` holds."""

    frame: Frame
    eta: Floats
    mean: Floats
    whole: Design
    changed: Design | None


@dataclass
class Averager:
    """Called on a run, it gives the sums of each group. It travels to workers.

    Attributes:
        own: Whether the rows are the fit's, which are known to be complete.
        drop: Whether other rows that have no prediction are left out, and not refused.
        size: The length of the gradients; 0 if no errors are wanted.
    """

    predictor: Predictor
    inputs: Inputs
    scenarios: Sequence[Scenario]
    by: Sequence[str]
    weights: str | None
    own: bool
    drop: bool
    size: int

    def __post_init__(self) -> None:
        inputs, predictor = self.inputs, self.predictor
        self._coef = predictor.by_predictor(predictor.coef)
        self._aliases, self._separating = predictor.free_directions()
        self._is_separated = self._separating is not None or predictor.effects_separate
        changed = {name for s in self.scenarios for name in (*s.values, s.raised) if name}
        terms = {label for name in changed for label in inputs.terms(name)}
        spans = {k: span for k, span in inputs.model.encoder.terms.items() if k in terms}
        self._terms, self._places = list(spans), [j for span in spans.values() for j in span]
        # Most scenarios change a few terms and nothing else, so only those are built again.
        self._narrow = self._aliases is None and self._separating is None
        self._narrow &= not predictor.has_limits
        self._narrow &= not any(inputs.in_offset(n) or inputs.in_derived(n) for n in changed)
        sloped = {s.slope for s in self.scenarios if s.slope}
        self._narrow &= not any(map(inputs.in_groups, changed | sloped))
        needed = [name for s in self.scenarios for name in (*s.values, s.raised, s.slope) if name]
        self._columns_read = inputs.beside(set(needed))
        self._lenient = replace(inputs.model, unseen="nan")
        self._shape = len(self.scenarios), predictor.means.count, len(Sums._fields) - 1 + self.size

    def __call__(self, frame: Frame) -> Totals:
        base, eta, frame, dropped = self._complete(frame)
        groups = Groups.of([self.inputs.read(frame, name) for name in self.by])
        if not groups.keys:
            # A group with no weight is not reported, but it carries the count of dropped rows.
            groups = Groups(None, [(None,) * len(self.by)], groups.orders)
        run = _Run(frame, groups, counts_of(self.inputs.model, frame, self.weights))
        count, size = len(groups.keys), math.prod(self._shape)
        refuse_if_large(count, size)
        table, totals = np.zeros((count, *self._shape)), np.zeros((count, 2))
        if base.count:
            totals[:, :1] = run.total(np.ones((base.count, 1)))
            self._fill(table, run, Design.of(base, self.predictor.basis[0]), eta)
        totals[0, 1] = dropped
        return Totals.of(groups, np.hstack([totals, table.reshape(count, size)]))

    def _fill(self, table: Floats, run: _Run, whole: Design, eta: Floats) -> None:
        if self._narrow and self._terms:
            eta = eta - self._changed(whole, whole.batch.frame, {}).times(self._coef)
        waiting: list[tuple[Sums, Floats]] = []
        for k, scenario in enumerate(self.scenarios):
            sums = Sums.within(table[:, k])
            if scenario.if_binary and not self._is_binary(run.frame, scenario.if_binary):
                sums.skipped[:] = 1
                continue
            rows = self._under(scenario, run.frame, whole, eta)
            parts = self._add_values(sums, run, rows, scenario.slope)
            if not self._narrow:
                self._add_moves(sums, run, rows, parts, scenario.slope)
            if self.size > len(self.predictor.coef):
                terms, groups = run.weighted(parts[0][1]), run.groups
                own_sums = self.predictor.effect_sums(
                    rows.whole, terms, groups.codes, len(groups.keys)
                )
                sums.gradient[..., len(self.predictor.coef) :] += own_sums
            for design, derivatives in parts if self.size else ():
                terms = run.weighted(derivatives)
                if design is whole:
                    waiting.append((sums, terms))
                if own := rows.changed if design is whole else design:
                    self._add_gradients(run, own, [(sums, terms)])
            # The scenarios share most columns, so several are summed in one read of those.
            if len(waiting) == _TOGETHER:
                self._add_gradients(run, whole, waiting, self._places)
                waiting = []
        if waiting:
            self._add_gradients(run, whole, waiting, self._places)

    def averages(self, table: Floats, variants: int) -> tuple[Sums, Flags, int]:
        """From the table of all runs: the averages with `variants` scenarios to a group, which
        groups have any weight, and how many rows were dropped."""
        kept = table[:, 0] > 0
        means = table[kept, 2:] / table[kept, :1]
        sums = Sums.within(means.reshape(-1, variants, *self._shape[1:]))
        if self._is_separated and self.size:
            # If every row is at its limit, the delta method would claim no error at all.
            sums.diverging[~sums.gradient.any(axis=-1)] = 1
        gradient = self.predictor.in_basis(sums.gradient.reshape(sums.value.size, self.size))
        sums = sums._replace(gradient=gradient.reshape(sums.gradient.shape))
        return sums, kept, int(table[:, 1].sum())

    def _complete(self, frame: Frame) -> tuple[Batch, Floats, Frame, int]:
        """The batch, predictors and frame of the rows with a prediction, and how many lack one."""
        inputs, first = self.inputs, self.scenarios[0]
        as_given = self.own or inputs.model.encoder.formula is None or not first.values
        base = frame if as_given else self._set(frame, self._columns(first, frame))
        batch = inputs.model.for_prediction(base)
        eta = self.predictor.describe(batch, "link", own=False)
        if not np.isnan(eta.min(initial=0)):
            return batch, eta, frame, 0
        blank = np.isnan(eta[:, 0])
        if not self.drop:
            check_prediction(batch, blank)
            row = int(np.argmax(blank))
            missing = [
                n for n in base.names if missing_rows(base.column(n)[row : row + 1]) is not None
            ]
            cause = f"{missing[0]} is missing" if missing else "a term of the model is missing"
            raise InputError(
                f"Row {row_number(row)} has no prediction, as {cause}. Fill it in, or pass "
                "missing='drop' to leave such rows out."
            )
        return *self._complete(frame.take(~blank))[:3], int(np.count_nonzero(blank))

    def _is_binary(self, frame: Frame, name: str) -> bool:
        values = self._numbers(frame, name)
        return bool(((values == 0) | (values == 1) | np.isnan(values)).all())

    def _numbers(self, frame: Frame, name: str) -> Floats:
        column = self.inputs.read(frame, name)
        if isinstance(column, Factor) and self.scenarios[-1].if_binary:
            raise IsCategorical
        return np.asarray(numbers_of(column, name), dtype=float)

    def _columns(self, scenario: Scenario, frame: Frame) -> dict[str, Column]:
        first = np.zeros(frame.rows or 0, dtype=np.intp)
        columns = {name: column[first] for name, column in scenario.columns.items()}
        if name := scenario.raised:
            start = (
                numbers_of(columns[name], name) if name in columns else self._numbers(frame, name)
            )
            columns[name] = start + 1.0
        return columns

    def _set(self, frame: Frame, columns: Mapping[str, Column]) -> Frame:
        return self.inputs.frame(columns, frame.rows or 0, frame) if columns else frame

    def _changed(self, whole: Design, frame: Frame, columns: Mapping[str, Column]) -> Design:
        """The terms that the scenarios change. `columns` serve a matrix, which is not copied."""
        encoder = self.inputs.model.encoder
        if encoder.formula is not None:
            return whole.narrow(encoder.blocks(frame, None, self._terms), self._places)
        own = [columns[n] if n in columns else self.inputs.read(frame, n) for n in self._terms]
        return whole.narrow(list(map(numbers_of, own, self._terms)), self._places)

    def _under(self, scenario: Scenario, frame: Frame, whole: Design, shared: Floats) -> _Rows:
        """`shared` is the linear predictor, without the changed terms if those are built apart."""
        predictor, columns = self.predictor, self._columns(scenario, frame)
        if self._narrow:
            if self.inputs.model.encoder.formula is not None:
                frame = self.inputs.frame(columns, frame.rows or 0, frame, self._columns_read)
            changed = self._changed(whole, frame, columns) if self._terms else None
            eta = shared if changed is None else shared + changed.times(self._coef)
            return _Rows(frame, eta, predictor.means.of(eta), whole, changed)
        batch = self._lenient.for_prediction(self._set(frame, columns))
        eta = predictor.describe(batch, "link", own=False)
        mean = predictor.means.of(eta)
        if predictor.has_limits:
            mean = predictor.columns(batch, "response", False, check=False)
            eta = predictor.columns(batch, "link", False, check=False)
        elif self._separating is not None:
            mean = predictor.columns(batch, "response", False, check=False)
            # NaN is kept for rows that have no prediction at all.
            limit = predictor.columns(batch, "link", False, check=False)
            eta = np.where(np.isnan(limit), eta, limit)
        return _Rows(batch.frame, eta, mean, Design.of(batch, predictor.basis[0]), None)

    def _derivative(self, rows: _Rows, name: str) -> tuple[Design, Floats]:
        """Of the design and of the linear predictors, in an input."""
        inputs, frame = self.inputs, rows.frame
        if name not in self.scenarios[0].values:
            self._numbers(frame, name)
        found = inputs.model.encoder.derivative_blocks(frame, name, rows.whole.batch.keep)
        design = rows.whole.narrow(found.blocks, found.columns, centred=False)
        move = self.predictor.slopes(design, self._coef)
        if (effects := self.predictor.effects) is not None:
            groups = inputs.model.groups
            for own, each in zip(groups, split_effects(groups, effects), strict=True):
                if any(name in v.columns for v in own.term.slopes.variables):
                    move[:, 0] += own.slope(each, frame, name)
        if found.offset is not None and inputs.model.formula_offsets:
            move[:, 0] += found.offset
        if role := inputs.roles.get(name):
            move[:, 0] += 1.0 if role == "offset" else 1 / self._numbers(frame, name)
        return design, move

    def _add_values(self, sums: Sums, run: _Run, rows: _Rows, slope: str | None) -> _Parts:
        means = self.predictor.means
        first = means.slopes(rows.eta, rows.mean)
        values, parts = rows.mean, [(rows.whole, first)]
        if slope is not None:
            design, move = self._derivative(rows, slope)
            values = np.einsum("nmk,nk->nm", first, move)
            parts = [(rows.whole, means.curvatures(rows.eta, rows.mean, move)), (design, first)]
        sums.value[:] = run.total(values)
        if not np.isfinite(sums.value).all():
            checked = rows.eta if slope is None else rows.eta + 0 * move
            sums.undefined[:] = run.total(1.0 * np.isnan(checked[:, :1]))
            if self._is_separated:
                sums.diverging[:] = ~np.isfinite(sums.value)
        return parts

    def _add_gradients(
        self,
        run: _Run,
        design: Design,
        each: Sequence[tuple[Sums, Floats]],
        without: Sequence[int] = (),
    ) -> None:
        """Adds X' terms to the gradient of `each` scenario, but for the columns `without`."""
        terms = each[0][1] if len(each) == 1 else np.vstack([own.T for _, own in each]).T
        found = design.sums(terms, run.groups.codes, len(run.groups.keys))
        found[..., list(without)] = 0
        gradients = np.zeros((*found.shape[:2], len(self._coef)))
        gradients[..., design.places] = found
        for (sums, _), own in zip(each, np.split(gradients, len(each), axis=1), strict=True):
            own = self.predictor.gathered(own.reshape(*sums.value.shape, -1))
            sums.gradient[..., : own.shape[-1]] += own

    def _add_moves(
        self, sums: Sums, run: _Run, rows: _Rows, parts: _Parts, slope: str | None
    ) -> None:
        """How the values change along the directions that the data do not determine."""
        # A derivative is per unit of its input, and the directions are scaled for whole rows.
        reach = 1.0 if slope is None else np.nanmax(np.abs(self._numbers(rows.frame, slope))) or 1.0
        at_limit = ~parts[-1][1].any(axis=2)
        for (design, derivatives), unit in zip(parts, (1.0, reach), strict=False):
            if self._aliases is not None:
                moves = _real(design.times(self._aliases), unit)
                terms = np.einsum("nmk,nk->nm", derivatives, moves)
                if self._separating is not None:
                    # A row at its limit has no slope, but that limit is then a matter of choice.
                    terms = np.where(at_limit, moves.sum(axis=1, keepdims=True), terms)
                sums.alias_move[:] += run.total(terms)
                sums.alias_size[:] += run.total(np.abs(terms))
            if self._separating is not None and design is not rows.whole:
                moves = _real(design.times(self._separating), unit)
                terms = np.abs(np.einsum("nmk,nk->nm", derivatives, moves))
                sums.diverging[:] += run.total(terms) * unit > 1e-6


def _real(moves: Floats, unit: float) -> Floats:
    """Without those that are only rounding."""
    return np.where(np.abs(moves) * unit > 1, moves, 0.0)
