from likely._types import Array, Floats, Indices

def number_keys(keys: Array, /) -> tuple[Array, Indices]:
    """Each row's code, and the first row of each code; no first rows if the keys are too many."""

def rank(values: Floats, tolerance: float, /) -> tuple[Indices, Indices]:
    """Each row's place among the distinct values, with NaN last, and a row of each place.

    A value within this share of the one below it is tied with it.
    """

def rank_whole(values: Array, /) -> tuple[Indices, Indices]: ...
def hash_text(offsets: Array, text: Array, keys: Array, /) -> None: ...
