"""Learns what the functions of a formula take from the fit's rows: means, knots, breaks, codes."""

import functools
import math
import operator
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np

from likely._native import core
from likely.data.arrays import require_finite
from likely.data.design.model import NO_ROWS, Roles
from likely.data.evaluation import evaluate, guarded, learn
from likely.data.frames import Frame
from likely.data.functions.base import Node, doubles
from likely.data.functions.table import FUNCTIONS
from likely.data.streams import Stream
from likely.data.summaries import Counted, Seen, Values
from likely.errors import InputError

# The values that are kept for bases to learn from, which saves opening every file again.
_MOST_HELD = 4_000_000


def learn_states(roles: Roles, table: Frame | Stream) -> Roles:
    """The roles with the states of all their variables, learnt from the inner calls outwards."""
    calls: dict[str, Node] = {}
    turns: dict[str, int] = {}
    for tree in (variable.tree for variable in roles.variables if variable.tree.learnt):
        # Calls that decide which rows are dropped go first, so that others learn from the rest.
        rules = {FUNCTIONS[node.head].missing for node in tree.walk() if node.kind == "call"}
        decides = not rules.isdisjoint(("all", "chosen", "may"))
        for node in (node for node in tree.walk() if node.key in tree.learnt):
            function = FUNCTIONS[node.head]
            turn = 2 if not decides else 0 if function.compares and function.scan else 1
            calls[node.key], turns[node.key] = node, min(turn * roles.drop, turns.get(node.key, 2))
    while calls:
        ready = [call for call in calls.values() if calls.keys() & call.learnt == {call.key}]
        turn = min(turns[call.key] for call in ready)
        ready = [calls.pop(call.key) for call in ready if turns[call.key] == turn]
        roles = replace(roles, states={**roles.states, **_learn_together(ready, roles, table)})
    return roles


def _learn_together(calls: list[Node], roles: Roles, table: Frame | Stream) -> dict[str, Any]:
    """The calls share one pass, and short columns need no other."""
    readers = {
        (node.key, FUNCTIONS[call.head].scan): functools.partial(
            guarded, call, _read, call, node, roles
        )
        for call in calls
        for node in call.arguments
        if node.per_row
    }
    columns = _columns(calls, roles)
    firsts: list[Any] = [None] * len(readers)
    if isinstance(table, Frame):
        table.read(columns)
    else:
        # To send values from workers costs more than a few passes there.
        most, shares = _MOST_HELD // len(readers) // (16 if table.is_lazy else 1), table.shares

        def first_pass(frame: Frame) -> list[Any]:
            parts = (read(frame) for read in readers.values())
            return [Seen.of(p, most, shares) if isinstance(p, Counted) else p for p in parts]

        firsts = table.reduce(columns, first_pass, lambda a, b: list(map(_add, a, b)))

    def summary(key: tuple[str, Any], first: Any) -> Any:
        read = readers[key]
        if key[1] is not None:
            return first if isinstance(table, Stream) else read(table)
        values = Values(
            lambda work, merge: table.reduce(columns, lambda f: work(read(f)), merge), first
        )
        if values.extent[0] == 0:
            raise InputError(NO_ROWS)
        return values

    summaries = dict(zip(readers, map(summary, readers, firsts), strict=True))

    def state(call: Node) -> dict[str, Any]:
        own = FUNCTIONS[call.head].scan
        return learn(
            call, {k: s for (k, scan), s in summaries.items() if scan is own}, roles.states
        )

    return {call.key: state(call) for call in calls}


def _add(a: Any, b: Any) -> Any:
    """A batch whose values are all missing has no summary of its levels."""
    return b if a is None else a if b is None else operator.add(a, b)


def _columns(calls: list[Node], roles: Roles) -> Collection[str]:
    if roles.drop:
        return roles.columns
    own = [name for call in calls for name in call.columns]
    paired = roles.outcomes.columns if roles.outcomes else ()
    return list(dict.fromkeys([*own, *filter(None, roles.places.values()), *paired]))


def _read(call: Node, node: Node, roles: Roles, frame: Frame) -> Any:
    """One argument of a call in the rows that the fit uses."""
    value, used = evaluate(node, frame, roles.states), roles.used(frame)
    if scan := FUNCTIONS[call.head].scan:
        return scan(value, used)
    if (key := f"used {len(roles.states)} {node.key}") in frame.memo:
        return frame.memo[key]
    x = doubles(value, node.text)
    if math.isnan(core.bases.extremes(x)[0]):
        # The fit refuses a missing value later, if it reaches a term.
        used = ~np.isnan(x) if used is None else used & ~np.isnan(x)
        require_finite(np.where(used, x, 0), node.text)
    rows, counts = slice(None) if used is None else used, None
    if "frequencies" in roles.places:
        # The result is what the repeated rows would give. The fit names a count that is none.
        counts = roles.numbers("frequencies", frame)[rows]
        counts = np.where((counts > 0) & (counts < math.inf), counts, 1).astype(float)
    return frame.memo.setdefault(key, Counted(x[rows], counts))
