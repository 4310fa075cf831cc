"""What a function of the formula language is made of, and the nodes that call one."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from likely._types import Flags, Floats
from likely.data.bases import Columns
from likely.data.factors import Factor
from likely.data.frames import numbers_of


@dataclass(frozen=True, eq=False)
class Node:
    """A column, a literal, or a call of a function or operator.

    Attributes:
        head: The column's name, the literal's value, or the function's first name in the table.
        key: Spells it in one way.
        text: As a user would write it, for messages.
        per_row: Whether it has a value for each row. Otherwise it is a constant.
        learnt: The keys of the calls in it that learn from the fit's rows.
    """

    kind: Literal["column", "literal", "call"]
    head: Any
    key: str
    text: str
    arguments: tuple["Node", ...] = ()
    keywords: tuple[tuple[str, "Node"], ...] = ()
    per_row: bool = False
    learnt: frozenset[str] = frozenset()

    @property
    def children(self) -> tuple["Node", ...]:
        return (*self.arguments, *(node for _, node in self.keywords))

    @cached_property
    def _below(self) -> tuple["Node", ...]:
        return tuple(node for child in self.children for node in child.walk())

    def walk(self) -> tuple["Node", ...]:
        """Every node, each after those that it uses."""
        return (*self._below, self)

    @cached_property
    def columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(node.head for node in self.walk() if node.kind == "column"))


class Call(NamedTuple):
    """The text of each argument, for messages, and what the call learnt."""

    names: Sequence[str]
    state: Mapping[str, Any]


@dataclass(frozen=True)
class Function:
    """One function or operator.

    Attributes:
        apply: If `numeric`, it takes the arguments with the columns as floats, or once it has
            learnt, those columns and its state as keywords. Otherwise it takes a `Call` and the
            arguments as they are. It is None for a summary, which is the "value" that it learnt.
        partials: Takes the same, and gives the derivative with respect to each leading argument.
            It is None only where the result is categorical or constant.
        columns: How many leading arguments may vary by row. All others are constants.
        named: The keywords that may stand for those arguments.
        learn: Gives a state of plain values, from the arguments with each column as its `Values`.
        scan: Makes a summary that adds over batches, which `learn` takes in place of `Values`.
            It is given a column and the rows that the fit uses.
        learns_if: Whether a call with these arguments and keywords has anything to learn.
        missing: When the result is missing: if "any" argument is, or only if "all" are, or "never",
            or if the test or the "chosen" branch is. It "may" also be so for reasons of its own.
        compares: Whether float32 columns keep their precision, as in pandas.
        stands_for: An expression in the `named` arguments that takes the place of the call.
        penalised: Whether it is a smooth, which is a term of its own and may have `by`.
    """

    apply: Callable[..., Any] | None
    partials: Callable[..., Sequence[Any]] | None = None
    columns: int = 1
    named: tuple[str, ...] = ("x",)
    numeric: bool = True
    learn: Callable[..., dict[str, Any]] | None = None
    scan: Callable[[Any, Flags | None], Any] | None = None
    learns_if: Callable[[Sequence[Node], Mapping[str, Node]], bool] = lambda *_: True
    missing: Literal["any", "all", "never", "chosen", "may"] = "any"
    compares: bool = False
    stands_for: str | None = None
    penalised: bool = False


#: For `Function.columns`.
ANY_NUMBER = 10_000


def step(*_: Any, **__: Any) -> tuple[int, int]:
    """The partial derivatives of a function that is constant between its jumps."""
    return 0, 0


def doubles(value: Any, name: str) -> Floats:
    """Arithmetic is in float64, so that small integers cannot overflow."""
    if isinstance(value, str | Columns | None):
        raise TypeError(f"{name} is not a number")
    return np.asarray(numbers_of(value, name) if isinstance(value, Factor) else value, dtype=float)


def is_column(value: object) -> bool:
    return isinstance(value, Factor) or (isinstance(value, np.ndarray) and value.ndim == 1)


def listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def whole(value: Any, name: str) -> int:
    if isinstance(value, str | list | None) or not float(value).is_integer():
        raise ValueError(f"{name} must be a whole number")
    return int(value)
