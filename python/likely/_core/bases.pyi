from collections.abc import Sequence

from likely._types import Floats

def b_splines(knots: Floats, degree: int, /) -> Floats:
    """The rows of `BSplines.pieces`."""

def extremes(values: Floats, /) -> tuple[float, float]:
    """The least and the greatest. Both are NaN if any value is not finite."""

def sorted_copy(values: Floats, /) -> Floats:
    """On all threads, of values that are not NaN."""

def hashed_below(values: Floats, halvings: int, /) -> Floats:
    """The values whose hashes start with this many zero bits."""

def bracketed(values: Floats, ends: Sequence[Sequence[float]], /) -> list[tuple[int, Floats]]:
    """For each pair of ends, how many values lie below it, and those from one end to the other."""
