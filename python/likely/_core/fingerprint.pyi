from likely._types import Array, Floats

def sum_hashes(
    columns: list[tuple[int, Array, Floats | None]], rows: int, /
) -> tuple[Array, int, int]:
    """Sums of hashes: one for each column, one of whole rows, and one of rows times positions.

    A column is a seed with numbers, or with codes and a table whose last entry is for missing.
    """
