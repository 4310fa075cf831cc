"""Whether one log-likelihood that a user wrote is a special case of another."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from likely._types import Floats, Indices

#: The most terms of a log-likelihood that are matched.
_MOST_TERMS = 500


class Model(NamedTuple):
    """A fitted log-likelihood, as a function of its free parameters."""

    names: tuple[str, ...]
    #: One term an observation, or the total alone. They are not finite where it is not defined.
    terms: Callable[[Floats], Floats]
    coef: Floats
    #: Times its transpose it is the covariance of `coef`.
    root: Floats
    low: Floats
    high: Floats


@np.errstate(all="ignore")
def is_nested(smaller: Model, larger: Model) -> bool:
    """Whether `larger` can reproduce the values of `smaller` at several points near its maximum.

    Terms are matched one by one, whatever the parameters are called. A total is too easy to match,
    so there the parameters of `smaller` keep their names, and one setting of the rest must serve.
    """
    own, theirs = smaller.terms(smaller.coef), larger.terms(larger.coef)
    if len(own) == len(theirs) > len(larger.coef) + 1:
        rows = np.unique(
            np.linspace(0, len(own) - 1, _MOST_TERMS + 2 * len(larger.coef), dtype=int)
        )
        return all(_matches_terms(smaller.terms(x)[rows], larger, rows) for x in _near(smaller, 2))
    if not set(smaller.names) <= set(larger.names):
        return False
    shared = [larger.names.index(name) for name in smaller.names]
    extra = np.setdiff1d(np.arange(len(larger.names)), shared)
    points = _near(smaller, len(extra) + 3)
    if len(points) <= len(extra):
        return False

    def contrasts(totals: list[float]) -> Floats:
        """Changes from point to point count most, since one total has many solutions."""
        return np.hstack([totals[0] / 100, np.diff(totals)])

    def found(values: Floats) -> Floats:
        both = np.empty((len(points), len(larger.names)))
        both[:, shared], both[:, extra] = points, values
        return contrasts([larger.terms(x).sum() for x in both])

    wanted = contrasts([smaller.terms(x).sum() for x in points])
    return _can_reach(found, wanted, larger, extra, 1e-7 + 1e-12 * abs(own.sum()))


def _near(model: Model, count: int) -> Floats:
    """The maximum, and points a standard error or so from it where the model is defined."""
    points, rng = [model.coef], np.random.default_rng(0)
    for attempt in range(20 * count if len(model.coef) else 0):
        move = np.nan_to_num(model.root) @ rng.normal(size=model.root.shape[1])
        x = np.clip(model.coef + move / (1 + attempt // count), model.low, model.high)
        if np.isfinite(model.terms(x)).all():
            points.append(x)
        if len(points) == count:
            break
    return np.array(points)


def _matches_terms(wanted: Floats, larger: Model, rows: Indices) -> bool:
    every = np.arange(len(larger.coef))
    tolerance = 1e-7 * (1 + np.abs(wanted).max())
    return _can_reach(lambda x: larger.terms(x)[rows], wanted, larger, every, tolerance)


def _can_reach(
    values: Callable[[Floats], Floats],
    wanted: Floats,
    model: Model,
    free: Indices,
    tolerance: float,
) -> bool:
    from scipy.optimize import least_squares

    centre, se = model.coef[free], np.linalg.norm(model.root[free], axis=1)
    unit = np.where(se > 0, se, np.where(centre == 0, 1.0, np.abs(centre)) / 10)

    def misses(z: Floats) -> Floats:
        found = values(centre + unit * (z - 1)) - wanted
        return np.clip(np.nan_to_num(found, nan=1e10), -1e10, 1e10)

    # From 1 and not 0, since the first steps are in proportion to the start.
    bounds = [1 + (end[free] - centre) / unit for end in (model.low, model.high)]
    best = least_squares(
        misses,
        np.ones(len(free)),
        bounds=bounds,
        method="dogbox",
        gtol=1e-15,
        xtol=1e-12,
        max_nfev=100,
    )
    return bool(np.abs(best.fun).max() <= tolerance)
