"""Learns a model from a table: the levels of each factor, and the classes of the response."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from likely._types import Flags, Floats
from likely.data.bases import Columns
from likely.data.design.groups import group_codings, learn_groupings
from likely.data.design.model import NO_ROWS, Model, Roles
from likely.data.design.parts import Encoder, together, with_second, with_thresholds
from likely.data.design.smooth_terms import constraints_of, sum_smooths
from likely.data.design.states import learn_states
from likely.data.encoding import PLAIN, Coding, FormulaEncoder, refuse_if_wide, value_of
from likely.data.expressions import Variable
from likely.data.factors import Factor, Level, LevelScan, factorize, quoted
from likely.data.formula import Formula
from likely.data.frames import Frame
from likely.data.functions.levels import arrange
from likely.data.matrices import MatrixEncoder
from likely.data.streams import Sample, Stream
from likely.errors import DataWarning, InputError, listing, warn

# The values that a starting sample may hold.
_SAMPLE_CELLS = 10_000_000
_LEAST_SAMPLE = 30_000
# The covariance of a row's thresholds takes time as the square of their number.
_MOST_RANKS = 200


@dataclass(frozen=True)
class Response:
    """What a family takes as its response.

    Attributes:
        family: Its name, for messages.
        binary: It may be two classes, or else successes and failures as two columns.
        classes: It is two or more classes, even if they are written as numbers.
        ordered: Those classes are ranks, and share one linear predictor.
        several: It may be a matrix, of which each column is fitted.
    """

    family: str
    binary: bool = False
    classes: bool = False
    ordered: bool = False
    several: bool = False


class Second(NamedTuple):
    """The formula of a second linear predictor, with the keyword that gave it."""

    label: str
    formula: Formula


@dataclass
class Scan:
    """What one pass finds.

    Attributes:
        kinds: For each variable its levels, its coding, or None if it is all missing.
        fractions: Words for responses that look like proportions of their trials. It is None
            once any response shows that they are counts.
        sums: Of the eigenvectors of each smooth.
        beside: The total of the caller's own work, or None if that gave None for any frame.
    """

    kinds: dict[str, Any]
    rows: int
    dropped: int
    sample: Sample | None
    fractions: list[str] | None
    sums: dict[str, Floats]
    beside: Any

    def __add__(self, other: "Scan") -> "Scan":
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
        sums = {key: own + other.sums[key] for key, own in self.sums.items()}
        beside = self.beside and other.beside and self.beside + other.beside
        return Scan(self.kinds, rows, dropped, sample, fractions, sums, beside)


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
        labels = value.labels or [str(j + 1) for j in range(value.width)]
        return Coding(labels=tuple(labels), spans_constant=value.spans_constant)
    if value.ndim == 2:
        return value.shape[1]
    empty = (
        value.dtype.kind == "f" and len(value) and value[0] != value[0] and np.isnan(value).all()
    )
    return None if empty else PLAIN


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
            "or else pool its rare levels, or absorb it as in y ~ x | unit."
        ),
    )
    levels, contrast = arrange(kind, name)
    if len(levels) == 1:
        warn(DataWarning(f"{name!r} has only the level {levels[0]!r}, so it explains nothing."))
    return Coding(levels=tuple(levels), spans_constant=True, **contrast)


def _classes(kind: Any, response: Response, name: str) -> list[Level] | None:
    if not isinstance(kind, LevelScan) or not (response.binary or response.classes):
        return None
    levels = arrange(kind, name, response=True)[0]
    if response.binary and len(levels) < 2 and kind.kind.ordered and len(kind.occurs) == 2:
        return kind.levels(name, unused=True)
    if len(levels) < 2:
        raise InputError(f"{name!r} needs two classes, but it has only {listing(levels)}.")
    if response.binary and len(levels) > 2:
        raise InputError(
            f"family={response.family!r} needs two classes, but {name!r} has {listing(levels)}. "
            "Recode it, or choose family='multinomial'."
        )
    if response.ordered and not kind.kind.ordered and any(isinstance(x, str) for x in levels):
        raise InputError(
            f"family={response.family!r} needs classes in order, but {name!r} declares none. "
            "Make it an ordered category, or write it as factor(..., levels=[...])."
        )
    if response.ordered and (empty := [x for x, count in kind.occurs.items() if not count]):
        warn(
            DataWarning(
                f"No row has {name} = {listing(empty)}, so the model leaves that out: an empty "
                "class has no threshold and no predicted probability."
            )
        )
    return levels


def _together(formula: Formula | None, second: Second | None) -> Formula | None:
    return together([formula, second.formula]) if formula and second else formula


def learn_roles(
    formula: Formula | None,
    response: Response,
    roles: Roles,
    table: Frame | Stream,
    second: Second | None,
) -> Roles:
    """With the variables and their states. Those of a second formula share in deciding which rows
    are dropped."""
    formula = _together(formula, second)
    may_pair = response.binary and "trials" not in roles.places
    y = formula.response if formula else None
    roles = replace(
        roles,
        may_pair=may_pair,
        outcomes=y if may_pair and y and y.tree.arguments and y.tree.head == "cbind" else None,
        variables=(*roles.variables, *(formula.all_variables if formula else ())),
    )
    return learn_states(roles, table)


def learn_model(
    first: Formula | None,
    intercept: bool,
    response: Response,
    roles: Roles,
    most: int,
    second: Second | None,
    table: Frame | Stream,
    beside: Callable[[Frame], Any] | None = None,
) -> tuple[Model, Scan]:
    """`most` is the limit on its coefficients. Beside a matrix, a second formula has all the
    columns if it has any term. The pass also adds up what `beside` gives for each frame."""
    scanner = _scanner(_together(first, second), response, roles, table, beside)
    scan = table.reduce(roles.columns, scanner)
    if scan.rows == 0:
        raise InputError(NO_ROWS)
    codings: dict[str, Coding] = {}

    def encoder_of(own: Formula) -> FormulaEncoder:
        own = own.merging({k for k, v in scan.kinds.items() if type(v) is LevelScan})
        for v in own.variables:
            if v.key not in codings:
                codings[v.key] = _coding(v, scan.kinds[v.key], scan.rows, most)
        if not own.has_smooths:
            return FormulaEncoder(own, roles.states, codings, most)
        constraints, centred = constraints_of(own, roles.states, codings, scan.sums)
        return FormulaEncoder(own, {**roles.states, **constraints}, codings | centred, most)

    encoder: Encoder = (
        encoder_of(first) if first else MatrixEncoder(scan.kinds["X"], intercept, most)
    )
    if second:
        label, own = second
        width = scan.kinds.get("X", 0) * bool(own.terms)
        other = encoder_of(own) if first else MatrixEncoder(width, own.intercept, most)
        encoder = with_second(encoder, other, label)
    model = Model(encoder, roles, in_memory=isinstance(table, Frame))
    if isinstance(encoder, FormulaEncoder) and encoder.formula.groups:

        def over_used(work: Callable[[Frame, Flags | None], Any], merge: Any) -> Any:
            return table.reduce(roles.columns, lambda frame: work(frame, roles.used(frame)), merge)

        groupings = learn_groupings(encoder.formula, roles.states, over_used)
        model.groups = group_codings(encoder, groupings)
    if scan.fractions:
        raise InputError(
            f"With trials= the response counts the successes, but {model.response_label} looks "
            f"like proportions: none is above 1, and one is {scan.fractions[0]}. Pass the trials "
            "as weights= instead. If these are counts, give the successes and the failures as two "
            "columns, as in cbind(s, n - s)."
        )
    kind = scan.kinds["the response"]
    model.classes = _classes(kind, response, model.response_label)
    if isinstance(kind, int):
        _take_matrix_response(model, response, kind)
    if response.classes:
        count, width = len(model.classes or ()), len(encoder.names)
        size = count + width - 2 if response.ordered else (count - 1) * width
        refuse_if_wide(size, most, lambda: f"The response has {count:,} classes.")
    if response.ordered:
        if count > _MOST_RANKS:
            raise InputError(
                f"family={response.family!r} takes up to {_MOST_RANKS} classes, but "
                f"{model.response_label} has {count:,}. Group its values, as with cut()."
            )
        model.encoder = with_thresholds(encoder, model.classes or ())
    return model, scan


def _take_matrix_response(model: Model, response: Response, width: int) -> None:
    written = model.encoder.formula and model.encoder.formula.response
    if model.roles.may_pair and width == 2:
        model.counts_failures = True
    elif not response.several:
        raise InputError(
            f"The response has {width} columns. Only lm takes several; the binomial family takes "
            "successes and failures, and the multinomial takes one column of classes."
        )
    elif written and len(written.tree.arguments) == width:
        model.responses = [each.text for each in written.tree.arguments]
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


def _event_share(y: Any, response: Response) -> float:
    """The share of responses that are not 0, or of the rarer binary one. They inform the fit."""
    values = y.codes if isinstance(y, Factor) else y
    share = np.count_nonzero(values) / values.size
    is_binary = response.binary and values.max() == 1 and share < 1
    return max(min(share, 1 - share) if is_binary else share, 1 / values.size)


def _sample_rows(rows: float, coefficients: int, events: float, remote: bool) -> float:
    """Enough for a start from which three passes finish. It is at most every 16th row."""
    useful = max(rows / 64, 1000 * coefficients / events)
    if remote:
        # Sending a row costs as much as twenty passes over it, and a narrow model needs few.
        useful = max(rows / 256, 60 * coefficients**2, 200 * coefficients / events)
    return max(min(rows / 16, useful), 50 * coefficients, _LEAST_SAMPLE)


def _scanner(
    formula: Formula | None,
    response: Response,
    roles: Roles,
    table: Frame | Stream,
    beside: Callable[[Frame], Any] | None,
) -> Callable[[Frame], Scan]:
    # Plain numbers, so that the table itself does not travel to workers.
    streamed, remote, shares, known_rows = (
        (False, False, 1, 0)
        if isinstance(table, Frame)
        else (True, table.is_lazy, table.shares, table.rows)
    )

    states = roles.states

    def scan(frame: Frame) -> Scan:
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
        if response.classes and not isinstance(y, Factor) and y.ndim == 1:
            own = factorize(y)
            y = Factor(own.codes, own.levels, declared=True)
        kinds["the response"] = _kind_of(y, used)
        sample = None
        if streamed:
            total = known_rows or rows * shares
            wanted = _sample_rows(
                total if known_rows or remote else math.inf,
                _width(formula, kinds),
                _event_share(y, response),
                remote,
            )
            most = int(min(wanted, _SAMPLE_CELLS / (len(roles.columns) + kinds.get("X", 0) + 1)))
            sample = Sample.of(frame, most, most / total)
        dropped = 0 if complete is None else rows - int(np.count_nonzero(complete))
        count = rows if used is None else int(np.count_nonzero(used))
        sums = sum_smooths(formula, roles, frame) if formula else {}
        fractions = _fractions(y, roles, frame)
        return Scan(kinds, count, dropped, sample, fractions, sums, beside and beside(frame))

    return scan
