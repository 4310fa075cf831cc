from likely._types import Array, Floats

def add_numbers(values: Array, seed: int, rows: Array, /) -> int:
    """Adds the hash of each value to its entry of `rows`, and returns the sum of the hashes."""

def add_codes(codes: Array, table: Floats, seed: int, rows: Array, /) -> int:
    """The same for `table[codes]`. The last entry stands for negative codes."""

def sum_rows(rows: Array, /) -> tuple[int, int]:
    """The sum of the rows' hashes, and the sum of each times its position."""
