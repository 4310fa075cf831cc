"""Confidence limits from inverting the likelihood ratio."""

import math
from collections.abc import Callable


def profile_limit(
    rise: Callable[[float], float], start: float, step: float, critical: float, bound: float
) -> float:
    """The value beyond `start`, towards `bound`, at which sqrt(`rise`) reaches `critical`.

    `rise(value)` is twice the log-likelihood lost by holding the parameter at `value`, and
    infinite where no model has that value. It is below `critical` squared at `start`. `step`
    guesses the distance to the limit. The answer is `bound` if the likelihood never falls enough.
    """
    from scipy.optimize import brentq

    known: dict[float, float] = {}

    # The square root is nearly linear in the parameter, so the search takes few fits.
    def excess(value: float) -> float:
        if value not in known:
            known[value] = min(math.sqrt(max(rise(value), 0.0)), 1e3 * critical) - critical
        return known[value]

    inside, distance = start, abs(step)
    for _ in range(60):
        outside = start + math.copysign(distance, bound - start)
        if distance >= abs(bound - start):
            outside = (inside + bound) / 2
        if outside in (inside, bound):
            if math.isfinite(bound):
                break
        elif excess(outside) >= 0:
            tolerance = 1e-11 * abs(outside - start)
            return float(brentq(excess, inside, outside, xtol=tolerance, maxiter=200))
        else:
            inside = outside
            distance *= min(1.02 * critical / max(excess(outside) + critical, 1e-9), 4) / 2
        distance *= 2
    return bound
