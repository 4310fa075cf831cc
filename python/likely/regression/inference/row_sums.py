"""Sums over the rows of a fit or of new data, by group, in memory that does not grow with them."""

import functools
import math
import operator
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np

from likely._native import core
from likely._types import Array, Flags, Floats, Indices
from likely.data.arrays import FIRST_ROW, first_cell
from likely.data.columns import Column
from likely.data.design.model import Batch, Model
from likely.data.encoding import FormulaEncoder
from likely.data.factors import Factor, Level, factorize, level_order
from likely.data.frames import Frame, numbers_of
from likely.data.streams import Stream
from likely.errors import InputError, check_choice
from likely.parallel import overlapped
from likely.regression.base import RegressionFit
from likely.regression.inference.inputs import Inputs
from likely.regression.new_rows import NewRows, open_new_rows
from likely.regression.rows import MemoryRows

T = TypeVar("T")

# A run's temporaries stay in the cache, yet its fixed costs are small.
_RUN_ROWS, _RUN_CELLS = 1 << 16, 1 << 22
MOST_CELLS = 50_000_000


class RowSource:
    """The rows that a fit used, or new data, visited a run at a time.

    Args:
        roles: For new data, the columns or arrays that stand in for those of the fit.
        beside: Further arrays with a value for each row. Each run has them among its `given`.
        responses: Whether new data hold the columns of the response too.
        drop: Whether the model's roles leave out the incomplete rows of new data.
    """

    def __init__(
        self,
        fit: RegressionFit,
        data: Any = None,
        roles: Mapping[str, Any] = {},
        beside: Mapping[str, Any] = {},
        responses: bool = False,
        drop: bool = False,
    ) -> None:
        self.fit, self.own, self._beside = fit, data is None, beside
        self._new: NewRows | None = None
        if data is None:
            self.model, self.in_memory = fit._model, isinstance(fit._data, MemoryRows)
            if beside and not self.in_memory:
                argument = next(iter(beside)).strip("()")
                raise InputError(f"With data read in batches, {argument} must name a column.")
            return
        self._new, self._table = open_new_rows(fit._model, data, roles, beside)
        self.model, self.in_memory = self._new.model, not isinstance(self._table, Stream)
        own = self.model.roles
        places, columns = dict(own.places), list(own.columns)
        counts = fit._model.roles.places.get("frequencies")
        if counts and counts in self._table.names and "frequencies" not in places:
            places["frequencies"] = counts
            columns.append(counts)
        if isinstance(encoder := self.model.encoder, FormulaEncoder):
            formula = encoder.formula
            variables = [
                *formula.variables,
                *formula.group_variables,
                *(formula.offsets if self.model.formula_offsets else ()),
            ]
            if responses and formula.response:
                variables.append(formula.response)
                columns += formula.response.columns
            own = replace(own, variables=variables, states=encoder.states)
        own = replace(own, places=places, columns=list(dict.fromkeys(columns)), drop=drop)
        self._new.model = self.model = replace(self.model, roles=own)

    def reduce(
        self,
        work: Callable[[Frame], T],
        extra: Collection[str] = (),
        without: Collection[str] = (),
        width: int = 1,
        verify: bool = True,
    ) -> T:
        """The sum of `work` on every run, in one pass.

        Args:
            extra: Columns to read beside the model's.
            without: Columns of the model that new data need not hold.
            width: About how many numbers `work` makes for each row.
            verify: Whether to check that the fit's own rows have not changed.
        """
        new, threads = self._new, core.thread_limit() if self.in_memory else 1
        effects = sum(each.count for each in self.model.groups)
        runs = functools.partial(_over_runs, work, width, threads, effects)
        if new is not None:
            names = self._table.names
            absent = [name for name in without if name not in names and name not in extra]
            needed = [name for name in new.model.roles.columns if name not in absent]

            def on_frame(frame: Frame) -> T:
                frame.read(extra)
                return runs(new.read(frame, absent), None)

            return self._table.reduce([*needed, *extra] or names[:1], on_frame)
        family, basis = self.fit._family, self.fit._maximum.basis.parts()
        beside, predictor = self._beside, self.fit._predictor()
        # The core reads the groups only for a request that has their effects.
        grouped: dict[str, Any] = {}
        if predictor.effects is not None:
            grouped = {"predictor": "basis", "coef": predictor.coef, "effects": predictor.effects}

        def on_batch(batch: Batch) -> tuple[T, int]:
            frame, roles, fingerprint = batch.frame, batch.model.roles, 0
            if verify:
                request = core.glm.Request(
                    family.native, core.glm.Basis(*basis), measure=True, **grouped
                )
                fingerprint = core.glm.evaluate(batch.rows, request).fingerprint
            frame.read([*roles.columns, *extra])
            arrays = {name: frame.beside(name.strip("()"), each) for name, each in beside.items()}
            return runs(frame, roles.used(frame), arrays), fingerprint

        rows = self.fit._data
        total, fingerprint = rows.reduce(on_batch, lambda a, b: (a[0] + b[0], a[1] + b[1]), extra)  # type: ignore[operator]
        if verify:
            rows.verify(fingerprint % 2**64)
        return total


def drops(fit: RegressionFit, missing: str | None) -> bool:
    """Whether incomplete new rows are left out. By default they are if the fit's were."""
    if missing is None:
        return fit._model.roles.drop or fit.n_dropped > 0
    check_choice("missing", missing, ("raise", "drop"))
    return missing == "drop"


def _over_runs(
    work: Callable[[Frame], T],
    width: int,
    threads: int,
    effects: int,
    frame: Frame,
    used: Flags | None,
    arrays: Mapping[str, Column] = {},
) -> T:
    matrix, offset = frame.given.get("X"), FIRST_ROW.get()
    width += matrix.shape[1] if isinstance(matrix, np.ndarray) else 0
    # Each run does some work for every effect, so with many its rows must be as many.
    length = min(max(_RUN_ROWS, effects), max(max(_RUN_CELLS, 8 * effects) // width, 256))

    def run(first: int) -> T:
        rows: Any = slice(first, first + length)
        if used is not None and not used[rows].all():
            rows = first + np.flatnonzero(used[rows])
        part = frame.take(rows)
        for name, values in arrays.items():
            part.give(name, values[rows])
        token = FIRST_ROW.set(offset + first)
        try:
            with np.errstate(all="ignore"):
                return work(part)
        finally:
            FIRST_ROW.reset(token)

    firsts = range(0, frame.rows or 1, length)
    tasks = (functools.partial(run, first) for first in firsts)
    # The sums are added in order, so they do not depend on the threads.
    sums = overlapped(tasks, threads if min(threads, len(firsts)) > 1 else 0)
    return functools.reduce(operator.add, sums)


def counts_of(model: Model, frame: Frame, weights: str | None = None) -> Floats | None:
    """Each row's frequency times the `weights`, a column or a given array; None if all are 1."""
    found = []
    if "frequencies" in model.roles.places:
        found.append((model.roles.label("frequencies"), model.roles.read("frequencies", frame)))
    if weights is not None:
        column = frame.given[weights] if weights in frame.given else frame.column(weights)
        found.append((weights.strip("()"), column))
    total = None
    for name, column in found:
        values = np.asarray(numbers_of(column, name), dtype=float)
        if (bad := ~((values >= 0) & (values < math.inf))).any():
            raise InputError(
                f"Weights must be finite and >= 0, but {first_cell(name, values, bad)}."
            )
        total = values if total is None else total * values
    return total


@dataclass
class Groups:
    """The rows of a run, split by the values of some columns. A missing value is a group too.

    Attributes:
        codes: The group of each row, or None if there are no columns.
        keys: The values of each group, with None for a missing one.
        orders: The levels of each column, if it declares their order.
    """

    codes: Indices | None
    keys: list[tuple[Level | None, ...]]
    orders: list[Sequence[Level] | None]

    @classmethod
    def of(cls, columns: Sequence[Column]) -> "Groups":
        groups = cls(None, [()], [])
        for column in columns:
            factor = column if isinstance(column, Factor) else factorize(column)
            size = len(factor.levels) + 1
            codes = np.maximum(factor.codes, -1, dtype=np.intp) + 1
            if groups.codes is not None:
                codes += size * groups.codes
            if size * len(groups.keys) <= 4 * _RUN_ROWS:
                seen = np.bincount(codes) > 0
                present, codes = np.flatnonzero(seen), (np.cumsum(seen) - 1)[codes]
            else:
                present, codes = np.unique(codes, return_inverse=True)
            keys = [
                (*groups.keys[k // size], factor.levels[k % size - 1] if k % size else None)
                for k in present.tolist()
            ]
            groups = cls(codes, keys, [*groups.orders, factor.levels if factor.ordered else None])
        return groups

    def add(self, values: Array) -> Floats:
        """The sums of the columns of `values` in each group."""
        if self.codes is None:
            return np.array([[column.sum() for column in values.T]])
        return np.column_stack([np.bincount(self.codes, v, len(self.keys)) for v in values.T])


@dataclass
class Totals:
    """A row of sums for each group. The totals of runs add."""

    keys: list[tuple[Level | None, ...]]
    sums: Floats
    orders: list[Sequence[Level] | None]
    _places: dict[Any, int] = field(default_factory=dict)

    @classmethod
    def of(cls, groups: Groups, sums: Floats) -> "Totals":
        # Two codes of a factor may have one level.
        return cls([], sums[:0], groups.orders) + cls(groups.keys, sums, groups.orders)

    def __add__(self, other: "Totals") -> "Totals":
        places = [self._places.setdefault(key, len(self._places)) for key in other.keys]
        if len(self._places) > len(self.keys):
            refuse_if_large(len(self._places), self.sums[:1].size or other.sums[:1].size)
            self.keys = list(self._places)
            more = np.zeros((len(self.keys) - len(self.sums), *other.sums.shape[1:]))
            self.sums = np.concatenate([self.sums, more])
        if len(set(places)) == len(places):
            self.sums[places] += other.sums
        else:
            np.add.at(self.sums, places, other.sums)
        self.orders = [
            own if own is theirs or not (own and theirs) else list(dict.fromkeys([*own, *theirs]))
            for own, theirs in zip(self.orders, other.orders, strict=True)
        ]
        return self

    def in_order(self, names: Sequence[str], inputs: Inputs) -> tuple[dict[str, list[Any]], Floats]:
        """The labels and the sums, in the model's order of levels, or else in the column's."""
        ranks = [
            {level: k for k, level in enumerate(inputs.levels(name) or order or ())}
            for name, order in zip(names, self.orders, strict=True)
        ]

        def rank(row: int) -> list[Any]:
            return [
                (math.inf,) if v is None else (known.get(v, len(known)), level_order(v))
                for v, known in zip(self.keys[row], ranks, strict=True)
            ]

        rows = sorted(range(len(self.keys)), key=rank)
        labels = {
            n.strip("()") if n == BY else n: [self.keys[k][j] for k in rows]
            for j, n in enumerate(names)
        }
        return labels, self.sums[rows]


#: The names under which arrays travel with the rows.
BY, WEIGHTS = "(by)", "(weights)"


def refuse_if_large(count: int, size: int) -> None:
    if count * size > MOST_CELLS:
        raise InputError(
            f"The result would take {count * size:,} numbers to work out, and the limit is "
            f"{MOST_CELLS:,}. Ask for fewer groups or values."
        )


def grouping(by: Any, inputs: Inputs) -> tuple[list[str], list[str], dict[str, Any]]:
    """From the argument `by`: its names, the columns to read, and the array if it is one."""
    names = [by] if isinstance(by, str) else [] if by is None else by
    if not (isinstance(names, list | tuple) and all(isinstance(name, str) for name in names)):
        return [BY], [], {BY: by}
    names = list(dict.fromkeys(names))
    return names, [n for n in names if n not in inputs.columns and n not in inputs.derived], {}
