"""Levels that a fit has not seen, inside a function that learnt levels, such as `interaction`."""

from typing import Any

import numpy as np

from likely._types import Flags
from likely.data.bases import Columns, Splines
from likely.data.columns import missing_rows
from likely.data.encoding import FormulaEncoder, value_of
from likely.data.evaluation import evaluate, in_any
from likely.data.factors import Factor
from likely.data.frames import Frame
from likely.data.functions.levels import as_factor

_UNKNOWN = "\0unseen"


def neutralise(encoder: FormulaEncoder, frame: Frame) -> None:
    """Makes each variable add nothing to the linear predictor in the rows where it meets one."""
    values = {}
    for variable in encoder.formula.variables if encoder.learnt_levels else ():
        new = []
        for call in variable.tree.walk():
            learnt = encoder.states.get(call.key, {}).get("levels", ())
            for argument, known in zip(call.arguments, learnt, strict=False):
                if known is not None:
                    factor = as_factor(evaluate(argument, frame, encoder.states))
                    new.append(factor.look_up(factor.find(known) < 0, False))
        if (rows := in_any(new)) is not None and rows.any():
            absent = in_any(missing_rows(frame.column(name)) for name in variable.columns)
            rows = rows if absent is None else rows & ~absent
            values[variable.key] = _neutral(value_of(variable, frame, encoder.states), rows)
    frame.memo.update(values)


def _neutral(value: Any, rows: Flags) -> Any:
    """Numbers become 0, and a factor gets a level that no fit knows."""
    if isinstance(value, Factor):
        codes = np.where(rows, np.intc(len(value.levels)), value.codes)
        return Factor(codes, [*value.levels, _UNKNOWN])
    if isinstance(value, Splines):
        margins = [each._replace(x=np.where(rows, 0.0, each.x)) for each in value.block.margins]
        return Splines(value.block._replace(margins=margins, multiplier=~rows * 1.0))
    if isinstance(value, Columns):
        return Columns(np.where(rows[:, None], 0.0, value.values))
    return np.where(rows, 0.0, value)
