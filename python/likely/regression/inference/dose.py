"""The dose at which a response has a given probability, in the dose's own units."""

import math
from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from likely._types import Floats
from likely.data.design.model import Batch
from likely.errors import InputError, listing
from likely.regression.inference.grid import Grid, held_values, summaries
from likely.regression.inference.inputs import Inputs
from likely.regression.predictor import Design
from likely.regression.wald_fit import WaldFit
from likely.results.wald import Estimate, critical_value, derivative

_POWERS = np.logspace(-30, 30, 1201)
_EVERYWHERE = np.concatenate([-_POWERS[::-1], [0], _POWERS])


def effective_dose(
    fit: WaldFit, column: str, p: float, at: Mapping[str, Any], level: float
) -> Estimate:
    from scipy.optimize import brentq

    if fit._family.distribution != "binomial":
        raise InputError(f"dose needs a binomial fit, but the family is {fit.family!r}.")
    if not (isinstance(p, Real) and 0 < p < 1):
        raise InputError(f"p must be one probability between 0 and 1, but it is {p!r}.")
    inputs = Inputs.typical(fit._model, at if isinstance(at, Mapping) else ())
    column, held = inputs.resolve(column), held_values(inputs, at)
    held.pop(column, None)
    known = {column, *held}
    if needed := [n for n in inputs.columns if n not in known and inputs.bands(n) not in known]:
        raise InputError(f"The model has other predictors. Give at= a value for {listing(needed)}.")
    if inputs.levels(column) is not None or inputs.bands(column):
        raise InputError(f"A dose must be numeric, but {column!r} is categorical in the model.")
    predictor, target = (
        replace(fit._predictor(), covariance=fit._covariance),
        fit._family.native.link(p),
    )

    def rows_at(doses: Any) -> Batch:
        # Some doses lie outside any bands of the formula, and there the curve is undefined.
        grid = Grid.along(inputs, column, np.atleast_1d(doses), held)
        return grid.batch(unseen="nan" if inputs.in_derived(column) else "raise")

    def excess(doses: Any) -> Floats:
        return predictor.predict(rows_at(doses), "link", True) - target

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
        seen = summaries(fit, [column])[column]
        doses = roots(np.linspace(seen.low, seen.high, 1001)) or doses
    if len(doses) != 1:
        how = (
            f"at several doses, {listing(float(f'{d:.6g}') for d in doses)}"
            if doses
            else "at no dose"
        )
        hint = " The fit is separated: see its summary." if fit.status == "separated" else ""
        raise InputError(f"The fitted probability is {p:g} {how}.{hint}")
    [value] = doses
    spread = math.sqrt(max(predictor.describe(rows_at(value), "variance")[0, 0], 0))
    slope = derivative(
        lambda step: excess(value + step)[0],
        2.0 ** math.floor(math.log2(max(abs(value), 1e-6) / 16)),
    )
    se = spread / abs(slope) if slope else math.inf
    gradient = predictor.in_basis(Design.of(rows_at(value), predictor.basis[0]).matrix())
    critical = float(critical_value(level, fit._reference_df(gradient)[0]))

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
