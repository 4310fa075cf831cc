"""Random and absorbed terms: their levels, and the codes and slopes that the core takes.

There may be millions of levels, so numbers stay in arrays.
"""

import functools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias, TypeVar

import numpy as np

from likely._native import core
from likely._types import Array, Flags, Floats
from likely.data.bases import Columns
from likely.data.blocks import Banded, Block, Coded, Grouped
from likely.data.columns import Column
from likely.data.encoding import FormulaEncoder
from likely.data.evaluation import States, evaluate
from likely.data.expressions import Variable
from likely.data.factors import Factor, Level, LevelScan, factorize, plain_levels
from likely.data.formula import MOST_COEFFICIENTS, Formula, GroupTerm
from likely.data.frames import Frame
from likely.data.functions.levels import arrange
from likely.data.rounded import Rounded
from likely.data.streams import BATCH_ROWS
from likely.errors import InputError
from likely.parallel import overlapped

T = TypeVar("T")
#: Runs some work on each frame with the rows that the fit uses, and merges the results.
Reduce: TypeAlias = Callable[[Callable[[Frame, Flags | None], T], Callable[[T, T], T]], T]
#: The levels of a variable that some rows show. None if it is missing in all of them.
_Seen: TypeAlias = Array | LevelScan | None
# A stream's batches are shorter, and have their own threads.
_RUN_ROWS = 2 * BATCH_ROWS


def group_column(variable: Variable, frame: Frame, states: States) -> Column:
    """Any column can name groups, whether it holds numbers, text or dates."""
    value = evaluate(variable.tree, frame, states)
    if isinstance(value, Columns) or not isinstance(value, np.ndarray | Factor):
        raise InputError(f"{variable.text} cannot name groups, as it is not one value a row.")
    return factorize(value) if isinstance(value, Rounded) else value


def _is_dense(low: int, high: int, count: int) -> bool:
    """Whether a table with an entry for each integer up to `high` costs less than hashing."""
    return low >= 0 and high < 4 * count + 1024


def _text_and_numbers(labels: Array) -> tuple[Floats, Floats]:
    """The number that each text spells, and each label that is a number. The rest are NaN."""
    import pandas as pd

    values = np.asarray(pd.to_numeric(labels, errors="coerce"), dtype=float)
    is_text = np.array(labels.dtype == object and [isinstance(each, str) for each in labels], bool)
    return np.where(is_text, values, np.nan), np.where(is_text, np.nan, values)


class Levels:
    """The levels of one grouping variable: sorted numbers, or labels in their order."""

    def __init__(self, values: Array | Sequence[Level]) -> None:
        self.values = values
        self._last: tuple[object, Array] = None, np.empty(0)

    def __len__(self) -> int:
        return len(self.values)

    def __reduce__(self) -> tuple[Any, ...]:
        return Levels, (self.values,)

    @functools.cached_property
    def array(self) -> Array:
        own = self.values
        return own if isinstance(own, np.ndarray) else np.fromiter(own, object, len(own))

    @functools.cached_property
    def _index(self) -> Any:
        import pandas as pd

        index = pd.Index(self.array, dtype=self.array.dtype, copy=False)
        # pandas builds its table at the first look-up, which is not safe on two threads.
        index.get_indexer(index[:1])
        return index

    @functools.cached_property
    def _table(self) -> Array | None:
        """The place of each integer, with a -1 before and after, if they are dense."""
        own = self.array
        if own.dtype.kind != "i" or not _is_dense(own[0], own[-1], len(own)):
            return None
        table = np.full(own[-1] + 3, -1, dtype=np.int32)
        table[own + 1] = np.arange(len(own))
        return table

    def _places_of(self, labels: Sequence[Level]) -> Array:
        """The runs of one column share its labels, so the last answer is kept."""
        known, found = self._last
        if known is not labels:
            own = np.fromiter(labels, object, len(labels))
            found = self._index.get_indexer(own).astype(np.int32)
            self._last = labels, found
        return found

    def codes(self, column: Column) -> Array:
        """The place of each row's level. That of any other value is outside the levels."""
        if isinstance(column, Factor):
            found = self._places_of(column.levels)
            if (
                self.array.dtype == object
                and (found < 0).any()
                and (column.present() & (found < 0)).any()
            ):
                found = column.find(self.array.tolist())
            same = len(found) >= len(self) and np.array_equal(found, np.arange(len(found)))
            return column.codes if same else column.look_up(found, -1)
        if column.dtype.kind not in "iu" or self._table is None:
            return self._hashed(column)
        if len(self._table) == len(self) + 2:
            return column
        return self._table.take(np.add(column, 1, dtype=np.intp), mode="clip")

    def _hashed(self, column: Array) -> Array:
        """pandas looks numbers up without the interpreter, so threads can share a long column."""
        threads = core.thread_limit()
        # For a column of another type, each call would convert and hash the levels anew.
        if len(column) < _RUN_ROWS or column.dtype != self.array.dtype or threads == 1:
            return np.asarray(self._index.get_indexer(column), dtype=np.int32)
        runs = np.array_split(column, len(column) // _RUN_ROWS + 1)
        tasks = (functools.partial(self._index.get_indexer, run) for run in runs)
        return np.concatenate(list(overlapped(tasks, threads)), dtype=np.int32)

    @functools.cached_property
    def _as_numbers(self) -> tuple[Floats, Floats]:
        return _text_and_numbers(self.array)

    def refuse_other_type(self, name: str, column: Column, rows: Flags) -> None:
        """Raises if one of `rows` has a known group as text for a number, or the reverse."""
        if isinstance(column, Factor):
            values = np.fromiter(column.levels, object, len(column.levels))[column.present(rows)]
        elif self.array.dtype == object:
            values = np.unique(column[rows])
        else:
            return
        own, (texts, numbers) = self._as_numbers, _text_and_numbers(values)
        if (twins := np.isin(texts, own[1]) | np.isin(numbers, own[0])).any():
            [value] = plain_levels(values[twins][:1])
            new, old = ("text", "numbers") if isinstance(value, str) else ("a number", "text")
            raise InputError(
                f"{name} has {value!r:.60} as {new}, but the fit has its groups as {old}, so a "
                f"known group would be taken for a new one. Convert the column to {old}."
            )

    def state(self) -> dict[str, Any]:
        # A saved array is of floats, which would round long identifiers.
        return {"values": self.array.tolist(), "numbers": self.array.dtype != object}

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> "Levels":
        return cls(np.array(state["values"]) if state["numbers"] else state["values"])


@dataclass
class Grouping:
    """The groups that some variables make together.

    Attributes:
        cells: Of several variables, the combinations that occur, each as one number.
    """

    variables: Sequence[Variable]
    levels: Sequence[Levels]
    cells: Levels | None = None

    def __len__(self) -> int:
        return len(self.cells or self.levels[0])

    def keys(self, frame: Frame, states: States) -> Array:
        """Each row's combination as one number, or -1 if any of its levels is unknown."""
        factors = [
            (levels.codes(group_column(variable, frame, states)), len(levels))
            for variable, levels in zip(self.variables, self.levels, strict=True)
        ]
        return core.glm.combined_codes(frame.rows or 0, factors)

    def codes(self, frame: Frame, states: States) -> Array:
        if self.cells is not None:
            return self.cells.codes(self.keys(frame, states))
        return self.levels[0].codes(group_column(self.variables[0], frame, states))

    def labels(self) -> list[Array]:
        """Each variable's value in every group."""
        if self.cells is None:
            return [self.levels[0].array]
        places = np.unravel_index(self.cells.array, [len(each) for each in self.levels])
        return [each.array[own] for each, own in zip(self.levels, places, strict=True)]


@dataclass
class GroupCoding:
    """A random or absorbed term, with what the fit learnt of it."""

    term: GroupTerm
    grouping: Grouping
    slopes: FormulaEncoder

    @property
    def names(self) -> tuple[str, ...]:
        """Of the effects of one group."""
        return self.slopes.names

    @property
    def count(self) -> int:
        return len(self.grouping)

    def block(self, frame: Frame, keep: Flags | None) -> Grouped:
        values: list[Array | None] = [None] * self.slopes.intercept
        values += columns_of(self.slopes.blocks(frame, keep), len(values))
        grouping, states = self.grouping, self.slopes.states
        block = Grouped(grouping.codes(frame, states), self.count, values)
        # An unseen group of a random term is no error, so a slip of type would go unnoticed.
        if self.term.random and not (known := known_levels(block)).all():
            new = ~known if keep is None else keep & ~known
            for variable, levels in zip(grouping.variables, grouping.levels, strict=True):
                levels.refuse_other_type(variable.text, group_column(variable, frame, states), new)
        return block

    def slope(self, effects: Floats, frame: Frame, column: str) -> Floats | float:
        """The derivative of the term's `contribution` in a column."""
        # Rows with an unknown level have been refused or left out already.
        found = self.slopes.derivative_blocks(frame, column, np.zeros(frame.rows or 0, bool))
        if not found.columns:
            return 0.0
        codes = self.grouping.codes(frame, self.slopes.states)
        moving = Grouped(codes, self.count, [*columns_of(found.blocks)])
        return contribution(moving, effects[:, found.columns])

    def absent(self, frame: Frame) -> Grouped:
        """A block in which no row has an effect."""
        codes = np.full(frame.rows or 0, -1, dtype=np.int8)
        return Grouped(codes, self.count, [None] * len(self.names))


def split_effects(groups: Sequence[GroupCoding], effects: Floats) -> list[Floats]:
    """From the core's vector, an array of shape (levels, effects) for each grouped term."""
    ends = np.cumsum([each.count * len(each.names) for each in groups])
    parts = zip(groups, np.split(effects, ends), strict=False)
    return [own.reshape(-1, each.count).T for each, own in parts]


def known_levels(block: Grouped) -> Flags:
    return np.asarray((block.codes >= 0) & (block.codes < block.levels))


def values_of(block: Grouped) -> Floats:
    """What the effects multiply, of shape (rows, effects)."""
    ones = np.ones(len(block.codes))
    return np.column_stack([ones if v is None else v for v in block.values]).astype(float)


def contribution(block: Grouped, effects: Floats) -> Floats:
    """What a grouped term adds to the linear predictor of each row."""
    own = effects.take(block.codes, axis=0, mode="clip") * known_levels(block)[:, None]
    return np.asarray(np.einsum("ij,ij->i", values_of(block), own))


def columns_of(blocks: Sequence[Block], first: int = 0) -> list[Array]:
    """A few columns written out. `first` is the position that the blocks give the first."""
    blocks = [each.written_out() if isinstance(each, Banded) else each for each in blocks]
    coded = {at: own for block in blocks for at, own in _indicators(block)}
    dense = [
        column
        for block in blocks
        if isinstance(block, np.ndarray)
        for column in (block.T if block.ndim == 2 else [block])
    ]
    rest, places = iter(dense), range(first, first + len(coded) + len(dense))
    return [coded[at] if at in coded else next(rest) for at in places]


def _indicators(block: Block) -> Iterator[tuple[int, Array]]:
    if not isinstance(block, Coded):
        return
    shifts = np.array([factor.shifts[factor.codes] for factor in block.factors])
    column = np.where((shifts >= 0).all(axis=0), shifts.sum(axis=0), -1)
    for k, position in enumerate(block.positions):
        own = (column == k).view(np.int8)
        yield position, own if block.multiplier is None else own * block.multiplier


def _distinct(values: Array, used: Flags | None) -> Array:
    """The numbers in the used rows, sorted. Whole ones are integers."""
    if values.dtype.kind in "iu" and len(values):
        high = int(values.max())
        if _is_dense(int(values.min()), high, len(values)):
            mask = None if used is None else used.view(np.uint8)
            return np.flatnonzero(core.glm.codes_present(values, high + 1, mask))
    import pandas as pd

    values = values if used is None else values[used]
    if (threads := min(core.thread_limit(), len(values) // _RUN_ROWS)) > 1:
        tasks = (functools.partial(pd.unique, run) for run in np.array_split(values, threads))
        values = np.concatenate(list(overlapped(tasks, threads)))
    found = np.sort(pd.unique(values))
    found = found[~np.isnan(found)]
    is_whole = ((found == np.rint(found)) & (np.abs(found, dtype=float) < 2.0**63)).all()
    return np.asarray(found, np.int64 if is_whole or values.dtype.kind != "f" else np.float64)


def _seen(column: Column, used: Flags | None) -> _Seen:
    if isinstance(column, Factor):
        # Identifiers that look like numbers or dates are labels all the same.
        return LevelScan.of(replace(column, declared=True), used) if len(column.levels) else None
    return found if len(found := _distinct(column, used)) else None


def _as_scan(seen: Array | LevelScan) -> LevelScan:
    if isinstance(seen, LevelScan):
        return seen
    return LevelScan.of(Factor(np.arange(len(seen)), plain_levels(seen), declared=True), None)


def _union(first: Array, second: Array) -> Array:
    # A stable sort merges two sorted runs in linear time.
    both = np.sort(np.concatenate([first, second]), kind="stable")
    return np.delete(both, np.flatnonzero(both[1:] == both[:-1]))


def _merged(first: _Seen, second: _Seen) -> _Seen:
    if first is None or second is None:
        return second if first is None else first
    if isinstance(first, np.ndarray) and isinstance(second, np.ndarray):
        return _union(first, second)
    return _as_scan(first) + _as_scan(second)


def _levels(variable: Variable, seen: _Seen) -> Levels:
    if seen is None:
        raise InputError(f"{variable.text} names groups, but it is missing in every row.")
    if isinstance(seen, np.ndarray):
        return Levels(seen)
    if len(seen.occurs) <= MOST_COEFFICIENTS or type(seen.kind) is not Factor:
        found = arrange(seen, variable.label)[0]
    elif not seen.orders and set(map(type, seen.occurs)) == {str}:
        # So many labels are identifiers, and a search for slips in them would outlast the fit.
        return Levels(sorted(seen.occurs))
    else:
        found = [level for level in seen.in_order() if seen.occurs[level]]
    if len({isinstance(level, str) for level in found}) > 1:
        texts = {level for level in found if isinstance(level, str)}
        if any(str(level) in texts for level in found if not isinstance(level, str)):
            raise InputError(
                f"{variable.text} has the same labels as text and as numbers. Give it one type."
            )
    return Levels(found)


def learn_groupings(formula: Formula, states: States, reduce: Reduce[Any]) -> list[Grouping]:
    """One for each grouped term. It takes one pass, and another if variables are crossed."""
    variables = formula.group_variables
    seen = reduce(
        lambda frame, used: [_seen(group_column(v, frame, states), used) for v in variables],
        lambda first, second: list(map(_merged, first, second)),
    )
    levels = {v: _levels(v, own) for v, own in zip(variables, seen, strict=True)}
    groupings = {
        term.factors: Grouping(term.factors, [levels[v] for v in term.factors])
        for term in formula.groups
    }
    crossed = [each for each in groupings.values() if len(each.variables) > 1]
    for each in crossed:
        if math.prod(map(len, each.levels)) >= 2**63:
            raise InputError(
                f"{':'.join(v.text for v in each.variables)} has too many combinations of levels. "
                "Make one column that names its groups."
            )
    if crossed:
        cells = reduce(
            lambda frame, used: [_distinct(each.keys(frame, states), used) for each in crossed],
            lambda first, second: list(map(_union, first, second)),
        )
        for each, own in zip(crossed, cells, strict=True):
            each.cells = Levels(own[own >= 0])
    return [groupings[term.factors] for term in formula.groups]


def group_codings(encoder: FormulaEncoder, groupings: Sequence[Grouping]) -> list[GroupCoding]:
    """The largest comes first, as that is the one that the solver eliminates."""
    states, codings = encoder.states, encoder.codings
    found = [
        GroupCoding(term, own, FormulaEncoder(term.slopes, states, codings, MOST_COEFFICIENTS))
        for term, own in zip(encoder.formula.groups, groupings, strict=True)
    ]
    return sorted(found, key=lambda each: -each.count * len(each.names))
