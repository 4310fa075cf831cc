"""Polynomial and spline bases. Each learns a few plain numbers, which alone define its columns."""

import functools
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from likely._types import Floats
from likely.data.summaries import Counted, Values

_MOST_COLUMNS = 1000


@dataclass(frozen=True)
class Columns:
    values: Floats
    labels: Sequence[str] = ()
    #: The columns sum to 1, so the first goes where a factor's reference level would.
    spans_constant: bool = False


def _whole(value: Any, name: str, least: int) -> int:
    if not (least <= float(value) <= _MOST_COLUMNS and float(value).is_integer()):
        raise ValueError(f"{name} must be a whole number from {least} to {_MOST_COLUMNS}")
    return int(value)


def _middle(x: Values) -> tuple[float, float]:
    """The centre and half the width of the range, which keep powers of the values in scale."""
    _, low, high = x.extent
    if not low < high:
        raise ValueError("its column needs at least two distinct values")
    return (low + high) / 2, (high - low) / 2


def learn_scale(x: Values) -> dict[str, Any]:
    middle, count = _middle(x)[0], x.extent[0]
    mean = middle + x.total(lambda v: v - middle) / count
    squares = x.total(lambda v: (v - mean) ** 2)
    return {"mean": mean, "spread": math.sqrt(squares / (count - 1))}


def scale(x: Floats, *, mean: float, spread: float) -> Floats:
    return (x - mean) / spread


def _recur(x: Floats, centres: Sequence[float], lengths: Sequence[float]) -> Floats:
    """Orthonormal polynomials from degree 0 up, one a row, by their three-term recurrence."""
    rows = np.empty((len(lengths), len(x)))
    rows[0] = 1 / lengths[0]
    for k in range(1, len(lengths)):
        np.subtract(x, centres[k - 1], out=rows[k])
        rows[k] *= rows[k - 1]
        if k > 1:
            rows[k] -= lengths[k - 1] * rows[k - 2]
        rows[k] /= lengths[k]
    return rows


def _learn_recurrence(x: Values, degree: int) -> dict[str, Any]:
    """Stieltjes's procedure, with one pass a degree."""
    origin, width = _middle(x)
    centres = [x.total(lambda v: v - origin) / x.extent[0]]
    lengths = [math.sqrt(x.extent[0])]

    def moments(part: Counted) -> Floats:
        centred = part.x - origin
        square = _recur(centred, centres, [*lengths, width])[-1] ** 2
        return np.array([part.total(square), part.total(square * centred)])

    for _ in range(degree):
        squares, moment = x.reduce(moments)
        if not squares > 1e-20:
            raise ValueError("its degree must be less than the number of distinct values")
        lengths.append(width * math.sqrt(squares))
        centres.append(float(moment / squares))
    return {"origin": origin, "centres": centres, "lengths": lengths}


def learn_poly(*arguments: Any, degree: float = 1, raw: bool = False) -> dict[str, Any]:
    *columns, last = arguments
    columns, degree = ([*columns, last], degree) if isinstance(last, Values) else (columns, last)
    degree = _whole(degree, "degree", 1)
    if not columns or not all(isinstance(x, Values) for x in columns):
        raise TypeError("it takes columns and then a degree")
    if math.comb(degree + len(columns), degree) > _MOST_COLUMNS:
        raise ValueError(f"it would have more than {_MOST_COLUMNS} columns")
    return {
        "degree": degree,
        "axes": [None if raw else _learn_recurrence(x, degree) for x in columns],
    }


def _powers(count: int, most: int) -> list[tuple[int, ...]]:
    """Exponents with a sum of at most `most`. The first varies fastest."""
    if count == 0:
        return [()]
    return [(*rest, last) for last in range(most + 1) for rest in _powers(count - 1, most - last)]


def poly(*columns: Floats, degree: int, axes: list[Any]) -> Columns:
    tables = [
        np.array(list(itertools.accumulate([np.ones_like(x)] + [x] * degree, np.multiply)))
        if axis is None
        else _recur(x - axis["origin"], axis["centres"], axis["lengths"])
        for x, axis in zip(columns, axes, strict=True)
    ]
    if len(tables) == 1:
        return Columns(tables[0][1:].T)
    powers = _powers(len(tables), degree)[1:]
    products = [
        functools.reduce(np.multiply, [t[k] for t, k in zip(tables, power, strict=True) if k])
        for power in powers
    ]
    return Columns(np.array(products).T, [".".join(map(str, power)) for power in powers])


def _knots(x: Values, inner: Any, count: int, ends: Any) -> list[float]:
    """Both ends and the knots between, which are at quantiles unless given."""
    if ends is not None:
        low, high = map(float, ends)
        x = x.within(low, high)
    else:
        _middle(x)
        _, low, high = x.extent
    if inner is None:
        inner = x.quantiles(np.linspace(0, 1, count + 2)[1:-1])
    knots = [low, *sorted(np.atleast_1d(inner).astype(float).tolist()), high]
    if knots != sorted(knots) or not low < high:
        raise ValueError(f"its knots must lie between {low:g} and {high:g}")
    return knots


def learn_bs(
    x: Values,
    df: float | None = None,
    knots: Any = None,
    degree: float = 3,
    intercept: bool = False,
    Boundary_knots: Any = None,
    include_intercept: bool = False,
) -> dict[str, Any]:
    degree, constant = _whole(degree, "degree", 0), bool(intercept or include_intercept)
    count = 0 if df is None else _whole(df, "df", degree + constant) - degree - constant
    return {
        "knots": _knots(x, knots, count, Boundary_knots),
        "degree": degree,
        "constant": constant,
    }


# Every batch asks for the same splines.
@functools.lru_cache(maxsize=32)
def _b_splines(knots: tuple[float, ...], degree: int) -> Any:
    from scipy.interpolate import BSpline

    padded = np.array(knots[:1] * degree + knots + knots[-1:] * degree)
    # Knots that ties have pushed onto an end give empty pieces there, which cannot be continued.
    first, last = knots.count(knots[0]) - 1, len(padded) - knots.count(knots[-1]) + 1
    return BSpline(
        padded[first:last], np.eye(len(padded) - degree - 1)[first : last - degree - 1], degree
    )


def bs(x: Floats, *, knots: list[float], degree: int, constant: bool) -> Columns:
    """B-splines. Beyond the ends the outer pieces continue, as in R."""
    return Columns(_b_splines(tuple(knots), degree)(x)[:, 0 if constant else 1 :])


def _linear_outside(spline: Any, x: Floats, knots: list[float]) -> Floats:
    inside = np.clip(x, knots[0], knots[-1])
    values: Floats = spline(inside)
    beyond = np.flatnonzero(inside != x)
    values[beyond] += (x - inside)[beyond, None] * spline(inside[beyond], nu=1)
    return values


def learn_ns(
    x: Values, df: float | None = None, knots: Any = None, Boundary_knots: Any = None
) -> dict[str, Any]:
    return {"knots": _knots(x, knots, 0 if df is None else _whole(df, "df", 1) - 1, Boundary_knots)}


@functools.lru_cache(maxsize=32)
def _natural_splines(knots: tuple[float, ...]) -> Any:
    cubic = _b_splines(knots, 3)
    curvature = cubic([knots[0], knots[-1]], nu=2)[:, 1:]
    combinations = np.linalg.qr(curvature.T, "complete")[0][:, 2:]
    return type(cubic)(cubic.t, cubic.c[:, 1:] @ combinations, 3)


def ns(x: Floats, *, knots: list[float]) -> Columns:
    """The combinations of cubic B-splines that have no curvature at the ends."""
    return Columns(_linear_outside(_natural_splines(tuple(knots)), x, knots))


def learn_cr(x: Values, df: float | None = None, knots: Any = None) -> dict[str, Any]:
    if (df is None) == (knots is None):
        raise TypeError("it needs either df or knots")
    if df is not None:
        shares = np.linspace(0, 1, _whole(df, "df", 2))[1:-1]
        distinct = x.distinct(100_000)
        knots = x.quantiles(shares) if distinct is None else np.quantile(distinct, shares)
    return {"knots": sorted(set(_knots(x, knots, 0, None)))}


def cr(x: Floats, *, knots: list[float]) -> Columns:
    """Natural cubic splines, each 1 at one knot and 0 at the others (Wood 2017)."""
    from scipy.interpolate import CubicSpline

    spline = CubicSpline(knots, np.eye(len(knots)), bc_type="natural")
    return Columns(_linear_outside(spline, x, knots), spans_constant=True)
