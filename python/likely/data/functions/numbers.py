"""Functions of numbers that take more than a line, and the summaries that a fit learns."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from likely._types import Floats
from likely.data.bases import Columns
from likely.data.functions.base import ANY_NUMBER, Function, is_column, listed, whole
from likely.data.summaries import Counted, Values

_LONGEST_SEQUENCE = 100_000
_MOST_RANKS = 1_000_000


def unary(value: Callable[..., Any], slope: Callable[..., Any]) -> Function:
    # The wrapper keeps NumPy from taking a second argument as the place to write to.
    return Function(lambda x: value(x), lambda x: (slope(x),))


def binary(value: Callable[..., Any], partials: Callable[..., Any]) -> Function:
    return Function(lambda x, y: value(x, y), partials, columns=2)


def special(name: str) -> Callable[[Floats], Any]:
    def call(x: Floats) -> Any:
        import scipy.special

        return getattr(scipy.special, name)(x)

    return call


def normal_density(x: Floats) -> Floats:
    return np.asarray(np.exp(-x * x / 2) / math.sqrt(2 * math.pi))


def log(x: Floats, base: Floats | None = None) -> Floats:
    return np.log(x) if base is None else np.log(x) / np.log(base)


def log_partials(x: Floats, base: Any = math.e) -> tuple[Floats, Floats]:
    return 1 / (x * np.log(base)), -np.log(x) / (base * np.log(base) ** 2)


def power_partials(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    return np.where(y == 0, 0, y * x ** (y - 1)), np.where(x == 0, 0, x**y * np.log(x))


def round_to_nearest(x: Floats, digits: float = 0) -> Floats:
    """R's rule: the nearer of the two candidates as they are stored, and of equals the even one."""
    scale = 10.0 ** whole(digits, "digits")
    below = np.floor(x * scale)
    low, high = below / scale, np.ceil(x * scale) / scale
    down = (x - low < high - x) | ((x - low == high - x) & (below % 2 == 0))
    return np.where(np.abs(x * scale) < 2.0**52, np.where(down, low, high), x)


def significant(x: Floats, digits: float = 6) -> Floats:
    after = max(whole(digits, "digits"), 1) - 1 - np.floor(np.log10(np.abs(x)))
    # Positive powers of ten are exact, and negative ones are not.
    scale = 10.0 ** np.abs(after)
    rounded = np.where(after > 0, np.rint(x * scale) / scale, np.rint(x / scale) * scale)
    return np.where(np.isfinite(rounded), rounded, x)


def extreme(strict: np.ufunc, lenient: np.ufunc) -> Function:
    """The least or greatest in each row. The `lenient` one passes over missing values."""

    def apply(x: Floats, *others: Floats, na_rm: bool = False) -> Floats:
        return functools.reduce(lenient if na_rm else strict, others, x)

    def partials(*columns: Floats, na_rm: bool = False) -> list[Floats]:
        best = apply(*columns, na_rm=na_rm)
        ties = [each == best for each in columns]
        count = sum(ties)
        return [each / count for each in ties]

    return Function(apply, partials, columns=ANY_NUMBER, missing="all")


def clip(x: Floats, lower: Any = None, upper: Any = None, **names: Any) -> Floats:
    return np.clip(x, *_bounds(lower, upper, **names))


def _bounds(lower: Any, upper: Any, **names: Any) -> tuple[Any, Any]:
    lower = names.pop("a_min", names.pop("min", lower))
    upper = names.pop("a_max", names.pop("max", upper))
    if names:
        raise TypeError(f"it has no argument {next(iter(names))!r}")
    return -np.inf if lower is None else lower, np.inf if upper is None else upper


def clip_partials(x: Floats, lower: Any = None, upper: Any = None, **names: Any) -> list[Floats]:
    lower, upper = _bounds(lower, upper, **names)
    above, below = np.heaviside(x - lower, 0.5), np.heaviside(upper - np.maximum(x, lower), 0.5)
    return [above * below, (1 - above) * below, 1 - below]


def cbind(*columns: Floats) -> Columns:
    if not (columns and all(map(is_column, columns))):
        raise TypeError("it takes columns only")
    return Columns(np.array(columns).T)


def _steps(start: float, by: float, count: float) -> Floats:
    if not 0 <= count <= _LONGEST_SEQUENCE:
        raise ValueError(f"it must give from 0 to {_LONGEST_SEQUENCE:,} numbers")
    return start + by * np.arange(int(count))


def seq(start: Any = None, to: Any = None, by: Any = None, **names: Any) -> Floats:
    # "from" is a keyword in Python.
    start, count = names.pop("from", start), names.pop("length_out", names.pop("length", None))
    if names or start is None or [to, by, count].count(None) != 1 + (by is count is None):
        raise TypeError("it needs from, and either to or two of to, by and length.out")
    if count is not None:
        places = _steps(0, 1, whole(count, "length.out"))
        end: float = start + by * (count - 1) if to is None else to
        return np.linspace(float(start), end, len(places))
    by = math.copysign(1, to - start) if by is None else by
    # The allowance keeps an end that rounding has just passed.
    values = _steps(start, by, np.floor(np.divide(to - start, by) + 1e-10) + 1)
    return np.asarray(np.minimum(values, to) if by > 0 else np.maximum(values, to))


def arange(start: float, stop: float | None = None, step: float = 1) -> Floats:
    start, stop = (0, start) if stop is None else (start, stop)
    return _steps(start, step, np.ceil(np.divide(stop - start, step)))


def mean(x: Values) -> float:
    count, low, high = x.extent
    middle = (low + high) / 2
    return middle + x.total(lambda v: v - middle) / count


def _root_mean_square(x: Values, about: float, ddof: float) -> float:
    squares = x.total(lambda v: (v - about) ** 2)
    return float(np.sqrt(np.divide(squares, x.extent[0] - ddof))) if squares else 0.0


def summary(compute: Callable[[Values], Any]) -> Function:
    # Missing values are always left out, so na.rm changes nothing.
    return Function(None, learn=lambda x, *, na_rm=True: {"value": compute(x)}, missing="never")


def spread(default: int, power: int) -> Function:
    def learn(x: Values, *, ddof: float = default, na_rm: bool = True) -> dict[str, Any]:
        return {"value": _root_mean_square(x, mean(x), ddof) ** power}

    return Function(None, learn=learn, missing="never")


def quantiles(x: Values, shares: Any) -> Any:
    if not all(0 <= share <= 1 for share in listed(shares)):
        raise ValueError("a share lies outside the range of the data")
    found = x.quantiles(listed(shares)).tolist()
    return found if isinstance(shares, list) else found[0]


def learn_quantile(x: Values, probs: Any = None, *, na_rm: bool = True) -> dict[str, Any]:
    return {"value": quantiles(x, [0, 0.25, 0.5, 0.75, 1] if probs is None else probs)}


def learn_scale(x: Values, center: Any = True, scale: Any = True, ddof: float = 1) -> Any:
    """A constant column keeps its scale, so that it is 0 and not 0 / 0."""
    origin = mean(x) if center is True else float(center)
    if scale is True:
        return {"mean": origin, "spread": _root_mean_square(x, origin, ddof) or 1.0}
    return {"mean": origin, "spread": 1.0 if scale is False else float(scale)}


def learn_standardize(x: Values, center: Any = True, rescale: Any = True, ddof: float = 0) -> Any:
    state = learn_scale(x, True, bool(rescale), ddof)
    return state if center else state | {"mean": 0.0}


def scaling(learn: Callable[..., Any]) -> Function:
    return Function(
        lambda x, mean, spread: (x - mean) / spread,
        lambda x, mean, spread: (1 / spread,),
        learn=learn,
    )


def learn_rank(x: Values) -> dict[str, Any]:
    values = x.distinct(_MOST_RANKS)
    if values is None:
        raise ValueError(f"it has more than {_MOST_RANKS:,} distinct values to remember")

    def count(part: Counted) -> Any:
        return np.bincount(np.searchsorted(values, part.x), part.counts, len(values))

    return {"values": values, "below": np.append(0.0, np.cumsum(x.reduce(count)))}


def rank(x: Floats, *, values: Floats, below: Floats) -> Floats:
    """Ties share their mean rank, and a new value falls halfway between its neighbours."""
    less, not_more = (below[np.searchsorted(values, x, side)] for side in ("left", "right"))
    return np.where(np.isnan(x), np.nan, (less + not_more + 1) / 2)


def spline(learn: Callable[..., Any], basis: Callable[..., Columns]) -> Function:
    return Function(basis, lambda x, **state: (basis(x, **state, nu=1).values,), learn=learn)
