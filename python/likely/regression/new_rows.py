"""Rows that a fit has not seen: where their offsets are, and the forms in which they come."""

import os
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from likely._types import Array
from likely.data.arrays import is_number
from likely.data.containers import is_pandas
from likely.data.design.model import OFFSETS, Batch, Model, Roles
from likely.data.frames import Frame, is_frame
from likely.data.sources import is_streamed, open_table
from likely.data.streams import Stream
from likely.errors import InputError


@dataclass
class NewRows:
    """A model whose roles are those of new data.

    Attributes:
        constants: The roles that were given as one number for all rows.
    """

    model: Model
    constants: Mapping[str, Any]

    def read(self, frame: Frame, without: Collection[str] = ()) -> Frame:
        """Readies a frame, which need not hold the columns `without`."""
        frame.read([name for name in self.model.roles.columns if name not in without])
        if frame.rows is None:
            frame.column(next(iter(frame.names), "of any name"))
        for role, value in self.constants.items():
            frame.give(role, np.full(frame.rows or 0, value))
        return frame


def open_new_rows(
    model: Model, data: Any, roles: Mapping[str, Any], beside: Mapping[str, Any] = {}
) -> tuple[NewRows, Frame | Stream]:
    """Each of `roles` is a column's name, an array, a number, or None for the fit's own column.

    `beside` holds further arrays.
    """
    formula, columns = model.encoder.formula, model.encoder.columns
    if passed := {role for role in OFFSETS if roles.get(role) is not None}:
        fitted, written = model.roles.places.keys() & OFFSETS, bool(formula and formula.offsets)
        _refuse_doubling(passed, fitted, written)
        if formula and written and "offset" in passed - fitted:
            model = replace(model, formula_offsets=False)
            columns = replace(formula, offsets=()).predictors
    places: dict[str, str | None] = {}
    given: dict[str, Any] = dict(beside)
    constants: dict[str, Any] = {}
    for role, value in roles.items():
        value = model.roles.places.get(role) if value is None else value
        if isinstance(value, str):
            places[role] = value
        elif value is not None:
            places[role] = None
            (constants if is_number(value) else given)[role] = value
        elif role in model.roles.places:
            raise InputError(f"The fit had {role}= as an array, so prediction needs it too.")
    data, given = _as_table(model, data, given)
    own = replace(model, roles=Roles(places, [*columns, *filter(None, places.values())], False))
    return NewRows(own, constants), open_table(data, given)


def over_new_rows(
    model: Model,
    data: Any,
    offsets: Mapping[str, Any],
    work: Callable[[Batch], Any],
    like: Any,
    extra: Collection[str] = (),
) -> Any:
    """`work` on new data: one result, or one for each batch of a stream, with `extra` columns."""
    new, table = open_new_rows(model, data, offsets)

    def run(frame: Frame) -> Any:
        return work(new.model.for_prediction(new.read(frame)))

    if isinstance(table, Frame):
        return run(table)
    return table.map([*new.model.roles.columns, *extra] or table.names[:1], run, like)


def _refuse_doubling(passed: set[str], fitted: set[str], written: bool) -> None:
    """An exposure may well be meant to replace an offset, and an offset an exposure."""
    known = fitted | ({"offset"} if written else set())
    if known and not known & passed:
        [own], [other] = known, passed
        raise InputError(
            f"The fit has an {own} but no {other}, so {other}= would come on top of that {own}. "
            f"Pass {own}= to replace it, where an offset is the log of an exposure; or pass both."
        )


def _as_table(model: Model, data: Any, given: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    formula = model.encoder.formula
    if formula is None:
        if isinstance(data, str | os.PathLike) or callable(data):
            raise InputError("The fit was made from a matrix, so prediction needs a matrix too.")
        return None, {"X": data, **given}
    if _is_record(data, formula.predictors):
        data = [data]
    if isinstance(data, list | tuple) and data and all(hasattr(row, "keys") for row in data):
        names = dict.fromkeys(name for row in data for name in row.keys())  # noqa: SIM118
        return {name: _column([row.get(name) for row in data]) for name in names}, given
    if isinstance(data, Mapping) and any(map(_is_single, data.values())):
        # As in pandas, a single value stands for every row.
        rows = next((len(v) for v in data.values() if not _is_single(v)), 1)
        return {k: _repeated(v, rows) if _is_single(v) else v for k, v in data.items()}, given
    if is_streamed(data) or is_frame(data) or getattr(getattr(data, "dtype", None), "names", None):
        return data, given
    if (
        formula.response is None
        and np.ndim(data) == 2
        and np.shape(data)[1] == len(formula.predictors)
    ):
        return dict(zip(formula.predictors, np.asarray(data).T, strict=True)), given
    raise InputError(f"Prediction needs a frame with the columns {list(formula.predictors)}.")


def _is_single(value: object) -> bool:
    return isinstance(value, str | bytes) or not hasattr(value, "__len__")


def _is_record(data: Any, columns: Collection[str]) -> bool:
    """Whether it is one row of a pandas frame."""
    series = is_pandas(data) and data.ndim == 1
    return series and any(str(label) in columns for label in data.index)


def _column(values: list[Any]) -> Array:
    """Each value keeps its own type, so None stays missing and a number does not become text."""
    return np.fromiter(values, dtype=object, count=len(values))


def _repeated(value: Any, rows: int) -> Array:
    return np.full(rows, value) if np.isscalar(value) else _column([value]).repeat(rows)
