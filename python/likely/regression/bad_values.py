"""Finds the value that the core refused. The core checks at full speed, and this only explains."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from likely._types import Array, Flags
from likely.data.arrays import first_cell, row_number
from likely.data.bases import Columns
from likely.data.design.model import OFFSETS, WEIGHTS, Batch, complete_rows, refuse_missing
from likely.data.encoding import FormulaEncoder, value_of
from likely.data.evaluation import evaluate, missing
from likely.data.expressions import Variable
from likely.data.factors import Factor
from likely.errors import InputError
from likely.regression.families import Family

_LARGEST, _SMALLEST = 1e120, 1e-120


def _within(bad: Array, rows: Flags | None) -> Flags:
    return bad if rows is None else bad & rows.reshape(-1, *[1] * (bad.ndim - 1))


def _check_values(name: str, values: Any, rows: Flags | None, *, computed: bool = False) -> None:
    if isinstance(values, Factor) or values.dtype.kind != "f":
        return
    if not isinstance(values, np.ndarray):
        entries = values.tocoo()
        bad = ~(np.abs(entries.data) <= _LARGEST) & (True if rows is None else rows[entries.row])
        for at in np.flatnonzero(bad)[:1]:
            cell = f"{name}[{row_number(entries.row[at])}, {entries.col[at]}]"
            raise InputError(f"{cell} is {entries.data[at]}, but it must be finite. Fix that row.")
        return
    bad = _within(~(np.abs(values) <= np.float64(_LARGEST)), rows)
    if not bad.any():
        return
    cell = first_cell(name, values, bad)
    if cell.endswith("NaN") and not computed:
        refuse_missing(cell.removesuffix(" is NaN"))
    raise InputError(
        f"{cell}, but it must be finite and within ±{_LARGEST:g}. Fix or remove that row."
    )


def _check_inputs(variable: Variable, batch: Batch, used: Flags | None) -> None:
    """A column's value is at fault only in the rows where it spoils a variable."""
    frame, states = batch.frame, batch.model.roles.states
    # Dates may name groups, so they are not refused here.
    value = evaluate(variable.tree, frame, states)
    if isinstance(value, Factor):
        return
    value = value.values if isinstance(value, Columns) else value[:, None]
    spoilt = _within(np.asarray(~(np.abs(value) <= np.float64(_LARGEST)).all(axis=1)), used)
    if spoilt.any():
        for name in variable.columns:
            _check_values(name, frame.column(name), spoilt)
        if (absent := missing(variable.tree, frame, states)) is not None:
            _check_values(variable.text, np.where(absent, np.nan, 0), spoilt)


def _variables(batch: Batch) -> Iterator[tuple[str, Any]]:
    encoder = batch.model.encoder
    if not isinstance(encoder, FormulaEncoder):
        return
    for variable in (*encoder.formula.variables, *encoder.formula.offsets):
        value = value_of(variable, batch.frame, encoder.states)
        yield variable.text, value.values if isinstance(value, Columns) else value


def _refuse(
    bad: Flags | None, rows: Flags | None, name: str, values: Array, need: str, remedy: str
) -> None:
    if bad is not None and (bad := _within(bad, rows)).any():
        raise InputError(f"{need}, but {first_cell(name, values, bad)}. {remedy}")


def diagnose(batch: Batch, family: Family) -> int:
    """Raises for the first bad value among the rows of a fit, or else counts those rows."""
    model, frame, columns = batch.model, batch.frame, batch.columns
    roles, used = model.roles, model.roles.used(batch.frame)
    for role in (each for each in WEIGHTS if each in roles.places):
        name, values = roles.label(role), columns[role]
        _check_values(name, values, used)
        _refuse(values < 0, batch.keep, name, values, f"{role} must be >= 0", "Fix that row.")
    for name in filter(None, roles.places.values()):
        _check_values(name, frame.column(name), used)
    for variable in roles.variables:
        _check_inputs(variable, batch, used)
    for name, values in frame.given.items():
        _check_values(name, values, used)
    for name, values in (*_variables(batch), (model.response_label, model.response(frame))):
        _check_values(name, values, used, computed=True)
    if "exposure" in columns:
        values, remedy = columns["exposure"], "Remove the rows that have none."
        _refuse(values <= 0, used, roles.label("exposure"), values, "exposure must be > 0", remedy)
    bad, allowed = family.outside_range(columns["y"], columns.get("trials"))
    need, remedy = f"family={family.name!r} needs {allowed}", "Recode it or choose another family."
    _refuse(
        bad,
        batch.keep if "trials" in columns else used,
        model.response_label,
        columns["y"],
        need,
        remedy,
    )
    return batch.count if used is None else int(used.sum())


def require_middle_classes(batch: Batch) -> None:
    """Of one group's ordered classes. Nothing keeps the thresholds of an empty one in order."""
    present = np.unique(batch.only_used(batch.columns["y"])).astype(int).tolist()
    for k in range(min(present, default=0), max(present, default=0)):
        if k not in present and batch.model.classes:
            raise InputError(
                f"It has no row of the class {batch.model.classes[k]!r}, so the thresholds that "
                "family='ordinal' shares with by= do not exist. Fit it alone, or merge classes."
            )


def unexplained() -> InputError:
    return InputError(
        f"A column or a product of columns or weights is out of scale: its largest magnitude must "
        f"lie between {_SMALLEST:g} and {_LARGEST:g}. Change its units."
    )


def check_prediction(batch: Batch, blank: Flags) -> None:
    """Raises unless each row without a prediction has a missing value to explain it."""
    frame, roles = batch.frame, batch.model.roles
    named = [*batch.model.encoder.columns, *filter(None, map(roles.places.get, OFFSETS))]
    inputs = {name: frame.column(name) for name in named} | frame.given
    complete = complete_rows(inputs.values())
    rows = _within(_within(blank, complete), batch.keep)
    if isinstance(encoder := batch.model.encoder, FormulaEncoder):
        for variable in encoder.formula.variables:
            if rows.any() and (absent := missing(variable.tree, frame, encoder.states)) is not None:
                rows = rows & ~absent
    if not rows.any():
        return
    for name, values in (*inputs.items(), *_variables(batch)):
        _check_values(name, values, rows, computed=True)
    if "exposure" in batch.columns:
        values = batch.columns["exposure"]
        _refuse(
            values < 0,
            rows,
            roles.label("exposure"),
            values,
            "exposure must be >= 0",
            "Fix that row.",
        )
