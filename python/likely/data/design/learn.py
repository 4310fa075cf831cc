"""Learns a model from a table: the bases, the levels of each factor, and the classes."""

import functools
import math
import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from likely._types import Flags, Floats
from likely.data.arrays import require_finite, row_number
from likely.data.bases import Columns
from likely.data.design.model import NO_ROWS, Model, Roles, refuse_gap
from likely.data.encoding import (
    PLAIN,
    Coding,
    FormulaEncoder,
    MatrixEncoder,
    refuse_if_wide,
    value_of,
)
from likely.data.expressions import Node, Variable, evaluate, guarded, options
from likely.data.factors import Factor, Level, LevelScan, factorize, quoted
from likely.data.formula import Formula
from likely.data.frames import Frame
from likely.data.functions import LEARNT, doubles
from likely.data.streams import Sample, Stream
from likely.data.summaries import Counted, Seen, Values
from likely.errors import DataWarning, InputError, listing, warn
from likely.regression.families import Family

# The values that a starting sample may hold.
_SAMPLE_CELLS = 10_000_000
_LEAST_SAMPLE = 30_000
# The values that are kept for bases to learn from, which saves opening every file again.
_MOST_HELD = 4_000_000


def learn_states(formula: Formula, roles: Roles, table: Frame | Stream) -> dict[str, Any]:
    """What each basis learns from the rows that the fit uses, inner calls first."""
    states: dict[str, Any] = {}
    response = [formula.response] if formula.response else []
    calls = {
        node.key: node
        for variable in (*formula.variables, *formula.offsets, *response)
        if variable.tree.kind != "column"
        for node in variable.tree.walk()
        if node.kind == "call" and node.head in LEARNT
    }
    while calls:
        ready = [c for c in calls.values() if not any(n.key in calls for n in c.walk()[:-1])]
        values = _arguments(ready, roles, table, states)
        for call in ready:
            states[call.key] = guarded(call, _learn, calls.pop(call.key), values)
    return states


def _learn(call: Node, values: Mapping[str, Values]) -> dict[str, Any]:
    arguments = [values.get(each.key) or evaluate(each, Frame(), {}) for each in call.arguments]
    if not (arguments and isinstance(arguments[0], Values)):
        raise TypeError("its first argument must be a column")
    if arguments[0].extent[0] == 0:
        raise InputError(NO_ROWS)
    return LEARNT[call.head].learn(*arguments, **options(call, Frame()))


def _arguments(
    calls: list[Node], roles: Roles, table: Frame | Stream, states: Mapping[str, Any]
) -> dict[str, Values]:
    """The arguments that are columns. They share one pass, and short ones need no other."""
    weights = [place for place in roles.places.values() if place]
    weights += roles.outcomes.columns if roles.outcomes else ()
    readers, columns = {}, {}
    for call in calls:
        for node in call.arguments:
            if own := [each.head for each in node.walk() if each.kind == "column"]:
                readers[node.key] = functools.partial(guarded, call, _numbers, node, roles, states)
                columns[node.key] = roles.columns if roles.drop else [*own, *weights]
    seen: list[Seen | None] = [None] * len(readers)
    if readers and isinstance(table, Stream):
        # To send values from workers costs more than a few passes there.
        most, shares = _MOST_HELD // len(readers) // (16 if table.is_lazy else 1), table.shares
        seen = table.reduce(
            [name for names in columns.values() for name in names],
            lambda frame: [Seen.of(read(frame), most, shares) for read in readers.values()],
            lambda a, b: list(map(operator.add, a, b)),
        )

    def values(key: str, first: Seen | None) -> Values:
        read = readers[key]
        return Values(
            lambda work, merge: table.reduce(columns[key], lambda f: work(read(f)), merge), first
        )

    return dict(zip(readers, map(values, readers, seen), strict=True))


def _numbers(node: Node, roles: Roles, states: Mapping[str, Any], frame: Frame) -> Counted:
    if (key := f"used {node.key}") not in frame.memo:
        x = doubles(evaluate(node, frame, states), node.text)
        frame.memo[key] = _used_values(x, node.text, roles, frame)
    return frame.memo[key]  # type: ignore[no-any-return]


def _used_values(x: Floats, name: str, roles: Roles, frame: Frame) -> Counted:
    used = roles.used(frame)
    checked = x if used is None else np.where(used, x, 0)
    if not roles.drop and np.isnan(checked).any() and name in frame.names:
        refuse_gap(f"{name}[{row_number(int(np.argmax(np.isnan(checked))))}]")
    require_finite(checked, name)
    x = x if used is None else x[used]
    if "frequencies" not in roles.places:
        return Counted(x)
    # The basis is the one that the repeated rows would give. The fit names a count that is none.
    counts = roles.numbers("frequencies", frame)[slice(None) if used is None else used]
    return Counted(x, np.where((counts > 0) & (counts < math.inf), counts, 1).astype(float))


@dataclass
class Survey:
    """What one pass finds.

    Attributes:
        kinds: For each variable its levels, its coding, or None if it is all missing.
        fractions: Words for responses that look like proportions of their trials. It is None
            once any response shows that they are counts.
    """

    kinds: dict[str, Any]
    rows: int
    dropped: int
    sample: Sample | None
    fractions: list[str] | None

    def __add__(self, other: "Survey") -> "Survey":
        for name, kind in other.kinds.items():
            own = self.kinds[name]
            if isinstance(own, LevelScan) and isinstance(kind, LevelScan):
                self.kinds[name] = own + kind
            elif own is None:
                self.kinds[name] = kind
            elif kind is not None and kind != own:
                raise InputError(
                    f"{name} is text in one batch and numbers in another. Give it one type."
                )
        sample = self.sample and other.sample and self.sample + other.sample
        counts = self.fractions is None or other.fractions is None
        fractions = None if counts else self.fractions or other.fractions
        rows, dropped = self.rows + other.rows, self.dropped + other.dropped
        return Survey(self.kinds, rows, dropped, sample, fractions)


def _fractions(y: Any, roles: Roles, frame: Frame) -> list[str] | None:
    if "trials" not in roles.places or isinstance(y, Factor) or y.ndim != 1:
        return None
    used, trials = roles.used(frame), roles.numbers("trials", frame)
    if used is not None:
        y, trials = y[used], trials[used]
    if (y > 1).any():
        return None
    return [
        f"{y[at]:g} of {trials[at]:g}"
        for at in np.flatnonzero((y > 0) & (y < 1) & (trials > 1))[:1]
    ]


def _kind_of(value: Any, used: Flags | None) -> Any:
    if isinstance(value, Factor):
        return LevelScan.of(value, used) if len(value.levels) else None
    if isinstance(value, Columns):
        labels = value.labels or [str(j + 1) for j in range(value.values.shape[1])]
        return Coding(labels=tuple(labels), spans_constant=value.spans_constant)
    if value.ndim == 2:
        return value.shape[1]
    gaps = value.dtype.kind == "f" and len(value) and value[0] != value[0] and np.isnan(value).all()
    return None if gaps else PLAIN


def _coding(variable: Variable, kind: Any, rows: int, most: int) -> Coding:
    if not isinstance(kind, LevelScan):
        return kind or PLAIN
    name, count = variable.label, sum(kind.occurs.values())
    if not kind.kind.declared and count == rows > 200:
        kind.check_text(name)
        raise InputError(
            f"{name!r} has a different value in each of its {rows:,} rows, like an identifier. "
            f"Leave it out, or write C({quoted(name)}) to give every row a coefficient."
        )
    if count > most:
        kind.check_text(name)
    refuse_if_wide(
        count,
        most,
        lambda: (
            f"{name!r} has that many levels. Leave it out if it is an identifier, "
            "or else pool its rare levels."
        ),
    )
    levels = kind.levels(name)
    if len(levels) == 1:
        warn(DataWarning(f"{name!r} has only the level {levels[0]!r}, so it explains nothing."))
    return Coding(levels=tuple(levels), spans_constant=True)


def _classes(kind: Any, family: Family, name: str) -> list[Level] | None:
    if not isinstance(kind, LevelScan) or family.distribution not in ("binomial", "multinomial"):
        return None
    levels = kind.levels(name, response=True)
    if (
        family.distribution == "binomial"
        and len(levels) < 2
        and kind.kind.ordered
        and len(kind.occurs) == 2
    ):
        return kind.levels(name, unused=True)
    if len(levels) < 2:
        raise InputError(f"{name!r} needs two classes, but it has only {listing(levels)}.")
    if family.distribution == "binomial" and len(levels) > 2:
        raise InputError(
            f"family={family.name!r} needs two classes, but {name!r} has {listing(levels)}. "
            "Recode it, or choose family='multinomial'."
        )
    return levels


def learn_model(
    formula: Formula | None,
    intercept: bool,
    family: Family,
    roles: Roles,
    table: Frame | Stream,
    most: int,
) -> tuple[Model, Survey]:
    """`most` is the limit on its coefficients."""
    states = learn_states(formula, roles, table) if formula else {}
    survey = table.reduce(roles.columns, _surveyor(formula, states, family, roles, table))
    if survey.rows == 0:
        raise InputError(NO_ROWS)
    encoder: FormulaEncoder | MatrixEncoder
    if formula is None:
        encoder = MatrixEncoder(survey.kinds["X"], intercept, most)
    else:
        codings = {
            v.key: _coding(v, survey.kinds[v.key], survey.rows, most) for v in formula.variables
        }
        encoder = FormulaEncoder(formula, states, codings, most)
    model = Model(encoder, roles, in_memory=isinstance(table, Frame))
    if survey.fractions:
        raise InputError(
            f"With trials= the response counts the successes, but {model.response_label} looks "
            f"like proportions: none is above 1, and one is {survey.fractions[0]}. Pass the trials "
            "as weights= instead. If these are counts, give the successes and the failures as two "
            "columns, as in cbind(s, n - s)."
        )
    response = survey.kinds["the response"]
    model.classes = _classes(response, family, model.response_label)
    if isinstance(response, int):
        _take_matrix_response(model, family, response)
    if family.distribution == "multinomial":
        count = len(model.classes or ())
        refuse_if_wide(
            (count - 1) * len(encoder.names), most, lambda: f"The response has {count:,} classes."
        )
    return model, survey


def _take_matrix_response(model: Model, family: Family, width: int) -> None:
    response = model.encoder.formula and model.encoder.formula.response
    if family.distribution == "binomial" and width == 2 and "trials" not in model.roles.places:
        model.counts_failures = True
    elif not family.is_linear:
        raise InputError(
            f"The response has {width} columns. Only lm takes several; the binomial family takes "
            "successes and failures, and the multinomial takes one column of classes."
        )
    elif response and len(response.tree.arguments) == width:
        model.responses = [each.text for each in response.tree.arguments]
    else:
        model.responses = [f"y{j}" for j in range(width)]


def _width(formula: Formula | None, kinds: Mapping[str, Any]) -> int:
    """About how many coefficients the model has, if this frame shows all the levels."""

    def width(kind: Any) -> int:
        if isinstance(kind, LevelScan):
            return len(kind.occurs)
        return kind.width() if isinstance(kind, Coding) else kind or 1

    terms = [[v.key for v in term] for term in formula.terms] if formula else [["X"]]
    columns = 1 + sum(math.prod(width(kinds[key]) for key in term) for term in terms)
    return columns * max(width(kinds["the response"]) - 1, 1)


def _event_share(y: Any, family: Family) -> float:
    """The share of responses that are not 0, or of the rarer binary one. They inform the fit."""
    values = y.codes if isinstance(y, Factor) else y
    share = np.count_nonzero(values) / values.size
    is_binary = family.distribution == "binomial" and values.max() == 1 and share < 1
    return max(min(share, 1 - share) if is_binary else share, 1 / values.size)


def _sample_rows(rows: float, coefficients: int, events: float, remote: bool) -> float:
    """Enough for a start from which three passes finish. In memory it is every 16th row."""
    # Sending a row costs as much as twenty passes over it, and a narrow model needs few.
    useful = max(rows / 256, 60 * coefficients**2, 200 * coefficients / events) if remote else rows
    return max(min(rows / 16, useful), 50 * coefficients, _LEAST_SAMPLE)


def _surveyor(
    formula: Formula | None,
    states: Mapping[str, Any],
    family: Family,
    roles: Roles,
    table: Frame | Stream,
) -> Callable[[Frame], Survey]:
    # Plain numbers, so that the table itself does not travel to workers.
    streamed, remote, shares, known_rows = (
        (False, False, 1, 0)
        if isinstance(table, Frame)
        else (True, table.is_lazy, table.shares, table.rows)
    )

    def survey(frame: Frame) -> Survey:
        frame.read(roles.columns)
        used, complete, rows = roles.used(frame), roles.complete(frame), frame.rows or 0
        if formula is None:
            kinds = {"X": frame.given["X"].shape[1]}
        else:
            kinds = {v.key: _kind_of(value_of(v, frame, states), used) for v in formula.variables}
        y = (
            value_of(formula.response, frame, states)
            if formula and formula.response
            else roles.read("y", frame)
        )
        y = y.values if isinstance(y, Columns) else y
        if family.distribution == "multinomial" and not isinstance(y, Factor) and y.ndim == 1:
            own = factorize(y)
            y = Factor(own.codes, own.levels, declared=True)
        kinds["the response"] = _kind_of(y, used)
        sample = None
        if streamed:
            total = known_rows or rows * shares
            wanted = _sample_rows(
                total if known_rows or remote else math.inf,
                _width(formula, kinds),
                _event_share(y, family) if remote else 1,
                remote,
            )
            most = int(min(wanted, _SAMPLE_CELLS / (len(roles.columns) + kinds.get("X", 0) + 1)))
            sample = Sample.of(frame, most, most / total)
        dropped = 0 if complete is None else rows - int(np.count_nonzero(complete))
        count = rows if used is None else int(np.count_nonzero(used))
        return Survey(kinds, count, dropped, sample, _fractions(y, roles, frame))

    return survey
