"""The names of the metrics. The core knows each by its power."""

import math
from collections.abc import Callable
from numbers import Real
from typing import TypeVar

from likely.errors import InputError, check_choice

T = TypeVar("T")

_POWERS = {"euclidean": 2.0, "manhattan": 1.0, "chebyshev": math.inf}


def power_of(metric: str, p: float | None) -> float:
    if p is None and type(metric) is str and metric in _POWERS:
        return _POWERS[metric]
    check_choice("metric", metric, (*_POWERS, "minkowski"))
    if metric != "minkowski":
        if p is not None and not (isinstance(p, Real) and p == _POWERS[metric]):
            raise InputError(
                f"p={p!r} does not go with metric={metric!r}. Pass metric='minkowski'."
            )
        return _POWERS[metric]
    if isinstance(p, bool) or not isinstance(p, Real) or not p >= 1:
        raise InputError(f"metric='minkowski' needs a power p of at least 1, but p is {p!r}.")
    return math.inf if p > 1e300 else float(p)


def metric_name(power: float) -> str:
    names = {value: name for name, value in _POWERS.items()}
    return names.get(power, f"minkowski, p = {power:g}")


def in_range(statistic: Callable[..., T], *arguments: object) -> T:
    """Compute a statistic that adds distances, which must therefore be finite."""
    try:
        return statistic(*arguments)
    except OverflowError:
        raise InputError(
            "The points lie so far apart that their distances overflow float64. "
            "Rescale them, and check for codes such as 1e308 that stand for missing values."
        ) from None
