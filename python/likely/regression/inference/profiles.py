"""Profile-likelihood intervals of the coefficients."""

import functools
import math
from collections.abc import Callable

import numpy as np

from likely._native import core
from likely._types import Floats
from likely.errors import ConvergenceError
from likely.regression.inference.nested import constrained, is_interior, objective, problem_of
from likely.regression.maximum import require_found
from likely.regression.wald_fit import WaldFit
from likely.results.profile import profile_limit
from likely.results.wald import critical_value


def profile(fit: WaldFit, level: float, places: list[int]) -> Floats:
    fit._require_likelihood("A profile interval")
    critical = critical_value(level)
    if not fit._scale > 0:
        return np.full((len(places), 2), np.nan)
    if fit._family.is_linear:
        return fit.coef[places, None] + critical * np.outer(fit.se[places], [-1, 1])
    limits = np.full((len(fit.coef), 2), np.nan)
    for j in set(places) - set(fit._maximum.dropped):
        limits[j] = [_limit(fit, j, critical, bound) for bound in (-math.inf, math.inf)]
    return limits[places]


def profile_rise(
    fit: WaldFit, j: int, failures: list[float] | None = None
) -> Callable[[float], float]:
    """Twice the log-likelihood that is lost by holding coefficient `j` at a value.

    Given `failures`, a fit that stops short enters it there, and gives an upper bound.
    """
    estimate, maximum = float(fit.coef[j]), fit._maximum
    row, best = np.eye(1, len(fit.coef), j), objective(fit, maximum)
    warm = math.isfinite(estimate) and is_interior(fit)
    # The fits so far, from which the next one starts by interpolation.
    trace = {estimate: maximum.coef}
    if warm:
        slope = maximum.basis.to_centred(maximum.inverse @ maximum.basis.rows_from_design(row[0]))
        nudge = 1e-3 * float(fit.se[j])
        trace[estimate + nudge] = maximum.coef + nudge / maximum.unscaled[j, j] * slope

    def rise(value: float) -> float:
        near = None
        if warm and len(trace) > 1:
            a, b = sorted(trace, key=lambda known: abs(known - value))[:2]
            near = trace[a] + (value - a) / (b - a) * (trace[b] - trace[a])
        found = constrained(fit, row, np.array([value]), near)
        if found.status == "infeasible":
            return math.inf
        if found.status == "converged":
            trace[value] = found.coef
        risen = (objective(fit, found) - best) / fit.dispersion if len(found.coef) else math.inf
        if found.status == "failed" and failures is not None:
            failures.append(value)
        else:
            require_found(found, fit._family)
        return risen

    return rise


def _limit(fit: WaldFit, j: int, critical: float, bound: float) -> float:
    """A fit far past the limit may fail at no cost, but not one at the limit itself."""
    if (solved := _solve(fit, j, critical, bound)) is not None:
        return solved
    failures: list[float] = []
    limit = _search(fit, j, profile_rise(fit, j, failures), critical, bound)
    if any(math.isclose(value, limit, rel_tol=1e-8) for value in failures):
        raise ConvergenceError(f"The profile of {fit.names[j]} has no fit at {limit:g}.")
    return limit


def _solve(fit: WaldFit, j: int, critical: float, bound: float) -> float | None:
    """The limit from a few passes for the score alone, if the profile is near enough to a parabola.

    Each step goes to the limit of a quadratic model of the deviance (Venzon and Moolgavkar, 1988),
    whose curvature is the fit's, with BFGS updates.
    """
    maximum, problem = fit._maximum, problem_of(fit)
    family, basis = problem.family, maximum.basis
    if problem.firth or family.estimates_extras or family.zeros or not is_interior(fit):
        return None
    if maximum.absorbed is not None:
        return None
    row = basis.rows_from_design(np.eye(1, len(fit.coef), j)[0])
    start = basis.from_centred(maximum.coef)
    coef, score, deviance = start, np.zeros(len(start)), maximum.deviance
    target = deviance + critical**2 * fit.dispersion
    low, high = family.native.domain
    history: list[tuple[Floats, Floats]] = []
    for _ in range(12):
        ascent, pull = _apply_inverse(maximum.inverse, history, np.column_stack([score, row])).T
        square = (target - deviance + score @ ascent) / (row @ pull)
        if not square > 0:
            return None
        multiplier = math.copysign(math.sqrt(square), bound)
        step = ascent + multiplier * pull
        coef = coef + step
        # The error of the limit is of the order of this square, in standard errors.
        if step @ (score + multiplier * row) < 1e-8 * fit.dispersion:
            return float(fit.coef[j] + row @ (coef - start))
        sums = problem.rows.sums(core.glm.Request(family.native, basis, "basis", coef))
        change = score - sums.score
        if not (low < sums.eta[0] and sums.eta[1] < high and 0 < step @ change < math.inf):
            return None
        history.append((step, change))
        score, deviance = sums.score, sums.deviance
    return None


def _apply_inverse(inverse: Floats, history: list[tuple[Floats, Floats]], to: Floats) -> Floats:
    """By the BFGS recursion, over the steps and the decreases in the score that they brought."""
    if not history:
        return inverse @ to
    step, change = history[-1]
    shares = step @ to / (step @ change)
    inner = _apply_inverse(inverse, history[:-1], to - np.outer(change, shares))
    return inner + np.outer(step, shares - change @ inner / (step @ change))


def _level_beyond(
    rise: Callable[[float], float], start: float, reach: float
) -> Callable[[float], float]:
    known = functools.cache(rise)
    return lambda value: known(min(max(value, start - reach), start + reach))


def _search(
    fit: WaldFit, j: int, rise: Callable[[float], float], critical: float, bound: float
) -> float:
    estimate, maximum = float(fit.coef[j]), fit._maximum
    if estimate == bound or math.isnan(estimate):
        return bound
    unit = 1 / maximum.magnitudes[j % len(maximum.magnitudes)]
    if math.isfinite(estimate):
        # On a boundary there is no standard error, but this still gives the scale.
        step = critical * math.sqrt(abs(maximum.unscaled[j, j]) * fit.dispersion)
        if not (is_interior(fit) or maximum.cone):
            step = max(step, 0.01 * unit)
        if fit._family.zeros == "zero":
            # Extra zeros can vanish, which leaves the profile level. At log odds of a thousand
            # their chance is 0 or 1 to the last digit, and fits further out only hunt in rounding.
            rise = _level_beyond(rise, estimate, max(1e3 * unit, 100 * step))
        return profile_limit(rise, estimate, step, critical, bound)
    start = 0.0
    while rise(start) >= critical**2:
        start = 2 * start + math.copysign(unit, estimate)
        if abs(start) > 1e18 * unit:
            raise ConvergenceError(f"The profile of {fit.names[j]} does not reach its limit.")
    return profile_limit(rise, start, max(unit, abs(start) / 2), critical, bound)
