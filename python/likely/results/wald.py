"""Normal and t approximations: critical values, p-values and the delta method."""

import math
from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np

from likely._types import Floats
from likely.errors import InputError
from likely.results.report import Report, Result


def check_level(level: float) -> None:
    if not (isinstance(level, Real) and 0 < level < 1):
        raise InputError(f"level must lie between 0 and 1, such as 0.95, but it is {level!r}.")


def critical_value(level: float, df: float = math.inf) -> float:
    """The two-sided quantile of t on `df` degrees of freedom, or of the normal."""
    from scipy import special

    check_level(level)
    tail = (1 - level) / 2
    return -float(special.ndtri(tail) if math.isinf(df) else special.stdtrit(df, tail))


def two_sided_p(statistic: Floats, df: float = math.inf) -> Floats:
    from scipy import special

    tail = -np.abs(statistic)
    return np.asarray(2 * (special.ndtr(tail) if math.isinf(df) else special.stdtr(df, tail)))


class Estimate(Result):
    """A number with its standard error and confidence limits."""

    value: float
    se: float
    lower: float
    upper: float
    level: float

    def __init__(self, value: float, se: float, lower: float, upper: float, level: float) -> None:
        self._set(
            value=float(value), se=float(se), lower=float(lower), upper=float(upper), level=level
        )

    def __float__(self) -> float:
        return self.value

    def summary(self) -> Report:
        facts = {name: getattr(self, name) for name in ("value", "se", "lower", "upper")}
        return Report(f"Estimate with {100 * self.level:g}% interval", facts)


def derivative(function: Callable[[float], Any], step: float) -> float:
    """The slope of `function` at 0, by extrapolating central differences (Ridders 1982).

    Steps at which the function is undefined are passed over.
    """
    best, least_error = math.nan, math.inf
    previous: list[float] = []
    for _ in range(40):
        try:
            with np.errstate(all="ignore"):
                row = [(float(function(step)) - float(function(-step))) / (2 * step)]
        except (ArithmeticError, TypeError, ValueError):
            row = [math.nan]
        step /= 2
        if not math.isfinite(row[0]):
            previous = []
            continue
        for order, coarser in enumerate(previous[:6], start=1):
            row.append(row[-1] + (row[-1] - coarser) / (4**order - 1))
            error = max(abs(row[-1] - row[-2]), abs(row[-1] - coarser))
            if error < least_error:
                best, least_error = row[-1], error
        # Past this point rounding outgrows the error of the formula.
        if least_error <= 1e-12 * abs(best) or (len(row) > 4 and error > 4 * least_error):
            break
        previous = row
    return best
