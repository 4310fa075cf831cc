"""Further starts for a zero-inflated likelihood, which can have several maxima.

A zero may come from either part, so the parts can trade the effect of a column between them. The
starts are tried on a sample of large data, and all the rows see only those that look promising.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from likely._types import Floats
from likely.errors import InputError
from likely.regression.maximum import Maximum, Problem
from likely.regression.rows import SampledRows

# The most starts that each give the extra zeros to one end of one column.
_MOST_STEEP = 16


def rivals(problem: Problem, best: Maximum) -> list[Maximum]:
    """Where other starts lead, if that may be to a higher maximum than `best`."""
    sample = problem.rows.source.sample(problem.family.columns)
    trial = problem._replace(complete=False)
    least, slack = best.deviance if best.status != "failed" else math.inf, 0.0
    try:
        if sample is not None:
            trial = trial._replace(rows=SampledRows(sample))
            own = trial.resumed(best)
            least = own.deviance if len(own.coef) else math.inf
            # About two standard errors of the difference between two models' deviances.
            slack = 2 * own.weight / math.sqrt(own.rows)
        ends = [each for each in _ends(trial, best, least) if len(each.coef)]
    except InputError:
        # The sample may have no rows of any weight.
        return []
    found: list[Maximum] = []
    for each in sorted(ends, key=lambda end: end.deviance):
        known = (least, *(other.deviance for other in found))
        is_near = each.deviance < least + slack * (each.status != "diverging")
        if is_near and not any(_same(each.deviance, other) for other in known):
            found.append(each)
    return found[: 1 if sample is None else 3]


def _same(one: float, other: float) -> bool:
    return math.isclose(one, other, rel_tol=1e-9, abs_tol=1e-6)


def _ends(problem: Problem, best: Maximum, least: float) -> Iterator[Maximum]:
    """A hurdle model has one maximum, whose count does not depend on the zeros."""
    family = problem.family
    first, end, has_intercept = family.parts[1]
    plain = replace(family, name="poisson", zeros="hurdle", estimates_extras=False)
    hurdle = problem._replace(family=plain).solve()
    if not len(hurdle.coef):
        return
    wanted = np.array(problem.wanted or [True] * end)
    slopes = [j for j in range(first + has_intercept, end) if wanted[j]]

    def from_zero_part(coef: Floats, theta: float = 1.0) -> Maximum:
        own = problem._replace(family=family.at([theta]))
        return own.solve(np.append(hurdle.coef[:first], coef) * wanted)

    # Here the extra zeros explain all that overdispersion might.
    yield (found := from_zero_part(-hurdle.coef[first:], 10.0))
    if not (slopes and has_intercept):
        return
    products = problem.rows.source.products()[first:, first:]
    means = products[0] / products[0, 0]
    spreads = np.sqrt(np.maximum(products.diagonal() / products[0, 0] - means**2, 0))
    agreed = _same(found.deviance, least) and best.status in ("converged", "boundary")
    # Steep rivals arise where the data say little of the extra zeros. So there are none if the
    # root mean square error of their log odds is below a half.
    is_regular = agreed and best.status == "converged" and best.unscaled.size
    if is_regular and np.vdot(best.unscaled[first:, first:], products) < 0.5**2 * products[0, 0]:
        return

    def steep(direction: Floats) -> Maximum:
        """Few extra zeros at the centre, and mostly those two standard deviations out."""
        coef = 3 * direction / (np.linalg.norm(direction * spreads) or 1)
        coef[0] = -4 - coef[1:] @ means[1:]
        return from_zero_part(coef)

    for sign in (1, -1):
        yield (found := steep(sign * np.append(0, hurdle.coef[first + 1 :])))
        agreed = agreed and _same(found.deviance, least)
    for j in [] if agreed else slopes[: _MOST_STEEP // 2]:
        for sign in (1, -1):
            yield steep(sign * np.eye(end - first)[j - first])
