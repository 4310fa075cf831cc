"""The Tweedie likelihood for a power between 1 and 2: its dispersion, and the power's estimate."""

import math
from dataclasses import dataclass, replace

import numpy as np

from likely._native import core
from likely._types import Floats
from likely.errors import ConvergenceError, DataWarning, InputError, warn
from likely.regression.families import Family
from likely.regression.maximum import Maximum, Problem, require_found
from likely.regression.rows import Rows
from likely.regression.separation import maximise
from likely.results.profile import profile_limit

#: The powers that an estimate may have, as in the core.
LEAST_POWER, MOST_POWER = 1.01, 1.999
# Below this the density has a peak at each of the first few numbers of claims.
SPIKED_POWER = 1.1


@dataclass(frozen=True)
class Likelihood:
    """At the means of a fit, as a function of the dispersion."""

    rows: Rows
    family: Family
    maximum: Maximum

    def _at(self, log_dispersion: float, rise: float) -> tuple[float, float, float]:
        """With its slope and its information, for a model whose deviance is larger by `rise`."""
        maximum, dispersion = self.maximum, math.exp(log_dispersion)
        native = replace(self.family, scale=dispersion).native
        coef = maximum.basis.from_centred(maximum.coef)
        sums = self.rows.sums(
            core.glm.Request(
                native,
                maximum.basis,
                "basis",
                coef,
                separating=maximum.separating,
                extras=True,
                effects=maximum.effects,
            )
        )
        lost = rise / 2 / dispersion
        return -sums.deviance / 2 - lost, sums.score[-1] + lost, sums.border[-1, -1] + lost

    def best(self, rise: float = 0.0) -> float:
        """The log-likelihood at the most likely dispersion. A fit prints and saves without it."""
        try:
            return self._search(rise)
        except (InputError, OSError) as error:
            warn(DataWarning(f"Tweedie's log-likelihood needs the rows, so it is NaN. {error}"))
            return math.nan

    def _search(self, rise: float) -> float:
        maximum = self.maximum
        if maximum.deviance + rise <= 0:
            return 0.0 if maximum.masked == maximum.rows else math.inf
        # The saddlepoint approximation gives the start.
        at, low, high = math.log((maximum.deviance + rise) / maximum.nobs), -math.inf, math.inf
        if (power := self.family.shape) < SPIKED_POWER:
            # Claims of nearly one size give the likelihood many peaks, about this far apart.
            width = max(math.sqrt((power - 1) / (2 - power)) / 3, 0.02)
            grid = at + np.arange(math.log(power - 1) / 2 - 1, 1, width)
            at = float(grid[np.argmax([self._at(each, rise)[0] for each in grid])])
            low, high = at - width, at + width
        for _ in range(200):
            value, slope, information = self._at(at, rise)
            if not math.isfinite(value + slope):
                break
            step = slope / information if information > 0 else math.copysign(1, slope)
            if not abs(step) > 1e-5 or high - low < 1e-10 or abs(at) > 600:
                return float(value + slope * step / 2 * (abs(step) < 1))
            low, high = (at, high) if slope > 0 else (low, at)
            at += min(max(step, -2), 2)
            at = at if low < at < high else (low + high) / 2
        return math.nan


def estimate_power(rows: Rows, family: Family) -> tuple[Family, Maximum, dict[str, float]]:
    """The fit at the most likely power, with the log-likelihood and the power's standard error."""
    first = require_found(maximise(Problem(rows, family, complete=False)), family)
    if not first.deviance > 1e-20 * first.pearson > 0:
        raise ConvergenceError(
            "The responses are fitted exactly, so they tell nothing of the power. Give power=."
        )
    joint = replace(family, scale=first.deviance / first.nobs, estimates_extras=True)
    # Without a start the solver begins on a sample, which saves passes of the dear density.
    start = None if rows.source.sample(len(first.coef)) else first.coef
    found = Problem(rows, joint).solve(start, first.separating, separation_ruled_out=True)
    # Counts have a higher peak at the least power, where every claim has a size of 1.
    edge = replace(joint, shape=LEAST_POWER, scale=1.0)
    if Likelihood(rows, edge, require_found(found, family))._at(0, 0)[0] > -found.deviance / 2:
        found = Problem(rows, edge).solve(found.coef, first.separating, separation_ruled_out=True)
    power = require_found(found, family).parameters[0]
    family = replace(family, shape=power)
    start = found.coef if first.separating is None else None
    maximum = require_found(maximise(Problem(rows, family), start), family)
    at_edge = not LEAST_POWER < power < MOST_POWER
    if at_edge and maximum.status == "converged":
        maximum = maximum._replace(status="boundary")
    error = math.nan if at_edge else math.sqrt(found.inverse_border[-2, 0])
    return family, maximum, {"loglik": -found.deviance / 2, "power_se": error}


def power_limits(own: Likelihood, loglik: float, error: float, critical: float) -> Floats:
    """Where the profile likelihood of the power has fallen by half the square of `critical`."""
    rows, estimate = own.rows, own.family.shape

    def rise(power: float) -> float:
        family = replace(own.family, shape=power)
        problem = Problem(rows, family, complete=False)
        found = problem.solve(own.maximum.coef, own.maximum.separating, separation_ruled_out=True)
        return 2 * (loglik - Likelihood(rows, family, require_found(found, family)).best())

    def limit(edge: float, end: float) -> float:
        step = critical * error if error > 0 else 0.02
        is_far = abs(edge - estimate) > 5 * step
        if estimate == edge or (not is_far and rise(edge) < critical**2):
            return end
        found = profile_limit(rise, estimate, min(step, abs(edge - estimate) / 2), critical, edge)
        return end if found == edge else found

    return np.array([limit(LEAST_POWER, 1.0), limit(MOST_POWER, 2.0)])
