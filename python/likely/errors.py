"""The errors and warnings that the library raises."""

import difflib
import sys
import warnings
from collections.abc import Collection, Iterable
from types import FrameType

from likely.pickling import stored


@stored
class InputError(ValueError):
    """An argument or the data cannot be used. The message names the cause and the remedy."""


@stored
class ConvergenceError(RuntimeError):
    """A fit found no maximum, so there are no numbers to return."""


@stored
class AliasWarning(UserWarning):
    """Some columns depend on earlier ones, so their coefficients are NaN."""


@stored
class SeparationWarning(UserWarning):
    """The likelihood has no finite maximum, so some coefficients are infinite."""


@stored
class DataWarning(UserWarning):
    """The data can be used, but may not mean what they were meant to."""


def warn(warning: Warning) -> None:
    """Warn from the user's own line, however deep in the library the cause was found."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame is not None and frame.f_globals.get("__name__", "").startswith("likely."):
        frame, level = frame.f_back, level + 1
    warnings.warn(warning, stacklevel=level)


def brief(value: object) -> str:
    """A value as a message quotes it: on one short line, and a frame or array only by its type."""
    if isinstance(value, str):
        return repr(value if len(value) <= 100 else f"{value[:80]}...")
    text = repr(value)
    return text if len(text) <= 100 and "\n" not in text else f"<{type(value).__name__}>"


def listing(items: Iterable[object], most: int = 12) -> str:
    """Quote items for a message, and count those past the first few."""
    quoted = [brief(item) for item in items]
    rest = f" and {len(quoted) - most} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest


def suggestion(name: object, known: Iterable[object]) -> str:
    """A sentence that offers the nearest known name, or else lists them."""
    known = list(known)
    folded = {str(other).casefold(): other for other in known}
    near = difflib.get_close_matches(str(name).casefold(), folded, n=1)
    return f"Did you mean {folded[near[0]]!r}?" if near else f"Choose from {listing(known)}."


def check_choice(argument: str, value: object, choices: Collection[str]) -> None:
    """Raise unless `value` is one of the strings in `choices`."""
    if not (isinstance(value, str) and value in choices):
        raise InputError(f"{argument}={brief(value)} is not known. {suggestion(value, choices)}")
