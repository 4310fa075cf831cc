"""Smaller models within a fit, on which its intervals and tests rest."""

import math

import numpy as np

from likely._types import Floats
from likely.regression.maximum import Maximum, Problem
from likely.regression.separation import maximise
from likely.regression.wald_fit import WaldFit


def problem_of(fit: WaldFit) -> Problem:
    """Smaller models hold theta at its estimate, as in R."""
    return Problem(fit._data, fit._family.holding_theta(), bool(fit._settings.get("firth")), False)


def objective(fit: WaldFit, maximum: Maximum) -> float:
    """The deviance, less Firth's penalty if the fit has it."""
    return maximum.deviance - (maximum.log_determinant if fit._settings.get("firth") else 0.0)


def is_interior(fit: WaldFit) -> bool:
    return fit._maximum.cone is None and not fit._on_boundary


def constrained(fit: WaldFit, rows: Floats, targets: Floats, near: Floats | None = None) -> Maximum:
    """The best fit with `rows @ coef == targets` and with the aliased coefficients at 0."""
    maximum = fit._maximum
    aliased = set(maximum.dropped)
    wanted = [j not in aliased for j in range(len(maximum.magnitudes))] if aliased else []
    constraints = maximum.basis.centre_rows(rows.T).T
    problem = problem_of(fit)._replace(wanted=wanted, constraints=constraints, targets=targets)
    if near is None and (is_interior(fit) or fit._family.native.domain == (-math.inf, math.inf)):
        near = maximum.coef
    # Holding finite coefficients leaves the same rows separated, and adds none. But extra zeros
    # that had vanished may return.
    if fit._family.zeros != "zero" and np.isfinite(fit.coef[rows.any(axis=0)]).all():
        found = problem.solve(near, maximum.separating, separation_ruled_out=True)
        if found.status != "failed":
            return found._replace(separating=maximum.separating)
    return maximise(problem, near if maximum.separating is None else None)


def likelihood_ratio(fit: WaldFit, rise: float) -> float:
    """R's statistic for a rise in deviance: scaled, or with the Gaussian variance profiled out."""
    with np.errstate(all="ignore"):
        if fit.family == "gaussian" and not fit._is_perfect:
            return float(fit.nobs * np.log1p(np.divide(rise, fit.deviance)))
        return float(np.divide(rise, fit._scale))
