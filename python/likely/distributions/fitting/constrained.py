"""Maxima of a fitted likelihood under constraints, for tests and for profiles of functions."""

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from likely._types import Flags, Floats
from likely.distributions.fitting.differences import numerical_hessian
from likely.distributions.fitting.optimise import maximise
from likely.errors import ConvergenceError
from likely.results.profile import profile_limit


class Likelihood(NamedTuple):
    """A fit, as far as these searches need it."""

    coef: Floats
    loglik: float
    cov: Floats
    low: Floats
    high: Floats
    #: The highest log-likelihood with the parameters at these places held, and where it is.
    best_given: Callable[[Mapping[int, float]], tuple[float, Floats]]

    def at(self, coef: Floats) -> float:
        return self.best_given(dict(enumerate(coef.tolist())))[0]


def under_hypothesis(model: Likelihood, rows: Floats, targets: Floats) -> tuple[float, Floats]:
    """The maximum where `rows @ coef` equals `targets`."""
    from scipy.linalg import qr

    if (np.count_nonzero(rows, axis=1) == 1).all():
        places = np.abs(rows).argmax(axis=1)
        return model.best_given(dict(zip(places.tolist(), targets / rows.sum(axis=1), strict=True)))
    # Some parameters follow from the hypothesis, and the search is over the others.
    cov = np.nan_to_num(model.cov)
    order = qr(rows * np.sqrt(cov.diagonal() + 1e-300), pivoting=True)[2]
    solved, free = order[: len(rows)], np.isin(np.arange(len(cov)), order[len(rows) :])

    def completed(coef: Floats) -> Floats:
        coef = coef.copy()
        coef[solved] = np.linalg.solve(rows[:, solved], targets - rows[:, free] @ coef[free])
        return coef

    def loglik(coef: Floats) -> float:
        return model.at(completed(coef))

    pull = np.linalg.lstsq(rows @ cov @ rows.T, targets - rows @ model.coef)[0]
    guesses = [model.coef + share * cov @ rows.T @ pull for share in (1, 0.5, 0)]
    guesses += [model.coef * factor for factor in (0.5, 2, 0.01, 100)]
    inside = (x for x in guesses if ((x >= model.low) & (x <= model.high))[free].all())
    start = max(inside, key=loglik)
    if loglik(start) == -math.inf:
        raise ConvergenceError(
            "No parameters were found that meet the hypothesis and suit the data."
        )
    low, high = np.where(free, model.low, -math.inf), np.where(free, model.high, math.inf)
    optimum = maximise(loglik, start, low, high, free)
    return optimum.value, completed(optimum.x)


@np.errstate(all="ignore")
def score_statistic(model: Likelihood, null: Floats, information: Floats | None) -> float:
    """Rao's, with the observed information unless given one. NaN if that is not positive."""
    steps = np.diag(0.1 * np.sqrt(model.cov.diagonal()))
    if not np.isfinite([*null, *steps.flat]).all():
        return math.nan
    local = numerical_hessian(model.at, null, model.at(null), steps, accurate=True)
    curvatures, directions = local.curvatures, local.directions
    if information is not None:
        curvatures, directions = np.linalg.eigh(local.basis.T @ information @ local.basis)
    statistic = ((directions.T @ local.gradient) ** 2 / curvatures).sum()
    return float(statistic) if curvatures.min() > 0 else math.nan


def function_limits(
    model: Likelihood,
    function: Callable[[Floats], float],
    unit: float,
    critical: float,
    free: Flags,
    inverted: Flags,
) -> list[float]:
    """The least and greatest values of `function` that the likelihood ratio does not reject.

    A penalty pulls the function towards a target. Whatever value it settles at, no parameters with
    that value are more likely, so each target gives an exact point of the profile. `unit` is about
    the function's standard error. `inverted` parameters may be infinite, and are searched as 1 / x.
    """

    def flipped(x: Floats) -> Floats:
        return np.where(inverted, 1 / x, x)

    centre = function(model.coef)
    found: dict[float, Floats] = {}

    def rise(target: float) -> float:
        def penalised(x: Floats) -> float:
            if not (loglik := model.at(flipped(x))) > -math.inf:
                return -math.inf
            # The function may grow as an exponential, which would make the penalty ever stiffer.
            miss = 3 * np.arcsinh((function(flipped(x)) - centre) / (3 * unit)) - target
            return float(np.nan_to_num(loglik - 5 * miss * miss, nan=-math.inf, neginf=-math.inf))

        start = found[min(found, key=lambda known: abs(known - target))]
        found[target] = maximise(penalised, start, model.low, model.high, free, value_only=True).x
        return 2 * (model.loglik - model.at(flipped(found[target])))

    limits = []
    with np.errstate(all="ignore"):
        found[0.0] = flipped(model.coef)
        for side in (-1, 1):
            # Past this target the function has overflowed.
            target = profile_limit(rise, 0.0, critical, critical, side * 2000.0)
            reached = abs(target) < 2000 and rise(target) > 0.99 * critical**2
            limits.append(function(flipped(found[target])) if reached else side * math.inf)
    return limits
