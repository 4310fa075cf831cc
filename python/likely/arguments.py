"""Arguments other than data that several areas take: counts and functions."""

import inspect
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any

from likely.errors import InputError, brief


def as_count(value: object, name: str, least: int = 1) -> int:
    """`value` as a whole number, which may be written as a float such as 1e5."""
    if type(value) is int and least <= value < 2**62:
        return value
    whole = isinstance(value, Integral) or (isinstance(value, Real) and float(value).is_integer())
    count = int(value) if whole and not isinstance(value, bool) else None  # type: ignore[call-overload]
    if count is None or not least <= count < 2**62:
        raise InputError(
            f"{name} must be a whole number of at least {least}, but it is {brief(value)}."
        )
    return int(count)


def takes_axis(function: Callable[..., Any]) -> bool:
    try:
        return "axis" in inspect.signature(function).parameters
    except (TypeError, ValueError):
        return False
