"""A variable of a formula on a frame: its value, its derivative, and where it is missing."""

import functools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from likely._types import Flags, Floats
from likely.data.bases import Columns, Splines
from likely.data.columns import missing_rows
from likely.data.factors import Factor
from likely.data.frames import Frame
from likely.data.functions.base import Call, Node, doubles
from likely.data.functions.table import FUNCTIONS
from likely.errors import InputError

#: What each call learnt from the fit's rows, by its key.
States: TypeAlias = Mapping[str, Any]


def evaluate(node: Node, frame: Frame, states: States) -> Any:
    """A vector, a factor or several columns; or for a constant, a plain value or a list of them."""
    if node.kind == "column":
        return frame.column(node.head)
    if node.kind == "literal":
        return node.head
    if node.key in frame.memo:
        return frame.memo[node.key]
    function = FUNCTIONS[node.head]
    if function.apply is None:
        return states[node.key]["value"]
    value = _invoke(function.apply, node, frame, states)
    if not node.per_row and isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if is_learnt(node, states):
        frame.memo[node.key] = value
    return value


def is_learnt(node: Node, states: States) -> bool:
    return all(key in states for key in node.learnt)


def _invoke(work: Callable[..., Any], node: Node, frame: Frame, states: States) -> Any:
    """Calls a function's `apply` or `partials` in the way that `Function` describes."""
    function = FUNCTIONS[node.head]
    read = _as_stored if function.compares else evaluate
    values = [read(each, frame, states) for each in node.arguments]
    state = states.get(node.key, {})
    if node.key in node.learnt and node.key not in states:
        # Validation reads the response before any fit, and so takes its levels from all rows.
        assert function.scan is not None
        pairs = zip(node.arguments, values, strict=True)
        state = learn(node, {x.key: function.scan(v, None) for x, v in pairs if x.per_row}, states)
    options = {name: evaluate(each, frame, states) for name, each in node.keywords}
    names = [each.text for each in node.arguments]

    def call() -> Any:
        if function.numeric and function.learn:
            columns = zip(values, node.arguments, strict=True)
            return work(*(doubles(v, x.text) for v, x in columns if x.per_row), **state)
        if node.per_row and any(isinstance(v, list) for v in values[: function.columns]):
            raise TypeError("it has a list where it takes one value (%in% matches any of several)")
        if not function.numeric:
            return work(Call(names, state), *values, **options)
        leading = zip(values[: function.columns], names, strict=False)
        numbers = [v if v is None and k else doubles(v, n) for k, (v, n) in enumerate(leading)]
        return work(*numbers, *values[function.columns :], **options)

    return guarded(node, call)


def _as_stored(node: Node, frame: Frame, states: States) -> Any:
    """Arithmetic on float32 columns stays float32 for a comparison, so that 0.1 equals 0.1."""
    function = FUNCTIONS[node.head] if node.kind == "call" and node.per_row else None
    if function is None or not function.numeric or function.learn or node.keywords:
        return evaluate(node, frame, states)
    value = evaluate(node, frame, states)
    operands = [_as_stored(each, frame, states) for each in node.arguments]
    columns = [v for v, each in zip(operands, node.arguments, strict=True) if each.per_row]
    if not function.apply or any(getattr(v, "dtype", None) != np.float32 for v in columns):
        return value
    return guarded(node, function.apply, *operands).astype(np.float32)


def learn(node: Node, summaries: Mapping[str, Any], states: States) -> dict[str, Any]:
    """A call's state, from the summary of each argument that varies by row, by that one's key."""
    function, empty = FUNCTIONS[node.head], Frame()
    assert function.learn is not None
    values = [summaries[x.key] if x.per_row else evaluate(x, empty, states) for x in node.arguments]
    options = {name: evaluate(each, empty, states) for name, each in node.keywords}
    call = [] if function.numeric else [Call([each.text for each in node.arguments], {})]
    return dict(guarded(node, functools.partial(function.learn, *call, *values, **options)))


def guarded(node: Node, function: Callable[..., Any], *arguments: Any) -> Any:
    """Calls a function of the formula, and turns its refusal into a message that names the call."""
    try:
        with np.errstate(all="ignore"):
            return function(*arguments)
    except InputError:
        raise
    except (TypeError, ValueError, ArithmeticError) as error:
        raise InputError(
            f"Cannot compute {node.text:.200} in the formula: {str(error).rstrip('.'):.300}."
        ) from error


def differentiate(node: Node, frame: Frame, states: States, column: str) -> Floats | None:
    """The derivative with respect to a column, by the chain rule. None is 0 in every row."""
    if node.kind == "column":
        value = frame.column(node.head) if node.head == column else None
        return np.ones(len(value)) if isinstance(value, np.ndarray) else None
    if not node.per_row or column not in node.columns:
        return None
    partials = FUNCTIONS[node.head].partials
    if partials is None or isinstance(evaluate(node, frame, states), Factor):
        return None
    inner = [differentiate(each, frame, states, column) for each in node.arguments]
    # The codes of a factor do not move, even if new rows hold it as numbers.
    if all(each is None for each in inner) or any(states.get(node.key, {}).get("levels", ())):
        return None
    parts = []
    for partial, slope in zip(_invoke(partials, node, frame, states), inner, strict=False):
        if slope is not None and (np.ndim(partial) or partial):
            slope = slope[:, None] if np.ndim(partial) == 2 else slope
            # A branch that is not taken may be undefined.
            with np.errstate(all="ignore"):
                parts.append(np.where((partial == 0) | (slope == 0), 0.0, partial * slope))
    return functools.reduce(np.add, parts) if parts else None


def in_any(flags: Iterable[Flags | None]) -> Flags | None:
    """The rows that any of these marks. None marks no row."""
    found = None
    for each in flags:
        if each is not None:
            found = each if found is None else found | each
    return found


def _in_all(flags: Sequence[Flags | None]) -> Flags | None:
    marks = [each for each in flags if each is not None]
    return functools.reduce(np.logical_and, marks) if len(marks) == len(flags) else None


def missing(node: Node, frame: Frame, states: States) -> Flags | None:
    """The rows where a node is missing, or None for none.

    A NaN that arithmetic made from complete data, such as log(-1), is an error and does not count.
    Before the node's calls have learnt, these are the rows that are missing whatever they learn.
    """
    if node.kind == "column":
        return missing_rows(frame.column(node.head))
    if not node.per_row:
        absent = isinstance(node.head, float) and math.isnan(node.head)
        return np.ones(frame.rows or 0, dtype=bool) if absent else None
    rule, inner = FUNCTIONS[node.head].missing, [missing(x, frame, states) for x in node.arguments]
    if is_learnt(node, states):
        value = evaluate(node, frame, states)
        if isinstance(value, Factor) or rule == "may":
            return missing_rows(value)
        if (explained := in_any(inner)) is None or isinstance(value, Splines):
            return explained
        value = value.values if isinstance(value, Columns) else value
        return _in_all([explained, missing_rows(value)])
    if rule == "chosen" and is_learnt(test := node.arguments[0], states):
        taken = doubles(evaluate(test, frame, states), test.text) != 0
        return in_any([inner[0], _in_all([taken, inner[1]]), _in_all([~taken, inner[2]])])
    if rule == "chosen":
        return in_any([inner[0], _in_all(inner[1:])])
    return None if rule == "never" else _in_all(inner) if rule == "all" else in_any(inner)
