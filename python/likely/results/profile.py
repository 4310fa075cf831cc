"""Confidence limits from inverting the likelihood ratio."""

import math
from collections.abc import Callable

#: A profile has levelled off once a far longer reach changes its root by less than this.
_LEVEL = 1e-3


def profile_limit(
    rise: Callable[[float], float], start: float, step: float, critical: float, bound: float
) -> float:
    """The value beyond `start`, towards `bound`, at which sqrt(`rise`) reaches `critical`.

    `rise(value)` is twice the log-likelihood lost by holding the parameter at `value`, and
    infinite where no model has that value. It is below `critical` squared at `start`. `step`
    guesses the distance to the limit. The answer is `bound` if the likelihood never falls enough.
    """
    known = {start: -critical}

    # The square root is nearly linear in the parameter, so the search takes few fits.
    def excess(value: float) -> float:
        if value not in known:
            known[value] = min(math.sqrt(max(rise(value), 0.0)), 1e3 * critical) - critical
        return known[value]

    inside, distance, level_steps = start, abs(step), 0
    # The least factor on the distance from the start, and that on the distance to a finite bound.
    growth, approach = 1.0, 0.5
    for count in range(200):
        outside = start + math.copysign(distance, bound - start)
        if distance >= abs(bound - start):
            outside = bound + (inside - bound) * approach
            approach = approach**2 if count > 8 and approach > 1e-8 else approach
        if outside == bound or not math.isfinite(outside) or level_steps > 12:
            break
        if excess(outside) >= 0:
            limit = _crossing(excess, start, inside, outside, bound)
            if level_steps and not _is_continuous(excess, limit, start, bound):
                # Far along a level profile, rounding or overflow has spoilt the likelihood.
                break
            if abs(excess(limit)) < _LEVEL:
                return limit
            # A jump is the end of the model, or a fit that missed its maximum from a far start.
            beyond = [value for value in known if known[value] >= 0]
            outside = min(beyond, key=lambda value: abs(value - limit))
            for value in beyond:
                del known[value]
            if excess(outside) >= 0:
                return limit
            inside, distance = outside, 1.1 * abs(outside - start)
            continue
        is_level = growth >= 2 and excess(outside) - excess(inside) < _LEVEL
        level_steps = level_steps + 1 if is_level else level_steps
        guess = min(1.02 * critical / max(excess(outside) + critical, 1e-9), 4)
        inside, distance = outside, distance * max(guess, growth)
        # A profile that rises as the log of the distance may cross at any magnitude.
        growth = min(1.2 if count == 0 else growth**2, 1e3)
    return bound


def _crossing(
    excess: Callable[[float], float], start: float, inside: float, outside: float, bound: float
) -> float:
    from scipy.optimize import brentq

    # Distances count from whichever end is nearer, where the limit needs its digits.
    origin = bound if abs(bound - inside) < abs(inside - start) else start
    while True:
        near, far = sorted((abs(inside - origin), abs(outside - origin)))
        if not 0 < 8 * near < far:
            return float(
                brentq(excess, inside, outside, xtol=max(1e-11 * far, 5e-324), maxiter=200)
            )
        middle = origin + math.copysign(math.sqrt(near) * math.sqrt(far), outside - origin)
        inside, outside = (inside, middle) if excess(middle) >= 0 else (middle, outside)


def _is_continuous(excess: Callable[[float], float], at: float, start: float, bound: float) -> bool:
    nudge = 1e-6 * min(abs(at - start), abs(at - bound))
    return all(abs(excess(at + times * nudge)) < _LEVEL / 10 for times in (-2.3, -1, 1, 2.3))
