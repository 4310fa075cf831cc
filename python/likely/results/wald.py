"""Normal and t approximations: critical values, p-values and the delta method."""

import math
from collections.abc import Callable
from numbers import Real
from typing import Any, overload

import numpy as np

from likely._types import Floats
from likely.errors import InputError
from likely.results.report import Report, Result, show


def check_level(level: float) -> None:
    if not (isinstance(level, Real) and 0 < level < 1):
        raise InputError(f"level must lie between 0 and 1, such as 0.95, but it is {level!r}.")


@overload
def critical_value(level: float, df: float = ...) -> float: ...
@overload
def critical_value(level: float, df: Floats) -> Floats: ...
def critical_value(level: float, df: float | Floats = math.inf) -> float | Floats:
    """The two-sided quantile of t on `df` degrees of freedom; of the normal if they are inf."""
    from scipy import special

    check_level(level)
    tail = (1 - level) / 2
    found = -np.where(np.isinf(df), special.ndtri(tail), special.stdtrit(df, tail))
    return found if found.ndim else float(found)


def two_sided_p(statistic: Floats, df: float | Floats = math.inf) -> Floats:
    from scipy import special

    tail = -np.abs(statistic)
    return np.asarray(2 * np.where(np.isinf(df), special.ndtr(tail), special.stdtr(df, tail)))


def chi_squared_p(statistic: Any, df: Any, df_resid: Any = math.inf) -> Floats:
    """The upper tail of chi-squared, or with finite `df_resid` that of F at `statistic / df`."""
    from scipy import special

    with np.errstate(all="ignore"):
        f_tail = special.fdtrc(df, df_resid, np.divide(statistic, df))
    return np.asarray(np.where(np.isinf(df_resid), special.chdtrc(df, statistic), f_tail))


class Estimate(Result):
    """A number with its standard error and confidence limits.

    Attributes:
        value: The estimate, which `float(estimate)` gives too.
        se: Its standard error.
        lower: The lower confidence limit.
        upper: The upper confidence limit.
        level: The confidence level of those limits.
        note: Why the error or the limits are NaN, if they are.

    Examples:
        >>> fit = lk.lm("y ~ x", {"x": [1, 2, 3, 4, 5], "y": [1.2, 1.9, 3.2, 3.8, 5.1]})
        >>> fit.estimate(lambda b: 10 * b["x"])
        Estimate(9.7, se 0.640312, 95% interval 7.66224 to 11.7378)
    """

    value: float
    se: float
    lower: float
    upper: float
    level: float
    note: str = ""

    def __init__(
        self, value: float, se: float, lower: float, upper: float, level: float, note: str = ""
    ) -> None:
        self._set(value=float(value), se=float(se), lower=float(lower), upper=float(upper))
        self._set(level=level, note=note)

    def __float__(self) -> float:
        return self.value

    def __repr__(self) -> str:
        interval = f"{100 * self.level:g}% interval {show(self.lower)} to {show(self.upper)}"
        return f"Estimate({show(self.value)}, se {show(self.se)}, {interval}) {self.note}".strip()

    def summary(self) -> Report:
        """The printable report."""
        facts = {name: getattr(self, name) for name in ("value", "se", "lower", "upper")}
        notes = [self.note] if self.note else []
        return Report(f"Estimate with {100 * self.level:g}% interval", facts, notes=notes)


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
