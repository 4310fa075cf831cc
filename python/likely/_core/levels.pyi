from likely._types import Array, Indices

def number_keys(keys: Array, /) -> tuple[Array, Indices]:
    """Each row's code, and the first row of each code; no first rows if the keys are too many."""

def hash_text(offsets: Array, text: Array, keys: Array, /) -> None: ...
