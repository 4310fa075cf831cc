"""Functions that make a factor, or turn one into numbers."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from likely._types import Array, Flags, Floats
from likely.data.columns import Dates
from likely.data.factors import Factor, Level, LevelScan, logical, plain_levels
from likely.data.functions.base import Call, Node, doubles, listed, whole
from likely.data.functions.levels import (
    Choice,
    Contrast,
    Recoded,
    as_factor,
    declared_order,
    matching,
    recoded,
)
from likely.data.functions.numbers import quantiles
from likely.data.summaries import Values

_MOST_LEVELS = 1_000_000


class Text(Factor):
    """Text that a formula made, which needs no second look but has no codes to give."""


def scan_levels(x: Any, used: Flags | None) -> LevelScan | None:
    factor = as_factor(x)
    return LevelScan.of(factor, used) if len(factor.levels) else None


def learn_levels(call: Call, *arguments: Any, **_: Any) -> dict[str, Any]:
    """The order of the levels of each argument that was scanned."""
    pairs = zip(arguments, call.names, strict=True)
    return {"levels": [declared_order(*p) if isinstance(p[0], LevelScan) else None for p in pairs]}


def learnt_codes(x: Any, known: Sequence[Level] | None) -> Array:
    """Each row's place among the known levels, or -1. Prediction refuses unknown ones itself."""
    factor = as_factor(x)
    return factor.look_up(factor.find(known or ()), -1)


def _merging(codes: Array, labels: Sequence[Any], **kind: Any) -> Recoded:
    """A factor in which codes with equal labels are one level."""
    labels = plain_levels(labels)
    places = {label: k for k, label in enumerate(dict.fromkeys(labels))}
    if len(places) < len(labels):
        codes = Factor(codes, labels).look_up([places[label] for label in labels], -1)
    return Recoded(codes, list(places), declared=True, **kind)


def _with_levels(x: Recoded, levels: Any, name: str | None) -> Recoded:
    """Other values are refused if there is a `name` to blame, and are otherwise missing."""
    own = set(x.levels)
    order = [
        level if level in own or (found := matching(level, x.levels)) is None else found
        for level in plain_levels(listed(levels))
    ]
    if len(set(order)) < len(order):
        raise ValueError("levels= names a level twice")
    places = x.positions(name, order, None, "which levels= leaves out") if name else x.find(order)
    codes = x.look_up(places, -1)
    return replace(x, codes=codes, levels=order, ordered=True, order_lost=False, moves=())


def categorical(
    call: Call,
    /,
    x: Any,
    contr: Any = None,
    *,
    contrast: Any = None,
    ref: Any = None,
    reference: Any = None,
    base: Any = None,
    levels: Any = None,
) -> Recoded:
    own = recoded(x) if levels is None else _with_levels(recoded(x), levels, call.names[0])
    for asked in (contr, contrast, ref, reference):
        if isinstance(asked, Contrast):
            own = replace(own, contrast=asked)
        elif isinstance(asked, list):
            raise TypeError("it takes contrasts by name, such as Sum or contr.helmert")
        elif asked is not None:
            own = own.moved(Choice(asked))
    if base is None:
        return own
    if own.contrast.scheme is not None:
        raise TypeError("base= belongs to treatment contrasts")
    return replace(own, contrast=Contrast(base=Choice.as_in_r(base)))


def factor(
    call: Call, /, x: Any, levels: Any = None, labels: Any = None, *, ordered: Any = None
) -> Recoded:
    own = recoded(x).moved(None) if levels is None else _with_levels(recoded(x), levels, None)
    if labels is not None:
        known = own.levels if levels is not None else call.state["levels"][0] or ()
        if isinstance(labels, str) and len(known) > 1:
            labels = [f"{labels}{k + 1}" for k in range(len(known))]
        if len(labels := listed(labels)) != len(known):
            raise ValueError(f"it has {len(labels)} labels for {len(known)} levels")
        own = _merging(learnt_codes(own, known), labels, ordered=True, ordinal=own.ordinal)
    ordinal = own.ordinal if ordered is None else bool(ordered)
    return replace(own, contrast=Contrast("poly" if ordered else None), ordinal=ordinal)


def labels_need_levels(arguments: Sequence[Node], keywords: Mapping[str, Node]) -> bool:
    return "labels" in keywords and "levels" not in keywords and len(arguments) == 1


def learn_labels(call: Call, scan: LevelScan | None, **_: Any) -> dict[str, Any]:
    order = declared_order(scan, call.names[0]) if scan else []
    return {"levels": [[level for level in order if scan and scan.occurs[level]]]}


def relevel(call: Call, /, x: Any, ref: Any) -> Recoded:
    return replace(recoded(x).moved(Choice.as_in_r(ref)), contrast=Contrast())


def with_missing_level(call: Call, /, x: Any) -> Recoded:
    known = call.state["levels"][0] or []
    absent = as_factor(x).codes < 0
    codes = np.where(absent, len(known), learnt_codes(x, known))
    return _merging(codes, [*known, "NA"], ordered=True)


def spelling(level: Level) -> str:
    return f"{level:.15g}" if isinstance(level, float) else str(level)


def text_of(codes: Array, labels: Sequence[str]) -> Text:
    merged = _merging(codes, labels)
    return Text(merged.codes, merged.levels, declared=True)


def as_text(call: Call, /, x: Any) -> Factor:
    own = as_factor(x)
    return text_of(own.codes, list(map(spelling, own.levels)))


def pandas_categorical(
    call: Call, /, x: Any, categories: Any = None, ordered: Any = None
) -> Recoded:
    own = recoded(x) if categories is None else _with_levels(recoded(x), categories, None)
    return own if ordered is None else replace(own, ordinal=bool(ordered))


def interaction(
    call: Call, /, *columns: Any, sep: str = ".", drop: bool = False, lex_order: bool = False
) -> Recoded:
    """The first factor varies fastest, or with `lex_order` slowest. Combinations without rows
    never get a coefficient."""
    orders = [known or [] for known in call.state["levels"]]
    if math.prod(map(len, orders)) > _MOST_LEVELS:
        raise ValueError(f"it would have more than {_MOST_LEVELS:,} levels")
    codes, stride = np.zeros(len(columns[0]), np.int32), 1
    way = 1 if lex_order else -1
    for column, known in zip(columns[::-way], orders[::-way], strict=True):
        own = learnt_codes(column, known)
        codes = np.where((own < 0) | (codes < 0), -1, codes + stride * own)
        stride *= len(known)
    labels = [sep.join(map(spelling, each[::way])) for each in itertools.product(*orders[::way])]
    if len(set(labels)) < len(labels):
        raise ValueError("two combinations would have one name, so choose another sep=")
    return Recoded(codes, labels, ordered=True, declared=True, moves=(None,) * bool(drop))


def _is_text(x: Factor) -> bool:
    """Whether R would hold it as characters, and not as a factor."""
    return not isinstance(x, Recoded) and (not x.declared or isinstance(x, Text))


def scan_categories(x: Any, used: Flags | None) -> LevelScan | None:
    if isinstance(x, Dates):
        raise TypeError("dates have no one unit, so convert them to a number in the data")
    coded = isinstance(x, Recoded) or (isinstance(x, Factor) and not (_is_text(x) or x.is_logical))
    return scan_levels(x, used) if coded else None


def values_of(x: Any, name: str) -> Floats:
    """Numbers, which may be spelt as text."""
    if isinstance(x, Factor) and not isinstance(x, Dates):
        try:
            return x.look_up(np.array([float(level) for level in x.levels]), np.nan)
        except ValueError:
            hint = f"for the codes of its levels, write as.numeric(factor({name}))"
            raise ValueError(f"{name} is text: {hint}") from None
    return doubles(x, name)


def as_numeric(call: Call, /, x: Any) -> Floats:
    [known] = call.state.get("levels", [None])
    if known is None:
        return values_of(x, call.names[0])
    codes = learnt_codes(x, known)
    return np.where(codes < 0, np.nan, codes + 1.0)


def as_logical(call: Call, /, x: Any) -> Factor:
    values = doubles(x, call.names[0])
    return logical(values != 0, np.isnan(values))


def astype(call: Call, /, x: Any, dtype: str) -> Any:
    conversions: dict[str, Callable[..., Any]] = {
        "float": lambda call, x: values_of(x, call.names[0]),
        "int": lambda call, x: np.trunc(values_of(x, call.names[0])),
        "bool": as_logical,
        "str": as_text,
        "category": categorical,
    }
    if (kind := str(dtype).removeprefix("np.").removesuffix("64").lower()) not in conversions:
        raise ValueError(f"its type must be one of {', '.join(conversions)}")
    return conversions[kind](call, x)


def has_count_of_bands(arguments: Sequence[Node], keywords: Mapping[str, Node]) -> bool:
    return len(arguments) > 1 and arguments[1].head not in ("c", "seq", ":", "quantile")


def learn_equal_bands(call: Call, x: Values, breaks: Any, *_: Any, **__: Any) -> dict[str, Any]:
    """Both ends move out by a thousandth of the range, so that the extremes are inside."""
    if isinstance(breaks, list):
        return {}
    low, high = x.extent[1:]
    if not 2 <= whole(breaks, "the number of bands") <= _MOST_LEVELS or low == high:
        raise ValueError("it needs at least two bands, and two distinct values")
    found = np.linspace(low, high, int(breaks) + 1)
    found[[0, -1]] += np.array([-1, 1]) * (high - low) / 1000
    return {"breaks": found.tolist()}


def learn_quantile_bands(
    call: Call, x: Values, q: Any, labels: Any = None, duplicates: str = "raise"
) -> dict[str, Any]:
    if not isinstance(q, list):
        if not 1 <= whole(q, "q") <= 1000:
            raise ValueError("q must be from 1 to 1000")
        q = np.linspace(0, 1, int(q) + 1).tolist()
    breaks = quantiles(x, q)
    return {"breaks": sorted(set(breaks)) if duplicates == "drop" else breaks}


def _band_names(breaks: list[float], right: bool, closed: bool) -> list[str]:
    for digits in range(6, 18):
        ends = [f"{x:.{17 if x % 1 == 0 else digits}g}" for x in breaks]
        if len(set(ends)) == len(ends):
            break
    ends = [end.replace("inf", "Inf") for end in ends]
    names = [f"({a},{b}]" if right else f"[{a},{b})" for a, b in itertools.pairwise(ends)]
    if closed:
        outer = 0 if right else -1
        names[outer] = f"[{names[outer][1:-1]}]"
    return names


def _bands(call: Call, x: Any, given: Any, labels: Any, right: Any, closed: Any, first: int) -> Any:
    """With `closed`, the outermost break belongs to its band too. Codes count from `first`."""
    breaks = np.sort(np.array(listed(call.state.get("breaks", given)), dtype=float))
    if len(breaks) < 2 or not (breaks[1:] > breaks[:-1]).all():
        raise ValueError("it needs two or more breaks, all different")
    single = isinstance(x, np.ndarray) and x.dtype == np.float32
    x, edges = (x, breaks.astype(np.float32)) if single else (doubles(x, call.names[0]), breaks)
    codes = np.searchsorted(edges, x, "left" if right else "right").astype(np.int32) - 1
    if closed:
        codes[x == edges[0 if right else -1]] = 0 if right else len(edges) - 2
    codes[codes == len(edges) - 1] = -1
    if labels is False:
        return np.where(codes < 0, np.nan, codes + float(first))
    labels = _band_names(breaks.tolist(), right, closed) if labels is None else listed(labels)
    if len(labels) != len(breaks) - 1:
        raise ValueError(f"it has {len(labels)} labels for {len(breaks) - 1} bands")
    return _merging(codes, labels, ordered=True, ordinal=True)


def cut(
    call: Call,
    /,
    x: Any,
    breaks: Any,
    labels: Any = None,
    include_lowest: bool = False,
    right: bool = True,
    dig_lab: Any = None,
    ordered_result: bool = False,
) -> Any:
    bands = _bands(call, x, breaks, labels, right, include_lowest, 1)
    ordered = ordered_result and isinstance(bands, Recoded)
    return replace(bands, contrast=Contrast("poly")) if ordered else bands


def interval_number(call: Call, /, x: Any, breaks: Any, *, right: bool = False) -> Any:
    """How many of the breaks lie at or below each value, or with `right` strictly below."""
    edges = np.array(listed(breaks), dtype=float)
    if not (edges[1:] >= edges[:-1]).all():
        raise ValueError("its breaks must rise")
    single = isinstance(x, np.ndarray) and x.dtype == np.float32
    x, edges = (x, edges.astype(np.float32)) if single else (doubles(x, call.names[0]), edges)
    return np.where(np.isnan(x), np.nan, np.searchsorted(edges, x, "left" if right else "right"))


def pandas_cut(
    call: Call,
    /,
    x: Any,
    bins: Any,
    right: bool = True,
    labels: Any = None,
    *,
    include_lowest: bool = False,
) -> Any:
    return _bands(call, x, bins, labels, right, include_lowest and right, 0)


def pandas_qcut(
    call: Call, /, x: Any, q: Any, labels: Any = None, *, duplicates: str = "raise"
) -> Any:
    return _bands(call, x, None, labels, True, True, 0)
