"""Comparisons and logic, with R's third value: a result is missing only if it is not known."""

import datetime
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from likely._types import Array, Flags, Floats
from likely.data.columns import Dates, missing_rows
from likely.data.dates import length_of, respelt
from likely.data.factors import Factor, Level, LevelScan, logical, plain_levels
from likely.data.functions.base import Call, Function, Node, doubles, is_column, listed
from likely.data.functions.categories import Text, learnt_codes
from likely.data.functions.levels import as_factor, declared_order, matching
from likely.errors import listing


def _flags(true: Any, unknown: Any) -> Any:
    if np.ndim(true) == 0:
        return np.nan if unknown else bool(true)
    return logical(true, unknown)


def _truth(value: Any, name: str) -> tuple[Any, Any]:
    """Where it is known to be true, and where it is known to be false."""
    if isinstance(value, Factor) and value.levels == (False, True):
        return value.codes == 1, value.codes == 0
    numbers = doubles(value, name)
    return np.abs(numbers) > 0, numbers == 0


def _from_truth(true: Any, false: Any) -> Any:
    return _flags(true, ~(true | false))


def both(call: Call, /, x: Any, y: Any) -> Any:
    (a, not_a), (b, not_b) = map(_truth, (x, y), call.names)
    return _from_truth(a & b, not_a | not_b)


def either(call: Call, /, x: Any, y: Any) -> Any:
    (a, not_a), (b, not_b) = map(_truth, (x, y), call.names)
    return _from_truth(a | b, not_a & not_b)


def only_one(call: Call, /, x: Any, y: Any) -> Any:
    (a, not_a), (b, not_b) = map(_truth, (x, y), call.names)
    return _from_truth(a & not_b | not_a & b, a & b | not_a & not_b)


def negation(call: Call, /, x: Any) -> Any:
    return _from_truth(*_truth(x, call.names[0])[::-1])


def _is_missing(x: Any) -> Any:
    if not is_column(x):
        return x != x
    rows = missing_rows(x)
    return np.zeros(len(x), dtype=bool) if rows is None else rows


def is_missing(call: Call, /, x: Any) -> Any:
    return _flags(_is_missing(x), None)


def is_present(call: Call, /, x: Any) -> Any:
    return _flags(np.logical_not(_is_missing(x)), None)


def _is_text(value: Any) -> bool:
    levels = value.levels if isinstance(value, Factor) else listed(value)
    return isinstance(value, Dates) or any(isinstance(level, str) for level in levels)


def _is_logical(value: Any) -> bool:
    return isinstance(value, bool) or (isinstance(value, Factor) and value.is_logical)


def _choose(first: Flags, second: Flags, values: Sequence[Any], names: Sequence[str]) -> Any:
    """The first value in some rows, the second in others, and missing in the rest."""
    if not any(map(_is_text, values)):
        a, b = map(doubles, values, names)
        chosen = np.where(first, a, np.where(second, b, np.nan))
        flags = [_is_logical(x) for x in values if is_column(x) or x == x]
        return _flags(chosen == 1, np.isnan(chosen)) if flags and all(flags) else chosen
    places: dict[Level, int] = {}

    def codes(value: Any) -> Any:
        if not is_column(value):
            return (
                places.setdefault(str(*plain_levels([value])), len(places))
                if value == value
                else -1
            )
        factor = as_factor(value)
        own = [places.setdefault(str(level), len(places)) for level in factor.levels]
        return factor.look_up(np.array(own, dtype=np.int32), -1)

    yes, no = map(codes, values)
    chosen = np.where(first, yes, np.where(second, no, -1)).astype(np.int32)
    if chosen.ndim == 0:
        return list(places)[chosen] if chosen >= 0 else np.nan
    return Text(chosen, list(places), declared=True)


def ifelse(call: Call, /, test: Any, yes: Any, no: Any) -> Any:
    return _choose(*_truth(test, call.names[0]), (yes, no), call.names[1:])


def ifelse_partials(call: Call, /, test: Any, yes: Any, no: Any) -> tuple[Any, ...]:
    return 0, *_truth(test, call.names[0])


def fill(call: Call, /, x: Any, value: Any) -> Any:
    absent = _is_missing(x)
    return _choose(np.logical_not(absent), absent, (x, value), call.names)


def fill_partials(call: Call, /, x: Any, value: Any) -> tuple[Any, ...]:
    return np.logical_not(_is_missing(x)), _is_missing(x)


def _times(x: Dates) -> Any:
    """The levels as a pandas index, which has the zone and compares as pandas does."""
    import pandas as pd

    times = pd.Index(getattr(x.levels, "_values", x.levels))
    if len(times) and isinstance(times[0], str) and length_of(times[0]) is not None:
        return pd.to_timedelta(times)
    if len(times) and isinstance(times[0], datetime.date) and times.dtype == object:
        return pd.to_datetime(times, utc=getattr(times[0], "tzinfo", None) is not None)
    return times


@dataclass
class _Zone:
    zone: Any

    def __add__(self, other: "_Zone") -> "_Zone":
        return self


def scan_compared(x: Any, used: Flags | None) -> LevelScan | _Zone | None:
    if isinstance(x, Dates):
        zone = getattr(_times(x), "tz", None)
        return None if zone is None else _Zone(zone)
    is_category = isinstance(x, Factor) and x.declared and not (isinstance(x, Text) or x.is_logical)
    return LevelScan.of(x, used) if is_category else None


def _learn_compared(by_order: bool, call: Call, *operands: Any) -> dict[str, Any]:
    """New rows may hold an ordered category as plain text, and its times in another zone."""
    import pandas as pd

    orders: list[list[Level] | None] = [None] * len(operands)
    moments = {}
    texts = [text for each in operands for text in listed(each) if isinstance(text, str)]
    for place, scan in enumerate(operands):
        if isinstance(scan, _Zone):
            for text in texts:
                moment = pd.Timestamp(text)
                moments[text] = str(moment if moment.tz else moment.tz_localize(scan.zone))
        elif by_order and isinstance(scan, LevelScan):
            order = declared_order(scan, call.names[place])
            is_text = any(isinstance(level, str) for level in order)
            if is_text and not scan.kind.ordinal:
                name = call.names[place]
                raise ValueError(f"{name} is not ordered, so write ordered({name}, levels=[...])")
            # Numbers in rising order compare by value, also with a number that is no level.
            if scan.kind.ordinal and (is_text or order != sorted(order)):
                orders[place] = order
    return {"levels": orders, "moments": [list(pair) for pair in moments.items()]}


def _has_time(arguments: Sequence[Node], _: Mapping[str, Node]) -> bool:
    heads = [node.head for each in arguments for node in each.walk() if node.kind == "literal"]
    return any(isinstance(head, str) and any(map(str.isdigit, head)) for head in heads)


def _may_have_order(arguments: Sequence[Node], keywords: Mapping[str, Node]) -> bool:
    return any(each.per_row for each in arguments)


def _compare_times(call: Call, compare: Callable[..., Any], x: Dates, y: Any) -> Array:
    import pandas as pd

    times = _times(x)
    if isinstance(y, Dates):
        return np.asarray(compare(*(_times(f).take(f.codes, fill_value=pd.NaT) for f in (x, y))))
    if not isinstance(y, str):
        raise TypeError("dates and times compare with each other, or with text in quotes")
    moment: Any = dict(call.state.get("moments", ())).get(y, y)
    if len(times) and isinstance(times[0], datetime.time):
        moment = datetime.time.fromisoformat(y)
    elif len(times) and isinstance(times[0], str):
        times, moment = np.array([respelt(level) for level in times]), respelt(moment)
    elif isinstance(times, pd.DatetimeIndex):
        moment = pd.Timestamp(moment if times.tz else y)
        if (moment.tz is None) != (times.tz is None):
            raise TypeError("only one side has a time zone")
    elif isinstance(times, pd.TimedeltaIndex):
        moment = pd.Timedelta(f"{y}:00" if y.count(":") == 1 else y)
    return x.look_up(np.asarray(compare(times, moment), dtype=bool), False)


def _places(value: Any, order: Sequence[Level], name: str) -> Any:
    if is_column(value):
        return learnt_codes(value, order)
    if (level := matching(plain_levels([value])[0], order)) is None:
        raise ValueError(f"{name} is not among the levels, which are {listing(order)}")
    return order.index(level)


def _compare_text(compare: Callable[..., Any], x: Any, y: Any) -> Any:
    """By the characters, though a moment or a duration is the same however it is spelt."""
    same = compare in (operator.eq, operator.ne)
    sides = [x if is_column(x) else None, y if is_column(y) else None]
    if any(isinstance(side, np.ndarray) and not np.isnan(side).all() for side in sides):
        raise TypeError("it compares numbers with text")
    factors = [
        as_factor(each) if is_column(each) else Factor(np.array(0), [each]) for each in (x, y)
    ]
    labels = [[respelt(v) if same else v for v in factor.levels] for factor in factors]
    distinct = dict.fromkeys(label for each in labels for label in each)
    if not same and not all(isinstance(label, str) for label in distinct):
        raise TypeError("it compares numbers with text")
    ranks = {label: k for k, label in enumerate(distinct if same else sorted(distinct))}
    tables = [np.array([ranks[label] for label in each], dtype=np.int32) for each in labels]
    return compare(*(f.look_up(table, -1) for f, table in zip(factors, tables, strict=True)))


def _compare_numbers(call: Call, compare: Callable[..., Any], x: Any, y: Any) -> Any:
    if type(y) is int and is_column(x):
        # Only an integer too large for a float is held as one.
        factor = as_factor(x)
        return factor.look_up(np.array([compare(level, y) for level in factor.levels], bool), False)
    single = all(getattr(each, "dtype", None) == np.float32 for each in (x, y) if is_column(each))
    sides: list[Floats] = list(map(doubles, (x, y), call.names))
    return compare(
        *(side.astype(np.float32) if single and is_column(x) else side for side in sides)
    )


def _compare(call: Call, compare: Callable[..., Any], x: Any, y: Any) -> Any:
    """True where the comparison holds. Rows with a missing value get either answer."""
    if is_column(y) and not is_column(x):
        mirrored = {operator.lt: operator.gt, operator.le: operator.ge}
        mirrored |= {b: a for a, b in mirrored.items()}
        return _compare(Call(call.names[::-1], call.state), mirrored.get(compare, compare), y, x)
    if isinstance(x, Dates):
        return _compare_times(call, compare, x, y)
    if orders := [order for order in call.state.get("levels", ()) if order]:
        if orders[0] != orders[-1]:
            raise ValueError("its two sides have different levels")
        return compare(*(_places(v, orders[0], n) for v, n in zip((x, y), call.names, strict=True)))
    if _is_text(x) or _is_text(y):
        return _compare_text(compare, x, y)
    return _compare_numbers(call, compare, x, y)


def _comparing(apply: Callable[..., Any], by_order: bool, **others: Any) -> Function:
    return Function(
        apply,
        numeric=False,
        learn=lambda call, *operands: _learn_compared(by_order, call, *operands),
        scan=scan_compared,
        learns_if=_may_have_order if by_order else _has_time,
        compares=True,
        **others,
    )


def comparison(compare: Callable[..., Any]) -> Function:
    def apply(call: Call, /, x: Any, y: Any) -> Any:
        if isinstance(x, list) or isinstance(y, list):
            raise TypeError("it takes one value, so write %in% to match any of several")
        unknown = np.logical_or(_is_missing(x), _is_missing(y))
        return _flags(unknown if unknown.all() else _compare(call, compare, x, y), unknown)

    return _comparing(apply, compare not in (operator.eq, operator.ne), columns=2)


def _is_in(call: Call, /, x: Any, values: Any) -> Any:
    """As in R and pandas, a missing value is simply not among the others."""
    absent, wanted = _is_missing(x), [each for each in listed(values) if each == each]
    found = np.zeros(np.shape(absent), dtype=bool)
    if type(x) is Factor and _is_text(x):
        spelt = set(map(respelt, wanted))
        found = x.look_up(np.array([respelt(level) in spelt for level in x.levels]), False)
    elif not np.all(absent):
        for each in wanted:
            found |= _compare(call, operator.eq, x, each)
    return _flags(np.where(absent, len(wanted) < len(listed(values)), found), None)


def _between(call: Call, /, x: Any, left: Any, right: Any) -> Any:
    above, below = (
        comparison(compare).apply(Call([call.names[0], name], call.state), x, end)  # type: ignore[misc]
        for compare, end, name in zip(
            (operator.ge, operator.le), (left, right), call.names[1:], strict=True
        )
    )
    return both(call, above, below)


def _mapped(call: Call, x: Any, keys: list[Any], values: list[Any], others: Any) -> Any:
    for value in dict.fromkeys(values):
        own = [
            key for key, each in zip(keys, values, strict=True) if each is value or each == value
        ]
        found = _truth(_is_in(Call(call.names[:2], {}), x, own), call.names[0])
        others = _choose(*found, (np.nan if value is None else value, others), call.names[::-2])
    return others


def mapped(call: Call, /, x: Any, keys: list[Any], values: list[Any]) -> Any:
    return _mapped(call, x, keys, values, np.nan)


def replaced(call: Call, /, x: Any, keys: list[Any], values: list[Any]) -> Any:
    return _mapped(call, x, keys, values, x)


def replaced_partials(call: Call, /, x: Any, keys: list[Any], values: list[Any]) -> tuple[Any]:
    return (np.isin(doubles(x, call.names[0]), keys, invert=True),)


IS_IN = _comparing(_is_in, False, missing="never")
BETWEEN = _comparing(_between, True, columns=3, named=("x", "left", "right"))
