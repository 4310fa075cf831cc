"""The order of a factor's levels and its contrasts, as a formula asks for them.

A batch may show only some levels, so a factor carries its requests until all have been seen.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Literal

from likely.data.dates import respelt
from likely.data.factors import Factor, Level, LevelScan, factorize, plain_levels
from likely.data.functions.base import is_column, listed, whole
from likely.errors import InputError, listing


@dataclass(frozen=True)
class Choice:
    """One level: by "value", R's "position", Python's "index", or "either" value or index."""

    value: Any
    by: Literal["value", "position", "index", "either"] = "value"

    @classmethod
    def as_in_r(cls, value: Any) -> "Choice":
        return cls(value, "value" if isinstance(value, str | bool) else "position")

    def among(self, levels: Sequence[Level], name: str) -> Level:
        [value] = plain_levels([self.value])
        if self.by in ("value", "either") and (found := matching(value, levels)) is not None:
            return found
        if self.by == "value" or type(value) is not int:
            raise InputError(
                f"No row of {name!r} has the reference level {value!r}. "
                f"Choose from {listing(levels)}."
            )
        first = 1 if self.by == "position" else -len(levels)
        if not first <= value < len(levels) + (self.by == "position"):
            raise InputError(
                f"{name!r} has {len(levels)} levels, so none is at position {value}. "
                f"To choose by value, write ref= in C() with one of {listing(levels)}."
            )
        return levels[value - (self.by == "position")]


def matching(wanted: Level, levels: Sequence[Level]) -> Level | None:
    """The level that a formula's constant names. As in R, "2" names 2, and 2 names "2"."""
    for spell in (lambda level: level, str, respelt):
        for level in levels:
            if spell(level) == spell(wanted):
                return level
    return None


@dataclass(frozen=True)
class Contrast:
    """`Coding` explains most fields. `base` is the reference, or the level that a sum omits."""

    scheme: str | None = None
    base: Choice | None = None
    keeps_contrast: bool = False
    scores: Sequence[float] | None = None
    #: How many levels the formula says that there are.
    count: int | None = None


def r_contrast(scheme: str | None, n: Any = None, **choices: Any) -> Contrast:
    count = None if n is None else len(n) if isinstance(n, list) else whole(n, "n")
    return Contrast(scheme, count=count, **choices)


def scores_of(scores: Any) -> list[float] | None:
    return None if scores is None else [float(score) for score in listed(scores)]


@dataclass(frozen=True)
class Recoded(Factor):
    """A factor that a formula made.

    Attributes:
        moves: In turn, each level to put first, or None to drop the levels that have no rows.
    """

    moves: tuple[Choice | None, ...] = ()
    contrast: Contrast = Contrast()

    def moved(self, move: Choice | None) -> "Recoded":
        return replace(self, moves=(*self.moves, move), ordinal=self.ordinal and move is None)


def as_factor(x: Any) -> Factor:
    if not is_column(x):
        raise TypeError("its first argument must be a column")
    return x if isinstance(x, Factor) else factorize(x)


def recoded(x: Any) -> Recoded:
    own = as_factor(x)
    if isinstance(own, Recoded):
        return own
    members = {field.name: getattr(own, field.name) for field in fields(Factor)}
    members["declared"] = True
    return Recoded(**members)


def declared_order(scan: LevelScan, name: str) -> list[Level]:
    """The levels in order, with any that the column declares but no row has."""
    levels = scan.in_order()
    used = [level for level in levels if scan.occurs[level]]
    for move in scan.kind.moves if isinstance(scan.kind, Recoded) else ():
        if move is None:
            levels = [level for level in levels if scan.occurs[level]]
        else:
            first = move.among(used if move.by == "value" else levels, name)
            levels.insert(0, levels.pop(levels.index(first)))
    return levels


def arrange(
    scan: LevelScan, name: str, response: bool = False
) -> tuple[list[Level], dict[str, Any]]:
    """The levels that have rows, with the reference first, and the other fields of a `Coding`."""
    chosen = isinstance(scan.kind, Recoded) and (any(scan.kind.moves) or scan.kind.contrast.base)
    levels = scan.levels(name, response=response and not chosen)
    if not isinstance(scan.kind, Recoded):
        return levels, {}
    contrast, declared = scan.kind.contrast, declared_order(scan, name)
    levels = [level for level in declared if scan.occurs[level]]
    if contrast.count not in (None, len(levels), len(declared)):
        raise InputError(
            f"The contrasts of {name!r} are for {contrast.count} levels, but it has {len(levels)}. "
            "Their first argument is the number of levels: choose a reference with base=."
        )
    scores, order = contrast.scores, None
    if scores is not None and not len(set(scores)) == len(scores) == len(levels):
        raise InputError(f"scores= needs {len(levels)} different numbers, one a level of {name!r}.")
    if contrast.base is not None:
        base = contrast.base.among(declared, name)
        at = levels.index(Choice(base).among(levels, name))
        others = [k for k in range(len(levels)) if k != at]
        if contrast.scheme is None:
            order = [*range(1, at + 1), 0, *range(at + 1, len(levels))]
            levels = [levels[k] for k in (at, *others)]
        else:
            order = [*others, at]
    coding = {"contrast": contrast.scheme, "keeps_contrast": contrast.keeps_contrast}
    return levels, coding | {"order": order, "scores": scores}
