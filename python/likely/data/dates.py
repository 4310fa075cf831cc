"""Dates and durations as the text of levels, which must not depend on their type or unit."""

import datetime
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

_MOMENT = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d(:\d\d(:\d\d(\.\d+)?)?)?")
_DURATION = re.compile(r"-?\d+ (weeks|days|hours|minutes|(milli|micro|nano)?seconds)")


def spelling(value: object) -> str:
    import pandas as pd

    if isinstance(value, datetime.datetime) and value.tzinfo is None:
        value = value.to_datetime64() if isinstance(value, pd.Timestamp) else np.datetime64(value)
    if isinstance(value, np.datetime64):
        return str(np.datetime_as_string(value, "auto"))
    if isinstance(value, np.timedelta64):
        # Months and years have no fixed length.
        with suppress(ValueError):
            return str(pd.Timedelta(value))
    return str(value)


def respelt(text: str) -> str:
    """The spelling of what NumPy or Python would print as `text`."""
    with suppress(ValueError):
        if _MOMENT.fullmatch(text):
            return spelling(np.datetime64(text))
        if _DURATION.fullmatch(text):
            import pandas as pd

            return str(pd.Timedelta(text))
    return text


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
