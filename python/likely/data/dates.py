"""Dates and durations as the text of levels, which must not depend on their type or unit."""

import datetime
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, TypeVar

import numpy as np

T = TypeVar("T")

_CLOCK = r"\d\d?:\d\d:\d\d(\.\d+)?"
_MOMENT = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d(:\d\d(:\d\d(\.\d+)?)?)?(?P<zone>[+-]\d\d:\d\d)?")
_DURATION = re.compile(
    rf"-?\d+ (weeks|days|hours|minutes|(milli|micro|nano)?seconds)|(-?\d+ days?,? \+?)?{_CLOCK}"
)


def spelling(value: object) -> str:
    import pandas as pd

    if isinstance(value, datetime.datetime) and value.tzinfo is None:
        value = value.to_datetime64() if isinstance(value, pd.Timestamp) else np.datetime64(value)
    if isinstance(value, np.datetime64):
        return str(np.datetime_as_string(value, "auto"))
    if isinstance(value, np.timedelta64 | datetime.timedelta):
        # Months and years have no fixed length.
        with suppress(ValueError):
            return str(pd.Timedelta(value))
    return str(value)


def respelt(level: T) -> T | str:
    """One text for a moment or duration, however NumPy, pandas or Python printed it."""
    if not isinstance(level, str) or level[:1] not in "-0123456789":
        return level
    if moment := _MOMENT.fullmatch(level):
        with suppress(ValueError):
            if not moment["zone"]:
                return spelling(np.datetime64(level))
            shift = datetime.datetime.strptime(moment["zone"], "%z").utcoffset()
            return spelling(np.datetime64(level[: moment.start("zone")]) - np.timedelta64(shift))
    length = length_of(level)
    return level if length is None else spelling(np.timedelta64(length, "ns"))


def length_of(text: str) -> int | None:
    """In nanoseconds, if it is a duration."""
    if not _DURATION.fullmatch(text):
        return None
    import pandas as pd

    with suppress(ValueError, OverflowError):
        return int(pd.Timedelta(text).value)
    return None


class Spellings(Sequence[str]):
    """Spelt on demand, since a column of timestamps is more often refused than used."""

    def __init__(self, values: Any) -> None:
        self._values = values

    def __len__(self) -> int:
        return len(self._values)

    def __getitem__(self, place: Any) -> Any:
        return spelling(self._values[place])

    def __iter__(self) -> Iterator[str]:
        return map(spelling, self._values)
