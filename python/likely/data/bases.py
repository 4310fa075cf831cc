"""Polynomial and spline bases. Each learns a few plain numbers, which alone define its columns."""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from likely._types import Floats
from likely.data import splines
from likely.data.blocks import Banded, BSplines, Margin, column_sums
from likely.data.summaries import Counted, Values

_MOST_COLUMNS = 1000


class Columns:
    """Several columns as one variable.

    Attributes:
        spans_constant: They sum to 1, so the first goes where a factor's reference level would.
    """

    def __init__(
        self, values: Floats, labels: Sequence[str] = (), spans_constant: bool = False
    ) -> None:
        self.values, self.width = values, values.shape[1]
        self.labels, self.spans_constant = labels, spans_constant


class Splines(Columns):
    """Columns that the core evaluates. They are written out only on demand."""

    def __init__(self, block: Banded, spans_constant: bool = False) -> None:
        self.block, self.width = block, block.transform.shape[1]
        self.labels, self.spans_constant = (), spans_constant

    @functools.cached_property
    def values(self) -> Floats:  # type: ignore[override]
        return self.block.written_out()

    def slope(self, margin: int = 0) -> "Splines":
        """The derivatives with respect to the column of one margin."""
        margins = list(self.block.margins)
        margins[margin] = Margin(margins[margin].x, splines.derivative(margins[margin].splines))
        return Splines(self.block._replace(margins=margins))


def whole_number(value: Any, name: str, least: int) -> int:
    if not (least <= float(value) <= _MOST_COLUMNS and float(value).is_integer()):
        raise ValueError(f"{name} must be a whole number from {least} to {_MOST_COLUMNS}")
    return int(value)


def _middle(x: Values) -> tuple[float, float]:
    """The centre and half the width of the range, which keep powers of the values in scale."""
    _, low, high = x.extent
    if not low < high:
        raise ValueError("its column needs at least two distinct values")
    return (low + high) / 2, (high - low) / 2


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
    degree = whole_number(degree, "degree", 1)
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


def _polynomials(x: Floats, degree: int, axis: dict[str, Any] | None, nu: bool) -> Floats:
    """The polynomials of one column from degree 0 up, or with `nu` their derivatives."""
    if axis is None:
        rows = np.array(list(itertools.accumulate([np.ones_like(x)] + [x] * degree, np.multiply)))
        return np.roll(rows, 1, axis=0) * np.arange(degree + 1)[:, None] if nu else rows
    x, centres, lengths = x - axis["origin"], axis["centres"], axis["lengths"]
    rows = _recur(x, centres, lengths)
    if not nu:
        return rows
    slopes = np.zeros_like(rows)
    for k in range(1, degree + 1):
        earlier = lengths[k - 1] * slopes[k - 2] if k > 1 else 0
        slopes[k] = (rows[k - 1] + (x - centres[k - 1]) * slopes[k - 1] - earlier) / lengths[k]
    return slopes


def poly(*columns: Floats, degree: int, axes: list[Any], along: int | None = None) -> Columns:
    """With `along`, the derivatives with respect to that column."""
    tables = [_polynomials(x, degree, axes[j], j == along) for j, x in enumerate(columns)]
    if len(tables) == 1:
        return Columns(tables[0][1:].T)
    powers = _powers(len(tables), degree)[1:]
    products = [
        functools.reduce(np.multiply, [tables[j][k] for j, k in enumerate(p) if k or j == along])
        for p in powers
    ]
    return Columns(np.array(products).T, [".".join(map(str, power)) for power in powers])


def _ends(x: Values, both: Any, lower: Any = None, upper: Any = None) -> tuple[float, float]:
    if both is not None:
        lower, upper = sorted(both)
    if lower is None or upper is None:
        _middle(x)
    return (
        x.extent[1] if lower is None else float(lower),
        x.extent[2] if upper is None else float(upper),
    )


def _within(x: Values, low: float, high: float) -> Values:
    return x if low <= x.extent[1] and x.extent[2] <= high else x.within(low, high)


def _knots(inner: Any, low: float, high: float) -> list[float]:
    knots = [low, *sorted(np.atleast_1d(inner).astype(float).tolist()), high]
    if knots != sorted(knots) or not low < high:
        raise ValueError(f"its knots must lie between {low:g} and {high:g}")
    return knots


def _quantile_knots(x: Values, count: int, low: float, high: float) -> Floats:
    """Those that ties put on an end move an eighth of the way to the next knot, as in R."""
    knots = _within(x, low, high).quantiles(np.linspace(0, 1, count + 2)[1:-1])
    knots[knots == low] += (knots[knots > low].min(initial=high) - low) / 8
    knots[knots == high] -= (high - knots[knots < high].max(initial=low)) / 8
    return knots


def learn_bs(
    x: Values,
    df: float | None = None,
    knots: Any = None,
    degree: float = 3,
    intercept: bool = False,
    Boundary_knots: Any = None,
    include_intercept: bool = False,
    lower_bound: float | None = None,
    upper_bound: float | None = None,
) -> dict[str, Any]:
    degree, constant = whole_number(degree, "degree", 0), bool(intercept or include_intercept)
    count = 0 if df is None else whole_number(df, "df", degree + constant) - degree - constant
    ends = _ends(x, Boundary_knots, lower_bound, upper_bound)
    inner = _quantile_knots(x, count, *ends) if knots is None else knots
    return {"knots": _knots(inner, *ends), "degree": degree, "constant": constant}


def _curves(x: Floats, own: BSplines, transform: Floats, nu: int, whole: bool = False) -> Splines:
    curves = Splines(Banded([Margin(x, own)], transform), whole)
    return curves.slope() if nu else curves


# Every batch asks for the same splines.
@functools.lru_cache(maxsize=32)
def _b_splines(knots: tuple[float, ...], degree: int) -> BSplines:
    return splines.b_splines(splines.clamped(knots, degree), degree)


def _beyond_cubic(x: Floats, knots: list[float], degree: int, nu: int) -> Floats:
    from scipy.interpolate import BSpline

    padded = splines.clamped(knots, degree)
    # Knots that ties have pushed onto an end give empty pieces there, which cannot be continued.
    first, last = knots.count(knots[0]) - 1, len(padded) - knots.count(knots[-1]) + 1
    heights = np.eye(len(padded) - degree - 1)[first : last - degree - 1]
    return np.asarray(BSpline(padded[first:last], heights, degree)(x, nu=nu))


def bs(x: Floats, *, knots: list[float], degree: int, constant: bool, nu: int = 0) -> Columns:
    """B-splines. Beyond the ends the outer pieces continue, as in R."""
    kept, count = slice(0 if constant else 1, None), len(knots) + degree - 1
    if degree > 3 or count + constant < 2:
        return Columns(_beyond_cubic(x, list(knots), degree, nu)[:, kept])
    own = _b_splines(tuple(knots), degree)
    return _curves(x, own, np.eye(own.size, count)[:, kept], nu)


def learn_ns(
    x: Values,
    df: float | None = None,
    knots: Any = None,
    intercept: bool = False,
    Boundary_knots: Any = None,
) -> dict[str, Any]:
    constant, ends = bool(intercept), _ends(x, Boundary_knots)
    count = 0 if df is None else whole_number(df, "df", 1 + constant) - 1 - constant
    inner = _quantile_knots(x, count, *ends) if knots is None else knots
    return {"knots": _knots(inner, *ends), "constant": constant}


def null_space(constraints: Floats) -> Floats:
    """Householder's basis for the combinations that these rows send to 0."""
    return np.linalg.qr(constraints.T, "complete")[0][:, len(constraints) :]


@functools.lru_cache(maxsize=32)
def _natural_splines(knots: tuple[float, ...], constant: bool) -> tuple[BSplines, Floats]:
    padded, kept = splines.clamped(knots), slice(0 if constant else 1, None)
    own = splines.b_splines(padded, linear=True)
    return own, np.eye(own.size)[:, kept] @ null_space(splines.end_curvatures(padded)[:, kept])


def ns(x: Floats, *, knots: list[float], constant: bool = False, nu: int = 0) -> Columns:
    """The combinations of cubic B-splines that have no curvature at the ends."""
    return _curves(x, *_natural_splines(tuple(knots), constant), nu)


def learn_cr(
    cyclic: bool,
    x: Values,
    /,
    df: float | None = None,
    knots: Any = None,
    lower_bound: float | None = None,
    upper_bound: float | None = None,
    constraints: str | None = None,
) -> dict[str, Any]:
    if (df is None) == (knots is None):
        raise TypeError("it needs either df or knots")
    if constraints not in (None, "center"):
        raise ValueError("constraints can only be 'center'")
    ends, spare = _ends(x, None, lower_bound, upper_bound), cyclic + (constraints is not None)
    if df is not None:
        shares = np.linspace(0, 1, whole_number(df, "df", max(2 - spare, 1)) + spare)[1:-1]
        inside = _within(x, *ends)
        distinct = inside.distinct(100_000)
        knots = inside.quantiles(shares) if distinct is None else np.quantile(distinct, shares)
    state: dict[str, Any] = {"knots": sorted(set(_knots(knots, *ends))), "cyclic": cyclic}
    if constraints is None:
        return state

    def sums(part: Counted) -> Floats:
        counts = np.ones(len(part.x)) if part.counts is None else part.counts
        return column_sums([cr(part.x, **state).block], counts)[0]

    return state | {"means": (x.reduce(sums) / x.extent[0]).tolist()}


def cr(
    x: Floats,
    *,
    knots: list[float],
    cyclic: bool = False,
    means: list[float] | None = None,
    nu: int = 0,
) -> Splines:
    """Natural or cyclic cubic splines, each 1 at one knot and 0 at the others (Wood 2017).

    Given their `means`, the combinations of them that have mean 0.
    """
    own, shapes, _ = splines.cardinal(tuple(knots), cyclic)
    shapes = shapes if means is None else shapes @ null_space(np.array([means]))
    return _curves(x, own, shapes, nu, means is None)
