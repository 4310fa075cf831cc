"""From the arguments of a call to the rows that the solver reads."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from likely.data.design.learn import Response, Second, learn_model, learn_roles
from likely.data.design.model import NO_ROWS, Model, Roles
from likely.data.design.parts import parts_of
from likely.data.formula import (
    MOST_COEFFICIENTS,
    MOST_PENALISED,
    Formula,
    formula_of_columns,
    read_formula,
)
from likely.data.frames import Frame, data_columns, is_frame, require_columns
from likely.data.matrices import MatrixEncoder
from likely.data.progress import Progress
from likely.data.sources import is_streamed, open_table
from likely.data.streams import Sample, Stream
from likely.errors import InputError, check_choice
from likely.regression.families import Family, refuse_with
from likely.regression.first_pass import Trial
from likely.regression.maximum import FirstPass
from likely.regression.rows import MemoryRows, Rows, StreamedRows

# Fits of fewer rows end before a progress bar would appear.
_WORTH_WATCHING = 5000
_CLASSES = ("multinomial", "ordinal")


def given_roles(**roles: Any) -> dict[str, Any]:
    """The weights and offsets that a call gave, each a column's name or an array."""
    return {role: value for role, value in roles.items() if value is not None}


@dataclass
class Prepared:
    family: Family
    model: Model
    table: Frame | Stream
    dropped: int = 0
    sample: Sample | None = None
    progress: Progress | None = None
    first_pass: FirstPass | None = None

    def rows(self, response: int = 0) -> Rows:
        model = replace(self.model, chosen=response) if response else self.model
        if isinstance(self.table, Stream):
            assert self.sample is not None
            centre = self.first_pass.centre if self.first_pass else None
            return StreamedRows(model, self.table, self.sample, centre)
        rows = MemoryRows(model.batch(self.table))
        if self.progress is not None and self.progress.enabled:
            rows.watcher = self.progress.whole_pass
        return rows

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self.progress is not None:
            self.progress.close()


def _check_roles(family: Family, roles: Mapping[str, Any], formula: Formula | None) -> None:
    if "trials" in roles and family.distribution != "binomial":
        raise InputError(f"trials= belongs to the binomial families, but this is {family.name!r}.")
    if "exposure" in roles and family.link != "log":
        raise InputError(
            f"exposure= needs the log link, but the link is {family.link!r}. Use offset=."
        )
    if family.distribution == "multinomial" and (
        "offset" in roles or (formula and formula.offsets)
    ):
        raise InputError(
            "The multinomial family takes no offset, as it has a predictor for each class."
        )


def _open(
    design: Any, data: Any, roles: dict[str, Any]
) -> tuple[Frame | Stream, dict[str, str | None]]:
    """The table, and for each role the column that it names, or None."""
    if data is None:
        raise InputError("A fit needs data: glm('y ~ x', frame), or glm(X, y).")
    if not isinstance(design, str):
        roles["y"], data = data, design
    places: dict[str, str | None] = dict.fromkeys(roles)
    given = {}
    for role, value in roles.items():
        if isinstance(value, str):
            places[role] = value
        else:
            given[role] = value
    if isinstance(design, str) or (type(design) is not np.ndarray and _has_columns(design)):
        return open_table(data, given), places
    if len(given) < len(roles):
        role = next(role for role in roles if role not in given)
        raise InputError(
            f"{role}={roles[role]!r} names a column, but X has no names. Pass an array."
        )
    return open_table(None, {"X": design, **given}), places


def _has_columns(design: Any) -> bool:
    return not hasattr(design, "chunks") if is_streamed(design) else is_frame(design)


def _response_of(family: Family) -> Response:
    kind = family.distribution
    classes = kind in _CLASSES
    return Response(family.name, kind == "binomial", classes, kind == "ordinal", family.is_linear)


def _second(
    label: str, text: Any, first: Formula | None, table: Frame | Stream, taken: Collection[str]
) -> Second:
    """The formula of `zero=` or `hurdle=`. The columns `taken` are not among those of a dot."""
    if not (isinstance(text, str) and text.lstrip().startswith("~")):
        raise InputError(
            f"{label}= takes a formula with no response, such as '~ x' or '~ 1', "
            f"but it is {text!r:.60}."
        )
    response = first.response.columns if first and first.response else ()
    names = table.names if first else ()
    others = [n for n in data_columns(table) if n not in (*taken, *response)] if first else ["(X)"]
    formula = read_formula(f"`({label})` {text.strip()}", names, tuple(others))
    if formula.offsets:
        raise InputError(
            f"{label}= takes no offset(), which enters only the count. Make it a term."
        )
    if formula.groups:
        raise InputError(f"A random or absorbed term does not go with {label}=. Leave it out.")
    if not (formula.terms or formula.intercept):
        raise InputError(f"{label}= needs an intercept or a term, such as '~ 1'.")
    if first is None and formula.predictors not in ((), ("(X)",)):
        raise InputError(
            f"X has no names, so {label}= must be '~ 1', or '~ .' for all its columns."
        )
    if first:
        require_columns(list(formula.predictors), names)
    return Second(label, formula)


def _with_parts(family: Family, model: Model) -> Family:
    """The family, with the columns of each of its linear predictors."""
    parts = parts_of(model.encoder)
    if family.zeros:
        return replace(family, parts=tuple((p.first, p.end, bool(p.constants)) for p in parts))
    family = replace(family, classes=len(model.classes or ()))
    if not (cuts := family.thresholds):
        return family
    thresholds = ((t, t + 1, True) for t in range(cuts))
    return replace(family, parts=((cuts, parts[0].end, False), *thresholds))


def prepare(
    design: Any,
    data: Any,
    family: Family,
    roles: dict[str, Any],
    intercept: bool,
    missing: str,
    progress: bool | None,
    penalised: bool = False,
    reserved: Collection[str] = (),
    zeros: str | None = None,
) -> Prepared:
    """`design` is a formula with its data, or a matrix or frame of predictors with the response.

    The `reserved` columns are predictors only if a formula names them. `zeros` is the formula of
    the family's second part.
    """
    check_choice("missing", missing, ("raise", "drop"))
    table, places = _open(design, data, roles)
    named = list(filter(None, places.values()))
    formula = None
    if "X" not in table.given:
        taken = {*named, *reserved}
        others = tuple(name for name in data_columns(table) if name not in taken)
        if not isinstance(design, str):
            formula = formula_of_columns(others, bool(intercept))
        elif not intercept:
            raise InputError("A formula says itself that it has no intercept: end it with '- 1'.")
        else:
            formula = read_formula(design, table.names, others)
        named = list(
            dict.fromkeys(
                [
                    *(formula.response.columns if formula.response else ()),
                    *formula.predictors,
                    *named,
                ]
            )
        )
        require_columns(named, table.names)
    _check_roles(family, roles, formula)
    if formula and formula.groups and not family.estimates_power:
        refuse_with(family, "A random or absorbed term")
    if family.name == "ordinal" and not (formula.intercept if formula else intercept):
        raise InputError(
            "family='ordinal' does not go with leaving out the intercept, whose place the "
            "thresholds take. Leave it in."
        )
    second = None
    if family.zeros:
        taken = {*filter(None, places.values()), *reserved}
        second = _second(family.zeros, zeros, formula, table, taken)
        named = list(dict.fromkeys([*named, *(second.formula.predictors if formula else ())]))
    own = Roles(places, named, missing == "drop")
    most = MOST_PENALISED if penalised and isinstance(table, Frame) else MOST_COEFFICIENTS

    watcher = None
    if progress or isinstance(table, Stream) or (table.rows or 0) > _WORTH_WATCHING:
        watcher = Progress(progress, table.rows)
    if isinstance(table, Stream):
        table.progress = watcher or table.progress
    elif (
        formula is None
        and not own.drop
        and "trials" not in places
        and not (family.distribution in _CLASSES or second)
        and getattr(table.given["y"], "ndim", 0) == 1
    ):
        # A matrix and a numeric response leave nothing to learn.
        if table.rows == 0:
            raise InputError(NO_ROWS)
        encoder = MatrixEncoder(table.given["X"].shape[1], bool(intercept), most)
        return Prepared(family, Model(encoder, own), table, 0, None, watcher)
    response = _response_of(family)

    def fitted(model: Model) -> Family:
        return _with_parts(family, model) if response.classes or second else family

    try:
        own = learn_roles(formula, response, own, table, second)
        learn = partial(learn_model, formula, bool(intercept), response, own, most, second)
        structured = formula and (formula.groups or formula.has_smooths)
        plain = not (penalised or structured or family.is_linear or family.estimates_power)
        trial = Trial.of(table, learn, fitted) if plain else None
        model, scan = learn(table, trial)
    except BaseException:
        if watcher is not None:
            watcher.close()
        raise
    first = trial.first_pass(model, scan.beside) if trial else None
    return Prepared(fitted(model), model, table, scan.dropped, scan.sample, watcher, first)
