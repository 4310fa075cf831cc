"""Functions of text. Each works on the levels, so its cost does not grow with the rows."""

from collections.abc import Callable
from typing import Any

import numpy as np

from likely._types import Floats
from likely.data.factors import Factor, logical, plain_levels
from likely.data.functions.base import Call, is_column, whole
from likely.data.functions.categories import as_text, spelling, text_of
from likely.data.functions.levels import as_factor


def changed(change: Callable[[str], str]) -> Callable[..., Factor]:
    def apply(call: Call, /, x: Any) -> Factor:
        own = as_text(call, x)
        return text_of(own.codes, [change(str(level)) for level in own.levels])

    return apply


def tested(test: Callable[[str, str], bool]) -> Callable[..., Factor]:
    def apply(call: Call, /, x: Any, text: str) -> Factor:
        if not isinstance(text, str):
            raise TypeError("it needs text in quotes")
        own = as_text(call, x)
        found = np.array([test(str(level), text) for level in own.levels], dtype=bool)
        return logical(own.look_up(found, False), own.codes < 0)

    return apply


def substring(call: Call, /, x: Any, start: float, stop: float = 1e6) -> Factor:
    part = slice(max(whole(start, "start"), 1) - 1, max(whole(stop, "stop"), 0))
    return changed(lambda text: text[part])(call, x)


def length(call: Call, /, x: Any) -> Floats:
    own = as_text(call, x)
    return own.look_up(np.array([len(str(level)) for level in own.levels], dtype=float), np.nan)


def paste(call: Call, /, *parts: Any, sep: str = " ") -> Factor:
    """As in R, a missing value is spelt "NA"."""
    rows = next((len(part) for part in parts if is_column(part)), None)
    if rows is None or not isinstance(sep, str):
        raise TypeError("it needs a column, and text for sep")
    codes, labels = np.zeros(rows, dtype=np.int64), [list[str]()]
    for part in parts:
        own = as_factor(part) if is_column(part) else Factor(np.array(0), plain_levels([part]))
        words = ["NA", *map(spelling, own.levels)]
        places = np.maximum(own.codes, -1, dtype=np.int64) + 1
        pairs, codes = np.unique(codes * len(words) + places, return_inverse=True)
        labels = [[*labels[k // len(words)], words[k % len(words)]] for k in pairs.tolist()]
    return text_of(codes.astype(np.int32), [sep.join(each) for each in labels])
