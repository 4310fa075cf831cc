"""The dose at which a response has a given probability, in the dose's own units."""

import math
from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from likely._types import Floats
from likely.data.design.model import OFFSETS, Batch
from likely.data.encoding import FormulaEncoder
from likely.data.frames import Frame
from likely.errors import InputError, listing, suggestion
from likely.regression.base import RegressionFit
from likely.results.wald import Estimate, critical_value, derivative

if TYPE_CHECKING:
    from likely.regression.fit import GLMFit

_POWERS = np.logspace(-30, 30, 1201)
_EVERYWHERE = np.concatenate([-_POWERS[::-1], [0], _POWERS])


def inputs(fit: RegressionFit) -> list[str]:
    model = fit._model
    own = model.encoder.columns if model.encoder.formula else model.encoder.terms
    return [*own, *(model.roles.label(role) for role in OFFSETS if role in model.roles.places)]


def batch_along(fit: RegressionFit, column: str, values: Any, at: Mapping[str, Any]) -> Batch:
    """Rows that differ in one column alone."""
    model = fit._model
    columns = {name: np.full(len(values), value) for name, value in at.items()} | {column: values}
    frame = Frame(columns)
    if model.encoder.formula is None:
        frame.give("X", np.column_stack([frame.numbers(name) for name in model.encoder.terms]))
    for role in OFFSETS:
        if model.roles.places.get(role, "") is None:
            frame.give(role, columns[role])
    return model.for_prediction(frame)


def observed_range(fit: RegressionFit, column: str) -> tuple[float, float]:
    encoder = fit._model.encoder

    def work(batch: Batch) -> tuple[float, float]:
        frame = batch.frame
        if column in frame.names:
            values: Any = frame.numbers(column)
        elif column in frame.given:
            values = frame.given[column]
        else:
            values = frame.given["X"][:, [list(encoder.terms).index(column)]]
        values = batch.only_used(values.toarray() if hasattr(values, "toarray") else values).astype(
            float
        )
        return values.min(initial=math.inf), values.max(initial=-math.inf)

    return fit._data.reduce(work, lambda a, b: (min(a[0], b[0]), max(a[1], b[1])))


def check_held(fit: RegressionFit, column: str, at: Mapping[str, Any]) -> None:
    """Raises unless `at` gives one value for each input of the model but `column`."""
    known = inputs(fit)
    for name in (column, *at):
        if name not in known:
            raise InputError(f"The model does not use {name!r}. {suggestion(name, known)}")
    if needed := [name for name in known if name != column and name not in at]:
        raise InputError(f"The model has other predictors. Give at= a value for {listing(needed)}.")
    if any(np.ndim(value) or value is None or value != value for value in at.values()):
        raise InputError("at= must give one value for each of the other predictors.")


def effective_dose(
    fit: "GLMFit", column: str, p: float, at: Mapping[str, Any], level: float
) -> Estimate:
    from scipy.optimize import brentq

    if fit._family.distribution != "binomial":
        raise InputError(f"dose needs a binomial fit, but the family is {fit.family!r}.")
    if not (isinstance(p, Real) and 0 < p < 1):
        raise InputError(f"p must be one probability between 0 and 1, but it is {p!r}.")
    if not isinstance(at, Mapping):
        raise InputError("at= must be a dict, with a value for each of the other predictors.")
    check_held(fit, column, at)
    encoder = fit._model.encoder
    if isinstance(encoder, FormulaEncoder) and any(
        v.label == column and encoder.codings[v.key].levels for v in encoder.formula.variables
    ):
        raise InputError(f"A dose must be numeric, but {column!r} is categorical in the model.")
    predictor, target = (
        replace(fit._predictor(), covariance=fit._covariance),
        fit._family.native.link(p),
    )

    def excess(doses: Any) -> Floats:
        return (
            predictor.predict(batch_along(fit, column, np.atleast_1d(doses), at), "link", True)
            - target
        )

    def roots(grid: Floats, height: float = 0.0) -> list[float]:
        values = np.where(np.isfinite(found := excess(grid) - height), found, np.nan)
        crossed = np.flatnonzero(
            (np.sign(values[:-1]) * np.sign(values[1:]) < 0) | (values[:-1] == 0)
        )
        near = [
            brentq(
                lambda x: np.nan_to_num(excess(x)[0] - height),
                grid[k],
                grid[k + 1],
                xtol=1e-300,
                rtol=1e-15,
                disp=False,
            )
            for k in crossed[:20]
        ]
        # A change of sign may be a pole or a jump.
        return [float(x) for x in near if abs(excess(x)[0] - height) < 1e-6]

    doses = roots(_EVERYWHERE)
    if len(doses) != 1 and fit._rows is not None:
        doses = roots(np.linspace(*observed_range(fit, column), 1001)) or doses
    if len(doses) != 1:
        how = (
            f"at several doses, {listing(float(f'{d:.6g}') for d in doses)}"
            if doses
            else "at no dose"
        )
        hint = " Under separation, use firth=True." if fit.status == "separated" else ""
        raise InputError(f"The fitted probability is {p:g} {how}.{hint}")
    [value] = doses
    spread = math.sqrt(
        max(
            predictor.describe(batch_along(fit, column, np.array([value]), at), "variance")[0, 0], 0
        )
    )
    slope = derivative(
        lambda step: excess(value + step)[0],
        2.0 ** math.floor(math.log2(max(abs(value), 1e-6) / 16)),
    )
    se = spread / abs(slope) if slope else math.inf
    critical = critical_value(level, fit._df)

    def limit(side: int) -> float:
        """The predictor's own limit, carried back along the curve as far as that keeps its way."""
        plain = value + side * critical * se
        if not 0 < se < math.inf:
            return plain
        grid = np.hstack([value, _EVERYWHERE[side * _EVERYWHERE > side * value][::side]])
        rise = math.copysign(critical * spread, side * slope)
        # Where the predictor stops being defined, ever finer grids close in on that edge.
        for _ in range(9):
            shares = excess(grid) / rise
            ends = np.flatnonzero(~(shares[1:] > shares[:-1] - 1e-9) | (shares[1:] >= 1))
            if not len(ends):
                return side * math.inf
            last = ends[0]
            if np.isfinite(shares[last + 1]):
                return next(iter(roots(grid[last : last + 2], rise)), plain)
            grid = np.linspace(grid[last], grid[last + 1], 65)
        return float(grid[0])

    return Estimate(value, se, limit(-1), limit(1), level)
