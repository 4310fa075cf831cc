"""Python's numbers as float64. None is NaN, and any other value that is no number gives None."""

from collections.abc import Callable

from likely._types import Array, Floats

def from_listed(values: object, is_number: Callable[[object], bool], /) -> Floats | None:
    """Of a list or tuple, whose items may be rows of one length."""

def from_objects(values: Array, is_number: Callable[[object], bool], /) -> Floats | None: ...
