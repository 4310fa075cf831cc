"""Profile-likelihood intervals of the coefficients."""

import functools
import itertools
import math
from collections.abc import Callable

import numpy as np

from likely._native import core
from likely._types import Floats
from likely.errors import ConvergenceError
from likely.regression.inference.nested import constrained, is_interior, objective, problem_of
from likely.regression.maximum import require_found
from likely.regression.members import unit_rows
from likely.regression.wald_fit import WaldFit
from likely.results.profile import profile_limit
from likely.results.wald import critical_value

# BLAS keeps a product of this size on one thread. Its others would spin through the next passes.
_MOST_PRODUCTS = 1 << 18


def profile(fit: WaldFit, level: float, places: list[int]) -> Floats:
    fit._require_likelihood("A profile interval")
    critical = critical_value(level)
    if not fit._scale > 0:
        return np.full((len(places), 2), np.nan)
    if fit._family.is_linear:
        return fit.coef[places, None] + critical * np.outer(fit.se[places], [-1, 1])
    limits = np.full((len(fit.coef), 2), np.nan)
    wanted = sorted(set(places) - set(fit._maximum.dropped))
    together = max(_MOST_PRODUCTS // (4 * len(fit.coef) ** 2 + 1), 1)
    for first in range(0, len(wanted), together):
        own = wanted[first : first + together]
        limits[own] = _solve(fit, own, critical)
    for j, side in itertools.product(wanted, (0, 1)):
        if np.isnan(limits[j, side]):
            limits[j, side] = _limit(fit, j, critical, math.inf if side else -math.inf)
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
    failures: list[float] = []
    limit = _search(fit, j, profile_rise(fit, j, failures), critical, bound)
    if any(math.isclose(value, limit, rel_tol=1e-8) for value in failures):
        raise ConvergenceError(f"The profile of {fit.names[j]} has no fit at {limit:g}.")
    return limit


@np.errstate(all="ignore")
def _solve(fit: WaldFit, places: list[int], critical: float) -> Floats:
    """The limits from a few passes for the score alone; NaN where a profile is far from a parabola.

    Each step goes to the limit of a quadratic model of the deviance (Venzon and Moolgavkar, 1988),
    whose curvature is the fit's, with BFGS updates. The arrays have a row for each open limit.
    """
    maximum, problem = fit._maximum, problem_of(fit)
    family, basis, limits = problem.family, maximum.basis, np.full((len(places), 2), np.nan)
    if problem.firth or family.estimates_extras or family.zeros or not is_interior(fit):
        return limits
    if maximum.absorbed is not None:
        return limits
    rows = basis.rows_from_design(unit_rows(places, len(fit.coef)).T).T.repeat(2, axis=0)
    start, (low, high) = basis.from_centred(maximum.coef), family.native.domain

    def evaluate(coef: Floats) -> tuple[Floats, float]:
        sums = problem.rows.sums(core.glm.Request(family.native, basis, "basis", coef))
        return sums.score, sums.deviance if low < sums.eta[0] and sums.eta[1] < high else math.nan

    left, moves, scores = np.arange(limits.size), np.zeros_like(rows), np.zeros_like(rows)
    deviances = np.full(limits.size, maximum.deviance)
    target = maximum.deviance + critical**2 * fit.dispersion
    history = np.empty((0, 2, *rows.shape))
    for _ in range(12):
        ascent, pull = _apply_inverse(maximum.inverse, history, np.stack([scores, rows]))
        square = (target - deviances + np.vecdot(scores, ascent)) / np.vecdot(rows, pull)
        multipliers = (np.sqrt(np.where(square > 0, square, np.nan)) * (left % 2 * 2 - 1))[:, None]
        steps = ascent + multipliers * pull
        moves = moves + steps
        # The error of a limit is of the order of this square, in standard errors.
        errors = np.vecdot(steps, scores + multipliers * rows) / fit.dispersion
        limits.flat[left] = np.where(errors < 1e-8, np.vecdot(rows, moves), np.nan)
        changes = np.full_like(scores, np.nan)
        for k in np.flatnonzero(errors >= 1e-8).tolist():
            score, deviances[k] = evaluate(start + moves[k])
            changes[k], scores[k] = scores[k] - score, score
        curvatures = np.vecdot(steps, changes)
        if not (kept := (curvatures > 0) & np.isfinite(curvatures + deviances)).any():
            break
        history = np.concatenate([history, [[steps, changes]]])[:, :, kept]
        left, rows, moves, scores, deviances = (
            each[kept] for each in (left, rows, moves, scores, deviances)
        )
    return np.asarray(fit.coef[places, None] + limits)


def _apply_inverse(inverse: Floats, history: Floats, to: Floats) -> Floats:
    """By the BFGS recursion, over the steps and the decreases in the score that they brought."""
    if not len(history):
        return (to.reshape(-1, to.shape[-1]) @ inverse).reshape(to.shape)
    steps, changes = history[-1]
    curvatures = np.vecdot(steps, changes)[:, None]
    shares = np.vecdot(steps, to)[..., None] / curvatures
    inner = _apply_inverse(inverse, history[:-1], to - changes * shares)
    return np.asarray(inner + steps * (shares - np.vecdot(changes, inner)[..., None] / curvatures))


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
