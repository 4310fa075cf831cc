"""Categorical columns as integer codes, and the checks that text means what it seems to."""

import graphlib
import heapq
import itertools
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np

from likely._native import core
from likely._types import Array, Flags
from likely.data.arrays import is_number, row_number
from likely.data.dates import length_of, respelt, spelling
from likely.data.rounded import unrounded
from likely.errors import DataWarning, InputError, brief, listing, warn

Level: TypeAlias = str | int | float | bool


@dataclass(frozen=True)
class Factor:
    """`levels[codes[i]]` is the value of row i. A negative code is missing."""

    codes: Array
    levels: Sequence[Level]
    #: The levels are in an order that the user chose, and are not to be sorted.
    ordered: bool = False
    #: The user said that this is categorical, so its text needs no second look.
    declared: bool = False
    #: The levels are ranks, which may be compared.
    ordinal: bool = False
    #: The levels had a declared order, which their container did not keep.
    order_lost: bool = False

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Any) -> "Factor":
        return replace(self, codes=self.codes[rows])

    @property
    def is_logical(self) -> bool:
        return len(self.levels) > 0 and all(isinstance(level, bool) for level in self.levels)

    def missing(self) -> Flags | None:
        return self.codes < 0 if len(self.codes) and self.codes.min() < 0 else None

    def present(self, keep: Flags | None = None) -> Flags:
        """Which levels occur in the kept rows."""
        mask = None if keep is None else keep.view(np.uint8)
        return core.glm.codes_present(self.codes, len(self.levels), mask)

    def look_up(self, values: Any, if_missing: float) -> Array:
        """Each row's entry of `values`, which has one for each level."""
        table = np.asarray(values)
        return np.hstack([table, np.array(if_missing, dtype=table.dtype)])[self.codes]

    def rounded(self) -> "Factor":
        """With each integer level moved to its nearest float."""
        return replace(self, levels=[int(float(v)) if type(v) is int else v for v in self.levels])

    def find(self, known: Sequence[Level], keep: Flags | None = None) -> Array:
        """Where each level stands in `known`, or -1."""
        places = {level: place for place, level in enumerate(known)}
        found = np.array([places.get(level, -1) for level in self.levels], dtype=np.int32)
        if (found < 0).any() and len(lacking := np.flatnonzero(self.present(keep) & (found < 0))):
            # A moment is the same level however it is spelt, and in any time zone.
            moments = {respelt(level): place for level, place in places.items()}
            found[lacking] = [moments.get(respelt(self.levels[k]), -1) for k in lacking.tolist()]
        return found

    def positions(
        self,
        name: str,
        known: Sequence[Level],
        keep: Flags | None,
        fault: str = "a level that the fit has not seen",
    ) -> Array:
        """Where each level stands in `known`, or -1. Raises if a kept row has such a level."""
        found = self.find(known, keep)
        if (found < 0).any() and (self.present(keep) & (found < 0)).any():
            unseen = self.look_up(found < 0, False)
            row = int(np.argmax(unseen if keep is None else unseen & keep))
            raise InputError(
                f"{name}[{row_number(row)}] is {brief(self.levels[self.codes[row]])}, {fault}. "
                f"Recode it as one of {listing(known)}."
            )
        return found


class UsedLevels(list[Level]):
    """Those of very many declared levels that have rows. `declared` lists them all, on demand."""

    declared: Callable[[], Sequence[Any]]


def logical(values: Array, missing: Flags | None = None) -> Factor:
    codes = np.asarray(values, dtype=bool).view(np.int8)
    if missing is not None and missing.any():
        codes = np.where(missing, np.int8(-1), codes)
    return Factor(codes, (False, True), ordered=True, declared=True)


def plain_levels(values: Iterable[Any]) -> list[Level]:
    """Levels as the plain values that a saved fit can hold. Whole floats become integers."""

    def plain(value: Any) -> Level:
        value = value.item() if isinstance(value, np.number | np.bool_ | np.str_) else value
        if type(value) in (str, int, bool):
            return value  # type: ignore[no-any-return]
        if is_number(value):
            return int(value) if float(value).is_integer() else float(value)
        return spelling(value)

    return [value if type(value) is str else plain(value) for value in values]


def factorize(values: Array, dense: int = 4096) -> Factor:
    """The distinct values of a vector as levels. Integers below `dense` are their own codes."""
    if values.dtype.kind == "b":
        return logical(values)
    if values.dtype.kind == "i" and len(values) and values.min() >= 0:
        highest = int(values.max())
        if highest < dense:
            return Factor(values, range(highest + 1))
    import pandas as pd

    try:
        codes, levels = pd.factorize(unrounded(values))
    except TypeError as error:
        raise InputError(f"Levels must be single values, but one is not: {error}.") from error
    return Factor(codes, levels.tolist() if levels.dtype.kind in "iu" else plain_levels(levels))


def merged_order(orders: Collection[Sequence[Level]]) -> list[Level] | None:
    """The order that agrees with all of these and is otherwise sorted, or None if they conflict."""
    if len(orders) == 1:
        return list(dict.fromkeys(*orders))
    graph: graphlib.TopologicalSorter[Level] = graphlib.TopologicalSorter()
    for order in orders:
        for place, level in enumerate(order):
            graph.add(level, *order[max(place - 1, 0) : place])
    try:
        graph.prepare()
    except graphlib.CycleError:
        return None
    merged: list[Level] = []
    ready: list[tuple[Any, Level]] = []
    while graph.is_active():
        for level in graph.get_ready():
            heapq.heappush(ready, (level_order(level), level))
        merged.append(heapq.heappop(ready)[1])
        graph.done(merged[-1])
    return merged


def concatenate(factors: Sequence[Factor]) -> Factor:
    """The rows of all, in the order of levels that they declare between them."""
    orders = {tuple(each.levels) for each in factors if each.ordered}
    order = merged_order(orders)
    places = {level: place for place, level in enumerate(order or ())}
    codes = [
        each.look_up(np.array([places.setdefault(v, len(places)) for v in each.levels], "i4"), -1)
        for each in factors
    ]
    return replace(
        factors[0],
        codes=np.concatenate(codes),
        levels=list(places),
        ordered=bool(order),
        order_lost=order is None or factors[0].order_lost,
    )


@dataclass
class LevelScan:
    """The levels of one variable as batches show them. Scans add."""

    occurs: dict[Level, bool]
    #: The column without its rows, for what it declares.
    kind: Factor
    #: The orders that the batches declare. Each may list only some of the levels.
    orders: set[tuple[Level, ...]] = field(default_factory=set)
    #: Lists the declared levels, if `occurs` does not have them all yet.
    declared: Callable[[], Sequence[Any]] | None = None

    @classmethod
    def of(cls, factor: Factor, keep: Flags | None) -> "LevelScan":
        occurs: dict[Level, bool] = {}
        for level, present in zip(factor.levels, factor.present(keep).tolist(), strict=True):
            if present or factor.ordered:
                occurs[level] = occurs.get(level, False) or present
        kind = replace(factor, codes=np.empty(0, np.int8), levels=())
        if not factor.ordered:
            return cls(occurs, kind)
        return cls(occurs, kind, {tuple(occurs)}, getattr(factor.levels, "declared", None))

    def __add__(self, other: "LevelScan") -> "LevelScan":
        if other.kind.ordered and not self.kind.ordered:
            self.kind = other.kind
        self.orders |= other.orders
        for level, present in other.occurs.items():
            self.occurs[level] = self.occurs.get(level, False) or present
        return self

    def check_text(self, name: str) -> None:
        """Raises if the levels are really numbers or dates. A few thousand settle the question."""
        if not self.kind.declared:
            _refuse_disguised(name, list(map(str, itertools.islice(self.occurs, 5000))))

    def in_order(self) -> list[Level]:
        """All the levels: in the order that was declared, and otherwise sorted."""
        if self.declared is not None:
            whole = dict.fromkeys(plain_levels(self.declared()), False)
            self.occurs, self.orders, self.declared = whole | self.occurs, {tuple(whole)}, None
        return self._listed()

    def _listed(self) -> list[Level]:
        order = merged_order(self.orders) or ()
        return [*order, *sorted(self.occurs.keys() - set(order), key=level_order)]

    def levels(self, name: str, *, unused: bool = False, response: bool = False) -> list[Level]:
        """The levels that have rows, in the order of their coefficients."""
        found = [level for level in self._listed() if unused or self.occurs[level]]
        self.check_text(name)
        _warn_of_twins(name, found)
        if not self.kind.declared:
            _warn_of_missing_marks(name, found)
        # Of a predictor without ranks, the order only chooses the reference, which the names show.
        matters, order = response or self.kind.ordinal, merged_order(self.orders)
        if matters and len(found) > 1 and (order is None or self.kind.order_lost):
            _warn_of_lost_order(name, found, conflict=order is None)
        return found


def level_order(level: Level) -> tuple[bool, Level]:
    """The sort key of levels: numbers and durations before text."""
    if isinstance(level, str) and " days " in level and (length := length_of(level)) is not None:
        return False, length
    return isinstance(level, str), level


# Signs, currencies, separators and percentages, as people and spreadsheets write them.
_NUMBER = re.compile(
    r"[\s'=\"(+\-\u2212$£€¥]*(\d[\d\s.,'\u2019_]*|[.,]\d+)(e[+-]?\d+)?[\s\")%$£€¥-]*", re.I
)
_DATE = re.compile(
    r"\s*(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{2,4}|\d\d?[- ][a-z]{3,9}[- ]\d{2,4}"
    r"|[a-z]{3,9} \d\d?, \d{4})([ t]\d\d?:\d\d.*)?\s*",
    re.I,
)
_MISSING = re.compile(
    r"[\s.?*\-\u2013\u2014]*|\s*(#.*|n\.?/?a\.?|nan|null|none|missing|unknown)\s*", re.I
)


def _refuse_disguised(name: str, texts: list[str]) -> None:
    values = [text for text in texts if not _MISSING.fullmatch(text)]
    remedy = (
        f"or if the values are categories give it a categorical type or write C({quoted(name)})."
    )
    dates = [text for text in values if _DATE.fullmatch(text)]
    if 2 * len(dates) > len(values):
        raise InputError(
            f"{name!r} holds dates such as {dates[0]!r}. Convert them to a number, such as days "
            f"since a start, {remedy}"
        )
    numbers = [text for text in values if _NUMBER.fullmatch(text)]
    if 2 * len(numbers) > len(values):
        odd = [text for text in texts if not re.fullmatch(r"-?\d+(\.\d+)?", text)]
        raise InputError(
            f"{name!r} holds numbers as text, with values such as {listing((odd or numbers)[:3])}. "
            f"Convert it (see the decimal, thousands and na_values options of read_csv), {remedy}"
        )


_OUTER = " \t\r\n\0\u200b\ufeff"


def _warn_of_twins(name: str, levels: list[Level]) -> None:
    groups = defaultdict(list)
    for level in levels:
        text = unicodedata.normalize("NFKC", str(level)).casefold()
        groups[text.strip(_OUTER).removesuffix(".")].append(level)
    twins = [level for group in groups.values() if len(group) > 1 for level in group]
    if twins:
        warn(
            DataWarning(
                f"Levels of {name!r} differ only by case or outer spaces, a full stop or their "
                f"Unicode form: {listing(twins)}. They are kept apart; tidy the column if they "
                "mean the same."
            )
        )
    if "" in groups:
        warn(DataWarning(f"{name!r} has a blank level. Make it missing if that is what it means."))


# What R, pandas, SQL and spreadsheets write for a missing value.
_MISSING_MARKS = frozenset({"NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null"})


def _warn_of_missing_marks(name: str, levels: list[Level]) -> None:
    if marks := [level for level in levels if level in _MISSING_MARKS]:
        warn(
            DataWarning(
                f"{name!r} has a level named {listing(marks)}. If that marks a missing value, tell "
                f"the file's reader so. If it is a real level, write C({quoted(name)})."
            )
        )


def _warn_of_lost_order(name: str, levels: list[Level], conflict: bool) -> None:
    cause = (
        "Its batches declare different orders"
        if conflict
        else "Parquet keeps no order for categories of numbers or in the names of folders"
    )
    warn(
        DataWarning(
            f"The declared order of {name!r} is not known, so its levels are sorted: "
            f"{listing(levels)}. {cause}. Write C({quoted(name)}, levels=[...]) to give the order."
        )
    )


def quoted(name: str) -> str:
    """A column's name as a formula must spell it."""
    return name if re.fullmatch(r"[^\W\d][\w.]*", name) else f"`{name}`"
